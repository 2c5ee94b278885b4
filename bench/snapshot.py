"""The `snapshot` benchmark: commit-to-visible at 1,000 transactions a second, while their table is copied in chunks."""

import itertools
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from bench import probe, replicators, rows
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Servers, contents, fresh_servers, require_equal, value
from bench.writers import steady_writes

_QUIET_SECONDS = 10
_WARM_UP_SECONDS = 1
# The copy must put back every row whose id is a multiple of this, which shows that it went through the table.
_SPOILT = 100


@dataclass(frozen=True)
class _Result:
    lag_ms: dict[str, float]
    usage: Usage


def run(options: Options) -> Iterator[Comparison]:
    count = options.scaled(2_000_000)
    during: list[_Result] = []
    without: list[_Result] = []
    first_copies: list[Usage] = []
    for _ in range(options.runs):
        with fresh_servers() as servers:
            progress("snapshot: preparing")
            servers.source_db.execute(rows.create_table("items"))
            servers.source_db.execute(rows.insert("items", 1, count))
            replicators.create_markers(servers)
            servers.publish()
            with replicators.sync(servers) as sync:
                first_copies.append(sync.copy(Meter(servers)))
                sync.target_db.execute(f"UPDATE items SET note = NULL WHERE id % {_SPOILT} = 0")
                sync.target_db.execute("VACUUM (FREEZE, ANALYZE)")
                without.append(_measure(servers, sync, count, max(2, options.scaled(_QUIET_SECONDS))))
                during.append(_measure(servers, sync, count, None))
                require_equal("tailrace", contents(sync.target_db), contents(servers.source_db))
        progress(f"snapshot: took {during[-1].usage.seconds:.1f} s, and lag reached {during[-1].lag_ms['max']:.0f} ms")
    for figure in ("p50", "p99", "max"):
        ours, peer = (
            Side(name, [each.lag_ms[figure] for each in runs], [each.usage for each in runs])
            for name, runs in (("during a snapshot", during), ("without one", without))
        )
        yield Comparison(
            f"snapshot: lag, {figure}", "ms", ours, [peer], Goal(figure_under=1000) if figure == "max" else None
        )
    ours, peer = (
        Side(name, [count / usage.seconds / 1000 for usage in usages], usages)
        for name, usages in (
            ("in chunks, under writes", [each.usage for each in during]),
            ("a first copy", first_copies),
        )
    )
    yield Comparison(f"snapshot: {count:,} rows", "k rows/s", ours, [peer], None)


def _measure(servers: Servers, sync: replicators.Sync, count: int, seconds: float | None) -> _Result:
    """For `seconds`, or if that is None, from the request for a snapshot until its last row is at the target."""
    meter = Meter(servers)
    sync.start(meter)
    sync.catch_up()
    done = threading.Event()
    first_probe = 1 - value(servers.source_db, "SELECT least(min(id), 0) FROM items")
    numbers = itertools.takewhile(lambda _: not done.is_set(), itertools.count(first_probe))
    with (
        steady_writes(servers, f"\\set id random(1, {count})\n{rows.update('items', ':id', ':id')}"),
        servers.source.connect() as source_db,
        servers.target.connect(sync.name) as target_db,
        ThreadPoolExecutor(1) as pool,
    ):
        time.sleep(_WARM_UP_SECONDS)
        meter.restart()
        probing = pool.submit(probe.latencies, source_db, target_db, numbers)
        try:
            if seconds is None:
                sync.snapshot("items")
            else:
                time.sleep(seconds)
            sync.catch_up()
            usage = meter.until(lambda: True)
        finally:
            done.set()
        samples = [sample * 1000 for sample in probing.result()]
    sync.catch_up()
    sync.stop()
    if len(samples) < 2:
        raise RuntimeError("the snapshot was too short to measure; raise --scale")
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return _Result({"p50": cuts[49], "p99": cuts[98], "max": max(samples)}, usage)
