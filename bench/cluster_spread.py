"""Part of the `cluster` benchmark: 24 sources over more and more workers, and what a source costs at rest."""

import json
import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from bench import processes
from bench.meter import Usage, wait_until
from bench.options import Options
from bench.report import MIB, Comparison, Goal, Side, progress
from bench.servers import SETTINGS, value
from tools.servers.kafka import KafkaBroker
from tools.servers.postgres import PostgresServer
from tools.servers.postgres_install import NEWEST
from tools.servers.tailrace import Tailrace

_SOURCES = [f"shop{number}" for number in range(24)]
_ROOM = {"max_connections": "400"}
# Longer than workers take to hear of a rebalance.
_STEADY_SECONDS = 4
_PATIENCE_SECONDS = 120
_COSTS = (("CPU", "% of a core"), ("memory", "MiB"), ("threads", "threads"), ("the broker's CPU", "% of a core"))

type _Owners = dict[str, str]


class _Estate:
    """Each source is a database with one table, and all go to one target."""

    def __init__(self, stack: ExitStack, broker: KafkaBroker) -> None:
        self._stack, self._broker = stack, broker
        self._server = stack.enter_context(PostgresServer(NEWEST, SETTINGS | _ROOM))
        self._target_db = stack.enter_context(self._server.connect())
        self.workers: dict[str, tuple[Tailrace, int]] = {}
        self._rows = 0
        for name in _SOURCES:
            self._target_db.execute(f"CREATE DATABASE {name} STRATEGY file_copy")
            with self._server.connect(name) as source_db:
                source_db.execute(f"CREATE TABLE {name} (id integer PRIMARY KEY)")
        self.file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "tailrace.yaml"
        sources = {name: {"url": self._server.url(name)} for name in _SOURCES}
        sinks = {"copy": {"url": self._server.url(), "from": _SOURCES}}
        self.file.write_text(json.dumps({"sources": sources, "sinks": sinks}))

    def add_worker(self, *arguments: str) -> None:
        program, name = self._stack.enter_context(Tailrace()), f"w{len(self.workers)}"
        address = f"kafka://{self._broker.bootstrap}?cluster=spread"
        flags = ("--cluster", address, "--worker", name, "--listen", "127.0.0.1:0")
        self.workers[name] = program, program.start(*arguments, *flags, command="run")

    def remove_worker(self) -> None:
        self.workers.popitem()[1][0].stop()

    def settle(self) -> _Owners:
        """Waits until every worker has work, nothing moves, and a new row of each source has arrived."""
        owners: _Owners = {}
        since = time.monotonic()
        deadline = since + _PATIENCE_SECONDS
        wait_until(lambda: self._are_running() and (self.workers["w0"][0].data_dir / "cluster").exists())
        while {*owners.values()} != {*self.workers} or time.monotonic() < since + _STEADY_SECONDS:
            if time.monotonic() > deadline:
                raise RuntimeError(f"the sources did not settle on {len(self.workers)} workers: {owners}")
            time.sleep(1)
            self._are_running()
            status = json.loads(self.workers["w0"][0].run("status", "--json"))
            now = {each["name"]: each["worker"] for each in status["sources"] if each["state"] == "streaming"}
            if now != owners or len(now) < len(_SOURCES):
                owners, since = now, time.monotonic()
        self._pass_a_row()
        return owners

    def cost_at_rest(self, seconds: float) -> list[float]:
        """In the order of _COSTS, for all workers together."""
        pids = [pid for _, pid in self.workers.values()]

        def cpu() -> tuple[float, float]:
            return sum(map(processes.cpu_seconds, pids)), processes.cpu_seconds(self._broker.pid)

        time.sleep(seconds / 2)
        before = cpu()
        time.sleep(seconds)
        ours, brokers = (100 * (new - old) / seconds for old, new in zip(before, cpu(), strict=True))
        self._are_running()
        memory = sum(processes.memory_bytes(pid, "VmRSS") for pid in pids) / MIB
        return [ours, memory, sum(map(processes.threads, pids)), brokers]

    def _are_running(self) -> bool:
        for program, _ in self.workers.values():
            program.require_running()
        return True

    def _pass_a_row(self) -> None:
        self._rows += 1
        for name in _SOURCES:
            with self._server.connect(name) as source_db:
                source_db.execute(f"INSERT INTO {name} VALUES ({self._rows})")
        tables = "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"
        wait_until(lambda: self._are_running() and value(self._target_db, tables) == len(_SOURCES))
        fewest = f"SELECT least({', '.join(f'(SELECT count(*) FROM {name})' for name in _SOURCES)})"
        wait_until(lambda: self._are_running() and value(self._target_db, fewest) == self._rows)


def run(broker: KafkaBroker, options: Options) -> Iterator[Comparison]:
    seconds = max(2, options.scaled(10))
    with ExitStack() as stack:
        estate = _Estate(stack, broker)
        progress("cluster: a worker with nothing to do")
        estate.add_worker()
        empty = estate.cost_at_rest(seconds)
        estate.remove_worker()

        owners: _Owners = {}
        for count in (1, 2, 4, 3):
            progress(f"cluster: {len(_SOURCES)} sources, and workers: {count}")
            least_moved = len(_SOURCES) * abs(count - len(estate.workers)) // max(count, len(estate.workers))
            while len(estate.workers) < count:
                estate.add_worker(*([] if estate.workers else [str(estate.file)]))
            while len(estate.workers) > count:
                estate.remove_worker()
            before, owners = owners, estate.settle()
            shares = sorted(Counter(owners.values()).values(), reverse=True)
            even = math.ceil(len(_SOURCES) / count)
            yield _row(f"most on one of {count}", " + ".join(map(str, shares)), shares[0], "sources", even + 1)
            if before:
                moved = sum(before[name] != owners[name] for name in _SOURCES)
                yield _row("moved by that step", f"{least_moved} had to", moved, "sources", least_moved + 1)
            else:
                for (what, unit), base, full in zip(_COSTS, empty, estate.cost_at_rest(seconds), strict=True):
                    yield _row(f"at rest, {what}", "an empty worker", base, unit)
                    yield _row(f"at rest, {what}", "each source with its sink", (full - base) / len(_SOURCES), unit)


def _row(work: str, side: str, figure: float, unit: str, under: int | None = None) -> Comparison:
    goal = Goal(figure_under=under) if under else None
    return Comparison(f"cluster: {work}", unit, Side(side, [figure], [Usage(0, 0, 0, 0)]), [], goal)
