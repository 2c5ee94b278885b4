"""Has an earlier release make a copy and fall behind, then has this build take over its data directory and target.

The release is built from this repository's history, which takes minutes. So the tests that CI runs read a data
directory that it once wrote, and --write-fixture writes that again.
"""

import argparse
import io
import os
import shutil
import sqlite3
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tools.dev.folders import ROOT
from tools.servers.postgres import PASSWORD, PostgresServer

RELEASE = "43c3ca1"
FIXTURE = ROOT / "tests" / "fixtures" / "format-1.tar.xz"

TABLES = """
    CREATE TYPE mood AS ENUM ('calm', 'glad');
    CREATE TABLE items (id int PRIMARY KEY, price numeric(9,2), mood mood, body text);
    INSERT INTO items VALUES (1, 1.50, 'calm', 'one'), (2, 'NaN', NULL, 'two'), (3, -3, 'glad', 'three');
    CREATE TABLE visits (day date, page text); ALTER TABLE visits REPLICA IDENTITY FULL;
    INSERT INTO visits VALUES ('2024-02-29', '/'), ('2024-02-29', '/');
"""
DELIVERED = """
    UPDATE items SET id = 4 WHERE id = 3; DELETE FROM items WHERE id = 1;
    ALTER TABLE items ADD stock int DEFAULT 7; INSERT INTO items VALUES (5, 5, 'calm', 'five', 1);
"""
# Enough for a second segment, which starts with a restart point.
ONLY_IN_THE_LOG = (
    "INSERT INTO visits SELECT '2024-03-01', '/' || n FROM generate_series(1, 20) n",
    "UPDATE items SET price = 2 WHERE id = 2",
)
AFTERWARDS = """
    UPDATE items SET stock = stock + 1; ALTER TABLE items RENAME body TO label; ALTER TYPE mood ADD VALUE 'sad';
    DELETE FROM visits WHERE page = '/7'; CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1);
"""


def build_release(revision: str) -> Path:
    folder = ROOT / "build" / "releases" / revision
    archive = subprocess.check_output(["git", "archive", revision], cwd=ROOT)
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    subprocess.run([folder / "dev", "build"], check=True)
    return folder / "build" / "bin" / "tailrace"


@contextmanager
def using(program: Path) -> Iterator[None]:
    ours = os.environ["TAILRACE_BIN"]
    os.environ["TAILRACE_BIN"] = str(program.absolute())
    try:
        yield
    finally:
        os.environ["TAILRACE_BIN"] = ours


def fall_behind(pipeline: Pipeline, source: postgres.PostgresDatabase) -> None:
    source.run(TABLES)
    pipeline.sync()
    source.run(DELIVERED)
    pipeline.sync()
    for statement in ONLY_IN_THE_LOG:
        source.run(statement)
        Pipeline(pipeline.tailrace, source).sync("--segment-size", "4KiB")
    rows = pipeline.tailrace.folder / "events.jsonl"
    rows.write_text('{"n": 1, "note": "first"}\n{"n": 2, "note": null}\n')
    pipeline.tailrace.run("publish", "events", str(rows)).succeeds()


def write_fixture(tailrace: Tailrace) -> None:
    """The addresses are replaced by one that leads nowhere, and the files' owner is left out."""
    data = shutil.copytree(tailrace.data, tailrace.folder / "fixture")
    with closing(sqlite3.connect(data / "catalog.db", isolation_level=None)) as catalog:
        for table in ("sources", "sinks"):
            catalog.execute(f"UPDATE {table} SET address = 'postgres:///' || name || '?host=/nonexistent'")
        catalog.execute("VACUUM")
    assert not any(PASSWORD.encode() in file.read_bytes() for file in data.rglob("*") if file.is_file())
    FIXTURE.parent.mkdir(exist_ok=True)
    with tarfile.open(FIXTURE, "w:xz") as archive:
        archive.add(data, "data", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))


def take_over(pipeline: Pipeline, source: postgres.PostgresDatabase, target: postgres.PostgresDatabase) -> None:
    untouched = "SELECT xmin FROM visits WHERE page = '/'"
    before = target.run(untouched)
    pipeline.check().succeeds()
    pipeline.sync()
    pipeline.expect_equal()
    source.run(AFTERWARDS)
    pipeline.sync()
    pipeline.expect_equal()
    assert target.run(untouched) == before, "the upgrade copied a table again"
    pipeline.start()
    pipeline.catch_up()
    pipeline.tailrace.run("snapshot", "items", "--wait").succeeds()
    pipeline.tailrace.run("verify").succeeds()
    pipeline.last.stop()
    pipeline.expect_equal()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak upgrade", description=__doc__)
    parser.add_argument("--release", default=RELEASE, metavar="REVISION")
    parser.add_argument("--program", type=Path, help="a build of the release, if you have one")
    parser.add_argument("--write-fixture", action="store_true")
    arguments = parser.parse_args()
    program = arguments.program or build_release(arguments.release)
    with (
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as source_server,
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as target_server,
        closing(postgres.new_source(source_server)) as source,
        closing(postgres.new_target(target_server)) as target,
        folder_kept_on_failure() as folder,
        Tailrace(folder / "tailrace") as tailrace,
    ):
        pipeline = Pipeline(tailrace, source, target)
        with using(program):
            fall_behind(pipeline, source)
        if arguments.write_fixture:
            write_fixture(tailrace)
        take_over(pipeline, source, target)
    print("This build went on from where the release had stopped, and the target is equal.")


if __name__ == "__main__":
    main()
