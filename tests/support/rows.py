"""Gets rows into and out of a topic through the program, as bytes."""

import io
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tests.support.program import DEFAULT_PROGRAM, Tailrace
from tests.support.wait import DEADLINE_SECONDS


def through_pipes(tailrace: Tailrace, *arguments: str, given: bytes = b"") -> bytes:
    """What a run that must succeed prints."""
    command = [os.environ.get("TAILRACE_BIN", str(DEFAULT_PROGRAM)), *arguments, "--data", str(tailrace.data)]
    done = subprocess.run(
        command, input=given, capture_output=True, env=tailrace.env, timeout=DEADLINE_SECONDS, check=False
    )
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def saved(tailrace: Tailrace, name: str, contents: bytes) -> str:
    path: Path = tailrace.folder / name
    path.write_bytes(contents)
    return str(path)


def publish_table(tailrace: Tailrace, topic: str, table: pa.Table, **parquet_options: object) -> None:
    file = io.BytesIO()
    pq.write_table(table, file, **parquet_options)
    through_pipes(tailrace, "publish", topic, "-", given=file.getvalue())


def printed(tailrace: Tailrace, topic: str, format_name: str, *flags: str) -> bytes:
    return through_pipes(tailrace, "tail", topic, "--from", "0", "--format", format_name, *flags)


def topic_table(tailrace: Tailrace, topic: str) -> pa.Table:
    return pq.ParquetFile(io.BytesIO(printed(tailrace, topic, "parquet"))).read()
