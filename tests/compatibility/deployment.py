"""Writes a small deployment as an archive: a data directory, its source and its targets.

The source that can go on is SQLite, since a file can be kept and a slot cannot. A Postgres source is there too, as a
connector that was applied and stopped. test_compatibility.py must pass on every archive ever kept, so only add here.
"""

import json
import shutil
import sqlite3
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import tailrace as module
from tests.support import postgres
from tests.support.program import Tailrace
from tests.support.served import Served
from tests.support.topics import CHANGES, change
from tests.support.wait import wait_for
from tests.support.webhook import receiving
from tools.dev.folders import ROOT, cache_dir
from tools.dev.lock import locked
from tools.servers.postgres import PASSWORD, PostgresServer

FIXTURES = ROOT / "tests" / "fixtures"
# Iceberg's files hold whole paths, and a SQLite source is known by its own, so an archive works in one place only.
PLACE = Path("/tmp/tailrace-compatibility")
FILE = str(PLACE / "tailrace.yaml")
SERVING = (FILE, "--allow-env", "SHOP,MIRROR")
HOOK_PORT = 18490  # Likewise, a webhook's checkpoint is for one address.
LATER_SINKS = ("dear", "changelog", "hook")  # From 0.1.0, as is the source's archive.
AVRO = {"type": "record", "name": "Click", "fields": [{"name": "page", "type": "string"}]}

CONFIGURATION = """\
sources:
  app: {url: "sqlite:app.db", archive: /tmp/tailrace-compatibility/archive}
views:
  totals: select kind, count(*) as n, sum(price) as total from items group by kind
sinks:
  warehouse: {from: [app, totals], url: warehouse.duckdb}
  lake: {from: app, url: "iceberg:lake?commit_interval=0s"}
  mirror: {from: app, url: "${env:MIRROR}"}
  dear: {from: app, url: dear.duckdb, tables: {items: {where: price > 15}}}
  changelog: {from: app, url: "parquet:changelog"}
  hook: {from: app, url: "http://127.0.0.1:18490/hook"}
"""
COPIED = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE items (id integer PRIMARY KEY, kind text, price integer, photo blob);
    INSERT INTO items VALUES (1, 'a', 10, x'00ff'), (2, 'a', 20, NULL), (3, 'b', 30, NULL), (4, 'é', 40, NULL);
"""
STREAMED = "UPDATE items SET id = 5 WHERE id = 3; DELETE FROM items WHERE id = 4"
ONLY_IN_THE_LOG = "INSERT INTO items VALUES (6, 'b', 60, NULL)"
ONLY_AT_THE_SOURCE = "UPDATE items SET price = 21 WHERE id = 2"
ORDERS = """
    CREATE TABLE orders (id int PRIMARY KEY, total numeric(9,2), placed timestamptz);
    INSERT INTO orders VALUES (1, 1.50, '2024-02-29 12:00+00'), (2, 'NaN', 'infinity');
"""


@contextmanager
def in_place(folder: Path) -> Iterator[Tailrace]:
    """The program, with an empty PLACE to itself. What it prints goes to `folder`."""
    with locked(cache_dir() / "compatibility.lock", f"with {PLACE}"):
        shutil.rmtree(PLACE, ignore_errors=True)
        PLACE.mkdir(0o700)
        try:
            with Tailrace(folder) as tailrace:
                tailrace.data = PLACE / "data"
                yield tailrace
        finally:
            shutil.rmtree(PLACE)


def write_at_source(sql: str) -> None:
    with closing(sqlite3.connect(PLACE / "app.db")) as connection:
        connection.executescript(sql)


def record(version: str) -> Path:
    with (
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server,
        closing(postgres.new_source(server)) as shop,
        closing(postgres.new_target(server)) as mirror,
        tempfile.TemporaryDirectory() as folder,
        in_place(Path(folder) / "tailrace") as tailrace,
        receiving(HOOK_PORT),
    ):
        tailrace.env |= {"SHOP": shop.url(), "MIRROR": mirror.url()}
        _replicate(tailrace)
        _serve(tailrace, shop)
        _publish(tailrace)
        _fall_behind(tailrace)
        dump = [server.bin_dir / "pg_dump", "--no-owner", "--no-privileges", mirror.url()]
        mirror.run("DROP FUNCTION big")
        (PLACE / "mirror.sql").write_bytes(subprocess.check_output(dump))
        return _pack(FIXTURES / f"deployment-{version}.tar.xz")


def _replicate(tailrace: Tailrace) -> None:
    Path(FILE).write_text(CONFIGURATION)
    for sql in (COPIED, STREAMED):
        write_at_source(sql)
        tailrace.run("run", FILE, "--once").succeeds()


def _serve(tailrace: Tailrace, shop: postgres.PostgresDatabase) -> None:
    def has_orders(count: int) -> bool:
        return tailrace.run("sql", "select count(*) n from orders").stdout.strip() == f'{{"n":{count}}}'

    shop.run(ORDERS)
    served = Served(tailrace).start(*SERVING)
    served.put(shop={"connector.class": "tailrace.Source", "url": "${env:SHOP}"})
    wait_for(lambda: has_orders(2), lambda: f"the copy:\n{served.run}")
    shop.run("INSERT INTO orders VALUES (3, 3, NULL)")
    wait_for(lambda: has_orders(3), lambda: f"the insert:\n{served.run}")
    served.call("PUT", "/connectors/shop/stop")
    served.wait_until("STOPPED", "shop")
    served.call("POST", "/subjects/clicks-value/versions", {"schema": json.dumps(AVRO)})
    served.run.stop()


def _publish(tailrace: Tailrace) -> None:
    with module.connect(tailrace.data) as db:
        db.register_topic("events", schema=CHANGES)
        for number in range(3):
            db.publish_topic("events", change(number), idempotency_key=f"key {number}")
        with db.subscribe("events", group="mailer", from_offset=0) as subscription:
            next(subscription)
            subscription.commit()


def _fall_behind(tailrace: Tailrace) -> None:
    for sink in ("lake", "mirror", *LATER_SINKS):
        tailrace.run("pause", sink).succeeds()
    write_at_source(ONLY_IN_THE_LOG)
    run = tailrace.start("run", FILE)
    wait_for(lambda: tailrace.run("sql", "from totals where total = 90").stdout, lambda: f"the view:\n{run}")
    run.stop()
    write_at_source(ONLY_AT_THE_SOURCE)


def _pack(path: Path) -> Path:
    for file in filter(Path.is_file, PLACE.rglob("*")):
        for private in (PASSWORD, str(ROOT), str(cache_dir())):
            assert private.encode() not in file.read_bytes(), f"{file} holds {private}"
    with tarfile.open(path, "w:xz") as archive:
        archive.add(PLACE, ".", filter=lambda member: member.replace(uid=0, gid=0, uname="", gname="", deep=False))
    return path
