"""Workers of one cluster, on a broker that other clusters may share."""

import itertools
import json
import signal
import uuid
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from tests.support.program import Run, Tailrace
from tests.support.served import Served
from tests.support.wait import wait_for


class Worker(Served):
    """`run` is its process, `tailrace` runs commands on its data directory, and `call` asks it over HTTP."""

    def __init__(self, name: str, tailrace: Tailrace) -> None:
        super().__init__(tailrace)
        self.name = name
        self.frozen = False

    def __repr__(self) -> str:
        return f"worker {self.name}{' (frozen)' * self.frozen}: {self.run}"

    @property
    def alive(self) -> bool:
        return self.run.running and not self.frozen

    def kill(self) -> None:
        self.run.kill()

    def stop(self) -> None:
        self.run.stop()

    def freeze(self) -> None:
        self.run.freeze()
        self.frozen = True

    def thaw(self) -> None:
        self.run.process.send_signal(signal.SIGCONT)
        self.frozen = False


class Cluster:
    """Its workers have the variables and secrets of `tailrace`, and folders beside its data directory.

    Leaving the context ends them and inspects what they printed, which pytest shows if the test has failed.
    """

    def __init__(self, tailrace: Tailrace, bootstrap: str) -> None:
        self.tailrace = tailrace
        self.name = f"c{uuid.uuid4().hex[:8]}"
        self.url = self.url_at(bootstrap)
        self.workers: dict[str, Worker] = {}  # The latest of each name, dead or alive.
        self._numbers = itertools.count(1)
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def __repr__(self) -> str:
        return "\n".join(map(repr, self.workers.values()))

    def url_at(self, bootstrap: str) -> str:
        return f"kafka://{bootstrap}?cluster={self.name}"

    def file(self, **sections: object) -> str:
        """Writes a YAML file with these `sources`, `views` and `sinks`."""
        path = self.tailrace.folder / "cluster.yaml"
        path.write_text(json.dumps(sections, indent=1))
        return str(path)

    def start(self, *arguments: str | Path, name: str = "", url: str = "") -> Worker:
        """A worker with an empty data directory, once it is ready. They are w1, w2 and so on unless named."""
        number = next(self._numbers)
        program = self._cleanup.enter_context(Tailrace(self.tailrace.folder / f"worker{number}"))
        program.env, program.secrets = self.tailrace.env, self.tailrace.secrets
        worker = Worker(name or f"w{number}", program)
        self.workers[worker.name] = worker
        worker.start(*map(str, arguments), "--cluster", url or self.url, "--worker", worker.name)
        return worker

    def alive(self) -> list[Worker]:
        return [worker for worker in self.workers.values() if worker.alive]

    def run(self, command: str, *arguments: str) -> Run:
        """Runs a command to its end on a worker's data directory: a live one's, if there is any."""
        return self._any_worker().tailrace.run(command, *arguments)

    def status(self) -> dict[str, Any]:
        return self._any_worker().tailrace.status()

    def owners(self) -> dict[str, str | None]:
        """The worker that the status names for each source, as "shop", and each of its sinks, as "shop/mirror"."""
        status = self.status()
        sources = {each["name"]: each.get("worker") for each in status["sources"]}
        return sources | {f"{each['source']}/{each['name']}": each.get("worker") for each in status["sinks"]}

    def wait_for_owners(self, *pieces: str) -> dict[str, Worker]:
        """Until each of these keys of `owners` has a worker that is alive."""
        found: dict[str, str | None] = {}

        def owned() -> bool:
            nonlocal found
            found = self.owners()
            return {found.get(piece) for piece in pieces} <= {worker.name for worker in self.alive()}

        wait_for(owned, lambda: f"live workers to have {pieces}; the owners are {found}\n{self}")
        return {piece: self.workers[str(found[piece])] for piece in pieces}

    def owner(self, piece: str) -> Worker:
        return self.wait_for_owners(piece)[piece]

    def _any_worker(self) -> Worker:
        return (self.alive() or [*self.workers.values()])[-1]
