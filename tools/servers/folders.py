"""Where throw-away databases keep their files."""

from __future__ import annotations

import os
import shutil

_IN_MEMORY = "SERVERS_IN_MEMORY"
_MEMORY = "/dev/shm"
_LEAST_FREE_BYTES = 10 << 30


def in_memory() -> dict[str, str]:
    """Variables for a run that measures no disk. Making and dropping databases is much of a test's cost."""
    has_room = os.access(_MEMORY, os.W_OK) and shutil.disk_usage(_MEMORY).free >= _LEAST_FREE_BYTES
    return {_IN_MEMORY: os.environ.get(_IN_MEMORY, "1" if has_room else "0")}


def parent() -> str | None:
    """None for the usual temporary folder."""
    return _MEMORY if os.environ.get(_IN_MEMORY) == "1" else None
