"""Kills tailrace at random moments while it writes the bank to Iceberg, in each mode, and audits it through pyiceberg.

A kill may leave some tables a commit behind the others, so the total is checked whenever none is. Files are compacted
and snapshots expire throughout. Halfway Spark reads the tables and compacts them, and at the end it reads them again.
"""

import argparse
import random
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import pyarrow.compute
import pyarrow.parquet

from tests.soak import bank
from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.lake import MODES, FolderLake
from tests.support.program import Tailrace
from tests.support.shaped import Shaped
from tests.support.wait import wait_for
from tools.servers import spark
from tools.servers.postgres import PostgresServer

SHARE_AIMED_AT_A_COMMIT = 0.6
PARTITIONS = {"savings": ["bucket(3, id)"], "kinds": ["day(at)", "truncate(10, price)", "name", "bucket(2, code)"]}
KINDS = """
    CREATE TABLE kinds (id int PRIMARY KEY, large numeric(30,2), name text, price numeric(9,2), at timestamptz,
      born date, code uuid, "a ratio" float8, flag bool, raw bytea, list int[]);
    INSERT INTO kinds SELECT n, n * 1e20, 'é' || n % 2, n * 0.07, 'epoch'::timestamptz + n * interval '7 hours',
      date '2024-02-28' + n, gen_random_uuid(), n / 3.0, n > 0, int4send(n), ARRAY[n, NULL]
    FROM generate_series(-8, 8) n
"""


def is_publishing(lake: FolderLake) -> bool:
    """Whether the ledger's last commit may not have reached every table."""
    return any(lake.path.glob(f"tailrace/*/drafts/{lake.ledger().metadata.last_sequence_number}-*"))


def audit(lake: FolderLake, auditor: bank.Auditor) -> None:
    scans = [lake.table(name).scan(selected_fields=["fee" if name == "ledger" else "balance"]) for name in bank.TABLES]
    auditor.check([str(pyarrow.compute.sum(scan.to_arrow()[0], min_count=0)) for scan in scans])


def expect_equal(shaped: Shaped) -> None:
    for (_, table), columns in shaped.source.reader().tables().items():
        name = ("public", table)
        assert shaped.target.reader().rows(name, list(columns)) == shaped.source.reader().rows(name, list(columns)), (
            table
        )
    shaped.verify().succeeds()


def open_bank(source: postgres.PostgresDatabase, lake: FolderLake, tailrace: Tailrace) -> Shaped:
    bank.open_bank(source)
    source.run(KINDS)
    shaped = Shaped(tailrace, lake, source)
    shaped.shape({name: {"partition_by": terms} for name, terms in PARTITIONS.items()} | {"*": {}})
    # Kills in the first copy, after each of which the tables are incomplete.
    for files in (1, 8):
        run = shaped.start()
        wait_for(lambda run=run, n=files: run.expect_running() or len(list(lake.path.rglob("*.json"))) >= n, "files")
        run.kill()
    shaped.sync()
    for name in bank.TABLES:
        lake.set_properties(name, {"history.expire.max-snapshot-age-ms": 2000})
    return shaped


def disturb(shaped: Shaped, kills: int, seed: int) -> Counter[str]:
    source, lake = shaped.source, shaped.target
    chance, trade = random.Random(seed), random.Random(seed + 1)
    counts: Counter[str] = Counter()
    auditor = bank.Auditor()

    def drafts() -> set[Path]:
        return set(lake.path.glob("tailrace/*/drafts/[0-9]*"))

    with Background(source, lambda session: session.run(bank.transaction(trade)), 0.003):
        # On a busy machine, a few kills may all come between the tables of a commit.
        while (kill := counts["kills"]) < kills or auditor.states < 2:
            if chance.random() < 0.2:
                source.run(f"ALTER TABLE checking ADD extra_{seed}_{kill} int DEFAULT {kill}")
            source.run(f"UPDATE kinds SET price = price + 0.05, flag = NOT flag WHERE id = {chance.randint(-8, 8)}")
            old, run = drafts(), shaped.start()
            if chance.random() < SHARE_AIMED_AT_A_COMMIT:
                # A draft lasts for some milliseconds.
                wait_for(
                    lambda run=run, old=old: (
                        run.expect_running() or any(drafts() - old or time.sleep(0.001) for _ in range(200))
                    ),
                    "a commit",
                )
                time.sleep(chance.uniform(0, 0.05))
            else:
                time.sleep(chance.uniform(0, 1.5))
            run.expect_running()
            run.kill()
            counts["kills"] += 1
            if is_publishing(lake):
                counts["kills between the tables of a commit"] += 1
            else:
                audit(lake, auditor)
    shaped.sync()
    audit(lake, auditor)
    expect_equal(shaped)
    counts["states checked"] = auditor.states
    return counts


def soak(
    source: postgres.PostgresDatabase, lake: FolderLake, tailrace: Tailrace, kills: int, seed: int
) -> Counter[str]:
    return disturb(open_bank(source, lake, tailrace), kills, seed)


def expect_equal_in_spark(shaped: Shaped, folder: Path, then: list[str]) -> None:
    """A filter on each partition's column shows that Spark prunes to the right files."""
    tables = {name: f"SELECT * FROM lake.public.{name}" for name in (*bank.TABLES, "kinds")}
    tables["kinds"] += " WHERE " + " OR ".join(
        f"(code = '{code}' AND price = {price} AND name = '{name}' AND at = TIMESTAMP '{at}')"
        for code, price, name, at in (
            row.split("|") for row in shaped.source.run("SELECT code, price, name, at FROM kinds")
        )
    )
    exports = [f"INSERT OVERWRITE DIRECTORY '{folder / name}' USING parquet {query}" for name, query in tables.items()]
    spark.run_sql(shaped.target.path, [*exports, *then])
    reader, source = shaped.target.reader(), shaped.source.reader()
    for name in tables:
        types = reader.tables()["public", name]
        assert reader.printed(pyarrow.parquet.read_table(folder / name), types) == source.rows(
            ("public", name), list(types)
        ), name


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak iceberg", description=__doc__)
    parser.add_argument("--kills", type=int, default=100, help="in each mode")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    compaction = "CALL lake.system.rewrite_data_files(table => 'public.{}', options => map('rewrite-all', 'true'))"
    for mode in MODES:
        with (
            PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server,
            folder_kept_on_failure() as folder,
            closing(postgres.new_source(server)) as source,
            Tailrace(Path(folder, "tailrace")) as tailrace,
        ):
            lake = FolderLake(Path(folder, "mirror"), source.session("printer").connection, mode)
            shaped = open_bank(source, lake, tailrace)
            counts = disturb(shaped, arguments.kills // 2, arguments.seed)
            expect_equal_in_spark(shaped, Path(folder, "first"), [*map(compaction.format, (*bank.TABLES, "kinds"))])
            counts += disturb(shaped, arguments.kills - arguments.kills // 2, arguments.seed + 2)
            expect_equal_in_spark(shaped, Path(folder, "second"), [])
        print(f"{mode}: " + ", ".join(f"{count} {what}" for what, count in counts.items()), flush=True)
    print("The total never moved, and pyiceberg and Spark both found the tables equal.")


if __name__ == "__main__":
    main()
