"""Installs Postgres, one environment for each version. ./dev imports this, so it keeps to Python 3.8."""

from __future__ import annotations

import os
import stat
from pathlib import Path

from tools.dev import conda
from tools.dev.folders import cache_dir

OLDEST = 13
NEWEST = 18

_SYSTEM_CACHE = Path("/var/cache/tailrace")


def bin_dir(version: int) -> Path:
    if not OLDEST <= version <= NEWEST:
        raise ValueError(f"Postgres {version} is not between {OLDEST} and {NEWEST}")
    # Root runs the server as another user, who must be able to read it, and root's home is usually private.
    cache = _SYSTEM_CACHE if os.geteuid() == 0 and not open_to_all(cache_dir()) else cache_dir()
    umask = os.umask(0o022)
    try:
        return conda.environment(f"postgres{version}", [f"postgresql={version}"], cache) / "bin"
    finally:
        os.umask(umask)


def open_to_all(folder: Path) -> bool:
    """Whether any user can reach `folder`, once it exists."""
    return all(each.stat().st_mode & stat.S_IXOTH for each in (folder, *folder.parents) if each.exists())
