"""Kills tailrace at random moments while it writes the bank to a DuckDB file, whose total is audited after each kill.

Columns and tables are renamed meanwhile, since DuckDB is particular about schema changes among rows, in its WAL too.
"""

import argparse
import itertools
import random
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import duckdb

from tests.soak import bank
from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.duck import DuckFile
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.wait import wait_for
from tools.servers.postgres import PostgresServer

SHARE_AIMED_AT_A_COMMIT = 0.6


def audit(file: DuckFile, auditor: bank.Auditor) -> None:
    """Read-only, so that it is tailrace that takes up the WAL."""
    try:
        with file.opened(read_only=True) as connection:
            states = connection.execute(
                f"SELECT state FROM tailrace.tables WHERE table_name IN {bank.TABLES}"
            ).fetchall()
            if states == [("consistent",)] * len(bank.TABLES):
                auditor.check([str(connection.execute(query).fetchall()[0][0]) for query in bank.SUMS])
    except duckdb.CatalogException:
        assert auditor.checks == 0, "the bank has gone"


def soak(source: postgres.PostgresDatabase, file: DuckFile, tailrace: Tailrace, kills: int, seed: int) -> Counter[str]:
    chance, trade = random.Random(seed), random.Random(seed + 1)
    counts: Counter[str] = Counter()
    auditor = bank.Auditor()
    pipeline = Pipeline(tailrace, source, file)
    wal = Path(f"{file.path}.wal")
    bank.open_bank(source)
    source.run("CREATE TABLE side_0 AS SELECT id, 0 n FROM generate_series(1, 100) id")
    source.run("ALTER TABLE side_0 ADD PRIMARY KEY (id)")

    def change_schema(turn: int) -> None:
        source.run(f"UPDATE side_{turn} SET n = n + 1; ALTER TABLE side_{turn} RENAME TO side_{turn + 1}")
        source.run(f"UPDATE side_{turn + 1} SET n = n + 1; ALTER TABLE checking ADD extra_{turn} int DEFAULT {turn}")

    def wal_is_written() -> bool:
        pipeline.last.expect_running()
        # It lasts for a few milliseconds.
        return any(wal.exists() or time.sleep(0.001) for _ in range(200))

    turns = itertools.count()
    with Background(source, lambda session: session.run(bank.transaction(trade)), 0.003):
        # On a busy machine, a few kills may all come before the first copy has ended.
        while counts["kills"] < kills or auditor.states < 2:
            if chance.random() < 0.3:
                change_schema(next(turns))
            run = pipeline.start()
            if chance.random() < SHARE_AIMED_AT_A_COMMIT:
                wait_for(lambda: not wal.exists(), "the last run's WAL to be taken up")
                wait_for(wal_is_written, "a commit")
                time.sleep(chance.uniform(0, 0.02))
            else:
                time.sleep(chance.uniform(0, 1.5))
            run.expect_running()
            run.kill()
            counts["kills"] += 1
            counts["kills that left a WAL"] += wal.exists()
            if file.path.exists():
                # DuckDB alone could not open it after a torn write.
                tailrace.run("sql", "--sink", file.url(), "select 1").succeeds()
                audit(file, auditor)
    pipeline.sync()
    audit(file, auditor)
    pipeline.expect_equal()
    tailrace.run("verify").succeeds()
    counts["states checked"] = auditor.states
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak duckdb_crash", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with (
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server,
        folder_kept_on_failure() as folder,
        closing(postgres.new_source(server)) as source,
        Tailrace(Path(folder, "tailrace")) as tailrace,
    ):
        file = DuckFile(Path(folder, "mirror.duckdb"), source.session("printer").connection)
        counts = soak(source, file, tailrace, arguments.kills, arguments.seed)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    print("The total never moved, and the file ended equal.")


if __name__ == "__main__":
    main()
