"""Transforms give the records that Kafka Connect's do, and stop where they cannot."""

import json
import re

import pytest

from tests.support.transforms import Connector, Table, chain, predicate, step

JSON = "org.apache.kafka.connect.json.JsonConverter"
PLAIN = {"key.converter.schemas.enable": "false", "value.converter.schemas.enable": "false"}
PEOPLE = Table(
    "id int PRIMARY KEY, name text, town text NOT NULL, age smallint",
    """INSERT INTO THIS VALUES (1, 'Zoë "Z"', 'oslo', 30), (2, NULL, 'rome', NULL), (3, 'Al', 'oslo', 5);
    UPDATE THIS SET age = 31 WHERE id = 1; UPDATE THIS SET id = 4 WHERE id = 2; DELETE FROM THIS WHERE id = 3""",
)
WHOLE_PEOPLE = Table(PEOPLE.columns, "ALTER TABLE THIS REPLICA IDENTITY FULL; " + PEOPLE.changes)
DEFAULTS = Table(
    "id int PRIMARY KEY, level int DEFAULT 7, tag text DEFAULT 'none', at bigint DEFAULT 86400000",
    "INSERT INTO THIS VALUES (1, NULL, NULL, NULL), (2, 3, 'x', 5)",
)
KINDS = Table(
    """id int PRIMARY KEY, small smallint, big bigint, single real, wide float8, flag bool, digits text,
    price numeric(20,8), blob bytea, list int[]""",
    r"""INSERT INTO THIS VALUES (1, 300, 5000000000, 1.1, 1e10, true, '12', 12.5, '\x00ff', '{1,2}'),
    (2, -1, -9223372036854775808, -0.5, 1e-5, false, '-7', 0, '', '{}'),
    (3, 0, 16777217, 3e38, 'NaN', true, '+0', -0.00000012, 'a', '{NULL}'),
    (4, 1, 1, 300.9, -1e300, true, '127', 99999999999.99999999, 'b', '{3}'); INSERT INTO THIS VALUES (5)""",
)
TIMES = Table(
    "id int PRIMARY KEY, millis timestamp(3), micros timestamp, seconds bigint, written text, zoned text",
    """INSERT INTO THIS VALUES
    (1, '2024-02-29 13:04:05.678', '2024-02-29 13:04:05.678901', 1700000000, '05/Mar/2021 12:30 AM',
        '2021-03-05T01:02:03.004+05:30'),
    (2, '1969-12-31 23:59:58.5', '1969-12-31 23:59:59.9995', -1, '31/december/1999 1:05 pm', '1960-13-32T25:00:00.5Z'),
    (3, '2000-01-01', '9999-12-31 23:59:59', 0, ' 1/Jan/2000  9:00 AM and more', '2021-03-05T01:02:03.123456-08:00');
    INSERT INTO THIS VALUES (4)""",
)


def outbox(*payloads, column="jsonb"):
    """Its events are of a type that has the table's name."""
    # The time becomes a record's own, and the broker deletes records older than a week whenever it next looks.
    rows = ", ".join(
        f"('00000000-0000-0000-0000-00000000000{n}', 'THIS', 'order {n % 2}', 'Made', {payload}, "
        f"current_date - 2 + time '03:04:05.678901', {n % 3}, 2)"
        for n, payload in enumerate(payloads)
    )
    return Table(
        f"""id uuid PRIMARY KEY, aggregatetype text NOT NULL, aggregateid text NOT NULL, type text, payload {column},
        at timestamp, part int, revision int""",
        f"INSERT INTO THIS VALUES {rows}; UPDATE THIS SET type = 'Edited'; DELETE FROM THIS",
    )


PAYLOADS = (
    """'{"id": 1, "big": 5000000000, "total": 1.50, "paid": true, "note": null, "none": [], "to": {"town": "Å"}}'""",
    """'{"lines": [{"sku": "a", "count": 1}, {"sku": "b", "count": 2}], "tags": ["x", null], "grid": [[1], [2]]}'""",
    """'{"mixed": [1, "a"]}'""",
    """'"text"'""",
    "'{}'",
    "NULL",
)
OUTBOX = outbox(*PAYLOADS)


def unwrap(mode="drop", **options):
    return step("ExtractNewRecordState", delete_tombstone_handling_mode=mode, **options)


def cast_all(to, fields="small big single wide flag digits price"):
    return step("Cast$Value", spec=",".join(f"{field}:{to}" for field in fields.split()))


def moment(field, to, **options):
    return step("TimestampConverter$Value", field=field, target_type=to, **options)


def shards(name, **options):
    return step("ByLogicalTableRouter", topic_regex=r"(.*)\.public\..*", topic_replacement=f"$1.{name}.all", **options)


def filled(replaces):
    """Each of those that can put a column's default in the place of a null."""
    option = {"replace_null_with_default": replaces}
    return {
        "unwrap": [unwrap("rewrite", **option)],
        "replace": [unwrap(), step("ReplaceField$Value", renames="tag:label", **option)],
        "mask": [unwrap(), step("MaskField$Value", fields="tag", replacement="*", **option)],
        "cast": [unwrap(), step("Cast$Value", spec="level:string", **option), moment("at", "Date", **option)],
        "key": [unwrap(), step("ValueToKey", fields="tag", **option), step("ExtractField$Value", field="at", **option)],
    }


def emit(content, prefix="outbox", transactional=True):
    return f"SELECT pg_logical_emit_message({transactional}, '{prefix}', '{json.dumps(content)}');"


def event(number, **more):
    return {"id": f"e{number}", "aggregatetype": "order", "aggregateid": "7", "payload": {"number": number}} | more


CASES = {
    "unwrap_plain": (PEOPLE, step("ExtractNewRecordState")),
    "unwrap_drop": (PEOPLE, unwrap("drop", add_fields="op", add_fields_prefix="", add_headers="db:base")),
    "unwrap_rewrite": (
        WHOLE_PEOPLE,
        unwrap("rewrite", add_fields="op, table,lsn,source.ts_ms:at,source.txId,transaction.id,snapshot,nothing"),
    ),
    "unwrap_both": (PEOPLE, unwrap("rewrite-with-tombstone", add_headers="op,lsn,id", add_headers_prefix="h_")),
    "unwrap_tombstone": (PEOPLE, unwrap("delete-to-tombstone", add_headers="op,source.table")),
    "unwrap_route": (WHOLE_PEOPLE, unwrap("rewrite-with-tombstone", route_by_field="town")),
    "null_rows": (
        PEOPLE,
        unwrap("tombstone"),
        step("Cast$Value", spec="age:int64"),
        step("ReplaceField$Value", exclude="name"),
        step("InsertField$Value", topic_field="topic"),
        moment("age", "Timestamp"),
        step("SetSchemaMetadata$Value", schema_version="3"),
    ),
    "regex": (
        PEOPLE,
        step("RegexRouter", regex="public", replacement="never"),
        step("RegexRouter", regex=r"([^.]+)\.(?<schema>[^.]+)\.(\w+)(x)?", replacement=r"$3.${schema}$4-$10\_"),
    ),
    "shard_plain": (WHOLE_PEOPLE, shards("shard_plain", logical_table_cache_size="4")),
    "shard_named": (
        PEOPLE,
        shards("shard_named", key_field_name="shard", key_field_regex=".*_(.*)", key_field_replacement="$1"),
    ),
    "shard_avro": (PEOPLE, shards("1-a", key_enforce_uniqueness="false", schema_name_adjustment_mode="avro")),
    "replace": (
        PEOPLE,
        step("ReplaceField$Value", exclude="source,transaction", renames="op:kind"),
        step("ReplaceField$Key", renames="id:person"),
    ),
    "replace_some": (
        PEOPLE,
        unwrap("rewrite-with-tombstone"),
        step("ReplaceField$Value", include="town,id,age,nothing", exclude="age", renames="id:town,town:id"),
    ),
    "mask": (
        KINDS,
        unwrap(),
        step("MaskField$Value", fields="small,big,single,wide,flag,digits,list,nothing"),
        step("MaskField$Key", fields="id", replacement="9"),
    ),
    "mask_with": (KINDS, unwrap(), step("MaskField$Value", fields="small,big,single,wide,digits", replacement="42")),
    "inserted": (
        PEOPLE,
        unwrap("rewrite-with-tombstone"),
        step("InsertField$Value", topic_field="t!", partition_field="p?", timestamp_field="at"),
        step("InsertField$Key", static_field="origin", static_value="the shop"),
    ),
    **{
        f"cast_{to}": (KINDS, unwrap(), cast_all(to))
        for to in ("int8", "int16", "int32", "int64", "float32", "float64", "boolean")
    },
    "cast_string": (KINDS, unwrap(), cast_all("string"), cast_all("string", "blob nothing")),
    "cast_key": (PEOPLE, step("ExtractField$Key", field="id"), step("Cast$Key", spec="string")),
    "keyed": (PEOPLE, unwrap("rewrite"), step("ValueToKey", fields="town,age")),
    "extract": (PEOPLE, step("ExtractField$Value", field="after")),
    "extract_path": (PEOPLE, step("ExtractField$Value", field="after.name", field_syntax_version="V2")),
    "time_printed": (
        TIMES,
        unwrap(),
        moment("millis", "string", format="yyyy-MM-dd'T'HH:mm:ss.SSSXXX"),
        moment("micros", "string", unix_precision="microseconds", format="EEE EEEE d MMM MMMM yy h 'o''clock' a Z z"),
        moment("seconds", "string", unix_precision="seconds", format="y/M/d H:m:s.SSSSSS"),
    ),
    "time_parsed": (
        TIMES,
        unwrap(),
        moment("written", "Timestamp", format="dd/MMM/yyyy hh:mm a"),
        moment("zoned", "unix", format="yyyy-MM-dd'T'HH:mm:ss.SSSXXX", unix_precision="nanoseconds"),
        moment("millis", "Date"),
        moment("micros", "Time", unix_precision="microseconds"),
    ),
    "time_cast": (
        TIMES,
        unwrap(),
        moment("millis", "Timestamp"),
        moment("micros", "Date", unix_precision="microseconds"),
        moment("seconds", "Time", unix_precision="seconds"),
        moment("seconds", "unix", unix_precision="seconds"),
        step("Cast$Value", spec="millis:string,micros:int64"),
        step("ExtractField$Key", field="id"),
        step("Cast$Key", spec="int64"),
        step("TimestampConverter$Key", target_type="Timestamp"),
    ),
    "renamed": (
        PEOPLE,
        unwrap("rewrite-with-tombstone"),
        step("SetSchemaMetadata$Value", schema_name="com.example.Person", schema_version="2"),
        step("SetSchemaMetadata$Key", schema_name="com.example.Id"),
    ),
    "message": (Table("id int PRIMARY KEY", emit(event(1, note=None))), step("DecodeLogicalDecodingMessageContent")),
    "filtered": (PEOPLE, step("Filter")),
    **{
        f"default_{replaces}_{name}": (DEFAULTS, *steps)
        for replaces in ("true", "false")
        for name, steps in filled(replaces).items()
    },
    "outbox_plain": (OUTBOX, step("EventRouter", table_field_event_type="type")),
    "outbox_expanded": (OUTBOX, step("EventRouter", table_expand_json_payload="true")),
    "outbox_nulls": (
        OUTBOX,
        step("EventRouter", table_expand_json_payload="true", table_json_payload_null_behavior="optional_bytes"),
    ),
    "outbox_placed": (
        OUTBOX,
        step(
            "EventRouter",
            table_fields_additional_placement="type:header:kind,at:HEADER,type:envelope,part:partition,no:header",
            table_field_additional_missing="ignore",
            table_field_event_timestamp="at",
            table_field_event_schema_version="revision",
        ),
        step("InsertField$Value", timestamp_field="stamp", partition_field="part"),
    ),
    "outbox_renamed": (
        outbox("'not JSON'", "' '", "NULL", column="text"),
        step(
            "EventRouter",
            table_field_event_id="revision",
            table_field_event_key="part",
            route_by_field="type",
            route_topic_regex="M(?<rest>.*)",
            route_topic_replacement="events.${rest}",
            route_tombstone_on_empty_payload="true",
            table_expand_json_payload="true",
        ),
    ),
    "outbox_bytes": (outbox(r"'\x00ff'", column="bytea"), step("EventRouter", table_op_invalid_behavior="error")),
}


@pytest.fixture
def connector(source, kafka, tailrace):
    return Connector(source, kafka, tailrace)


def test_each_transform_gives_what_connect_gives(connector, connect):
    connector.settings["message.prefix.include.list"] = "outbox"
    for side in ("key.converter", "value.converter"):
        connector.settings |= {side: JSON, f"{side}.replace.null.with.default": "false"}
    for name, (table, *steps) in CASES.items():
        connector.add(name, table, *steps)
    differences = connector.differences(connect)
    assert not differences, "\n".join(differences)
    records = connector.records()
    assert len(records) >= len(CASES)
    assert len(records["outbox.event.outbox_placed"]) == len(PAYLOADS)


def test_predicates_and_messages_without_schemas_give_what_connect_gives(connector, connect):
    connector.settings |= {
        "key.converter": "org.apache.kafka.connect.storage.StringConverter",
        "value.converter": JSON,
        "value.converter.schemas.enable": "false",
        "message.prefix.include.list": "outbox",
    }
    connector.predicates |= (
        predicate("tombstone", "RecordIsTombstone")
        | predicate("moved", "HasHeaderKey", name="__debezium.oldkey")
        | predicate("messages", "TopicNameMatches", pattern=r"shop\.message")
    )
    connector.add("people", PEOPLE, unwrap("tombstone"))
    connector.add("others", PEOPLE, unwrap("delete-to-tombstone"))
    connector.add("outbox", OUTBOX, step("EventRouter", table_expand_json_payload="true"))
    placed = step("EventRouter", table_fields_additional_placement="type:envelope:kind,part:header,payload:header")
    connector.add("wrapped", OUTBOX, placed)
    connector.steps += [
        step("DecodeLogicalDecodingMessageContent", predicate="messages", fields_null_include="true"),
        step("EventRouter", predicate="messages", table_fields_additional_placement="type:header"),
        step("RegexRouter", regex=".*people", replacement="$0.gone", predicate="tombstone"),
        step("RegexRouter", regex=".*others", replacement="$0.stayed", predicate="moved", negate="true"),
    ]
    connector.changes += [
        emit(event(1, type="Made")) + emit("other", "audit") + emit(event(2, type=None, payload="text")),
        emit(event(3, type="Paid", aggregateid=8), transactional=False),
    ]
    differences = connector.differences(connect)
    assert not differences, "\n".join(differences)
    assert len(connector.records()["outbox.event.order"]) == 3


def test_by_default_a_null_stays_null_and_older_options_keep_their_meaning(connector):
    connector.settings |= PLAIN
    old = {"type": "io.debezium.transforms.UnwrapFromEnvelope"}
    connector.add("nulls", DEFAULTS, unwrap("rewrite"), step("ReplaceField$Value", blacklist="at,__deleted"))
    connector.add("rewritten", PEOPLE, old | {"delete.handling.mode": "rewrite"})
    connector.add("tombstones", PEOPLE, old | {"drop.tombstones": "false"}, step("MaskField$Value", fields="town"))
    connector.play()
    topics = connector.records()
    assert {"id": 1, "level": None, "tag": None} in [record.value for record in topics["shop.public.nulls"]]
    of_deleted = {name: [each.value for each in records if each.key == {"id": 3}] for name, records in topics.items()}
    assert [row["__deleted"] for row in of_deleted["shop.public.rewritten"]] == ["false", "true"]
    assert [row and row["name"] for row in of_deleted["shop.public.tombstones"]] == ["Al", None]


TENANTS = Table(
    "id int PRIMARY KEY, tenant bigint, name text, total numeric(9,2), paid bool, tags text[]",
    """INSERT INTO THIS VALUES (1, 7, 'value1', 9.5, true, '{a,b}'), (2, 8, 'value2', 10, false, '{c}'),
    (3, 9007199254740993, 'O''Brien', 100.25, true, '{}'), (4, NULL, NULL, NULL, NULL, NULL);
    DELETE FROM THIS WHERE id = 1""",
)
# What is kept: each row by its id, a delete as "d" and a tombstone as "t".
CONDITIONS = [
    ('$.after[?(@.name == "value1" || @.name == "value2")]', "include", "exclude", "12t"),
    ('$.after[?(@.name == "value1" || @.name == "value2")]', "exclude", "include", "34dt"),
    ("$[?(@.after.tenant == 7 || @.op == 'd')]", "include", "fail", "1dt"),
    ("$[?(@.after.tenant == 7)]", "include", "include", "1t"),
    ("$[?(@.after.tenant != 7)]", "exclude", "fail", "1t"),
    ("$[?(@.nothing == 7)]", "exclude", "fail", "1234dt"),
    ("$[?(@.after.tenant in [8, 9007199254740992])]", "include", "fail", "2t"),
    ("$.after[?(@.tenant nin [7, 8] && @.paid)]", "include", "exclude", "3t"),
    ("$.after[?(@.total >= 10 && !(@.paid == false))]", "include", "exclude", "3t"),
    ("$.after[?(@.total < 10 || @.name == null)]", "include", "exclude", "14t"),
    (r"$['after'][?(@['name'] == 'O\'Brien')]", "include", "exclude", "3t"),
    (r"$[?(@.after.name =~ /VALUE\d/i)]", "include", "fail", "12t"),
    ("$.after.tags[?(@ == 'b')]", "include", "exclude", "1t"),
    ("$.after.name", "include", "exclude", "123t"),
]


def confluent_filter(condition, kind="include", missing="fail", side="Value"):
    return step(f"Filter${side}", filter_condition=condition, filter_type=kind, missing_or_null_behavior=missing)


def test_confluents_filter(connector):
    connector.settings |= PLAIN
    for index, (*settings, _) in enumerate(CONDITIONS):
        connector.add(f"f{index}", TENANTS, confluent_filter(*settings))
    connector.add("keys", TENANTS, confluent_filter("$[?(@.id > 2)]", side="Key"))
    connector.play()

    def sign(record):
        return "t" if not record.value else "d" if record.value["op"] == "d" else str(record.key["id"])

    kept = {topic.split(".")[-1]: "".join(sorted(map(sign, each))) for topic, each in connector.records().items()}
    assert kept == {f"f{index}": case[-1] for index, case in enumerate(CONDITIONS)} | {"keys": "34"}


ROUTER = step("RegexRouter", regex="a", replacement="b")
MISTAKES = [
    ({"type": "com.example.TenantFilter"}, "t0.type", "com.example.TenantFilter", "`where`", "`set`"),
    ({"type": "com.example.MaskField$Value", "fields": "a"}, "t0.type", "`where`", "`set`"),
    ({"type": "io.debezium.transforms.Filter", "language": "jsr223.groovy"}, "t0.type", "`where`", "`set`"),
    ({}, "t0.type is missing"),
    (step("ReplaceField$Value", exlcude="password"), "t0.exlcude", "'exclude'"),
    (step("MaskField$Value", fields="a", colour="red"), "t0.colour", "replacement"),
    (step("MaskField", fields="a"), "t0.type", "$Key or $Value"),
    (step("MaskField$Key"), "t0.fields is missing"),
    (step("ReplaceField$Value", renames="a"), "t0.renames"),
    (step("InsertField$Value", offset_field="a"), "t0.offset.field"),
    (step("InsertField$Value", static_field="a"), "t0.static.value"),
    (step("Cast$Value", spec="a:int128"), "t0.spec", "int64"),
    (step("SetSchemaMetadata$Value", schema_version="new"), "t0.schema.version"),
    (moment("a", "string"), "t0.format"),
    (moment("a", "string", format="YYYY"), "t0.format", "letter Y"),
    (moment("a", "epoch"), "t0.target.type", "unix"),
    (unwrap("keep"), "t0.delete.tombstone.handling.mode", "rewrite"),
    (unwrap(drop_fields_header_name="a"), "t0.drop.fields.header.name"),
    (ROUTER | {"regex": "(?!a).*"}, "t0.regex", "look-ahead"),
    (ROUTER | {"replacement": "$1"}, "t0.replacement", "group"),
    (ROUTER | {"predicate": "nothing"}, "t0.predicate"),
    (ROUTER | {"negate": "true"}, "t0.negate"),
    (ROUTER | {"predicate": "misspelt"}, "predicates.misspelt.negate"),
    (ROUTER | {"predicate": "custom"}, "predicates.custom.type", "TopicNameMatches"),
    (step("EventRouter", table_fields_additional_placement="a:body"), "t0.table.fields.additional.placement"),
    (confluent_filter("$[?(@.a size 2)]"), "t0.filter.condition", "size"),
    (confluent_filter("$[?(@.a == 'open)]"), "t0.filter.condition", "quote"),
    (confluent_filter("$[?(@.a)]", kind="keep"), "t0.filter.type"),
]


def test_a_mistake_in_a_transform_is_named(tailrace):
    predicates = predicate("misspelt", "RecordIsTombstone", negate="true") | {"predicates.custom.type": "com.example.P"}
    source = {
        "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
        "database.hostname": "127.0.0.1",
        "database.dbname": "shop",
        "topic.prefix": "shop",
    }
    file = tailrace.folder / "shop.json"

    def check(settings):
        file.write_text(json.dumps(source | settings))
        return tailrace.run("check", str(file), "--offline")

    for mistake, *words in MISTAKES:
        check(chain([mistake], predicates)).fails(*words, "fix:", code=2)
    check(chain([ROUTER]) | {"transforms": "t0,t0"}).fails("t0 twice", code=2)
    check(chain([step("EventRouter", table_field_event_type="type")])).succeeds().warns("event.type", "no effect")


def test_a_record_that_a_transform_fails_on_stops_the_sink_and_is_not_lost(connector):
    connector.settings |= PLAIN
    changes = "INSERT INTO THIS VALUES (1, '1'), (2, 'two'), (3, '3'); DELETE FROM THIS WHERE id = 3"
    connector.add("codes", Table("id int PRIMARY KEY, code text", changes))
    connector.run().succeeds()
    connector.source.run(connector.changes[0])
    failures = [
        ([unwrap(), step("Cast$Value", spec="code:int32")], "t1", "2", "int32"),
        ([unwrap(), moment("code", "Date", format="yyyy")], "t1", "2", "format"),
        ([step("ExtractField$Key", field="nothing")], "t0", "1", "no field nothing"),
        ([unwrap("tombstone"), step("ValueToKey", fields="code")], "t1", "3", "RecordIsTombstone"),
        ([step("ReplaceField$Value", exclude="before"), unwrap("tombstone")], "t1", "3", "before"),
        ([confluent_filter("$.after[?(@.id == 0)]")], "t0", "3", "missing.or.null.behavior"),
        ([step("EventRouter")], "t0", "1", "aggregatetype"),
    ]
    for connector.steps, name, key, why in failures:
        connector.run().fails("topic shop.public.codes", f'key {{"id":{key}}}', f"transform {name}", why)
    connector.steps = [unwrap("rewrite")]
    connector.run().succeeds()
    sent = [(each.value["id"], each.value["__deleted"]) for each in connector.records()["shop.public.codes"]]
    assert sorted(sent) == [(1, "false"), (2, "false"), (3, "false"), (3, "true")]


def test_an_outbox_table(connector):
    connector.settings |= PLAIN | {"snapshot.mode": "initial"}
    router = step("EventRouter", table_expand_json_payload="true")
    connector.add("outbox", outbox("NULL"), router | {"table.op.invalid.behavior": "fatal"})

    def insert(number, kind="order"):
        return f"""INSERT INTO outbox VALUES (gen_random_uuid(), '{kind}', '7', 'Made', '{{"number": {number}}}');"""

    connector.source.run(insert(1))
    connector.run().succeeds()
    connector.source.run(insert(2) + "DELETE FROM outbox;" + insert(3) + "UPDATE outbox SET type = 'Edited'")
    connector.run().fails("shop.public.outbox", "key", "was updated")

    connector.source.run(insert(4, "order line"))
    connector.steps = [router]
    connector.run().fails("outbox.event.order line", "key").warns("was updated")

    connector.steps = [router, step("RegexRouter", regex="(.*) line", replacement="$1")]
    connector.run().succeeds()
    assert [each.value["number"] for each in connector.records()["outbox.event.order"]] == [1, 2, 3, 4]


def test_an_outbox_with_no_table(connector, source):
    connector.settings |= PLAIN
    connector.steps = [step("DecodeLogicalDecodingMessageContent"), step("EventRouter")]
    connector.run().succeeds()
    source.run(emit(event(1)) + emit(event(2)))
    source.run(f"BEGIN; {emit(event(0))} ROLLBACK")
    connector.run().succeeds()
    source.run(emit(event(3)) + emit("text", "audit") + emit(event(4)))
    connector.run().fails("shop.message", "audit", "no JSON object", "message.prefix.include.list")

    connector.settings["message.prefix.include.list"] = "outbox"
    source.run("SELECT pg_logical_emit_message(true, 'outbox', '{cut short');" + emit(event(5)))
    (remedy,) = set(re.findall(r"\$\[.*\]", connector.run().fails("malformed", "Filter").output))
    connector.steps.insert(0, confluent_filter(remedy, "exclude"))
    connector.run().succeeds()
    topics = connector.records()
    assert list(topics) == ["outbox.event.order"]
    sent = [(each.key, each.value, dict(each.headers)["id"]) for each in topics["outbox.event.order"]]
    assert sent == [("7", {"number": number}, f"e{number}".encode()) for number in range(1, 6)]


def test_without_a_connector_file_the_router_takes_what_debeziums_fails_on(source, kafka, tailrace):
    table = outbox("'[1, 2]'", """'{"sizes": [1, 2.5], "lines": [{"to": {"a": 1}}, {"to": {"b": 2}}]}'""")
    source.run(f"CREATE TABLE outbox ({table.columns})")
    router = step("EventRouter", table_expand_json_payload="true", route_topic_replacement=kafka.prefix)
    settings = chain([router]) | {"skipped.operations": "none"}
    options = [word for key, text in settings.items() for word in ("--debezium", f"{key}={text}")]
    tailrace.run("sync", source.url(), kafka.url(), "--once", *options).succeeds()
    source.run(table.changes.replace("THIS", "outbox") + "; TRUNCATE outbox")
    tailrace.run("sync", source.url(), kafka.url(), "--once", *options).succeeds()
    assert {each.key: each.value for each in kafka.read()} == {
        "order 0": "[1, 2]",
        "order 1": {"sizes": [1, 2.5], "lines": [{"to": {"a": 1, "b": None}}, {"to": {"a": None, "b": 2}}]},
    }
