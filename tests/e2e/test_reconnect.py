"""Servers and connections that go away and come back."""

import pytest

from tests.support.wait import wait_for

either_side = pytest.mark.parametrize("side", ["source", "target"])


@either_side
def test_server_restarts(ledger, source, side, request):
    ledger.start()
    ledger.catch_up()
    for crash in (False, True):
        source.run("INSERT INTO ledger SELECT generate_series(1, 5000)")
        request.getfixturevalue(side).restart(crash)
        source.run("INSERT INTO ledger VALUES (0)")
        ledger.wait_until_equal()
    ledger.catch_up()
    ledger.expect_equal()


def test_idle_target_that_lost_its_last_commits_gets_them_again(ledger, source, target):
    """No new change comes to reveal that the connection is dead."""
    target.admin("ALTER SYSTEM SET wal_writer_delay = '10s'")
    target.admin("SELECT pg_reload_conf()")
    ledger.start()
    ledger.catch_up()
    source.run("INSERT INTO ledger VALUES (2)")
    ledger.wait_until_equal()
    target.restart(crash=True)
    ledger.wait_until_equal()


@either_side
def test_terminated_backends(ledger, source, side, request):
    terminate = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'tailrace'"
    ledger.start()
    ledger.catch_up()
    for _ in range(2):
        source.run("INSERT INTO ledger SELECT generate_series(1, 5000)")
        assert request.getfixturevalue(side).admin(terminate)
        source.run("INSERT INTO ledger VALUES (0)")
        ledger.wait_until_equal()
    ledger.catch_up()
    ledger.expect_equal()


@either_side
def test_later_run_waits_for_a_server_that_is_away(ledger, source, tailrace, side, request):
    ledger.sync()
    source.run("INSERT INTO ledger VALUES (2)")

    def retrying():
        ledger.last.expect_running()
        parts = tailrace.status()["sources" if side == "source" else "sinks"]
        return any(part["state"] == "retrying" and part["error"] for part in parts)

    with request.getfixturevalue(side).server_down():
        ledger.start()
        wait_for(retrying, "the retries to show")
    ledger.catch_up()
    ledger.expect_equal()
