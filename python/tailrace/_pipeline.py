from __future__ import annotations

import atexit
import contextlib
import json
import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from tailrace import _arguments, _native
from tailrace.errors import Error, InvalidArgument

_MOST_COPY_WORKERS = 64
# The options whose keys in a file differ from their flags.
_KEYS = {
    "publication": "publication.name",
    "unmanaged_publication": "publication.manage",
    "retain_age": "retention.age",
    "retain_size": "retention.size",
    "retain_local": "retention.local",
    "dedupe_key": "dedupe.key",
    "dedupe_within": "dedupe.within",
}


class SyncOptions(TypedDict, total=False):
    """The options of `tailrace sync`, with its defaults."""

    tables: str | Sequence[str]
    exclude: str | Sequence[str]
    exclude_columns: str | Sequence[str]
    mask: str | Sequence[str]
    unmask: str | Sequence[str]
    name: str | None
    once: bool
    keyless: Literal["refuse", "skip", "insert-only", "full"]
    capture: Literal["log", "triggers"]
    slot: str
    publication: str
    unmanaged_publication: bool
    snapshot: Literal["initial", "never", "take-over"]
    signal_table: str
    on_gap: Literal["stop", "recopy"]
    stall_timeout: str | timedelta
    ack: Literal["log", "sinks", "archive"]
    chunk_size: int
    chunk_rate: int
    disk_limit: str | int
    schema: Literal["keys", "full", "none"]
    state_schema: str
    on_schema_change: Literal["evolve", "ignore", "stop"]
    on_error: Literal["stop", "park"]
    allow_drops: bool
    dedupe_key: str | Sequence[str]
    dedupe_within: str | timedelta
    copy_workers: int
    retain_age: str | timedelta
    retain_size: str | int
    segment_size: str | int
    segment_age: str | timedelta
    archive: str
    retain_local: str | int
    compact_after: str | timedelta
    keys_only: bool
    write: Literal["merge-on-read", "copy-on-write"]
    format: Literal["json", "json-with-schemas", "avro"]
    topic: str
    registry: str
    secret: str
    unchanged: Literal["fill", "placeholder"]
    debezium: Mapping[str, str]


class Pipeline:
    """A sync that runs on threads of this process, from `Database.start_sync`."""

    def __init__(self, directory: str, source: str, targets: Sequence[str], options: SyncOptions) -> None:
        self._native = _native.Pipeline(os.fsencode(directory), _sync_arguments(source, targets, options))
        _running.add(self)

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it has ended within `timeout` seconds. Raises what it failed with."""
        try:
            ended = self._native.wait(_arguments.seconds(timeout))
        except Error:
            _running.discard(self)
            raise
        if ended:
            _running.discard(self)
        return ended

    def stop(self) -> None:
        """Stops it and waits for that, which loses nothing. Raises what it failed with, if it did."""
        self._native.request_stop()
        self.wait()

    @property
    def finished(self) -> bool:
        """Whether a sync with `once` has ended by delivering everything. Raises what it failed with."""
        return self.wait(0) and self._native.finished()

    @property
    def streaming(self) -> bool:
        """Whether it has copied every table into the log, and is following changes. Raises what it failed with."""
        return not self.wait(0) and (self.status() or {}).get("state") == "streaming"

    def status(self) -> dict[str, Any] | None:
        """Its source as in `tailrace status --json`, with its `sinks`. None until it has passed its checks."""
        text = self._native.status_json()
        if text is None:
            return None
        status = json.loads(text)
        return {**status["sources"][0], "sinks": status["sinks"]}

    def __enter__(self) -> Pipeline:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


# Held here so that a pipeline outlives its last reference, and ends before the interpreter does.
_running: set[Pipeline] = set()


def stop_quietly(pipelines: Sequence[Pipeline]) -> None:
    """A failure stays in its pipeline, for `wait` to raise."""
    for pipeline in pipelines:
        with contextlib.suppress(Error):
            pipeline.stop()


atexit.register(lambda: stop_quietly(list(_running)))


def _sync_arguments(source: str, targets: Sequence[str], options: SyncOptions) -> _native.SyncArguments:
    unknown = sorted(options.keys() - SyncOptions.__optional_keys__)
    if unknown:
        raise TypeError(f"sync has no option '{unknown[0]}'; choose from {', '.join(SyncOptions.__annotations__)}")
    given = _native.SyncArguments()
    given.source = _arguments.text(source, "source")
    given.targets = [_arguments.text(target, "a target") for target in targets]
    if (name := options.get("name")) is not None:
        given.name = _arguments.text(name, "name")
    given.once = bool(options.get("once"))
    given.debezium = _debezium_pairs(options.get("debezium", {}))
    for option, value in options.items():
        if option not in ("name", "once", "debezium") and (text := _setting(option, value)) is not None:
            given.set(_KEYS.get(option, option), text)
    return given


def _setting(option: str, value: Any) -> str | None:
    """The value as the command line would have it, or None for the default."""
    if option in ("tables", "exclude", "exclude_columns", "mask", "unmask", "dedupe_key"):
        patterns = _patterns(value, option)
        return ",".join(patterns) if patterns else None
    if option == "unmanaged_publication":
        return "false" if value else None
    if option in ("allow_drops", "keys_only"):
        return "true" if value else None
    if option in ("retain_age", "segment_age", "compact_after", "dedupe_within", "stall_timeout"):
        return _arguments.age(value, option)
    if option in ("retain_size", "retain_local", "segment_size", "disk_limit"):
        return _arguments.size(value, option)
    if option in ("copy_workers", "chunk_size", "chunk_rate"):
        count = _arguments.whole_number(value, option)
        if option == "copy_workers" and not 1 <= count <= _MOST_COPY_WORKERS:
            raise InvalidArgument(f"copy_workers is {count}", f"Give 1 to {_MOST_COPY_WORKERS}.")
        return str(count)
    return _arguments.text(value, option)


def _debezium_pairs(settings: Mapping[str, str]) -> list[str]:
    if not isinstance(settings, Mapping):
        raise TypeError(f"debezium must be a dict, not {type(settings).__name__}")
    return [f"{_arguments.text(key, 'a key of debezium')}={_arguments.text(settings[key], key)}" for key in settings]


def _patterns(value: str | Sequence[str] | None, name: str) -> list[str]:
    if value is None:
        return []
    patterns = [value] if isinstance(value, str) else [_arguments.text(pattern, name) for pattern in value]
    if not patterns and name == "tables":
        raise InvalidArgument("tables is empty", "Name a table, or leave it out for every table.")
    return patterns
