"""A sink that runs as several parts, by table or by key."""

import json
import random
import shutil

import pytest

from tests.support.background import Background
from tests.support.compare import row_differences
from tests.support.served import Served
from tests.support.shaped import LARGE, Shaped
from tests.support.wait import wait_for

PARTS = ["out_1", "out_2", "out_3"]
TABLES = f"""
    CREATE TYPE mood AS ENUM ('calm');
    CREATE TABLE orders (id int PRIMARY KEY, total int, mood mood, body text);
    INSERT INTO orders SELECT n, n, 'calm', CASE WHEN n BETWEEN 1 AND 6 THEN {LARGE} END
        FROM generate_series(-20, 99) n;
    CREATE TABLE users (id uuid PRIMARY KEY, mood mood);
    INSERT INTO users SELECT md5(n::text)::uuid, 'calm' FROM generate_series(1, 40) n;
    CREATE TABLE tags ("Wörd" text, day date, n bigint, PRIMARY KEY ("Wörd", day, n));
    INSERT INTO tags SELECT 'é' || n, '2020-01-01', -9223372036854775808 + n FROM generate_series(0, 39) n;
    CREATE TABLE ledger (n int, mood mood); ALTER TABLE ledger REPLICA IDENTITY FULL;
    INSERT INTO ledger VALUES (1), (1), (2)
"""

both_ways = pytest.mark.parametrize("by", ["table", "key"])


class Split(Shaped):
    def expect_equal(self):
        assert not row_differences(self.source.reader(), self.target.reader())

    def wait_until_equal(self, shown):
        def differences():
            return row_differences(self.source.reader(), self.target.reader())

        wait_for(lambda: not differences(), lambda: f"an equal copy: {differences()}\n{shown}")

    def change(self, sql):
        self.source.run(sql)
        run = self.sync()
        self.expect_equal()
        return run

    def owners(self, table):
        sinks = self.tailrace.status()["sinks"]
        return [sink["name"] for sink in sinks if f"public.{table}" in [each["name"] for each in sink["tables"]]]

    def command(self, *arguments):
        return self.tailrace.run(*arguments).succeeds()


@pytest.fixture
def by():
    return "key"


@pytest.fixture
def out(tailrace, source, target, by):
    source.run(TABLES)
    out = Split(tailrace, target, source)
    out.sink["split"] = {"by": by, "parts": 3}
    yield out
    for run in tailrace.runs:
        run.kill()


def churn(session):
    one, other = random.sample(range(1, 200), 2)
    session.run(f"""
        UPDATE orders SET total = total + 1 WHERE id = {one};
        UPDATE orders SET id = {other} WHERE id = {one} AND NOT EXISTS (SELECT FROM orders WHERE id = {other});
        INSERT INTO users VALUES (gen_random_uuid(), 'calm');
        INSERT INTO ledger VALUES ({one})
    """)


def test_the_share_of_a_table_and_of_a_key_never_changes(out, target):
    out.sync()
    assert [out.owners(table) for table in ("orders", "users", "tags", "ledger")] == [PARTS] * 3 + [["out_2"]]
    assert target.run("SELECT table_name FROM tailrace.tables WHERE table_name LIKE '% = 1' ORDER BY 1") == [
        'orders WHERE /* part */ (abs("id" % 1021)) % 3 = 1',
        """tags WHERE /* part */ (get_byte(sha256(convert_to("Wörd", 'UTF8')), 0) + abs("n" % 1021)) % 3 = 1""",
        'users WHERE /* part */ (get_byte(sha256(uuid_send("id")), 0)) % 3 = 1',
    ]
    # Each part's copy is its own transaction.
    assert target.run("SELECT count(*) FROM orders GROUP BY xmin::text") == ["40"] * 3
    assert [
        line.rpartition(" split ")[2] for line in target.run("SELECT source FROM tailrace.checkpoints ORDER BY 1")
    ] == [f"by key into 3, part {number}" for number in (1, 2, 3)]


@both_ways
def test_copies_changes_truncates_and_new_tables_arrive(out, source, by):
    out.check().succeeds()
    out.sync()
    out.expect_equal()
    assert [out.owners(table) for table in ("orders", "users", "tags")] == (
        [PARTS] * 3 if by == "key" else [["out_3"], ["out_2"], ["out_1"]]
    )
    out.change("""
        UPDATE orders SET total = 0 WHERE id < 10; UPDATE orders SET id = id + 1000 WHERE id > 50;
        UPDATE users SET id = md5(id::text)::uuid; UPDATE tags SET "Wörd" = "Wörd" || 'x';
        DELETE FROM orders WHERE id % 7 = 0; DELETE FROM ledger WHERE n = 2
    """)
    assert not out.has_row_store()
    out.change("""
        TRUNCATE users, ledger; INSERT INTO users SELECT gen_random_uuid() FROM generate_series(1, 9);
        CREATE SCHEMA late; CREATE TABLE late.a (id smallint PRIMARY KEY); CREATE TABLE late.b (id text PRIMARY KEY);
        INSERT INTO late.a SELECT generate_series(1, 60); INSERT INTO late.b SELECT id FROM late.a
    """)

    run = out.start()
    wait_for(lambda: "following the changes" in run.output, lambda: f"it to start\n{run}")
    source.change_unseen("DELETE FROM orders WHERE id < 0; UPDATE orders SET total = 5")
    out.command("snapshot", "--sink", "out", "--wait")
    out.expect_equal()
    source.change_unseen("DELETE FROM orders WHERE id < 4; UPDATE orders SET total = 6 WHERE id < 9")
    assert "is now equal" in out.verify("--repair").succeeds().output
    out.expect_equal()


def test_a_row_that_crosses_parts_keeps_its_large_value(out):
    out.sync()
    assert "copied again" in out.change("UPDATE orders SET id = id + 1000 WHERE id BETWEEN 1 AND 6").output
    assert "copied again" not in out.change("UPDATE orders SET id = id + 1000 WHERE id > 1000").output
    assert out.has_row_store()


@both_ways
def test_columns_are_followed_by_a_part_that_is_behind(out, source):
    out.sync()
    behind = out.owners("orders")[0]
    out.command("pause", behind)
    run = out.start()
    source.run("INSERT INTO orders SELECT n, n FROM generate_series(100, 400) n")
    source.run("ALTER TYPE mood ADD VALUE 'glad'")
    source.run("ALTER TABLE orders ADD note text, ADD rank int DEFAULT 7; UPDATE users SET mood = 'glad'")
    source.run("UPDATE orders SET note = 'n', mood = 'glad' WHERE id < 9")
    wait_for(lambda: "glad" in out.rows("users", "mood"), lambda: f"another part to get ahead\n{run}")
    out.command("resume", "out")
    out.wait_until_equal(run)
    assert "copied again" not in run.output

    source.run("ALTER TABLE orders RENAME note TO remark; ALTER TABLE orders DROP rank")
    source.run("ALTER TABLE orders ALTER total TYPE bigint, ALTER id TYPE bigint; UPDATE orders SET total = 1e12")
    out.wait_until_equal(run)
    out.verify().succeeds()


@both_ways
def test_tables_that_swap_names_have_each_others_rows(out, by):
    out.source.run("CREATE TABLE fresh (LIKE orders INCLUDING ALL); INSERT INTO fresh SELECT generate_series(90, 120)")
    out.sync()
    assert by == "key" or out.owners("orders") != out.owners("fresh")
    out.change("ALTER TABLE orders RENAME TO spare; ALTER TABLE fresh RENAME TO orders; UPDATE orders SET total = 1")
    out.change("DELETE FROM orders WHERE id < 95; DELETE FROM spare WHERE id < 5")


def test_a_new_key_and_a_name_that_is_used_again_stop_with_a_remedy(out, source, target):
    out.sync()
    source.run("ALTER TABLE orders DROP CONSTRAINT orders_pkey, ADD PRIMARY KEY (total)")
    out.once().fails("orders_pkey", "drop the table")
    target.run("DROP TABLE orders")
    out.change("UPDATE orders SET id = 1")

    source.run("DROP TABLE users")
    out.sync().warns("public.users", "kept")
    source.run("CREATE TABLE users (id uuid PRIMARY KEY); INSERT INTO users VALUES (gen_random_uuid())")
    refusal = out.once().fails("users", "not empty").messages("error")
    for line in refusal.splitlines():
        if "DELETE FROM" in line:
            target.run(line[line.index("DELETE FROM") :])
    out.change("SELECT")


def test_shapes_choose_between_shares_and_one_part(out):
    out.shape({"orders": {"as": "some", "where": "total > 4", "columns": ["id", "total"]}, "users": {}})
    out.sync()
    out.source.run("UPDATE orders SET id = id + 1000, total = 10 - total")
    out.sync()
    out.expect("some", "id total", "SELECT id, total FROM orders WHERE total > 4")
    assert out.owners("orders") == PARTS

    out.sink["tables"]["orders"]["set"] = {"twice": "total * 2"}
    out.target.run('ALTER TABLE "some" ADD twice int')
    out.sync()
    out.expect("some", "id twice", "SELECT id, total * 2 FROM orders WHERE total > 4")
    assert len(out.owners("orders")) == 1

    out.source.run("ALTER TABLE users RENAME TO people")
    out.once().fails("people", "entry")
    out.sink["tables"]["people"] = out.sink["tables"].pop("users")
    out.sync()
    out.expect("people", "id", "SELECT id FROM people")


@both_ways
def test_kills_lose_and_repeat_nothing(out, source):
    out.sources["shop"]["chunk_size"] = 100

    def has_arrived(run):
        return "following the changes" in run.output and out.rows("ledger", "n")

    with Background(source, churn, 0.01) as writer:
        for _ in range(2):
            run, goal = out.start(), writer.steps + 20
            wait_for(lambda goal=goal, run=run: writer.steps > goal and has_arrived(run), f"some changes\n{run}")
            out.command("snapshot", "orders", "--sink", "out")
            run.kill()
    out.change("SELECT")


def test_commands_take_the_name_of_the_whole(out, source, target):
    run = out.start()
    out.wait_until_equal(run)
    out.command("pause", "out", "--table", "orders")
    source.run("UPDATE orders SET total = -1; DELETE FROM users")
    out.wait_for_rows(run, "users", "id", [])
    assert target.run("SELECT count(*) FROM orders WHERE total = -1") == ["1"]
    out.command("pause", "out")
    assert [sink["state"] for sink in out.tailrace.status()["sinks"]] == ["paused"] * 3
    out.command("resume", "out")
    out.wait_until_equal(run)
    out.command("rejects", "out")
    out.tailrace.run("cutover", "out").fails("split", code=2)
    out.tailrace.run("drop", "out_2", "--yes").fails("tailrace drop out", code=2)
    out.command("drop", "out", "--yes")
    assert out.tailrace.status()["sinks"] == []
    assert target.run("SELECT count(*) FROM tailrace.checkpoints") == ["0"]


def test_another_split_is_refused_until_the_sink_starts_afresh(out, target):
    split = out.sink.pop("split")
    out.sync()
    for other in (split, {"by": "key", "parts": 2}):
        out.sink["split"] = other
        out.once().fails("tailrace drop out", code=2)
        out.command("drop", "out", "--yes")
        out.once().fails("not empty")
        target.run("TRUNCATE orders, users, tags, ledger")
        out.change("UPDATE orders SET total = total + 1")
    out.sink["split"] = {"by": "table", "parts": 2}
    out.once().fails("by key into 2", code=2)
    del out.sink["split"]
    out.once().fails("by key into 2", code=2)


@both_ways
def test_a_lost_data_directory_is_made_good_under_the_same_split_alone(out, source, by):
    out.sync()
    shutil.rmtree(out.tailrace.data)
    source.drop_slots()
    source.run("DELETE FROM orders WHERE id < 30")
    out.sink["split"]["parts"] = 2
    out.check().fails("another `split`")
    out.sink["split"]["parts"] = 3
    out.once().fails("snapshot --sink")
    out.command("snapshot", "--sink", "out")
    out.change("UPDATE orders SET total = 3")


def test_constraints_across_parts_are_refused(out, target):
    target.run("CREATE TABLE orders (id int PRIMARY KEY, total int UNIQUE, UNIQUE (total, id))")
    assert "orders_total_id_key" not in out.check().fails("orders_total_key", "split by table").output
    target.run("ALTER TABLE orders DROP CONSTRAINT orders_total_key, ADD FOREIGN KEY (total) REFERENCES orders")
    out.check().fails("foreign key", "session_replication_role")
    target.admin("GRANT SET ON PARAMETER session_replication_role TO writer")
    try:
        out.change("UPDATE orders SET total = 99 - id WHERE id >= 0")
    finally:
        target.admin("REVOKE SET ON PARAMETER session_replication_role FROM writer")


def test_a_split_that_cannot_be_is_refused(out):
    usual = out.sink
    for keys, words in [
        ({"split": {"by": "key"}}, "no `parts`"),
        ({"split": {"parts": 2}}, "no `by`"),
        ({"split": {"by": "row", "parts": 2}}, "table, key"),
        ({"split": {"by": "key", "parts": 33}}, "2 to 32"),
        ({"split": {"by": "key", "parts": 2, "part": 1}}, "parts"),
        ({"split": 4}, "by, parts"),
        ({"schema": "full"}, "schema: full"),
        ({"on_schema_change": "ignore"}, "ignore"),
        ({"url": "out.duckdb"}, "Postgres and MySQL"),
        ({"url": "mysql://writer@127.0.0.1/mirror"}, "by: table"),
    ]:
        out.sink = usual | keys
        out.check().fails(words, code=2)
    out.sink = usual
    out.other_sinks = {"out_2": {"url": "out.duckdb"}}
    out.check().fails("out_2", "parts", code=2)


@pytest.mark.parametrize("mysql_kind", ["mariadb"])
def test_a_mysql_target_is_split_by_table(tailrace, source, new_mysql_target):
    for name in ("orders", "users", "tags", "fresh"):
        source.run(f"CREATE TABLE {name} (id int PRIMARY KEY); INSERT INTO {name} SELECT generate_series(1, 9)")
    out = Split(tailrace, new_mysql_target("mirror"), source)
    out.sink["split"] = {"by": "table", "parts": 3}
    out.change("SELECT")
    assert out.owners("orders") != out.owners("fresh")
    out.change("ALTER TABLE tags ADD n int DEFAULT 1; DELETE FROM users WHERE id < 4; UPDATE fresh SET id = -id")
    out.change("ALTER TABLE orders RENAME TO spare; ALTER TABLE fresh RENAME TO orders")
    out.tailrace.run("verify", "out_3").succeeds()


def test_a_servers_connector_stands_for_all_its_parts(out, source, target):
    served = Served(out.tailrace).start()
    sink = {"connector.class": "tailrace.Sink", "from": "shop", "url": target.url(), "split.by": "key"}
    served.put(shop={"connector.class": "tailrace.Source", "url": source.url()}, out=sink | {"split.parts": "3"})
    served.wait_until("RUNNING", "out")
    out.wait_until_equal(served.run)

    served.call("PUT", "/connectors/out/pause")
    wait_for(lambda: [sink["state"] for sink in out.tailrace.status()["sinks"]] == ["paused"] * 3, "all to pause")
    served.call("PUT", "/connectors/out/resume")
    served.put(out=sink | {"split.parts": "4"})
    assert "by key into 3" in served.wait_until("FAILED", "out")
    source.run("UPDATE orders SET total = 0")
    out.wait_until_equal(served.run)

    out.command("drop", "out", "--yes")
    assert served.call("GET", "/connectors") == ["shop"]
    assert target.run("SELECT count(*) FROM tailrace.checkpoints") == ["0"]


def test_parts_run_on_different_workers_and_outlive_one(out, source, cluster):
    cluster.start(out.write())
    cluster.start()
    pieces = [f"shop/{part}" for part in PARTS]
    wait_for(lambda: len(set(cluster.wait_for_owners(*pieces).values())) == 2, lambda: f"both to have parts\n{cluster}")
    out.wait_until_equal(cluster)
    with Background(source, churn, 0.01) as writer:
        wait_for(lambda: len(out.rows("ledger", "n")) > 20, lambda: f"changes to arrive\n{cluster}")
        next(worker for worker in cluster.alive() if worker is not cluster.owner("shop")).kill()
        goal = writer.steps + 20
        wait_for(lambda: writer.steps > goal, "more changes")
    out.wait_until_equal(cluster)
    cluster.run("verify", "out").succeeds()


def test_a_sink_under_a_dropped_ones_name_gets_all_its_own_tables(tailrace, source, new_target, tmp_path):
    source.run("CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL)")
    source.run("INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
    file = tmp_path / "tailrace.yaml"

    def run_once(**sinks):
        file.write_text(json.dumps({"sources": {"shop": {"url": source.url()}}} | ({"sinks": sinks} if sinks else {})))
        tailrace.run("run", str(file), "--once").succeeds()

    run_once()
    run_once(out={"url": new_target("first").url(), "tables": {"public.a": {}}})
    tailrace.run("drop", "out", "--yes").succeeds()
    second = new_target("second")
    run_once(out={"url": second.url()})
    assert second.run("TABLE a UNION ALL TABLE b") == ["1", "2"]
