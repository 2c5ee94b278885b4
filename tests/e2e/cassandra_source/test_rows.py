"""What writes, values and schema changes become in the log and at targets."""

import json
import random
import time

import duckdb

from tests.support.cassandra import (
    READER,
    RELEASE,
    Workload,
    changes,
    events,
    wait_until_equal,
)
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD


def test_orders_inserted_three_times_give_one_event_each(keyspace, orders, sync, tailrace):
    sync("orders")
    for attempt in range(3):
        for n in range(8):
            keyspace.run(f"INSERT INTO orders (id, amount, first_order) VALUES ({n}, {attempt}.5, true) IF NOT EXISTS")
    sync("orders")
    assert changes(tailrace, "orders", "id", "amount") == [("insert", n, 0.5) for n in range(8)]
    keyspace.run("DELETE FROM orders USING TIMESTAMP 9000000000000000 WHERE id = 3")
    sync("orders")
    latest = tailrace.run("changes", "orders", "--since", "1h ago", "--keys").succeeds().stdout.splitlines()
    assert {each["id"]: each["_op"] for each in map(json.loads, latest)}[3] == "delete"


# CQL's type and literal, then Postgres's type and text.
VALUES = [
    ("ascii", "'a'", "text", "a"),
    ("text", "'é''😀'", "text", "é'😀"),
    ("text", "''", "text", ""),
    ("blob", "0x00ff", "bytea", r"\x00ff"),
    ("boolean", "true", "boolean", "t"),
    ("tinyint", "-128", "smallint", "-128"),
    ("smallint", "-32768", "smallint", "-32768"),
    ("int", "-2147483648", "integer", "-2147483648"),
    ("bigint", "9007199254740993", "bigint", "9007199254740993"),
    ("varint", f"-{'9' * 50}", "numeric", f"-{'9' * 50}"),
    ("decimal", "-0.00120", "numeric", "-0.00120"),
    ("decimal", "12E+3", "numeric", "12000"),
    ("float", "0.1", "real", "0.1"),
    ("double", "-Infinity", "double precision", "-Infinity"),
    ("uuid", "00112233-4455-4677-8899-aabbccddeeff", "uuid", "00112233-4455-4677-8899-aabbccddeeff"),
    ("timeuuid", "50554d6e-29bb-11e5-b345-feff819cdc9f", "uuid", "50554d6e-29bb-11e5-b345-feff819cdc9f"),
    ("timestamp", "-1", "timestamp with time zone", "1969-12-31 23:59:59.999+00"),
    ("timestamp", "300000000000000", "timestamp with time zone", "11476-08-15 05:20:00+00"),
    ("date", "'1969-12-31'", "date", "1969-12-31"),
    ("time", "'23:59:59.000000001'", "text", "23:59:59.000000001"),
    ("duration", "-14mo2d3s4ns", "text", "-P14M2DT3.000000004S"),
    ("inet", "'10.0.0.1'", "inet", "10.0.0.1"),
    ("inet", "'2001:db8::1'", "inet", "2001:db8::1"),
    ("list<double>", "[1e21, -0.0, 1.5e-7, NaN]", "jsonb", '[1000000000000000000000, "-0", 0.00000015, "NaN"]'),
    ("set<varint>", "{256, -1, 3, -300}", "jsonb", "[-300, -1, 3, 256]"),
    ("set<decimal>", "{1.50, -0.1, -0.11, 10}", "jsonb", "[-0.11, -0.1, 1.50, 10]"),
    ("set<frozen<tuple<int, text>>>", "{(2, 'a'), (1, null), (1, 'b')}", "jsonb", '[[1, null], [1, "b"], [2, "a"]]'),
    ("map<text, date>", "{'bb': '2026-01-31', 'c': '2026-02-01'}", "jsonb", '{"c": "2026-02-01", "bb": "2026-01-31"}'),
    ("frozen<map<int, frozen<list<blob>>>>", "{10: [0x01], 9: []}", "jsonb", r'{"9": [], "10": ["\\x01"]}'),
    ('"Place"', "{street: 'a\"b'}", "jsonb", r'{"No": null, "street": "a\"b"}'),
    ('frozen<"Place">', '{"No": 7}', "jsonb", '{"No": 7, "street": null}'),
    *[("vector<float, 2>", "[0.5, -1]", "jsonb", "[0.5, -1]")] * (RELEASE != "4.1"),
    *[("vector<text, 2>", "['a', 'bc']", "jsonb", '["a", "bc"]')] * (RELEASE != "4.1"),
]


def test_every_type_is_exact_copied_and_streamed(keyspace, sync, target, tailrace):
    names = [f"v{n}" for n in range(len(VALUES))]
    keyspace.run('CREATE TYPE "Place" (street text, "No" int)')
    columns = ", ".join(f"{name} {each[0]}" for name, each in zip(names, VALUES, strict=True))
    keyspace.create(f"every (id int PRIMARY KEY, {columns})")
    for n in (1, 2):
        keyspace.run(
            f"INSERT INTO every (id, {', '.join(names)}) VALUES ({n}, {', '.join(each[1] for each in VALUES)})"
        )
        sync()
    for name, (cql, _, sql, text) in zip(names, VALUES, strict=True):
        assert target.run(f"SELECT pg_typeof({name}), {name} FROM {keyspace.name}.every") == [f"{sql}|{text}"] * 2, cql
    assert [each["_op"] for each in events(tailrace, "every")] == ["read", "insert"]
    tailrace.run("verify").succeeds()


def test_a_range_is_deleted_in_the_order_of_each_type_of_key(keyspace, sync, target):
    keys = {
        "tinyint": ["-128", "-1", "0", "127"],
        "text": ["''", "'a'", "'ab'", "'é'"],
        "double": ["-Infinity", "-1.5", "2", "NaN"],
        "decimal": ["-10", "-9.5", "0.001", "1E+2"],
        "date": ["'1969-01-01'", "'1970-01-01'", "'2026-01-01'"],
        "uuid": [f"{a}-0000-{b}000-8000-000000000000" for a in ("00000000", "ffffffff") for b in "14"],
        "timeuuid": [f"{a}-1000-{b}000-000000000000" for a in ("00000000-0001", "ffffffff-0000") for b in "78"],
        "frozen<list<int>>": ["[]", "[-1]", "[-1, 0]", "[5]"],
    }
    for n, kind in enumerate(keys):
        keyspace.create(f"t{n} (p int, c {kind}, v int, PRIMARY KEY (p, c))", "CLUSTERING ORDER BY (c DESC)")
    sync()
    for n, values in enumerate(keys.values()):
        for p, bound in enumerate(values):
            keyspace.run(*(f"INSERT INTO t{n} (p, c, v) VALUES ({p}, {c}, {v})" for v, c in enumerate(values)))
            keyspace.run(f"DELETE FROM t{n} WHERE p = {p} AND c {'>' if p % 2 else '<='} {bound}")
    sync()
    for n, kind in enumerate(keys):
        left = sorted(f"{row['p']}|{row['v']}" for row in keyspace.run(f"SELECT p, v FROM t{n}"))
        assert sorted(target.run(f"SELECT p, v FROM {keyspace.name}.t{n}")) == left, kind


def test_rows_of_a_batch_may_each_have_some_of_many_columns(keyspace, sync):
    names = [f"v{n}" for n in range(70)]
    keyspace.create(f"broad (p int, c int, {', '.join(f'{name} int' for name in names)}, PRIMARY KEY (p, c))")
    sync()
    inserts = (
        f"INSERT INTO broad (p, c, {', '.join(some)}) VALUES (1, {c}, {', '.join(name[1:] for name in some)})"
        for c, some in enumerate([names[3:], names[:2], names[::2]])
    )
    keyspace.run(f"BEGIN UNLOGGED BATCH {'; '.join(inserts)} APPLY BATCH")
    sync("broad")


def test_writes_end_as_their_timestamps_say(keyspace, sync, tailrace):
    keyspace.create("t (id int PRIMARY KEY, v text, w text)")
    keyspace.run("DELETE FROM t USING TIMESTAMP 30 WHERE id = 2")
    sync()
    now = time.time_ns() // 1000
    for key, stamp, value in [(1, 20, "a"), (1, 10, "b"), (2, 20, "c"), (3, now + 2, "d"), (3, now + 1, "e")]:
        keyspace.run(f"UPDATE t USING TIMESTAMP {stamp} SET v = '{value}' WHERE id = {key}")
    keyspace.run(f"UPDATE t USING TIMESTAMP {now + 1} SET w = 'f' WHERE id = 3")
    sync("t")
    assert sorted(changes(tailrace, "t", "id", "v", "w"), key=str) == [
        ("insert", 1, "a", None),
        ("insert", 3, "d", None),
        ("update", 3, "d", "f"),
    ]


def test_random_writes_and_kills_leave_what_a_quorum_reads(keyspace, target, tailrace):
    seed = random.SystemRandom().randrange(10**6)
    print("seed", seed)
    workload = Workload(keyspace, seed)
    for _ in range(5):
        keyspace.run(*(workload.statement() for _ in range(100)))
        run = tailrace.start("sync", keyspace.url(), target.url())
        keyspace.run(*(workload.statement() for _ in range(random.randrange(1, 200))))
        run.kill()
    wait_until_equal(keyspace, target, tailrace.start("sync", keyspace.url(), target.url()), *Workload.TABLES)


def test_what_expires_is_delivered_as_such(keyspace, sync, tailrace, target):
    keyspace.create("t (id int PRIMARY KEY, v int, w int)")
    keyspace.run("INSERT INTO t (id, v) VALUES (1, 1)", "UPDATE t USING TTL 3 SET w = 1 WHERE id = 1")
    sync()
    keyspace.run("INSERT INTO t (id, v) VALUES (2, 2) USING TTL 1")
    wait_for(lambda: keyspace.run("SELECT * FROM t") == [{"id": 1, "v": 1, "w": None}], "the cells to expire")
    wait_until_equal(keyspace, target, tailrace.start("sync", keyspace.url(), target.url()), "t")
    wait_for(lambda: ("delete", 2, "expired") in changes(tailrace, "t", "id", "_txn"), "the row's expiry")


def test_a_write_that_has_expired_may_come_again_with_its_timestamp(keyspace, sync):
    keyspace.create("t (id int PRIMARY KEY, v int)")
    keyspace.create("keys (id int PRIMARY KEY)")
    sync()
    now = time.time_ns() // 1000
    for ttl in (1, 1000):
        for statement in ("t (id, v) VALUES (1, 1)", "keys (id) VALUES (1)"):
            keyspace.run(f"INSERT INTO {statement} USING TIMESTAMP {now} AND TTL {ttl}")
        wait_for(lambda ttl=ttl: ttl > 1 or not keyspace.run("SELECT * FROM keys"), "the rows to expire")
        sync("t", "keys")


def test_values_that_no_target_holds_stop_only_the_sink(keyspace, tailrace, target):
    keyspace.create("t (id double PRIMARY KEY, n varint)")
    tailrace.run("sync", keyspace.url(), "--once").succeeds()
    insert = keyspace.session.prepare("INSERT INTO t (id, n) VALUES (?, ?)")
    for row in ((0.0, 1), (-0.0, 1), (1.0, 1 << 560_000)):
        keyspace.session.execute(insert, row)
    tailrace.run("sync", keyspace.url(), target.url(), "--once", "--on-error", "park").succeeds()
    assert [(key, str(n)[:4]) for _, key, n in changes(tailrace, "t", "id", "n")] == [
        (0, "1"),
        ("minus zero", "1"),
        (1, "0x01"),
    ]
    assert target.run(f"SELECT id FROM {keyspace.name}.t") == ["0"]


def test_a_table_that_cannot_be_read_holds_up_no_other(keyspace, orders, sync, tailrace, target):
    keyspace.create("counts (id int PRIMARY KEY, n counter)")
    run = tailrace.start("sync", keyspace.url(), target.url())
    wait_until_equal(keyspace, target, run, "orders", "counts")
    keyspace.run(f"REVOKE SELECT ON KEYSPACE {keyspace.name} FROM {READER}")
    keyspace.create("late (id int PRIMARY KEY)")
    keyspace.run("UPDATE counts SET n = n + 1 WHERE id = 1")
    run.warns("reading a row", "scanning")
    orders(1)
    wait_until_equal(keyspace, target, run, "orders")
    keyspace.run(f"GRANT SELECT ON KEYSPACE {keyspace.name} TO {READER}")
    wait_until_equal(keyspace, target, run, "counts", "late")


def test_schema_changes_and_truncates_are_followed(keyspace, orders, sync, target, tailrace):
    keyspace.run("CREATE TYPE place (street text)", "CREATE TABLE other (id int PRIMARY KEY, v int)")
    keyspace.create("lines (id int, n int, v int, u frozen<place>, PRIMARY KEY (id, n))")
    flags = ("--exclude", "other", "--allow-drops")
    orders(1, 2)
    sync(flags=flags)

    keyspace.run("ALTER TABLE orders ADD note text", "UPDATE orders SET note = 'n' WHERE id = 1")
    keyspace.run("INSERT INTO lines (id, n, v, u) VALUES (1, 1, 1, {street: 's'})", "ALTER TABLE lines RENAME n TO m")
    assert "copied again" not in sync("orders", "lines", flags=flags).output

    # One mutation, whose updates cannot all be read any more.
    each = "UPDATE other SET v = 1 WHERE id = {0}; UPDATE orders SET amount = 7.5 WHERE id = {0}"
    keyspace.run(f"BEGIN UNLOGGED BATCH {each.format(2)}; UPDATE lines SET v = 2 WHERE id = 2 AND m = 1 APPLY BATCH")
    keyspace.run("DROP TABLE other", "ALTER TABLE lines DROP v", "ALTER TYPE place ADD number int")
    sync("orders", "lines", flags=flags)

    orders(3)
    keyspace.run("TRUNCATE orders")
    orders(4)
    sync("orders", flags=flags)
    assert [(each["_op"], each.get("id")) for each in events(tailrace, "orders")[-3:]] == [
        ("insert", 3),
        ("truncate", None),
        ("insert", 4),
    ]

    keyspace.run("DROP TABLE lines")
    keyspace.create("lines (id text PRIMARY KEY)")
    keyspace.run("INSERT INTO lines (id) VALUES ('a')")
    assert "was dropped" in sync("lines", flags=flags).output
    assert [each["id"] for each in events(tailrace, "lines")] == ["a"]


def test_check_names_each_problem_with_its_fix(keyspace, tailrace, certificate):
    keyspace.run(
        "CREATE TABLE silent (id int PRIMARY KEY)", f"ALTER KEYSPACE {keyspace.name} WITH durable_writes = false"
    )
    keyspace.create("t (id int PRIMARY KEY)")
    keyspace.run(f"REVOKE SELECT ON KEYSPACE {keyspace.name} FROM {READER}")
    tailrace.run("check", keyspace.url("cdc_dir=/no/such")).fails("/no/such", "durable_writes", "cdc = true", "GRANT")
    keyspace.run(*tailrace.run("check", keyspace.url(), "--sql").stdout.strip().split(";")[:-1])
    keyspace.run(f"GRANT SELECT ON KEYSPACE {keyspace.name} TO {READER}")
    tailrace.run("check", keyspace.url()).succeeds()

    node = keyspace.nodes[0]
    tailrace.run("check", keyspace.url(f"cdc_dir={node.folder / 'commitlog'}")).fails("own commit log")
    tailrace.run("check", keyspace.url().replace(PASSWORD, "wrong")).fails("password")
    tailrace.run("check", keyspace.url().partition("?")[0]).fails("cdc_dir", "agents", code=2)
    secure = keyspace.url(f"ssl-ca={certificate[0]}")
    tailrace.run("check", secure).fails("certificate")
    tailrace.run("check", secure + "&ssl=false").fails("ssl=false", code=2)
    tailrace.run("check", secure.replace(node.host, "localhost")).succeeds()


def test_verify_finds_a_write_that_no_segment_had_and_repairs_it(copied, keyspace, orders, target, tailrace):
    orders(2)
    keyspace.run("DELETE FROM orders WHERE id = 1")
    run = tailrace.run("verify")
    assert run.wait() == 1, run
    tailrace.run("verify", "--repair")
    assert not keyspace.differences(target, "orders")
    tailrace.run("verify").succeeds()


def test_a_read_that_is_ahead_of_the_segments_neither_repeats_nor_goes_back(copied, keyspace, orders, tailrace):
    keyspace.run("ALTER TABLE orders ADD tags set<int>")
    orders(2)
    keyspace.run(*(f"INSERT INTO orders (id, tags) VALUES (3, {{{n}}})" for n in (1, 2)))
    tailrace.run("snapshot", "--wait").succeeds()
    copied.write(4)
    copied.sync().succeeds()
    written = [each for each in changes(tailrace, "orders", "id") if each[0] != "truncate"]  # That starts the copy.
    assert sorted(written) == [("insert", n) for n in (2, 3, 4)]


def test_concealed_values_reach_neither_log_nor_store(keyspace, tailrace, target):
    keyspace.create("people (id int PRIMARY KEY, email text, pins set<text>, notes list<text>, age int)")
    flags = ("--exclude-columns", "people.pins", "--mask", "people.email,people.notes", "--once")
    for n in (1, 2):
        keyspace.run(f"INSERT INTO people (id, email, pins, notes) VALUES ({n}, 'hush1', {{'hush2'}}, ['hush3'])")
        tailrace.run("sync", keyspace.url(), target.url(), *flags).succeeds()
    assert target.run(f"SELECT * FROM {keyspace.name}.people ORDER BY 1") == ["1|NULL|***|***", "2|NULL|***|***"]
    assert not [path for path in tailrace.data.rglob("*") if path.is_file() and b"hush" in path.read_bytes()]
    tailrace.run("verify").succeeds()
    tailrace.run("sync", keyspace.url(), target.url(), "--once").fails("unmask")


def test_a_log_of_keys_says_which_rows_changed(keyspace, orders, tailrace):
    orders(1)
    for _ in range(2):
        tailrace.run("sync", keyspace.url(), "--keys-only", "--once").succeeds()
        keyspace.run("UPDATE orders SET first_order = true WHERE id = 1")
    logged = events(tailrace, "orders")
    assert [(each["_op"], each["id"]) for each in logged] == [("read", 1), ("update", 1)]
    assert "amount" not in logged[1]


def test_with_no_first_copy_changes_are_still_whole_rows(keyspace, orders, tailrace):
    orders(1, 2)
    for _ in range(2):
        tailrace.run("sync", keyspace.url(), "--snapshot", "never", "--once").succeeds()
        keyspace.run("UPDATE orders SET first_order = true WHERE id = 1")
    assert [(each["_op"], each["amount"]) for each in events(tailrace, "orders")] == [("update", 1.5)]


def test_other_sinks_take_it(keyspace, orders, tailrace, tmp_path, kafka):
    targets = (tmp_path / "w.duckdb", f"iceberg:{tmp_path / 'lake'}", f"parquet:{tmp_path / 'log'}", kafka.url())
    for n in (1, 2):
        orders(n)
        tailrace.run("sync", keyspace.url(), *map(str, targets), "--once").succeeds()
    with duckdb.connect(targets[0], read_only=True) as file:
        assert file.sql(f"SELECT id, amount FROM {keyspace.name}.orders ORDER BY 1").fetchall() == [(1, 1.5), (2, 2.5)]
        assert file.sql(f"SELECT count(*) FROM '{tmp_path / 'log'}/**/*.parquet'").fetchall() == [(2,)]
    tailrace.run("verify", "lake").succeeds()
    values = [each.value.get("payload", each.value) for each in kafka.read(keyspace.name)]
    assert sorted((value["op"], value["after"]["id"]) for value in values) == [("c", 2), ("r", 1)]
