"""A pipeline inside the process."""

import signal
from datetime import timedelta

import pytest

import tailrace
from tests.support.syntax import commands
from tests.support.topics import CHANGES, ids, replay
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tests.support.webhook import receiving
from tools.servers.postgres import PASSWORD

pytestmark = pytest.mark.local


def test_sync_once_copies(shop, source, target, db):
    db.sync(source.url(), target.url(), tables=["items"], once=True)
    shop.expect_equal()
    assert db.list_topics() == ["shop.public.items"]
    assert db.describe_topic("public.items").key == ["id"]
    for call in (lambda: db.register_topic("items", schema=CHANGES), lambda: db.drop_topic("items")):
        with pytest.raises(tailrace.InvalidArgument, match=r"captured table shop\.public\.items"):
            call()


def test_each_flag_of_the_command_is_a_keyword():
    flags = {name[2:].replace("-", "_") for name in commands()["sync"].flags if name.startswith("--")}
    of_the_process = {"data", "log_format", "listen", "token_file", "read_token_file", "tls_cert", "tls_key"}
    assert flags - of_the_process - {"help"} == tailrace.SyncOptions.__optional_keys__


def test_columns_are_concealed_and_events_are_shaped(source, db):
    source.run("CREATE TABLE people (id int PRIMARY KEY, email text, pin int, owed numeric(5,2))")
    source.run("INSERT INTO people VALUES (1, 'a@example.com', 1234, 1.28)")
    with receiving() as receiver:
        db.sync(
            source.url(),
            receiver.url,
            once=True,
            mask=["people.email"],
            exclude_columns="people.pin",
            stall_timeout=timedelta(minutes=2),
            secret="whsec_" + "A" * 32,
            debezium={"decimal.handling.mode": "string"},
        )
    ((event,),) = [request.verified("whsec_" + "A" * 32)["data"] for request in receiver.accepted]
    assert event["value"]["after"] == {"id": 1, "email": "***", "owed": "1.28"}


@pytest.mark.usefixtures("shop")
def test_duckdb_is_written_only_while_the_caller_waits(source, warehouse, db):
    for scheme in ("", "duckdb:", "duckdb://"):
        with pytest.raises(tailrace.InvalidArgument, match="background"):
            db.start_sync(source.url(), scheme + warehouse.url())
    db.sync(source.url(), warehouse.url(), once=True)
    assert warehouse.run("SELECT count(*) FROM public.items") == ["10"]


@pytest.mark.usefixtures("shop")
def test_a_group_follows_a_running_pipeline(source, db):
    with db.start_sync(source.url()) as running:
        wait_for(lambda: running.streaming, "the copy")
        db.subscribe("items", group="mailer").close()
        source.run("INSERT INTO items VALUES (11, 'new')")
        batch = next(db.subscribe("shop.public.items", group="mailer", timeout=DEADLINE_SECONDS))
        assert (ids(batch), batch["_op"].to_pylist()) == ([11], ["insert"])
        assert ids(db.sql("select max(id) id from items")) == [11]
        assert not running.wait(0)
    assert running.wait(0)


@pytest.mark.usefixtures("shop")
def test_a_group_notices_a_source_that_was_dropped_and_synced_again(source, db, tailrace):
    db.sync(source.url(), once=True)
    db.subscribe("items", group="mailer").close()
    tailrace.run("drop", "shop", "--yes").succeeds()
    db.sync(source.url(), once=True)
    with pytest.raises(ValueError, match="made again"):
        db.subscribe("items", group="mailer")


def test_a_refusal_is_raised_with_its_fix(source, db, capfd):
    source.run("CREATE TABLE keyless (n int)")
    with pytest.raises(tailrace.BackendError, match=r"(?s)keyless.*fix:") as refusal:
        db.sync(source.url(), once=True)
    assert PASSWORD not in str(refusal.value) + capfd.readouterr().err
    with pytest.raises(TypeError, match="no option 'table'"):
        db.sync(source.url(), table="keyless")


@pytest.mark.usefixtures("shop")
def test_ctrl_c_stops_it(source, db, start_python):
    process = start_python("db.sync(sys.argv[2])", source.url())
    wait_for(db.list_topics, "the sync to start")
    process.send_signal(signal.SIGINT)
    assert process.communicate(timeout=DEADLINE_SECONDS)[1].endswith("KeyboardInterrupt\n")
    db.sync(source.url(), once=True)
    assert ids(db.sql("select count(*) id from items")) == [10]


@pytest.mark.usefixtures("shop")
def test_a_forked_child_does_not_hold_a_killed_parents_slot_or_lock(source, db, start_python):
    code = """
        import os, time
        running = db.start_sync(sys.argv[2])
        while not running.streaming:
            time.sleep(0.01)
        if os.fork() == 0:
            print("forked")
        sys.stdin.read()
        os._exit(0)
    """
    parent = start_python(code, source.url())
    assert parent.stdout.readline() == "forked\n"
    parent.kill()
    parent.wait()
    source.run("INSERT INTO items VALUES (11, 'new')")
    db.sync(source.url(), once=True)
    assert ids(db.sql("select max(id) id from items")) == [11]


def test_plain_numerics_of_different_scales_are_not_rounded_to_each_other(source, db):
    source.run("CREATE TABLE o (id int PRIMARY KEY, sale numeric, price numeric, u uuid DEFAULT gen_random_uuid())")
    source.run("INSERT INTO o VALUES (1, 5, 1.25), (2, NULL, 2.75)")
    db.sync(source.url(), once=True)
    assert db.sql("select sum(coalesce(sale, price))::text s from o")["s"].to_pylist() == ["7.75"]
    assert ids(replay(db, "o", predicate="coalesce(sale, price) = 2.75 or sale = '5.4'")) == [2]


@pytest.mark.usefixtures("shop")
def test_a_group_resumes_across_a_new_copy_and_a_renamed_column(source, db):
    db.sync(source.url(), once=True)
    db.subscribe("items", group="mailer").close()
    source.run("ALTER TABLE items RENAME label TO title")
    source.run("ALTER TABLE items ALTER id TYPE bigint USING id + 100")
    db.sync(source.url(), once=True)
    batches = list(db.subscribe("items", group="mailer", replay_only=True))
    assert [op for batch in batches for op in batch["_op"].to_pylist()] == ["truncate", *["read"] * 10]
    assert batches[-1]["title"].to_pylist()[-1] == "item 10"
    assert ids(db.sql("select id from items order by id")) == list(range(101, 111))


@pytest.mark.usefixtures("shop")
def test_a_group_stays_with_its_table_when_the_name_passes_to_another(source, db):
    source.run("CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (500)")
    db.sync(source.url(), once=True)
    db.subscribe("items", group="mailer").close()
    source.run("ALTER TABLE items RENAME TO former; ALTER TABLE fresh RENAME TO items")
    source.run("INSERT INTO former VALUES (11); INSERT INTO items VALUES (501)")
    db.sync(source.url(), once=True)
    with pytest.raises(tailrace.OffsetOutOfRange, match="followed another table"):
        db.subscribe("items", group="mailer")
    assert [ids(batch) for batch in db.subscribe("former", group="mailer", replay_only=True)] == [[11]]

    source.run("DROP TABLE former; CREATE TABLE former (id int PRIMARY KEY); INSERT INTO former VALUES (7)")
    db.sync(source.url(), once=True)
    assert [ids(batch) for batch in db.subscribe("former", group="mailer", replay_only=True)] == [[None], [7]]
