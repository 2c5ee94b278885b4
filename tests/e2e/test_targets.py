"""Several targets, or none."""

from contextlib import closing

from tests.support import postgres
from tests.support.pipeline import Pipeline
from tests.support.wait import wait_for

PICKY_ITEMS = "CREATE TABLE items (id int PRIMARY KEY, label text CONSTRAINT picky CHECK (label <> 'bad'))"


def sinks(tailrace):
    return {sink["name"]: sink for sink in tailrace.status()["sinks"]}


def test_failed_target_stops_alone_and_resumes(shop, source, target, tailrace, new_target):
    picky = new_target("picky")
    picky.run(PICKY_ITEMS)
    shop.targets.append(picky)
    shop.start()
    shop.catch_up()
    shop.expect_equal()

    source.run("INSERT INTO items (label) VALUES ('bad')")
    wait_for(lambda: sinks(tailrace)["picky"]["state"] == "failed", "the sink to fail")
    source.run("INSERT INTO items (label) VALUES ('later')")
    shop.catch_up([target])
    Pipeline(tailrace, source, target).expect_equal()
    failed = sinks(tailrace)["picky"]
    assert "items" in failed["error"]["message"]
    assert failed["error"]["remedy"]
    assert failed["lag_entries"] > 0

    shop.last.kill()
    picky.run("ALTER TABLE items DROP CONSTRAINT picky")
    shop.sync()
    shop.expect_equal()


def test_once_fails_if_any_target_does(shop, source, target, tailrace, new_target):
    picky = new_target("picky")
    picky.run(PICKY_ITEMS)
    shop.targets.append(picky)
    source.run("INSERT INTO items (label) VALUES ('bad')")
    shop.sync_fails("picky")
    Pipeline(tailrace, source, target).expect_equal()


def test_blocked_target_does_not_delay_another(shop, source, target, new_target):
    other = new_target("other")
    shop.targets.append(other)
    shop.start()
    shop.catch_up()
    target.session("blocker").run("BEGIN; LOCK TABLE items")
    source.run("DELETE FROM items")
    shop.catch_up([other])
    assert other.run("SELECT count(*) FROM items") == ["0"]
    target.session("blocker").run("COMMIT")
    shop.wait_until_equal()


def test_targets_whose_databases_share_a_name(shop, source, tailrace):
    with closing(postgres.new_target(source.server, "mirror")) as namesake:
        shop.targets.append(namesake)
        shop.sync()
        # Each keeps its own place, whatever the order of the arguments.
        shop.targets.reverse()
        source.run("DELETE FROM items WHERE id = 1")
        shop.sync()
        shop.expect_equal()
    assert sorted(sinks(tailrace)) == ["mirror", "mirror_2"]


def test_no_target_keeps_a_log_that_a_later_target_is_filled_from(ledger, source, tailrace):
    capture = Pipeline(tailrace, source)
    capture.sync()
    source.run("INSERT INTO ledger VALUES (2)")
    capture.sync()
    status = tailrace.status()
    assert status["sinks"] == []
    assert status["sources"][0]["log_end"] > 0

    ledger.sync()
    ledger.expect_equal()
