"""What sources, sinks, row stores and views do when another worker takes them over."""

import shutil

import pytest
from pyarrow import fs

from tests.support.shaped import LARGE
from tests.support.throttle import Throttle
from tests.support.views import Views
from tests.support.wait import wait_for

SMALL_LOG = {"segment_size": "1MiB", "retention": {"size": "1MiB"}}
QUERIES = {
    "totals": "select tenant, sum(total) total from orders group by tenant",
    "statuses": "select status from orders",
    "priced": "select c.id, c.status, t.rate from changes('orders') c join lookup(rates) t using (tenant)",
}


@pytest.fixture
def piped(tailrace, source, orders):
    """Orders with large notes, and a place for copies of the state, as a cluster's workers have."""
    source.run(f"UPDATE orders SET note = {LARGE}")
    source.run("CREATE TABLE rates (tenant int PRIMARY KEY, rate int); INSERT INTO rates VALUES (0, 1), (1, 1)")
    tailrace.data.mkdir()
    copy_state_to(tailrace, tailrace.folder / "copies")
    yield Views(tailrace, source)
    for run in tailrace.runs:
        run.kill()


def copy_state_to(tailrace, address):
    (tailrace.data / "state-copy").write_text(str(address))


def store_of(tailrace, path):
    return tailrace.data / "sources" / path


def events_of(receiver, table):
    events = (event for request in receiver.accepted for event in request.events)
    return [event["value"] for event in events if event["topic"].endswith(f".{table}")]


def expect_whole_update(piped, source, receiver, *said):
    """An update that leaves the note alone is the one new event, and has that note."""
    seen = len(events_of(receiver, "orders"))
    source.run("UPDATE orders SET status = 'last' WHERE id = 2")
    run = piped.once().succeeds()
    [event] = events_of(receiver, "orders")[seen:]
    assert [event["after"]["note"]] == source.run("SELECT note FROM orders WHERE id = 2")
    assert all(words in run.output for words in said)
    assert "copying" not in run.output


def outgrow_retention(piped, source):
    for _ in range(2):
        source.run("INSERT INTO ballast SELECT big(20000) FROM generate_series(1, 3)")
        piped.once().succeeds()


@pytest.mark.parametrize("fate", ["lost", "damaged copy"])
def test_a_row_store_is_rebuilt_from_a_whole_log(piped, source, receiver, tailrace, fate):
    piped.sinks["hook"] = {"url": receiver.url, "from": "shop"}
    run = piped.start()
    record = store_of(tailrace, "shop/rows-copy")
    wait_for(lambda: source.run("UPDATE rates SET rate = 1") or record.exists(), "a copy")
    run.stop()
    source.run(f"UPDATE orders SET note = {LARGE}; DELETE FROM orders WHERE id = 6")
    piped.once().succeeds()
    shutil.rmtree(store_of(tailrace, "shop/rows"))
    if fate == "lost":
        record.unlink()
    else:
        largest = max(tailrace.folder.glob("copies/*/*"), key=lambda path: path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[::-1])
    expect_whole_update(piped, source, receiver, "rebuilding the row store", "is damaged" * (fate != "lost"))


def test_a_row_store_is_restored_from_s3_and_the_log_is_kept_for_it(piped, source, receiver, tailrace, s3, bucket):
    def objects():
        return {
            each.base_name for each in s3.files.get_file_info(fs.FileSelector(bucket, recursive=True)) if each.is_file
        }

    def keep_changing_until(condition, what):
        wait_for(lambda: source.run("UPDATE rates SET rate = rate + 1") or condition(), what)

    source.run("CREATE TABLE ballast (body text); ALTER TABLE ballast REPLICA IDENTITY FULL")
    piped.sinks["hook"] = {"url": receiver.url, "from": "shop", "tables": ["orders"]}
    piped.settings = SMALL_LOG
    copy_state_to(tailrace, "")
    piped.once().succeeds()
    outgrow_retention(piped, source)

    copy_state_to(tailrace, s3.address(f"{bucket}/state") + "&interval=0s")
    run = piped.start()
    keep_changing_until(store_of(tailrace, "shop/rows-copy").exists, "a copy")
    first = objects()
    keep_changing_until(lambda: first - objects(), "old objects to go")
    assert first & objects(), "files that are there are not sent again"
    run.stop()

    copy_state_to(tailrace, s3.address(f"{bucket}/state") + "&interval=1h")
    source.run(f"UPDATE orders SET note = {LARGE}")
    outgrow_retention(piped, source)
    assert int(tailrace.segments()[0].stem) > 0
    shutil.rmtree(store_of(tailrace, "shop/rows"))
    expect_whole_update(piped, source, receiver, "restored rows from s3://")

    tailrace.run("drop", "shop", "--yes").succeeds()
    assert not objects()


@pytest.mark.parametrize("left", ["nothing", "a copy", "old state", "state of other views"])
def test_views_go_on_without_a_repeat(piped, source, target, receiver, tailrace, left):
    def change(rate):
        source.run(f"UPDATE rates SET rate = {rate}")
        source.run(f"UPDATE orders SET total = total + 1, status = 's{rate}' WHERE id = 1")

    state, earlier = store_of(tailrace, "views/state"), tailrace.folder / "earlier"
    piped.views = dict(QUERIES)
    piped.send(target)
    piped.sinks["hook"] = {"url": receiver.url, "from": list(QUERIES)}
    piped.once().succeeds()
    shutil.copytree(state, earlier)
    if left == "state of other views":
        piped.views["totals"] = QUERIES["totals"].replace(" from", ", count(*) n from")
    change(2)
    piped.once().succeeds()

    # What follows is published after the last save.
    record = store_of(tailrace, "views/state-copy")
    record.unlink(missing_ok=True)
    run = piped.start()
    wait_for(record.exists, "a copy")
    change(3)
    source.run("UPDATE rates SET rate = 4")
    wait_for(lambda: len(events_of(receiver, "priced")) == 8, "the events")
    run.kill()
    seen = {view: len(events_of(receiver, view)) for view in QUERIES}

    shutil.rmtree(state)
    if left != "a copy":
        record.unlink()
    if "state" in left:
        shutil.copytree(earlier, state)
    source.run("UPDATE orders SET total = total + 1, status = 's4' WHERE id = 2")
    change(5)
    run = piped.once().succeeds()

    assert ("rebuilding their state" in run.output) == (left in {"nothing", "state of other views"})
    assert ("restored state" in run.output) == (left == "a copy")
    assert "copying" not in run.output
    priced = target.run("SELECT status, rate FROM priced WHERE status <> 'new' ORDER BY 1")
    assert priced == ["s2|2", "s3|3", "s4|4", "s5|5"]
    assert target.run("SELECT count(*) FROM priced") == ["10"]
    totals = source.run("SELECT tenant, sum(total) FROM orders GROUP BY 1 ORDER BY 1")
    assert target.run("SELECT tenant, total FROM totals ORDER BY 1") == totals
    assert sorted(target.run("SELECT status FROM statuses")) == sorted(source.run("SELECT status FROM orders"))
    for view in QUERIES:
        assert "r" not in {event["op"] for event in events_of(receiver, view)[seen[view] :]}


def test_views_without_a_copy_or_a_whole_log_read_their_tables_again(piped, source, target, tailrace):
    source.run("CREATE TABLE ballast (body text); ALTER TABLE ballast REPLICA IDENTITY FULL")
    piped.views, piped.settings = dict(QUERIES), SMALL_LOG
    piped.send(target)
    copy_state_to(tailrace, "")
    piped.once().succeeds()
    outgrow_retention(piped, source)
    copy_state_to(tailrace, tailrace.folder / "copies")
    source.run("UPDATE orders SET status = 'paid' WHERE id = 1")
    piped.once().succeeds()
    shutil.rmtree(store_of(tailrace, "views/state"))
    store_of(tailrace, "views/state-copy").unlink(missing_ok=True)

    source.run("UPDATE orders SET status = 'sent', total = 100 WHERE id = 1")
    run = piped.once().succeeds()
    assert "for the views" in run.output
    assert "views: copying" not in run.output
    assert target.run("SELECT status FROM priced ORDER BY 1") == ["new"] * 6 + ["paid", "sent"]
    totals = source.run("SELECT tenant, sum(total) FROM orders GROUP BY 1 ORDER BY 1")
    assert target.run("SELECT tenant, total FROM totals ORDER BY 1") == totals


def test_what_cannot_move_is_refused(cluster, source, tailrace, closed_port):
    sources = {
        "shop": {"url": source.url(), "compact_after": "1d"},
        "local": {"url": "sqlite:app.db"},
        "wide": {"url": f"cassandra://127.0.0.1:{closed_port}/wide?agents=1"},
    }
    sinks = {"duck": {"url": "out.duckdb", "from": "shop"}, "lake": {"url": "iceberg:lake", "from": "shop"}}
    cluster.start()
    run = cluster.run("check", cluster.file(sources=sources, sinks=sinks))
    run.fails("cannot be compacted", "SQLite file is safe", "cell store", "DuckDB file belongs").warns("shared disk")


@pytest.mark.parametrize("mysql_kind", ["mysql"])
def test_work_is_taken_from_a_frozen_worker(
    cluster, kafka, source, orders, target, new_source, new_target, mysql_source, mysql_target
):
    """It hangs with a slot, in a copy, and in a transaction at each target."""
    bulk, bulk_target, by_triggers = new_source("bulk"), new_target("bulk_mirror"), new_target("by_triggers")
    bulk.run("CREATE TABLE heavy (id int PRIMARY KEY, body text)")
    bulk.run("INSERT INTO heavy SELECT n, repeat('x', 10000) FROM generate_series(1, 2000) n")
    source.run(f"UPDATE orders SET note = {LARGE}")
    mysql_source.run("CREATE TABLE orders (id int PRIMARY KEY, status text); INSERT INTO orders VALUES (1, 'new')")
    mirrors = [(source, target), (source, by_triggers), (mysql_source, mysql_target)]

    def set_status(status):
        for database in (source, mysql_source):
            database.run(f"UPDATE orders SET status = '{status}' WHERE id = 1")

    def wait_for_status(status):
        def has_it(mirror):
            return "orders" in {name for _, name in mirror.reader().tables()} and mirror.run(
                "SELECT status FROM orders WHERE id = 1"
            ) == [status]

        wait_for(lambda: all(has_it(mirror) for _, mirror in mirrors), lambda: f"{status} at each target\n{cluster}")

    def sent(table):
        return kafka.read(f"{kafka.prefix}.{table}")

    def wait_for_events(count):
        wait_for(lambda: min(len(sent("orders")), len(sent("log"))) >= count, lambda: f"{count} events\n{cluster}")

    with Throttle(bulk.url()) as throttle:
        file = cluster.file(
            sources={
                "shop": {"url": source.url(), "tables": ["orders"]},
                "triggered": {"url": source.url(), "tables": ["orders"], "capture": "triggers"},
                "binlog": {"url": mysql_source.url()},
                "bulk": {"url": throttle.url},
            },
            views={"log": "select id, status from changes('shop.public.orders')"},
            sinks={
                "mirror": {"url": target.url(), "from": "shop"},
                "by_triggers": {"url": by_triggers.url(), "from": "triggered"},
                "to_mysql": {"url": mysql_target.url(), "from": "binlog"},
                "bulk_mirror": {"url": bulk_target.url(), "from": "bulk"},
                "events": {"url": kafka.url(), "from": ["shop", "log"], "topic": kafka.prefix + ".{table}"},
            },
        )
        old = cluster.start(file)
        wait_for_status("new")
        wait_for_events(6)
        throttle.wait_for_copy()

        for _, mirror in mirrors:
            mirror.session("in the way").run("BEGIN; SELECT id FROM orders FOR UPDATE")
        set_status("held")
        blocked = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
        waiting = "SELECT trx_id FROM information_schema.innodb_trx WHERE trx_state = 'LOCK WAIT'"
        wait_for(lambda: len(target.admin(blocked)) == 2 and mysql_target.run(waiting), "the sinks to be held up")
        old.freeze()
        for _, mirror in mirrors:
            mirror.session("in the way").run("ROLLBACK")
        backends = "SELECT pid FROM pg_stat_activity WHERE application_name = 'tailrace'"
        frozen = {database: set(database.admin(backends)) for database in (source, target)}
        throttle.lift()

        cluster.start()
        set_status("moved")
        wait_for_status("moved")
        wait_for_events(8)
        counted = "SELECT count(*) FROM heavy"
        wait_for(lambda: bulk_target.reader().tables().get(("public", "heavy")), lambda: f"the table\n{cluster}")
        wait_for(lambda: bulk_target.run(counted) == ["2000"], lambda: f"the copy\n{cluster}")
        assert all(pids and not pids & set(database.admin(backends)) for database, pids in frozen.items())

        old.thaw()
        set_status("thawed")
        wait_for_status("thawed")
        wait_for_events(9)

    statuses = ["new"] * 6 + ["held", "moved", "thawed"]
    for table in ("orders", "log"):
        assert sorted(record.value["after"]["status"] for record in sent(table)) == sorted(statuses)
    assert {len(record.value["after"]["note"]) for record in sent("orders")} == {12800}
    # A warning may quote a library's "error: ".
    assert not any("\nerror: " in worker.run.stderr for worker in cluster.workers.values()), cluster
