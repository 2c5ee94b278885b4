"""One run of one side of the `topics` benchmark, in a process of its own. Both sides run this same program."""

import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bench import processes

_OPS = ("add", "update", "remove")
_PREDICATE = "op = 'add'"


def _batch(first: int, count: int) -> pa.Table:
    chance = random.Random(first)
    ids = range(first, first + count)
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "op": [_OPS[n % 3] for n in ids],
            "amount": [chance.random() for _ in ids],
            "note": [chance.randbytes(40).hex() for _ in ids],
        }
    )


def _timed[T](work: Callable[[], T]) -> tuple[T, dict[str, float]]:
    start, cpu = time.perf_counter(), time.process_time()
    result = work()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu
    # getrusage would count what the parent had before the exec.
    peak_bytes = processes.memory_bytes(os.getpid(), "VmHWM")
    return result, {"seconds": seconds, "cpu_seconds": cpu_seconds, "peak_bytes": peak_bytes}


def _measure(db: Any, topic: str, batches: list[pa.Table]) -> dict[str, dict[str, float]]:
    db.register_topic(topic, schema=batches[0].schema)
    offsets, publish = _timed(lambda: [db.publish_topic(topic, batch=batch) for batch in batches])
    found, replay = _timed(
        lambda: db.subscribe_collect(topic, predicate=_PREDICATE, from_offset=0, replay_only=True, max_batches=None)
    )
    published = pa.concat_tables(batches)
    expected = published.filter(pc.equal(published["op"], "add"))
    if offsets != list(range(len(batches))) or not found.equals(expected):
        sys.exit("the offsets or the replayed rows are wrong")
    return {"publish": publish, "filtered replay": replay}


def main() -> None:
    module, rows, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
    batches = [_batch(n * rows, rows) for n in range(count)]
    with tempfile.TemporaryDirectory() as folder, import_module(module).connect(f"file://{folder}") as db:
        _measure(db, "warm_up", [_batch(0, 10)])
        print(json.dumps(_measure(db, "changes", batches)))


if __name__ == "__main__":
    main()
