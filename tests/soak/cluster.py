"""Three workers replicate the bank and a view of it, while they are killed, frozen and cut off, and Kafka restarts.

Each fault is aimed at the worker that has a certain source or sink. Every transaction also adds a row to `journal`,
whose numbers show how far each target has come, and which changes the log has.
"""

import argparse
import itertools
import json
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import psycopg
from confluent_kafka import ConsumerGroupState, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.soak import bank
from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.cluster import Cluster, Worker
from tests.support.compare import row_differences
from tests.support.kafka import Kafka
from tests.support.link import Link
from tests.support.pipeline import Session
from tests.support.postgres import PostgresDatabase
from tests.support.program import Tailrace
from tests.support.throttle import LOOPBACK
from tests.support.wait import wait_for
from tools.servers.kafka import KafkaBroker, Listener
from tools.servers.ports import Port
from tools.servers.postgres import PostgresServer

WORKERS = 3
MOST_SECONDS_TO_RESUME = 15
# After a restart, Kafka waits out its members' sessions and transactions before anything else can happen.
PATIENCE_SECONDS = 120

PIECES = ("shop", "shop/mirror", "views", "views/reports")
KILLED, STOPPED, FROZEN = "killed", "stopped", "frozen"
CUT_FROM_KAFKA, CUT_FROM_ALL = "cut off from Kafka", "cut off from everything"
WORKER_FAULTS = (KILLED, STOPPED, FROZEN, CUT_FROM_KAFKA, CUT_FROM_ALL)
BROKER_RESTART, BROKER_LOSS = "Kafka restarted", "one broker killed"
REPLICATED = {
    "offsets.topic.replication.factor": 3,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.num.partitions": 3,
    "transaction.state.log.min.isr": 2,
    "leader.imbalance.check.interval.seconds": 10,
}

AMOUNTS = [f"select {'fee' if table == 'ledger' else 'balance'} as amount from {table}" for table in bank.TABLES]
VIEWS = {
    "money": f"select sum(amount) as total from ({' union all '.join(AMOUNTS)}) amounts",
    "entries": "select count(*) as entries, max(n) as n from journal",
}


def newest(database: PostgresDatabase, table: str) -> int:
    try:
        return int(database.run(f"SELECT coalesce(max(n), 0) FROM {table}")[0])
    except psycopg.errors.UndefinedTable:
        return 0


def expect_each_once(logged: Sequence[int], written: Sequence[int], copied_up_to: int) -> None:
    """Numbers up to `copied_up_to` may have come in the first copy instead."""
    disorder = [pair for pair in itertools.pairwise(logged) if pair[0] >= pair[1]]
    assert not disorder, f"the log repeats or reorders changes: {disorder[:10]}"
    assert not (invented := set(logged) - set(written)), (
        f"the log has what was never committed: {sorted(invented)[:10]}"
    )
    lost = [number for number in sorted(set(written) - set(logged)) if number > copied_up_to]
    assert not lost, f"the log lacks {len(lost)} changes: {lost[:10]}"


class Soak:
    """`seconds` has, for each kind of fault, the times until both targets had a transaction that began after it."""

    state_copy = ""  # Without one, the views are rebuilt from the logs, which takes longer the longer those are.

    def __init__(
        self, stack: ExitStack, servers: Sequence[PostgresServer], folder: Path, seed: int, brokers: int = 1
    ) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self.auditor = bank.Auditor()
        self.checks_of_the_view = 0
        self.transactions = 0
        self.chance = random.Random(seed)
        self._clients: list[Background] = []
        self._copied_up_to = 0
        self._file = ""

        source, target = (stack.enter_context(postgres.wiped_afterwards(server)) for server in servers)
        self.source = stack.enter_context(closing(postgres.new_source(source)))
        self.mirror = stack.enter_context(closing(postgres.new_target(target)))
        self.reports = stack.enter_context(closing(postgres.new_target(target, "reports")))
        bank.open_bank(self.source)
        self.source.run("CREATE TABLE journal (n serial); ALTER TABLE journal REPLICA IDENTITY FULL")

        self._database_links = {server: stack.enter_context(Link(server.port)) for server in servers}
        self._kafka_links: list[Link] = []
        self.brokers: list[KafkaBroker] = []
        for _ in range(brokers):
            port = stack.enter_context(closing(Port())).number
            self._kafka_links.append(link := stack.enter_context(Link(port)))
            outer, first = Listener(port, f"{LOOPBACK}:{link.port}"), next(iter(self.brokers), None)
            broker = KafkaBroker(outer=outer, settings=REPLICATED if brokers > 1 else {}, joins=first)
            self.brokers.append(stack.enter_context(broker))
        bootstrap = ",".join(f"{LOOPBACK}:{link.port}" for link in self._kafka_links)
        self.cluster = stack.enter_context(Cluster(stack.enter_context(Tailrace(folder / "cluster")), bootstrap))

    @contextmanager
    def in_business(self, kill_in_first_copy: bool = False) -> Iterator[None]:
        """Starts the workers and the workload. After the block, lets the targets catch up and checks everything."""
        chance = random.Random(self.chance.random())

        def transact(session: Session) -> None:
            session.run(f"INSERT INTO journal DEFAULT VALUES; {bank.transaction(chance)}")

        with ExitStack() as audits:
            with Background(self.source, transact, 0.01) as workload:
                self._clients = [workload, audits.enter_context(Background(self.mirror, self.auditor.audit, 0.1))]
                self._start_workers(kill_in_first_copy)
                self._clients.append(audits.enter_context(Background(self.reports, self._audit_view, 0.1)))
                yield
            self._compare()
        for worker in self.cluster.alive():
            worker.stop()

    def strike(self, fault: str, piece: str) -> float:
        victim = self.cluster.owner(piece)
        began = time.monotonic()
        with self._out_of_action(victim, fault):
            self._wait_for_delivery(f"work to resume, with {victim.name} {fault} while it had {piece}")
            self.seconds[fault].append(time.monotonic() - began)
            self._wait(lambda: victim.name not in self.cluster.owners().values(), f"{victim.name} to lose its work")
        self._wait_until_settled()
        return self.seconds[fault][-1]

    def restart_broker(self, seconds_down: float) -> float:
        """Its time counts from when the broker is back."""
        for broker in self.brokers:
            broker.kill()
        unlogged = newest(self.source, "journal") + 2
        self._wait(lambda: newest(self.source, "journal") >= unlogged, "a commit at the source")
        (position,) = self.source.admin("SELECT pg_current_wal_lsn()")
        acknowledged = f"SELECT bool_or(confirmed_flush_lsn >= '{position}') FROM pg_replication_slots"
        back_at = time.monotonic() + seconds_down

        def has_held() -> bool:
            assert self.source.admin(acknowledged) == ["f"], "the source was acknowledged while Kafka was down"
            assert newest(self.mirror, "journal") < unlogged, "a target has a change that the log cannot have"
            return time.monotonic() > back_at

        self._wait(has_held, "the outage to end")
        for broker in self.brokers:
            broker.start()
        began = time.monotonic()
        self._wait_for_delivery("work to resume after Kafka's restart")
        self.seconds[BROKER_RESTART].append(time.monotonic() - began)
        self._wait(lambda: self.source.admin(acknowledged) == ["t"], "the source to be acknowledged again")
        self._wait_until_settled()
        return self.seconds[BROKER_RESTART][-1]

    def lose_a_broker(self) -> float:
        """Not the first, which is the only controller."""

        def all_in_sync() -> bool:
            topics = self._admin().list_topics(timeout=PATIENCE_SECONDS).topics.values()
            return all(len(each.isrs) == len(each.replicas) for topic in topics for each in topic.partitions.values())

        self._wait(all_in_sync, "every replica to catch up")
        broker = self.chance.choice(self.brokers[1:])
        broker.kill()
        began = time.monotonic()
        self._wait_for_delivery("work to resume without one broker")
        self.seconds[BROKER_LOSS].append(time.monotonic() - began)
        broker.start()
        self._wait_until_settled()
        return self.seconds[BROKER_LOSS][-1]

    def expect_sound_topics(self) -> None:
        """With replicas to be had, `check` accepts the cluster's own topics, and refuses those with too few."""
        check = partial(self.cluster.tailrace.run, "check", "--cluster", self.cluster.url)
        assert not check().succeeds().messages("warning")
        names = [f"{self.cluster.name}.log.{name}.00000000" for name in ("lonely", "hasty")]
        topics = [
            NewTopic(name, 1, replicas, config={"retention.ms": "-1", "min.insync.replicas": "1"})
            for name, replicas in zip(names, (1, 3), strict=True)
        ]
        admin = self._admin()
        for each in admin.create_topics(topics).values():
            each.result()
        wait_for(lambda: all(name in check().output for name in names), "the brokers to have the topics")
        check().fails(f"{names[0]}: the replication factor is 1", f"{names[1]}: min.insync.replicas is 1")

    def _admin(self) -> AdminClient:
        """A new one, since an old one remembers coordinators from before a restart."""
        return AdminClient(Kafka(self.brokers[0]).settings)

    def _url(self, database: PostgresDatabase) -> str:
        return database.url().replace(f":{database.server.port}/", f":{self._database_links[database.server].port}/")

    def _start_workers(self, kill_in_first_copy: bool) -> None:
        self._file = self.cluster.file(
            sources={"shop": {"url": self._url(self.source)}},
            views=VIEWS,
            sinks={
                "mirror": {"url": self._url(self.mirror), "from": "shop"},
                "reports": {"url": self._url(self.reports), "from": list(VIEWS)},
            },
        )
        first = self.cluster.start(self._file, *(("--state-copy", self.state_copy) if self.state_copy else ()))
        if kill_in_first_copy:
            self._wait(lambda: bool(bank.table_states(self.mirror.session())), "the first copy to begin")
            first.kill()
            del self.cluster.workers[first.name]
        while len(self.cluster.workers) < WORKERS:
            self.cluster.start(self._file)
        self._wait(lambda: bank.is_consistent(self.mirror.session()), "the first copy")
        self._wait_until_settled()
        self._copied_up_to = newest(self.source, "journal")

    @contextmanager
    def _out_of_action(self, victim: Worker, fault: str) -> Iterator[None]:
        if fault in (KILLED, STOPPED):
            victim.kill() if fault == KILLED else victim.stop()
            del self.cluster.workers[victim.name]
            yield
            # A machine may come back under its old name, and need not be given the files.
            self.cluster.start(*self.chance.choice([(), (self._file,)]), name=self.chance.choice(["", victim.name]))
        elif fault == FROZEN:
            victim.freeze()
            yield
            victim.thaw()
        else:
            with ExitStack() as cuts:
                for link in [*self._kafka_links, *(self._database_links.values() if fault == CUT_FROM_ALL else ())]:
                    cuts.enter_context(link.without(victim.run.process.pid))
                yield

    def _wait(self, condition: Callable[[], bool], what: str) -> None:
        def met() -> bool:
            for worker in self.cluster.workers.values():
                worker.run.expect_running()
            for client in self._clients:
                client.expect_running()
            return condition()

        wait_for(met, lambda: f"{what}:\n{self.cluster}", PATIENCE_SECONDS)

    def _wait_for_number(self, number: int, what: str) -> None:
        self._wait(lambda: min(newest(self.mirror, "journal"), newest(self.reports, "entries")) >= number, what)

    def _wait_for_delivery(self, what: str) -> None:
        # The next may have begun already.
        self._wait_for_number(newest(self.source, "journal") + 2, what)

    def _wait_until_settled(self) -> None:
        """Until Kafka counts every worker in, so that the next fault is timed by itself."""
        groups = [f"{self.cluster.name}.{kind}" for kind in ("sources", "sinks")]

        seen: object = None

        def all_have_joined() -> bool:
            nonlocal seen
            admin = self._admin()
            try:
                found = [each.result() for each in admin.describe_consumer_groups(groups, request_timeout=5).values()]
            except KafkaException as error:
                seen = error
                return False
            seen = [(each.state, [member.client_id for member in each.members]) for each in found]
            return all(each.state == ConsumerGroupState.STABLE and len(each.members) == WORKERS for each in found)

        try:
            self._wait(all_have_joined, "every worker to be in the groups")
        except AssertionError as error:
            error.add_note(f"Kafka says {seen}")
            raise
        self._wait_for_delivery("work to go on with every worker back")

    def _audit_view(self, session: Session) -> None:
        found = session.run("SELECT total::numeric(20) FROM money")
        assert found == [str(bank.TOTAL)], f"the view's total is {found}, not {bank.TOTAL}"
        self.checks_of_the_view += 1

    def _compare(self) -> None:
        written = [int(number) for number in self.source.run("SELECT n FROM journal ORDER BY n")]
        self._wait_for_number(written[-1], "the targets to catch up")
        differences = row_differences(self.source.reader(), self.mirror.reader())
        assert not differences, "the target differs from the source:\n" + "\n".join(differences)
        assert self.reports.run("SELECT entries, n FROM entries") == [f"{len(written)}|{written[-1]}"]

        changes = map(
            json.loads, self.cluster.run("tail", "journal", "--format", "json").succeeds().stdout.splitlines()
        )
        expect_each_once([each["n"] for each in changes if each["_op"] == "insert"], written, self._copied_up_to)
        in_the_log = json.loads(self.cluster.run("sql", VIEWS["money"], "--format", "json").succeeds().stdout)
        assert int(in_the_log["total"]) == bank.TOTAL, f"the log's rows add up to {in_the_log}"
        assert self.auditor.states > 1, "the total was never checked while it could have moved"
        assert self.checks_of_the_view > 0, "the view's total was never checked"
        self.transactions = len(written)


def deal(soak: Soak, faults: int, report: Callable[[str], None]) -> None:
    """From a shuffled deck, so that each fault meets each piece once before any does again."""
    deck: list[tuple[str, str]] = []
    for _ in range(faults):
        if not deck:
            deck = [*itertools.product(WORKER_FAULTS, PIECES), *[(BROKER_RESTART, "")] * 2]
            deck += [(BROKER_LOSS, "")] * (4 if len(soak.brokers) > 1 else 0)
            soak.chance.shuffle(deck)
        fault, piece = deck.pop()
        time.sleep(soak.chance.uniform(0, 1))
        if fault == BROKER_RESTART:
            down = soak.chance.uniform(2, 25)
            report(f"{fault} after {down:.0f} s: resumed in {soak.restart_broker(down):.1f} s")
        elif fault == BROKER_LOSS:
            report(f"{fault}: resumed in {soak.lose_a_broker():.1f} s")
        else:
            report(f"the worker with {piece} {fault}: resumed in {soak.strike(fault, piece):.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak cluster", description=__doc__)
    parser.add_argument("--faults", type=int, default=44, help="22 make a deck")
    parser.add_argument("--brokers", type=int, choices=(1, 3), default=1)
    parser.add_argument("--no-state-copy", action="store_true")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    report = partial(print, flush=True)
    report(f"seed {arguments.seed}")
    with folder_kept_on_failure() as folder:
        with ExitStack() as stack:
            version = max(postgres.VERSIONS)
            servers = [stack.enter_context(PostgresServer(version, postgres.SERVER_SETTINGS)) for _ in range(2)]
            soak = Soak(stack, servers, folder, arguments.seed, arguments.brokers)
            if not arguments.no_state_copy:
                soak.state_copy = f"{folder / 'state'}?interval=20s"
            with soak.in_business(kill_in_first_copy=True):
                deal(soak, arguments.faults, report)
            if arguments.brokers > 1:
                soak.expect_sound_topics()
        report(f"The log has each of {soak.transactions} transactions once, and both targets ended equal.")
        report(f"The total never moved in {soak.auditor.checks} checks, nor the view's in {soak.checks_of_the_view}.")
        for fault, seconds in soak.seconds.items():
            report(
                f"{fault}, {len(seconds)} times: median {statistics.median(seconds):.1f} s, most {max(seconds):.1f} s"
            )
        slowest = max((each for fault in WORKER_FAULTS for each in soak.seconds[fault]), default=0)
        assert slowest < MOST_SECONDS_TO_RESUME, f"work took {slowest:.1f} s to resume"


if __name__ == "__main__":
    main()
