"""Kafka as a consumer sees it, through confluent-kafka."""

import json
import uuid
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.postgres import PostgresDatabase
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.kafka import KafkaBroker
from tools.servers.kafka_connect import postgres_connector


@dataclass(frozen=True)
class Record:
    topic: str
    partition: int
    offset: int
    raw_key: bytes | None
    raw_value: bytes | None
    headers: list[tuple[str, bytes | None]]

    @property
    def key(self) -> Any:
        return None if self.raw_key is None else json.loads(self.raw_key)

    @property
    def value(self) -> Any:
        return None if self.raw_value is None else json.loads(self.raw_value)


class Kafka:
    """A broker that tests share. Each has a `prefix` of its own for topics."""

    def __init__(self, broker: KafkaBroker) -> None:
        self.broker = broker
        self.prefix = f"p{uuid.uuid4().hex[:8]}"
        self.settings = {"bootstrap.servers": broker.bootstrap, "log_level": 0, "enable.metrics.push": False}

    def url(self, parameters: str = "") -> str:
        return f"kafka://{self.broker.bootstrap}{parameters and '?'}{parameters}"

    def read(self, prefix: str | None = None, isolation: str = "read_committed") -> list[Record]:
        """What is committed to the topics whose names start so, by topic, partition and offset."""
        own = {"group.id": "test", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}
        with closing(Consumer(self.settings | own | {"isolation.level": isolation})) as consumer:
            topics = consumer.list_topics(timeout=DEADLINE_SECONDS).topics
            unread = {
                (name, partition)
                for name, topic in topics.items()
                for partition in topic.partitions
                if name.startswith(prefix or self.prefix)
            }
            consumer.assign([TopicPartition(*each, OFFSET_BEGINNING) for each in unread])
            records = []
            while unread:
                message = consumer.poll(DEADLINE_SECONDS)
                assert message is not None, f"no end of {unread}"
                place = (message.topic(), message.partition())
                if not message.error():
                    parts = (message.offset(), message.key(), message.value(), message.headers() or [])
                    records.append(Record(*place, *parts))
                else:
                    assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
                    unread.discard(place)
        return sorted(records, key=lambda record: (record.topic, record.partition, record.offset))

    def topics(self, prefix: str) -> list[str]:
        admin = AdminClient(self.settings)
        return [name for name in admin.list_topics(timeout=DEADLINE_SECONDS).topics if name.startswith(prefix)]

    def end_of(self, topic: str) -> int:
        """The next offset of its first partition; 0 if that is missing or has no leader."""
        with closing(Consumer(self.settings | {"group.id": "test"})) as consumer:
            try:
                return int(consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=1)[1])
            except KafkaException:
                return 0

    def has_leader(self, topic: str, partition: int) -> bool:
        found = AdminClient(self.settings).list_topics(timeout=DEADLINE_SECONDS).topics[topic]
        return bool(found.partitions[partition].leader != -1)

    def hangs(self, topic: str, partition: int) -> bool:
        """Whether a transaction is open there."""

        def end(level: str) -> int:
            with closing(Consumer(self.settings | {"group.id": "test", "isolation.level": level})) as consumer:
                return int(consumer.get_watermark_offsets(TopicPartition(topic, partition), DEADLINE_SECONDS)[1])

        return end("read_committed") < end("read_uncommitted")

    def create(self, topic: str, partitions: int, **settings: str) -> None:
        """`settings` have underscores for dots."""
        config = {name.replace("_", "."): value for name, value in settings.items()}
        admin = AdminClient(self.settings)
        admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()

    def wait_for(self, enough: Callable[[list[Record]], object], prefix: str | None = None) -> list[Record]:
        records: list[Record] = []

        def arrived() -> bool:
            records[:] = self.read(prefix)
            return bool(enough(records))

        wait_for(arrived, lambda: f"records; there are {len(records)}, the last being {records[-1:]}")
        return records


def debezium_config(source: PostgresDatabase, prefix: str, slot: str = "debezium") -> dict[str, str]:
    """What Debezium and tailrace alike take."""
    return postgres_connector(source.url(), prefix, slot) | {
        "publication.name": slot,
        "publication.autocreate.mode": "filtered",
    }
