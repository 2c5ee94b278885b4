"""Views over captured tables: how they are made, replaced and delivered, and how they stop."""

import random
import shutil
import threading

import psycopg
import pytest

from tests.support.views import Views
from tests.support.wait import wait_for

REVENUE = """
    select c.country, sum(o.total) as total, count(*) as orders
    from orders o join customers c on c.id = o.customer_id
    group by c.country
"""


@pytest.fixture
def views(source, tailrace):
    source.run("""
        CREATE TABLE customers (id int PRIMARY KEY, country text NOT NULL, name text);
        CREATE TABLE orders (id int PRIMARY KEY, customer_id int, total numeric(9,2), code text, note text);
        INSERT INTO customers VALUES (1, 'de', 'Ada'), (2, 'fr', 'Bo'), (3, 'de', 'Cy');
        INSERT INTO orders SELECT n, n % 3 + 1, n * 1.01, n FROM generate_series(1, 9) n
    """)
    yield Views(tailrace, source)
    for run in tailrace.runs:
        run.kill()


def difference(source, target, view, query):
    try:
        got = sorted(target.run(f"TABLE {view}"))
    except psycopg.errors.UndefinedTable:
        return f"no table {view}"
    wanted = sorted(source.run(query))
    return None if got == wanted else f"{got} != {wanted}"


def wait_until_equal(source, target, view, query):
    wait_for(lambda: not difference(source, target, view, query), lambda: difference(source, target, view, query))


def test_view_goes_to_a_sink_beside_its_source_and_is_a_topic(views, source, warehouse, tailrace):
    views.views = {"revenue": REVENUE, "best": "select country from revenue order by total desc limit 1"}
    views.sinks["warehouse"] = {"url": str(warehouse.path), "from": ["shop", "revenue"]}
    tailrace.run("check", views.file()).succeeds()
    views.once().succeeds()
    assert views.rows("from best") == ["de"]
    source.run("UPDATE customers SET country = 'fr' WHERE id = 1; DELETE FROM orders WHERE id = 2")
    views.once().succeeds()
    with warehouse.opened(read_only=True) as connection:
        rows = connection.execute("SELECT country, total::text, orders FROM public.revenue ORDER BY 1").fetchall()
        tables = connection.execute("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'public'").fetchall()
    assert rows == [("de", "13.13", 2), ("fr", "30.30", 6)]
    assert sorted(tables) == [("customers",), ("orders",), ("revenue",)]
    assert views.rows("from best") == ["fr"]
    assert '"_op":"update"' in tailrace.run("tail", "revenue").succeeds().stdout
    assert len(tailrace.run("history", "revenue", "fr").succeeds().stdout.splitlines()) == 2

    plan = {line["operator"].strip(". "): line for line in views.objects("EXPLAIN revenue")}
    assert plan["table"]["detail"].endswith("key country")
    assert (plan["inner join"]["rows"], plan["aggregate"]["rows"]) == (11, 2)
    assert plan["inner join"]["bytes"] > 0
    assert "view revenue (from shop): idle" in tailrace.run("status").succeeds().stdout
    assert "public.revenue: equal, 2 rows" in tailrace.run("verify").succeeds().stdout
    with warehouse.opened() as connection:
        connection.execute("UPDATE public.revenue SET total = 0 WHERE country = 'fr'")
    assert tailrace.run("verify").wait() == 1
    tailrace.run("verify", "--repair").succeeds()

    tailrace.run("drop", "shop").fails("view revenue", "--yes", code=2)
    tailrace.run("drop", "revenue").fails("`from` of warehouse", "--yes", code=2)
    assert not views.sql("DROP MATERIALIZED VIEW best").succeeds().messages("warning")
    views.sql("DROP MATERIALIZED VIEW revenue").succeeds().warns("sink warehouse takes view revenue")


def test_view_that_stops_as_it_is_made_says_so_when_it_is_read(views, source, tailrace):
    tailrace.run("sync", source.url(), "--once").succeeds()
    views.sql("CREATE MATERIALIZED VIEW numbers AS select id, name::int as n from customers").fails("stopped")
    views.sql("from numbers").fails("has not been filled", "tailrace status", code=2)


def test_replacing_a_view_sends_only_the_difference(views, source, target, tailrace):
    views.views = {"big": "select id, total from orders where total > 3", "many": "select count(*) as n from big"}
    views.send(target)
    views.once().succeeds()
    versions = "SELECT id, xmin FROM big WHERE id BETWEEN 4 AND 8"
    untouched = sorted(target.run(versions))

    def changes_since(offset):
        return views.rows(f"select _op, id from changes('big') where _offset > {offset}")

    [offset] = views.rows("select max(_offset) from changes('big')")
    views.views["big"] = "select id, total from orders where total > 2 and id <> 3 and id <> 9"
    views.once().succeeds()
    assert changes_since(offset) == ["delete|3", "delete|9", "insert|2"]
    assert target.run("TABLE many") == ["6"]

    [offset] = views.rows("select max(_offset) from changes('big')")
    views.views["big"] = views.views["big"].replace("total from", "total, case id when 2 then 'x' end as flag from")
    views.once().succeeds()
    assert changes_since(offset) == ["update|2"]
    assert sorted(target.run(versions)) == untouched
    assert not difference(source, target, "big", views.views["big"])

    views.views["big"] = "select customer_id::text as id, max(code) as total from orders group by 1"
    views.once().succeeds()
    assert sorted(target.run("SELECT id, total FROM big")) == ["1|9", "2|7", "3|8"]


def test_views_of_one_sink_commit_together_through_kills(views, source, target):
    views.views = {
        "dim": "select id, country from customers",
        "fact": "select id, customer_id from orders",
        "balance": "select sum(total) as total from orders",
        "events": "select id from changes('orders') where _op = 'insert'",
    }
    views.send(target)
    views.once().succeeds()
    [total] = target.run("TABLE balance")
    done = threading.Event()

    def write():
        session, n = source.session("writer"), 100
        while not done.is_set():
            n += 1
            session.run(f"""
                INSERT INTO orders VALUES ({n}, {n}, 1); INSERT INTO customers VALUES ({n}, 'x');
                UPDATE orders SET total = total - 1 WHERE id = 1; SELECT pg_sleep(0.002)
            """)

    def state():
        [row] = target.run("""
            SELECT (TABLE balance), (SELECT count(*) FROM fact WHERE customer_id NOT IN (SELECT id FROM dim)),
                   (SELECT count(*) FROM fact) - (SELECT count(*) FROM events), (SELECT count(*) FROM fact)
        """)
        assert row.startswith(f"{total}|0|9|")
        return int(row.split("|")[-1])

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for more in random.Random(1).choices(range(5, 80), k=5):
            run, goal = views.start(), state() + more
            wait_for(lambda goal=goal: state() >= goal, "more facts")
            run.kill()
    finally:
        done.set()
        writer.join()
    views.once().succeeds()
    assert not difference(source, target, "events", "SELECT id FROM orders WHERE id > 100")
    assert not difference(source, target, "fact", views.views["fact"])


def test_view_is_made_and_dropped_while_a_sync_runs(views, source, tailrace):
    run = tailrace.start("sync", source.url())
    wait_for(lambda: "following" in run.stderr, "the first copy")
    source.run("UPDATE orders SET note = big() WHERE id = 1")
    views.create("notes", "select id, code, length(note) as size from orders where note is not null")
    assert views.rows("from notes") == ["1|1|6400"]
    source.run("UPDATE orders SET id = 10, code = 'z' WHERE id = 1")
    wait_for(lambda: views.rows("from notes") == ["10|z|6400"], "the unchanged value to be carried")

    views.create("history", "select _op, code from changes('notes')")
    assert views.rows("from history") == ["delete|1", "insert|z", "read|1"]
    views.sql("DROP MATERIALIZED VIEW notes").fails("history", "reads view notes", code=2)
    views.sql("CREATE MATERIALIZED VIEW notes AS select id from orders").fails("OR REPLACE", code=2)
    tailrace.run("drop", "history", "--yes").succeeds()
    views.sql("DROP MATERIALIZED VIEW notes").succeeds()
    views.sql("from notes").fails("not found", code=2)
    run.stop()


def test_view_is_filled_by_a_copy_where_the_log_lacks_the_rows(views, source, target, new_target):
    views.settings = {"snapshot": "never"}
    views.once().succeeds()
    views.views = {"revenue": REVENUE, "added": "select id from changes('orders')"}
    views.send(target)
    source.run("UPDATE orders SET total = 0 WHERE id = 1")
    assert "for the views" in views.once().succeeds().stderr
    assert not difference(source, target, "revenue", REVENUE)

    late = new_target("late")
    views.send(late)
    views.once().succeeds()
    assert not difference(source, late, "revenue", REVENUE)
    assert late.run("TABLE added") == target.run("TABLE added") == ["1"]


def test_lost_state_and_new_copies_leave_the_view_right(views, source, target, tailrace):
    views.views = {"revenue": REVENUE}
    views.send(target)
    views.once().succeeds()
    shutil.rmtree(tailrace.data / "sources" / "views" / "state")
    source.run("DELETE FROM orders WHERE customer_id = 2")
    run = views.start()
    wait_until_equal(source, target, "revenue", REVENUE)
    source.change_unseen("DELETE FROM orders WHERE id = 2; UPDATE orders SET total = 7 WHERE id = 3")
    tailrace.run("snapshot", "orders", "--wait").succeeds()
    wait_until_equal(source, target, "revenue", REVENUE)
    source.run("ALTER TABLE orders ALTER total TYPE numeric(12,3) USING total * 2")
    wait_until_equal(source, target, "revenue", REVENUE)
    source.run("TRUNCATE orders")
    wait_until_equal(source, target, "revenue", REVENUE)
    run.stop()


def test_view_joins_two_sources_and_a_topic(views, source, new_source, tailrace):
    crm = new_source("crm")
    crm.run("CREATE TABLE orders (id int PRIMARY KEY, owner text); INSERT INTO orders VALUES (1, 'Di'), (2, 'Ed')")
    both = Views(tailrace, source, crm)
    both.publish("rates", "id,rate", "1,2", "2,3", "1,5")
    both.views = {"owned": "select * from orders"}
    both.once().fails("crm.public.orders", "shop.public.orders", code=2)
    both.views = {
        "owned": """select o.owner, s.total * r.rate as worth from shop.public.orders s
                    join crm.public.orders o using (id) join latest(rates, id) r using (id)"""
    }
    both.once().succeeds()
    crm.run("UPDATE orders SET owner = 'Flo' WHERE id = 2")
    both.once().succeeds()
    assert both.rows("select owner, worth::text from owned") == ["Di|5.05", "Flo|6.06"]


def test_failing_row_stops_or_parks_its_view_alone(views, source, target, tailrace):
    codes = "select id, code::int as code from orders"
    views.views = {
        "strict": codes,
        "reader": "select count(*) as n from strict",
        "lenient": {"sql": codes, "on_error": "park"},
        "keyed": {"sql": "select code, id from orders", "key": ["code"]},
        "revenue": REVENUE,
    }
    views.send(target)
    views.once().succeeds()
    run = views.start()
    source.run("UPDATE orders SET code = 'x' WHERE id = 1; UPDATE orders SET code = '2' WHERE id = 1")
    source.run("UPDATE orders SET code = 'oops', total = 0 WHERE id = 5; DELETE FROM orders WHERE id = 9")
    wait_until_equal(source, target, "revenue", REVENUE)
    assert "code = oops" in views.wait_for_state("strict", "stopped")["error"]["message"]
    assert "more than one row" in views.wait_for_state("keyed", "stopped")["error"]["message"]
    assert "view strict" in views.wait_for_state("reader", "waiting")["error"]["message"]
    assert target.run("SELECT count(*), (TABLE reader) FROM strict") == ["9|9"]
    assert not difference(source, target, "lenient", codes + " WHERE id <> 5")
    assert views.status("lenient")["parked_rows"] == 1
    assert "oops" in tailrace.run("rejects", "lenient").succeeds().stdout
    run.kill()
    views.once().fails("view strict", "oops")

    source.run("UPDATE orders SET code = 50 + id WHERE id IN (1, 5)")
    views.once().succeeds()
    for view in ("strict", "lenient"):
        assert not difference(source, target, view, codes)
    assert not difference(source, target, "keyed", "select code, id from orders")


def test_dropping_a_used_column_stops_the_view_by_name(views, source, target, tailrace):
    names = "select id, name from customers"
    views.views = {"names": names, "everything": "select * from orders", "revenue": REVENUE}
    views.send(target)
    views.once().succeeds()
    run = views.start()
    source.run("ALTER TABLE customers DROP name; ALTER TABLE orders ADD rush int DEFAULT 4")
    source.run("UPDATE customers SET country = 'it' WHERE id = 2; UPDATE orders SET total = 1 WHERE id = 1")
    assert "no column name" in views.wait_for_state("names", "failed")["error"]["message"]
    wait_until_equal(source, target, "revenue", REVENUE)
    wait_until_equal(source, target, "everything", "TABLE orders")
    assert len(target.run("TABLE names")) == 3
    source.run("ALTER TABLE customers ADD name text; UPDATE customers SET name = 'Gus' WHERE id = 1")
    wait_until_equal(source, target, "names", names)

    tailrace.run("pause", "names").succeeds()
    source.run("UPDATE customers SET name = 'Hal', country = 'es'")
    wait_until_equal(source, target, "revenue", REVENUE)
    assert target.run("SELECT name FROM names WHERE id = 1") == ["Gus"]
    tailrace.run("resume", "names").succeeds()
    wait_until_equal(source, target, "names", names)
    run.stop()


def test_numbers_stay_exact(source, target, tailrace):
    source.run("""
        CREATE TABLE t (id int PRIMARY KEY, big numeric(30,4), free numeric, f float8);
        INSERT INTO t VALUES (1, 12345678901234567890.0001, 0.1, 0.1), (2, 0.0002, 1.50, 1e20), (3, 1, 1.5, 'NaN')
    """)
    views = Views(tailrace, source)
    views.views = {
        "sums": "select sum(big) a, avg(big) b, sum(free) c, count(distinct free) d, sum(f) e, max(f) g from t"
    }
    views.send(target)
    views.once().succeeds()
    assert target.run("SELECT d, e, g FROM sums") == ["2|NaN|NaN"]
    source.run("DELETE FROM t WHERE id = 3; UPDATE t SET f = NULL WHERE id = 2")
    views.once().succeeds()
    assert target.run("TABLE sums") == [
        "12345678901234567890.0003|6172839450617283945.0001500000000000|1.6000000000|2|0.1|0.1"
    ]


def test_types_that_are_held_as_text_compare_as_at_the_source_or_are_refused(source, tailrace):
    source.admin("CREATE EXTENSION citext")
    source.run("""
        CREATE DOMAIN amount AS numeric; CREATE TYPE level AS ENUM ('low', 'high');
        CREATE TABLE t (id int PRIMARY KEY, a amount, c char(5), v varchar, l level, e citext);
        INSERT INTO t VALUES (1, 9, 'a', 'b', 'low', 'Ab'), (2, 100, 'b', 'a', 'high', 'aB')
    """)
    views = Views(tailrace, source)
    views.views = {
        "typed": """select max(x.a)::int a, count(*) filter (x.c = 'a') c, count(distinct lower(x.e)) e,
                    count(*) filter (x.l = 'low') l, count(*) n from t x join t y on x.c = y.v""",
        "highest": "select a::int a from t group by t.a having not exists (from t o where o.a > t.a)",
    }
    views.once().succeeds()
    assert views.rows("from typed") == ["100|1|1|1|2"]
    assert views.rows("from highest") == ["100"]
    for query, word in {
        "select max(l) from t": "enum",
        "select id from t where l >= 'low'": "enum",
        "select id from t where e = 'ab'": "lower(e)",
        "select e from t group by e": "lower(e)",
    }.items():
        views.sql(f"CREATE MATERIALIZED VIEW bad AS {query}").fails(word, code=2)


REFUSED = [
    ("select id,\n  now() from orders", "line 2, column 3", "now()"),
    ("select id from orders where random() < 0.5", "column 29", "random()"),
    ("select current_date from orders", "column 8", "current_date"),
    ("select totl from orders", "column 8", "totl", "Did you mean total"),
    ("select 1 from ordrs", "column 15", "Did you mean orders"),
    ("select id from orders join customers on true", "column 8", "more than one"),
    ("select id, count(*) from orders", "column 8", "GROUP BY"),
    ("select id + note from orders", "column 8", "VARCHAR"),
    ("select id from orders where", "syntax", "column 2"),
    ("select sum(id) over () from orders", "column 8", "row_number"),
    ("select rank() over (order by id) from orders", "column 8", "bound"),
    ("select median(id) from orders", "median"),
    ("select (select 1 from orders) from orders", "column 8", "join"),
    ("select id, id from orders", "two columns"),
    ("select unnest([id]) from orders", "column 8"),
    ("select latest_by_offset(id) from orders", "changes("),
    ("from read_csv('/etc/passwd')", "read_csv"),
    ("select 1 from orders; select 2", "one SELECT"),
    (
        "with c0 as (from orders)"
        + "".join(f", c{n + 1} as (from c{n} union all from c{n})" for n in range(30))
        + " from c30",
        "1000",
    ),
]


def test_what_cannot_be_kept_is_refused_with_its_position(views, tailrace):
    views.views = {"bad": "select totl from orders"}
    views.once().fails("tailrace.yaml:", "view bad", "line 1, column 8", code=2)
    assert not tailrace.data.exists()
    views.views = {"a": "from b", "b": "from a"}
    tailrace.run("check", views.file(), "--offline").fails("circle", code=2)
    views.views = {"bad": {"sql": "from orders", "on_eror": "park"}}
    tailrace.run("check", views.file(), "--offline").fails("Did you mean 'on_error'", code=2)
    views.views = {}
    views.once().succeeds()
    for query, *words in REFUSED:
        views.sql(f"CREATE MATERIALIZED VIEW bad AS {query}").fails(*words, code=2)
    views.sql("CREATE MATERIALIZED VIEW shop AS FROM orders").fails("taken by a source", code=2)
    assert tailrace.status()["views"] == []
