"""The `cluster` benchmark: a backlog through the Kafka log and through the local one, and how sources are spread."""

import json
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from bench import cluster_spread, processes, replicators
from bench.loads import LOADS, Load
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Servers, contents, fresh_servers, require_equal, value
from tools.servers.kafka import KafkaBroker
from tools.servers.tailrace import Tailrace

NOTES = """\
cluster: one worker and one broker share the machine too. The broker, unlike the local log, does not sync its disk.
A backlog is timed from when its slot is in use. The rows of CPU per change have that process's own CPU and memory."""

_KAFKA, _LOCAL = "Kafka log", "local log"
_USUAL_LOADS = ("inserts", "pgbench")
_BROKER_JAVA = ("-Xmx1g",)


@dataclass(frozen=True)
class _Drained:
    start: Usage
    usage: Usage
    broker: Usage


class _Server(replicators.Replicator):
    """`tailrace run` as a server: alone, or as the one worker of a cluster."""

    def __init__(
        self, servers: Servers, name: str, target_db: psycopg.Connection, program: Tailrace, arguments: list[str]
    ) -> None:
        super().__init__(servers, name, target_db)
        self._program = program
        self._arguments = arguments

    def copy(self, meter: Meter) -> Usage:
        tables = value(self.servers.source_db, "SELECT count(*) FROM pg_tables WHERE schemaname = 'public'")

        def is_copied() -> bool:
            self.require_running()
            if not value(self.target_db, "SELECT to_regclass('tailrace.tables')"):
                return False
            return bool(
                value(self.target_db, "SELECT count(*) FROM tailrace.tables WHERE state = 'consistent'") == tables
            )

        self.start(meter)
        usage = meter.until(is_copied)
        self.stop()
        return usage

    def start(self, meter: Meter) -> None:
        meter.track(self._program.start(*self._arguments, "--listen", "127.0.0.1:0", command="run"))

    def require_running(self) -> None:
        self._program.require_running()

    def stop(self) -> None:
        self._program.stop()

    def is_streaming(self) -> bool:
        self.require_running()
        slot = f"pg_replication_slots WHERE slot_name = 'tailrace_{self.name}'"
        return bool(value(self.servers.source_db, f"SELECT active FROM {slot}"))


def run(options: Options) -> Iterator[Comparison]:
    with KafkaBroker(_BROKER_JAVA) as broker:
        for name in _USUAL_LOADS if options.loads == tuple(LOADS) else options.loads:
            load = LOADS[name](options)
            with fresh_servers() as servers:
                runs = _measure(servers, broker, load, options)
            yield from _compare(load, runs)
        yield from cluster_spread.run(broker, options)


def _measure(servers: Servers, broker: KafkaBroker, load: Load, options: Options) -> dict[str, list[_Drained]]:
    progress(f"cluster, {load.title}: preparing")
    load.create(servers)
    replicators.create_markers(servers)
    servers.publish()
    runs = defaultdict(list)
    with ExitStack() as stack:
        prepared = [(side, _prepare(servers, broker, side, stack)) for side in options.turns((_KAFKA, _LOCAL))]
        load.write(servers)
        marker = replicators.write_marker(servers)
        for side, server in prepared:
            runs[side].append(_drain(server, broker, marker))
            progress(f"cluster, {load.title}: the {side} took {runs[side][-1].usage.seconds:.2f} s")
        expected = contents(servers.source_db)
        for side, server in prepared:
            require_equal(f"the {side}", contents(server.target_db), expected)
    return runs


def _prepare(servers: Servers, broker: KafkaBroker, side: str, stack: ExitStack) -> _Server:
    name = servers.new_name()
    target_db = stack.enter_context(servers.target_database(name))
    file = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "tailrace.yaml"
    sections = {"sources": {name: {"url": servers.source.url()}}, "sinks": {"copy": {"url": servers.target.url(name)}}}
    file.write_text(json.dumps(sections))
    arguments = [str(file)]
    if side == _KAFKA:
        arguments += ["--cluster", f"kafka://{broker.bootstrap}?cluster={name}-{uuid.uuid4().hex[:8]}"]
    server = _Server(servers, name, target_db, stack.enter_context(Tailrace()), arguments)
    server.prepare()
    return server


def _drain(server: _Server, broker: KafkaBroker, marker: int) -> _Drained:
    meter = Meter(server.servers)
    server.start(meter)
    start = meter.until(server.is_streaming)
    meter.restart()
    broker_cpu_before = processes.cpu_seconds(broker.pid)
    usage = meter.until(lambda: server.has_marker(marker))
    usage = replace(usage, program_cpu_seconds=usage.program_cpu_seconds - start.program_cpu_seconds)
    broker_cpu = processes.cpu_seconds(broker.pid) - broker_cpu_before
    server.stop()
    return _Drained(start, usage, Usage(0, broker_cpu, 0, processes.memory_bytes(broker.pid, "VmHWM")))


def _compare(load: Load, runs: dict[str, list[_Drained]]) -> Iterator[Comparison]:
    def cpu(name: str, usages: list[Usage]) -> Side:
        return Side(name, [usage.program_cpu_seconds / load.changes * 1e6 for usage in usages], usages)

    usages = {side: [each.usage for each in runs[side]] for side in (_KAFKA, _LOCAL)}
    kafka, local = (
        Side(side, [load.changes / usage.seconds / 1000 for usage in its], its) for side, its in usages.items()
    )
    yield Comparison(f"cluster: {load.title}", "k changes/s", kafka, [local], Goal(at_least=0.7))
    starts = {side: [each.start for each in runs[side]] for side in usages}
    kafka, local = (Side(side, [usage.seconds for usage in its], its) for side, its in starts.items())
    yield Comparison("cluster: starting, before that", "s", kafka, [local], None)
    worker, alone = cpu("the worker", usages[_KAFKA]), cpu(_LOCAL, usages[_LOCAL])
    yield Comparison("cluster: tailrace's CPU per change", "µs", worker, [alone], None)
    broker = cpu("the broker", [each.broker for each in runs[_KAFKA]])
    yield Comparison("cluster: Kafka's CPU per change", "µs", broker, [], None)
