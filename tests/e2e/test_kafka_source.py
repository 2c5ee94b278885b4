"""Debezium's topics as a source."""

import json
import re
import shutil
from decimal import Decimal

import pytest
from confluent_kafka import Producer
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from tests.support.compare import row_differences
from tests.support.kafka import Kafka, debezium_config
from tests.support.kafka_feed import PLACEHOLDER, Feed, Table, decimal_of, named, structure, unscaled
from tests.support.wait import wait_for
from tools.servers.kafka import KafkaBroker

ITEMS = Table({"id": "int32", "label": "string"})
LEDGER = Table({"id": "int32", "label": "string"}, key=None)


def item(number, label="a"):
    return {"id": number, "label": label}


def created(*numbers):
    return [ITEMS.change("c", item(number), lsn=number) for number in numbers]


@pytest.fixture
def feed(kafka, tailrace, target):
    yield Feed(kafka)
    for run in tailrace.runs:
        run.kill()


@pytest.fixture
def sync(feed, tailrace, target):
    """Starts `sync --once` to the target, with more parameters in the source's address."""
    return lambda more="", *flags: tailrace.start("sync", feed.url(more), target.url(), "--once", *flags)


def rows(target, table, columns="*"):
    name = table if "." in table else f"public.{table}"
    if target.run(f"SELECT to_regclass('{name}') IS NULL") != ["f"]:
        return []
    return target.run(f"SELECT {columns} FROM {name} t ORDER BY t")


def wait_for_ids(run, target, table, *numbers):
    def arrived():
        run.expect_running()
        return rows(target, table, "id") == [str(number) for number in numbers]

    wait_for(arrived, lambda: f"rows {numbers}; there are {rows(target, table)}\n{run}")


def logged(tailrace, table):
    lines = tailrace.run("tail", table, "--from", "0").succeeds().stdout.splitlines()
    return [json.loads(line) for line in lines]


# Each type with two values, which the origin and the targets must print alike.
TYPES = {
    "boolean": ("true", "false"),
    "smallint": ("-32768", "32767"),
    "integer": ("-2147483648", "7"),
    "bigint": ("-9223372036854775808", "9007199254740993"),
    "real": ("1.1", "NaN"),
    "float8": ("0.1234567890123456", "-Infinity"),
    "numeric(9,2)": ("1.28", "-1.50"),
    "numeric(38,10)": ("-9999999999999999999999999999.9999999999", "0"),
    "numeric(50,3)": ("12345678901234567890123456789012345678901234567.001", "-0.001"),
    "numeric": ("-123456789012345678901234567890123456789012.000001", "1000"),
    "text": ('é😀 "q" \\ \n\t', ""),
    "varchar(9)": ("null", " a "),
    "char(3)": ("a", "abc"),
    "bytea": (r"\x00ff10", ""),
    "uuid": ("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "00000000-0000-0000-0000-000000000000"),
    "date": ("1500-02-28", "2024-02-29"),
    "date ": ("infinity", "-infinity"),
    "time": ("23:59:59.999999", "00:00"),
    "time(3)": ("01:02:03.004", "12:00"),
    "timetz": ("01:02:03.5+00", "23:00+00"),
    "timestamp": ("1969-12-31 23:59:59.999999", "9999-12-31 23:59:59.000001"),
    "timestamp ": ("infinity", "-infinity"),
    "timestamp(3)": ("1901-01-01 00:00:00.001", "infinity"),
    "timestamptz": ("2024-03-31 02:30:00.123456+05:30", "1969-12-31 23:59:59.5+00"),
    "timestamptz ": ("infinity", "-infinity"),
    "interval": ("3 days 04:05:06.789", "-00:00:01.5"),
    "json": ('{"b": 1,  "a": [null]}', "null"),
    "jsonb": ('{"b": 1.10, "a": "é"}', "[]"),
    "xml": ("<a>b</a>", "c"),
    "inet": ("10.0.0.1/8", "::1"),
    "macaddr": ("08:00:2b:01:02:03", "00:00:00:00:00:00"),
    "int4range": ("[1,5)", "empty"),
    "point": ("(1.5,-2)", "(0,0)"),
    "mood": ("glad", "sad"),
    "integer[]": ("{1,NULL,3}", "{}"),
    "text[]": ('{"a,b","NULL",NULL,"q\\"",""}', "{x}"),
    "numeric(5,2)[]": ("{1.50,-2.25}", "{}"),
    "uuid[]": ("{a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11}", "{}"),
    "date[]": ("{2024-02-29}", "{}"),
    "timestamptz[]": ('{"2024-01-01 00:00:00.25+00"}', "{}"),
}
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 300) n)"


def add_typed_rows(source, first):
    for index in (0, 1):
        values = ", ".join(f"$${pair[index]}$$" for pair in TYPES.values())
        source.run(f"INSERT INTO typed VALUES ({first + index}, {values})")
    source.run(f"INSERT INTO typed VALUES ({first + 2})")


def test_real_debezium_feeds_postgres_and_duckdb_across_a_kill(connect, feed, source, target, warehouse, tailrace):
    columns = ", ".join(f"c{index} {name}" for index, name in enumerate(TYPES))
    source.run(f"""
        CREATE TYPE mood AS ENUM ('glad', 'sad');
        CREATE TABLE typed (id int PRIMARY KEY, {columns});
        CREATE TABLE orders (tenant text, id int, n int, PRIMARY KEY (id, tenant));
        INSERT INTO orders SELECT 't' || n % 3, n, 0 FROM generate_series(1, 200) n;
        CREATE TABLE large (id int PRIMARY KEY, n int, t text, b bytea, j jsonb, ts text[], ns int[], us uuid[]);
        ALTER TABLE large ALTER t SET STORAGE EXTERNAL, ALTER b SET STORAGE EXTERNAL, ALTER j SET STORAGE EXTERNAL,
            ALTER ts SET STORAGE EXTERNAL, ALTER ns SET STORAGE EXTERNAL, ALTER us SET STORAGE EXTERNAL;
        INSERT INTO large SELECT 1, 0, x, x::bytea, to_jsonb(x), ARRAY[x], array_fill(7, '{{3000}}'),
            array_fill(md5(x)::uuid, '{{900}}') FROM {LARGE} l (x);
        CREATE TABLE ledger (n int, body text); ALTER TABLE ledger REPLICA IDENTITY FULL;
        INSERT INTO ledger VALUES (1, 'twin'), (1, 'twin'), (2, NULL);
        CREATE TABLE emptied (id int PRIMARY KEY); INSERT INTO emptied VALUES (1), (2)""")
    add_typed_rows(source, 1)
    feed.create("ledger")
    feed.create("emptied")
    settings = {"skipped.operations": "none", "provide.transaction.metadata": "true", "poll.interval.ms": "20"}
    connect.add("feeder", debezium_config(source, feed.kafka.prefix) | settings)

    def start():
        return tailrace.start("sync", feed.url(), target.url(), warehouse.url())

    def wait_until_equal(run):
        def differences():
            run.expect_running()
            connect.require_healthy("feeder")
            return row_differences(source.reader(), target.reader()) or row_differences(
                source.reader(), warehouse.reader()
            )

        wait_for(lambda: not differences(), lambda: "\n".join(differences()) + f"\n{run}")

    run = start()
    wait_until_equal(run)
    add_typed_rows(source, 4)
    for _ in range(10):
        source.run("UPDATE orders SET n = n + 1; INSERT INTO ledger VALUES (3, 'more')")
    wait_for(lambda: target.run("SELECT max(n) FROM public.orders") != ["0"], "the first updates")
    run.kill()
    run = start()
    with source.session().connection.cursor().copy("COPY ledger FROM STDIN") as copy:
        copy.write("9\tshared\n" * 5)
    for statement in (
        "UPDATE orders SET id = id + 1000 WHERE id % 2 = 0",
        "UPDATE orders SET id = id - 1000 WHERE id % 4 = 0",
        "DELETE FROM orders WHERE id % 5 = 0",
        "UPDATE large SET n = 1",
        "ALTER TABLE orders ADD note text, ADD price numeric(5,2) DEFAULT 1.5",
        "UPDATE orders SET note = 'new' WHERE id < 20",
        "ALTER TABLE orders ALTER n TYPE bigint, ALTER price TYPE numeric(7,2)",
        "UPDATE orders SET n = 5000000000, price = 12345.67 WHERE id < 10",
        "UPDATE typed SET c0 = NOT c0",
        "DELETE FROM ledger WHERE ctid = (SELECT min(ctid) FROM ledger WHERE body = 'twin')",
        "UPDATE ledger SET body = 'changed' WHERE n = 2",
        "TRUNCATE emptied; INSERT INTO emptied VALUES (3)",
    ):
        source.run(statement)
    wait_until_equal(run)
    run.stop()
    assert len(logged(tailrace, "large")) == 2


def test_other_connectors_types_and_positions(feed, sync, target):
    number = structure({"scale": "int32", "value": "bytes"}, "io.debezium.data.VariableScaleDecimal")
    fields = {"ID": number, "SUM": decimal_of(12, 2), "DAY": named("int64", "time.Timestamp"), "DOC": "string"}
    fields |= {"AT": named("string", "time.ZonedTimestamp"), "SPAN": named("int64", "time.MicroDuration")}
    oracle = Table(fields, "ID", "oracle")
    row = {"ID": {"scale": 0, "value": unscaled("1001")}, "SUM": unscaled("-1.50"), "DAY": -1000, "DOC": "clob"}
    row |= {"AT": "2024-01-01T00:30:00.123456+02:00", "SPAN": 90_000_000_001}
    later = row | {"SUM": unscaled("1.28"), "DOC": PLACEHOLDER}
    place = {"txId": "0a001f00", "scn": "2122185", "commit_scn": "2122190"}
    feed.send("HR.PAY", [oracle.change("c", row, **place), oracle.change("u", later, row, **place)])

    mysql = Table(
        {"id": "int64", "span": named("int64", "time.MicroTime"), "year": named("int32", "time.Year")}
        | {
            "size": named("string", "data.Enum"),
            "bits": named("bytes", "data.Bits"),
            "j": named("string", "data.Json"),
        },
        connector="mysql",
    )
    row = {"id": 1, "span": -1_250_000, "year": 2155, "size": "s", "bits": "AQI=", "j": '{"a": 1}'}
    both = (row, row | {"id": 2, "span": 3_020_399_000_000})
    feed.send("shop.shifts", [mysql.change("c", each, file="bin.3", pos=154, row=n) for n, each in enumerate(both)])

    fields = {"id": "int16", "at": named("int64", "time.NanoTimestamp"), "clock": named("int64", "time.NanoTime")}
    server = Table(fields | {"zoned": named("string", "time.ZonedTimestamp")}, connector="sqlserver")
    row = {"id": 1, "at": 1_000_001_000, "clock": 1000, "zoned": "2024-01-01T00:00:00.1234560-01:00"}
    fine = {"id": 2, "at": -100, "clock": 1900, "zoned": "2024-01-01T00:00:00.1234567Z"}
    place = {"change_lsn": "00000027:00000758:0003", "commit_lsn": "00000027:00000758:0005"}
    feed.send("crm.dbo.visits", [server.change("c", row, event_serial_no=1, **place)])
    feed.send("crm.dbo.visits", [server.change("c", fine, event_serial_no=2, **place)])

    sync().fails("dbo.visits", '{"id":2}', "finer than a microsecond", "nanoseconds=drop")
    sync("nanoseconds=drop").succeeds()
    assert rows(target, '"HR"."PAY"') == [
        "1001|1.28|1969-12-31 23:59:59|clob|2023-12-31 22:30:00.123456+00|1 day 01:00:00.000001"
    ]
    assert target.run("SELECT extract(epoch FROM span), year, size, bits, j FROM shop.shifts ORDER BY id") == [
        r'-1.250000|2155|s|\x0102|{"a": 1}',
        r'3020399.000000|2155|s|\x0102|{"a": 1}',
    ]
    assert rows(target, "dbo.visits") == [
        "1|1970-01-01 00:00:01.000001|00:00:00.000001|2024-01-01 01:00:00.123456+00",
        "2|1969-12-31 23:59:59.999999|00:00:00.000001|2024-01-01 00:00:00.123456+00",
    ]


def test_avro_waits_for_its_registry(feed, sync, target, tailrace):
    def start_registry(port):
        run = tailrace.spawn("registry", "--data", str(tailrace.folder / "registry"), "--listen", f"127.0.0.1:{port}")
        return run, wait_for(lambda: re.search(r"http://127.0.0.1:(\d+)", run.stderr), lambda: f"a registry:\n{run}")

    def record(name, **fields):
        listed = [
            {"name": field} | (kind if "of" not in kind else {"type": ["null", kind["of"]], "default": None})
            for field, kind in fields.items()
        ]
        return {"type": "record", "name": name, "fields": listed}

    def write(schema, datum, part):
        return AvroSerializer(client, json.dumps(schema))(datum, SerializationContext(feed.topic("items"), part))

    def change(op, row, lsn, **more):
        value = record("Value", **fields, **more)
        source = {"type": record("Source", lsn={"of": "long"})}
        schema = record("Envelope", before={"of": value}, after={"of": "Value"}, source=source, op={"type": "string"})
        datum = {"before" if op == "d" else "after": row, "source": {"lsn": lsn}, "op": op}
        key = write(record("Key", id=fields["id"]), {"id": row["id"]}, MessageField.KEY)
        return key, write(schema, datum, MessageField.VALUE)

    registry, address = start_registry(0)
    client = SchemaRegistryClient({"url": address[0]})
    money = {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}
    fields = {
        "id": {"type": {"type": "int", "connect.type": "int16"}},
        "sum": {"of": money},
        "at": {"of": {"type": "long", "connect.name": "io.debezium.time.MicroTimestamp"}},
        "tags": {"of": {"type": "array", "items": ["null", "string"]}},
        "ratio": {"of": "float"},
    }
    row = {"id": 1, "sum": Decimal("-1.50"), "at": 1, "tags": ["é", None], "ratio": 1.1}
    gone = change("d", {"id": 2}, 3)
    feed.send("items", [change("c", row, 1), change("c", {"id": 2}, 2), gone, (gone[0], None)])
    sync().fails(feed.topic("items"), "Avro", "registry=")
    run = tailrace.start("sync", feed.url(f"registry={address[0]}"), target.url())
    wait_for_ids(run, target, "items", 1)

    added = change("c", {"id": 3, "fee": Decimal("0.05")}, 4, fee={"type": money, "default": "\u0000\u0080"})
    registry.stop()
    feed.send("items", [added])
    run.warns(feed.topic("items"), '{"id":3}', "registry", "trying again")
    start_registry(address[1])
    wait_for_ids(run, target, "items", 1, 3)
    assert rows(target, "items") == [
        "1|-1.50|1970-01-01 00:00:00.000001|{é,NULL}|1.1|1.28",
        "3|NULL|NULL|NULL|NULL|0.05",
    ]
    feed.send("items", [(added[0], added[1][:-3])])
    run.fails(feed.topic("items"), '{"id":3}', "offset 5", "does not fit")


def test_json_without_schemas_is_read_only_when_asked(feed, sync, target):
    def bare(*messages):
        return [tuple(part and json.dumps(json.loads(part)["payload"]).encode() for part in each) for each in messages]

    first = {"id": 1, "label": "a", "tags": [], "more": {"a": None}, "n": None}
    second = {"id": 2, "label": "b", "tags": ["x"], "more": None, "n": 1.5}
    unchanged = second | {"label": PLACEHOLDER, "tags": [PLACEHOLDER], "n": None}
    changes = (ITEMS.change("c", first, lsn=1), ITEMS.change("c", second, lsn=2), ITEMS.change("u", unchanged, lsn=3))
    feed.send("items", bare(*changes))
    blank = item(1, None)
    feed.send("ledger", bare(LEDGER.change("c", blank, lsn=1), LEDGER.change("u", item(1), blank, lsn=2)))
    flat = [(b'{"id":%d}' % n, b'{"id":%d,"schema":"s","payload":null}' % n) for n in (1, 2, 3)]
    feed.send("flat", [*flat, (b'{"id":2}', None), (b'{"id":3}', b'{"id":3,"__deleted":"true"}')])
    sync().fails("no schema", "schemas=infer")
    sync("schemas=infer").succeeds()
    assert target.run("SELECT * FROM public.items ORDER BY id") == ['1|a|[]|{"a":null}|NULL', '2|b|["x"]|NULL|NULL']
    assert rows(target, "ledger") == ["1|a"]
    assert rows(target, "flat") == ["1|s"]


def test_replays_are_dropped_and_rows_that_share_a_position_are_kept(feed, sync, target, tailrace):
    def update(label, lsn):
        return ITEMS.change("u", item(1, label), lsn=lsn)

    deleted = [ITEMS.change("d", None, item(2), lsn=20), ITEMS.tombstone(item(2))]
    run = [update("b", 10), *deleted, ITEMS.change("c", item(2, "back"), lsn=15), update("c", 30)]
    together = [ITEMS.change("c", item(number), lsn=5) for number in (1, 2, 3)]
    feed.send("items", [*together, *together, *run, *run[:3]])
    twins = [LEDGER.change("c", item(1), lsn=1)] * 2 + [LEDGER.change("c", item(1), lsn=2)]
    feed.send("ledger", twins)
    feed.send("back_and_forth", [update("x", 1), update("y", 1), update("x", 1)])
    # Each of these replays starts with a record that cannot be recognised.
    feed.send("trimmed", [update("old", 1), update("new", 2)])
    feed.trim("trimmed", 1)
    feed.send("reworded", [update("old", 1), update("new", 2)])
    sync().succeeds().warns(feed.topic("trimmed"), "no longer has its first records")

    feed.send("items", [*run[3:], *run, update("d", 40)])
    feed.send("ledger", twins)
    feed.send("trimmed", [update("old", 1), update("new", 2)])
    feed.send("reworded", [update("older", 1), update("new", 2)])
    # As compaction leaves it: a tombstone without its delete, after that of another row.
    feed.send("compacted", [*created(1, 2, 3), deleted[0], ITEMS.tombstone(item(3))])
    sync().succeeds()
    assert rows(target, "items") == ["1|d", "2|back", "3|a"]
    assert [change["id"] for change in logged(tailrace, "items")] == [1, 2, 3, 1, 2, 2, 1, 1]
    assert rows(target, "ledger") == ["1|a"] * 3
    assert rows(target, "back_and_forth") == ["1|x"]
    assert rows(target, "trimmed") == rows(target, "reworded") == ["1|new"]
    assert rows(target, "compacted") == ["1|a"]


def test_a_replay_longer_than_the_memory_ends_in_the_right_rows(feed, sync, target):
    def update(number):
        value = {"after": {"id": number % 2, "n": number}, "source": {"lsn": number}, "op": "u"}
        return b'{"id":%d}' % (number % 2), json.dumps(value).encode()

    history = [update(number) for number in range(50_010)]
    feed.send("items", history)
    sync("schemas=infer").succeeds()
    feed.send("items", history)
    sync("schemas=infer").succeeds()
    assert rows(target, "items") == ["0|50008", "1|50009"]


def test_a_renamed_field_is_warned_of_and_a_function_is_no_default(feed, sync, target):
    renamed = Table({"id": "int32", "at": named("int64", "time.MicroTimestamp", default=0)})
    feed.send("items", [*created(1), renamed.change("c", {"id": 2, "at": 0}, lsn=2)])
    sync().succeeds().warns("gained field at and lost label")
    assert rows(target, "items") == ["1|a|NULL", "2|NULL|1970-01-01 00:00:00"]


def test_a_lost_data_directory_goes_on_from_each_sinks_offsets(feed, target, warehouse, tailrace):
    def run(number, *sinks):
        feed.send("ledger", [LEDGER.change("c", item(number), lsn=number)])
        listed = {f"to{index}": {"from": "erp", "url": sink.url()} for index, sink in enumerate(sinks)}
        file.write_text(json.dumps({"sources": {"erp": {"url": feed.url(), "ack": "sinks"}}, "sinks": listed}))
        tailrace.run("run", str(file), "--once").succeeds()

    file = tailrace.folder / "pipeline.yaml"
    run(1, target, warehouse)
    run(2, target)
    shutil.rmtree(tailrace.data)
    run(3, target, warehouse)
    assert rows(target, "ledger") == warehouse.run("FROM public.ledger ORDER BY id") == ["1|a", "2|a", "3|a"]


def test_only_committed_transactions_are_read(feed, sync, target):
    producer = Producer(feed.kafka.settings | {"transactional.id": feed.kafka.prefix})
    producer.init_transactions()
    for number, end in enumerate((producer.commit_transaction, producer.abort_transaction, lambda: None), 1):
        producer.begin_transaction()
        feed.send("items", created(number), producer=producer)
        end()
    sync().succeeds()
    assert rows(target, "items", "id") == ["1"]
    producer.commit_transaction()
    wait_for(lambda: sync().succeeds() and rows(target, "items", "id") == ["1", "3"], "the third transaction")


def test_topics_and_partitions_that_appear_later_are_followed(feed, target, tailrace):
    run = tailrace.start("sync", feed.kafka.url(f"topics.regex={feed.kafka.prefix}.public.(items|more)"), target.url())
    run.warns("no topic is selected")
    feed.send("unwanted", created(1))
    feed.send("items", created(1))
    wait_for_ids(run, target, "items", 1)
    feed.widen("items", 2)
    feed.send("items", created(2), partition=1)
    feed.send("more", created(3))
    wait_for_ids(run, target, "items", 1, 2)
    wait_for_ids(run, target, "more", 3)
    run.warns(feed.topic("items"), "more partitions").stop()
    assert rows(target, "unwanted") == []


def test_a_record_that_cannot_be_taken_stops_until_it_is_skipped(feed, sync, target):
    key = ITEMS.key_of(item(9))
    bad = {
        "neither a JSON object nor Avro": (key, b"<xml/>"),
        "malformed": (key, b'{"schema":'),
        "does not fit": ITEMS.change("c", item(9, 1.5)),
        "op is unknown": ITEMS.change("x", item(9)),
        "placeholder": ITEMS.change("c", item(9, PLACEHOLDER)),
        "was text, and is now bigint": Table({"id": "int32", "label": "int64"}).change("c", item(9, 1), lsn=99),
    }
    feed.send("items", [each for number, message in enumerate(bad.values()) for each in (*created(number), message)])
    skipped = []
    for number, words in enumerate(bad):
        place = f"{feed.topic('items')}:0:{2 * number + 1}"
        sync(f"skip={','.join(skipped)}").fails(f'topic {feed.topic("items")}, key {{"id":9}}', words, f"skip={place}")
        assert len(rows(target, "items")) == number + 1
        skipped.append(place)
    sync(f"skip={place}").succeeds()


def test_changes_whose_order_is_lost_are_refused(feed, tailrace):
    def read(table, more=""):
        return tailrace.start("sync", feed.kafka.url(f"topics={feed.topic(table)}{more}"), "--name", table, "--once")

    feed.create("spread", 2)
    feed.send("spread", [LEDGER.change("c", item(1), lsn=1), LEDGER.change("d", None, item(1), lsn=2)])
    read("spread").fails("without a key", "one partition").warns("a replay may double rows")
    feed.create("emptied", 2)
    feed.send("emptied", [*created(1), ITEMS.change("t", None, lsn=2)])
    read("emptied").fails("truncate", "truncates=skip")
    read("emptied", "&truncates=skip").succeeds()
    feed.send("again", [LEDGER.change("r", item(1), snapshot="first", lsn=lsn) for lsn in (1, 2)])
    read("again").fails("another snapshot", "offset 1")
    narrower = Table({"id": "int32"}, key=None)
    feed.send("narrowed", [LEDGER.change("c", item(1), lsn=1), narrower.change("d", None, {"id": 1}, lsn=2)])
    read("narrowed").fails("every field", "offset 1")


def test_records_that_are_gone_stop_the_source(feed, sync, target):
    feed.send("items", created(1))
    sync().succeeds()
    feed.send("items", created(2, 3, 4))
    feed.trim("items", 3)
    place = f"{feed.topic('items')}:0:1"
    sync().fails(feed.topic("items"), "offsets 1 to 2 were deleted", f"skip={place}")
    sync(f"skip={place}").succeeds()
    assert rows(target, "items", "id") == ["1", "4"]

    feed.delete("items")
    anew = Feed(feed.kafka)
    anew.send("items", created(*range(5, 12)))
    sync().fails(feed.topic("items"), "made again")


def test_a_broker_that_is_down_is_waited_for(feed, target, tailrace):
    with KafkaBroker() as broker:
        own = Feed(Kafka(broker))
        own.send("items", created(1))
        run = tailrace.start("sync", own.url(), target.url())
        wait_for_ids(run, target, "items", 1)
        broker.kill()
        run.warns(broker.bootstrap, "trying again")
        broker.start()
        own.send("items", created(2))
        wait_for_ids(run, target, "items", 1, 2)
        run.stop()
    tailrace.start("sync", feed.url(), target.url(), "--once").fails("not captured from this Kafka cluster")


def test_the_other_commands_and_a_file(feed, target, warehouse, tailrace, closed_port):
    feed.send("items", [ITEMS.change("r", item(1)), *created(2, 3), ITEMS.change("u", item(3, "out"), lsn=9)])
    feed.send("other.public.items", created(7))
    unreachable = tailrace.start("check", f"kafka://127.0.0.1:{closed_port}", target.url())
    tailrace.run("check", feed.url(), target.url()).fails("would both be table public.items", "names=topic")
    tailrace.run("check", feed.url("names=topic"), target.url()).succeeds()

    file = tailrace.folder / "pipeline.yaml"
    text = f"""
sources:
  erp: {{url: "{feed.kafka.url("topics=" + feed.topic("items"))}"}}
sinks:
  mirror:
    from: erp
    url: "{target.url()}"
    tables: {{items: {{as: public.chosen, where: "label = 'a'"}}}}
"""
    file.write_text(text)
    tailrace.run("check", str(file)).succeeds()
    tailrace.run("run", str(file), "--once").succeeds()
    assert rows(target, "chosen", "id") == ["1", "2"]
    events = f"out{feed.kafka.prefix}"
    text += f"""  late: {{from: erp, url: "duckdb:{warehouse.url()}"}}\n"""
    file.write_text(text + f"""  relay: {{from: erp, url: "{feed.kafka.url()}", topic: "{events}.{{table}}"}}\n""")
    tailrace.run("run", str(file), "--once").succeeds()
    assert warehouse.run("SELECT * FROM public.items ORDER BY id") == ["1|a", "2|a", "3|out"]
    assert sorted(record.value["after"]["id"] for record in feed.kafka.read(events)) == [1, 2, 3, 3]

    (source,) = tailrace.status()["sources"]
    assert (source["name"], source["position"], len(source["tables"])) == ("erp", "4", 1)
    assert "slot" not in tailrace.run("status").succeeds().stdout
    assert tailrace.run("sql", "SELECT count(*) AS n FROM changes('items')").succeeds().stdout.strip() == '{"n":4}'
    tailrace.run("verify", "late").fails("only changes")
    tailrace.run("snapshot").fails("only changes", code=2)

    tailrace.run("drop", "mirror", "--yes").succeeds()
    target.run("TRUNCATE public.chosen")
    file.write_text(text.replace("label = 'a'", "label <> 'a'"))
    tailrace.run("run", str(file), "--once").succeeds()
    assert rows(target, "chosen") == ["3|out"]
    file.write_text(text.replace("erp: {", "erp: {slot: own, "))
    tailrace.run("check", str(file)).fails("not for a Kafka source")
    tailrace.run("drop", "erp", "--yes").succeeds()
    assert len(feed.kafka.read(feed.topic("items"))) == 4
    unreachable.fails(f"127.0.0.1:{closed_port}")
