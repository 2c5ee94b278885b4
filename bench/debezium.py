"""The `debezium` benchmark: one backlog sent to one broker, by tailrace and by Debezium on Kafka Connect."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from bench import processes, replicators
from bench.loads import LOADS, Load
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import MIB, Comparison, Goal, Side, progress
from bench.servers import Servers, fresh_servers
from tools.servers.kafka import KafkaBroker
from tools.servers.kafka_connect import KafkaConnect, postgres_connector
from tools.servers.tailrace import Tailrace

_PEER = "Debezium"
_OURS = {"tailrace": [], "tailrace, unchanged: placeholder": ["--unchanged", "placeholder"]}
# The heap that Kafka's scripts give a worker, with the collector that is best for throughput.
JAVA = ("-Xms256m", "-Xmx2g", "-XX:+UseParallelGC")
_JSON = "org.apache.kafka.connect.json.JsonConverter"
TUNING = {
    "max.batch.size": "8192",
    "max.queue.size": "32768",
    "poll.interval.ms": "5",
    "producer.override.batch.size": "524288",
    "producer.override.linger.ms": "5",
    "extended.headers.enabled": "false",
    "key.converter": _JSON,
    "key.converter.schemas.enable": "false",
    "value.converter": _JSON,
    "value.converter.schemas.enable": "false",
}

# Sends the backlog to the topics that start with its run's name.
type _Drain = Callable[[Callable[[], bool]], Usage]


def run(options: Options) -> Iterator[Comparison]:
    with KafkaBroker(JAVA) as broker, KafkaConnect(broker, JAVA) as worker:
        for name in options.loads:
            load = LOADS[name](options)
            with fresh_servers() as servers:
                usages = _measure(servers, Topics(broker), worker, load, options)
            yield from _comparisons(load, usages)


def _comparisons(load: Load, usages: dict[str, list[Usage]]) -> Iterator[Comparison]:
    measures: list[tuple[str, Callable[[Usage], float], Goal, Goal]] = [
        ("k changes/s", lambda usage: load.changes / usage.seconds / 1000, Goal(at_least=3), Goal(at_least=10)),
        (
            "CPU µs/change",
            lambda usage: usage.program_cpu_seconds / load.changes * 1e6,
            Goal(at_most=0.2),
            Goal(at_most=0.05),
        ),
        ("MiB", lambda usage: usage.peak_bytes / MIB, Goal(at_most=0.2), Goal(at_most=0.05)),
    ]
    for unit, figure, goal, final_goal in measures:
        sides = {side: Side(side, [figure(usage) for usage in runs], runs) for side, runs in usages.items()}
        for side, flags in _OURS.items():
            # The headline is what the defaults do.
            yield Comparison(
                f"debezium: {load.title}", unit, sides[side], [sides[_PEER]], goal, None if flags else final_goal
            )


class Topics:
    def __init__(self, broker: KafkaBroker) -> None:
        self.address = f"kafka://{broker.bootstrap}"
        self._settings = {"bootstrap.servers": broker.bootstrap, "enable.metrics.push": "false"}
        self._admin = AdminClient(dict(self._settings))

    def create(self, names: list[str]) -> None:
        for created in self._admin.create_topics([NewTopic(name, 1) for name in names]).values():
            created.result()

    def delete(self, names: list[str]) -> None:
        for deleted in self._admin.delete_topics(names).values():
            deleted.result()

    def consumer(self, names: list[str], *, reports_ends: bool = False) -> Consumer:
        own = {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 5}
        consumer = Consumer({**self._settings, **own, "enable.partition.eof": reports_ends})
        consumer.assign([TopicPartition(name, 0, OFFSET_BEGINNING) for name in names])
        return consumer

    def digest(self, names: list[str]) -> tuple[int, int]:
        """How many committed events there are, and a sum over their keys and their old and new rows."""
        count = total = 0
        unread = set(names)
        with closing(self.consumer(names, reports_ends=True)) as consumer:
            while unread:
                for message in consumer.consume(10_000, 0.2):
                    if error := message.error():
                        if error.code() != KafkaError._PARTITION_EOF:
                            raise RuntimeError(error.str())
                        unread.discard(str(message.topic()))
                    else:
                        count += 1
                        total += zlib.crc32((message.key() or b"") + (message.value() or b"").split(b',"source":')[0])
        return count, total


def _measure(
    servers: Servers, topics: Topics, worker: KafkaConnect, load: Load, options: Options
) -> dict[str, list[Usage]]:
    progress(f"debezium, {load.title}: preparing")
    load.create(servers)
    replicators.create_markers(servers)
    servers.publish()
    tables = [name for (name,) in servers.source_db.execute("SELECT tablename FROM pg_publication_tables")]
    usages: dict[str, list[Usage]] = defaultdict(list)
    digests = set()
    with ExitStack() as stack:
        runs = []
        # The first run only warms up the worker and the broker.
        for side in (_PEER, *options.turns((*_OURS, _PEER))):
            name = f"{servers.new_name()}_{servers.source.port}"
            names = [f"{name}.public.{table}" for table in tables]
            topics.create(names)
            if side == _PEER:
                drain = _prepare_debezium(servers, worker, name)
            else:
                drain = _prepare_tailrace(servers, stack.enter_context(Tailrace()), name, topics.address, *_OURS[side])
            runs.append((side, name, names, drain))
        load.write(servers)
        replicators.write_marker(servers)
        for side, name, names, drain in runs:
            with closing(topics.consumer([f"{name}.public.markers"])) as markers:
                usages[side].append(drain(lambda: markers.poll(0) is not None))
            progress(f"debezium, {load.title}: {side} took {usages[side][-1].seconds:.2f} s")
            digests.add(topics.digest(names))
            topics.delete(names)
    if len(digests) != 1 or min(digests)[0] != load.changes + 1:
        raise RuntimeError(f"the runs sent different events; their counts and sums are {digests}")
    del usages[_PEER][0]
    return usages


def _prepare_tailrace(servers: Servers, program: Tailrace, name: str, broker: str, *flags: str) -> _Drain:
    sink = f"{broker}?transactional.id={name}"
    arguments = ("--name", name, servers.source.url(), sink, "--snapshot", "never", *flags)
    program.start(*arguments, "--once")
    program.wait()

    def drain(arrived: Callable[[], bool]) -> Usage:
        def done() -> bool:
            program.require_running()
            return arrived()

        meter = Meter(servers)
        meter.track(program.start(*arguments))
        usage = meter.until(done)
        program.stop()
        return usage

    return drain


def _prepare_debezium(servers: Servers, worker: KafkaConnect, name: str) -> _Drain:
    servers.source_db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [name])
    config = TUNING | postgres_connector(servers.source.url(), name, name)
    config |= {
        "publication.name": "peers",
        "publication.autocreate.mode": "disabled",
        "snapshot.mode": "no_data",
    }

    def drain(arrived: Callable[[], bool]) -> Usage:
        meter = Meter(servers)
        meter.track(worker.pid)
        # The worker validates a connector before it starts it, which is no part of draining.
        worker.add(name, config)
        cpu_before = processes.cpu_seconds(worker.pid)
        meter.restart()
        usage = meter.until(arrived)
        worker.require_healthy(name)
        worker.remove(name)
        return replace(usage, program_cpu_seconds=usage.program_cpu_seconds - cpu_before)

    return drain
