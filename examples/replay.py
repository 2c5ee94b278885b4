"""Publishes 60 one-row batches, then replays them by offset and by predicate.

Run it with `python examples/replay.py`, or from a checkout with `./dev python examples/replay.py`.
"""

import tempfile

import pyarrow as pa

import tailrace

OPS = ["add", "update", "remove"]
SCHEMA = pa.schema([("id", pa.int64()), ("op", pa.string())])


def expect(what: str, found: list[int], wanted: range) -> None:
    print(f"{what}: {len(found)}")
    if found != list(wanted):
        raise SystemExit(f"expected {list(wanted)}, found {found}")


def ids(rows: pa.Table) -> list[int]:
    return list(rows["id"].to_pylist())


with tempfile.TemporaryDirectory() as directory, tailrace.connect(f"file://{directory}") as db:
    db.register_topic("changes", schema=SCHEMA)
    offsets = [db.publish_topic("changes", batch=pa.table({"id": [i], "op": [OPS[i % 3]]})) for i in range(60)]
    expect("offsets", offsets, range(60))

    rows = db.subscribe_collect("changes", from_offset=0, max_batches=60)
    expect("a full replay", ids(rows), range(60))

    rows = db.subscribe_collect("changes", predicate="op = 'add'", from_offset=0, max_batches=20)
    expect("op = 'add'", ids(rows), range(0, 60, 3))

    rows = db.subscribe_collect("changes", from_offset=24, max_batches=36)
    expect("from offset 24", ids(rows), range(24, 60))

    rows = db.subscribe_collect("changes", predicate="op = 'add'", from_offset=24, max_batches=12)
    expect("both together", ids(rows), range(24, 60, 3))

    # There are only 60, so this returns once no further batch has come for half a second.
    rows = db.subscribe_collect("changes", from_offset=0, max_batches=100, timeout=0.5)
    expect("more than there are", ids(rows), range(60))
