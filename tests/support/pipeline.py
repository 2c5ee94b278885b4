"""A source, its targets and tailrace between them. Knows no particular database."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import psycopg

from tests.support.compare import Reader, row_differences, type_differences
from tests.support.program import Run, Tailrace
from tests.support.wait import wait_for

STATUS_SECONDS = 0.5


class Session(Protocol):
    def run(self, sql: str) -> list[str]: ...


class Database(Protocol):
    """What a kind of database must offer to take part in scenarios. Only a source needs `mark` and `has_reached`."""

    name: str

    def url(self) -> str: ...
    def session(self, name: str = "") -> Session: ...
    def connect(self) -> Session: ...
    def is_lost_link(self, error: Exception) -> bool: ...
    def reader(self) -> Reader: ...
    def recreate(self, options: str) -> None: ...
    def restart(self, crash: bool = False) -> None: ...
    def back_up(self, folder: Path) -> None: ...
    def restore(self, folder: Path) -> None: ...
    def footprint(self) -> list[str]: ...
    def mark(self) -> str: ...
    def has_reached(self, position: str | None, mark: str) -> bool: ...


class Pipeline:
    def __init__(self, tailrace: Tailrace, source: Database, *targets: Database) -> None:
        self.tailrace = tailrace
        self.source = source
        self.source_url = source.url()
        self.targets = list(targets)
        self.flags: list[str] = []  # Given to every sync and check.
        self._last: Run | None = None

    @property
    def last(self) -> Run:
        """The latest sync or check."""
        assert self._last, "nothing has been run yet"
        return self._last

    def _launch(self, command: str, *flags: str, **options: Any) -> Run:
        urls = [self.source_url, *(target.url() for target in self.targets)]
        keys = {key: value for target in self.targets for key, value in getattr(target, "sink_keys", {}).items()}
        own = [f"--{key}={value}" for key, value in keys.items()]
        usual = getattr(self.source, "source_flags", ())
        if {*usual[:1]}.isdisjoint([*self.flags, *flags]):
            own += usual
        self._last = self.tailrace.start(command, *urls, *own, *self.flags, *flags, **options)
        return self._last

    def start(self, *flags: str, **options: Any) -> Run:
        return self._launch("sync", *flags, **options)

    def check(self, *flags: str) -> Run:
        run = self._launch("check", *flags)
        run.wait()
        return run

    def sync(self, *flags: str) -> Run:
        """Runs `sync --once`, which must succeed."""
        return self.start("--once", *flags).succeeds()

    def sync_fails(self, *words: str, flags: Sequence[str] = ()) -> Run:
        return self.start("--once", *flags).fails(*words)

    def catch_up(self, targets: Sequence[Database] | None = None) -> dict[str, Any]:
        """Waits until the running sync has delivered all that is committed, and returns the status that said so."""
        mark = self.source.mark()
        awaited = {target.name for target in (self.targets if targets is None else targets)}
        status: dict[str, Any] = {}
        ask_by = time.monotonic() + STATUS_SECONDS

        def arrived() -> bool:
            nonlocal status, ask_by
            self.last.expect_running()
            # The program is dear to start, so it is asked when its files promise well, and otherwise now and then.
            if time.monotonic() < ask_by and not any(map(shows_all, self.tailrace.saved_statuses())):
                return False
            run = self.tailrace.run("status", "--json")
            ask_by = time.monotonic() + STATUS_SECONDS
            # There may be no data directory yet.
            status = json.loads(run.stdout) if run.wait() == 0 else {}
            return shows_all(status)

        def shows_all(shown: dict[str, Any]) -> bool:
            return any(map(captured, shown.get("sources", []))) and awaited <= {
                sink["name"] for sink in shown["sinks"] if delivered(sink)
            }

        def delivered(sink: dict[str, Any]) -> bool:
            return sink["lag_entries"] == 0 and all(table["state"] != "copying" for table in sink["tables"])

        def captured(source: dict[str, Any]) -> bool:
            copied = all(table["state"] == "streaming" and not table.get("copies_queued") for table in source["tables"])
            return copied and self.source.has_reached(source["position"], mark)

        wait_for(arrived, lambda: f"position {mark} to be delivered; the status is {status}\n{self.last}")
        return status

    def differences(self, *tables: str) -> list[str]:
        assert self.targets, "there is no target to compare"
        return [
            f"{target.name}: {line}"
            for target in self.targets
            for line in row_differences(self.source.reader(), target.reader(), tables)
        ]

    def expect_equal(self, *tables: str) -> None:
        found = self.differences(*tables)
        assert not found, "the target differs from the source:\n" + "\n".join(found)

    def expect_same_types(self) -> None:
        for target in self.targets:
            found = type_differences(self.source.reader(), target.reader())
            assert not found, "\n".join(found)

    def wait_until_equal(self, *tables: str) -> None:
        def equal() -> bool:
            self.last.expect_running()
            try:
                return not self.differences(*tables)
            except (psycopg.errors.UndefinedColumn, psycopg.errors.UndefinedTable):
                return False  # The sink has altered a table since the reader listed it.

        wait_for(equal, lambda: "an equal target:\n" + "\n".join(self.differences(*tables)))
