"""Sinks that come late, fall too far behind, or outlive their data directory."""

import shutil

import pytest

from tests.support.background import Background
from tests.support.pipeline import Pipeline
from tests.support.wait import wait_for

VERSIONS_OF_ROWS = (
    "SELECT xmin::text FROM items WHERE id > 0 UNION SELECT xmin::text FROM ledger WHERE n = 1 ORDER BY 1"
)


@pytest.fixture
def both_kinds(shop, ledger):
    """A pipeline, not yet run, with a keyed table `items` and a keyless one, `ledger`."""
    return ledger


def write_some(session):
    session.run("INSERT INTO ledger VALUES (2); INSERT INTO items (id) SELECT least(min(id), 0) - 1 FROM items")


def pause_until_detached(tailrace, source):
    def detached():
        source.run("INSERT INTO ledger SELECT 3, big() FROM generate_series(1, 100)")
        return "detached" in [sink["state"] for sink in tailrace.status()["sinks"]]

    tailrace.run("pause", "slow").succeeds()
    wait_for(detached, "the sink to be detached")


def test_late_sink_gets_a_copy_of_which_others_see_nothing(both_kinds, source, target, new_target, tailrace):
    both_kinds.sync()
    target.run("UPDATE items SET label = 'a copy would undo this' WHERE id = 1")
    before = target.run(VERSIONS_OF_ROWS)
    late = new_target("late")
    with Background(source, write_some, 0.002):
        pair = Pipeline(tailrace, source, target, late)
        run = pair.start("--chunk-size", "3")
        wait_for(lambda: "late: applying changes to 2 tables" in run.stderr, lambda: f"the copies:\n{run}")
    assert "public.items for late" in run.stderr
    pair.catch_up()
    assert not Pipeline(tailrace, source, late).differences()
    assert target.run(VERSIONS_OF_ROWS) == before
    pair.expect_equal("ledger")
    assert tailrace.run("tail", "items", "--where", "id = 2").succeeds().stdout.count("\n") == 1


def test_sink_past_the_disk_limit_is_detached_and_rejoins(both_kinds, source, target, new_target, tailrace):
    slow = new_target("slow")
    pair = Pipeline(tailrace, source, target, slow)
    run = pair.start("--disk-limit", "8MiB")
    pair.catch_up()
    pause_until_detached(tailrace, source)
    source.run("DELETE FROM items WHERE id < 5")
    run.warns("slow", "detached", "snapshot --sink slow")
    wait_for(lambda: tailrace.status()["disk_bytes"] < 8 << 20, "the log to be freed")
    pair.catch_up([target])
    assert slow.run("SELECT count(*) FROM items") == ["10"]

    run.stop()
    source.run("DELETE FROM ledger WHERE n = 3")
    pair.start("--disk-limit", "8MiB")
    pair.catch_up([target])
    tailrace.run("verify", "slow").fails("detached|paused")
    tailrace.run("snapshot", "--sink", "slow", "--wait").succeeds()
    pair.expect_equal()
    write_some(source)
    pair.wait_until_equal()


def test_with_ack_sinks_a_lost_data_directory_costs_no_copy(both_kinds, source, target, new_target, tailrace):
    behind = new_target("behind")
    pair = Pipeline(tailrace, source, target, behind)
    pair.flags = ["--ack", "sinks"]
    run = pair.start()
    pair.catch_up()
    source.wait_for_slot()
    before = [each.run(VERSIONS_OF_ROWS) for each in pair.targets]
    tailrace.run("pause", "behind").succeeds()
    with Background(source, write_some, 0.002):
        wait_for(lambda: int(target.run("SELECT count(*) FROM ledger")[0]) > 100, "one sink to get ahead")
        run.kill()
        shutil.rmtree(tailrace.data)
        pair.start()
        wait_for(lambda: int(behind.run("SELECT count(*) FROM ledger")[0]) > 300, "the other to pass it")
    pair.catch_up()
    pair.expect_equal()
    assert [each.run(VERSIONS_OF_ROWS) for each in pair.targets] == before
    source.wait_for_slot()


def test_a_detached_sink_does_not_spoil_the_others_recovery(both_kinds, source, target, new_target, tailrace):
    pair = Pipeline(tailrace, source, target, new_target("slow"))
    pair.flags = ["--ack", "sinks", "--disk-limit", "2MiB"]
    run = pair.start()
    pair.catch_up()
    before = target.run(VERSIONS_OF_ROWS)
    pause_until_detached(tailrace, source)
    source.wait_for_slot()
    run.kill()
    shutil.rmtree(tailrace.data)

    write_some(source)
    pair.start()
    pair.catch_up([target])
    assert target.run(VERSIONS_OF_ROWS) == before
    tailrace.run("snapshot", "--sink", "slow", "--wait").succeeds()
    pair.expect_equal()


def test_after_a_lost_data_directory_a_sink_rejoins_when_asked(both_kinds, source, target, tailrace):
    both_kinds.sync()
    shutil.rmtree(tailrace.data)
    source.run("DELETE FROM items WHERE id = 1; DELETE FROM ledger")
    both_kinds.sync_fails("another data directory", "pg_drop_replication_slot")
    source.drop_slots()
    both_kinds.sync_fails("snapshot --sink mirror")
    assert target.run("SELECT count(*) FROM items") == ["10"]
    tailrace.run("snapshot", "--sink", "mirror").succeeds()
    both_kinds.expect_equal()
    write_some(source)
    both_kinds.sync()
    both_kinds.expect_equal()
