"""A target that is the source of another sync."""

import pytest

from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.wait import wait_for


@pytest.fixture
def middle(new_source):
    return new_source("middle")


@pytest.fixture
def second(tmp_path, middle):
    with Tailrace(tmp_path / "second") as program:
        yield program


@pytest.mark.parametrize("state_schema", ["tailrace", "public"])
def test_chain_carries_rows_and_schema_changes_but_no_bookkeeping(
    shop, source, middle, target, tailrace, second, state_schema
):
    first_leg, second_leg = Pipeline(tailrace, source, middle), Pipeline(second, middle, target)
    first_leg.start("--state-schema", state_schema)
    first_leg.catch_up()
    second_leg.start()
    second_leg.catch_up()
    source.run("UPDATE items SET id = -id WHERE id < 4; ALTER TABLE items RENAME label TO name")
    source.run("ALTER TABLE items ADD r float8 DEFAULT random()")
    source.run("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    first_leg.catch_up()
    second_leg.catch_up()
    source.run("ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (name)")
    source.run("DELETE FROM items WHERE id = 5")
    whole = Pipeline(tailrace, source, target)
    first_leg.wait_until_equal()
    second_leg.wait_until_equal("items", "orders")
    whole.expect_equal()
    second_leg.catch_up()
    (captured,) = second.status()["sources"]
    assert sorted(table["name"] for table in captured["tables"]) == ["public.items", "public.orders"]


def test_loop_is_refused(shop, source, middle, new_source, tailrace, second, tmp_path):
    Pipeline(tailrace, source, middle).sync()
    Pipeline(second, middle, source).sync_fails("items", "loop")

    last = new_source("last")
    Pipeline(second, middle, last).sync()
    with Tailrace(tmp_path / "third") as third:
        Pipeline(third, last, source).sync_fails("items", "loop", flags=["--snapshot", "never"])
    assert source.run("SELECT count(*) FROM items") == ["10"]


def test_loop_of_a_table_that_came_later_is_refused(shop, source, middle, new_source, tailrace, second, tmp_path):
    last = new_source("last")
    first_leg, second_leg = Pipeline(tailrace, source, middle), Pipeline(second, middle, last)
    for leg in (first_leg, second_leg):
        leg.start()
        leg.catch_up()
    source.run("CREATE TABLE later (id int PRIMARY KEY)")
    wait_for(lambda: last.run("SELECT to_regclass('later')") != ["NULL"], "the table to reach the end")
    with Tailrace(tmp_path / "third") as third:
        Pipeline(third, last, source).sync_fails("later", "loop", flags=["--tables", "later"])
