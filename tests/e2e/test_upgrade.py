"""A data directory that the first release wrote reads whole. tests/soak/upgrade.py says what is in it."""

import json
import tarfile

import pytest

from tests.soak.upgrade import FIXTURE


@pytest.fixture
def released(tailrace):
    with tarfile.open(FIXTURE) as archive:
        archive.extractall(tailrace.folder, filter="data")
    assert len(tailrace.segments()) > 1, "the fixture has no restart point"
    return tailrace


def printed(tailrace, *command):
    return [json.loads(line) for line in tailrace.run(*command).succeeds().stdout.splitlines()]


def test_status_knows_the_tables_and_that_the_sink_is_behind(released):
    status = released.status()
    ((source,), (sink,)) = status["sources"], status["sinks"]
    assert (source["name"], sink["name"], status["running"]) == ("shop", "mirror", False)
    assert {table["name"]: table["state"] for table in source["tables"]} == {
        "public.items": "streaming",
        "public.visits": "streaming",
    }
    assert sink["lag_entries"] > 0


def test_captured_tables_have_their_rows_and_history(released):
    items = printed(released, "sql", "select id, price::text price, mood, body, stock from items order by id")
    assert [list(row.values()) for row in items] == [
        [2, "2.00", None, "two", 7],
        [4, "-3.00", "glad", "three", 7],
        [5, "5.00", "calm", "five", 1],
    ]
    assert printed(released, "sql", "select count(*) n, count(distinct page) pages from visits") == [
        {"n": 22, "pages": 21}
    ]
    history = [(change["_op"], change["id"]) for change in printed(released, "tail", "items")]
    assert history == [
        ("read", 1),
        ("read", 2),
        ("read", 3),
        ("update", 4),
        ("delete", 1),
        ("insert", 5),
        ("update", 2),
    ]


def test_a_published_topic_goes_on(released):
    assert {"events", "shop.public.items"} <= {topic["name"] for topic in printed(released, "topics")}
    more = released.folder / "more.jsonl"
    more.write_text('{"n": 3, "note": "third"}\n')
    released.run("publish", "events", str(more)).succeeds()
    assert printed(released, "sql", "select n, note from events order by n") == [
        {"n": 1, "note": "first"},
        {"n": 2, "note": None},
        {"n": 3, "note": "third"},
    ]
