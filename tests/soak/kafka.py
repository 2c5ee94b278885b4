"""Kills tailrace and the broker under writes; then takes a live pipeline over from Debezium, and hands it back.

A read_committed consumer must find each change once, in order for its key.
"""

import argparse
import json
import random
import time
from collections import Counter
from contextlib import closing

from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.counters import Counters, without_repeats
from tests.support.kafka import Kafka, Record, debezium_config
from tests.support.postgres import PostgresDatabase
from tests.support.program import Run, Tailrace
from tests.support.throttle import Throttle
from tests.support.wait import wait_for
from tools.servers.kafka import KafkaBroker
from tools.servers.kafka_connect import KafkaConnect
from tools.servers.postgres import PostgresServer

KILLS_PER_ROUND = 20
KILLS_PER_BROKER_KILL = 7


def survive_kills(
    source: PostgresDatabase, kafka: Kafka, tailrace: Tailrace, kills: int, chance: random.Random
) -> Counter[str]:
    counts: Counter[str] = Counter()
    counters = Counters(source, 5000, chance)

    def wait_for_commit(run: Run) -> None:
        ledger = f"_{kafka.prefix}-checkpoint"
        # The first may be only the mark that ends the last run's transaction.
        goal = kafka.end_of(ledger) + 2
        wait_for(lambda: run.expect_running() or kafka.end_of(ledger) >= goal, lambda: f"a commit:\n{run}")

    with Throttle(source.url()) as throttle:
        sink = kafka.url(f"transactional.id={kafka.prefix}")
        command = ("sync", throttle.url, sink, "--topic", kafka.prefix, "--segment-size", "1MiB")
        with Background(source, counters.transact, 0.003):
            for number in range(kills):
                if number == 2:
                    throttle.lift()
                    tailrace.start(*command, "--once").succeeds()
                    counters.only_updates = False
                run = tailrace.start(*command)
                if number % KILLS_PER_BROKER_KILL == 3:
                    wait_for_commit(run)
                    time.sleep(chance.uniform(0, 0.2))
                    kafka.broker.kill()
                    kafka.broker.start()
                    counts["kills of the broker"] += 1
                # Most kills wait for events to flow; the others fall in the start-up.
                if chance.random() < 0.8:
                    wait_for_commit(run)
                time.sleep(chance.uniform(0, 0.3))
                run.expect_running()
                run.kill()
                counts["kills"] += 1
        throttle.lift()
        tailrace.start(*command, "--once").succeeds()
    counters.expect_each_once(kafka.read())
    counts["changes"] = counters.changes
    return counts


def take_over_and_hand_back(
    source: PostgresDatabase, kafka: Kafka, connect: KafkaConnect, tailrace: Tailrace, chance: random.Random
) -> Counter[str]:
    """Follows the steps in docs/debezium.md, while the writes never pause."""
    rows = 500
    counters = Counters(source, rows, chance)
    config = debezium_config(source, kafka.prefix)
    for side in ("key", "value"):
        config[f"{side}.converter"] = "org.apache.kafka.connect.json.JsonConverter"
        config[f"{side}.converter.schemas.enable"] = "false"
    file = tailrace.folder / "shop.json"
    file.write_text(json.dumps({"name": "shop", "config": config}))
    command = ("run", str(file), "--kafka", kafka.url())

    def is_ours(record: Record) -> bool:
        return "tailrace" in record.value["source"]["version"]

    def wait_for_changes(*, ours: bool) -> None:
        goal = counters.changes + 300
        kafka.wait_for(
            lambda records: any(
                each.value and each.value["after"] and each.value["after"]["version"] > goal and is_ours(each) == ours
                for each in records
            )
        )

    def wait_for_free_slot() -> None:
        wait_for(lambda: source.admin("SELECT active FROM pg_replication_slots") == ["f"], "the slot to be let go")

    with Background(source, counters.transact, 0.01):
        connect.add("shop", config)
        wait_for_changes(ours=False)
        counters.only_updates = False
        tailrace.run(*command, "--take-over", "--once").fails("debezium", "in use|active")
        connect.call("PUT", "/connectors/shop/stop")
        wait_for_free_slot()

        run = tailrace.start(*command, "--take-over")
        wait_for_changes(ours=True)
        run.kill()
        run = tailrace.start(*command)
        wait_for_changes(ours=True)

        run.stop()
        tailrace.run(*command, "--once").succeeds()
        wait_for_free_slot()
        connect.call("DELETE", "/connectors/shop/offsets")
        connect.add("shop", config | {"snapshot.mode": "no_data", "message.prefix.exclude.list": "tailrace"})
        connect.call("PUT", "/connectors/shop/resume")
        wait_for_changes(ours=False)

    source.run("INSERT INTO counters VALUES (0, 0)")
    kafka.wait_for(lambda records: any(each.key["id"] == 0 for each in records))
    records = [each for each in kafka.read() if each.key["id"] != 0]
    events = [each for each in records if each.value]
    assert sum(each.value["op"] == "r" for each in events) == rows, "there was a second snapshot"
    ours = [each for each in events if is_ours(each)]
    assert without_repeats(ours) == ours, "tailrace repeated a change of its own"
    distinct = without_repeats(records)
    counters.expect_each_once(distinct)
    return Counter(
        {"changes": counters.changes, "sent by tailrace": len(ours), "repeats": len(records) - len(distinct)}
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak kafka", description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--takeovers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    chance = random.Random(arguments.seed)
    rounds = -(-arguments.kills // KILLS_PER_ROUND)
    with (
        PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server,
        KafkaBroker() as broker,
        folder_kept_on_failure() as folder,
    ):
        for number in range(rounds + arguments.takeovers):
            with closing(postgres.new_source(server)) as source, Tailrace(folder / str(number)) as tailrace:
                if number < rounds:
                    counts = survive_kills(source, Kafka(broker), tailrace, KILLS_PER_ROUND, chance)
                else:
                    with KafkaConnect(broker) as connect:
                        counts = take_over_and_hand_back(source, Kafka(broker), connect, tailrace, chance)
            postgres.wipe(server)
            print(", ".join(f"{count} {what}" for what, count in counts.items()), flush=True)
    print("Each change arrived once and in order, and the takeovers lost nothing.")


if __name__ == "__main__":
    main()
