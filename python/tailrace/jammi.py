"""Jammi's topic API with Jammi's defaults: `from tailrace import jammi` in place of `import jammi`."""

from __future__ import annotations

import os
from typing import Any

import pyarrow as pa

from tailrace import errors
from tailrace._database import Database

__all__ = ["Session", "connect", "errors"]


class Session(Database):
    def subscribe_collect(self, topic: str, **options: Any) -> pa.Table:
        """By default all that is there, without waiting. With `replay_only=False`, waits for `max_batches`."""
        defaults: dict[str, Any] = {"max_batches": None, "replay_only": True, "timeout": None}
        return super().subscribe_collect(topic, **(defaults | options))

    def close(self, release: bool = False) -> None:
        """Everything is let go of, whatever `release` says."""
        del release
        super().close()


def connect(target: str | os.PathLike[str]) -> Session:
    return Session(target)
