"""Streams that stand still without an error."""

import pytest

from tests.support.postgres import VERSIONS
from tests.support.stalling_relay import StallingRelay
from tests.support.wait import wait_for

SENDER = "SELECT active_pid FROM pg_replication_slots WHERE slot_name = 'tailrace_shop'"


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize(("how", "words"), [("silent", "stopped answering"), ("standing still", "does not read")])
def test_stalled_stream_is_restarted(ledger, source, how, words):
    with StallingRelay(source.url()) as relay:
        ledger.source_url = relay.url
        run = ledger.start("--stall-timeout", "1s")
        ledger.catch_up()
        source.run("CREATE SEQUENCE unpublished")
        source.wait_for_slot()
        relay.stall(how)
        source.run("INSERT INTO ledger VALUES (2)")
        run.warns("stalled", words)
        ledger.catch_up()
        ledger.expect_equal()


def test_stream_that_waits_for_a_standby_is_explained_and_left_alone(ledger, source):
    def set_awaited(slots):
        source.admin(f"ALTER SYSTEM SET synchronized_standby_slots = '{slots}'")
        source.admin("SELECT pg_reload_conf()")

    run = ledger.start("--stall-timeout", "1s")
    ledger.catch_up()
    source.admin("SELECT pg_create_physical_replication_slot('away', true)")
    set_awaited("away")
    run.warns("held back", "away")
    sender = source.admin(SENDER)
    source.run("INSERT INTO ledger VALUES (2)")
    (began,) = source.admin("SELECT now()")
    answered = f"SELECT reply_time > timestamptz '{began}' + '2.5 s' FROM pg_stat_replication"
    wait_for(lambda: source.admin(answered) == ["t"], "the timeout to be long past")
    assert ledger.differences()
    assert source.admin(SENDER) == sender
    set_awaited("")
    ledger.wait_until_equal()
