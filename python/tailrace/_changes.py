from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from datetime import date, datetime, timedelta, timezone
from typing import Any

import pyarrow as pa

from tailrace import _native
from tailrace._arguments import optional_text, text
from tailrace._held import Held
from tailrace._store import Answer, Store, log_notes
from tailrace.errors import FailedPrecondition, InvalidArgument

Time = str | datetime | date | timedelta


class Changes:
    """Rows that are read as they are asked for, once: in a loop, by `read_all`, or as an Arrow stream."""

    def __init__(self, answer: Answer) -> None:
        self._answer = answer
        self._is_started = False
        self._is_whole = False
        self.schema: pa.Schema = pa.schema(answer.columns())
        log_notes(answer.notes())

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        if self._is_started:
            raise FailedPrecondition("these changes have been read already", "Ask for them again.")
        self._is_started = True
        return self._batches()

    def _batches(self) -> Iterator[pa.RecordBatch]:
        while (batch := self._answer.next()) is not None:
            yield pa.record_batch(batch)
        self._is_whole = True

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        held = Held(pa.RecordBatchReader.from_batches(self.schema, iter(self)))
        return held.stream.__arrow_c_stream__(requested_schema)

    def read_all(self) -> pa.Table:
        return pa.Table.from_batches(list(self), self.schema)

    def to_pylist(self) -> list[dict[str, Any]]:
        return [row for batch in self for row in batch.to_pylist()]

    @property
    def cursor(self) -> str:
        """Where the next call to `changes` should go on from. There is one only once every row has been read."""
        if not self._answer.cursor():
            raise FailedPrecondition("a history has no cursor", "Use that of changes().")
        if not self._is_whole:
            raise FailedPrecondition("the cursor would pass over rows that have not been read", "Read them all first.")
        return self._answer.cursor()


class Queries:
    """What a data directory, a server and an archive all answer."""

    _store: Store

    def list_topics(self) -> list[str]:
        """The names of registered topics and captured tables, in order."""
        return self._store.names()

    def sql(self, query: str, *, as_of: Time | None = None) -> pa.Table:
        """Runs one SELECT over topics, in DuckDB's dialect. With `as_of`, a table's name means its rows then."""
        return to_table(self._store.sql(text(query, "query"), _time(as_of, "as_of")))

    def changes(
        self,
        topic: str,
        since: Time | None = None,
        *,
        until: Time | None = None,
        cursor: str | None = None,
        keys: bool = False,
    ) -> Changes:
        """The latest state of each key that changed, deletes included. An earlier `cursor` replaces `since`."""
        if since is None and not cursor:
            raise InvalidArgument(
                "changes needs since, or a cursor", 'Give a time, or "start" for all that the log has.'
            )
        window = _time(since, "since"), _time(until, "until")
        given = (optional_text(cursor, "cursor") or "").strip()
        return Changes(self._store.changes(text(topic, "topic"), *window, given, bool(keys)))

    def history(self, topic: str, *key: object, since: Time | None = None, until: Time | None = None) -> Changes:
        """Every change to one row, oldest first. `key` has a value for each column of the table's key."""
        cells = [_key_cell(value) for value in key]
        return Changes(self._store.history(text(topic, "topic"), cells, _time(since, "since"), _time(until, "until")))


class Archive(Queries):
    """A source's archive, from any machine. Each call sees it as it is then."""

    def __init__(self, address: str, scratch: str | os.PathLike[str] | None = None) -> None:
        folder = os.path.abspath(tempfile.gettempdir() if scratch is None else scratch)
        self._store = _native.Store(os.fsencode(folder), text(address, "address"))


def open_archive(address: str, *, scratch: str | os.PathLike[str] | None = None) -> Archive:
    """`address` is as for --archive. What does not fit in memory goes to `scratch`, by default the temporary folder."""
    return Archive(address, scratch)


def to_table(batches: object) -> pa.Table:
    if isinstance(batches, pa.Table):
        return batches
    held = Held(pa.RecordBatchReader.from_stream(batches))
    return held.stream.read_all()


def _time(value: Time | None, name: str) -> str | None:
    if isinstance(value, timedelta):
        value = datetime.now(timezone.utc) - value
    return value.isoformat() if isinstance(value, date) else optional_text(value, name)


def _key_cell(value: object) -> str:
    """As the source prints it."""
    if value is None or isinstance(value, (list, tuple, dict)):
        raise TypeError(f"a key's values are given one by one, and none is {type(value).__name__}")
    if isinstance(value, bytes):
        return "\\x" + value.hex()
    if isinstance(value, bool):
        return "t" if value else "f"
    return text(str(value), "a key's value")
