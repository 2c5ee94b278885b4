"""Runs the cases that were asked for, and checks every run's result."""

import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from bench.meter import Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.views import digests, kafka_streams, tailrace_side
from bench.views.digests import Digest
from bench.views.kafka_streams import KafkaStreams
from bench.views.nexmark import QUERIES, Nexmark
from bench.views.shop import LIVE_CHANGES, ThreeTableJoin
from bench.views.workload import Workload

CASES = ("join", *QUERIES, "growth")
SIDES = {"tailrace": "tailrace", "peer": "Kafka Streams"}
NOTES = """\
Views: tailrace's times include starting and stopping, and syncing its log. Kafka Streams is warmed up, and is timed
from resuming a started, balanced application until its last commit. Its broker is the server, and does not sync.
Growth leaves out the cost of a run that finds nothing to do."""

_JOIN_ORDERS = 100_000
_JOIN_CHANGES = 100_000
_GROWTH_ORDERS = (2_000_000, 200_000)
_GROWTH_CHANGES = 100_000
_LEAST_SECONDS = 0.001  # At a tiny scale, noise can exceed the work.


def run(options: Options) -> Iterator[Comparison]:
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    names = [name for name in CASES if name in options.cases and name != "growth"]
    with ExitStack() as stack:
        peer = stack.enter_context(kafka_streams.started()) if names and "peer" in options.sides else None
        for name in names:
            progress(f"views, {name}: preparing")
            yield _compare(name, _workload(name, options), peer, options)
    if "growth" in options.cases and "tailrace" in options.sides:
        yield from _growth(options)


def _workload(name: str, options: Options) -> Workload:
    if name == "join":
        return ThreeTableJoin(options.scaled(_JOIN_ORDERS), options.scaled(_JOIN_CHANGES))
    return Nexmark(name, options)


def _compare(name: str, workload: Workload, peer: KafkaStreams | None, options: Options) -> Comparison:
    expected = workload.expected()
    measures: dict[str, Callable[[], tuple[Usage, Digest]]] = {}
    with ExitStack() as stack:
        if "tailrace" in options.sides:
            prepared = stack.enter_context(_prepared(name, workload, options))
            measures["tailrace"] = partial(_measure_tailrace, prepared)
        if peer:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tailrace-peer-")))
            application = stack.enter_context(peer.application(workload.prepare_peer(folder), folder))
            application.warm_up()
            measures["peer"] = partial(application.measure, is_table=workload.is_table)
        usages: dict[str, list[Usage]] = {side: [] for side in measures}
        for side in options.turns(measures):
            usage, found = measures[side]()
            digests.require_equal(f"{name} by {SIDES[side]}", found, expected)
            progress(f"views, {name}: {SIDES[side]} took {usage.seconds:.2f} s, and has the {found.rows:,} right rows")
            usages[side].append(usage)
    first, *others = (
        Side(SIDES[side], [workload.changes / usage.seconds / 1000 for usage in runs], runs)
        for side, runs in usages.items()
    )
    goals = Goal(at_least=2) if others else None, Goal(at_least=5) if name == "join" else None
    return Comparison(f"views: {workload.title}", "k changes/s", first, others, *goals)


def _measure_tailrace(prepared: Path) -> tuple[Usage, Digest]:
    with tailrace_side.restored(prepared) as program:
        return tailrace_side.catch_up(program, prepared), tailrace_side.result(program)


def _growth(options: Options) -> Iterator[Comparison]:
    changes = options.scaled(_GROWTH_CHANGES)
    with ExitStack() as stack:
        sizes, live = {}, {}
        for name, orders in zip(("large", "small"), map(options.scaled, _GROWTH_ORDERS), strict=True):
            progress(f"views, growth: preparing {orders:,} orders")
            workload = ThreeTableJoin(orders, changes, live_runs=options.runs)
            prepared = stack.enter_context(_prepared(f"growth-{name}", workload, options))
            sizes[f"{orders:,} orders"] = prepared, workload.expected()
            live[f"{orders:,} orders"] = workload.live
        usages: dict[str, list[Usage]] = {size: [] for size in sizes}
        for size in options.turns(sizes):
            usages[size].append(_cost_of_backlog(size, *sizes[size]))
    yield from _costs("one change at a time", live, LIVE_CHANGES)
    yield from _costs("a backlog, from a cold cache", usages, changes)


def _costs(manner: str, usages: dict[str, list[Usage]], changes: int) -> Iterator[Comparison]:
    measures: dict[str, Callable[[Usage], float]] = {
        "µs/change": lambda usage: usage.seconds,
        "CPU µs/change": lambda usage: usage.program_cpu_seconds,
    }
    for unit, seconds in measures.items():
        large, small = (
            Side(f"tailrace, {size}", [seconds(usage) / changes * 1e6 for usage in runs], runs)
            for size, runs in usages.items()
        )
        yield Comparison(f"views: the join as its tables grow, {manner}", unit, large, [small], Goal(at_most=2))


def _cost_of_backlog(size: str, prepared: Path, expected: Digest) -> Usage:
    """Starting up costs the same at any size, so leaving it in would flatter the ratio."""
    with tailrace_side.restored(prepared) as program:
        busy = tailrace_side.catch_up(program, prepared)
        digests.require_equal(f"the join of {size}", tailrace_side.result(program), expected)
        # The first may still have to tidy up after the busy one.
        idle = min((tailrace_side.catch_up(program, prepared) for _ in range(2)), key=lambda usage: usage.seconds)
    progress(f"views, growth: {size} took {busy.seconds:.2f} s, and {idle.seconds:.2f} s with nothing to do")
    seconds = max(busy.seconds - idle.seconds, _LEAST_SECONDS)
    cpu_seconds = max(busy.program_cpu_seconds - idle.program_cpu_seconds, _LEAST_SECONDS)
    return Usage(seconds, cpu_seconds, 0, busy.peak_bytes)


@contextmanager
def _prepared(name: str, workload: Workload, options: Options) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tailrace-views-") as temporary:
        folder = Path(temporary)
        workload.prepare_tailrace(folder)
        if options.keep:
            kept = options.keep / name
            subprocess.run(["cp", "-a", "--no-target-directory", folder, kept], check=True)
            progress(f"views, {name}: kept, for one `tailrace run {kept}/views.yaml --once --data {kept}/data`")
        yield folder
