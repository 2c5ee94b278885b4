"""Schemas and rows as they travel: Arrow's IPC stream format."""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from tailrace._held import Held
from tailrace._http import ARROW, Reply, cut_short, error_from, not_tailrace
from tailrace.errors import InvalidArgument

_LARGEST_PUBLISH_MIB = 64
_END_MARKER = b"\xff\xff\xff\xff\0\0\0\0"


@dataclass
class _Capsule:
    """pyarrow takes a capsule only from the object that exports it."""

    capsule: object

    def __arrow_c_schema__(self) -> object:
        return self.capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if "recursion" in str(error).lower():
            raise InvalidArgument(
                "a column is nested more than 32 deep", "Flatten it, or store it as JSON text."
            ) from None
        raise InvalidArgument(
            f"cannot read the {what}: {error}",
            "Give each column one of Arrow's standard types, and check what makes the rows. Nothing was changed.",
        ) from error


def encode_schema(capsule: object) -> str:
    with _reading("schema"):
        return base64.b64encode(pa.schema(_Capsule(capsule)).serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))


def encode_rows(capsule: object) -> pa.Buffer:
    out = pa.BufferOutputStream()

    def check_room(more: int) -> None:
        if out.tell() + more > _LARGEST_PUBLISH_MIB << 20:
            raise InvalidArgument(
                f"a publish to a server is limited to {_LARGEST_PUBLISH_MIB} MiB",
                "Publish less at a time, or on the server's machine. Nothing was changed.",
            )

    with _reading("batch"):
        rows = Held(pa.RecordBatchReader.from_stream(_Capsule(capsule)))
        writer = Held(pa.ipc.new_stream(out, rows.stream.schema))
        with writer.stream:
            for batch in rows.stream:
                check_room(pa.ipc.get_record_batch_size(batch))
                writer.stream.write_batch(batch)
    check_room(0)
    return out.getvalue()


class ReceivedRows:
    """The batches of a reply. One that did not come whole is refused here, before any of its rows is seen."""

    def __init__(self, reply: Reply) -> None:
        if reply.headers.get_content_type() != ARROW:
            raise not_tailrace() if reply.is_whole else cut_short()
        self._body = reply.body
        self.cursor: str = reply.headers.get("Tailrace-Cursor", "")
        self.notes: list[str] = json.loads(reply.headers.get("Tailrace-Notes", "[]"))
        # A proxy may have ended the body properly, though the server did not.
        self._body.seek(max(self._body.seek(0, os.SEEK_END) - len(_END_MARKER), 0))
        is_whole = reply.is_whole and self._body.read() == _END_MARKER
        self._body.seek(0)
        with _decoding():
            self._held = Held(pa.ipc.open_stream(self._body))
        self.schema: pa.Schema = self._held.stream.schema
        if not is_whole:
            for _ in self:  # The last may hold the server's reason.
                pass
            raise cut_short()

    def __iter__(self) -> ReceivedRows:
        return self

    def __next__(self) -> tuple[pa.RecordBatch, Mapping[bytes, bytes]]:
        with _decoding():
            batch, metadata = self._held.stream.read_next_batch_with_custom_metadata()
        if metadata and b"tailrace.error" in metadata:
            raise error_from(metadata[b"tailrace.error"])
        return batch, metadata or {}


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowInvalid, OSError) as error:
        raise cut_short() from error
