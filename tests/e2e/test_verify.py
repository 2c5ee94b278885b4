"""`verify` and its repairs."""

import json
import random

import pytest

from tests.support.background import Background
from tests.support.wait import wait_for


def verdicts(tailrace, *flags, code):
    run = tailrace.run("verify", "--json", *flags)
    assert run.wait() == code, run
    (sink,) = json.loads(run.stdout)["sinks"]
    return {table["name"]: table for table in sink["tables"]}


def found(table):
    return sorted((each["kind"], *each["key"].values(), *each["columns"]) for each in table["differences"])


@pytest.fixture
def busy(pipeline, source):
    """A running sync whose tables are written all the time. Row 7 is never still."""
    source.run("CREATE TABLE items (id int PRIMARY KEY, n int, label text, body text)")
    source.run("INSERT INTO items SELECT i, 0, 'item' FROM generate_series(1, 20000) i")
    source.run("UPDATE items SET body = big() WHERE id = 7")
    source.run("CREATE TABLE ledger (n int); ALTER TABLE ledger REPLICA IDENTITY FULL")
    pipeline.start()
    pipeline.catch_up()
    choices = random.Random(1)

    def write(session):
        row = choices.randrange(1000, 20000)
        session.run(f"UPDATE items SET n = n + 1 WHERE id = 7; UPDATE items SET id = -id WHERE abs(id) = {row}")
        session.run(f"INSERT INTO ledger VALUES ({row % 5}); DELETE FROM ledger WHERE n = {row % 50}")

    with Background(source, write, 0) as writer:
        wait_for(lambda: writer.steps > 10, "writes")
        yield pipeline


@pytest.mark.parametrize("version", [13, 18])
def test_differences_are_named_and_mended_under_writes(busy, target, tailrace):
    for _ in range(3):
        assert {table["outcome"] for table in verdicts(tailrace, code=0).values()} == {"equal"}

    target.run("UPDATE items SET body = 'wrong' WHERE id = 7")
    target.run("DELETE FROM items WHERE id = 8; INSERT INTO items VALUES (0, 0)")
    untouched = "SELECT DISTINCT xmin::text FROM items WHERE id BETWEEN 9 AND 999 ORDER BY 1"
    before = target.run(untouched)
    expected = [("changed", "7", "body"), ("extra", "0"), ("missing", "8")]
    assert found(verdicts(tailrace, code=1)["public.items"]) == expected

    repaired = verdicts(tailrace, "--repair", code=0)["public.items"]
    assert (repaired["outcome"], found(repaired)) == ("repaired", expected)
    assert target.run("SELECT id, label, length(body) FROM items WHERE id IN (0, 7, 8) ORDER BY id") == [
        "7|item|6400",
        "8|item|NULL",
    ]
    assert target.run(untouched) == before
    verdicts(tailrace, code=0)


def test_values_that_only_look_equal_differ(pipeline, source, target, tailrace):
    source.run("CREATE TABLE t (a text, b int, n numeric, f float8, s text, j json, PRIMARY KEY (a, b))")
    source.run("""INSERT INTO t SELECT E'it''s\\n', i, 1.0, 0, '', '{"a": 1}' FROM generate_series(1, 5) i""")
    pipeline.sync()
    target.run("UPDATE t SET n = 1.00 WHERE b = 1; UPDATE t SET f = '-0' WHERE b = 2")
    target.run("""UPDATE t SET s = NULL WHERE b = 3; UPDATE t SET j = '{"a":1}' WHERE b = 4""")
    assert [each[2:] for each in found(verdicts(tailrace, code=1)["public.t"])] == [
        ("1", "n"),
        ("2", "f"),
        ("3", "s"),
        ("4", "j"),
    ]
    run = tailrace.run("verify", "mirror")
    assert run.stdout.count("\n") == 5, run
    tailrace.run("verify", "--repair").succeeds()
    pipeline.expect_equal()


def test_cells_keep_their_places_in_a_very_wide_row(pipeline, source, target, tailrace):
    spare = ", ".join(f"c{n} int" for n in range(1500))
    source.run("CREATE TYPE pair AS (x int, y int)")
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, a text, b text, padded bpchar, p pair, {spare})")
    source.run("INSERT INTO t SELECT i, 'x' || i, 'y', 'z ', '(,)' FROM generate_series(1, 8) i")
    pipeline.sync()
    target.run("UPDATE t SET a = b, b = a WHERE id = 1; UPDATE t SET a = 'x' || 5 - id WHERE id IN (2, 3)")
    target.run("UPDATE t SET padded = 'z' WHERE id = 4; UPDATE t SET p = NULL WHERE id = 5")
    target.run("UPDATE t SET c1499 = 0 WHERE id = 6")
    assert [each[1:] for each in found(verdicts(tailrace, code=1)["public.t"])] == [
        ("1", "a", "b"),
        ("2", "a"),
        ("3", "a"),
        ("4", "padded"),
        ("5", "p"),
        ("6", "c1499"),
    ]


def test_keyless_table_is_a_multiset(ledger, target, tailrace):
    ledger.sync()
    target.run("INSERT INTO ledger VALUES (1), (1)")
    (difference,) = verdicts(tailrace, code=1)["public.ledger"]["differences"]
    assert (difference["kind"], difference["copies"]) == ("extra", 2)
    verdicts(tailrace, "--repair", code=0)
    ledger.expect_equal()


def test_many_differences_end_in_a_copy(shop, source, target, tailrace):
    source.run("INSERT INTO items (label) SELECT 'x' FROM generate_series(1, 3000)")
    shop.sync()
    target.run("UPDATE items SET label = NULL")
    items = verdicts(tailrace, code=1)["public.items"]
    assert (len(items["differences"]), items["has_more"]) == (1000, True)
    verdicts(tailrace, "--repair", code=0)
    shop.expect_equal()


def test_other_encodings_and_wider_types_are_no_difference(pipeline, source, target, tailrace):
    source.recreate("ENCODING 'LATIN1'")
    source.run("CREATE TABLE t (id int PRIMARY KEY, v varchar(9), n numeric(4,1)); INSERT INTO t VALUES (1, 'é', 1.5)")
    target.run("CREATE TABLE t (own int DEFAULT 1, n numeric(9,3), v text, id bigint PRIMARY KEY)")
    pipeline.sync()
    verdicts(tailrace, code=0)
    target.run("UPDATE t SET n = 1.501")
    assert found(verdicts(tailrace, code=1)["public.t"]) == [("changed", "1", "n")]


def test_nothing_to_verify_is_no_success(shop, tailrace):
    tailrace.run("verify").fails("no sink", code=2)
    shop.sync()
    tailrace.run("verify", "miror").fails("miror", "mirror", code=2)
