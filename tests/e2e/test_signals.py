"""SIGINT and SIGTERM end a run cleanly, whatever it is doing."""

import signal

import pytest

from tests.support.wait import wait_for

either_signal = pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM], ids=lambda how: how.name)


@either_signal
def test_during_a_copy(pipeline, slow_copy, source, how):
    run = pipeline.start()
    slow_copy.wait_for_copy()
    run.stop(how)
    assert pipeline.differences(), "it finished the copy first"
    assert not run.messages("error"), run

    slow_copy.lift()
    source.run("DELETE FROM heavy WHERE id = 1")
    pipeline.sync()
    pipeline.expect_equal()


@either_signal
def test_during_the_stream(ledger, source, how):
    run = ledger.start()
    ledger.catch_up()
    source.run("INSERT INTO ledger SELECT generate_series(1, 20000)")
    run.stop(how)
    assert not run.messages("error"), run
    ledger.sync()
    ledger.expect_equal()


def test_once_that_is_interrupted_has_failed(pipeline, slow_copy):
    run = pipeline.start("--once")
    slow_copy.wait_for_copy()
    run.process.send_signal(signal.SIGINT)
    assert run.wait() == 1, run


def test_while_the_target_is_blocked(ledger, source, target):
    run = ledger.start()
    ledger.catch_up()
    target.session("blocker").run("BEGIN; LOCK TABLE ledger")
    source.run("INSERT INTO ledger VALUES (2)")
    wait_for(lambda: target.admin("SELECT 1 FROM pg_locks WHERE NOT granted"), "the sink to wait for the lock")
    run.stop()
    target.session("blocker").run("COMMIT")
    ledger.sync()
    ledger.expect_equal()


def test_while_the_source_is_away(shop, source, tailrace):
    run = shop.start()
    shop.catch_up()
    with source.server_down():
        wait_for(lambda: tailrace.status()["sources"][0]["state"] == "retrying", "the source to be missed")
        run.stop()
