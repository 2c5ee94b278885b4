"""The Kafka sink's delivery. What is in the events is held to Debezium elsewhere."""

import random
import shutil

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from tests.soak.kafka import survive_kills, take_over_and_hand_back
from tests.support.kafka import Kafka
from tests.support.secured_kafka import KAFKA_PASSWORD, secured_kafka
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


def test_the_sink_waits_for_a_transaction_of_another_producer_and_writes_nothing_into_it(sync, source, kafka):
    topic = f"{kafka.prefix}.items"
    sync("--once").succeeds()
    stranger = Producer(kafka.settings | {"transactional.id": f"{kafka.prefix}-stranger"})
    stranger.init_transactions(DEADLINE_SECONDS)
    stranger.begin_transaction()
    stranger.produce(topic, key=b'{"id":0}', partition=0)
    assert stranger.flush(DEADLINE_SECONDS) == 0
    source.run("DELETE FROM items WHERE id = 1")
    run = sync(parameters="linger.ms=0").warns("another producer", f"partition 0 of topic {topic}")
    assert len(kafka.read(isolation="read_uncommitted")) == 11
    stranger.commit_transaction(DEADLINE_SECONDS)
    records = kafka.wait_for(lambda records: len(records) == 13)
    assert (letters(records, 0), letters(records, 1)) == ([None], ["r", "d", None])
    run.stop()


def test_a_checkpoint_is_followed_that_was_copied_without_transactions_or_receipts(sync, source, kafka):
    sync("--once", parameters=f"transactional.id={kafka.prefix}").succeeds()
    copy = f"_{kafka.prefix}-copy-checkpoint"
    kafka.create(copy, 1, cleanup_policy="compact")
    mirror = Producer(kafka.settings)
    for each in kafka.read(f"_{kafka.prefix}-checkpoint"):
        if not each.raw_key.startswith((b"receipt", b"topic.")):
            mirror.produce(copy, each.raw_value, each.raw_key)
    assert mirror.flush(DEADLINE_SECONDS) == 0
    source.run("INSERT INTO items VALUES (11)")
    sync("--once", parameters=f"transactional.id={kafka.prefix}-copy").succeeds()
    assert sorted(each.key["id"] for each in kafka.read()) == list(range(1, 12))


def test_aborted_records_in_a_topic_that_was_made_again_are_not_taken_for_lost_ones(sync, source, kafka):
    topic, own = f"{kafka.prefix}.items", f"transactional.id={kafka.prefix}"
    kafka.create(topic, 1)
    sync("--once", parameters=own).succeeds()
    admin = AdminClient(kafka.settings)
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not kafka.topics(topic), "the topic to go")
    kafka.create(topic, 1)
    successor = Producer(kafka.settings | {"transactional.id": kafka.prefix})
    successor.init_transactions(DEADLINE_SECONDS)
    successor.begin_transaction()
    for _ in range(20):
        successor.produce(topic, key=b'{"id":0}')
    assert successor.flush(DEADLINE_SECONDS) == 0
    source.run("INSERT INTO items VALUES (11)")
    sync("--once", parameters=own).succeeds()
    assert [each.key for each in kafka.read()] == [{"id": 11}]


def test_a_topic_that_was_deleted_is_made_again_when_it_is_next_needed(sync, source, kafka):
    topic, own = f"{kafka.prefix}.items", f"transactional.id={kafka.prefix}"

    def is_listed():
        records = kafka.read(f"_{kafka.prefix}-checkpoint")
        return {each.raw_key: each.raw_value for each in records}[f"topic.{topic}".encode()] is not None

    sync("--once", parameters=own).succeeds()
    admin = AdminClient(kafka.settings)
    admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not kafka.topics(topic), "the topic to go")
    sync("--once", parameters=own).succeeds()
    assert not is_listed()
    source.run("INSERT INTO items VALUES (11)")
    sync("--once", parameters=own).succeeds()
    assert is_listed()
    assert [each.key for each in kafka.read(topic)] == [{"id": 11}]


def test_a_receipt_may_be_longer_than_a_message(sync, source, kafka):
    kafka.create(f"{kafka.prefix}.items", 150)
    source.run("INSERT INTO items SELECT generate_series(11, 1000)")
    own = f"transactional.id={kafka.prefix}&message.max.bytes=1000"
    for _ in range(2):
        sync("--once", parameters=own).succeeds()
    assert b"receipt.0" in [each.raw_key for each in kafka.read(f"_{kafka.prefix}-checkpoint")]
    assert len(kafka.read()) == 1000


def test_the_documented_rights_are_enough_and_one_that_may_not_read_is_warned(tmp_path, tailrace, source, shop):
    tailrace.secrets.append(KAFKA_PASSWORD)
    with secured_kafka(tmp_path) as kafka:
        user = kafka.new_user()
        kafka.grant(user, kafka.prefix, {"TOPIC": ["CREATE", "DESCRIBE"], "TRANSACTIONAL_ID": ["WRITE"]})
        kafka.grant(user, f"_{kafka.prefix}", {"TOPIC": ["CREATE", "WRITE", "READ"]})
        kafka.wait_until_in_force()
        address = f"{kafka.login(user)}&transactional.id={kafka.prefix}"
        command = ("sync", source.url(), address, "--topic", kafka.prefix, "--once")
        tailrace.run(*command).fails("Grant this user")
        kafka.grant(user, kafka.prefix, {"TOPIC": ["WRITE"]})
        kafka.wait_until_in_force()
        tailrace.run(*command).succeeds()
        source.run("INSERT INTO items VALUES (11)")
        tailrace.run(*command).succeeds().warns("cannot check", "Read")
        kafka.grant(user, kafka.prefix, {"TOPIC": ["READ"]})
        kafka.wait_until_in_force()
        assert not tailrace.run(*command).succeeds().messages("warning")
        assert len(kafka.read()) == 11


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
