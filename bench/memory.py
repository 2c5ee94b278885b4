"""The `memory` benchmark: tailrace's peak resident size must not depend on a transaction's size."""

from collections.abc import Iterator

from bench import replicators, rows
from bench.options import Options
from bench.report import MIB, Comparison, Goal, Side, progress
from bench.servers import contents, fresh_servers, require_equal


def run(options: Options) -> Iterator[Comparison]:
    small, large = _measure(options.scaled(1_000_000)), _measure(options.scaled(10_000_000))
    goals = Goal(at_most=1.2, figure_under=512), Goal(at_most=1.2, figure_under=256)
    yield Comparison("memory: one transaction", "MiB", large, [small], *goals)


def _measure(count: int) -> Side:
    progress(f"memory: one transaction of {count:,} rows")
    with fresh_servers() as servers, replicators.sync(servers) as sync:
        servers.source_db.execute(rows.create_table("items"))
        replicators.create_markers(servers)
        sync.prepare()
        servers.source_db.execute(rows.insert("items", 1, count))
        usage = sync.drain(replicators.write_marker(servers))
        require_equal("tailrace", contents(sync.target_db), contents(servers.source_db))
    return Side(f"tailrace, {count:,} rows", [usage.peak_bytes / MIB], [usage])
