"""This build offers all that earlier ones did, and goes on from what they wrote. See tests/compatibility."""

import json
import shutil
import subprocess
import tarfile

import pytest

import tailrace as module
from tests.compatibility import interface
from tests.compatibility.deployment import (
    AVRO,
    FILE,
    FIXTURES,
    HOOK_PORT,
    LATER_SINKS,
    PLACE,
    SERVING,
    in_place,
    write_at_source,
)
from tests.support.duck import DuckFile
from tests.support.lake import MERGE_ON_READ, FolderLake
from tests.support.served import Served
from tests.support.topics import change, ids
from tests.support.webhook import receiving

ARCHIVES = sorted(FIXTURES.glob("deployment-*.tar.xz"))
later_archives = pytest.mark.parametrize("earlier", ARCHIVES[1:], ids=lambda path: path.name, indirect=True)


def test_all_that_was_recorded_is_still_offered():
    recorded = interface.recorded()
    assert {subject.split()[0] for subject in recorded} == {"command", "setting", "route", "python"}
    assert ARCHIVES
    assert not interface.breaches(recorded, interface.offered())


def test_an_addition_passes_but_a_removal_or_a_new_need_does_not():
    before = {"a": ["--x", "needs --x"], "b": ["--y"]}
    assert not interface.breaches(before, {"a": ["--x", "--z"], "b": ["--y"], "c": ["needs --x"]})
    assert interface.breaches(before, {"b": ["--z", "needs --z"]}) == [
        "a is gone",
        "b has lost: --y",
        "b now needs --z",
    ]


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def earlier(request, tmp_path, target, closed_port):
    with in_place(tmp_path / "tailrace") as tailrace:
        with tarfile.open(request.param) as archive:
            archive.extractall(PLACE, filter="data")
        psql = [target.server.bin_dir / "psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1"]
        subprocess.run([*psql, "--file", PLACE / "mirror.sql", target.url()], check=True)
        tailrace.env |= {"SHOP": f"postgres://app@127.0.0.1:{closed_port}/shop", "MIRROR": target.url()}
        yield tailrace


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def go_on(earlier, sql):
    for sink in earlier.status()["sinks"]:
        if sink["state"] == "paused":
            earlier.run("resume", sink["name"]).succeeds()
    write_at_source(sql)
    with receiving(HOOK_PORT) as receiver:
        earlier.run("run", FILE, "--once").succeeds()
    return receiver


def test_its_logs_topics_and_groups_are_read_and_go_on(earlier):
    status = earlier.status()
    assert {source["name"] for source in status["sources"]} == {"app", "shop", "views"}
    paused = {each["name"] for each in status["sources"] + status["sinks"] if each["state"] == "paused"}
    assert paused - {*LATER_SINKS} == {"shop", "lake", "mirror"}
    with module.connect(earlier.data) as db:
        assert rows(db.sql("select id, price from items order by id")) == [(1, 10), (2, 20), (5, 30), (6, 60)]
        assert [each["_op"] for each in db.history("items", 4).to_pylist()] == ["read", "delete"]
        assert rows(db.sql("select kind, n, total::int from totals order by 1")) == [("a", 2, 30), ("b", 2, 90)]
        assert db.publish_topic("events", change(1), idempotency_key="key 1") == 1
        assert db.publish_topic("events", change(3)) == 3
        with db.subscribe("events", group="mailer") as subscription:
            assert [ids(next(subscription)) for _ in range(3)] == [[1], [2], [3]]
    orders = map(json.loads, earlier.run("tail", "orders").succeeds().stdout.splitlines())
    assert [(each["_op"], each["id"], str(each["total"])) for each in orders] == [
        ("read", 1, "1.5"),
        ("read", 2, "NaN"),
        ("insert", 3, "3.0"),
    ]


def test_its_server_has_its_connectors_and_schemas(earlier):
    served = Served(earlier).start(*SERVING)
    assert served.call("GET", "/connectors/shop/config")["url"] == "${env:SHOP}"
    assert set(served.call("GET", "/connectors")) - {*LATER_SINKS} == {"app", "shop", "warehouse", "lake", "mirror"}
    first = served.call("GET", "/subjects/clicks-value/versions/1")
    assert json.loads(first["schema"]) == AVRO
    wider = AVRO | {"fields": [*AVRO["fields"], {"name": "n", "type": "int", "default": 0}]}
    assert (
        served.call("POST", "/subjects/clicks-value/versions", {"schema": json.dumps(wider)})["id"] == first["id"] + 1
    )
    served.run.stop()


def test_its_sinks_and_its_view_go_on_without_a_copy(earlier, target, printer):
    warehouse = DuckFile(PLACE / "warehouse.duckdb", printer)
    lake = FolderLake(PLACE / "lake", printer, MERGE_ON_READ)
    # A copy would undo these.
    target.run("UPDATE items SET photo = NULL WHERE id = 1")
    warehouse.run("UPDATE public.items SET photo = NULL WHERE id = 1")
    files = set(lake.table("items").inspect.data_files()["file_path"].to_pylist())
    assert target.run("SELECT max(id) FROM items") == ["5"]

    go_on(earlier, "DELETE FROM items WHERE id = 5; INSERT INTO items VALUES (7, 'c', 70, NULL)")

    for each in (target, warehouse):
        held = each.run("SELECT id, price, photo FROM public.items ORDER BY id")
        assert held == ["1|10|NULL", "2|21|NULL", "6|60|NULL", "7|70|NULL"]
    assert warehouse.run("SELECT kind, n, total::int FROM public.totals ORDER BY 1") == ["a|2|31", "b|1|60", "c|1|70"]
    assert lake.column("items", "price") == [10, 21, 60, 70]
    assert files & set(lake.table("items").inspect.data_files()["file_path"].to_pylist())


@later_archives
def test_its_filtered_changelog_and_event_sinks_go_on_without_a_copy(earlier, printer):
    dear = DuckFile(PLACE / "dear.duckdb", printer)
    dear.run("UPDATE public.items SET kind = 'z' WHERE id = 5")  # A copy would undo this.
    receiver = go_on(earlier, "UPDATE items SET price = 16 WHERE id = 1; UPDATE items SET price = 6 WHERE id = 6")

    assert dear.run("SELECT id, kind, price FROM public.items ORDER BY id") == ["1|a|16", "2|a|21", "5|z|30"]
    assert receiver.row_ids() == [6, 2, 1, 6]
    logged = dear.run(f"SELECT _op, id FROM '{PLACE}/changelog/public/items/*/*.parquet' ORDER BY _offset, _ordinal")
    assert " ".join(logged) == ("read|1 read|2 read|3 read|4 update|5 delete|4 insert|6 update|2 update|1 update|6")


@later_archives
def test_its_archive_is_read_and_restored(earlier):
    shutil.rmtree(earlier.data)
    archive = module.open_archive(str(PLACE / "archive"))
    assert rows(archive.sql("select id, price from items order by id")) == [(1, 10), (2, 20), (5, 30)]
    earlier.run("restore", str(PLACE / "archive")).succeeds()
    assert len(earlier.run("tail", "items").succeeds().stdout.splitlines()) == 6
