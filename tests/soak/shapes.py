"""Shaped tables under random changes, kills, copies, edited shapes and a lost row store.

Each round ends with the targets compared against plain SQL at the source, and with `verify`.
"""

import argparse
import random
import shutil
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from pyarrow import parquet

from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.duck import DuckFile
from tests.support.program import Tailrace
from tests.support.shaped import FOREVER, Shaped, rows_of
from tools.servers.postgres import PostgresServer

ROWS = 1500
# Stored out of line, so that most updates do not send it.
BODY = "repeat(md5(random()::text), 70)"
SHAPES = {
    "mirrored": ({"set": {"size": "length(body) + n"}}, "id n body"),
    "rekeyed": ({"key": ["code"], "columns": ["code", "n", "body"]}, "code n body"),
    "softened": ({"deletes": "soft"}, "id n body _deleted_at"),
    "versioned": ({"mode": "history"}, "id n body _valid_to"),
}


def transaction(chance: random.Random) -> str:
    table, key = chance.choice(list(SHAPES)), chance.randrange(ROWS)
    other = chance.randrange(ROWS)
    statements = [
        f"UPDATE {table} SET n = n + 1 WHERE id = {key}",
        f"UPDATE {table} SET side = (side + 1) % 3 WHERE id BETWEEN {key} AND {key + 3}",
        f"UPDATE {table} SET body = {BODY}, code = gen_random_uuid() WHERE id = {key}",
        f"UPDATE {table} SET id = {other} WHERE id = {key} AND NOT EXISTS (SELECT FROM {table} WHERE id = {other})",
        f"DELETE FROM {table} WHERE id = {key}",
        f"INSERT INTO {table} VALUES ({other}, gen_random_uuid(), 1, 0, {BODY}) ON CONFLICT DO NOTHING",
    ]
    return "; ".join(chance.choices(statements, k=chance.randint(1, 5)))


def expect_right(shaped: Shaped, targets: list, where: str) -> None:
    for table, (_, columns) in SHAPES.items():
        names = [name for name in columns.split() if not name.startswith("_")]
        expected = sorted(shaped.source.run(f"SELECT {', '.join(names)} FROM {table} WHERE {where}"))
        for target in targets:
            rows = rows_of(target, table, columns)
            if "_" in columns:
                live = ("|NULL", "|" + FOREVER)
                rows = sorted(row.rpartition("|")[0] for row in rows if row.endswith(live))
            differing = {row[:60] for row in set(rows) ^ set(expected)}
            assert rows == expected, f"{target.url()}, {table}: {sorted(differing)[:10]}"
    shaped.tailrace.run("verify").succeeds()


def replay(folder: Path) -> list[str]:
    """The ids and counters that the changelog of `mirrored` adds up to."""
    changes = [
        row
        for file in folder.glob("public/mirrored/*/*.parquet")
        for row in parquet.ParquetFile(file).read().to_pylist()
    ]
    places = [(row["_offset"], row["_ordinal"]) for row in changes]
    assert len(set(places)) == len(places), "a change was repeated"
    rows: dict[int, int] = {}
    written: set[int] = set()
    for row in sorted(changes, key=lambda row: (row["_offset"], row["_ordinal"])):
        if row["_op"] == "copy":
            written = set()
        elif row["_op"] == "copied":
            rows = {key: rows[key] for key in written & rows.keys()}
        elif row["_op"] == "truncate":
            rows = {}
        elif row["_op"] == "delete":
            rows.pop(row["id"], None)
        else:
            if row["_before"]:
                rows.pop(int(row["_before"].split('"')[3]), None)
            rows[row["id"]] = row["n"]
            written.add(row["id"])
    return sorted(f"{key}|{n}" for key, n in rows.items())


def soak(shaped: Shaped, file: DuckFile, lake: Path, rounds: int, seed: int) -> Counter[str]:
    chance, trade = random.Random(seed), random.Random(seed + 1)
    source, tailrace = shaped.source, shaped.tailrace
    counts: Counter[str] = Counter()
    for table in SHAPES:
        source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, code uuid, side int, n int, body text)")
        source.run(f"ALTER TABLE {table} ALTER body SET STORAGE EXTERNAL")
        source.run(
            f"INSERT INTO {table} SELECT i, gen_random_uuid(), i % 3, 0, {BODY} FROM generate_series(0, {ROWS}, 2) i"
        )
    shaped.sources["shop"] |= {"chunk_size": 100}
    where = "side <> 0"
    for _ in range(rounds):
        with Background(source, lambda session: session.run(transaction(trade)), 0.002):
            for _ in range(4):
                event = chance.choice(["nothing", "edited shape", "lost store", "snapshot", "truncate", "added column"])
                counts[event] += 1
                table = chance.choice(list(SHAPES))
                if event == "edited shape":
                    where = f"side <> {chance.randrange(3)}"
                elif event == "lost store":
                    shutil.rmtree(tailrace.data / "sources" / "shop" / "rows", ignore_errors=True)
                elif event == "truncate":
                    refill = f"TRUNCATE {table}; INSERT INTO {table} TABLE t"
                    source.run(f"CREATE TEMP TABLE t AS TABLE {table}; {refill}; DROP TABLE t")
                elif event == "added column":
                    source.run(f"ALTER TABLE {table} ADD extra_{counts[event]} int DEFAULT 1")
                shaped.shape({name: shape | {"where": where} for name, (shape, _) in SHAPES.items()})
                shaped.other_sinks = {
                    "file": {"url": file.url(), "tables": shaped.sink["tables"]},
                    "lake": {"url": f"parquet:{lake}?interval=0s", "tables": ["mirrored"]},
                }
                run = shaped.start()
                time.sleep(chance.uniform(0.3, 3))
                if event == "snapshot":
                    tailrace.run("snapshot", table)
                    time.sleep(chance.uniform(0, 1))
                run.expect_running()
                run.kill()
                assert not run.messages("error"), run
        shaped.sync()
        expect_right(shaped, [shaped.target, file], where)
        assert replay(lake) == sorted(source.run("SELECT id, n FROM mirrored")), "the changelog does not add up"
        counts["rounds"] += 1
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak shapes", description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with (
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server,
        folder_kept_on_failure() as folder,
        closing(postgres.new_source(server)) as source,
        closing(postgres.new_target(server)) as target,
        Tailrace(Path(folder, "tailrace")) as tailrace,
    ):
        file = DuckFile(Path(folder, "file.duckdb"), source.session("printer").connection)
        counts = soak(Shaped(tailrace, target, source), file, Path(folder, "lake"), arguments.rounds, arguments.seed)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    print("Every target ended each round as its shape says.")


if __name__ == "__main__":
    main()
