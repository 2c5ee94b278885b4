"""A data directory that is in use, someone else's, too new, full or damaged."""

import sqlite3
from contextlib import closing

import pytest

from tests.support import postgres
from tests.support.pipeline import Pipeline

MANY_BYTES = "INSERT INTO ledger SELECT n, big() FROM generate_series(1, 1000) n"


def both_refuse(pipeline, *words):
    pipeline.sync_fails(*words)
    pipeline.check().fails(*words)


def set_catalog_format(tailrace, number):
    with closing(sqlite3.connect(tailrace.data / "catalog.db")) as catalog:
        catalog.execute(f"PRAGMA user_version = {number}")


def overwrite(path, offset, content):
    """Returns the bytes that were there."""
    with path.open("r+b") as file:
        file.seek(offset)
        old = file.read(len(content))
        file.seek(offset)
        file.write(content)
    return old


def test_in_use(shop, source, target, tailrace):
    shop.start()
    shop.catch_up()
    both_refuse(Pipeline(tailrace, source, target), str(tailrace.data), "in use|running|another")
    source.run("DELETE FROM items WHERE id = 1")
    shop.wait_until_equal()


def test_from_another_database(shop, tailrace, new_source):
    shop.sync()
    other = new_source("other")
    other.run("CREATE TABLE things (id int PRIMARY KEY)")
    stranger = Pipeline(tailrace, other)
    both_refuse(stranger, "shop", "--name|--data")
    assert other.footprint() == []

    stranger.sync("--name", "second")
    assert sorted(source["name"] for source in tailrace.status()["sources"]) == ["second", "shop"]
    shop.sync()
    shop.expect_equal()


def test_from_a_database_of_the_same_name_on_another_server(shop, target, tailrace):
    shop.sync()
    with closing(postgres.new_source(target.server, "shop")) as namesake:
        namesake.run("CREATE TABLE items (id serial PRIMARY KEY, label text)")
        both_refuse(Pipeline(tailrace, namesake), "shop", "--name|--data")
        assert namesake.footprint() == []


def test_catalog_of_a_newer_format(shop, source, tailrace):
    shop.sync()
    source.run("DELETE FROM items WHERE id = 1")
    set_catalog_format(tailrace, 99)
    both_refuse(shop, "newer", "99")
    tailrace.run("status").fails("newer")
    set_catalog_format(tailrace, 1)
    shop.sync()
    shop.expect_equal()


def test_segment_of_a_newer_format(shop, source, tailrace):
    shop.sync()
    source.run("DELETE FROM items WHERE id = 1")
    segment = tailrace.segments()[-1]
    old = overwrite(segment, 8, (99).to_bytes(4, "little"))
    both_refuse(shop, "newer", segment.name)
    overwrite(segment, 8, old)
    shop.sync()
    shop.expect_equal()


@pytest.mark.parametrize("phase", ["copy", "stream"])
def test_full_disk_loses_nothing(ledger, source, phase):
    if phase == "stream":
        ledger.sync()
    source.run(MANY_BYTES)
    ledger.start("--once", file_limit=1 << 20).fails("disk|space")
    source.run("INSERT INTO ledger VALUES (0)")
    ledger.sync()
    ledger.expect_equal()


def test_damaged_segment_is_reported_not_skipped(ledger, source, target, tailrace):
    ledger.sync()
    source.run(MANY_BYTES)
    Pipeline(tailrace, source).sync()

    # Nearly all of the segment is now the one transaction that the target lacks.
    (segment,) = tailrace.segments()
    middle = len(segment.read_bytes().rstrip(b"\0")) // 2
    old = overwrite(segment, middle, b"\0\xff" * 4)
    damaged = segment.read_bytes()[: middle + 1000]
    both_refuse(ledger, segment.name, "damaged|checksum|corrupt")
    assert target.run("SELECT count(*) FROM ledger") == ["1"]
    assert segment.read_bytes().startswith(damaged), "the segment was cut or rewritten"

    overwrite(segment, middle, old)
    ledger.sync()
    ledger.expect_equal()
