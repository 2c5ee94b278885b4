"""The `scale` benchmark: ten times the rows, tables, columns or bytes take at most ten times as long."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench import replicators, rows
from bench.meter import Meter
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import contents, fresh_servers, require_equal


@dataclass(frozen=True)
class _Database:
    title: str
    setup: list[str]
    changes: list[str]


def _tables(tables: int, count: int) -> _Database:
    names = [f"items_{number}" for number in range(tables)]
    return _Database(
        f"{tables:,} tables of {count:,} rows",
        [f"{rows.create_table(name)}; {rows.insert(name, 1, count)}" for name in names],
        [rows.update(name, 1, count // 2) for name in names],
    )


def _columns(columns: int, count: int) -> _Database:
    cells = ", ".join(f"n + {number} AS c{number}" for number in range(columns))
    return _Database(
        f"{count:,} rows of {columns:,} columns",
        [
            f"CREATE TABLE items AS SELECT n AS id, {cells} FROM generate_series(1, {count}) n",
            "ALTER TABLE items ADD PRIMARY KEY (id)",
        ],
        ["UPDATE items SET c0 = 0 WHERE id % 2 = 0"],
    )


def _values(kilobytes: int, count: int) -> _Database:
    body = f"SELECT string_agg(encode(sha512(int8send(n)), 'hex'), '') FROM generate_series(1, {kilobytes * 8}) n"
    return _Database(
        f"{count:,} values of {kilobytes:,} KiB",
        [
            "CREATE TABLE items (id integer PRIMARY KEY, body text)",
            f"INSERT INTO items SELECT id, id || ({body}) FROM generate_series(1, {count}) id",
        ],
        ["UPDATE items SET body = body || '.' WHERE id % 2 = 0"],
    )


def run(options: Options) -> Iterator[Comparison]:
    dimensions: dict[str, Callable[[int], _Database]] = {
        "rows": lambda times: _tables(options.scaled(1000), 100 * times),
        "tables": lambda times: _tables(options.scaled(500) * times, 100),
        "columns": lambda times: _columns(100 * times, options.scaled(50_000)),
        "bytes": lambda times: _values(400 * times, options.scaled(100)),
    }
    for dimension, database in dimensions.items():
        small, large = _measure(database(1)), _measure(database(10))
        for stage in small:
            title = f"scale: 10× the {dimension}, {stage}"
            yield Comparison(title, "s", large[stage], [small[stage]], Goal(at_most=10))


def _measure(database: _Database) -> dict[str, Side]:
    with fresh_servers() as servers, replicators.sync(servers) as sync:
        for statement in database.setup:
            servers.source_db.execute(statement)
        replicators.create_markers(servers)
        usages = {"first copy": sync.copy(Meter(servers))}

        for statement in database.changes:
            servers.source_db.execute(statement)
        usages["half the rows updated"] = sync.drain(replicators.write_marker(servers))
        require_equal("tailrace", contents(sync.target_db), contents(servers.source_db))
    progress(f"scale, {database.title}: " + ", ".join(f"{stage} {use.seconds:.1f} s" for stage, use in usages.items()))
    return {stage: Side(f"tailrace, {database.title}", [usage.seconds], [usage]) for stage, usage in usages.items()}
