"""The `capture` and `replicate` benchmarks: how fast each side drains a backlog.

Writing a backlog takes longer than draining it, so it is written once. Every run of every side makes its slot (and
its first copy) beforehand, and then drains the same WAL.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from bench import replicators
from bench.loads import LOADS, Load
from bench.meter import Meter, Usage
from bench.options import Options
from bench.recvlogical import Recvlogical
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Contents, Servers, contents, fresh_servers, require_equal, value

_GOAL = Goal(at_least=1.3)
_FINAL_GOALS = {"capture": Goal(at_least=2.5), "replicate": Goal(at_least=3)}


@dataclass(frozen=True)
class _Backlog:
    marker: int
    end_lsn: str
    changes: int


# Drains the backlog, and returns what it used and what the target then held, if there is a target.
type _Run = Callable[[_Backlog], tuple[Usage, Contents | None]]


def run(works: Collection[str], options: Options) -> Iterator[Comparison]:
    for name in options.loads:
        load = LOADS[name](options)
        with fresh_servers() as servers:
            usages = _measure(servers, load, works, options)
        for work, by_side in usages.items():
            ours, *peers = (
                Side(side, [load.changes / usage.seconds / 1000 for usage in runs], runs)
                for side, runs in by_side.items()
            )
            yield Comparison(f"{work}: {load.title}", "k changes/s", ours, peers, _GOAL, _FINAL_GOALS[work])


def _measure(
    servers: Servers, load: Load, works: Collection[str], options: Options
) -> dict[str, dict[str, list[Usage]]]:
    progress(f"{load.title}: preparing")
    load.create(servers)
    replicators.create_markers(servers)
    servers.publish()

    sides = [(work, side) for work in works for side in _SIDES[work]]
    usages: dict[str, dict[str, list[Usage]]] = {work: defaultdict(list) for work in works}
    copies: list[tuple[str, Contents]] = []
    with ExitStack() as everything:
        prepared = []
        for work, side in options.turns(sides):
            cleanup = everything.enter_context(ExitStack())
            prepared.append((work, side, _SIDES[work][side](servers, cleanup), cleanup))

        load.write(servers)
        marker = replicators.write_marker(servers)
        backlog = _Backlog(marker, value(servers.source_db, "SELECT pg_current_wal_lsn()::text"), load.changes + 1)

        for work, side, drain, cleanup in prepared:
            usage, copy = drain(backlog)
            cleanup.close()
            progress(f"{work}, {load.title}: {side} took {usage.seconds:.2f} s")
            usages[work][side].append(usage)
            if copy is not None:
                copies.append((side, copy))

    # Read last, because a scan sets hint bits and so writes WAL, which later runs would have to decode.
    expected = contents(servers.source_db)
    for side, copy in copies:
        require_equal(side, copy, expected)
    return usages


def _prepare_replication(side: str, servers: Servers, cleanup: ExitStack) -> _Run:
    replicator = cleanup.enter_context(replicators.REPLICATORS[side](servers))
    replicator.prepare()
    return lambda backlog: (replicator.drain(backlog.marker), contents(replicator.target_db))


def _prepare_capture(servers: Servers, cleanup: ExitStack) -> _Run:
    sync = cleanup.enter_context(replicators.sync(servers))
    sync.prepare()

    def drain(backlog: _Backlog) -> tuple[Usage, Contents]:
        usage = sync.capture(Meter(servers))
        # Once the slot is past the backlog, whatever reaches the target must have come from the log.
        if not sync.has_confirmed(backlog.end_lsn):
            raise RuntimeError("tailrace ended before it had confirmed the whole backlog")
        if value(sync.target_db, "SELECT count(*) FROM markers"):
            raise RuntimeError("tailrace delivered while only capture was being timed")
        sync.drain(backlog.marker)
        return usage, contents(sync.target_db)

    return drain


def _prepare_recvlogical(servers: Servers, cleanup: ExitStack, *, binary: bool) -> _Run:
    recvlogical = Recvlogical(servers, binary=binary)
    return lambda backlog: (recvlogical.drain(backlog.end_lsn, backlog.changes), None)


_SIDES: dict[str, dict[str, Callable[[Servers, ExitStack], _Run]]] = {
    "capture": {
        "tailrace": _prepare_capture,
        "pg_recvlogical, text": partial(_prepare_recvlogical, binary=False),
        "pg_recvlogical, binary": partial(_prepare_recvlogical, binary=True),
    },
    "replicate": {side: partial(_prepare_replication, side) for side in replicators.REPLICATORS},
}
