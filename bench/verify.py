"""The `verify` benchmark: three wrong rows among five million, under 1,000 transactions a second."""

import json
from collections.abc import Iterator

from bench import replicators, rows
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from bench.servers import contents, fresh_servers, require_equal, value
from bench.writers import steady_writes

# The load writes to no row up to this one, so a repair that did would show.
_QUIET_ROWS = 1000
_QUIET_VERSIONS = f"SELECT array_agg(xmin::text ORDER BY id) FROM items WHERE id BETWEEN 3 AND {_QUIET_ROWS}"
_SPOIL = "UPDATE items SET name = 'wrong' WHERE id = 1; UPDATE items SET id = 0 WHERE id = 2"
_EXPECTED = [("changed", "1"), ("extra", "0"), ("missing", "2")]


def run(options: Options) -> Iterator[Comparison]:
    count = max(options.scaled(5_000_000), 2 * _QUIET_ROWS)
    verifies: list[Usage] = []
    first_copies: list[Usage] = []
    load = f"\\set id random({_QUIET_ROWS + 1}, {count})\n{rows.update('items', ':id', ':id')}"
    with fresh_servers() as servers:
        progress("verify: preparing")
        servers.source_db.execute(rows.create_table("items"))
        servers.source_db.execute(rows.insert("items", 1, count))
        replicators.create_markers(servers)
        servers.publish()
        for _ in range(options.runs):
            with replicators.sync(servers) as sync:
                first_copies.append(sync.copy(Meter(servers)))
                sync.target_db.execute(_SPOIL)
                versions = value(sync.target_db, _QUIET_VERSIONS)
                meter = Meter(servers)
                sync.start(meter)
                sync.catch_up()
                with steady_writes(servers, load):
                    meter.restart()
                    found = sync.verify(status=1)
                    verifies.append(meter.until(lambda: True))
                    _require_named(found, _EXPECTED)
                    _require_named(sync.verify("--repair"), _EXPECTED)
                    _require_named(sync.verify(), [])
                sync.catch_up()
                sync.stop()
                if value(sync.target_db, _QUIET_VERSIONS) != versions:
                    raise RuntimeError("the repair wrote to rows that were right")
                require_equal("tailrace", contents(sync.target_db), contents(servers.source_db))
            progress(f"verify: took {verifies[-1].seconds:.1f} s, and the first copy {first_copies[-1].seconds:.1f} s")
    ours, peer = (
        Side(name, [usage.seconds for usage in usages], usages)
        for name, usages in (("verify, under writes", verifies), ("a first copy, at rest", first_copies))
    )
    yield Comparison(f"verify: {count:,} rows", "s", ours, [peer], Goal(at_most=1))


def _require_named(output: str, expected: list[tuple[str, str]]) -> None:
    tables = json.loads(output)["sinks"][0]["tables"]
    named = sorted((each["kind"], each["key"]["id"]) for table in tables for each in table["differences"])
    if named != expected:
        raise RuntimeError(f"verify named {named}, not {expected}")
