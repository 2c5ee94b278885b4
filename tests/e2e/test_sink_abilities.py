"""A setting that a kind of sink would not honour is refused, and nothing is written."""

import json

import pytest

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
