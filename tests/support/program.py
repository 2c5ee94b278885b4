"""Runs the tailrace program as a user would, and checks what every run must satisfy."""

import json
import os
import re
import resource
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.postgres import PASSWORD

DEFAULT_PROGRAM = Path(__file__).parents[2] / "build" / "bin" / "tailrace"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|: runtime error: ")
SHOWN_CHARACTERS = 4000


def missing_words(text: str, words: Sequence[str]) -> list[str]:
    """The words that `text` lacks, in any case. `a|b` is satisfied by either."""
    return [word for word in words if not any(choice.lower() in text.lower() for choice in word.split("|"))]


class Run:
    """One process. Its output goes to files, so that it never blocks and can be read while it runs."""

    def __init__(
        self, command: Sequence[str], stem: Path, env: Mapping[str, str], terminal: int | None, file_limit: int | None
    ) -> None:
        self.command = command
        self._stdout, self._stderr = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._stdout.open("wb") as stdout, self._stderr.open("wb") as stderr:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr if terminal is None else terminal,
                env=env,
                cwd=stem.parent,
            )
        if file_limit is not None:
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (file_limit, file_limit))

    @property
    def stdout(self) -> str:
        return self._stdout.read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return self._stderr.read_text(errors="replace")

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def __repr__(self) -> str:
        ending = "still running" if self.running else f"exit {self.process.returncode}"
        return f"$ tailrace {' '.join(self.command[1:])}  ({ending})\n{self.output[-SHOWN_CHARACTERS:]}"

    def messages(self, *kinds: str) -> str:
        """The messages of these kinds with their indented lines, so that progress lines satisfy no expectation."""
        return "\n".join(re.findall(rf"(?:{'|'.join(kinds)}): .*(?:\n[ \t].*)*", self.output))

    def wait(self, seconds: float = DEADLINE_SECONDS) -> int:
        # Given a deadline, Popen.wait() would notice the end up to 50 ms late.
        deadline = time.monotonic() + seconds
        while self.running:
            assert time.monotonic() < deadline, f"the program did not end within {seconds:g} s:\n{self}"
            time.sleep(0.005)
        return self.process.returncode

    def succeeds(self, seconds: float = DEADLINE_SECONDS) -> "Run":
        assert self.wait(seconds) == 0, f"expected exit 0:\n{self}"
        return self

    def fails(self, *words: str, code: int = 1) -> "Run":
        """Waits for the run to end with a message that holds `words` and, unless it is misuse, a fix."""
        assert self.wait() == code, f"expected exit {code}:\n{self}"
        if code == 2:
            missing = missing_words(self.output, words)
        else:
            missing = missing_words(self.messages("error", "problem"), [*words, "fix:"])
        assert not missing, f"the message lacks {missing}:\n{self}"
        return self

    def warns(self, *words: str) -> "Run":
        def missing() -> list[str]:
            return missing_words(self.messages("warning"), words)

        wait_for(lambda: not self.running or not missing(), lambda: f"a warning with {missing()}:\n{self}")
        assert not missing(), f"no warning has {missing()}:\n{self}"
        return self

    def expect_running(self) -> None:
        assert self.running, f"the program has ended:\n{self}"

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        self.expect_running()
        self.process.send_signal(how)
        self.succeeds()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def freeze(self) -> None:
        """One thread takes the signal, and the others go on until it has had a core."""
        self.process.send_signal(signal.SIGSTOP)
        wait_for(
            lambda: os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WNOHANG | os.WNOWAIT),
            lambda: f"every thread to stop:\n{self}",
        )


class Tailrace:
    """The program with one data directory. Leaving the context ends its runs and inspects all that they printed."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.folder = folder
        self.data = folder / "data"
        self.secrets = [PASSWORD]
        self.runs: list[Run] = []
        # The developer's own libpq settings and password file must not take part.
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "TAILRACE_"))}
        self.env["HOME"] = str(folder)

    def __enter__(self) -> "Tailrace":
        return self

    def __exit__(self, *_: object) -> None:
        for run in self.runs:
            run.kill()
        shown = [run for run in self.runs if run.command[1] != "status"][-5:]
        # pytest shows this when the test has failed.
        if "PYTEST_CURRENT_TEST" in os.environ:
            print(*shown, sep="\n")
        for run in self.runs:
            assert not any(secret in run.output for secret in self.secrets), f"a password was printed:\n{run}"
            assert not SANITIZER_REPORT.search(run.stderr), f"a sanitizer complained:\n{run}"

    def spawn(self, *arguments: str, terminal: int | None = None, file_limit: int | None = None) -> Run:
        program = Path(os.environ.get("TAILRACE_BIN", DEFAULT_PROGRAM)).absolute()
        run = Run([str(program), *arguments], self.folder / f"run{len(self.runs)}", self.env, terminal, file_limit)
        self.runs.append(run)
        return run

    def start(self, command: str, *arguments: str, terminal: int | None = None, file_limit: int | None = None) -> Run:
        return self.spawn(command, "--data", str(self.data), *arguments, terminal=terminal, file_limit=file_limit)

    def run(self, command: str, *arguments: str) -> Run:
        run = self.start(command, *arguments)
        run.wait()
        return run

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.run("status", "--json").succeeds().stdout)
        return status

    def saved_statuses(self) -> Iterator[dict[str, Any]]:
        """What each source last wrote for `status` to read."""
        for file in self.data.glob("sources/*/status.json"):
            with suppress(OSError, ValueError):
                yield json.loads(file.read_bytes())

    def segments(self) -> list[Path]:
        return sorted(self.data.glob("sources/*/log/*.segment"))
