"""A reader of the docs, who has throw-away servers in place of the examples' hosts."""

import re
import uuid
from pathlib import Path

import pytest

from tests.support.pages import commands_in, words_of
from tests.support.program import Run, Tailrace
from tests.support.registry import served_url
from tools.dev.folders import ROOT

DOCS = ROOT / "docs"
SHOP = """
    CREATE TABLE orders (id int PRIMARY KEY, total int, placed_at date, customer_id int, country varchar(2));
    CREATE TABLE customers (id int PRIMARY KEY, email varchar(99), country varchar(2));
    INSERT INTO orders VALUES (7, 30, '2026-02-01', 1, 'NZ');
    INSERT INTO customers VALUES (1, 'ada@example.com', 'NZ');
"""
ADDRESS = re.compile(r"""(?:parquet:)?\w+://[^\s"']+""")


class Reader:
    """Types what a page says. A server is left running, and all else is told to end once it has caught up."""

    def __init__(self, tailrace: Tailrace, request: pytest.FixtureRequest) -> None:
        self.tailrace = tailrace
        self.stand_ins = {
            "$OLD": "postgres://db/old",
            "$NEW": "postgres://db/new",
            "$SOURCE": "postgres://db/shop",
            "$TARGET": "postgres://db/mirror",
            "/var/lib/tailrace": "restored",
        }
        self.databases = {}
        self.server: Run | None = None
        self._request = request
        self._fixture = request.getfixturevalue
        self._suffix = ""

    def follow(self, page: str) -> str:
        return "".join(self.type(command).output for command in self.commands(page))

    def commands(self, page: str) -> list[str]:
        return commands_in(DOCS / page)

    def start_over(self) -> str:
        """With a new data directory, and databases whose names, and so whose topics, are new. Returns the source's."""
        self.stop_server()
        self._suffix = f"_{uuid.uuid4().hex[:8]}"
        self.tailrace.env["TAILRACE_DATA"] = f"data{self._suffix}"
        return f"shop{self._suffix}"

    def type(self, command: str, code: int | None = 0) -> Run:
        """With no `code`, it may end in any way."""
        name, *words = words_of(command)
        words = [
            self._word(word, before, is_source=index == 0 and name in ("check", "sync"))
            for index, (before, word) in enumerate(zip([name, *words], words, strict=False))
            if word != "--follow"
        ]
        if name == "agent":
            return self.tailrace.spawn(name, *words)
        if name == "run" and "--cluster" in words and "--listen" not in words:
            words += ["--listen", "0"]
        if "--listen" in words:
            self.stop_server()
            self.server = self.tailrace.spawn(name, *words)
            # It must end before its databases are wiped, or it would reconnect.
            self._request.node.addfinalizer(self.server.kill)
            served_url(self.server)
            return self.server
        run = self.tailrace.spawn(name, *words, *["--once"] * (name in ("sync", "run")))
        assert code in (run.wait(), None), run
        return run

    def stop_server(self) -> None:
        if self.server:
            self.server.stop()
            self.server = None

    def local(self, text: str) -> str:
        """A file's text. An address that logs in as cdc is a source's."""
        return ADDRESS.sub(lambda found: self.address(found[0], is_source="//cdc" in found[0]), text)

    def save(self, name: str, text: str) -> Path:
        file = self.tailrace.folder / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
        return file

    def address(self, written: str, is_source: bool) -> str:
        if written.startswith("kafka://"):
            return self._fixture("kafka").url(written.partition("?")[2])
        if found := re.fullmatch(r"(parquet:)?s3://\w+/(\w+)\??(.*)", written):
            address = self._fixture("s3").address(f"{self._fixture('bucket')}/{found[2]}")
            return "&".join(filter(None, [(found[1] or "") + address, found[3]]))
        found = re.fullmatch(r"(postgres|mysql)://.*/(\w+)", written)
        assert found, f"nothing stands in for {written}"
        return self.database(found[2], is_source, found[1]).url()

    def database(self, name: str = "shop", is_source: bool = True, kind: str = "postgres"):
        maker = f"new_{'mysql_' * (kind == 'mysql')}{'source' if is_source else 'target'}"
        name += self._suffix
        if (maker, name) not in self.databases:
            self.databases[maker, name] = self._fixture(maker)(name)
            for statement in SHOP.strip().splitlines() if is_source else []:
                self.databases[maker, name].run(statement)
        return self.databases[maker, name]

    def _word(self, word: str, before: str, is_source: bool) -> str:
        if before == "--listen":
            return "127.0.0.1:0"
        if before == "--to":
            return served_url(self.server).replace("https://127.0.0.1", "https://localhost")
        if word.startswith("$"):
            word = self.stand_ins[word]
        if word in self.stand_ins:
            return self.stand_ins[word]
        return self.address(word, is_source) if ADDRESS.fullmatch(word) else word
