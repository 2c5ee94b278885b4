"""A setting that a kind of sink would not honour is refused, and nothing is written."""

import json

import pytest

from tests.support.wait import wait_for

SETTINGS = {
    "schema: none": {"schema": "none"},
    "schema: full": {"schema": "full"},
    "on_schema_change: ignore": {"on_schema_change": "ignore"},
    "on_schema_change: stop": {"on_schema_change": "stop"},
    "on_error: park": {"on_error": "park"},
    "allow_drops": {"allow_drops": True},
    "write": {"write": "copy-on-write"},
    "partition_by": {"tables": {"items": {"partition_by": ["label"]}}},
}
KEEPING_ROWS = {
    "mode: history": {"tables": {"items": {"mode": "history"}}},
    "deletes: soft": {"tables": {"items": {"deletes": "soft"}}},
}


@pytest.mark.parametrize(
    ("address", "refused"),
    [
        ("{folder}/{name}.duckdb", SETTINGS.keys() - {"schema: none", "allow_drops"}),
        ("iceberg:{folder}/{name}", {"schema: full", "on_error: park"}),
        ("parquet:{folder}/{name}", SETTINGS.keys()),
        ("{hook}/{name}", SETTINGS.keys() | KEEPING_ROWS.keys()),
    ],
    ids=["duckdb", "iceberg", "parquet", "events"],
)
def test_each_setting_beyond_a_sink_is_named(tailrace, source, shop, receiver, tmp_path, address, refused):
    folder = tmp_path / "targets"
    folder.mkdir()
    sinks = {
        f"s{number}": {"url": address.format(folder=folder, hook=receiver.url, name=f"s{number}")}
        | (SETTINGS | KEEPING_ROWS)[setting]
        for number, setting in enumerate(sorted(refused))
    }
    path = tailrace.folder / "tailrace.yaml"
    path.write_text(json.dumps({"sources": {"shop": {"url": source.url()}}, "sinks": sinks}))
    words = [f"does not take `{setting}`" for setting in refused]

    tailrace.run("check", str(path)).fails(*words)
    tailrace.run("run", str(path), "--once").fails("does not take")

    assert not [each for each in folder.rglob("*") if each.is_file()]
    assert not receiver.requests


def test_a_table_that_comes_later_is_held_to_them_too(tailrace, source, shop, receiver):
    sink = {"url": receiver.url, "tables": {"items": {}, "late*": {"deletes": "soft"}}}
    path = tailrace.folder / "tailrace.yaml"
    path.write_text(json.dumps({"sources": {"shop": {"url": source.url()}}, "sinks": {"hook": sink}}))
    run = tailrace.start("run", str(path))
    wait_for(lambda: len(receiver.row_ids()) == 10, "the first copy")

    source.run("CREATE TABLE late1 (id int PRIMARY KEY); INSERT INTO late1 VALUES (77)")

    wait_for(lambda: "late1: a sink of events does not take `deletes: soft`" in run.output, lambda: f"a refusal: {run}")
    assert 77 not in receiver.row_ids()
