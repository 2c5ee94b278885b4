"""Checks what callers pass, and turns it into what the native half takes."""

from __future__ import annotations

import operator
import os
import sys
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, Protocol, TypedDict
from urllib.parse import unquote

import pyarrow as pa

from tailrace._held import Held
from tailrace._store import DedupeOptions, SubscribeOptions
from tailrace.errors import InvalidArgument, OffsetOutOfRange, SchemaMismatch

_LARGEST = 2**63 - 1


class ArrowSchema(Protocol):
    def __arrow_c_schema__(self) -> object: ...


class ArrowStream(Protocol):
    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class ArrowArray(Protocol):
    def __arrow_c_array__(self, requested_schema: Any = None) -> tuple[object, object]: ...


class Dedupe(TypedDict):
    key: str | Sequence[str]
    within: str | timedelta


def data_directory(target: str | os.PathLike[str] | None) -> str:
    """An absolute path, so that a later chdir does not matter."""
    path = os.fsdecode(os.environ.get("TAILRACE_DATA") or "tailrace-data" if target is None else target)
    scheme, separator, rest = path.partition("://")
    if separator and scheme.lower() != "file":
        # The rest may hold a password.
        raise InvalidArgument(
            "only a data directory or a tailrace server can be opened", "Give a path, file:///path or http://host:port."
        )
    if separator:
        rest = rest.removeprefix("localhost") if rest.startswith("localhost/") else rest
        path = unquote(rest, errors="surrogateescape")
    if not path or "\0" in path:
        raise InvalidArgument("the data directory's path is empty, or holds a NUL", "Give one such as ./tailrace-data.")
    path = os.path.join(os.getcwd(), os.path.expanduser(path)) if not os.path.isabs(path) else path
    if os.path.exists(path) and not os.path.isdir(path):
        raise InvalidArgument(f"{path} is not a directory", "Give the data directory.")
    return path


def text(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InvalidArgument(f"{name} holds a lone surrogate", "Give valid Unicode.") from None
    return value


def optional_text(value: object, name: str) -> str | None:
    return None if value is None else text(value, name)


def whole_number(value: Any, name: str) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an int, not {type(value).__name__}")
    return min(operator.index(value), _LARGEST)


def batch_limit(max_batches: int | None) -> int | None:
    if max_batches is None:
        return None
    if whole_number(max_batches, "max_batches") < 0:
        raise InvalidArgument(f"max_batches {max_batches} is negative", "Give a count, or None for no limit.")
    return whole_number(max_batches, "max_batches")


def seconds(timeout: float | None) -> float | None:
    if timeout is None:
        return None
    if not timeout >= 0:
        raise InvalidArgument(f"timeout {timeout} is not a length of time", "Give seconds, or None to wait for ever.")
    return float(timeout)


def age(value: str | timedelta, name: str) -> str:
    return f"{int(value.total_seconds())}s" if isinstance(value, timedelta) else text(value, name)


def size(value: str | int, name: str) -> str:
    return value if isinstance(value, str) else f"{whole_number(value, name)}B"


def _dedupe_options(dedupe: Dedupe) -> DedupeOptions:
    if not isinstance(dedupe, Mapping):
        raise TypeError(f"dedupe must be a dict, not {type(dedupe).__name__}")
    if set(dedupe) != {"key", "within"}:
        raise InvalidArgument(
            "dedupe takes key and within, and nothing else", 'Give both, as in {"key": "order_id", "within": "24h"}.'
        )
    key = dedupe["key"]
    names = [key] if isinstance(key, str) or not isinstance(key, Sequence) else key
    return DedupeOptions([text(name, "dedupe's key") for name in names], age(dedupe["within"], "dedupe's within"))


def subscribe_options(
    predicate: str | None,
    from_offset: int | None,
    group: str | None,
    with_offsets: bool,
    replay_only: bool,
    dedupe: Dedupe | None,
) -> SubscribeOptions:
    offset = None if from_offset is None else whole_number(from_offset, "from_offset")
    if offset is not None and offset < 0:
        raise OffsetOutOfRange(
            f"from_offset {offset} is negative", "Offsets count from 0. Leave it out for only what is published later."
        )
    return SubscribeOptions(
        optional_text(predicate, "predicate"),
        offset,
        optional_text(group, "group"),
        bool(with_offsets),
        bool(replay_only),
        None if dedupe is None else _dedupe_options(dedupe),
    )


def schema_capsule(schema: ArrowSchema) -> object:
    if not hasattr(schema, "__arrow_c_schema__"):
        raise TypeError(f"schema must be a pyarrow or polars Schema, not {type(schema).__name__}")
    return schema.__arrow_c_schema__()


def stream_capsule(batch: Any) -> object:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(batch, pandas.DataFrame):
        batch = _from_pandas(batch, pandas)
    elif not hasattr(batch, "__arrow_c_stream__"):
        if not hasattr(batch, "__arrow_c_array__"):
            raise TypeError(
                f"batch must be a pyarrow Table or RecordBatch, or a pandas or polars DataFrame, "
                f"not {type(batch).__name__}"
            )
        batch = pa.record_batch(batch)
    if isinstance(batch, pa.RecordBatch):
        batch = pa.Table.from_batches([batch])
    if isinstance(batch, pa.Table):
        held = Held(batch.to_reader())
        return held.stream.__arrow_c_stream__()
    return batch.__arrow_c_stream__()


def _from_pandas(frame: Any, pandas: Any) -> pa.Table:
    # An index without a name only numbers the rows, and one that repeats a column adds nothing.
    named = [name for name in frame.index.names if name is not None]
    levels = [name for name in named if name not in frame.columns]
    for name in named:
        if name not in levels and not frame.index.get_level_values(name).equals(pandas.Index(frame[name])):
            raise SchemaMismatch(f"the index and the column named '{name}' differ", "Drop or rename one of them.")
    try:
        return pa.Table.from_pandas(frame.reset_index(level=levels) if levels else frame, preserve_index=False)
    except (pa.ArrowException, ValueError, OverflowError) as error:
        cause = "; ".join(map(str, error.args))
        raise SchemaMismatch(f"the DataFrame is not Arrow data: {cause}", "Give each column one type.") from error
