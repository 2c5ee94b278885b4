"""Frees pyarrow's readers and writers where that is safe.

Each lets go of the GIL as it is freed. Before Python 3.14, a daemon thread that does so while the interpreter shuts
down aborts the process.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from typing import Any, ClassVar

_LONGEST_WAIT_SECONDS = 5


class Held:
    """Keep it for as long as `stream` is in use."""

    _exiting: ClassVar[threading.Event] = threading.Event()
    _being_freed: ClassVar[set[int]] = set()
    _never_freed: ClassVar[list[Any]] = []

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def __del__(self) -> None:
        self._being_freed.add(id(self))
        if self._exiting.is_set():
            self._never_freed.append(self.stream)
        del self.stream
        self._being_freed.discard(id(self))

    @classmethod
    def stop_freeing(cls) -> None:
        cls._exiting.set()
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while cls._being_freed and time.monotonic() < deadline:
            time.sleep(0.001)


atexit.register(Held.stop_freeing)
os.register_at_fork(after_in_child=Held._being_freed.clear)
