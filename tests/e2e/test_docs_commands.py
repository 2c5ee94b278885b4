"""Runs the docs' commands in their order, with throw-away servers in place of the examples' hosts."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
import standardwebhooks

from tests.support import mysql
from tests.support.connector_files import source_keys, write_connectors
from tests.support.dynamodb import DynamoSync, item
from tests.support.kafka_feed import Feed, Table
from tests.support.pages import blocks
from tests.support.program import DEFAULT_PROGRAM
from tests.support.reader import DOCS, SHOP
from tests.support.registry import client_for, served_url
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.moto import MotoServer
from tools.servers.nats import NatsServer
from tools.servers.postgres import PASSWORD

SQLITE3 = f"#!{sys.executable}\nimport sqlite3, sys\nsqlite3.connect(sys.argv[1]).executescript(sys.argv[2])\n"


def test_getting_started_does_as_its_comments_say(tailrace, tmp_path):
    (tmp_path / "sqlite3").write_text(SQLITE3)
    (tmp_path / "sqlite3").chmod(0o755)
    program = Path(os.environ.get("TAILRACE_BIN", DEFAULT_PROGRAM)).absolute()
    output = subprocess.check_output(
        ["bash", "-ec", "".join(blocks(DOCS / "getting-started.md", "sh"))],
        cwd=tailrace.folder,
        env=tailrace.env | {"PATH": f"{tmp_path}:{program.parent}:{os.environ['PATH']}"},
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert '{"id":1,"status":"paid","total":30}' in output
    assert re.findall(r'"_op":"(\w+)"', output) == ["read", "read", "update", "delete"]
    assert "public.orders: equal, 1 row" in output
    assert (tailrace.folder / "warehouse.duckdb").exists()
    assert not list(tailrace.folder.glob("tailrace-data/sources/*"))


@pytest.fixture
def mysql_kind():
    return mysql.USUAL_KINDS[0]


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("../README.md", "public.orders: equal"),
        ("duckdb.md", '{"count_star()":1}'),
        ("events.md", '"op":"r"'),
        ("iceberg.md", "caught up"),
        ("migrations.md", "public.orders: equal"),
        ("mysql-sink.md", "caught up"),
        ("mysql.md", "caught up"),
        ("parquet.md", "caught up"),
        ("postgres.md", "caught up"),
    ],
)
def test_a_page_that_starts_a_pipeline(reader, page, shown):
    assert shown in reader.follow(page)


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("captured-topics.md", '{"sum(total)":30}'),
        ("sinks.md", "Resumed reports"),
        ("snapshots.md", "orders"),
        ("verify.md", "public.orders: equal"),
    ],
)
def test_a_page_that_works_on_a_pipeline(reader, page, shown):
    reader.type("sync postgres://cdc@db/shop postgres://app@db/reports postgres://app@db/replica")
    assert shown in reader.follow(page)


def wait_for_total(target, total):
    wait_for(lambda: target.run("SELECT 1 FROM pg_tables WHERE tablename = 'orders'"), "the table")
    wait_for(lambda: target.run("SELECT total FROM orders") == [str(total)], "the row")


def save_pipeline(reader):
    """The file that the pages call tailrace.yaml. Returns its target."""
    source, target = reader.database(), reader.database("reports", is_source=False)
    parts = {"sources": {"shop": {"url": source.url()}}, "sinks": {"reports": {"url": target.url()}}}
    reader.save("tailrace.yaml", json.dumps(parts))
    return target


def test_archive(reader):
    assert reader.follow("archive.md").count('"total":30') == 1
    assert '"total":30' in reader.type("tail orders --from 0 --data /var/lib/tailrace").stdout


def test_changes(reader):
    reader.type("sync postgres://cdc@db/shop")
    source = reader.database()
    source.run("ALTER TABLE customers RENAME email TO mail")
    (oid,) = source.run("SELECT 'customers'::regclass::oid")
    *questions, erase_older = reader.commands("changes.md")
    (now,) = source.run("SELECT clock_timestamp()")
    for command in questions[:-1]:
        assert '"total":30' in reader.type(command.replace("2026-01-31 14:00", now)).stdout
    assert "the log has 1 change" in reader.type(questions[-1]).output
    source.run("UPDATE customers SET country = 'AU'")
    reader.type("sync postgres://cdc@db/shop")
    reader.type(erase_older.replace("16391", oid))
    assert "ada@" not in reader.type("tail customers --from 0").stdout


def test_cluster(reader, cluster):
    check, run, status, run_with_copies, move = reader.commands("cluster.md")
    reader.stand_ins["kafka://broker:9092"] = cluster.url
    target = save_pipeline(reader)
    reader.type("run tailrace.yaml --data /var/lib/tailrace")
    reader.type(move)
    assert "Ready for workers" in reader.type(check).output
    for total, command in enumerate((run, run_with_copies)):
        reader.type(command)
        reader.database().run(f"UPDATE orders SET total = {total}")
        wait_for_total(target, total)
    assert "reports" in reader.type(status).stdout
    reader.stop_server()


def test_connector_files(reader, kafka):
    name = reader.start_over()
    (text,) = blocks(DOCS / "connector-files.md", "json")
    own = {key: value for key, value in source_keys(reader.database()).items() if key != "database.password"}
    write_connectors(reader.tailrace.folder / "connectors", **{name: json.loads(text)["config"] | own})
    reader.tailrace.env["SHOP_PASSWORD"] = PASSWORD
    assert "in order" in reader.follow("connector-files.md")
    assert sorted(kafka.topics(name)) == [f"{name}.public.customers", f"{name}.public.orders"]


def test_deploying(reader):
    generate, plan, apply = reader.commands("deploying.md")
    target = reader.database("billing", is_source=False)
    reader.tailrace.env["DB_PASSWORD"] = PASSWORD
    source_url, url = (each.url().replace(PASSWORD, "${env:DB_PASSWORD}") for each in (reader.database(), target))
    pipeline = {"table": "orders", "sinks": [{"database": "billing", "url": url, "schema": "keys"}]}
    definition = {"database": "shop", "url": source_url, "envs": ["prod"], "orgs": ["acme"], "pipelines": [pipeline]}
    reader.save("definitions/shop.yaml", json.dumps(definition))
    reader.type(generate)
    reader.type("run --listen 8083 --allow-env 'DB_*'")
    reader.type(plan, code=1)
    reader.type(apply)
    reader.type(plan)
    wait_for_total(target, 30)


def test_dynamodb(reader):
    with MotoServer() as moto:
        dynamo = DynamoSync(reader.tailrace, moto.url)
        for table in ("orders", "carts"):
            dynamo.create(table)
            dynamo.put(table, item(id=7, total=30))
        for parameters in ("", "promote.number=orders.total"):
            written = "?".join(filter(None, ["dynamodb://us-east-1", parameters]))
            reader.stand_ins[written] = "&".join(filter(None, [dynamo.url(), parameters]))
        for command in reader.commands("dynamodb.md"):
            reader.start_over()
            reader.type(command)
    assert (
        '"total":30' in reader.type("sql --sink warehouse.duckdb 'select total::int total from public.orders'").stdout
    )


def test_kafka_source(reader, kafka):
    feed = Feed(kafka)
    feed.send("orders", [Table({"id": "int32", "total": "int32"}).change("c", {"id": 7, "total": 30}, lsn=1)])
    reader.stand_ins["kafka://broker:9092?topics=erp.*"] = feed.url()
    reader.follow("kafka-source.md")
    wait_for_total(reader.database("mirror", is_source=False), 30)


def test_kafka(reader, kafka):
    for command in reader.commands("kafka.md"):
        name = reader.start_over()
        write_connectors(
            reader.tailrace.folder / "connectors", shop=source_keys(reader.database()) | {"tailrace.name": name}
        )
        reader.type(command)
        assert len(kafka.read(f"{name}.public.orders")) == 1


def test_nats(reader):
    with NatsServer() as server:
        reader.stand_ins["nats://nats.example.com:4222"] = server.address()
        assert "caught up" in reader.follow("nats.md")


def test_registry(reader, kafka):
    own, outside, serve = reader.commands("registry.md")
    name = reader.start_over()
    reader.type(own)
    kafka.wait_for(len, f"{name}.public.orders")
    url = served_url(reader.type(serve))
    registry, reader.server = reader.server, None
    reader.stand_ins["https://registry.example.com"] = url
    other = reader.start_over()
    reader.type(outside)
    assert {f"{each}.public.orders-value" for each in (name, other)} <= {*client_for(url).get_subjects()}
    registry.stop()


def test_server(reader):
    with_files, without, apply = reader.commands("server.md")
    target = save_pipeline(reader)
    reader.type(with_files)
    wait_for_total(target, 30)
    name = reader.start_over()
    reader.tailrace.env["DB_PASSWORD"] = PASSWORD
    keys = source_keys(reader.database()) | {"database.password": "${env:DB_PASSWORD}"}
    write_connectors(reader.tailrace.folder / "fleet", **{name: keys})
    reader.type(without)
    reader.type(apply)
    wait_for(lambda: '"total":30' in reader.type("tail orders --from 0", code=None).stdout, "the copy")


def test_slots(reader):
    take_over, with_hosts = reader.commands("slots.md")
    source = reader.database()
    source.run("CREATE PUBLICATION dbz_publication FOR TABLE orders, customers")
    source.run("SELECT pg_create_logical_replication_slot('debezium', 'pgoutput')")
    source.run("INSERT INTO orders (id, total) VALUES (8, 31)")
    reader.type(take_over)
    wait_for_total(reader.database("mirror", is_source=False), 31)
    reader.start_over()
    reader.type(with_hosts)
    wait_for_total(reader.database("mirror", is_source=False), 30)


def test_triggers(reader):
    with closing(sqlite3.connect(reader.tailrace.folder / "shop.db")) as shop:
        shop.executescript(SHOP.replace("date", "text"))
    for command in reader.commands("triggers.md"):
        reader.start_over()
        (reader.tailrace.folder / "warehouse.duckdb").unlink(missing_ok=True)
        reader.type(command)
        assert "public.orders: equal" in reader.type("verify").stdout


def test_views(reader):
    (text,) = blocks(DOCS / "views.md", "yaml")
    reader.save("tailrace.yaml", reader.local(text))
    assert '{"country":"NZ","total":30}' in reader.follow("views.md")


def test_view_migrations(reader):
    (text,) = blocks(DOCS / "view-migrations.md", "sql")
    reader.save("migrations/V000001__revenue.sql", text)
    reader.tailrace.env["WAREHOUSE_URL"] = "warehouse.duckdb"
    reader.follow("view-migrations.md")
    assert "NZ" in reader.type("sql --sink warehouse.duckdb 'from revenue'").stdout


def test_webhooks(reader, receiver):
    secret = reader.tailrace.env["HOOK_SECRET"] = "whsec_" + "A" * 32
    reader.stand_ins |= {
        "$HOOK_SECRET": secret,
        "https://billing.example.com/hooks/shop#batch=100": f"{receiver.url}#batch=100",
    }
    reader.follow("webhooks.md")
    (code,) = blocks(DOCS / "webhooks.md", "python")
    names = {"standardwebhooks": standardwebhooks, "secret": secret, **vars(receiver.accepted[0])}
    exec(code, names)
    assert names["events"][0]["value"]["op"] == "r"


def print_until(reader, code, has_enough):
    """For an example that goes on until it is stopped."""
    printed = reader.tailrace.folder / "printed"
    command = [sys.executable, "-u", "-c", code]
    with printed.open("w") as output, subprocess.Popen(command, cwd=printed.parent, stdout=output) as python:
        try:
            wait_for(lambda: python.poll() is not None or has_enough(printed.read_text()), printed.read_text)
            assert python.poll() is None
        finally:
            python.kill()


def test_topics(reader):
    (code,) = blocks(DOCS / "topics.md", "python")
    print_until(reader, code, lambda printed: "remove" in printed)


def test_python(reader):
    subscribe, _remote, changes, sync = blocks(DOCS / "python.md", "python")
    connect = "import tailrace\ndb = tailrace.connect('./tailrace-data')\nsaved = None\n"
    print_until(
        reader,
        connect + reader.local(sync).replace("timeout=10", "timeout=0.05"),
        lambda printed: "streaming" in printed,
    )
    wait_for_total(reader.database("shop", is_source=False), 30)
    reader.type("sync postgres://cdc@db/shop --tables orders --listen 0")

    def has_a_change(printed):
        reader.database().run("UPDATE orders SET total = 31")
        return "'total': 31" in printed

    print_until(reader, connect + changes + subscribe, has_a_change)
