"""Old segments are freed, but none that a sink still needs."""

import pytest

from tests.support.pipeline import Pipeline
from tests.support.wait import wait_for

SMALL_SEGMENTS = ["--segment-size", "1MiB"]


def fill_segments(source):
    """Each transaction is more than a segment even when compressed, and is awaited so that it is an entry alone.

    A full segment is sealed only with the entry after it, so seven make at least four.
    """
    for _ in range(7):
        source.run("INSERT INTO ledger SELECT n, big() FROM generate_series(1, 400) n")
        source.wait_for_slot()


@pytest.mark.parametrize("limit", [["--retain-size", "2MiB"], ["--retain-age", "1s"]], ids=["size", "age"])
def test_delivered_segments_are_freed(ledger, source, tailrace, limit):
    ledger.start(*SMALL_SEGMENTS, *limit)
    ledger.catch_up()
    first = tailrace.segments()[0]
    fill_segments(source)
    wait_for(lambda: not first.exists() and len(tailrace.segments()) <= 3, lambda: f"fewer of {tailrace.segments()}")
    ledger.wait_until_equal()


def test_segments_are_kept_for_an_absent_sink(ledger, source, tailrace):
    ledger.flags = [*SMALL_SEGMENTS, "--retain-size", "2MiB", "--retain-age", "1s"]
    ledger.sync()
    capture = Pipeline(tailrace, source)
    capture.start(*ledger.flags)
    capture.catch_up()
    fill_segments(source)
    capture.last.stop()
    assert len(tailrace.segments()) >= 4
    first = tailrace.segments()[0]

    ledger.start()
    ledger.catch_up()
    ledger.expect_equal()
    wait_for(lambda: not first.exists(), "the segments to be freed once delivered")
