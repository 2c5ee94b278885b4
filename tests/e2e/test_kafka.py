"""The Kafka sink's delivery. What is in the events is held to Debezium elsewhere."""

import random
import shutil

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.soak.kafka import survive_kills, take_over_and_hand_back
from tests.support.kafka import Kafka
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.kafka import KafkaBroker


@pytest.fixture
def sync(tailrace, source, shop, kafka):
    """Starts a sync of `items` to the test's own topics."""

    def start(*flags, parameters=""):
        topic = f"{kafka.prefix}.{{table}}"
        return tailrace.start("sync", source.url(), kafka.url(parameters), "--topic", topic, *flags)

    return start


def letters(records, key):
    return [each.value and each.value["op"] for each in records if each.key == {"id": key}]


def test_kills_of_tailrace_and_the_broker_leave_each_change_once(source, tailrace):
    with KafkaBroker() as broker:
        counts = survive_kills(source, Kafka(broker), tailrace, 6, random.Random(1))
    assert counts["kills of the broker"] == 1


def test_a_live_pipeline_is_taken_over_and_handed_back(source, kafka, connect, tailrace):
    counts = take_over_and_hand_back(source, kafka, connect, tailrace, random.Random(1))
    assert counts["sent by tailrace"] > 0


def test_a_key_goes_where_javas_partitioner_puts_it(sync, kafka):
    kafka.create(f"{kafka.prefix}.items", 12)
    sync("--once").succeeds()
    assert [each.partition for each in kafka.read() if each.raw_key == b'{"id":1}'] == [0]


def test_a_change_of_key_is_a_delete_a_tombstone_and_a_create(sync, source, kafka):
    sync("--once").succeeds()
    source.run("UPDATE items SET id = 11 WHERE id = 1")
    sync("--once").succeeds()
    records = kafka.read()
    assert (letters(records, 1), letters(records, 11)) == (["r", "d", None], ["c"])
    headers = {each.value["op"]: each.headers for each in records if each.value}
    assert headers["d"] == [("__debezium.newkey", b'{"id":11}')]
    assert headers["c"] == [("__debezium.oldkey", b'{"id":1}')]


def test_an_oversized_message_stops_the_sink_until_it_fits(sync, source, kafka):
    topic = f"{kafka.prefix}.items"
    sync("--once").succeeds()
    source.run("UPDATE items SET label = 'a' WHERE id = 1; UPDATE items SET label = big(40000) WHERE id = 7")
    sync("--once").fails(topic, '{"id":7}', "message.max.bytes")
    sync("--once", parameters="message.max.bytes=4000000").fails(topic, '{"id":7}', "max.message.bytes")
    assert len(kafka.read()) == 10

    larger = ConfigEntry("max.message.bytes", "4000000", incremental_operation=AlterConfigOpType.SET)
    admin = AdminClient(kafka.settings)
    for done in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[larger])]
    ).values():
        done.result()
    wait_for(lambda: sync("--once", parameters="message.max.bytes=4000000").wait() == 0, "the setting to hold")
    records = kafka.read()
    assert letters(records, 1) == letters(records, 7) == ["r", "u"]


def test_a_compacted_topic_refuses_a_keyless_table_and_nothing_is_skipped(sync, source, ledger, kafka):
    kafka.create(f"{kafka.prefix}.ledger", 1, cleanup_policy="compact")
    sync("--once").fails(f"{kafka.prefix}.ledger", "key")
    assert not kafka.read(f"{kafka.prefix}.ledger")


def test_a_broker_that_is_down_is_named_before_the_source_is_touched(tailrace, source, shop, closed_port):
    address = f"kafka://ann:Kestrel-93b@127.0.0.1:{closed_port}"
    tailrace.secrets.append("Kestrel-93b")
    tailrace.run("sync", source.url(), address, "--once").fails(f"127.0.0.1:{closed_port}", "brokers")
    assert not source.footprint()


def test_a_transaction_that_hangs_among_the_checkpoints_draws_a_warning(sync, kafka):
    own = f"transactional.id={kafka.prefix}"
    assert not sync("--once", parameters=own).succeeds().messages("warning")
    stranger = Producer(kafka.settings | {"transactional.id": f"{kafka.prefix}-stranger"})
    stranger.init_transactions(DEADLINE_SECONDS)
    stranger.begin_transaction()
    stranger.produce(f"_{kafka.prefix}-checkpoint", key=b"unknown")
    assert stranger.flush(DEADLINE_SECONDS) == 0
    assert "may come twice" in sync("--once", parameters=own).succeeds().output


def test_a_second_writer_fences_the_first(sync, tailrace, source, kafka):
    same = f"transactional.id={kafka.prefix}"
    first = sync(parameters=same)
    kafka.wait_for(lambda records: len(records) == 10)
    data = ("--data", str(tailrace.folder / "other"), "--name", "other")
    tailrace.spawn("sync", *data, source.url(), kafka.url(same), "--once").fails("another data directory")
    source.run("INSERT INTO items VALUES (11)")
    wait_for(lambda: "Another tailrace" in first.output, lambda: f"the first to notice:\n{first}")
    assert not letters(kafka.read(), 11)


def test_after_a_lost_data_directory_the_rows_are_sent_again_when_asked(sync, tailrace, source, kafka):
    sync("--once").succeeds()
    shutil.rmtree(tailrace.data)
    source.drop_slots()
    source.run("INSERT INTO items VALUES (11)")
    sync("--once").fails("tailrace snapshot --sink kafka")
    tailrace.run("snapshot", "--sink", "kafka").succeeds()
    records = kafka.read()
    assert (letters(records, 1), letters(records, 11)) == (["r", "r"], ["r"])


def test_a_snapshot_sends_the_rows_again(sync, tailrace, kafka):
    sync()
    kafka.wait_for(lambda records: len(records) == 10)
    tailrace.run("snapshot", "items", "--where", "id <= 2", "--wait").succeeds()
    records = kafka.wait_for(lambda records: len(records) == 12)
    assert letters(records, 2) == ["r", "r"]
    assert sum(each.value["source"]["snapshot"] == "incremental" for each in records) == 2


def test_what_could_mislead_a_consumer_is_warned_of(sync, source):
    source.run("CREATE TABLE d (id int PRIMARY KEY DEFERRABLE); ALTER TABLE d REPLICA IDENTITY FULL")
    source.run(
        "INSERT INTO d VALUES (1), (2); ALTER TABLE items ADD n int; UPDATE items SET label = big() WHERE id = 1"
    )
    sync("--once").succeeds()
    source.run("UPDATE d SET id = id + 1")
    source.run("ALTER TABLE items ALTER n TYPE bigint")
    source.run("UPDATE items SET n = 1")
    run = sync("--once").succeeds()
    run.warns("public.d", "deferrable").warns("public.items", "placeholder").warns("public.items", "sent again")


def test_table_keys_and_masks_shape_the_events(tailrace, source, orders, kafka):
    file = tailrace.folder / "tailrace.yaml"
    file.write_text(f"""
sources:
  shop: {{url: "{source.url()}", exclude_columns: [orders.note]}}
sinks:
  bus:
    url: {kafka.url()}
    topic: "{kafka.prefix}.{{table}}"
    tables:
      orders: {{as: sales, where: "tenant = 1", columns: [id, status], rename: {{status: state}}}}
""")
    tailrace.run("run", str(file), "--once").succeeds()
    source.run("UPDATE orders SET tenant = 1 - tenant WHERE id <= 2")
    tailrace.run("run", str(file), "--once").succeeds()
    records = kafka.read()
    assert {each.topic for each in records} == {f"{kafka.prefix}.sales"}
    assert [letters(records, key) for key in (1, 2, 3, 4)] == [["r", "d", None], ["c"], ["r"], []]
    assert [each.value["after"] for each in records if each.key == {"id": 3}] == [{"id": 3, "state": "new"}]


def test_drop_removes_the_checkpoint_and_leaves_the_events(sync, tailrace, kafka):
    sync("--once", parameters=f"transactional.id={kafka.prefix}").succeeds()
    assert kafka.read(f"_{kafka.prefix}")
    tailrace.run("drop", "shop", "--yes").succeeds()
    admin = AdminClient(kafka.settings)
    wait_for(lambda: f"_{kafka.prefix}-checkpoint" not in admin.list_topics().topics, "the topic to go")
    assert len(kafka.read()) == 10


@pytest.mark.parametrize(
    ("address", "words"),
    [
        ("kafka://", ["kafka://broker:9092"]),
        ("kafka://127.0.0.1:port", ["kafka://broker:9092"]),
        ("kafka://127.0.0.1:1?acks=0", ["unknown parameter", "linger.ms"]),
        ("kafka://127.0.0.1:1?plugin.library.paths=x", ["unknown parameter"]),
    ],
)
def test_a_wrong_address_is_refused(tailrace, source, address, words):
    tailrace.run("sync", source.url(), address).fails(*words, code=2)
