"""The source is not made to keep WAL or to wait."""

from tests.support.wait import wait_for

BUSY = "CREATE TABLE busy AS SELECT generate_series(1, 20000) AS n"


def test_slot_advances_when_only_other_tables_are_written(shop, source, new_source):
    elsewhere = new_source("elsewhere")
    shop.flags = ["--tables", "items"]
    shop.start()
    shop.catch_up()
    for database in (elsewhere, source):
        database.run(BUSY)
        source.wait_for_slot()

    # The position was recorded before it was confirmed, or the slot would now be ahead of the log.
    shop.last.kill()
    source.run("DELETE FROM items WHERE id = 1")
    shop.sync()
    shop.expect_equal("items")


def test_blocked_target_does_not_hold_the_slot_back(ledger, source, target):
    ledger.start()
    ledger.catch_up()
    target.session("blocker").run("BEGIN; LOCK TABLE ledger")
    for _ in range(3):
        source.run("INSERT INTO ledger SELECT n, repeat('x', 1000) FROM generate_series(1, 5000) n")
        source.wait_for_slot()
    assert target.session("blocker").run("SELECT count(*) FROM ledger") == ["1"]
    target.session("blocker").run("COMMIT")
    ledger.catch_up()
    ledger.expect_equal()


def test_fast_shutdown_is_not_blocked(shop, source, target, new_source):
    """The server waits for its last position to be confirmed, and here no timeout lets it off."""
    source.admin("ALTER ROLE app SET wal_sender_timeout = 0")
    elsewhere = new_source("elsewhere")
    shop.start()
    shop.catch_up()
    target.session("blocker").run("BEGIN; LOCK TABLE items")
    source.run("DELETE FROM items WHERE id = 1")
    elsewhere.run(BUSY)
    source.restart()
    target.session("blocker").run("COMMIT")
    shop.catch_up()
    shop.expect_equal()


def test_streaming_holds_no_lock_and_no_snapshot(shop, source):
    shop.start()
    shop.catch_up()
    source.run("SET lock_timeout = '30s'; BEGIN; LOCK TABLE items; COMMIT")
    held = "SELECT 1 FROM pg_stat_activity WHERE application_name = 'tailrace' AND backend_xmin IS NOT NULL"
    wait_for(lambda: not source.admin(held), "every snapshot to be released")
    assert source.admin("SELECT slot_name, xmin FROM pg_replication_slots") == ["tailrace_shop|NULL"]
