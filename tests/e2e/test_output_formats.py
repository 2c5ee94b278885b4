"""What `tail` and `sql` print, read by Python's csv and json and by pyarrow."""

import base64
import csv
import io
import json
import math
import random
import struct
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pytest

from tests.support.rows import printed, publish_table, through_pipes, topic_table

TEXT = ' a,"b"\r\n\x1b[2J 日本'
MOMENT = datetime(1969, 12, 31, 23, 59, 59, 999999, UTC)
ID = UUID(int=2**127 + 1)
COLUMNS = {
    "count": (pa.uint64(), 2**64 - 1),
    "real": (pa.float64(), 0.1 + 0.2),
    "amount": (pa.decimal128(38, 10), Decimal("-1234567890123456789012345678.0000000001")),
    "text": (pa.string(), TEXT),
    "empty": (pa.string(), ""),
    "bytes": (pa.binary(), b"\x00\xff"),
    "day": (pa.date32(), date(1, 1, 1)),
    "clock": (pa.time64("us"), time(1, 2, 3, 4)),
    "at": (pa.timestamp("us", "UTC"), MOMENT),
    "took": (pa.duration("ms"), timedelta(milliseconds=-1500)),
    "id": (pa.uuid(), ID.bytes),
    "items": (pa.list_(pa.struct([("n", pa.int8())])), [{"n": 1}, None]),
    "labels": (pa.map_(pa.string(), pa.bool_()), [("on", True)]),
}
TABLE = pa.table({name: pa.array([value, None], kind) for name, (kind, value) in COLUMNS.items()})


@pytest.fixture
def things(tailrace):
    publish_table(tailrace, "things", TABLE)
    return tailrace


def csv_rows(output):
    return list(csv.DictReader(io.StringIO(output.decode(), newline="")))


def test_json_is_exact(things):
    row, nulls = (json.loads(line, parse_float=Decimal) for line in printed(things, "things", "json").splitlines())
    assert (row["count"], row["amount"]) == (COLUMNS["count"][1], COLUMNS["amount"][1])
    assert float(row["real"]) == 0.1 + 0.2
    assert (row["text"], row["empty"], base64.b64decode(row["bytes"])) == (TEXT, "", b"\x00\xff")
    assert (date.fromisoformat(row["day"]), time.fromisoformat(row["clock"])) == (date(1, 1, 1), time(1, 2, 3, 4))
    assert (datetime.fromisoformat(row["at"]), row["id"]) == (MOMENT, str(ID))
    assert (row["items"], row["labels"]) == ([{"n": 1}, None], {"on": True})
    assert [nulls[name] for name in COLUMNS] == [None] * len(COLUMNS)


def test_csv_is_exact(things):
    row, nulls = csv_rows(printed(things, "things", "csv"))
    assert (row["text"], Decimal(row["amount"])) == (TEXT, COLUMNS["amount"][1])
    assert json.loads(row["items"]) == [{"n": 1}, None]
    assert not any(nulls[name] for name in COLUMNS)


def test_parquet_keeps_types_and_values(things):
    assert topic_table(things, "things").equals(TABLE)


@pytest.mark.parametrize("format_name", ["json", "csv", "parquet"])
def test_output_can_be_published_again(things, format_name):
    through_pipes(things, "publish", "things", "-", given=printed(things, "things", format_name))
    assert topic_table(things, "things").equals(pa.concat_tables([TABLE, TABLE]))


def test_any_double_and_date_agree_with_python(tailrace):
    draw = random.Random(1)
    reals = [real for (real,) in struct.iter_unpack("d", draw.randbytes(80_000)) if not math.isnan(real)]
    days = [date.fromordinal(draw.randint(1, date.max.toordinal())) for _ in reals]
    table = pa.table({"real": reals, "day": days})
    publish_table(tailrace, "drawn", table)
    rows = csv_rows(printed(tailrace, "drawn", "csv"))
    assert [(float(row["real"]), date.fromisoformat(row["day"])) for row in rows] == list(zip(reals, days, strict=True))
    by_python = "real,day\n" + "".join(f"{real!r},{day}\n" for real, day in zip(reals, days, strict=True))
    through_pipes(tailrace, "publish", "again", "-", given=by_python.encode())
    assert topic_table(tailrace, "again").equals(table)


def test_the_table_cannot_drive_the_terminal(things):
    output = printed(things, "things", "table").decode()
    assert all(line.isprintable() for line in output.split("\n"))
    assert r"\r\n\x1b[2J 日本" in output


def test_formulas_are_neutralised_on_request(tailrace):
    publish_table(tailrace, "cells", pa.table({"text": ["=1+1"], "number": [-5]}))
    for flags, text in [([], "=1+1"), (["--escape-formulas"], "'=1+1")]:
        (row,) = csv_rows(printed(tailrace, "cells", "csv", *flags))
        assert (row["text"], row["number"]) == (text, "-5")


def test_values_that_only_sql_makes(things):
    query = "select interval '1 month 2 s' i, 'nan'::double n"
    row = json.loads(through_pipes(things, "sql", query, "--format", "json"))
    assert row == {"i": "P1MT2S", "n": "NaN"}
    things.run("sql", query, "--format", "parquet").fails("Parquet", "'i'", code=2)
