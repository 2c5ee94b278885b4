"""Random views under random changes, kills and replacements. After every transaction, each equals Postgres's answer.

A round has a database, a data directory and 100 queries of its own, and its seed alone plays it again.

Every transaction also adds one to a counter, which the view `marker` shows. Views commit together, so once the target
has the new number, every view must be right there. Nothing is compared twice.
"""

import argparse
import json
import random
import shutil
import textwrap
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import psycopg

from tests.soak import view_oracle
from tests.soak.evidence import folder_kept_on_failure
from tests.soak.view_queries import OPERATORS, Queries, Query
from tests.soak.view_sql import for_tailrace
from tests.soak.view_tables import CHANGES, TABLES, Changes
from tests.support import postgres
from tests.support.postgres import PostgresDatabase
from tests.support.program import Tailrace
from tests.support.wait import wait_for
from tools.servers.postgres import PostgresServer

ROUND_QUERIES = 100
# With fewer, chance may leave out an operator.
COVERING_QUERIES = 300
SHOWN_VIEWS = 5
# A round's steps, in any order. Each start plans every view again, so few of them stop tailrace.
STEPS = ("plain",) * 17 + ("kill", "kill", "edit of the file", "CREATE OR REPLACE")
EVENTS = (
    *CHANGES,
    *("update that leaves a TOAST value", "transaction over several tables"),
    *("kill", "restart", "view made midway", "view replaced in the file", "view replaced by SQL"),
)


class Round:
    def __init__(
        self, source: PostgresDatabase, target: PostgresDatabase, tailrace: Tailrace, seed: int, counts: Counter[str]
    ) -> None:
        self._source, self._target, self._tailrace = source, target, tailrace
        self._oracle = source.session("oracle")
        self._chance = random.Random(seed)
        self._counts = counts
        self._changes = Changes(self._chance, counts)
        self._views: dict[str, Query] = {}
        self._marker = 0
        self._latency_seconds = 0.1
        self._last: view_oracle.Results = {}
        self._moved: set[str] = set()
        self._file = tailrace.folder / "tailrace.yaml"
        self._journal = tailrace.folder / "journal.sql"

    def play(self, queries: int) -> None:
        few = queries // 20
        self._write(self._changes.schema())
        self._write("CREATE TABLE counter (id int PRIMARY KEY, n int); INSERT INTO counter VALUES (1, 0); ANALYZE")
        view_oracle.define(self._oracle, {})
        self._add(queries - 4 * few)
        self._write_file()
        self._start()
        self._settle()
        self._compare()
        for step in self._chance.sample(STEPS, len(STEPS)):
            match step:
                case "plain":
                    self._transact()
                case "kill":
                    self._kill()
                case "edit of the file":
                    self._edit_file(added=2 * few, replaced=few)
                case _:
                    self._replace_by_sql(few)
            self._compare()
        self._run.stop()
        self._counts["views"] += len(self._views)
        self._counts["views that changed"] += len(self._moved)

    def _kill(self) -> None:
        """At any point of a transaction's way to the target."""
        self._counts["kill"] += 1
        self._transact()
        time.sleep(self._chance.random() * self._latency_seconds)
        self._run.expect_running()
        self._run.kill()
        self._start()
        self._compare()
        # That one may have arrived before the kill, but this one needs the recovered state.
        self._transact()

    def _edit_file(self, added: int, replaced: int) -> None:
        self._counts["restart"] += 1
        self._run.stop()
        self._transact()
        self._counts["view replaced in the file"] += len(self._replace(replaced))
        self._counts["view made midway"] += added
        self._add(added)
        self._write_file()
        self._start()
        self._settle()

    def _replace_by_sql(self, count: int) -> None:
        """The transaction is on its way meanwhile."""
        self._transact()
        for name in self._replace(count):
            self._counts["view replaced by SQL"] += 1
            statement = f"CREATE OR REPLACE MATERIALIZED VIEW {name} AS {for_tailrace(self._views[name].sql)}"
            self._tailrace.run("sql", statement).succeeds()
        self._write_file()
        self._settle()

    def _add(self, count: int) -> None:
        """A query without rows tends to stay so, which shows little, so most of those are drawn again."""
        for _ in range(count):
            name, view = f"v{len(self._views)}", Queries(self._chance, self._views).new()
            while view_oracle.is_empty(self._oracle, view) and self._chance.random() < 0.85:
                view = Queries(self._chance, self._views).new()
            view_oracle.add(self._oracle, name, view)
            self._views[name] = view
            self._counts.update(["queries", *view.operators])

    def _replace(self, count: int) -> list[str]:
        """Leaves out streams, and what they may read, since a stream keeps the events that it has sent."""
        kept: set[str] = set()
        for name, view in reversed(self._views.items()):
            if view.streams or name in kept:
                kept |= {name, *view.views}
        names = self._chance.sample([name for name in self._views if name not in kept], count)
        for name in names:
            earlier = dict(list(self._views.items())[: list(self._views).index(name)])
            queries = Queries(self._chance, earlier, streams=False)
            free = not any(name in view.views for view in self._views.values()) and self._chance.random() < 0.6
            self._views[name] = queries.new() if free else queries.in_place_of(self._views[name])
            self._last.pop(name, None)
            self._counts.update(["queries", *self._views[name].operators])
        view_oracle.define(self._oracle, self._views)
        return names

    def _write_file(self) -> None:
        views = {name: for_tailrace(view.sql) for name, view in self._views.items()}
        views["marker"] = "SELECT id, n FROM counter"
        tables = [f"public.{name}" for name in ("counter", *(table.name for table in TABLES))]
        whole = {
            "sources": {"shop": {"url": self._source.url(), "tables": tables}},
            "views": views,
            "sinks": {"mirror": {"url": self._target.url(), "from": list(views)}},
        }
        self._file.write_text(json.dumps(whole, indent=1, ensure_ascii=False))
        self._record("\n".join(f"-- {name}: {sql}" for name, sql in views.items()))

    def _start(self) -> None:
        self._record("-- tailrace starts")
        self._run = self._tailrace.start("run", str(self._file))

    def _record(self, text: str) -> None:
        with self._journal.open("a") as journal:
            print(text, file=journal)

    def _write(self, sql: str) -> None:
        self._record(f"BEGIN;\n{sql};\nCOMMIT;")
        self._source.run(sql)

    def _transact(self, changes: bool = True) -> None:
        self._marker += 1
        self._counts["transactions"] += changes
        statements = [f"UPDATE counter SET n = {self._marker}", *([self._changes.transaction()] if changes else [])]
        # First, so that a transaction that came in parts would be compared too soon.
        self._write(";\n".join(statements))

    def _wait_for_marker(self) -> None:
        def arrived() -> bool:
            self._run.expect_running()
            with suppress(psycopg.errors.UndefinedTable):
                return self._target.run("SELECT n FROM marker") == [str(self._marker)]
            return False

        wait_for(arrived, lambda: f"transaction {self._marker} to arrive. {self._troubles()}\n{self._run}")

    def _troubles(self) -> list[str]:
        """What `status` has to say against the views and the sink."""
        status = self._tailrace.status()
        views = {view["name"]: view for view in status["views"]}
        found = [f"{name} is unknown" for name in self._views if name not in views]
        for name, view in self._views.items():
            if name in views and views[name]["state"] != "streaming":
                found.append(f"{name} is {views[name]['state']} ({views[name].get('error')}): {for_tailrace(view.sql)}")
        for sink in status["sinks"]:
            found += [f"the sink says {sink['error']}"] if sink.get("error") else []
            found += [f"the sink copies {table['name']}" for table in sink["tables"] if table["state"] == "copying"]
        return found

    def _settle(self) -> None:
        """Waits until new definitions are filled, which the marker does not wait for."""

        def filled() -> bool:
            self._run.expect_running()
            troubles = self._troubles()
            assert not any(" is stopped " in each or " is failed " in each for each in troubles), "\n".join(troubles)
            return not troubles

        self._wait_for_marker()
        wait_for(filled, lambda: "the views to be filled:\n" + "\n".join(self._troubles()))
        self._transact(changes=False)

    def _compare(self) -> None:
        began = time.monotonic()
        wanted = view_oracle.read(self._oracle, self._views)
        self._wait_for_marker()
        self._latency_seconds = min(self._latency_seconds * 1.5, time.monotonic() - began)
        held = view_oracle.read(self._target.session(), self._views)
        if found := view_oracle.differences(self._views, wanted, held):
            heading = f"{len(found)} views differ after transaction {self._marker}:"
            raise AssertionError("\n\n".join([heading, *found[:SHOWN_VIEWS], *self._troubles()[:SHOWN_VIEWS]]))
        self._counts["comparisons"] += len(wanted)
        self._moved |= {name for name, rows in self._last.items() if rows != wanted[name]}
        self._last = wanted


def soak(server: PostgresServer, folder: Path, queries: int, seed: int, report: Callable[[str], None]) -> None:
    """A failure leaves in `folder` the round's SQL, and tailrace's file, output and data."""
    counts: Counter[str] = Counter()
    seeds, began = random.Random(seed), time.monotonic()
    for done in range(0, queries, ROUND_QUERIES):
        own_seed, size = seeds.randrange(10**9) if done else seed, min(ROUND_QUERIES, queries - done)
        own = folder / f"round-{own_seed}"
        try:
            with (
                closing(postgres.new_source(server)) as source,
                closing(postgres.new_target(server)) as target,
                Tailrace(own) as tailrace,
            ):
                Round(source, target, tailrace, own_seed, counts).play(size)
        except Exception as error:
            error.add_note(f"seed {seed}; journal.sql and tailrace's output are in {own}")
            error.add_note(f"to play this round alone: ./dev soak views --queries {size} --seed {own_seed}")
            raise
        finally:
            postgres.wipe(server)
        shutil.rmtree(own)
        report(f"{done + size} queries, {time.monotonic() - began:.0f} s")
    totals = ("queries", "transactions", "comparisons", "views", "views that changed")
    for heading, names in (("Queries with each operator", OPERATORS), ("Events", EVENTS), ("In all", totals)):
        listed = "; ".join(f"{name} {counts[name]}".replace(" ", "\N{NO-BREAK SPACE}") for name in names)
        report(textwrap.fill(f"{heading}: {listed}", 120, subsequent_indent="  ").replace("\N{NO-BREAK SPACE}", " "))
    if queries >= COVERING_QUERIES:
        missing = [name for name in (*OPERATORS, *EVENTS) if not counts[name]]
        assert not missing, f"seed {seed} never generated {missing}"
        assert counts["views that changed"] > 0.75 * counts["views"], f"seed {seed}: too many views never changed"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak views", description=__doc__)
    parser.add_argument("--queries", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with folder_kept_on_failure() as folder, PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS) as server:
        soak(server, folder, arguments.queries, arguments.seed, partial(print, flush=True))
    print("After every transaction, every view equalled Postgres's answer.")


if __name__ == "__main__":
    main()
