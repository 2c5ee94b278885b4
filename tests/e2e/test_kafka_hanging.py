"""The Kafka sink, and a broker that leaves a transaction's marker out of a partition that has no leader."""

from collections import defaultdict
from contextlib import ExitStack, closing
from dataclasses import dataclass

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support.commit_gate import CommitGate
from tests.support.kafka import Kafka
from tests.support.program import Tailrace
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.kafka import KafkaBroker, Listener
from tools.servers.ports import Port


@dataclass(frozen=True)
class Case:
    away: str  # What is on the broker that dies: one partition of events, the checkpoint, or everything.
    commits: bool
    then: str  # The sink is restarted, or is so after another of its transactions is aborted, or carries on.


CASES = [
    *(Case(away, True, then) for away in ("events", "checkpoint") for then in ("restart", "abort")),
    *(Case(away, False, "restart") for away in ("events", "checkpoint")),
    Case("everything", True, "restart"),
    Case("events", True, "carry on"),
]


class Sink:
    def __init__(self, case, tailrace, source, gate, kafka, second):
        self.case, self.tailrace, self.kafka = case, tailrace, kafka
        self.id = kafka.prefix
        self.topic, self.ledger = f"{self.id}.items", f"_{self.id}-checkpoint"
        events, checkpoint = {
            "events": ([1, second.port], [1]),
            "checkpoint": ([1, 1], [second.port]),
            "everything": ([second.port] * 2, [second.port]),
        }[case.away]
        layout = {self.topic: events, self.ledger: checkpoint, f"{self.id}.other": [1]}
        topics = [
            NewTopic(name, len(nodes), replica_assignment=[[each] for each in nodes]) for name, nodes in layout.items()
        ]
        admin = AdminClient(kafka.settings)
        for made in admin.create_topics(topics).values():
            made.result()
        self.away = (self.ledger, 0) if case.away == "checkpoint" else (self.topic, 1)
        target = f"kafka://{gate.address}?transactional.id={self.id}"
        self.command = ("sync", source.url(), target, "--name", self.id, "--topic", f"{self.id}.{{table}}")

    def successor(self):
        producer = Producer(self.kafka.settings | {"transactional.id": self.id})
        producer.init_transactions(DEADLINE_SECONDS)
        return producer

    def abort_another(self):
        producer = self.successor()
        producer.begin_transaction()
        producer.produce(self.away[0], b"{}", b"unknown", self.away[1])
        assert producer.flush(DEADLINE_SECONDS) == 0
        producer.abort_transaction(DEADLINE_SECONDS)

    def events(self):
        by_key = defaultdict(list)
        for each in self.kafka.read(self.topic):
            by_key[each.key["id"]].append((each.value and each.value["op"], [name for name, _ in each.headers]))
        return by_key


def test_each_change_comes_once_though_a_transaction_ends_in_only_some_partitions(tmp_path, source, shop):
    source.run("CREATE TABLE other (id serial PRIMARY KEY)")
    moved = [("r", []), ("d", ["__debezium.newkey"]), (None, ["__debezium.newkey"])]
    expected = dict.fromkeys(range(1, 11), moved) | {n: [("c", ["__debezium.oldkey"])] for n in range(101, 111)}
    with ExitStack() as stack:
        port = stack.enter_context(closing(Port())).number
        gate = stack.enter_context(CommitGate(port))
        first = stack.enter_context(
            KafkaBroker(outer=Listener(port, gate.address), settings={"broker.session.timeout.ms": 2000})
        )
        # So that the first broker is the coordinator.
        Producer(Kafka(first).settings | {"transactional.id": "early"}).init_transactions(DEADLINE_SECONDS)
        port = stack.enter_context(closing(Port())).number
        second = stack.enter_context(KafkaBroker(outer=Listener(port, f"127.0.0.1:{port}"), joins=first))
        sinks = [
            Sink(case, stack.enter_context(Tailrace(tmp_path / str(number))), source, gate, Kafka(first), second)
            for number, case in enumerate(CASES)
        ]
        for sink in sinks:
            sink.tailrace.start(*sink.command, "--once").succeeds()
        source.run("UPDATE items SET id = id + 100")
        runs = {}
        for sink in sinks:
            gate.shut(sink.topic)
            runs[sink] = sink.tailrace.start(*sink.command)
        wait_for(lambda: len(gate.waiting) == len(sinks), "each sink to commit")

        second.kill()
        for sink in sinks:
            wait_for(lambda sink=sink: not sink.kafka.has_leader(*sink.away), "the partition to lose its leader")
            if sink.case.then != "carry on":
                runs[sink].kill()
            if not sink.case.commits:
                sink.successor()
            gate.open(sink.topic)
        for sink in sinks:
            if sink.case.away != "everything":
                stays = (sink.topic, 0)
                wait_for(lambda sink=sink, stays=stays: not sink.kafka.hangs(*stays), "the transaction to end")
        second.start()

        for sink in sinks:
            wait_for(lambda sink=sink: sink.kafka.has_leader(*sink.away), "the partition to have a leader")
            # One that carries on may have mended it already.
            if sink.case.then != "carry on":
                assert sink.kafka.hangs(*sink.away), f"{sink.case}: this broker no longer has the fault"
            if sink.case.then == "abort":
                sink.abort_another()
            if sink.case.then == "carry on":
                wait_for(
                    lambda sink=sink: (
                        source.run("INSERT INTO other DEFAULT VALUES") or "sent again" in runs[sink].output
                    ),
                    "the sink to notice",
                )
                runs[sink].stop()
            for _ in range(2):
                sink.tailrace.start(*sink.command, "--once").succeeds()
            assert sink.events() == expected, sink.case
