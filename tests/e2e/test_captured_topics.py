"""A captured table, read as a topic, agrees with its source. Postgres itself judges whether the values are equal."""

import base64
import itertools
import json
import shlex

import pytest

from tests.support.pipeline import Pipeline
from tests.support.wait import wait_for

# Each type with an ordinary value, then odd ones.
VALUES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768"],
    "bigint": ["9223372036854775807"],
    "real": ["0.1", "NaN"],
    "float8": ["1e-300", "-Infinity"],
    "numeric(9,2)": ["-1234567.89", "NaN"],
    "numeric": ["10.125", "NaN", "1e60"],
    "date": ["2024-02-29", "infinity"],
    "time": ["23:59:59.999999", "24:00:00"],
    "timestamp": ["1969-12-31 23:59:59.5", "-infinity"],
    "timestamptz": ["2024-06-01 12:00:00+02", "infinity"],
    "interval": ["1 year 2 mons -3 days 100:05:06.7", "3000000 hours"],
    "uuid": ["a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    "bytea": ["\\x00ff", ""],
    "text": ['naïve "🙂"\n', ""],
    "jsonb": ['{"a": [1, null]}', "null"],
    "int[]": ["{{1,2},{3,NULL}}"],
}


@pytest.fixture
def capture(source, tailrace):
    """A pipeline with no target, not yet run."""
    yield Pipeline(tailrace, source)
    for run in tailrace.runs:
        run.kill()


def rows_of(run):
    return [json.loads(line, parse_int=str, parse_float=str) for line in run.stdout.split("\n")[:-1]]


def printed(tailrace, *command):
    return rows_of(tailrace.run(*command).succeeds())


def kept_copy(changes, key):
    """The rows of a consumer that applies every change. JSON leaves an absent cell out."""
    rows: list[dict[str, object]] = []

    def take(wanted):
        found = [row for row in rows if all(row[name] == wanted[name] for name in key)]
        return rows.pop(rows.index(found[0])) if found else {}

    for change in changes:
        cells = {name: value for name, value in change.items() if not name.startswith("_")}
        if change["_op"] == "truncate":
            rows.clear()
        elif key:
            # During a chunked copy, a change may find no row, or one in its way.
            old = take(change["_before"] or cells)
            whole = all(name.startswith("_before.") for name in change.get("_absent") or [])
            if change["_op"] != "delete" and (old or whole):
                take(cells)
                rows.append(old | cells)
        elif change["_op"] in ("read", "insert"):
            rows.append(cells)
        else:
            old = change["_before"]
            rows.remove(old)
            if change["_op"] == "update":
                rows.append(old | cells)
    return rows


def expect_rows(source, table, rows):
    source.run(f"DROP TABLE IF EXISTS seen; CREATE TEMP TABLE seen (LIKE {table})")
    columns = source.run(
        "SELECT attname, atttypid::regtype FROM pg_attribute WHERE attrelid = 'seen'::regclass AND attnum > 0"
    )
    types = dict(column.split("|") for column in columns)
    for row in rows:
        assert list(row) == list(types)
        cells = [base64.b64decode(cell) if cell and types[name] == "bytea" else cell for name, cell in row.items()]
        source.session().connection.execute(f"INSERT INTO seen VALUES ({', '.join(['%s'] * len(cells))})", cells)
    assert (
        source.run(f"TABLE {table} EXCEPT ALL TABLE seen") == source.run(f"TABLE seen EXCEPT ALL TABLE {table}") == []
    )


def expect_agreement(source, tailrace, table, key=("id",)):
    expect_rows(source, table, printed(tailrace, "sql", f"select * from {table}"))
    expect_rows(source, table, kept_copy(printed(tailrace, "tail", table), key))


def test_values_agree_when_copied_streamed_and_backfilled(capture, source, tailrace):
    names = [f"c{number}" for number in range(len(VALUES))]
    source.run(f"CREATE TABLE kinds (id serial PRIMARY KEY, {', '.join(map('{} {}'.format, names, VALUES))})")
    source.run("CREATE TABLE grown (id int PRIMARY KEY); INSERT INTO grown VALUES (1)")

    def insert_values():
        for index in range(3):
            cells = [f"'{values[index]}'" if index < len(values) else "NULL" for values in VALUES.values()]
            source.run(f"INSERT INTO kinds VALUES (DEFAULT, {', '.join(cells)})")

    insert_values()
    capture.sync()
    insert_values()
    defaults = [(kind, value) for kind, values in VALUES.items() for value in values]
    for number, (kind, value) in enumerate(defaults):
        source.run(f"ALTER TABLE grown ADD c{number} {kind} DEFAULT '{value}'")
    source.run("INSERT INTO grown VALUES (2)")
    capture.sync()

    expect_agreement(source, tailrace, "kinds")
    expect_agreement(source, tailrace, "grown")
    old, new = printed(tailrace, "sql", "select * from grown order by id")
    assert old | {"id": "2"} == new
    assert {change["_op"] for change in printed(tailrace, "tail", "grown")} == {"read", "insert"}


def test_changes_agree_while_a_sync_runs(capture, source, tailrace):
    source.run("""
        CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
        CREATE TABLE bag (n int, body text);
        CREATE TABLE ranks (id int PRIMARY KEY DEFERRABLE, n int);
        ALTER TABLE bag REPLICA IDENTITY FULL;
        ALTER TABLE ranks REPLICA IDENTITY FULL;
        INSERT INTO docs SELECT n, 0, big() FROM generate_series(1, 5) n;
        INSERT INTO bag VALUES (1, NULL), (1, NULL), (2, big());
        INSERT INTO ranks VALUES (1, 1), (2, 2), (3, 3)
    """)
    capture.start()
    capture.catch_up()
    follower = tailrace.start("tail", "docs", "--follow")
    source.run("""
        UPDATE docs SET n = 1; UPDATE docs SET id = 10 WHERE id = 1; DELETE FROM docs WHERE id = 2;
        INSERT INTO docs VALUES (1, 2, NULL); UPDATE docs SET n = n + 1;
        DELETE FROM bag WHERE ctid = '(0,1)'; UPDATE bag SET n = n + 1;
        UPDATE ranks SET id = id + 1
    """)
    capture.catch_up()
    expect_agreement(source, tailrace, "docs")
    expect_agreement(source, tailrace, "bag", key=None)
    expect_agreement(source, tailrace, "ranks", key=None)
    assert printed(tailrace, "tail", "docs", "--where", "id = 2 and _op = 'update'")[0]["_absent"] == ["body"]
    tailrace.run("tail", "docs", "--where", "body is null").fails("body")

    source.run("TRUNCATE bag; INSERT INTO bag VALUES (9, 'x'); ALTER TABLE docs ALTER id TYPE int USING id + 100")
    wait_for(lambda: '"truncate"' in follower.stdout, lambda: f"the table to be copied again:\n{follower}")
    capture.catch_up()
    expect_agreement(source, tailrace, "docs")
    expect_agreement(source, tailrace, "bag", key=None)
    changes = printed(tailrace, "tail", "docs")
    wait_for(lambda: rows_of(follower) == changes, lambda: f"the follower to have every change:\n{follower}")


def test_a_plain_numeric_is_a_number(capture, source, tailrace):
    source.run("CREATE DOMAIN price AS numeric; CREATE TABLE orders (id int PRIMARY KEY, total numeric, tip price)")
    source.run("INSERT INTO orders VALUES (1, 10, 10), (2, 5.4, 9), (3, 5, 0.5)")
    capture.sync()
    assert printed(tailrace, "sql", "select sum(total) as s, max(tip) as m from orders") == [{"s": "20.4", "m": "10.0"}]
    assert [row["total"] for row in printed(tailrace, "tail", "orders", "--where", "total > 5")] == ["10", "5.4"]
    assert [row["total"] for row in printed(tailrace, "tail", "orders", "--where", "total = 5")] == ["5"]


def test_a_join_sees_whole_transactions(capture, source, tailrace):
    source.run("CREATE TABLE debits (id int PRIMARY KEY, n int); CREATE TABLE credits (id int PRIMARY KEY, n int)")
    source.run("INSERT INTO debits VALUES (1, 0); INSERT INTO credits VALUES (1, 0)")
    capture.start()
    capture.catch_up()
    for _ in range(5):
        query = tailrace.start("sql", "select d.n = c.n as balanced from debits d join credits c using (id)")
        while query.running:
            source.run("UPDATE debits SET n = n + 1; UPDATE credits SET n = n + 1")
        assert rows_of(query.succeeds()) == [{"balanced": True}]


def test_a_copy_that_was_cut_short_gives_no_rows_and_leaves_none(pipeline, slow_copy, source, tailrace):
    pipeline.start()
    slow_copy.wait_for_copy()
    count = "select count(*) as n from changes('heavy')"
    wait_for(lambda: rows_of(tailrace.run("sql", count)) not in ([], [{"n": "0"}]), "some rows to be copied")
    tailrace.run("sql", "select count(*) from heavy").fails("being copied")
    pipeline.last.kill()
    source.run("DELETE FROM heavy WHERE id < 1998")
    slow_copy.lift()
    pipeline.sync()
    expect_agreement(source, tailrace, "heavy")


def test_freed_history_is_refused(capture, source, tailrace):
    source.run("CREATE TABLE docs (id serial PRIMARY KEY, body text)")
    capture.start("--segment-size", "1MiB", "--retain-size", "1MiB")
    capture.catch_up()
    first = tailrace.segments()[0]
    for _ in range(3):
        source.run("INSERT INTO docs (body) SELECT big() FROM generate_series(1, 400)")
        source.wait_for_slot()
    wait_for(lambda: not first.exists(), "the first segment to be freed")
    tailrace.run("sql", "select count(*) from docs").fails("retention")
    tailrace.run("sql", "select count(*) from changes('docs')").fails("retention", "--from")


def test_a_skipped_copy_is_refused_until_its_remedy_is_taken(capture, source, tailrace):
    source.run("CREATE TABLE docs (id int PRIMARY KEY, n int); CREATE TABLE bag (n int)")
    source.run("ALTER TABLE bag REPLICA IDENTITY FULL")
    source.run("INSERT INTO docs VALUES (1, 0), (2, 0); INSERT INTO bag VALUES (1)")
    capture.start("--snapshot", "never")
    capture.catch_up()
    source.run("UPDATE docs SET n = 1 WHERE id = 1; INSERT INTO bag VALUES (2)")
    capture.catch_up()
    assert [change["_op"] for change in printed(tailrace, "tail", "docs")] == ["update"]
    for table in ("docs", "bag"):
        refusal = tailrace.run("sql", f"select count(*) from {table}").fails("never had a copy")
        tailrace.run(*shlex.split(refusal.stderr.split("`")[1])[1:]).succeeds()
    expect_agreement(source, tailrace, "docs")
    expect_agreement(source, tailrace, "bag", key=None)


def test_rows_agree_during_and_after_a_chunked_copy(capture, source, tailrace):
    source.run("CREATE TABLE docs (id int PRIMARY KEY, n int, body text)")
    source.run("INSERT INTO docs SELECT n, 0, big() FROM generate_series(1, 40) n")
    capture.start("--chunk-size", "4", "--chunk-rate", "20")
    capture.catch_up()
    copy = tailrace.start("snapshot", "docs", "--wait")
    for step in itertools.takewhile(lambda _: copy.running, range(1, 14)):
        source.run(f"UPDATE docs SET id = -id WHERE id = {41 - step}; UPDATE docs SET n = n + 1 WHERE id % 3 = 0")
        source.run(f"DELETE FROM docs WHERE id = {2 * step}; INSERT INTO docs VALUES ({100 + step}, 0, 'new')")
        assert printed(tailrace, "sql", "select count(body) as n from docs") == [{"n": "40"}]
    copy.succeeds()
    capture.catch_up()
    expect_agreement(source, tailrace, "docs")

    before = printed(tailrace, "tail", "docs")
    tailrace.run("snapshot", "docs", "--where", "id = 1", "--wait").succeeds()
    added = printed(tailrace, "tail", "docs")[len(before) :]
    assert [(change["_op"], change["id"]) for change in added] == [("read", "1")]
    expect_agreement(source, tailrace, "docs")


def test_a_copy_for_one_sink_is_not_in_the_topic(pipeline, source, target, tailrace):
    source.run("CREATE TABLE docs (id int PRIMARY KEY); CREATE TABLE bag (n int)")
    source.run("ALTER TABLE bag REPLICA IDENTITY FULL; INSERT INTO docs VALUES (1); INSERT INTO bag VALUES (1)")
    pipeline.start()
    pipeline.catch_up()
    tailrace.run("snapshot", "--sink", target.name, "--wait").succeeds()
    for table in ("docs", "bag"):
        assert [change["_op"] for change in printed(tailrace, "tail", table)] == ["read"]
        assert printed(tailrace, "sql", f"select count(*) as n from {table}") == [{"n": "1"}]


def test_a_topic_follows_its_table_through_ddl(capture, source, tailrace):
    source.run(
        "CREATE TABLE docs (gone text, id int PRIMARY KEY, a text, b text, total numeric(5,2), code int NOT NULL)"
    )
    source.run("INSERT INTO docs VALUES ('x', 1, 'a', 'b', 1.5, 10)")
    capture.start()
    capture.catch_up()
    follower = tailrace.start("tail", "docs", "--follow")
    wait_for(lambda: follower.stdout, lambda: f"the first row:\n{follower}")
    source.run("ALTER TABLE docs RENAME TO papers")
    statements = [
        "ALTER TABLE papers DROP gone",
        "ALTER TABLE papers RENAME a TO c; ALTER TABLE papers RENAME b TO a; ALTER TABLE papers RENAME c TO b",
        "ALTER TABLE papers ALTER total TYPE numeric(9,2)",
        "ALTER TABLE papers ALTER id TYPE bigint",
        "ALTER TABLE papers DROP CONSTRAINT docs_pkey, ADD PRIMARY KEY (code)",
    ]
    for number, statement in enumerate(statements, 2):
        source.run(statement)
        source.run(f"INSERT INTO papers (id, a, b, total, code) VALUES ({number}, 'p', 'q', 2, {number})")
        wait_for(lambda: f'"id":{number},' in follower.stdout, lambda: f"the new row:\n{follower}")  # noqa: B023
        capture.catch_up()
        expect_agreement(source, tailrace, "papers")
    assert printed(tailrace, "tail", "papers", "--where", "id = 1")[0]["b"] == "a"

    source.run("DROP TABLE papers")
    follower.fails("dropped at the source")
    assert printed(tailrace, "topics") == []
