"""Random writes, schema changes, snapshot requests and faults, with one promotion, and never a wrong row.

The run is a series of rounds. In each, clients write while events are dealt from a shuffled deck, and the bank's total
is audited at the target. Then the clients stop, and everything is compared, by an independent client and by `verify`.
A seed fixes the events and the statements, but not how the processes interleave.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import psycopg

from tests.soak import bank, tables
from tests.soak.evidence import folder_kept_on_failure
from tests.soak.rig import Rig
from tests.support import postgres
from tests.support.background import Background
from tests.support.postgres import Session

# Small, so that faults land between chunks, and on the start and the removal of a segment.
FLAGS = [
    *("--segment-size", "1MiB", "--retain-size", "64MiB", "--chunk-size", "400"),
    *("--on-gap", "recopy", "--allow-drops", "--signal-table", "public.signals"),
]
REQUESTS = ("snapshot", "snapshot_where", "snapshot_for_the_sink", "signal", "signal_where", "signal_a_pause_or_stop")
EVENTS_PER_ROUND = 12
LONGEST_PAUSE_SECONDS = 1.0
# What a statement meets when another client, or a schema change, has come first.
CLASHES = (psycopg.IntegrityError, psycopg.ProgrammingError, psycopg.DataError, psycopg.errors.DeadlockDetected)


class Writer:
    """One client of the changing tables. Some of its transactions stay open for a while, and some roll back."""

    def __init__(self, chance: random.Random) -> None:
        self.committed = 0
        self.refused = 0
        self._chance = chance

    def step(self, session: Session) -> None:
        chance, choices = self._chance, tables.read_tables(session)
        statements = [tables.write(chance.choice(choices), chance) for _ in range(chance.choice([1, 1, 2, 5]))]
        statements += chance.choices([[], ["SELECT pg_sleep(0.3)"]], weights=[98, 2])[0]
        ending = chance.choices(["COMMIT", "ROLLBACK"], weights=[95, 5])[0]
        try:
            session.run("; ".join(["BEGIN", *statements, ending]))
            self.committed += 1
        except CLASHES:
            session.run("ROLLBACK")
            self.refused += 1


class Chaos:
    def __init__(self, rig: Rig, chance: random.Random, note: Callable[[str], None]) -> None:
        self.counts: Counter[str] = Counter()
        self._rig = rig
        self._note = note
        self._chance = chance
        self._migrations = tables.Migrations(self._fork())
        self._writers = [Writer(self._fork()) for _ in range(2)]
        self._teller = self._fork()
        self._auditor = bank.Auditor()
        self._deck = self._deal()
        self._decks = 0

    def run(self, seconds: float, report: Callable[[str], None]) -> None:
        """Goes on past `seconds` until every kind of event has happened."""
        rig, began = self._rig, time.monotonic()
        promotion_at = began + seconds * self._chance.uniform(0.3, 0.7)
        bank.open_bank(rig.source)
        rig.source.run("CREATE TABLE signals (id text PRIMARY KEY, type text NOT NULL, data text)")
        for statement in self._migrations.first_tables():
            rig.source.run(statement)
        rig.start()
        rig.pipeline.catch_up()
        with Background(rig.target, self._auditor.audit, 0.1) as audits:
            while time.monotonic() < began + seconds or not self._decks or not self.counts["promotions"]:
                self._disturb(audits, promote=time.monotonic() >= promotion_at and not self.counts["promotions"])
                self._compare()
                report(f"{time.monotonic() - began:.0f} s: {self._summary()}")
        rig.pipeline.last.stop()
        assert self._auditor.states > 1, "the total was never checked while it moved"
        assert self.counts["snapshot requests"] > 0, "every snapshot request was refused"
        for writer in self._writers:
            assert writer.committed > writer.refused, "most of the writes were refused"

    def _fork(self) -> random.Random:
        return random.Random(self._chance.random())

    def _summary(self) -> str:
        transactions = sum(writer.committed for writer in self._writers)
        counts = {**self.counts, "transactions": transactions, "checks of the total": self._auditor.checks}
        return ", ".join(f"{count} {what}" for what, count in counts.items())

    def _deal(self) -> Iterator[Callable[[], None]]:
        deck = [partial(self._migrate, kind) for kind in tables.Migrations.KINDS]
        deck += [partial(self._request, kind) for kind in REQUESTS]
        deck += [partial(self._hurt, kind) for kind in Rig.FAULTS]
        shuffler = self._fork()
        while True:
            # A gap has everything copied again, which would hide earlier damage if it came often.
            hand = deck + [partial(self._hurt, "drop_slot")] * (self._decks % 5 == 1)
            *most, last = shuffler.sample(hand, len(hand))
            yield from most
            self._decks += 1
            yield last

    def _disturb(self, audits: Background, promote: bool) -> None:
        source = self._rig.source
        with ExitStack() as stack:
            steps = [
                lambda session: session.run(bank.transaction(self._teller)),
                *(each.step for each in self._writers),
            ]
            clients = [audits, *(stack.enter_context(Background(source, step, 0.01)) for step in steps)]
            events = [next(self._deck) for _ in range(EVENTS_PER_ROUND)]
            if promote:
                events.insert(self._chance.randrange(len(events)), self._promote)
            for event in events:
                time.sleep(self._chance.uniform(0, LONGEST_PAUSE_SECONDS))
                self._rig.pipeline.last.expect_running()
                for client in clients:
                    client.expect_running()
                event()

    def _hurt(self, kind: str) -> None:
        self._note(kind)
        getattr(self._rig, kind)()
        self.counts["faults"] += 1

    def _promote(self) -> None:
        # Without the preparation the slot may be missing, or ahead of the standby.
        if self._chance.random() < 0.7:
            self._note("prepare_failover")
            self._rig.prepare_failover()
        self._note("promote")
        self._rig.promote()
        self.counts["promotions"] += 1

    def _migrate(self, kind: str) -> None:
        session = self._rig.source.session()
        sql = getattr(self._migrations, kind)(session)
        self._note(f"{kind}: {sql}")
        while True:
            try:
                session.run(sql)
                break
            except psycopg.errors.DeadlockDetected:
                self._note("deadlock; again")
        self.counts["schema changes"] += 1

    def _request(self, kind: str) -> None:
        keys = {table.name: table.id for table in tables.read_tables(self._rig.source.session())}
        keys |= dict.fromkeys(bank.ACCOUNT_TABLES, "id") | {"ledger": "account"}
        table = self._chance.choice(list(keys))
        name, condition = f"public.{table}", f"{keys[table]} % 3 = {self._chance.randrange(3)}"
        wanted = {"type": "incremental", "data-collections": [name]}
        match kind:
            case "snapshot":
                self._command(name)
            case "snapshot_where":
                self._command(name, "--where", condition)
            case "snapshot_for_the_sink":
                self._command(name, "--sink", self._rig.target.name)
            case "signal":
                self._signal("execute-snapshot", wanted)
            case "signal_where":
                filters = [{"data-collection": name, "filter": condition}]
                self._signal("execute-snapshot", wanted | {"additional-conditions": filters})
            case _:
                self._signal("execute-snapshot", wanted)
                time.sleep(self._chance.uniform(0, 0.2))
                self._signal(self._chance.choice(["pause-snapshot", "stop-snapshot"]), wanted)

    def _command(self, *arguments: str) -> None:
        """It may be refused: the table may be too new or have no key, or a server may be away."""
        run = self._rig.tailrace.run("snapshot", *arguments)
        self._note(f"snapshot {' '.join(arguments)}: exit {run.wait()} {run.messages('error')}")
        assert run.wait() in (0, 1, 2) and "fault in tailrace" not in run.output, run
        self.counts["snapshot requests" if run.wait() == 0 else "refused requests"] += 1

    def _signal(self, kind: str, data: object) -> None:
        self._note(f"{kind} {json.dumps(data)}")
        insert = "INSERT INTO signals VALUES (gen_random_uuid(), %s, %s)"
        self._rig.source.session().connection.execute(insert, [kind, json.dumps(data)])
        self.counts["signals"] += 1

    def _compare(self) -> None:
        rig, pipeline = self._rig, self._rig.pipeline
        self._signal("resume-snapshot", {})
        names = [*bank.TABLES, *(table.name for table in tables.read_tables(rig.source.session()))]
        if self._chance.random() < 0.5:
            # A running sync finds some changes only at its next look at the catalog.
            self._note("waiting for an equal target")
            pipeline.catch_up()
            pipeline.wait_until_equal(*names)
        else:
            self._note("comparing after sync --once")
            pipeline.last.stop()
            pipeline.sync()
            pipeline.expect_equal(*names)
            self._expect_same_columns(names)
            rig.start()
        pipeline.catch_up()
        self._note("verify")
        rig.tailrace.start("verify").succeeds()
        self.counts["comparisons"] += 1

    def _expect_same_columns(self, names: list[str]) -> None:
        wanted, held = self._rig.source.reader().tables(), self._rig.target.reader().tables()
        for table in (("public", name) for name in names):
            assert held[table] == wanted[table], f"{table} has the columns {held[table]}, not {wanted[table]}"


def soak(folder: Path, seed: int, seconds: float, version: int, report: Callable[[str], None]) -> None:
    """A failure leaves in `folder` a journal, tailrace's output and data, and the servers' logs and dumps."""
    chance = random.Random(seed)
    with (
        (folder / "journal").open("w", buffering=1) as journal,
        Rig(folder, version, FLAGS, random.Random(chance.random())) as rig,
    ):

        def note(event: str) -> None:
            moment = time.time()
            clock = f"{time.strftime('%T', time.gmtime(moment))}.{int(moment % 1 * 1000):03}"
            print(clock, f"[run{rig.tailrace.runs.index(rig.pipeline.last)}]", event, file=journal)

        try:
            Chaos(rig, chance, note).run(seconds, report)
        except Exception as error:
            error.add_note(f"seed {seed}; the journal, logs and dumps are in {folder}")
            raise


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak chaos", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with folder_kept_on_failure() as folder:
        soak(folder, arguments.seed, arguments.minutes * 60, max(postgres.VERSIONS), partial(print, flush=True))
    print("The total never moved, and every comparison found the target equal.")


if __name__ == "__main__":
    main()
