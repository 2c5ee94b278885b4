"""The stream that waits on disk during a long whole copy."""

import pytest

from tests.support.wait import wait_for


@pytest.fixture
def spooled(ledger, source, slow_copy, tailrace):
    """Leaves a killed sync whose slot is ahead of its log, and returns the spool's folder."""
    run = ledger.start("--copy-workers", "1")
    slow_copy.wait_for_copy()
    source.run("INSERT INTO ledger VALUES (2, 'only in the spool')")
    source.wait_for_slot()
    run.kill()
    slow_copy.lift()
    folder = tailrace.data / "sources" / "shop" / "spool"
    assert b"only in the spool" in (folder / "messages").read_bytes()
    return folder


def test_spool_outlives_a_kill_and_goes_once_it_is_in_the_log(ledger, spooled):
    with (spooled / "messages").open("ab") as messages:
        messages.write(b"a torn append")
    ledger.start()
    ledger.catch_up()
    ledger.expect_equal()
    wait_for(lambda: not list(spooled.iterdir()), "the spool to be discarded")


def test_damaged_spool_is_a_gap(ledger, spooled):
    messages = spooled / "messages"
    messages.write_bytes(messages.read_bytes().replace(b"only in the spool", b"only in the stool"))
    ledger.sync_fails("spool", "damaged", "--on-gap recopy")
    ledger.sync("--on-gap", "recopy")
    ledger.expect_equal()


def test_spool_that_cannot_be_written_only_holds_the_slot_back(ledger, source, slow_copy, tailrace):
    run = ledger.start("--copy-workers", "1", "--segment-size", "1MiB", file_limit=4_000_000)
    slow_copy.wait_for_copy()
    source.run("INSERT INTO ledger VALUES (2)")
    source.wait_for_slot()
    # Each transaction fits in a file of the log, but together they do not fit in the spool.
    for _ in range(5):
        source.run("INSERT INTO ledger SELECT n, repeat('x', 1000) FROM generate_series(1, 1000) n")
    run.warns("keeps its WAL", "messages")
    slow_copy.lift()
    ledger.catch_up()
    ledger.expect_equal()
