"""Frees pyarrow's readers where that is safe.

A reader lets go of the GIL as it is freed. Before Python 3.14, a daemon thread that does so while the interpreter shuts
down aborts the process.
"""

from __future__ import annotations

import atexit
import threading
import time
from typing import ClassVar

import pyarrow as pa

_LONGEST_WAIT_SECONDS = 5


class HeldReader:
    """Keep it for as long as `reader` is in use."""

    _exiting: ClassVar[threading.Event] = threading.Event()
    _being_freed: ClassVar[set[int]] = set()
    _never_freed: ClassVar[list[pa.RecordBatchReader]] = []

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self.reader = reader

    def __del__(self) -> None:
        self._being_freed.add(id(self))
        if self._exiting.is_set():
            self._never_freed.append(self.reader)
        del self.reader
        self._being_freed.discard(id(self))

    @classmethod
    def stop_freeing(cls) -> None:
        cls._exiting.set()
        deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
        while cls._being_freed and time.monotonic() < deadline:
            time.sleep(0.001)


atexit.register(HeldReader.stop_freeing)
