"""`views migrate`: versioned files, and ksqlDB's statements."""

import json

import pytest

from tests.support.connector_files import CONFLUENT_SINK, DEBEZIUM_SINK, jdbc_url
from tests.support.pipeline import Pipeline
from tools.servers.postgres import PASSWORD

CLICKS = "CREATE STREAM clicks (page STRING, n INT, ts BIGINT) WITH (KAFKA_TOPIC='clicks', TIMESTAMP='ts');\n"
PAGES = "CREATE TABLE pages AS SELECT page, COUNT(*) AS hits FROM clicks GROUP BY page EMIT CHANGES;\n"


class Migrations:
    def __init__(self, tailrace):
        self.tailrace = tailrace
        self.folder = tailrace.folder / "migrations"
        self.folder.mkdir()

    def write(self, version, text, name="step"):
        path = self.folder / f"V{version:06}__{name}.sql"
        path.write_text(text)
        return path

    def run(self, *flags):
        return self.tailrace.run("views", "migrate", "migrations", *flags)

    def apply(self, version, text):
        self.write(version, text)
        return self.run().succeeds()

    def states(self):
        return [line[:14].strip() for line in self.tailrace.run("views", "status", "migrations").stdout.splitlines()]

    def publish(self, topic, *rows):
        (self.tailrace.folder / "rows.json").write_text("".join(json.dumps(row) + "\n" for row in rows))
        self.tailrace.run("publish", topic, "rows.json").succeeds()

    def rows(self, view, columns):
        query = f"SELECT {columns} FROM {view} ORDER BY ALL"
        return self.tailrace.run("sql", query, "--format", "csv").succeeds().stdout.splitlines()[1:]


@pytest.fixture
def migrations(tailrace):
    return Migrations(tailrace)


def test_captured_tables_reach_a_warehouse(migrations, tailrace, source, target):
    source.run("""
        CREATE TABLE customers (id int PRIMARY KEY, name text, country text);
        CREATE TABLE orders (id int PRIMARY KEY, customer_id int, cents bigint, placed timestamptz);
        INSERT INTO customers VALUES (1, 'ann', 'fr'), (2, 'bob', NULL);
        INSERT INTO orders VALUES (1, 1, 10, '2026-01-01Z'), (2, 1, 15, '2026-01-02Z'), (3, 2, 7, '2026-01-03Z')
    """)
    pipeline = Pipeline(tailrace, source)
    pipeline.sync()
    login = f"'connection.url'='{jdbc_url(target)}', 'connection.password'='{PASSWORD}'"
    migrations.write(
        1,
        """
        SET 'auto.offset.reset' = 'earliest';
        DEFINE prefix = 'dbserver1.public';
        CREATE SOURCE TABLE customers (id INT PRIMARY KEY) WITH (KAFKA_TOPIC='${prefix}.customers', FORMAT='AVRO');
        CREATE TABLE orders (id INT PRIMARY KEY, customer_id INT, cents BIGINT) WITH (kafka_topic='${prefix}.orders');
        CREATE STREAM order_events WITH (KAFKA_TOPIC='orders', TIMESTAMP='placed');
        CREATE TABLE sales AS SELECT o.id, UCASE(c.name) AS who, country, cents
          FROM orders o LEFT JOIN customers c ON o.customer_id = c.id EMIT CHANGES;
        CREATE TABLE revenue WITH (KAFKA_TOPIC='by_country') AS
          SELECT UCASE(country) AS land, SUM(cents) / COUNT(*) AS mean FROM sales GROUP BY UCASE(country);
        CREATE STREAM placed AS SELECT e.id AS id, c.name, TIMESTAMPTOSTRING(e.ROWTIME, 'yyyy-MM-dd') AS `day`
          FROM order_events e JOIN customers c ON e.customer_id = c.id PARTITION BY e.id;
        CREATE MATERIALIZED VIEW biggest AS SELECT max(cents) AS cents FROM sales; -- Our own; with a comment.
        """,
    )
    migrations.write(
        2,
        f"""
        CREATE SINK CONNECTOR `star-schema` WITH ('connector.class'='{CONFLUENT_SINK}', {login},
          'connection.user'='{target.role}', 'topics'='sales,by_country', 'auto.create'=true, 'auto.evolve'=true,
          'insert.mode'='upsert',
          'pk.mode'='record_key', 'delete.enabled'='true');
        CREATE SINK CONNECTOR events WITH ("connector.class"='{DEBEZIUM_SINK}', {login},
          'connection.username'='{target.role}', 'topics'='PLACED', 'schema.evolution'='basic'); -- It shares the sink.
        """,
    )
    rehearsal = migrations.run("--dry-run").succeeds()
    assert "CREATE MATERIALIZED VIEW revenue" in rehearsal.stdout and PASSWORD not in rehearsal.output
    assert migrations.states() == ["pending", "pending"] and not (tailrace.data / "views.json").exists()

    migrations.run().succeeds()
    assert migrations.rows("revenue", "land, mean") == ["FR,12"]
    pipeline.sync()
    source.run("""
        UPDATE customers SET country = 'de', name = 'rob' WHERE id = 2;
        DELETE FROM orders WHERE id = 1;
        INSERT INTO orders VALUES (4, 2, 2, '2026-01-04Z')
    """)
    pipeline.sync()
    assert target.run("SELECT land, mean FROM by_country ORDER BY 1") == ["DE|4", "FR|15"]
    assert target.run("SELECT o_id, who FROM sales ORDER BY 1") == ["2|ANN", "3|ROB", "4|ROB"]
    assert target.run("SELECT id, name, day FROM placed WHERE id > 2 ORDER BY 1") == [
        "3|bob|2026-01-03",
        "4|rob|2026-01-04",
    ]

    migrations.write(3, "DROP STREAM placed;")
    migrations.run().fails("V000003__step.sql:1", "sink star_schema takes placed", code=2)
    migrations.write(3, "CREATE STREAM e (placed BIGINT) WITH (KAFKA_TOPIC='orders');")
    migrations.run().fails("column placed is timestamp with time zone", code=2)
    migrations.write(3, "DROP STREAM placed; DROP STREAM order_events DELETE TOPIC;")
    migrations.run().fails("DELETE TOPIC is for a registered topic", code=2)
    migrations.apply(3, "DROP STREAM placed DELETE TOPIC; DROP CONNECTOR events; DROP MATERIALIZED VIEW biggest;")
    status = tailrace.status()
    assert [sink["name"] for sink in status["sinks"]] == ["star_schema"]
    assert sorted(view["name"] for view in status["views"]) == ["revenue", "sales"]
    migrations.apply(4, "DROP CONNECTOR `star-schema`;")
    assert tailrace.status()["sinks"] == []


def test_windows_and_joins_of_streams(migrations):
    migrations.apply(
        1, CLICKS + "CREATE STREAM buys (page STRING, ts BIGINT) WITH (KAFKA_TOPIC='buys', TIMESTAMP='ts');"
    )
    times = [("a", 1), ("a", 4), (None, 5), ("a", 12), ("b", 31)]
    migrations.publish("clicks", *({"page": page, "n": at, "ts": at * 1000} for page, at in times))
    migrations.publish("buys", {"page": "a", "ts": 6000}, {"page": "b", "ts": 30_000})
    counts = "SELECT page, WINDOWSTART AS since, COUNT(*) AS hits FROM kept"
    migrations.apply(
        2,
        f"""
        CREATE STREAM kept AS SELECT page, n FROM clicks;
        CREATE TABLE tumbled AS {counts}
          WINDOW TUMBLING (SIZE 10 SECONDS, RETENTION 1 DAY, GRACE PERIOD 1 MINUTE) GROUP BY page EMIT CHANGES;
        CREATE TABLE hopped AS {counts} WINDOW HOPPING (SIZE 20 SECONDS, ADVANCE BY 10 SECONDS)
          WHERE page = 'b' GROUP BY page;
        CREATE TABLE visits AS SELECT page, WINDOWEND - WINDOWSTART AS span, SUM(n) / 2 AS half FROM kept
          WINDOW SESSION (5 SECONDS) GROUP BY page;
        CREATE TABLE closed AS {counts} WINDOW TUMBLING (SIZE 10 SECONDS) GROUP BY page EMIT FINAL;
        CREATE TABLE busy AS SELECT page, WINDOWEND AS till FROM tumbled WHERE hits > 1;
        CREATE STREAM bought AS SELECT c.page, n, ROWTIME AS seen FROM kept c
          JOIN buys b WITHIN (0 SECONDS, 3 SECONDS) GRACE PERIOD 1 HOUR ON c.page = b.page;
        CREATE TABLE last_click (page STRING PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='clicks');
        CREATE TABLE last_n AS SELECT * FROM last_click;
        """,
    )
    assert migrations.rows("tumbled", "page, since, hits") == ["a,0,2", "a,10000,1", "b,30000,1"]
    assert migrations.rows("hopped", "page, since, hits") == ["b,20000,1", "b,30000,1"]
    assert migrations.rows("visits", "page, span, half") == ["a,0,6", "a,3000,2", "b,0,15"]
    assert migrations.rows("closed", "page, since, hits") == ["a,0,2", "a,10000,1"]
    assert migrations.rows("busy", "page, till") == ["a,10000"]
    assert migrations.rows("bought", "c_page, n, seen") == ["a,4,6000"]
    assert migrations.rows("last_n", "page, n") == ["a,12", "b,31"]

    migrations.apply(3, "CREATE OR REPLACE STREAM kept AS SELECT page, n FROM clicks WHERE n > 1;")
    assert migrations.rows("tumbled", "page, since, hits") == ["a,0,1", "a,10000,1", "b,30000,1"]


def test_expressions_mean_what_they_do_in_ksqldb(migrations, tailrace):
    migrations.apply(
        1,
        """CREATE STREAM people (id INT KEY, `Name` VARCHAR, score DOUBLE, home STRUCT<city STRING, ZIP INT>,
             tags ARRAY<STRING>, marks MAP<STRING, INT>) WITH (KAFKA_TOPIC='people', VALUE_FORMAT='JSON');""",
    )
    person = {"id": 7, "Name": " Ann ", "score": 2.75, "tags": ["x", "y"], "marks": {"a/b": 5}}
    migrations.publish("people", person | {"home": {"city": "Lyon", "zip": 69}})
    expected = {
        "id / 2": 3,
        "score / 2": 1.375,
        "CAST(score AS INT)": 2,
        "IFNULL(CAST(`Name` AS INT), -1)": -1,
        "LCASE(TRIM(`Name`)) + '!'": "ann!",
        "LEN(home->city) + home->zip": 73,
        "tags[1] + tags[-1]": "xy",
        "IFNULL(CAST('1.7' AS INT), -1)": -1,
        "SUBSTRING('abcdef', 0, 3) + SUBSTRING('abcdef', -9, 2) + SUBSTRING('abcdef', -1)": "abcabf",
        "CAST(FROM_UNIXTIME(1500) AS STRING)": "1970-01-01T00:00:01.500",
        "marks['a/b'] + ARRAY_LENGTH(tags)": 7,
        "SPLIT('a;b', ';')[2]": "b",
        "ROUND(-2.5)": -2,
        "CASE WHEN id IN (1, 7) AND ROWTIME > '2020-01-01T00:00:00' THEN 'it''s' END": "it's",
        "STRINGTOTIMESTAMP('1970-01-01T00:01', 'yyyy-MM-dd''T''HH:mm')": 60_000,
        "FORMAT_TIMESTAMP(FROM_UNIXTIME(UNIX_TIMESTAMP(PARSE_TIMESTAMP('2020', 'yyyy'))), 'd MMM')": "1 Jan",
    }
    migrations.apply(
        2,
        f"""CREATE STREAM worked AS SELECT {", ".join(expected)} FROM people;
        CREATE TABLE grouped AS SELECT id, AS_VALUE(id) copy, COUNT_DISTINCT(score) AS scores,
          ARRAY_CONTAINS(COLLECT_SET(score), 2.75) AS has, LATEST_BY_OFFSET(home)->city, SUM(NULLIF(id, 7)) AS nothing
          FROM people GROUP BY id HAVING COUNT(*) > 0;""",
    )
    row = json.loads(tailrace.run("sql", "SELECT * FROM worked").succeeds().stdout)
    assert {sql: row[f"ksql_col_{at}"] for at, sql in enumerate(expected)} == expected
    assert migrations.rows("grouped", "id, copy, scores, has, city, nothing") == ["7,7,1,true,Lyon,0"]

    migrations.apply(
        3, "DROP STREAM worked; DROP TABLE grouped; DROP STREAM people DELETE TOPIC; DROP TABLE IF EXISTS x"
    )
    assert not (tailrace.data / "topics" / "people").exists()


def test_partition_by_is_the_key_in_a_sink_of_kafka(migrations, tailrace, closed_port):
    migrations.apply(
        1,
        f"""{CLICKS} CREATE STREAM by_n AS SELECT * FROM clicks PARTITION BY n;
        CREATE SINK CONNECTOR out WITH (
          'connector.class'='tailrace.Sink', 'url'='kafka://127.0.0.1:{closed_port}', 'topics'='BY_N');""",
    )
    [sink] = json.loads((tailrace.data / "views.json").read_text())["sinks"]
    assert sink["settings"] == {"debezium.message.key.columns": "public.by_n:n"}


def test_second_sink_of_one_target_is_left_out_and_stops_nothing(migrations, tailrace):
    path = tailrace.folder / "out.duckdb"
    sink = f"CREATE SINK CONNECTOR s WITH ('connector.class'='tailrace.Sink', 'url'='{path}', 'topics'='pages');"
    migrations.apply(1, CLICKS + PAGES + sink)
    (tailrace.folder / "own.yaml").write_text(f"sinks: {{own: {{from: pages, url: {path}}}}}")
    assert "sink own has its name or its target" in tailrace.run("run", "own.yaml", "--once").messages("error")
    assert tailrace.run("sql", "--sink", "own", "select count(*) n from pages").succeeds().stdout == '{"n":0}\n'


def test_status_lists_declared_sinks_that_have_not_started(migrations, tailrace):
    def sink(name, url):
        keys = f"'connector.class'='tailrace.Sink', 'url'='{url}', 'topics'='pages'"
        return f"CREATE SINK CONNECTOR {name} WITH ({keys});"

    migrations.apply(1, CLICKS + PAGES + sink("a", tailrace.folder / "out.duckdb") + sink("b", "${env:NOT_SET}"))
    sinks = {each["name"]: each for each in tailrace.status()["sinks"]}
    assert {name: each["state"] for name, each in sinks.items()} == {"a": "stopped", "b": "stopped"}
    assert "out.duckdb" in sinks["a"]["address"] and "NOT_SET" in str(sinks["b"]["warnings"])


def test_run_fails_while_a_declared_sink_cannot_be_resolved(migrations, tailrace):
    sink = "CREATE SINK CONNECTOR s WITH ('connector.class'='tailrace.Sink', 'url'='${env:NOT_SET}', 'topics'='pages');"
    migrations.apply(1, CLICKS + PAGES + sink)
    (tailrace.folder / "none.yaml").write_text("views: {one: select page from pages}")
    tailrace.run("run", "none.yaml", "--once").fails("NOT_SET")
    tailrace.env["NOT_SET"] = str(tailrace.folder / "out.duckdb")
    tailrace.run("run", "none.yaml", "--once").succeeds()
    del tailrace.env["NOT_SET"]
    assert "tailrace drop" not in tailrace.run("run", "none.yaml", "--once").fails("NOT_SET").output


def test_window_over_an_earlier_lookup_warns_that_it_joins_again(migrations):
    rich = "CREATE STREAM rich AS SELECT c.page AS page, hits FROM clicks c JOIN pages p ON c.page = p.page;"
    assert not migrations.apply(1, CLICKS + PAGES + rich).messages("warning")
    hourly = "CREATE TABLE hourly AS SELECT hits, COUNT(*) n FROM rich WINDOW TUMBLING (SIZE 1 HOUR) GROUP BY hits;"
    migrations.apply(2, hourly).warns("ROWTIME of rich", "joined again")


def test_each_file_applies_once_and_stays_as_it_was(migrations):
    first = migrations.write(1, CLICKS)
    migrations.apply(3, PAGES)
    first.write_bytes(b"\xef\xbb\xbf" + CLICKS.replace("\n", "\r\n").encode())
    assert "Every file has been applied" in migrations.run().succeeds().stderr

    late = migrations.write(2, "DROP TABLE pages;")
    migrations.run().fails("V000002__step.sql is new", "Give it version 4")
    assert migrations.states() == ["applied", "out of order", "applied"]
    twin = late.rename(migrations.folder / "V3__other.sql")
    migrations.run().fails("the same version", code=2)
    misnamed = twin.rename(migrations.folder / "V4_other.sql")
    migrations.run().fails("V4_other.sql is not named", code=2)
    misnamed.unlink()

    first.write_text(CLICKS + "-- Later.")
    migrations.run().fails("has changed since", "a new file")
    migrations.run("--status").fails("has changed since")
    first.unlink()
    migrations.run("--dry-run").fails("is not in the folder")


SINK = "CREATE SINK CONNECTOR s WITH ('connection.password'='hunter2', 'connector.class'="
MISTAKES = {
    "CREATE STREAM s AS SELECT\n pge FROM clicks": [":4:", "no column pge", "Did you mean page"],
    "CREATE STREAM s AS SELECT * FROM clcks": ["Did you mean clicks"],
    "CREATE STREAM s AS SELECT EXPLODE(page) FROM clicks": ["EXPLODE() is not supported"],
    "CREATE STREAM s AS SELECT page, COUNT(*) FROM clicks GROUP BY page": ["gives a table"],
    "CREATE STREAM s AS SELECT * FROM clicks a LEFT JOIN clicks b WITHIN 1 HOUR ON a.n = b.n": ["GRACE PERIOD"],
    "CREATE STREAM s AS SELECT " + "(" * 500 + "n" + ")" * 500 + " FROM clicks": ["nested too deeply"],
    "CREATE STREAM s (id INT) WITH (KAFKA_TOPIC='db.public.nope')": ["no captured table"],
    "CREATE STREAM s (after STRUCT<n INT>) WITH (KAFKA_TOPIC='clicks')": ["no column after", "envelope"],
    "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', WINDOW_TYPE='SESSION')": ["WINDOW_TYPE is not supported"],
    "CREATE TABLE s (n INT) WITH (KAFKA_TOPIC='clicks')": ["PRIMARY KEY"],
    "CREATE MATERIALIZED VIEW v AS SELECT now() FROM clicks": [":3:", "view v", "now()"],
    PAGES: ["table pages already"],
    "CREATE STREAM s AS SELECT * FROM clicks WHERE page = '${region}'": ["not defined", "DEFINE"],
    "-- A comment that ends in a bare return.\rDROP STREAM nowhere": ["nowhere"],
    "DROP STREAM clicks": ["table pages reads it"],
    "INSERT INTO clicks VALUES ('a', 1, 1)": ["INSERT INTO is not supported", "publish"],
    "SET 'auto.offset.reset'='latest'": ["can only be earliest"],
    SINK + "'ElasticsearchSinkConnector')": ["connector.class is not supported"],
    SINK + f"'{CONFLUENT_SINK}', 'topics'='clicks')": ["no SELECT writes"],
    SINK + f"'{CONFLUENT_SINK}', 'topics'='pages',\n'connection.url'='jdbc:db2://u:hunter2@h/d')": [
        ":4:",
        "Postgres",
    ],
    "CREATE SINK CONNECTOR s WITH ('connection.password'='x'hunter2')": ["quote is not closed"],
}


def test_a_mistake_is_placed_and_changes_nothing(migrations, tailrace):
    for statement, words in MISTAKES.items():
        migrations.write(1, CLICKS + PAGES + statement)
        assert "hunter2" not in migrations.run().fails("V000001__step.sql:", *words, code=2).output
    assert not tailrace.data.exists()
