"""`tailrace move`: from one machine into a cluster, with no new copy."""

import json
import shutil

import pytest

from tailrace import connect
from tests.support.background import Background
from tests.support.compare import row_differences
from tests.support.program import Tailrace
from tests.support.served import Served
from tests.support.topics import CHANGES, change, ids, replay
from tests.support.wait import wait_for

SCHEMA = {"schema": json.dumps({"type": "record", "name": "r", "fields": []})}


def move(tailrace, cluster):
    return tailrace.run("move", "--cluster", cluster.url)


def test_everything_goes_on_where_it_was(tailrace, cluster, source, target, shop, ledger, receiver):
    source.run("CREATE TABLE still (id int PRIMARY KEY); INSERT INTO still VALUES (1)")
    file = cluster.file(
        sources={"shop": {"url": source.url(), "segment_age": "1s"}},
        views={"counted": "select count(*) as n from ledger"},
        sinks={
            "mirror": {"from": "shop", "url": target.url()},
            "hook": {"from": "shop", "url": f"{receiver.url}/hook", "tables": {"public.items": {}}},
        },
    )
    alone = Served(tailrace).start(file)
    wait_for(lambda: 10 in receiver.row_ids(), lambda: f"the copy:\n{alone.run}")
    alone.call("POST", "/subjects/first/versions", {"schema": '"int"'})
    assert alone.call("POST", "/subjects/second/versions", SCHEMA)["id"] == 2
    with connect(alone.url) as db:
        topic_id = db.register_topic("changes", CHANGES)
        for n in range(3):
            db.publish_topic("changes", change(n), idempotency_key=str(n))
        with db.subscribe("changes", group="mailer", from_offset=0) as mailer:
            next(mailer)
            mailer.commit()

    def write(session):
        session.run("INSERT INTO ledger VALUES (2); UPDATE items SET label = label || '.' WHERE id = 1")

    def equal():
        return not row_differences(source.reader(), target.reader(), ())

    wait_for(equal, lambda: f"the target's copy:\n{alone.run}")
    with Background(source, write, 0.02) as writer:
        wait_for(lambda: len(target.run("SELECT 1 FROM ledger")) > 3, "changes to be delivered")
        # A copy would write this row again, and the log has changes that the target lacks.
        written_by = target.run("SELECT xmin FROM still")
        tailrace.run("pause", "mirror").succeeds()
        held_at = len(receiver.row_ids())
        wait_for(lambda: len(receiver.row_ids()) > held_at + 5, "more changes")
        move(tailrace, cluster).fails("in use")
        alone.run.stop()
        with connect(tailrace.data) as db:
            before = replay(db, "ledger")

        assert "tailrace run FILE --cluster" in move(tailrace, cluster).succeeds().stderr
        move(tailrace, cluster).succeeds()
        tailrace.run("sync", source.url(), "--once").fails("worker", code=2)
        shutil.rmtree(tailrace.data / "moved")
        worker = Served(tailrace).start(file)
        assert {sink["name"]: sink["state"] for sink in tailrace.status()["sinks"]}["mirror"] == "paused"
        tailrace.run("resume", "mirror").succeeds()
        steps = writer.steps
        wait_for(lambda: writer.steps > steps + 5, "more writes")

    wait_for(equal, lambda: f"equal tables:\n{worker.run}")
    assert target.run("SELECT xmin FROM still") == written_by
    source.run("DELETE FROM items WHERE id = 2")
    wait_for(lambda: receiver.row_ids().count(2) == 2, lambda: f"the delete:\n{worker.run}")
    events = {event["id"]: event["value"]["op"] for request in receiver.accepted for event in request.events}
    assert list(events.values()) == ["r"] * 10 + ["u"] * writer.steps + ["d"]

    with connect(worker.url) as db:
        after = replay(db, "ledger")
        assert after.slice(0, len(before)).equals(before)
        assert after["_op"].to_pylist() == ["read"] + ["insert"] * writer.steps
        wait_for(lambda: db.sql("from counted").to_pylist() == [{"n": writer.steps + 1}], "the view")
        assert db.describe_topic("changes").id == topic_id
        assert db.publish_topic("changes", change(1), idempotency_key="1") == 1
        assert db.publish_topic("changes", change(3)) == 3
        with db.subscribe("changes", group="mailer", replay_only=True) as mailer:
            assert [n for batch in mailer for n in ids(batch)] == [1, 2, 3]
    assert worker.call("GET", "/schemas/ids/2") == SCHEMA
    assert "copying" not in worker.run.stderr, "the row store and the view's state were not kept"


def test_what_a_cluster_cannot_take_is_named_and_left(tailrace, cluster, kafka, source, shop, receiver, tmp_path):
    hook = [f"{receiver.url}/hook", "--dedupe-key", "label", "--dedupe-within", "1h"]
    tailrace.run("sync", source.url(), *hook, "--once", "--archive", str(tmp_path / "archive")).succeeds()
    move(tailrace, cluster).fails("archive", "dedupe")
    assert not kafka.topics(f"{cluster.name}.log.")
    assert not (tailrace.data / "cluster").exists()


def test_a_spool_is_not_left_behind(tailrace, cluster, ledger, source, slow_copy):
    run = ledger.start("--copy-workers", "1")
    slow_copy.wait_for_copy()
    source.run("INSERT INTO ledger VALUES (2)")
    source.wait_for_slot()
    run.kill()
    move(tailrace, cluster).fails("spool")


@pytest.fixture
def second(tmp_path):
    with Tailrace(tmp_path / "second") as program:
        yield program


def test_directories_join_unless_their_names_clash(tailrace, second, cluster, kafka, logged, source):
    for program in (tailrace, second):
        with connect(program.data) as db:
            db.register_topic("changes", CHANGES)
            db.publish_topic("changes", change(1 if program is tailrace else 2))
    logged.sync()
    source.run("UPDATE people SET bio = 'old'; DELETE FROM people WHERE id = 5")
    logged.sync()
    tailrace.run("erase", "people", "--where", "id = 5").succeeds()
    people = tailrace.run("tail", "people").succeeds().stdout

    # As if it had been killed just before the link, and then gone on alone.
    before = shutil.copytree(tailrace.data, tailrace.folder / "before")
    move(tailrace, cluster).succeeds()
    shutil.rmtree(tailrace.data)
    before.rename(tailrace.data)
    with connect(tailrace.data) as db:
        db.publish_topic("changes", change(3))
    move(tailrace, cluster).succeeds().warns("sync", "source shop")
    assert tailrace.run("tail", "people").succeeds().stdout == people

    move(second, cluster).fails("another topic changes")
    with connect(second.data) as db:
        assert ids(replay(db)) == [2]
        db.drop_topic("changes")
        db.register_topic("others", CHANGES)
    move(second, cluster).succeeds()
    assert [json.loads(line)["id"] for line in second.run("tail", "changes").succeeds().stdout.splitlines()] == [1, 3]
    assert "others" in tailrace.run("topics").succeeds().stdout
    wait_for(lambda: len(kafka.topics(f"{cluster.name}.log.")) == 3, "one Kafka topic for each log")


def test_views_go_on_at_a_worker_that_was_already_running(tailrace, cluster, source, target, ledger):
    file = cluster.file(
        sources={"shop": {"url": source.url()}},
        views={"counted": "select count(*) as n from ledger"},
        sinks={"counts": {"from": "counted", "url": target.url()}},
    )
    tailrace.run("run", file, "--once").succeeds()
    running = cluster.start()
    move(tailrace, cluster).succeeds()
    shutil.rmtree(tailrace.data)
    source.run("INSERT INTO ledger VALUES (2)")
    given_files = cluster.start(file)
    wait_for(lambda: target.run("SELECT n FROM counted") == ["2"], lambda: f"the view:\n{cluster}")
    assert "copying" not in running.run.stderr + given_files.run.stderr
