"""pg_recvlogical, writing pgoutput's messages to a file."""

import subprocess
import tempfile
from pathlib import Path

from bench.meter import Meter, Usage
from bench.servers import Servers


class Recvlogical:
    """Makes its slot on construction."""

    def __init__(self, servers: Servers, *, binary: bool) -> None:
        self._servers = servers
        self._binary = binary
        self._slot = servers.new_name()
        servers.source_db.execute("SELECT pg_create_logical_replication_slot(%s, 'pgoutput')", [self._slot])

    def drain(self, end_lsn: str, expected_changes: int) -> Usage:
        """It syncs the file every ten seconds and at the end, where tailrace syncs every entry."""
        with tempfile.TemporaryDirectory(prefix="tailrace-bench-") as folder:
            file = Path(folder) / "changes"
            command = self._servers.tool(
                "pg_recvlogical",
                f"--dbname={self._servers.source.url()}",
                f"--slot={self._slot}",
                "--start",
                "--no-loop",
                f"--endpos={end_lsn}",
                f"--file={file}",
                "--option=proto_version=1",
                "--option=publication_names=peers",
                f"--option=binary={self._binary}",
            )
            meter = Meter(self._servers)
            with subprocess.Popen(command) as process:
                meter.track(process.pid)
                usage = meter.until(lambda: process.poll() is not None)
            if process.returncode != 0:
                raise RuntimeError(f"pg_recvlogical failed with status {process.returncode}")
            if (changes := self._count_changes(file.read_bytes())) != expected_changes:
                raise RuntimeError(f"pg_recvlogical wrote {changes:,} changes, not {expected_changes:,}")
        return usage

    def _count_changes(self, messages: bytes) -> int:
        """After the newline that ends a message, an insert or update opens with its kind, its table and 'N'."""
        tables = self._servers.source_db.execute("SELECT relid FROM pg_stat_user_tables")
        return sum(messages.count(kind + oid.to_bytes(4) + b"N") for (oid,) in tables for kind in (b"\nI", b"\nU"))
