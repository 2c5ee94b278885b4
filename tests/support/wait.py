"""Waiting for a condition, with a deadline."""

import time
from collections.abc import Callable

# Generous, since it is only ever used up by a test that fails.
DEADLINE_SECONDS = 60.0


def wait_for[T](condition: Callable[[], T], what: str | Callable[[], str], seconds: float = DEADLINE_SECONDS) -> T:
    """Returns the first true value of `condition`. `what` names the thing awaited, for the failure."""
    deadline = time.monotonic() + seconds
    pause = 0.01
    while True:
        began = time.monotonic()
        if value := condition():
            return value
        now = time.monotonic()
        if now > deadline:
            raise AssertionError(f"waited {seconds:g} s in vain for {what() if callable(what) else what}")
        # A costly condition must not starve the program that is to make it true.
        time.sleep(max(pause, 2 * (now - began)))
        pause = min(pause * 1.5, 0.2)
