"""The `scale` benchmark: 1,000 tables end equal, and ten times the rows take at most ten times as long."""

from collections.abc import Iterator

from bench import replicators, rows
from bench.meter import Meter
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import contents, fresh_servers, require_equal


def run(options: Options) -> Iterator[Comparison]:
    tables = [f"items_{number}" for number in range(options.scaled(1000))]
    small, large = _measure(tables, 100), _measure(tables, 1000)
    for stage in small:
        title = f"scale: {len(tables):,} tables, {stage}"
        yield Comparison(title, "s", large[stage], [small[stage]], Goal(at_most=10))


def _measure(tables: list[str], count: int) -> dict[str, Side]:
    progress(f"scale: {len(tables):,} tables of {count:,} rows")
    with fresh_servers() as servers, replicators.sync(servers) as sync:
        for table in tables:
            servers.source_db.execute(f"{rows.create_table(table)}; {rows.insert(table, 1, count)}")
        replicators.create_markers(servers)
        usages = {"first copy": sync.copy(Meter(servers))}

        for table in tables:
            servers.source_db.execute(rows.update(table, 1, count // 2))
        usages["half the rows updated"] = sync.drain(replicators.write_marker(servers))
        require_equal("tailrace", contents(sync.target_db), contents(servers.source_db))
    return {stage: Side(f"tailrace, {count:,} rows each", [usage.seconds], [usage]) for stage, usage in usages.items()}
