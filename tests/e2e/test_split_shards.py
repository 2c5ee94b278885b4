"""A DynamoDB source whose shards are polled by readers: on one machine, and on the workers of a cluster."""

import json
import re
from collections import Counter

import pytest

from tests.support.dynamodb import DynamoSync, item
from tests.support.dynamodb_script import ScriptedDynamo
from tests.support.wait import wait_for

ITEMS = 16
READERS = ("shop_1", "shop_2")


class Shop:
    """A table of four shards, whose items are all written again in each round, as the source `shop`."""

    def __init__(self, script, tailrace, target):
        self.script, self.tailrace, self.target = script, tailrace, target
        self.dynamo = DynamoSync(tailrace, script.url)
        self.commands = tailrace  # Or a cluster.
        self.rounds = 0
        self.served = Counter()  # How often DynamoDB has given each record.
        script.create("orders", shards=4)
        script.tamper = self._count
        self.write()

    def _count(self, _operation, _request, answer):
        with self.script.lock:
            self.served.update(each["dynamodb"]["SequenceNumber"] for each in answer.get("Records", []))

    def file(self, **settings):
        path = self.tailrace.folder / "shop.yaml"
        sinks = {"mirror": {"url": self.target.url()}}
        path.write_text(json.dumps({"sources": {"shop": {"url": self.dynamo.url()} | settings}, "sinks": sinks}))
        return str(path)

    def start(self, *flags, **settings):
        return self.tailrace.start("run", self.file(**settings), *flags)

    def command(self, *arguments):
        return self.commands.run(*arguments)

    def write(self):
        for number in range(ITEMS):
            self.script.put("orders", item(id=number, version=self.rounds, card=f"card {number}"))
        self.rounds += 1

    def write_across_splits(self):
        for _ in range(2):
            self.write()
            self.script.split("orders", 1)
        self.write()

    def sources(self):
        return {each["name"]: each for each in self.commands.status()["sources"]}

    def of_readers(self, what):
        """The `shards` or `changes` that the status shows for each."""
        found = {name: re.search(rf"{what}=(\d+)", each["position"]) for name, each in self.sources().items()}
        return {name: int(number[1]) for name, number in found.items() if number}

    def wait_until_lent(self, **shards):
        wait_for(lambda: shards.items() <= self.of_readers("shards").items(), lambda: f"{shards}: {self.sources()}")

    def wait_until_delivered(self):
        def delivered():
            if self.target.run("SELECT to_regclass('public.orders')") == ["NULL"]:
                return False
            newest = f"SELECT count(*) FROM orders WHERE item->>'version' = '{self.rounds - 1}'"
            return self.target.run(newest) == [str(ITEMS)]

        wait_for(delivered, lambda: f"round {self.rounds - 1} at the target: {self.sources()}")

    def expect_readers_to_carry_a_round(self):
        """The readers log all of it, and DynamoDB gives it once: so what the target has came through them."""

        def carried():
            before = sum(self.of_readers("changes").values())
            self.served.clear()
            self.write()
            self.wait_until_delivered()
            try:
                wait_for(lambda: sum(self.of_readers("changes").values()) == before + ITEMS, "the status", seconds=3)
            except AssertionError:
                return False  # On a busy machine the source may have taken a shard back.
            return sum(self.served.values()) == ITEMS

        wait_for(carried, lambda: f"the readers to carry a round: {self.sources()}")

    def log(self):
        return [json.loads(row) for row in self.command("tail", "orders", "--from", "0").succeeds().stdout.splitlines()]

    def expect_each_write_once_and_in_order(self):
        self.wait_until_delivered()
        versions = {}
        for row in self.log():
            versions.setdefault(int(row["id"]), []).append(json.loads(row["item"])["version"])
        assert versions == {number: list(range(self.rounds)) for number in range(ITEMS)}


@pytest.fixture
def shop(tailrace, target):
    with ScriptedDynamo() as script:
        yield Shop(script, tailrace, target)
        for run in tailrace.runs:
            run.kill()


def test_items_stay_in_order_through_splits_kills_and_any_number_of_readers(shop):
    shop.start("--once").succeeds()
    run = shop.start(split=2)
    shop.wait_until_lent(shop_1=2, shop_2=2)
    shop.expect_readers_to_carry_a_round()
    shop.script.split("orders", 2)
    shop.write_across_splits()
    shop.wait_until_lent(shop_1=4, shop_2=4)
    shop.script.expire_iterators()
    shop.write_across_splits()
    run.kill()

    shop.write_across_splits()
    run = shop.start(split=4)
    shop.wait_until_lent(shop_3=2, shop_4=2)
    shop.write_across_splits()
    run.kill()

    shop.write()
    shop.start("--once", split=4).succeeds()
    shop.expect_each_write_once_and_in_order()
    shop.dynamo.expect_equal(shop.target)
    shop.command("verify").succeeds()


def test_a_reader_that_is_paused_or_loses_its_log_costs_only_time(shop):
    run = shop.start("--listen", "127.0.0.1:0", split=2)
    shop.dynamo.wait_until_copied(run)
    shop.wait_until_lent(shop_1=2, shop_2=2)
    shop.command("pause", "shop_1").succeeds()
    shop.command("drop", "shop_2", "--yes").succeeds()
    shop.write_across_splits()
    shop.wait_until_delivered()
    run.warns("reader shop_1 does not answer")

    shop.command("resume", "shop_1").succeeds()
    shop.expect_readers_to_carry_a_round()
    shop.expect_each_write_once_and_in_order()
    shop.dynamo.expect_equal(shop.target)

    shop.command("drop", "shop", "--yes").succeeds()
    assert shop.sources() == {}


def test_a_gap_that_a_reader_meets_stops_the_source_and_the_process(shop):
    run = shop.start(split=1)
    shop.dynamo.wait_until_copied(run)
    shop.expect_readers_to_carry_a_round()
    with shop.script.lock:
        shop.write()
        shop.script.trim("orders")
    run.fails("shop: ", "has a gap", "--on-gap recopy")
    shop.start("--once", split=1, on_gap="recopy").succeeds()
    shop.dynamo.expect_equal(shop.target)


def test_readers_mask_and_commands_go_by_the_name_of_the_source(shop):
    run = shop.start(split=2, mask={"orders.card": {"last": 1}})
    shop.dynamo.wait_until_copied(run)
    shop.expect_readers_to_carry_a_round()
    assert shop.sources()["shop_1"]["address"] == "reader of shop"
    assert not any(b"card 1" in segment.read_bytes() for segment in shop.tailrace.segments())
    assert {len(json.loads(row["item"])["card"].strip("*")) for row in shop.log()} == {1}

    shop.command("pause", "shop").succeeds()
    shop.write()
    shop.command("resume", "shop").succeeds()
    shop.expect_each_write_once_and_in_order()
    shop.command("snapshot", "--wait").succeeds()
    shop.command("erase", "orders", "--where", "id = 1").fails("nothing was erased", "shop_1, shop_2")

    assert "shop_1, shop_2" in shop.command("drop", "shop", "--yes").succeeds().output
    run.succeeds()
    assert not list(shop.tailrace.data.glob("sources/*"))


def test_what_cannot_be_split_is_refused(tailrace, tmp_path, closed_port):
    dynamo = {"url": f"dynamodb://us-east-1?endpoint=http://127.0.0.1:{closed_port}", "split": 2}
    for sources, words in (
        ({"shop": {"url": f"postgres://app@127.0.0.1:{closed_port}/shop", "split": 2}}, "only DynamoDB's shards"),
        ({"shop": dynamo | {"split": 33}}, "from 1 to 32"),
        ({"shop": dynamo, "shop_2": dynamo}, "needs the name shop_2"),
        ({"s" * 40: dynamo}, "no room"),
    ):
        (tmp_path / "t.yaml").write_text(json.dumps({"sources": sources}))
        tailrace.run("run", str(tmp_path / "t.yaml")).fails(words, code=2)
    assert not tailrace.data.exists()


def test_readers_run_on_different_workers_and_one_is_killed(shop, cluster):
    shop.commands = cluster
    cluster.start(shop.file(split=2))
    cluster.start()
    cluster.start()
    pieces = ("shop", *READERS)
    wait_for(lambda: len({*cluster.wait_for_owners(*pieces).values()}) == 3, lambda: f"a worker each:\n{cluster}")
    wait_for(lambda: [table["state"] for table in shop.sources()["shop"]["tables"]] == ["streaming"], "the copy")
    shop.expect_readers_to_carry_a_round()

    shop.write_across_splits()
    cluster.owner("shop_1").kill()
    shop.write_across_splits()
    shop.wait_until_delivered()
    shop.commands = cluster.wait_for_owners(*pieces)["shop"].tailrace
    shop.expect_readers_to_carry_a_round()
    shop.expect_each_write_once_and_in_order()
    shop.dynamo.expect_equal(shop.target)

    shop.command("drop", "shop", "--yes").succeeds()
    wait_for(lambda: shop.sources() == {}, lambda: f"the readers to go with their source: {shop.sources()}")
