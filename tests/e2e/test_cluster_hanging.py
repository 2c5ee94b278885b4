"""A broker that leaves a transaction's marker out of a partition, as Kafka 4.3.0 does when that has no leader."""

import itertools

from confluent_kafka import Consumer, Producer, TopicPartition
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


def hangs(kafka, topic, partition):
    def end(level):
        consumer = Consumer(kafka.settings | {"group.id": "test", "isolation.level": level})
        return consumer.get_watermark_offsets(TopicPartition(topic, partition), DEADLINE_SECONDS)[1]

    return end("read_committed") < end("read_uncommitted")


def writer_of(kafka, topic):
    producer = Producer(kafka.settings | {"transactional.id": topic})
    producer.init_transactions(DEADLINE_SECONDS)
    return producer


def test_what_an_aborted_writer_left_hanging_never_joins_the_log(tailrace):
    with (
        KafkaBroker(settings={"broker.session.timeout.ms": 2000}) as first,
        Cluster(tailrace, first.bootstrap) as cluster,
    ):
        kafka = Kafka(first)
        worker, successor = (cluster.start(url=f"{cluster.url}&replicas=1") for _ in range(2))
        writer_of(kafka, "early")  # So that the first broker is the coordinator.
        with KafkaBroker(joins=first) as second:
            away = {}  # For each partition, a log that has it on the second broker.
            with connect(worker.url) as db:
                for name in (f"log{number}" for number in itertools.count()):
                    db.register_topic(name, CHANGES)
                    db.publish_topic(name, change(0))
                    (topic,) = kafka.topics(f"{cluster.name}.log.{name}.")
                    away[leaders(kafka, topic).index(second.port)] = name, topic
                    if len(away) == 2:
                        break
            worker.stop()

            for _, topic in away.values():
                dying = writer_of(kafka, topic)
                dying.begin_transaction()
                for partition in (FRAMES, MARKS):
                    dying.produce(topic, b"never committed", partition=partition)
                assert dying.flush(DEADLINE_SECONDS) == 0
            second.kill()
            for _, topic in away.values():
                wait_for(lambda topic=topic: -1 in leaders(kafka, topic), "the partition to lose its leader")
                writer_of(kafka, topic)
            second.start()

            with connect(successor.url) as db:
                for partition, (name, topic) in away.items():
                    wait_for(lambda topic=topic: -1 not in leaders(kafka, topic), "the partition to have a leader")
                    assert hangs(kafka, topic, partition), "this broker no longer has the fault"
                    assert db.publish_topic(name, change(1)) == 1
                    assert ids(replay(db, name)) == [0, 1]
