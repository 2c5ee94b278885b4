"""What is done through one worker of a cluster holds at every other."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tailrace import connect
from tailrace.errors import GroupTakenOver, InvalidArgument, NotFound
from tests.support.topics import CHANGES, change, ids, replay
from tests.support.wait import DEADLINE_SECONDS, wait_for

# In a process of its own, since one that has opened a worker's directory stays in that cluster.
ON_A_WORKERS_DIRECTORY = """
import os, sys, tailrace
db = tailrace.connect(sys.argv[1])
print(db.sql("select count(*) as n from changes")["n"][0], flush=True)
try:
    db.start_sync("postgres://nobody@127.0.0.1:1/none")
except tailrace.InvalidArgument as error:
    print(error, flush=True)
if os.fork() == 0:
    try:
        db.list_topics()
    except tailrace.InvalidArgument as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""


def record(*fields):
    return {
        "schema": json.dumps({"type": "record", "name": "r", "fields": [{"name": f, "type": "int"} for f in fields]})
    }


def check_topics(one, other, kafka, cluster):
    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(lambda db: db.register_topic("changes", CHANGES), (one, other)))) == 1
        offsets = list(pool.map(lambda n: (one, other)[n % 2].publish_topic("changes", change(n)), range(4)))
    assert sorted(offsets) == [0, 1, 2, 3]
    assert one.publish_topic("changes", change(4), idempotency_key="four") == 4
    assert ids(replay(other)) == [*(offsets.index(offset) for offset in range(4)), 4]
    assert other.publish_topic("changes", change(4), idempotency_key="four") == 4
    assert other.sql("select sum(id)::int as total from changes").to_pylist() == [{"total": 10}]
    assert len(kafka.topics(f"{cluster.name}.log.changes.")) == 1


def check_groups(one, other):
    with one.subscribe("changes", group="mailer", from_offset=3, timeout=DEADLINE_SECONDS) as old:
        next(old)
        assert ids(next(old)) == [4]
        assert other.describe_topic("changes").groups == {"mailer": 4}
        with other.subscribe("changes", group="mailer", timeout=DEADLINE_SECONDS) as new:
            assert ids(next(new)) == [4]
            with pytest.raises(GroupTakenOver):
                old.commit()
            one.publish_topic("changes", change(5, 5))
            assert ids(next(new)) == [5, 5]
    assert one.describe_topic("changes").groups == {"mailer": 5}
    once = {"key": "id", "within": "1h"}
    assert ids(replay(one, from_offset=5, dedupe=once)) == [5]
    with pytest.raises(InvalidArgument, match="cluster"):
        one.subscribe("changes", group="mailer", dedupe=once)
    one.drop_group("changes", "mailer")
    assert other.describe_topic("changes").groups == {}


def check_registry(workers):
    def register(n):
        return workers[n % 2].call("POST", f"/subjects/s{n}/versions", record(f"f{n}"))["id"]

    with ThreadPoolExecutor() as pool:
        given = list(pool.map(register, range(6)))
    assert sorted(given) == [1, 2, 3, 4, 5, 6]
    for n, schema_id in enumerate(given):
        assert workers[1 - n % 2].call("GET", f"/schemas/ids/{schema_id}") == record(f"f{n}")
    assert workers[1].ask("POST", "/subjects/s0/versions", record("f0", "more")).status_code == 409
    workers[0].call("PUT", "/config/s0", {"compatibility": "NONE"})
    assert workers[1].call("POST", "/subjects/s0/versions", record("f0", "more"))["id"] == 7


def test_any_worker_answers_for_all(cluster, kafka, source, shop):
    workers = [cluster.start(cluster.file(sources={"shop": {"url": source.url()}})), cluster.start()]
    with connect(workers[0].url) as one, connect(workers[1].url) as other:
        check_topics(one, other, kafka, cluster)
        check_groups(one, other)
        check_registry(workers)

        wait_for(lambda: "shop.public.items" in other.list_topics(), lambda: f"the table:\n{cluster}")
        source.run("UPDATE items SET label = 'new' WHERE id = 3")
        wait_for(lambda: "new" in replay(other, "items")["label"].to_pylist(), lambda: f"the update:\n{cluster}")
        for db in (one, other):
            assert db.sql("select id from items where label = 'new'").to_pylist() == [{"id": 3}]
            assert sorted(ids(db.changes("items", since="start").read_all())) == list(range(1, 11))
        with one.subscribe("items", group="audit", from_offset=0, replay_only=True) as audit:
            assert "new" in [label for batch in audit for label in batch["label"].to_pylist()]
        with other.subscribe("items", group="audit", from_offset=0, replay_only=True) as audit:
            assert not list(audit)

        script = [sys.executable, "-c", ON_A_WORKERS_DIRECTORY, str(workers[1].tailrace.data)]
        said = subprocess.run(script, capture_output=True, text=True, check=True, timeout=DEADLINE_SECONDS).stdout
        assert said.startswith("7\n")
        assert "cluster's worker" in said
        assert "http://" in said
        cluster.run("erase", "changes", "--where", "id = 1").fails("cluster", code=2)

        with other.subscribe("changes", timeout=DEADLINE_SECONDS) as waiting:
            one.drop_topic("changes")
            with pytest.raises(NotFound):
                next(waiting)
        assert other.list_topics() == ["shop.public.items"]
        wait_for(lambda: not kafka.topics(f"{cluster.name}.log.changes."), "the log's Kafka topic to go")


def test_a_webhooks_checkpoint_follows_it_and_its_old_owner_cannot_move_it(cluster, source, shop, receiver):
    def events():
        """Without those of the marks, which are logical messages."""
        return [event for request in receiver.accepted for event in request.events if event["topic"].endswith("items")]

    def row_ids():
        return [event["key"]["id"] for event in events()]

    def delivered(row):
        wait_for(lambda: row in row_ids(), lambda: f"row {row}:\n{cluster}")
        mark = source.mark()

        def is_committed():
            status = cluster.status()
            return source.has_reached(status["sources"][0]["position"], mark) and status["sinks"][0]["lag_entries"] == 0

        wait_for(is_committed, lambda: f"the checkpoint:\n{cluster}")

    sinks = {"hook": {"from": "shop", "url": f"{receiver.url}/hook"}}
    old = cluster.start(cluster.file(sources={"shop": {"url": source.url()}}, sinks=sinks))
    delivered(10)

    def freeze_at_row_11():
        """Between sending it and hearing that it was taken. The mark's own batch may come first."""
        if 11 in row_ids():
            receiver.usual = 204
            old.freeze()
        return str(old.frozen)

    receiver.usual = (204, {"Frozen": freeze_at_row_11})
    source.run("INSERT INTO items VALUES (11)")
    wait_for(lambda: old.frozen, lambda: f"row 11:\n{cluster}")
    new = cluster.start()
    source.run("INSERT INTO items VALUES (12)")
    delivered(12)
    new.stop()
    old.thaw()
    source.run("INSERT INTO items VALUES (13)")
    delivered(13)

    assert row_ids() == [*range(1, 12), 11, 12, 13]
    assert len({event["id"] for event in events()}) == 13
