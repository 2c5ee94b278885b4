"""Runs the docs' commands in their order, with throw-away servers in place of the examples' hosts."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import mysql
from tests.support.pages import blocks, commands_in, words_of
from tests.support.program import DEFAULT_PROGRAM
from tests.support.wait import DEADLINE_SECONDS
from tools.dev.folders import ROOT

SHOP = """
    CREATE TABLE orders (id int PRIMARY KEY, total int, placed_at date);
    CREATE TABLE customers (id int PRIMARY KEY, email varchar(99));
    INSERT INTO orders VALUES (7, 30, '2026-02-01');
    INSERT INTO customers VALUES (1, 'ada@example.com');
"""
SQLITE3 = f"#!{sys.executable}\nimport sqlite3, sys\nsqlite3.connect(sys.argv[1]).executescript(sys.argv[2])\n"


def test_getting_started_does_as_its_comments_say(tailrace, tmp_path):
    (tmp_path / "sqlite3").write_text(SQLITE3)
    (tmp_path / "sqlite3").chmod(0o755)
    program = Path(os.environ.get("TAILRACE_BIN", DEFAULT_PROGRAM)).absolute()
    output = subprocess.check_output(
        ["bash", "-ec", "".join(blocks(ROOT / "docs" / "getting-started.md", "sh"))],
        cwd=tailrace.folder,
        env=tailrace.env | {"PATH": f"{tmp_path}:{program.parent}:{os.environ['PATH']}"},
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert '{"id":1,"status":"paid","total":30}' in output
    assert re.findall(r'"_op":"(\w+)"', output) == ["read", "read", "update", "delete"]
    assert "public.orders: equal, 1 row" in output
    assert (tailrace.folder / "warehouse.duckdb").exists()
    assert not list(tailrace.folder.glob("tailrace-data/sources/*"))


class Reader:
    """Types what a page says. What would run until it is stopped is told to end once it has caught up."""

    def __init__(self, tailrace, request):
        self._tailrace = tailrace
        self._fixture = request.getfixturevalue
        self._addresses = {}

    def follow(self, page):
        return "".join(self.type(command).output for command in commands_in(ROOT / "docs" / page))

    def type(self, command):
        name, *words = words_of(command.replace('"$OLD"', "postgres://db/old").replace('"$NEW"', "postgres://db/new"))
        words = [
            self._address(word, is_source=index == 0 and name in ("check", "sync")) for index, word in enumerate(words)
        ]
        words = [word for word in words if word != "--follow"] + ["--once"] * (name == "sync")
        return self._tailrace.spawn(name, *words).succeeds()

    def _address(self, word, is_source):
        if word.startswith("kafka://"):
            return self._fixture("kafka").url()
        if found := re.fullmatch(r"(parquet:)?s3://\w+/(\w+)\??(.*)", word):
            address = self._fixture("s3").address(f"{self._fixture('bucket')}/{found[2]}")
            return "&".join(filter(None, [(found[1] or "") + address, found[3]]))
        if found := re.fullmatch(r"(postgres|mysql)://.*/(\w+)", word):
            maker = f"new_{'mysql_' * (found[1] == 'mysql')}{'source' if is_source else 'target'}"
            return self._database(maker, found[2], is_source)
        return word

    def _database(self, maker, name, is_source):
        if (maker, name) not in self._addresses:
            database = self._fixture(maker)(name)
            for statement in SHOP.strip().splitlines() if is_source else []:
                database.run(statement)
            self._addresses[maker, name] = database.url()
        return self._addresses[maker, name]


@pytest.fixture
def mysql_kind():
    return mysql.USUAL_KINDS[0]


@pytest.fixture
def reader(tailrace, request):
    return Reader(tailrace, request)


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("../README.md", "public.orders: equal"),
        ("duckdb.md", '{"count_star()":1}'),
        ("events.md", '"op":"r"'),
        ("iceberg.md", "caught up"),
        ("migrations.md", "public.orders: equal"),
        ("mysql-sink.md", "caught up"),
        ("mysql.md", "caught up"),
        ("parquet.md", "caught up"),
        ("postgres.md", "caught up"),
    ],
)
def test_a_page_that_starts_a_pipeline(reader, page, shown):
    assert shown in reader.follow(page)


@pytest.mark.parametrize(
    ("page", "shown"),
    [
        ("captured-topics.md", '{"sum(total)":30}'),
        ("sinks.md", "Resumed reports"),
        ("snapshots.md", "orders"),
        ("verify.md", "public.orders: equal"),
    ],
)
def test_a_page_that_works_on_a_pipeline(reader, page, shown):
    reader.type("sync postgres://cdc@db/shop postgres://app@db/reports postgres://app@db/replica")
    assert shown in reader.follow(page)
