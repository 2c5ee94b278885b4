"""A SQLite file as a source."""

import json
import random
import sqlite3
from contextlib import closing, suppress

import pytest

from tests.support.background import Background
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.sqlite import SqliteDatabase
from tests.support.wait import wait_for

REBUILD = """
    BEGIN; CREATE TABLE fresh (id integer PRIMARY KEY, label text);
    INSERT INTO fresh SELECT id, upper(label) FROM items; DROP TABLE items; ALTER TABLE fresh RENAME TO items;
"""


@pytest.fixture
def source(tmp_path):
    with closing(SqliteDatabase(tmp_path, "shop")) as database:
        yield database


@pytest.fixture
def shop(pipeline, source):
    source.run("CREATE TABLE items (id integer PRIMARY KEY, label text)")
    source.run("INSERT INTO items (label) VALUES ('a'), ('b'), ('c')")
    return pipeline


def changes(pipeline, table, *columns):
    """What the log has of a table, but for its copies."""
    lines = pipeline.tailrace.run("tail", table, "--from", "0").succeeds().stdout.splitlines()
    rows = [row for row in map(json.loads, lines) if row["_op"] != "read"]
    return [(row["_op"], *(row[column] for column in columns)) for row in rows]


def copied_again(pipeline):
    run = pipeline.sync()
    pipeline.expect_equal()
    return "copied again" in run.output


def test_check_takes_its_address_with_or_without_a_target(shop, source):
    assert "Ready to sync" in shop.check().succeeds().output
    assert "Ready to sync" in shop.tailrace.run("check", source.url()).succeeds().output


def test_every_state_and_every_delete_reaches_the_log(shop, source, target):
    shop.sync()
    source.run("""
        INSERT INTO items (label) VALUES ('d'); UPDATE items SET label = 'e' WHERE id = 4;
        BEGIN; DELETE FROM items; ROLLBACK;
        UPDATE items SET id = 5 WHERE id = 4; DELETE FROM items WHERE id > 1; DELETE FROM items;
        INSERT INTO items VALUES (7, 'f')
    """)
    assert source.run("SELECT last_insert_rowid(), changes()") == ["7|1"]
    assert not copied_again(shop)
    assert changes(shop, "items", "id", "label") == [
        ("insert", 4, "d"),
        ("update", 4, "e"),
        ("update", 5, "e"),
        *[("delete", *row) for row in ((2, "b"), (3, "c"), (5, "e"), (1, "a"))],
        ("insert", 7, "f"),
    ]
    assert target.run("TABLE public.items") == ["7|f"]
    assert source.audit_rows() == []


@pytest.mark.parametrize("recursive", ["ON", "OFF"])
def test_rows_that_a_replace_evicts_are_deleted_once(pipeline, source, recursive):
    source.run(f"""
        PRAGMA recursive_triggers = {recursive};
        CREATE TABLE users (id integer PRIMARY KEY, mail text UNIQUE, nick text UNIQUE);
        INSERT INTO users VALUES (1, 'a', 'x'), (2, 'b', 'y'), (3, 'c', 'z')
    """)
    pipeline.sync()
    source.run("""
        INSERT OR IGNORE INTO users VALUES (4, 'a', 'y');
        INSERT INTO users VALUES (4, 'a', 'w') ON CONFLICT (mail) DO UPDATE SET nick = 'v';
        INSERT OR REPLACE INTO users VALUES (4, 'a', 'y');
        UPDATE OR REPLACE users SET mail = 'c' WHERE id = 4
    """)
    assert not copied_again(pipeline)
    logged = changes(pipeline, "users", "id", "nick")
    assert logged[0] == ("update", 1, "v")
    assert sorted(logged[1:3]) == [("delete", 1, "v"), ("delete", 2, "y")]
    assert logged[3:] == [("insert", 4, "y"), ("delete", 3, "z"), ("update", 4, "y")]


TANGLES = {
    "plain": "(id integer PRIMARY KEY, a int UNIQUE, b text, c int)",
    "text_key": "(id text PRIMARY KEY, a int, b text COLLATE NOCASE UNIQUE, c int)",
    "no_rowid": "(id text COLLATE NOCASE, a int UNIQUE, b text, c int, PRIMARY KEY (id, b)) WITHOUT ROWID",
    "no_key": "(id int, a int, b text, c int, UNIQUE (a, b) ON CONFLICT REPLACE)",
    "defaulted": "(id integer PRIMARY KEY, a int NOT NULL DEFAULT 1 UNIQUE, b text, c int)",
    "generated": "(id integer PRIMARY KEY, a int, b text, c int, g int AS (a + c) UNIQUE)",
    "own_parent": "(id integer PRIMARY KEY, a int UNIQUE, b text, c int REFERENCES own_parent ON UPDATE CASCADE "
    "ON DELETE SET NULL)",
    "by_expression": """(id integer PRIMARY KEY, a int, b text, c int);
        CREATE UNIQUE INDEX "odd (index" ON by_expression (lower(b) DESC, /* , */ a % 2) WHERE c > 2""",
    "touched": """(id integer PRIMARY KEY, a int UNIQUE, b text, c int);
        CREATE TRIGGER on_insert AFTER INSERT ON touched BEGIN UPDATE touched SET c = -1 WHERE id = NEW.id; END;
        CREATE TRIGGER on_update AFTER UPDATE OF a ON touched BEGIN DELETE FROM touched WHERE id = NEW.c; END""",
}


def test_random_conflicts_leave_an_equal_target_without_a_copy(pipeline, source):
    for name, definition in TANGLES.items():
        source.run(f"CREATE TABLE {name} {definition}")
    pipeline.flags = ["--keyless", "full"]
    pipeline.sync()
    chance = random.Random(1)

    def value(column):
        return (
            f"'{chance.choice('abAB')}'"
            if column == "b"
            else chance.choice([*range(1, 7)] + ["NULL"] * (column != "id"))
        )

    def statement():
        table, column = chance.choice(list(TANGLES)), chance.choice(["id", "a", "b", "c"])
        how = chance.choice(["", "OR REPLACE", "OR REPLACE", "OR IGNORE", "OR FAIL"])
        rows = ", ".join("({}, {}, {}, {})".format(*map(value, ["id", *"abc"])) for _ in range(chance.randint(1, 3)))
        insert = f"INSERT {how} INTO {table} (id, a, b, c) VALUES {rows}"
        update = f"UPDATE {how} {table} SET {column} = {value(column)} WHERE a < {value('id')}"
        upsert = f"{insert} ON CONFLICT DO UPDATE SET c = excluded.c"
        return chance.choice([insert, insert, update, upsert, f"DELETE FROM {table} WHERE id = {value('id')}"])

    for recursive in ("OFF", "ON", "OFF"):
        source.run(f"PRAGMA recursive_triggers = {recursive}")
        for _ in range(1500):
            with suppress(sqlite3.IntegrityError):
                source.run(statement())
        assert not copied_again(pipeline)
    # A change that was lost or repeated may have been put right by a later one.
    for name in TANGLES.keys() - {"no_key", "no_rowid"}:
        held = set()
        for op, key, before in changes(pipeline, name, "id", "_before"):
            if op != "insert":
                held.remove(before["id"] if op == "update" else key)
            if op != "delete":
                assert key not in held
                held.add(key)
        assert {str(key) for key in held} == set(source.run(f"SELECT id FROM {name}"))


def test_values_are_exact(pipeline, source, target):
    source.run("CREATE TABLE kinds (id integer PRIMARY KEY, r real, b blob, t text, n decimal(9,2), f boolean, d date)")
    insert = "INSERT INTO kinds (r, b, t, n, f, d) VALUES (?, ?, ?, ?, ?, ?)"
    rows = [
        (0.1 + 0.2, b"\0\xff", "é\t\\ 😀", 1.5, 1, "2024-03-04"),
        (5e-324, b"", "", -(2**63), 0, None),
        (float("inf"), bytes(range(256)) * 4000, None, 1e-7, None, "soon"),
    ]
    source.session().connection.executemany(insert, rows)
    pipeline.sync()
    source.session().connection.executemany(insert, rows)
    assert not copied_again(pipeline)
    types = list(target.reader().tables()["public", "kinds"].values())
    assert types == ["bigint", "double precision", "bytea", "text", "numeric", "boolean", "text"]
    pipeline.tailrace.run("verify").succeeds()


def test_a_column_with_a_value_of_another_type_becomes_text(pipeline, source, target):
    source.run("CREATE TABLE mixed (id integer PRIMARY KEY, early int, late int, loose)")
    source.run("INSERT INTO mixed VALUES (1, '0x10', 1, 1), (2, 1.5, 2, 1.0), (3, 3, 3, x'00ff')")
    pipeline.sync()
    source.run("INSERT INTO mixed VALUES (4, 4, 'many', CAST(x'ff' AS text))")
    pipeline.sync()
    assert target.run("TABLE mixed ORDER BY id") == ["1|0x10|1|1", "2|1.5|2|1.0", r"3|3|3|\x00ff", r"4|4|many|\xff"]
    pipeline.tailrace.run("verify").succeeds()


def test_a_key_that_may_be_null_is_not_trusted(pipeline, source):
    source.run("CREATE TABLE codes (code text PRIMARY KEY, n int); INSERT INTO codes VALUES ('a', 1)")
    pipeline.sync()
    source.run("INSERT INTO codes VALUES (NULL, 2), (NULL, 3)")
    assert copied_again(pipeline)
    source.run("DELETE FROM codes WHERE n = 2")
    assert not copied_again(pipeline)


@pytest.mark.parametrize(
    ("alteration", "needs_copy"),
    [
        ("CREATE INDEX by_label ON items (label); CREATE TABLE more (id integer PRIMARY KEY); VACUUM", False),
        ("ALTER TABLE items RENAME TO goods; ALTER TABLE goods RENAME TO items", True),
        ("ALTER TABLE items ADD n int DEFAULT 7", True),
        ("ALTER TABLE items RENAME label TO title", False),
        ("ALTER TABLE items DROP label", True),
        ("ALTER TABLE items RENAME label TO t; ALTER TABLE items DROP t; ALTER TABLE items ADD t text", True),
        ("ALTER TABLE items DROP label; ALTER TABLE items ADD label text", True),
        ("CREATE UNIQUE INDEX one ON items (label); REPLACE INTO items VALUES (9, 'c')", True),
        ("CREATE TRIGGER t AFTER INSERT ON items BEGIN UPDATE items SET label = 't' WHERE id = NEW.id; END", True),
        (REBUILD + "COMMIT", True),
    ],
)
def test_schema_changes_break_no_write_and_are_followed(shop, source, alteration, needs_copy):
    shop.sync()
    writes = "INSERT INTO items DEFAULT VALUES; UPDATE items SET id = (SELECT min(id) - 1 FROM items) WHERE id = 4"
    source.run(f"{writes}; {alteration}; {writes}")
    assert copied_again(shop) == needs_copy
    source.run(writes)
    assert not copied_again(shop)


@pytest.mark.parametrize(
    ("table", "more"),
    [
        ("new", ""),
        ("old", ""),
        ("t", ", state text NOT NULL DEFAULT open, UNIQUE (name, state)"),
        ("t", ', state text NOT NULL DEFAULT "open", UNIQUE (name, state)'),
        ("t", '); CREATE UNIQUE INDEX i ON t (name || "x") WHERE (name <> "none"'),
        pytest.param("t", "".join(f", c{number} int" for number in range(1100)), id="wide"),
    ],
)
def test_odd_definitions_break_no_write(pipeline, source, table, more):
    source.run(f"CREATE TABLE {table} (id integer PRIMARY KEY, name text UNIQUE {more})")
    source.run(f"INSERT INTO {table} (id, name) VALUES (1, 'a'), (2, 'b')")
    pipeline.sync()
    source.session().connection.setconfig(sqlite3.SQLITE_DBCONFIG_DQS_DML, False)
    source.run(f"REPLACE INTO {table} (id, name) VALUES (3, 'a'); UPDATE {table} SET id = 4 WHERE id = 2")
    source.run(f"DELETE FROM {table} WHERE id = 3")
    assert not copied_again(pipeline)
    assert changes(pipeline, table, "id") == [("delete", 1), ("insert", 3), ("update", 4), ("delete", 3)]


def test_triggers_that_would_fail_a_write_are_not_added(shop, source):
    source.run("ALTER TABLE items RENAME TO old; CREATE UNIQUE INDEX odd ON old (label) WHERE old.id > 1")
    shop.sync_fails("public.old", "would make its writes fail", "--exclude")
    assert source.run("SELECT name FROM sqlite_schema WHERE type = 'trigger'") == []
    source.run("INSERT INTO old (label) VALUES ('d')")


def test_an_eviction_is_seen_though_the_applications_trigger_meets_many_conflicts(pipeline, source):
    source.run("""
        CREATE TABLE users (id integer PRIMARY KEY, name text UNIQUE); INSERT INTO users VALUES (1, 'ann');
        CREATE TABLE counts (name text PRIMARY KEY, n int);
        WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 40) INSERT INTO counts SELECT n, 0 FROM s;
        CREATE TRIGGER count BEFORE INSERT ON users BEGIN
          INSERT INTO counts SELECT name, 0 FROM counts WHERE true ON CONFLICT DO UPDATE SET n = n + 1;
        END
    """)
    pipeline.sync()
    source.run("REPLACE INTO users VALUES (2, 'ann')")
    assert not copied_again(pipeline)


def test_a_delete_is_not_lost_among_more_rows_than_are_kept_track_of(shop, source):
    source.run("""
        CREATE TABLE heavy (id integer PRIMARY KEY, body blob);
        WITH RECURSIVE s (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT 75)
        INSERT INTO heavy SELECT n, zeroblob(520000) FROM s;
        CREATE TRIGGER fill BEFORE DELETE ON items BEGIN INSERT OR IGNORE INTO heavy SELECT id, NULL FROM heavy; END
    """)
    shop.flags = ["--snapshot", "never"]
    shop.sync()
    source.run("DELETE FROM items WHERE id = 1")
    assert "public.items will be copied again" in shop.sync().output
    shop.expect_equal("items")


def test_writes_go_on_once_a_dropped_audit_table_is_noticed(shop, source):
    run = shop.start()
    shop.wait_until_equal()
    source.run("DROP TABLE _tailrace_shop_changes")
    run.fails("missing", "--on-gap recopy")
    source.session("with the schema read anew").run("DELETE FROM items WHERE id = 1")
    assert "audit table" in shop.sync("--on-gap", "recopy").output
    shop.expect_equal()


def test_a_renamed_table_keeps_its_rows_without_a_copy(shop, source, target):
    shop.sync()
    source.run("DELETE FROM items WHERE id = 1; ALTER TABLE items RENAME TO goods; DELETE FROM goods WHERE id = 2")
    assert not copied_again(shop)
    assert list(target.reader().tables()) == [("public", "goods")]


def test_a_rebuilt_table_that_was_given_its_old_triggers_is_noticed(shop, source):
    shop.sync()
    triggers = source.run("SELECT sql FROM sqlite_schema WHERE type = 'trigger' ORDER BY rowid")
    source.run(REBUILD + ";".join([*triggers, "COMMIT"]))
    assert copied_again(shop)


def test_a_dropped_trigger_is_noticed_while_running(shop, source):
    shop.start()
    shop.wait_until_equal()
    [name] = [name for name in source.footprint() if name.endswith("after_delete")]
    source.run(f"BEGIN IMMEDIATE; DROP TRIGGER {name}; DELETE FROM items WHERE id = 1; COMMIT")
    shop.wait_until_equal()
    source.run("DELETE FROM items WHERE id = 2")
    shop.wait_until_equal()
    wait_for(lambda: not source.audit_rows(), "the delivered rows to be cleared")


def test_a_restored_file_is_a_gap(shop, source, tmp_path):
    shop.sync()
    source.back_up(tmp_path / "backup")
    source.run("DELETE FROM items WHERE id = 1")
    shop.sync()
    source.restore(tmp_path / "backup")
    source.run("UPDATE items SET label = 'after the restore'")
    shop.sync_fails("restored", "--on-gap recopy")
    shop.sync("--on-gap", "recopy")
    shop.expect_equal()


def test_rows_are_cleared_only_once_the_log_has_them(shop, source):
    shop.sync()
    source.run("UPDATE items SET label = big(10000)")
    # The file's own log is emptied first, so that the limit stops only tailrace's.
    source.run("PRAGMA wal_checkpoint(TRUNCATE)")
    assert shop.start("--once", file_limit=200_000).wait() != 0
    assert source.audit_rows().count("u") == 3
    assert shop.tailrace.status()["sources"][0]["wal_held_bytes"] > 900_000
    assert not copied_again(shop)
    assert shop.tailrace.status()["sources"][0]["wal_held_bytes"] == 0


def test_installing_waits_for_a_writer(shop, source):
    source.session("open").run("BEGIN IMMEDIATE; UPDATE items SET label = 'open'")
    run = shop.start()
    wait_for(lambda: "locked" in run.output, lambda: f"the wait to be reported:\n{run}")
    source.session("open").run("COMMIT")
    shop.wait_until_equal()


def test_only_the_chosen_tables_get_triggers(shop, source):
    source.run("CREATE TABLE heap (n int); INSERT INTO heap VALUES (1), (1); CREATE VIRTUAL TABLE words USING fts5(w)")
    shop.sync_fails("heap", "--keyless")
    shop.sync_fails("no table matches", "items", flags=["--tables", "itmes"])
    assert source.footprint() == []
    watched = "SELECT DISTINCT tbl_name FROM sqlite_schema WHERE type = 'trigger'"
    shop.sync("--keyless", "skip").warns("words", "virtual table")
    assert source.run(watched) == ["items"]
    shop.flags = ["--keyless", "full", "--tables", "heap"]
    shop.sync()
    source.run("UPDATE heap SET n = 2 WHERE rowid = 1")
    shop.sync()
    shop.expect_equal("heap")
    assert source.run(watched) == ["heap"]


def test_concealed_columns_never_reach_the_log(pipeline, source, target):
    source.run("CREATE TABLE people (id integer PRIMARY KEY, card text, pin text, name text)")
    pipeline.sync_fails("no column matches", flags=["--mask", "people.crad"])
    pipeline.flags = ["--mask", "people.card", "--exclude-columns", "people.pin"]
    pipeline.sync()
    source.run("INSERT INTO people VALUES (1, 'SECRET', 'SECRET', 'ann')")
    pipeline.sync()
    source.run("ALTER TABLE people RENAME pin TO code; INSERT INTO people VALUES (2, 'SECRET', 'SECRET', 'bob')")
    pipeline.sync()
    assert target.run("TABLE people ORDER BY id") == ["1|***|ann", "2|***|bob"]
    assert "SECRET" not in pipeline.tailrace.run("tail", "people", "--from", "0").succeeds().stdout
    pipeline.tailrace.run("verify").succeeds()
    pipeline.flags = []
    pipeline.sync_fails("card", "--unmask")


def test_snapshot_verify_and_status_under_writes(shop, source, target):
    tailrace = shop.tailrace
    shop.start()
    shop.wait_until_equal()
    with Background(source, lambda session: session.run("UPDATE items SET label = md5(label) WHERE id = 3"), 0.005):
        target.run("UPDATE items SET label = 'wrong' WHERE id = 1")
        assert tailrace.run("verify").wait() == 1
        tailrace.run("verify", "--repair").succeeds()
        target.run("DELETE FROM items WHERE id = 2")
        tailrace.run("snapshot", "items", "--where", "id = 2", "--wait").succeeds()
        assert target.run("SELECT label FROM items WHERE id = 2") == ["b"]
        tailrace.run("snapshot", "items", "--wait").succeeds()
        tailrace.run("verify").succeeds()
    shop.wait_until_equal()
    assert [table["state"] for table in tailrace.status()["sources"][0]["tables"]] == ["streaming"]


def test_drop_leaves_the_schema_as_it_was(shop, source, tmp_path):
    schema = source.run("SELECT sql FROM sqlite_schema")
    shop.sync()
    with Tailrace(tmp_path / "second") as second:
        Pipeline(second, source).sync_fails("another data directory")
    shop.tailrace.run("drop", "shop", "--yes").succeeds()
    assert source.run("SELECT sql FROM sqlite_schema") == schema


def test_bad_files_are_named_and_left_alone(tailrace, tmp_path):
    missing, text, journalled = (tmp_path / name for name in ("missing.db", "text.db", "journalled.db"))
    text.write_text("not a database, but long enough to be taken for one")
    tailrace.run("sync", f"sqlite:{missing}", "--once").fails("cannot open")
    tailrace.run("sync", f"sqlite:{text}", "--once").fails("not a SQLite database")
    tailrace.run("sync", "sqlite:", "--once").fails("sqlite:PATH", code=2)
    assert not missing.exists()
    with closing(sqlite3.connect(journalled)) as connection:
        connection.execute("CREATE TABLE t (id integer PRIMARY KEY)")
    tailrace.run("sync", f"sqlite:{journalled}", "--once").succeeds().warns("PRAGMA journal_mode = WAL")
