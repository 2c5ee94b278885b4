"""Kills tailrace at random moments while items are put and deleted. A Postgres target must end equal to a scan.

Against the scripted server, shards also split, requests are throttled, iterators expire, records come late, and the
stream is replaced. With --split, readers poll the shards, and are paused and resumed.
"""

import argparse
import itertools
import json
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.dynamodb import DynamoSync, item
from tests.support.dynamodb_script import TIME_TO_LIVE, ScriptedDynamo
from tests.support.program import Run, Tailrace
from tests.support.wait import wait_for
from tools.servers.moto import MotoServer
from tools.servers.postgres import PostgresServer

KEYS = 150
MOST_OPEN_SHARDS = 6
TABLES = {"orders": "NEW_AND_OLD_IMAGES", "carts": "NEW_IMAGE"}


def write(store: ScriptedDynamo | DynamoSync, chance: random.Random, number: int) -> None:
    table, key = chance.choice(list(TABLES)), item(id=chance.randrange(KEYS))
    if chance.random() < 0.25:
        store.delete(table, key)
    else:
        extras = {name: chance.randrange(10**38) for name in "abc" if chance.random() < 0.5}
        store.put(table, key | item(write=number, **extras))


def make_trouble(script: ScriptedDynamo, chance: random.Random) -> str:
    table = chance.choice(list(TABLES))
    script.release()
    script.empty_pages = chance.randrange(4)
    (trouble,) = chance.choices(
        ["splits", "throttles", "expiries", "late spells", "expired items", "new streams"], [6, 3, 3, 4, 2, 0.3]
    )
    match trouble:
        case "splits":
            shards = script.stream(table).open_shards()
            script.split(table, 2 if len(shards) < MOST_OPEN_SHARDS else 1, chance.choice(shards))
        case "throttles":
            operation = chance.choice(["GetRecords", "Scan", "DescribeStream", "GetShardIterator"])
            script.refusals[operation] = [chance.choice(["LimitExceededException", "InternalServerError"])] * 2
        case "expiries":
            script.expire_iterators()
        case "late spells":
            script.withhold()
        case "expired items":
            script.delete(table, item(id=chance.randrange(KEYS)), TIME_TO_LIVE)
        case _:
            script.enable_stream(table, TABLES[table], 2)
    return trouble


def expect_each_write_once_and_in_order(sync: DynamoSync, table: str) -> int:
    last: dict[str, int] = {}
    streamed = [row for row in sync.log(table) if row["_op"] in ("insert", "update")]
    for row in streamed:
        number = json.loads(row["item"])["write"]
        assert number > last.get(row["id"], -1), f"a write came again, or after a later one: {row}"
        last[row["id"]] = number
    return len(streamed)


def start_split(sync: DynamoSync, readers: int, chance: random.Random) -> Run:
    """Mostly returns once a reader has read something, which takes longer than a run would otherwise live."""
    source = {"url": sync.url(), "on_gap": "recopy", "chunk_size": 40, "split": readers}
    path = sync.tailrace.folder / "split.yaml"
    path.write_text(json.dumps({"sources": {"dynamodb": source}, "sinks": {"mirror": {"url": sync.targets[0]}}}))
    run = sync.tailrace.start("run", str(path))

    def changes() -> list[int]:
        positions = (each["position"] for each in sync.tailrace.status()["sources"] if each["state"] == "streaming")
        return [int(position.partition("changes=")[2] or 0) for position in positions]

    if chance.random() < 0.8:
        wait_for(lambda: any(changes()), lambda: f"a reader to read:\n{run}")
        if chance.random() < 0.3:
            for command in ("pause", "resume"):
                sync.tailrace.run(command, "dynamodb_1").succeeds()
    return run


def soak(
    sync: DynamoSync,
    script: ScriptedDynamo | None,
    target: postgres.PostgresDatabase,
    kills: int,
    seed: int,
    split: int = 0,
) -> Counter[str]:
    chance, writing = random.Random(seed), random.Random(seed + 1)
    counts: Counter[str] = Counter()
    store = script or sync
    numbers = itertools.count()
    done = threading.Event()
    for table, view in TABLES.items():
        store.create(table, view=view)
    for _ in range(KEYS):
        write(store, writing, next(numbers))
    if script:
        script.page = 20
    sync.targets = [target.url()]
    sync.flags = ["--on-gap", "recopy", "--chunk-size", "40"]

    def keep_writing() -> None:
        while not done.wait(0.005):
            write(store, writing, next(numbers))

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(keep_writing)
        try:
            for kill in range(kills):
                if script and split:
                    script.release()  # Or a reader might have nothing to read.
                run = start_split(sync, split, chance) if split else sync.start()
                # On a busy machine, every kill could come before the first copy has ended.
                if kill == kills // 2:
                    wait_for(lambda: sync.tailrace.run("sql", "from orders, carts limit 1").wait() == 0, "the copies")
                for _ in range(chance.randrange(1, 6)):
                    time.sleep(chance.uniform(0, 0.4))
                    if script:
                        counts[make_trouble(script, chance)] += 1
                if chance.random() < 0.3 and kill > kills // 2:
                    wait_for(lambda: sync.tailrace.status()["sources"][0]["state"] == "streaming", "the stream")
                    sync.tailrace.run("snapshot", chance.choice(list(TABLES))).succeeds()
                    counts["snapshots"] += 1
                    time.sleep(chance.uniform(0, 0.5))
                run.expect_running()
                assert not run.messages("error"), run
                run.kill()
                counts["kills"] += 1
        finally:
            done.set()
    writer.result()
    if script:
        script.release()
        script.refusals.clear()
        script.empty_pages = 0
    sync.sync()
    for table in TABLES:
        sync.expect_equal(target, table)
        counts["writes streamed"] += expect_each_write_once_and_in_order(sync, table)
        rows = sync.rows("sql", f"select count(*) as n from {table}")
        assert rows == [{"n": len(sync.scan(table))}]
    sync.tailrace.run("verify").succeeds()
    counts["writes"] = next(numbers)
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak dynamodb", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--server", choices=["scripted", "moto"], help="default: each in turn")
    parser.add_argument("--split", type=int, default=0, metavar="READERS")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    for kind in [arguments.server] if arguments.server else ["scripted", "moto"]:
        with (
            ScriptedDynamo() if kind == "scripted" else MotoServer() as server,
            PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as database,
            folder_kept_on_failure() as folder,
            closing(postgres.new_target(database)) as target,
            Tailrace(Path(folder, "tailrace")) as tailrace,
        ):
            script = server if isinstance(server, ScriptedDynamo) else None
            counts = soak(
                DynamoSync(tailrace, server.url), script, target, arguments.kills, arguments.seed, arguments.split
            )
        print(f"{kind}: " + ", ".join(f"{count} {what}" for what, count in counts.items()), flush=True)
    print("No write came twice or out of order, and the target ended equal to a scan.")


if __name__ == "__main__":
    main()
