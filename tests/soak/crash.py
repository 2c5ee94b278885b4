"""Kills tailrace at random moments and restarts its servers, while the bank's total is audited at the target.

The run is a series of rounds. Each starts from nothing, so that kills keep landing in a first copy, and ends with an
exact comparison. A seed fixes the workload and the delays, but not how the processes interleave.
"""

import argparse
import itertools
import math
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from tests.soak import bank
from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.background import Background
from tests.support.kinds import KINDS, POSTGRES, SQLITE, TARGETS, Kind
from tests.support.pipeline import Database, Pipeline
from tests.support.program import Tailrace
from tests.support.throttle import Throttle
from tests.support.wait import wait_for
from tools.servers.postgres import PostgresServer

KILLS_PER_ROUND = 10
SHARE_AIMED_AT_THE_COPY = 0.4
KILLS_PER_RESTART = 4
# Small, so that kills also land on the start and the removal of a segment.
FLAGS = ["--segment-size", "1MiB", "--retain-size", "8MiB"]


class Unthrottled(nullcontext[None]):
    """For a file, which has no link to slow. A kill that is aimed at its copy comes soon after the start."""

    bytes_slowed = math.inf

    def __init__(self, url: str) -> None:
        super().__init__()
        self.url = url

    def lift(self) -> None:
        pass


class Round:
    """One bank and one data directory, with the workload and the auditor that run beside them."""

    def __init__(self, source: Database, target: Database, tailrace: Tailrace, kinds: tuple[Kind, Kind]) -> None:
        self._kind = kinds[0]
        self.source = source
        self.target = target
        self.pipeline = Pipeline(tailrace, source, target)
        self.pipeline.flags = FLAGS
        # At full speed the first copy would be over before a kill could land in it.
        self.throttle = (Unthrottled if kinds[0] is SQLITE else Throttle)(source.url())
        self.pipeline.source_url = self.throttle.url
        self.auditor = bank.Auditor(kinds[0].schema if kinds[1].speaks_postgres else target.name)
        self._clients: list[Background] = []

    @contextmanager
    def in_business(self, chance: random.Random) -> Iterator[None]:
        """Runs the workload around the block, then lets the target catch up and compares it."""
        kind = self._kind
        workload = Background(
            self.source, lambda session: kind.dialect.run(session, bank.transaction(chance, kind)), 0.003
        )
        audits = Background(self.target, self.auditor.audit, 0.02)
        self._clients = [workload, audits]
        with audits:
            with workload:
                yield
            self.pipeline.catch_up()
            self.pipeline.expect_equal()
        self.pipeline.last.stop()

    def wait(self, condition: Callable[[], bool], what: str) -> None:
        def met() -> bool:
            self.pipeline.last.expect_running()
            for client in self._clients:
                client.expect_running()
            return condition()

        wait_for(met, lambda: f"{what}:\n{self.pipeline.last}")

    def wait_for_delivery(self) -> None:
        states = self.auditor.states
        self.wait(lambda: self.auditor.states > states, "the target to move on")

    def wait_for_copy(self, share: float) -> None:
        """Until this run has read that share of the bank, or has finished what an earlier one left."""
        enough = self.throttle.bytes_slowed + share * bank.COPY_BYTES
        self.wait(
            lambda: self.throttle.bytes_slowed >= enough or bank.is_consistent(self.target.session()), "the first copy"
        )


class Soak:
    """`source` and `target` are servers of the two `kinds`."""

    def __init__(
        self, source: Any, target: Any, folder: Path, seed: int, kinds: tuple[Kind, Kind] = (POSTGRES, POSTGRES)
    ) -> None:
        self._kinds = kinds
        self.counts: Counter[str] = Counter()
        self._servers = source, target
        self._folder = folder
        self._chance = random.Random(seed)
        self._restarts = itertools.cycle(itertools.product([True, False], ["source", "target"]))

    def run(self, kills: int, report: Callable[[str], None]) -> None:
        while (left := kills - self.counts["kills"]) > 0:
            with self._round() as round_:
                self._disturb(round_, min(left, KILLS_PER_ROUND))
            report(", ".join(f"{count} {what}" for what, count in self.counts.items()))
        assert self.counts["checks of the total"] > 0, "the total was never checked"
        assert self.counts["kills in a first copy"] > 0, "no kill landed in a first copy"

    @contextmanager
    def _round(self) -> Iterator[Round]:
        self.counts["rounds"] += 1
        with (
            self._kinds[0].databases(self._servers[0], "source") as new_source,
            self._kinds[1].databases(self._servers[1], "target") as new_target,
            Tailrace(self._folder / f"round{self.counts['rounds']}") as tailrace,
        ):
            round_ = Round(new_source("shop"), new_target("mirror"), tailrace, self._kinds)
            bank.open_bank(round_.source, self._kinds[0])
            try:
                with round_.throttle, round_.in_business(random.Random(self._chance.random())):
                    yield round_
            except Exception as error:
                error.add_note(f"in round {self.counts['rounds']}; the last run was\n{round_.pipeline.last}")
                raise
        self.counts["checks of the total"] += round_.auditor.checks
        self.counts["states checked"] += round_.auditor.states

    def _disturb(self, round_: Round, kills: int) -> None:
        for number in range(kills):
            run = round_.pipeline.start()
            if self.counts["kills"] % KILLS_PER_RESTART == 1:
                self._restart_a_server(round_)
            in_copy = number < kills * SHARE_AIMED_AT_THE_COPY
            if not in_copy:
                round_.throttle.lift()
            # Most kills wait for rows to flow; the others fall in the start-up.
            if self._chance.random() < 0.8:
                if in_copy:
                    round_.wait_for_copy(self._chance.uniform(0, 0.6))
                else:
                    round_.wait_for_delivery()
            time.sleep(self._chance.uniform(0, 0.2))
            run.expect_running()
            run.kill()
            self.counts["kills"] += 1
            self.counts["kills in a first copy"] += not bank.is_consistent(round_.target.session())
        round_.throttle.lift()
        round_.pipeline.start()
        round_.wait_for_delivery()

    def _restart_a_server(self, round_: Round) -> None:
        # Only a pipeline that has once reached both servers waits for one that is away.
        round_.wait(lambda: bool(bank.table_states(round_.target.session())), "the first copy to begin")
        time.sleep(self._chance.uniform(0, 0.25))
        crash, side = next(self._restarts)
        (round_.source if side == "source" else round_.target).restart(crash)
        self.counts[f"{side} {'crashes' if crash else 'restarts'}"] += 1


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak crash", description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--postgres", type=int, default=max(postgres.VERSIONS), metavar="VERSION")
    parser.add_argument("--source", choices=KINDS, default=POSTGRES.name)
    parser.add_argument("--target", choices=TARGETS, default=POSTGRES.name)
    arguments = parser.parse_args()
    kinds = KINDS[arguments.source], KINDS[arguments.target]
    servers = [
        PostgresServer(arguments.postgres, postgres.SERVER_SETTINGS) if kind is POSTGRES else kind.new_server()
        for kind in kinds
    ]
    print(f"seed {arguments.seed}", flush=True)
    with (
        servers[0] as source,
        servers[1] as target,
        folder_kept_on_failure() as folder,
    ):
        Soak(source, target, folder, arguments.seed, kinds).run(arguments.kills, lambda line: print(line, flush=True))
    print("The total never moved, and every round ended equal.")


if __name__ == "__main__":
    main()
