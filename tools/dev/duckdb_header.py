"""DuckDB's C header. conda-forge has the library without it, so it comes from DuckDB's source package on PyPI."""

from __future__ import annotations

import hashlib
import tarfile
import tempfile
from pathlib import Path
from typing import Mapping

from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.dev.process import DevError, run, say

# The version of libduckdb in environment.yml.
VERSION = "1.5.1"
_SHA256 = "272d6fb05020aee97351a3e39dd7664db6cd6ea863c810453f5b35f0962b6097"


def include_dir(env: Mapping[str, str]) -> Path:
    """The folder that holds duckdb.h, fetched now with the Python of `env` if need be."""
    header = cache_dir() / f"duckdb-{VERSION}" / "duckdb.h"
    with locked(header.parent / "lock", "fetching DuckDB's header"):
        if not header.exists():
            say("fetching DuckDB's header (first use only)")
            partial = header.with_suffix(".partial")
            partial.write_bytes(_fetch(env))
            partial.rename(header)
    return header.parent


def _fetch(env: Mapping[str, str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        download = ["python", "-m", "pip", "download", "--no-deps", "--no-binary", "duckdb", "--dest", folder]
        run([*download, f"duckdb=={VERSION}"], env, quiet=True)
        with tarfile.open(Path(folder) / f"duckdb-{VERSION}.tar.gz") as archive:
            member = archive.extractfile(f"duckdb-{VERSION}/external/duckdb/src/include/duckdb.h")
            text = member.read() if member else b""
    if hashlib.sha256(text).hexdigest() != _SHA256:
        raise DevError(f"the duckdb.h of DuckDB {VERSION} does not have the expected checksum")
    return text
