"""The `warehouse` benchmark: a backlog drained into a DuckDB file, and into the log alone."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack

from bench.loads import LOADS, Load
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Servers, fresh_servers
from tools.servers.tailrace import Tailrace

_DUCKDB = "into DuckDB"
_CAPTURE = "capture alone"


def run(options: Options) -> Iterator[Comparison]:
    for name in options.loads:
        load = LOADS[name](options)
        with fresh_servers() as servers:
            usages = _measure(servers, load, options)
        ours, peer = (
            Side(side, [load.changes / usage.seconds / 1000 for usage in usages[side]], usages[side])
            for side in (_DUCKDB, _CAPTURE)
        )
        yield Comparison(f"warehouse: {load.title}", "k changes/s", ours, [peer], Goal(at_least=0.8))


def _measure(servers: Servers, load: Load, options: Options) -> dict[str, list[Usage]]:
    progress(f"warehouse, {load.title}: preparing")
    load.create(servers)
    usages: dict[str, list[Usage]] = defaultdict(list)
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-warehouse-"))
        runs = []
        for side in options.turns((_DUCKDB, _CAPTURE)):
            name = servers.new_name()
            targets = [f"{folder}/{name}.duckdb"] if side == _DUCKDB else []
            program = stack.enter_context(Tailrace())
            arguments = ("--name", name, servers.source.url(), *targets, "--once")
            program.start(*arguments)
            program.wait()
            runs.append((side, program, arguments))
        load.write(servers)
        for side, program, arguments in runs:
            meter = Meter(servers)
            meter.track(program.start(*arguments))
            usages[side].append(meter.until(program.finished))
            progress(f"warehouse, {load.title}: {side} took {usages[side][-1].seconds:.2f} s")
        for side, program, _ in runs:
            if side == _DUCKDB:
                program.run("verify")
    return usages
