"""Large tables and many tables."""

import random

from tests.support.background import Background
from tests.support.wait import wait_for

ROWS = 250_000


def test_parallel_copy_under_writes_has_no_gap_or_repeat(ledger, source):
    source.run("CREATE TABLE large (id int PRIMARY KEY, n int, filler text)")
    source.run(f"INSERT INTO large SELECT n, 0, repeat('x', 200) FROM generate_series(1, {ROWS}) n")
    source.run("ANALYZE large")
    chance = random.Random(1)

    def write(session):
        updated, moved, deleted = chance.sample(range(1, ROWS), 3)
        session.run(f"""
            UPDATE large SET n = n + 1 WHERE id = {updated};
            UPDATE large SET id = -id WHERE id = {moved};
            DELETE FROM large WHERE id = {deleted};
            INSERT INTO ledger VALUES ({updated});
        """)

    with Background(source, write, 0.002) as writer:
        before = wait_for(lambda: writer.steps, "the writes to begin")
        ledger.sync("--copy-workers", "4")
        assert writer.steps > before
    ledger.sync()
    ledger.expect_equal()


def test_two_hundred_tables(pipeline, source):
    tables = [f"table_{number}" for number in range(200)]
    source.run("".join(f"CREATE TABLE {name} (id int PRIMARY KEY, label text);" for name in tables))
    source.run("".join(f"INSERT INTO {name} VALUES (1, '{name}'), (2, NULL);" for name in tables))
    pipeline.sync()
    pipeline.expect_equal()
    source.run("".join(f"UPDATE {name} SET id = 3 WHERE id = 1; DELETE FROM {name} WHERE id = 2;" for name in tables))
    pipeline.sync()
    pipeline.expect_equal()
