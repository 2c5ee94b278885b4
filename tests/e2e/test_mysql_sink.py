"""The MySQL sink, beyond what the shared scenarios play into it."""

import json
import re
from contextlib import closing

import pytest

from tests.soak.crash import Soak
from tests.support.background import Background
from tests.support.kinds import KINDS, POSTGRES
from tests.support.pipeline import Pipeline
from tests.support.shaped import Shaped
from tests.support.wait import wait_for

only_mysql = pytest.mark.parametrize("mysql_kind", ["mysql"])
only_mariadb = pytest.mark.parametrize("mysql_kind", ["mariadb"])


def columns(target, table):
    return target.run(f"""
        SELECT column_name FROM information_schema.columns
        WHERE table_schema = database() AND table_name = '{table}' ORDER BY ordinal_position
    """)


@pytest.fixture
def items(to_mysql, source):
    source.run("CREATE TABLE items (id int PRIMARY KEY, a text, b text)")
    source.run("INSERT INTO items SELECT n, 'a' || n, 'b' || n FROM generate_series(1, 5) n")
    return to_mysql


@pytest.fixture
def between(mysql_source, mysql_target, tailrace):
    yield Pipeline(tailrace, mysql_source, mysql_target)
    for run in tailrace.runs:
        run.kill()


@only_mariadb
def test_total_never_moves(servers, version, mysql_servers, mysql_kind, tmp_path):
    ends = servers("source", version), mysql_servers("target", mysql_kind)
    soak = Soak(*ends, tmp_path, seed=1, kinds=(POSTGRES, KINDS[mysql_kind]))
    soak.run(kills=6, report=print)
    assert soak.counts["states checked"] > 1


def test_a_target_that_turns_read_only_is_waited_for(items, source, mysql_target):
    run = items.start()
    items.catch_up()
    mysql_target.server.query("SET GLOBAL read_only = ON")
    source.run("UPDATE items SET a = 'later'")
    run.warns("read-only")
    mysql_target.server.query("SET GLOBAL read_only = OFF")
    items.catch_up()
    items.expect_equal()
    run.stop()


def test_postgres_values_arrive_exactly(to_mysql, source, mysql_target):
    source.run(r"""
        CREATE TABLE t (k text PRIMARY KEY, flag bool, r real, d float8, n numeric(40,3), free numeric, c char(3),
            at timestamptz, clock time, span interval, u uuid, bytes bytea, j jsonb, list int[]);
        INSERT INTO t VALUES ('a', true, 16777216, 0.1::float8 + 0.2, 1e36, 1.50, 'x', '2999-01-01 00:00:00.000001+05',
            '24:00', '1 mon -3 days', gen_random_uuid(), decode(repeat('00ff275c', 200), 'hex'), '{"a": 1.10}', '{1}');
        INSERT INTO t (k, r, d) VALUES ('A', 1e-45, 5e-324), ('a ', 3.4028235e38, 1.7976931348623157e308),
            ('😀''\', 0, 0)
    """)
    to_mysql.sync()
    source.run("UPDATE t SET flag = false WHERE k <> 'A'; DELETE FROM t WHERE k = 'a '")
    to_mysql.sync()
    to_mysql.expect_equal()
    assert mysql_target.run("SELECT at, clock, j FROM t WHERE k = 'a'") == [
        '2998-12-31 19:00:00.000001|24:00:00.000000|{"a": 1.10}'
    ]
    assert "equal, 3 rows" in to_mysql.tailrace.run("verify").succeeds().stdout


@only_mariadb
@pytest.mark.parametrize(
    ("given", "held", "value"),
    [
        ("float8", None, "'NaN'"),
        ("timestamp", None, "'infinity'"),
        ("timestamp", "datetime", "'2024-01-01 00:00:00.5'"),
        ("text", "varchar(2)", "'ab '"),
        ("text", "tinytext", "repeat('x', 255) || chr(10)"),
        ("text", "enum('on', 'off')", "'ON'"),
        ("bytea", "binary(4)", r"'\x01'"),
        ("int", "tinyint", "300"),
        ("timestamptz", "timestamp(6) NOT NULL DEFAULT now(6)", "NULL"),
    ],
)
def test_value_that_would_change_stops_it(to_mysql, source, mysql_target, given, held, value):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, odd {given}); INSERT INTO t VALUES (7, {value})")
    if held:
        mysql_target.run(f"CREATE TABLE t (id int PRIMARY KEY, odd {held})")
    to_mysql.sync_fails("public.t", "id=7", "odd")
    assert mysql_target.run("SELECT count(*) FROM t") == ["0"]
    mysql_target.run("ALTER TABLE t MODIFY odd longtext")
    to_mysql.sync()
    to_mysql.expect_equal()


@only_mariadb
def test_row_over_max_allowed_packet_is_named(items, source, mysql_target):
    mysql_target.run("SET GLOBAL max_allowed_packet = 65536")
    source.run("INSERT INTO items SELECT n, repeat('x', 20000) FROM generate_series(10, 30) n")
    items.sync()
    source.run("UPDATE items SET b = repeat('y', 70000) WHERE id = 2")
    items.sync_fails("max_allowed_packet", "id=2", "column b")
    mysql_target.run("SET GLOBAL max_allowed_packet = 1048576")
    items.sync()
    items.expect_equal()


def test_mysql_values_keep_their_types(between, mysql_source, mysql_target):
    mysql_source.run(r"""
        SET sql_mode = 'ALLOW_INVALID_DATES,NO_AUTO_VALUE_ON_ZERO';
        CREATE TABLE t (id bigint unsigned AUTO_INCREMENT PRIMARY KEY, f float, n decimal(65,30), b bit(9), y year,
            d date, at timestamp(3) NULL, span time(2), e enum('b', 'a'), s set('p', 'q'), fixed binary(3),
            latin varchar(9) CHARACTER SET latin1, j json, g point);
        INSERT INTO t VALUES (0, 16777216, 1e-30, b'100000001', 0, '0000-00-00', '0000-00-00', '-838:59:58.25', 'a',
            'q,p', 'a', '€', JSON_OBJECT('a"', JSON_ARRAY(10.50, 0.1e0 + 0.2e0), 'b', 1e300), point(1, 2));
        INSERT INTO t (id, d, at) VALUES (18446744073709551615, '2024-02-30', '2038-01-19 03:14:07.999');
        CREATE TABLE keyless AS SELECT * FROM t
    """)
    between.sync()
    mysql_source.run("UPDATE t SET f = 1.1; UPDATE keyless SET f = 1.1; DELETE FROM keyless WHERE id > 0")
    between.sync()
    between.expect_equal()
    types = "SELECT column_type FROM information_schema.columns WHERE table_schema = database() AND table_name = 't'"
    assert sorted(mysql_source.run(types)) == sorted(mysql_target.run(types))
    between.tailrace.run("verify").succeeds()


@only_mysql
def test_minimal_row_images(between, mysql_source):
    mysql_source.run("CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 4, b text); INSERT INTO t VALUES (1, 1, 'x')")
    between.sync()
    mysql_source.run("""
        SET binlog_row_image = MINIMAL;
        UPDATE t SET a = 2; UPDATE t SET id = 5; INSERT INTO t (id) VALUES (1), (2); DELETE FROM t WHERE id = 2
    """)
    between.sync()
    between.expect_equal()


def test_schema_changes_among_rows_commit_with_them(items, source, mysql_target):
    source.run("CREATE TABLE events (n int); ALTER TABLE events REPLICA IDENTITY FULL")
    items.sync()
    source.run("""
        INSERT INTO events VALUES (1); INSERT INTO items VALUES (6, 'a6', 'b6');
        ALTER TABLE items RENAME a TO x; ALTER TABLE items RENAME b TO a; ALTER TABLE items RENAME x TO b;
        INSERT INTO events VALUES (2); UPDATE items SET a = 'new' WHERE id = 6
    """)
    run = items.sync()
    source.run("""
        INSERT INTO items VALUES (7); ALTER TABLE items ADD n int DEFAULT 3, ADD note text DEFAULT 'none';
        INSERT INTO items VALUES (8); INSERT INTO events VALUES (3)
    """)
    assert "trying again" not in run.output + items.sync().output
    items.expect_equal()
    assert columns(mysql_target, "items") == ["id", "b", "a", "n", "note"]


def test_kill_while_a_statement_waits_repeats_nothing(items, source, mysql_target):
    """A swap that ran twice would leave each value under the other's name."""
    source.run("CREATE TABLE events (n int); ALTER TABLE events REPLICA IDENTITY FULL")
    items.sync()
    source.run("""
        INSERT INTO events VALUES (1); INSERT INTO items VALUES (6, 'a6', 'b6');
        ALTER TABLE items RENAME a TO x; ALTER TABLE items RENAME b TO a; ALTER TABLE items RENAME x TO b;
        UPDATE items SET a = 'new' WHERE id = 1
    """)
    altering = "SELECT info FROM information_schema.processlist WHERE user = 'writer' AND info LIKE '%ALTER TABLE%'"
    with closing(mysql_target.connect()) as reader:
        reader.run("START TRANSACTION; SELECT * FROM items")
        run = items.start()
        wait_for(lambda: bool(mysql_target.run(altering)), "the statement to wait")
        run.freeze()  # The server goes on with the statement, and nobody records that.
        assert mysql_target.run("SELECT count(*) FROM events") == ["0"]
    wait_for(lambda: columns(mysql_target, "items") == ["id", "b", "a"], "the statement to end")
    run.kill()
    items.sync()
    items.expect_equal()


def test_new_type_and_key_amid_rows_that_no_longer_fit(items, source, mysql_target):
    items.sync()
    source.run("INSERT INTO items VALUES (6, 'a1', 'no number')")
    source.run("""
        DELETE FROM items WHERE id = 6;
        ALTER TABLE items ALTER b TYPE int USING id * 2, DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (a);
        UPDATE items SET id = 1
    """)
    items.sync()
    items.expect_equal()
    assert [row.split("|")[4] for row in mysql_target.run("SHOW INDEX FROM items")] == ["a"]


@only_mysql
def test_drops_come_after_the_commit(items, source, mysql_target):
    source.run("CREATE TABLE old (id int PRIMARY KEY)")
    items.flags = ["--allow-drops"]
    items.sync()
    source.run("INSERT INTO old VALUES (1); UPDATE items SET b = 'last'; ALTER TABLE items DROP b; DROP TABLE old")
    items.sync()
    items.expect_equal()
    assert (columns(mysql_target, "items"), columns(mysql_target, "old")) == (["id", "a"], [])


def test_policy_stop_takes_the_users_own_statement(items, source, mysql_target):
    items.flags = ["--on-schema-change", "stop"]
    items.sync()
    source.run("""
        INSERT INTO items VALUES (6, 'a6', 'b6');
        ALTER TABLE items RENAME a TO x; ALTER TABLE items RENAME b TO a; ALTER TABLE items RENAME x TO b;
        INSERT INTO items VALUES (7, 'b7', 'a7')
    """)
    items.sync_fails("RENAME COLUMN")
    mysql_target.run("ALTER TABLE items ADD mine int, ADD INDEX (mine)")
    message = items.sync_fails("RENAME COLUMN").messages("error")
    mysql_target.run(message[message.index("ALTER TABLE") : message.rindex(";")])
    items.sync()
    items.expect_equal()


@only_mysql
def test_columns_that_the_user_has_swapped_unasked_stop_it(items, source, mysql_target):
    items.sync()
    mysql_target.run("ALTER TABLE items RENAME COLUMN a TO b, RENAME COLUMN b TO a")
    source.run("INSERT INTO items VALUES (6, 'a6', 'b6')")
    items.sync_fails("changed places", "snapshot")
    items.tailrace.run("snapshot", "items").succeeds()
    items.expect_equal()


def test_negative_zero_is_kept_or_refused(to_mysql, source, mysql_target):
    source.run("CREATE TABLE t (f float8); ALTER TABLE t REPLICA IDENTITY FULL; INSERT INTO t VALUES (0), ('-0'), (0)")
    if mysql_target.server.is_mariadb:
        assert mysql_target.run("CREATE TABLE own (f double); INSERT INTO own VALUES (-0e0); SELECT f FROM own") == [
            "0"
        ]
        to_mysql.sync_fails("cannot hold -0")
        return
    to_mysql.sync()
    to_mysql.expect_equal()
    source.run("DELETE FROM t WHERE f::text = '-0'")
    to_mysql.sync()
    to_mysql.expect_equal()


def test_keyless_row_is_found_exactly_under_any_collation(to_mysql, source, mysql_target):
    source.run("CREATE TABLE t (s text); ALTER TABLE t REPLICA IDENTITY FULL")
    source.run("INSERT INTO t VALUES ('e'), ('E'), ('e '), ('é')")
    mysql_target.run("CREATE TABLE t (s varchar(9) COLLATE latin1_swedish_ci, INDEX (s))")
    to_mysql.sync()
    source.run("DELETE FROM t WHERE s = 'é'; UPDATE t SET s = 'f' WHERE s = 'e '")
    to_mysql.sync()
    to_mysql.expect_equal()


def test_users_own_table(items, source, mysql_target):
    mysql_target.run("""
        CREATE TABLE items (id bigint AUTO_INCREMENT PRIMARY KEY, a varchar(9) UNIQUE, b text, mine int DEFAULT 1);
        CREATE TABLE children (item bigint, FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)
    """)
    source.run("INSERT INTO items VALUES (0, 'zero')")
    items.sync()
    mysql_target.run("UPDATE items SET mine = 2; INSERT INTO children VALUES (5)")
    swap = "UPDATE items SET a = 'x' WHERE id = 1; UPDATE items SET a = 'a1' WHERE id = 2; "
    source.run(swap + "UPDATE items SET a = 'a2' WHERE id = 1; DELETE FROM items WHERE id = 5")
    items.sync()
    items.expect_equal()
    assert mysql_target.run("SELECT min(mine), (SELECT count(*) FROM children) FROM items") == ["2|1"]

    mysql_target.run("UPDATE items SET a = NULL WHERE id = 3; INSERT INTO items (id, a) VALUES (9, 'a3'), (10, 'left')")
    items.tailrace.run("snapshot", "items").succeeds()
    items.sync()
    items.expect_equal()
    assert mysql_target.run("SELECT min(mine), (SELECT count(*) FROM tailrace_written_keys) FROM items") == ["2|0"]


@only_mysql
def test_triggers_see_each_change_in_order(items, source, mysql_target):
    mysql_target.run("""
        CREATE TABLE items (id int PRIMARY KEY, a text, b text);
        CREATE TABLE seen (n int AUTO_INCREMENT PRIMARY KEY, a text);
        CREATE TRIGGER noting AFTER UPDATE ON items FOR EACH ROW INSERT INTO seen (a) VALUES (new.a)
    """)
    items.sync()
    source.run("".join(f"UPDATE items SET a = '{a}' WHERE id = {n};" for n, a in [(2, "x"), (1, "y"), (2, "z")]))
    items.sync()
    assert mysql_target.run("SELECT a FROM seen ORDER BY n") == ["x", "y", "z"]


@only_mysql
def test_row_that_has_gone_is_named(items, source, mysql_target):
    items.sync()
    mysql_target.run("DELETE FROM items WHERE id = 4")
    source.run("UPDATE items SET a = 'new'")
    items.sync_fails("id=4", "no such row", "snapshot")
    assert mysql_target.run("SELECT count(*) FROM items WHERE a = 'new'") == ["0"]
    items.tailrace.run("snapshot", "items")
    items.sync()
    items.expect_equal()


@only_mysql
def test_table_that_has_lost_its_key_draws_a_warning(items, source, mysql_target):
    assert "no index" not in items.sync().output + items.sync().output
    mysql_target.run("ALTER TABLE items DROP PRIMARY KEY")
    source.run("UPDATE items SET a = 'new' WHERE id = 2")
    items.sync().warns("no index on id", "scan")
    items.expect_equal()


@only_mariadb
def test_checkpoint_that_went_back_is_not_overwritten(items, source, mysql_target):
    tables = ("items", "tailrace_checkpoints")
    items.start()
    items.catch_up()
    mysql_target.run(";".join(f"CREATE TABLE old_{name} AS SELECT * FROM {name}" for name in tables))
    source.run("INSERT INTO items VALUES (6)")
    items.wait_until_equal()
    restoring = "".join(f"DELETE FROM {name}; INSERT INTO {name} SELECT * FROM old_{name};" for name in tables[::-1])
    mysql_target.run(f"START TRANSACTION; {restoring} COMMIT")
    source.run("INSERT INTO items VALUES (7)")
    items.wait_until_equal()
    items.last.warns("restored")


def test_check_lists_every_obstacle_and_its_fixes_work(to_mysql, source, mysql_target):
    source.run("""
        CREATE SCHEMA sales; CREATE TABLE sales.orders (id int PRIMARY KEY);
        CREATE TABLE loose (k text PRIMARY KEY); CREATE TABLE plain (id int PRIMARY KEY);
        CREATE TABLE narrow (id int PRIMARY KEY, n numeric(9,3));
        INSERT INTO loose VALUES ('a'), ('A'); INSERT INTO sales.orders VALUES (1)
    """)
    mysql_target.run("""
        CREATE TABLE loose (k varchar(9) COLLATE utf8mb4_bin PRIMARY KEY);
        CREATE TABLE plain (id int PRIMARY KEY) ENGINE = MyISAM;
        CREATE TABLE narrow (id int PRIMARY KEY, n decimal(9,2));
    """)
    to_mysql.check().fails("utf8mb4_bin", "MyISAM", "decimal(9,2)", "INSERT, UPDATE, DELETE, CREATE", "`sales`")
    assert mysql_target.footprint() == []
    mysql_target.run("".join(re.findall(r"Run at the target: ((?:ALTER|GRANT).*)", to_mysql.last.output)))
    to_mysql.sync()
    assert mysql_target.run("SELECT count(*), (SELECT id FROM sales.orders) FROM loose") == ["2|1"]


def test_check_names_missing_grants_and_counts_those_of_a_role(items, mysql_target):
    account = mysql_target.account
    mysql_target.run(f"REVOKE DELETE, CREATE ON mirror.* FROM {account}")
    items.check().fails("lacks DELETE, CREATE")
    mysql_target.run(f"GRANT DELETE, CREATE ON mirror.* TO {account}; REVOKE REFERENCES ON mirror.* FROM {account}")
    items.check("--schema", "full").succeeds().warns("REFERENCES", "foreign key")
    mysql_target.run(f"REVOKE DELETE, CREATE ON mirror.* FROM {account}")
    for_whom = "FOR" if mysql_target.server.is_mariadb else "TO"
    mysql_target.run(f"""
        CREATE ROLE loader; GRANT ALL ON mirror.* TO loader;
        GRANT loader TO {account}; SET DEFAULT ROLE loader {for_whom} {account}
    """)
    try:
        items.sync()
    finally:
        mysql_target.run("DROP ROLE loader")


@only_mariadb
def test_source_is_refused_as_its_own_target(mysql_source, tailrace):
    mysql_source.run("CREATE TABLE t (id int PRIMARY KEY); CREATE DATABASE copy; CREATE DATABASE other")
    mysql_source.run("CREATE TABLE other.u (id int PRIMARY KEY)")
    source, beside = (mysql_source.server.url(name) for name in ("shop", "copy"))
    tailrace.run("check", source, source.replace("mysql:", "mariadb:")).fails("same database")
    tailrace.run("check", source, beside, "--tables", "other.*").fails("other.u", "itself")
    mysql_source.run("CREATE TABLE copy.own (id int PRIMARY KEY)")
    tailrace.run("check", source, beside, "--tables", "copy.*", "--snapshot", "never").fails("copy.own", "itself")
    tailrace.run("sync", source, beside, "--once").succeeds()
    assert mysql_source.run("SELECT count(*) FROM copy.t") == ["0"]


@only_mariadb
def test_drop_leaves_only_the_rows(items, mysql_target):
    mysql_target.run("CREATE TABLE items (id int PRIMARY KEY CHECK (id < 5), a text, b text)")
    items.sync("--on-error", "park")
    assert mysql_target.run("SELECT count(*) FROM tailrace_parked") == ["1"]
    items.tailrace.run("drop", "mirror", "--yes").succeeds()
    counts = ", ".join(f"(SELECT count(*) FROM {name})" for name in ("items", *mysql_target.footprint()))
    assert mysql_target.run(f"SELECT {counts}") == ["4|0|0|0|0|0"]


def rejects(tailrace):
    return [json.loads(line) for line in tailrace.run("rejects", "mirror").succeeds().stdout.splitlines()]


def test_parked_changes_wait_in_order_across_runs(items, source, mysql_target):
    source.run("ALTER TABLE items ADD f float8, ADD bytes bytea")
    source.run("CREATE TABLE events (at timestamp); ALTER TABLE events REPLICA IDENTITY FULL")
    mysql_target.run("CREATE TABLE items (id int PRIMARY KEY, a varchar(3) UNIQUE, b text, f double, bytes blob)")
    items.flags = ["--on-error", "park"]
    items.sync()
    source.run(r"""
        UPDATE items SET f = 'NaN', bytes = '\x00ff275c', b = '😀''\' WHERE id = 1;
        UPDATE items SET a = 'a3' WHERE id = 2;
        INSERT INTO items VALUES (6, 'too long'), (7, 'a7'); INSERT INTO events VALUES ('infinity'), ('2024-01-01')
    """)
    items.sync()
    source.run("ALTER TABLE items RENAME b TO c; ALTER TABLE items ADD n int DEFAULT 4")
    source.run("UPDATE items SET f = 1 WHERE id = 1; UPDATE items SET n = 5 WHERE id = 7")
    items.sync()
    parked = rejects(items.tailrace)
    assert [each["key"] for each in parked] == ["(id)=(1)", "(id)=(2)", "(id)=(6)", "(at)=(infinity)", "(id)=(1)"]
    assert "cannot hold NaN" in parked[0]["reason"]
    assert mysql_target.run("SELECT group_concat(a ORDER BY id), sum(n), sum(f) FROM items") == [
        "a1,a2,a3,a4,a5,a7|25|NULL"
    ]

    mysql_target.run("ALTER TABLE items DROP INDEX a, MODIFY a text")
    items.tailrace.run("rejects", "mirror", "--retry").wait()
    items.expect_equal("items")
    assert [each["table"] for each in rejects(items.tailrace)] == ["public.events"]
    source.run("TRUNCATE events")
    items.sync()
    assert rejects(items.tailrace) == []


@only_mariadb
def test_copy_replaces_parked_changes_and_keeps_their_rows(items, source, mysql_target):
    mysql_target.run("CREATE TABLE items (id int PRIMARY KEY, a varchar(3), b text)")
    items.flags = ["--on-error", "park"]
    items.sync()
    source.run("UPDATE items SET a = 'too long' WHERE id < 3; UPDATE items SET a = 'ok' WHERE id = 1")
    items.sync()
    assert len(rejects(items.tailrace)) == 3
    items.tailrace.run("snapshot", "items").succeeds()
    assert [(each["key"], each["op"]) for each in rejects(items.tailrace)] == [("(id)=(2)", "read")]
    assert mysql_target.run("SELECT a FROM items WHERE id < 3 ORDER BY id") == ["ok", "a2"]


@only_mariadb
def test_refusal_that_any_row_would_meet_is_not_parked(items, source, mysql_target):
    items.flags = ["--on-error", "park"]
    items.sync()
    mysql_target.run("ALTER TABLE items ADD mine int NOT NULL")
    source.run("INSERT INTO items VALUES (6), (7)")
    items.sync_fails("mine")
    assert rejects(items.tailrace) == []


def test_shapes_that_keep_old_rows_and_share_a_table(tailrace, source, mysql_target):
    tables = ("versions", "soft", "eu", "us")
    for name in tables:
        source.run(f"CREATE TABLE {name} (id int PRIMARY KEY, n int); INSERT INTO {name} VALUES (1, 1), (2, 2)")
    shaped = Shaped(tailrace, mysql_target, source)
    shares = {name: {"as": "both", "set": {"r": f"'{name}'"}, "owns": f"\"r\" = '{name}'"} for name in ("eu", "us")}
    shaped.shape({"versions": {"mode": "history"}, "soft": {"deletes": "soft"}, **shares})
    shaped.sync()
    for name in tables[:3]:
        source.run(f"UPDATE {name} SET n = 5 WHERE id = 1; DELETE FROM {name} WHERE id = 2")
    shaped.sync()
    mysql_target.run("INSERT INTO soft (id) VALUES (9); INSERT INTO `both` (id, r) VALUES (9, 'eu'), (9, 'mine')")
    tailrace.run("snapshot").succeeds()
    shaped.sync()
    current = "SELECT id, n, _valid_to = '9999-12-31' FROM versions ORDER BY 1, 2"
    assert mysql_target.run(current) == ["1|1|0", "1|5|1", "2|2|0"]
    assert mysql_target.run("SELECT id, _deleted_at IS NULL FROM soft ORDER BY 1") == ["1|1", "2|0", "9|0"]
    assert mysql_target.run("SELECT r, id, n FROM `both` ORDER BY 1, 2") == [
        "eu|1|5",
        "mine|9|NULL",
        "us|1|1",
        "us|2|2",
    ]
    shaped.verify().succeeds()


def differences(tailrace):
    run = tailrace.run("verify", "--json")
    return sorted(
        f"{table['name']} {each['kind']} {each['columns']}"
        for table in json.loads(run.stdout)["sinks"][0]["tables"]
        for each in table["differences"]
    )


@only_mysql
def test_verify_finds_and_repairs_damage_at_the_target(items, mysql_target):
    items.sync()
    mysql_target.run("UPDATE items SET b = 'B1' WHERE id = 1; UPDATE items SET id = 9 WHERE id = 2")
    assert differences(items.tailrace) == [
        "public.items changed ['b']",
        "public.items extra []",
        "public.items missing []",
    ]
    items.tailrace.run("verify", "--repair").succeeds()
    items.expect_equal()


@pytest.mark.parametrize(
    ("mysql_kind", "into"),
    [
        ("mysql", "target"),
        ("mariadb", "target"),
        ("mysql", "warehouse"),
        ("mariadb", "lake"),
        ("mysql", "mysql_target"),
    ],
)
def test_verify_from_mysql(mysql_source, into, request, tailrace):
    mysql_source.options["zero_dates"] = "null"
    mysql_source.run("""
        SET sql_mode = '';
        CREATE TABLE t (k varchar(9), at datetime(3), u bigint unsigned, f float, span time, b bit(3), one bit(1),
            d date, secret int, j json, n decimal(50,2), bytes blob, PRIMARY KEY (k, at));
        INSERT INTO t VALUES ('é', '2024-01-01 00:00:00.5', 18446744073709551615, 0.1, '-30:00:00', 5, 1, '0000-00-00',
            12345, '{"a": [1.5]}', -0.5, X'00ff');
        INSERT INTO t (k, at) VALUES ('b', '2024-01-01'), ('c', '2024-01-01');
        CREATE TABLE keyless AS SELECT u, f, d FROM t
    """)
    target = (
        request.getfixturevalue("new_lake")("mirror", "merge-on-read")
        if into == "lake"
        else request.getfixturevalue(into)
    )
    Pipeline(tailrace, mysql_source, target).sync("--mask", "t.secret")
    tailrace.run("verify").succeeds()
    mysql_source.change_unseen("UPDATE t SET f = 0.100001 WHERE k = 'é'; DELETE FROM t WHERE k = 'b'")
    mysql_source.change_unseen("DELETE FROM keyless WHERE u IS NULL LIMIT 1")
    assert differences(tailrace) == ["shop.keyless extra []", "shop.t changed ['f']", "shop.t extra []"]
    tailrace.run("verify", "--repair").succeeds()
    tailrace.run("verify").succeeds()


def test_verify_takes_no_change_in_flight_for_a_difference(between, mysql_source, mysql_target):
    mysql_source.run(
        "CREATE TABLE t (id int PRIMARY KEY, n int, label text); INSERT INTO t VALUES (1, 0, 'a'), (2, 0, 'b')"
    )
    between.start()
    between.catch_up()
    mysql_target.run("INSERT INTO t VALUES (3, 0, 'c')")
    with Background(mysql_source, lambda session: session.run("UPDATE t SET n = n + 1"), 0.002):
        assert differences(between.tailrace) == ["shop.t extra []"]
