"""The `latency` benchmark: commit-to-visible at 1,000 one-row transactions a second."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

from bench import probe, replicators, rows
from bench.meter import Meter, Usage, wait_until
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Servers, contents, fresh_servers, require_equal
from bench.writers import steady_writes

_WARM_UP_PROBES = probe.PROBES_PER_SECOND  # The first second's.


@dataclass(frozen=True)
class _Result:
    percentiles_ms: dict[int, float]
    usage: Usage


def run(options: Options) -> Iterator[Comparison]:
    seconds = 1 + max(2, options.scaled(10))
    results: dict[str, list[_Result]] = {side: [] for side in replicators.REPLICATORS}
    for side in options.turns(results):
        with fresh_servers() as servers:
            results[side].append(_measure(servers, side, seconds))
        progress(f"latency: {side} had a p99 of {results[side][-1].percentiles_ms[99]:.2f} ms")
    for percentile, goal, final_goal in ((50, None, None), (99, Goal(at_most=3), Goal(at_most=1.5))):
        ours, *peers = (
            Side(side, [each.percentiles_ms[percentile] for each in runs], [each.usage for each in runs])
            for side, runs in results.items()
        )
        yield Comparison(f"latency: p{percentile}", "ms", ours, peers, goal, final_goal)


def _measure(servers: Servers, side: str, seconds: int) -> _Result:
    servers.source_db.execute(rows.create_table("items"))
    servers.source_db.execute("CREATE SEQUENCE ids")
    replicators.create_markers(servers)
    servers.publish()
    with replicators.REPLICATORS[side](servers) as replicator:
        # Not prepare(): statistics that call the table empty would mislead whoever plans a query on it.
        replicator.copy(Meter(servers))
        meter = Meter(servers)
        replicator.start(meter)
        started = replicators.write_marker(servers)
        wait_until(lambda: replicator.has_marker(started))

        numbers = range(1, seconds * probe.PROBES_PER_SECOND + 1)
        with steady_writes(servers, rows.insert_from("items", "nextval('ids')")):
            samples = probe.latencies(servers.source_db, replicator.target_db, numbers)[_WARM_UP_PROBES:]

        ended = replicators.write_marker(servers)
        usage = meter.until(lambda: replicator.has_marker(ended))
        replicator.stop()
        require_equal(side, contents(replicator.target_db), contents(servers.source_db))
    cuts = statistics.quantiles(samples, n=100, method="inclusive")
    return _Result({percentile: cuts[percentile - 1] * 1000 for percentile in (50, 99)}, usage)
