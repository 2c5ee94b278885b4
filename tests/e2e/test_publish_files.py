"""`publish` with files that other programs wrote, checked by reading the topic with pyarrow."""

import csv
import gzip
import io
import json
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from tests.support.rows import publish_table, saved, through_pipes, topic_table

ROWS = [
    {"id": 1, "name": 'Zoë "Z"; 1,2\nmore', "zip": "00501", "price": Decimal("19.90"), "day": date(2024, 2, 1)},
    {"id": 2**63 - 1, "name": "NA", "zip": "10001", "price": Decimal("0.25"), "day": date(1999, 12, 31)},
]
HEADER = b"id,name,zip,price,day\n"


def as_csv(encoding="utf-8", above="", **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(ROWS[0]), **dialect)
    writer.writeheader()
    writer.writerows(ROWS)
    return (above + text.getvalue()).encode(encoding)


@pytest.mark.parametrize(
    ("contents", "flags"),
    [
        pytest.param(as_csv("utf-8-sig", delimiter=";"), [], id="excel"),
        pytest.param(as_csv("utf-16", delimiter="\t"), [], id="unicode text"),
        pytest.param(as_csv(above="Orders\r\n\r\n", quoting=csv.QUOTE_ALL), [], id="title"),
        pytest.param(as_csv("cp1252"), ["--encoding", "windows-1252"], id="code page"),
        pytest.param(as_csv(above="a:b\n", delimiter=":"), ["--delimiter", ":", "--header-line", "2"], id="stated"),
    ],
)
def test_csv_makes_a_topic_and_adds_to_it(tailrace, contents, flags):
    tailrace.run("publish", "orders", saved(tailrace, "orders.csv", contents), *flags).succeeds()
    through_pipes(tailrace, "publish", "orders", "-", *flags, given=contents)
    assert topic_table(tailrace, "orders").to_pylist() == ROWS * 2


def test_decimal_commas_and_empty_rows_are_read_as_told(tailrace):
    file = saved(tailrace, "prices.csv", b"id;price\n1;12,5\n;\n")
    tailrace.run("publish", "prices", file).fails("line 2", "12,5", "--decimal-mark", code=2)
    tailrace.run("publish", "prices", file, "--decimal-mark", ",", "--empty-rows", "keep").succeeds()
    assert topic_table(tailrace, "prices").to_pydict() == {"id": [1, None], "price": [12.5, None]}


def test_json_keeps_nested_values_and_every_digit(tailrace):
    rows = [{"big": 10**24 + 1, "real": 0.1 + 0.2, "tags": ["a", None], "at": {"x": 1, "é": "😀"}}] * 2
    for text in ["\n".join(map(json.dumps, rows)), json.dumps(rows, indent=2, ensure_ascii=False)]:
        through_pipes(tailrace, "publish", "events", "-", given=text.encode())
    assert topic_table(tailrace, "events").to_pylist() == rows * 2


def test_new_columns_are_added_on_request(tailrace):
    for contents in [b"id\n1\n", b"ID,note\n2,007\n", b'{"Id": "3", "tags": [1]}']:
        through_pipes(tailrace, "publish", "growing", "-", "--add-columns", given=contents)
    expected = {"id": [1, 2, 3], "note": [None, "007", None], "tags": [None, None, [1]]}
    assert topic_table(tailrace, "growing").to_pydict() == expected


def test_sparks_timestamps_do_not_wrap_around(tailrace):
    table = pa.table({"at": [datetime.fromisoformat("9999-12-31T23:59:59.999999")]})
    publish_table(tailrace, "times", table, use_deprecated_int96_timestamps=True, store_schema=False)
    assert topic_table(tailrace, "times").equals(table)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        pytest.param(HEADER + b"3,,,,01/02/2024\n", ["line 2", "day", "01/02/2024", "ambiguous"], id="date"),
        pytest.param(b"id,nmae\n3,x\n", ["nmae", "'name'"], id="unknown column"),
        pytest.param(HEADER + b"3,,,,\n" * 200_000 + b"4\n", ["line 200002"], id="fault after many batches"),
        pytest.param(b'{"id": 3}\n{"id": 1.5}\n', ["line 2", "1.5"], id="json"),
        pytest.param(as_csv("cp1252"), ["UTF-8", "--encoding"], id="code page"),
        pytest.param(gzip.compress(as_csv()), ["gzip"], id="gzip"),
        pytest.param(b"", ["empty"], id="empty"),
    ],
)
def test_a_refused_file_leaves_the_topic_as_it_was(tailrace, contents, words):
    tailrace.run("publish", "orders", saved(tailrace, "good.csv", as_csv())).succeeds()
    tailrace.run("publish", "orders", saved(tailrace, "bad", contents)).fails(*words, code=2)
    assert topic_table(tailrace, "orders").to_pylist() == ROWS
