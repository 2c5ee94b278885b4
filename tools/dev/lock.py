"""Mutual exclusion between processes."""

from __future__ import annotations

import fcntl
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from tools.dev.process import say


@contextmanager
def locked(path: Path, purpose: str) -> Iterator[None]:
    """Holds a lock on `path`. The kernel releases it if the holder dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another process to finish {purpose}")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
