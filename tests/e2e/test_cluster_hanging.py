"""A broker that leaves a transaction's marker out of a partition, as Kafka 4.3.0 does when that has no leader."""

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient

from tailrace import connect
from tests.support.cluster import Cluster
from tests.support.kafka import Kafka
from tests.support.topics import CHANGES, change, ids, replay
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.kafka import KafkaBroker

FRAMES, MARKS = 0, 1


def leaders(kafka, topic):
    found = AdminClient(kafka.settings).list_topics(timeout=DEADLINE_SECONDS).topics[topic].partitions
    return [found[partition].leader for partition in (FRAMES, MARKS)]


def writer_of(kafka, topic, messages=()):
    """Fences the last one, and leaves a transaction open with copies of these records."""
    producer = Producer(kafka.settings | {"transactional.id": topic})
    producer.init_transactions(DEADLINE_SECONDS)
    producer.begin_transaction()
    for each in messages:
        producer.produce(topic, each.raw_value, each.raw_key, each.partition)
    assert producer.flush(DEADLINE_SECONDS) == 0
    return producer


def new_log(db, kafka, cluster, *changes):
    name = f"log{len(db.list_topics())}"
    db.register_topic(name, CHANGES)
    for each in changes:
        db.publish_topic(name, change(each))
    (topic,) = kafka.topics(f"{cluster.name}.log.{name}.")
    return name, topic


def test_a_transaction_that_hangs_is_in_the_log_only_if_its_mark_was_heard(tailrace):
    with (
        KafkaBroker(settings={"broker.session.timeout.ms": 2000}) as first,
        Cluster(tailrace, first.bootstrap) as cluster,
    ):
        kafka = Kafka(first)
        worker, successor = (cluster.start(url=f"{cluster.url}&replicas=1") for _ in range(2))
        writer_of(kafka, "early")  # So that the first broker is the coordinator.
        with KafkaBroker(joins=first) as second:
            logs = {}  # By the partition that is on the second broker, and whether the transaction commits.
            with connect(worker.url) as db:
                _, model = new_log(db, kafka, cluster, 0, 1)
                second_entry = [each for each in kafka.read(model) if each.offset >= 2]
                while len(logs) < 4:
                    name, topic = new_log(db, kafka, cluster, 0)
                    away = leaders(kafka, topic).index(second.port)
                    logs[away, (away, False) in logs] = name, topic
            worker.stop()

            dying = {case: writer_of(kafka, topic, second_entry) for case, (_, topic) in logs.items()}
            second.kill()
            for (away, commits), (_, topic) in logs.items():
                wait_for(lambda topic=topic: -1 in leaders(kafka, topic), "the partition to lose its leader")
                if commits:
                    dying[away, commits].commit_transaction(DEADLINE_SECONDS)
                writer_of(kafka, topic)
            second.start()

            with connect(successor.url) as db:
                for (away, commits), (name, topic) in logs.items():
                    wait_for(lambda topic=topic: -1 not in leaders(kafka, topic), "the partition to have a leader")
                    assert kafka.hangs(topic, away), "this broker no longer has the fault"
                    kept = [0, 1] if commits and away == FRAMES else [0]
                    assert db.publish_topic(name, change(2)) == len(kept)
                    assert ids(replay(db, name)) == [*kept, 2]
