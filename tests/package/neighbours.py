"""Run in an installation: imports the modules named, in that order, and has each do real work beside the others.

`global` among the names loads those after it with RTLD_GLOBAL. Prints the files that the process has mapped.
"""

import datetime
import importlib
import os
import sys
import tempfile
from pathlib import Path


def use_tailrace(folder):
    import pandas
    import polars
    import pyarrow

    import tailrace

    rows = {"op": ["add", "remove"], "n": [1, 2]}
    db = tailrace.connect(folder)
    db.register_topic("changes", schema=pyarrow.table(rows).schema)
    for offset, batch in enumerate([pyarrow.table(rows), pandas.DataFrame(rows), polars.DataFrame(rows)]):
        assert db.publish_topic("changes", batch=batch) == offset
    for predicate in ("op = 'add'", "regexp_matches(upper(op), '^A') and n % 2 = 1"):
        added = db.subscribe_collect("changes", predicate=predicate, from_offset=0, max_batches=3)
        assert added["n"].to_pylist() == [1, 1, 1]

    # Time zones need ICU's data, and the error is an exception that unwinds through several of our libraries.
    noon = "timezone('Asia/Tokyo', timestamptz '2026-01-31 03:00:00+00')"
    answer = db.sql(f"select sum(n)::bigint as total, {noon} as noon from changes")
    assert answer.to_pylist() == [{"total": 9, "noon": datetime.datetime(2026, 1, 31, 12)}]
    try:
        db.sql("select absent from changes")
    except Exception as error:
        assert "absent" in str(error)
    else:
        raise AssertionError("an unknown column was accepted")
    return added


def use_the_others(table, folder):
    import duckdb
    import polars
    import pyarrow.compute
    import pyarrow.parquet

    file = os.path.join(folder, "added.parquet")
    pyarrow.parquet.write_table(table, file)
    assert pyarrow.compute.utf8_upper(table["op"]).to_pylist() == ["ADD"] * 3
    assert duckdb.execute("select sum(n) from read_parquet(?)", [file]).fetchall() == [(3,)]
    assert duckdb.from_arrow(table).aggregate("count(*)").fetchall() == [(3,)]
    assert polars.from_arrow(table)["n"].sum() == table.to_pandas()["n"].sum() == 3


for name in sys.argv[1:]:
    if name == "global":
        sys.setdlopenflags(os.RTLD_NOW | os.RTLD_GLOBAL)
    else:
        importlib.import_module(name)
with tempfile.TemporaryDirectory() as temporary:
    use_the_others(use_tailrace(os.path.join(temporary, "data")), temporary)
print(Path("/proc/self/maps").read_text())
