"""Publishing processes are killed at random. No offset is skipped, no batch repeated, and none acknowledged is lost."""

import argparse
import itertools
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pyarrow as pa

import tailrace
from tests.soak.evidence import folder_kept_on_failure
from tests.support.wait import wait_for

TOPIC = "work"
SCHEMA = pa.schema([("publisher", pa.int32()), ("serial", pa.int64()), ("part", pa.int32()), ("filler", pa.binary())])
PUBLISHERS = 4

type Acknowledged = dict[tuple[int, int], int]  # The offset of each publisher's serial.


def parts(serial: int) -> int:
    """Some batches take several frames, so that a kill can fall inside one."""
    return 96 if serial % 151 == 7 else 1 + serial % 3


def batch(publisher: int, serial: int) -> pa.Table:
    count = parts(serial)
    filler = random.Random(serial).randbytes(100_000 if count > 3 else 20)
    return pa.table([[publisher] * count, [serial] * count, list(range(count)), [filler] * count], schema=SCHEMA)


def publish_for_ever(data: Path, publisher: int, first: int) -> None:
    """Starts with the batch that its last life may or may not have landed. Only the odd publishers use keys."""
    db = tailrace.connect(data)
    db.register_topic(TOPIC, schema=SCHEMA)
    keyed = publisher % 2 == 1
    for serial in itertools.count(first):
        offset = db.publish_topic(
            TOPIC, batch=batch(publisher, serial), idempotency_key=f"{publisher}/{serial}" if keyed else None
        )
        os.write(1, b"%d %d\n" % (serial, offset))


class Publisher:
    def __init__(self, folder: Path, number: int) -> None:
        self._data, self._number = folder / "data", number
        self._acknowledgements = folder / f"publisher{number}"
        self._acknowledgements.touch()
        self._first = 0
        self.start()

    def acknowledged(self) -> Acknowledged:
        lines = self._acknowledgements.read_text().split("\n")[:-1]
        return {(self._number, int(serial)): int(offset) for serial, offset in map(str.split, lines)}

    def start(self) -> None:
        self._size_at_start = self._acknowledgements.stat().st_size
        with self._acknowledgements.open("ab") as output:
            arguments = ["--publish", str(self._data), str(self._number), str(self._first)]
            self._process = subprocess.Popen([sys.executable, "-m", __spec__.name, *arguments], stdout=output)

    def is_publishing(self) -> bool:
        assert self._process.poll() is None, f"publisher {self._number} failed"
        return self._acknowledgements.stat().st_size > self._size_at_start

    def kill(self) -> None:
        self._process.kill()
        assert self._process.wait() == -signal.SIGKILL, f"publisher {self._number} failed"
        # A kill can cut a line where it crosses a page.
        text = self._acknowledgements.read_bytes()
        self._acknowledgements.write_bytes(text[: text.rfind(b"\n") + 1])
        in_doubt = max(self._first, max((serial for _, serial in self.acknowledged()), default=-1) + 1)
        self._first = in_doubt if self._number % 2 == 1 else in_doubt + 1


def faults(entries: dict[int, list[tuple[int, int, int]]], acknowledged: Acknowledged) -> list[str]:
    """`entries` has the publisher, serial and part of each row, by offset."""
    found = [] if list(entries) == list(range(len(entries))) else ["the offsets have a gap"]
    landed = Counter(rows[0][:2] for rows in entries.values())
    found += [f"{which} is repeated" for which, count in landed.items() if count > 1]
    for offset, rows in entries.items():
        publisher, serial, _ = rows[0]
        if rows != [(publisher, serial, part) for part in range(parts(serial))]:
            found.append(f"offset {offset} is not one whole batch")
    for which, offset in acknowledged.items():
        if offset not in entries or entries[offset][0][:2] != which:
            found.append(f"{which} is missing from offset {offset}")
    return found


def stored_entries(data: Path) -> dict[int, list[tuple[int, int, int]]]:
    entries: dict[int, list[tuple[int, int, int]]] = {}
    with tailrace.connect(data) as db:
        for rows in db.subscribe(TOPIC, from_offset=0, replay_only=True, with_offsets=True):
            columns = [rows[name].to_pylist() for name in ("_offset", "publisher", "serial", "part")]
            for offset, publisher, serial, part in zip(*columns, strict=True):
                entries.setdefault(offset, []).append((publisher, serial, part))
        assert db.describe_topic(TOPIC).next_offset == len(entries), "an offset has no rows"
    return entries


def run(folder: Path, kills: int, seed: int) -> tuple[int, int]:
    """Returns how many batches were acknowledged, and how many landed."""
    chance = random.Random(seed)
    publishers = [Publisher(folder, number) for number in range(PUBLISHERS)]
    try:
        for _ in range(kills):
            victim = chance.choice(wait_for(lambda: [p for p in publishers if p.is_publishing()], "a publish"))
            time.sleep(chance.uniform(0, 0.03))
            victim.kill()
            victim.start()
        wait_for(lambda: all(publisher.is_publishing() for publisher in publishers), "each publisher to go on")
    finally:
        for publisher in publishers:
            publisher.kill()
    acknowledged = {which: offset for publisher in publishers for which, offset in publisher.acknowledged().items()}
    entries = stored_entries(folder / "data")
    found = faults(entries, acknowledged)
    assert not found, f"seed {seed}: " + "; ".join(found[:10])
    return len(acknowledged), len(entries)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak publishers", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    parser.add_argument("--publish", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.publish:
        publish_for_ever(Path(options.publish[0]), *map(int, options.publish[1:]))
    with folder_kept_on_failure() as folder:
        acknowledged, landed = run(folder, options.kills, options.seed)
    print(f"seed {options.seed}: {options.kills} kills, {acknowledged:,} batches acknowledged, {landed:,} landed")


if __name__ == "__main__":
    main()
