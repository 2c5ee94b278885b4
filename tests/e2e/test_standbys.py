"""Failing over to a standby, and decoding from one."""

import socket

import pytest

from tests.support.postgres import VERSIONS
from tests.support.standby import Standby, url_of_all
from tests.support.throttle import LOOPBACK
from tests.support.wait import wait_for


def test_promotion_with_a_failover_slot_is_followed_without_a_copy(ledger, source):
    with Standby(source) as standby:
        ledger.source_url = standby.url_of_both()
        run = ledger.start()
        ledger.catch_up()
        standby.wait_for_synced_slot()
        run.warns("synchronized_standby_slots is empty")
        standby.hold_back_streams()
        source.run("INSERT INTO ledger VALUES (2)")
        ledger.catch_up()
        source.run("INSERT INTO ledger SELECT generate_series(1, 1000)")
        with source.server_down():
            ledger.source = standby.promote()
            ledger.source.run("INSERT INTO ledger VALUES (3)")
            ledger.catch_up()
            ledger.expect_equal()
        assert run.stderr.count("copying 1 table") == 1

        # The former primary is back, takes writes, and comes first in the address.
        run.stop()
        source.run("INSERT INTO ledger VALUES (-1)")
        ledger.source.run("INSERT INTO ledger VALUES (4)")
        ledger.sync("--on-gap", "recopy")
        ledger.expect_equal()


def test_promotion_of_a_standby_that_lacks_logged_commits_is_a_gap(ledger, source):
    with Standby(source) as standby:
        ledger.source_url = standby.url_of_both()
        run = ledger.start()
        ledger.catch_up()
        standby.wait_for_synced_slot()
        standby.database.close()
        standby.server.stop()
        source.run("INSERT INTO ledger VALUES (2)")
        ledger.catch_up()
        with source.server_down():
            standby.server.start()
            ledger.source = standby.promote()
            run.fails("timeline", "synchronized_standby_slots", "--on-gap recopy")
            ledger.sync("--on-gap", "recopy")
            ledger.expect_equal()


@pytest.mark.parametrize("version", VERSIONS)
def test_promotion_without_a_copy_of_the_slot_is_a_gap(ledger, source, version):
    ledger.sync()
    with Standby(source, {"sync_replication_slots": "off"} if version >= 17 else {}) as standby:
        ledger.source_url = standby.url_of_both()
        source.run("INSERT INTO ledger VALUES (2)")
        standby.catch_up()
        with source.server_down():
            ledger.source = standby.promote()
            ledger.source.run("INSERT INTO ledger VALUES (3)")
            ledger.sync_fails("tailrace_shop", "failover", "--on-gap recopy")
            ledger.sync("--on-gap", "recopy")
            ledger.expect_equal()


def test_decoding_from_a_standby_and_on_through_its_promotion(ledger, source):
    def wait_with_a_busy_primary(condition, what):
        wait_for(lambda: source.admin("SELECT pg_log_standby_snapshot()") and source.mark() and condition(), what)

    source.run("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 100)")
    with Standby(source, {"sync_replication_slots": "off"}) as standby:
        ledger.source_url = standby.database.url()
        ledger.check().fails("standby", "CREATE PUBLICATION")
        source.run(ledger.check("--sql").stdout)
        standby.catch_up()

        first = ledger.start("--once")
        first.warns("pg_log_standby_snapshot")
        wait_with_a_busy_primary(lambda: not first.running, "the first copy")
        first.succeeds()
        source.run("INSERT INTO ledger VALUES (2); UPDATE items SET id = -id WHERE id < 10")
        standby.catch_up()
        ledger.sync()
        ledger.expect_equal()

        # A table that cannot be published from here must not hold up the others.
        run = ledger.start()
        ledger.catch_up()
        source.run("CREATE TABLE later (id int PRIMARY KEY)")
        run.warns("later")
        source.run("INSERT INTO ledger VALUES (3)")
        ledger.wait_until_equal("ledger")

        standby.catch_up()
        ledger.source = standby.promote()
        ledger.source.run("INSERT INTO ledger VALUES (4); INSERT INTO later VALUES (1)")
        ledger.wait_until_equal()
        run.stop()
        ledger.sync()
        ledger.expect_equal()


def test_host_that_does_not_answer_is_passed_over(ledger, source):
    with socket.create_server((LOOPBACK, 0)) as mute:
        address = source.url().replace(str(source.server.port), str(mute.getsockname()[1]))
        ledger.source_url = url_of_all(address, source.url()) + "?connect_timeout=1"
        ledger.sync()
    ledger.expect_equal()
