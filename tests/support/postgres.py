"""Postgres as one end of a pipeline under test."""

import base64
import hashlib
import hmac
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakKeyDictionary

import psycopg

from tests.support.postgres_reader import PostgresReader, quote
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD, PostgresServer

VERSIONS = (13, 18)
SUPERUSER = "postgres"

SERVER_SETTINGS = {
    "wal_level": "logical",
    "fsync": "off",  # The tests crash processes, never the machine.
    "autovacuum": "off",
    "shared_buffers": "32MB",
    "min_wal_size": "32MB",
    "max_wal_size": "128MB",
}

# Start-up options outrank whatever a test sets on a database or a role.
PINNED = {
    "DateStyle": "ISO,MDY",
    "IntervalStyle": "postgres",
    "TimeZone": "UTC",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "lc_monetary": "C",
    "search_path": "public",
    "array_nulls": "on",
    "xmloption": "content",
    "standard_conforming_strings": "on",
    "synchronous_commit": "local",
    "default_transaction_isolation": r"read\ committed",
    "idle_in_transaction_session_timeout": "0",
    "statement_timeout": "60s",
}

BIG = """
    CREATE FUNCTION big(pieces int DEFAULT 200) RETURNS text LANGUAGE sql
    AS 'SELECT string_agg(md5(random()::text), '''') FROM generate_series(1, pieces)'
"""


def quick_verifier() -> str:
    """PASSWORD as Postgres stores it for SCRAM, but hashed once. The usual 4,096 times are paid at every login."""
    salt = os.urandom(16)
    salted = hashlib.pbkdf2_hmac("sha256", PASSWORD.encode(), salt, 1)
    client_key, server_key = (hmac.digest(salted, name, "sha256") for name in (b"Client Key", b"Server Key"))
    parts = (salt, hashlib.sha256(client_key).digest(), server_key)
    return "SCRAM-SHA-256$1:{}${}:{}".format(*(base64.b64encode(part).decode() for part in parts))


class Session:
    """A connection in autocommit mode whose answers are text."""

    def __init__(self, connection: psycopg.Connection) -> None:
        self.connection = connection

    def run(self, sql: str) -> list[str]:
        """The last statement's rows, each as its values joined by `|`, with NULL spelt out."""
        cursor = self.connection.execute(sql.encode())
        while cursor.nextset():
            pass
        result = cursor.pgresult
        assert result is not None
        cells = [[result.get_value(row, column) for column in range(result.nfields)] for row in range(result.ntuples)]
        return ["|".join("NULL" if cell is None else cell.decode() for cell in row) for row in cells]

    def close(self) -> None:
        self.connection.close()


def connect(server: PostgresServer, database: str, user: str) -> Session:
    pinned = PINNED | ({"transaction_timeout": "0"} if server.version >= 17 else {})
    connection = psycopg.connect(
        server.url(database, user),
        autocommit=True,
        prepare_threshold=None,
        client_encoding="UTF8",
        application_name="test",
        options=" ".join(f"-c {name}={value}" for name, value in pinned.items()),
    )
    return Session(connection)


_caretakers: WeakKeyDictionary[PostgresServer, Session] = WeakKeyDictionary()


def _caretaker(server: PostgresServer) -> Session:
    """The superuser's session that makes and drops databases. It is kept, since a backend is dear to start."""
    if session := _caretakers.get(server):
        with suppress(psycopg.Error):
            session.run("SELECT")
            return session
        session.close()
    session = _caretakers[server] = connect(server, "postgres", SUPERUSER)
    return session


class PostgresDatabase:
    """A new database, owned by a role that is no superuser. Sessions are opened on first use, and stay open."""

    def __init__(self, server: PostgresServer, name: str, role: str, attributes: str = "") -> None:
        self.server = server
        self.name = name
        self.role = role
        self._sessions: dict[str, Session] = {}
        admin = _caretaker(server)
        if not admin.run(f"SELECT 1 FROM pg_roles WHERE rolname = '{role}'"):
            admin.run(f"CREATE ROLE {role} LOGIN {attributes} PASSWORD '{quick_verifier()}'")
            admin.run(f"ALTER ROLE {SUPERUSER} PASSWORD '{quick_verifier()}'")
        self.recreate("ENCODING 'UTF8'")

    def recreate(self, options: str) -> None:
        self.close()
        # The default strategy writes the whole template to the WAL, for every slot to read past.
        strategy = "STRATEGY file_copy" if self.server.version >= 15 else ""
        admin = _caretaker(self.server)
        admin.run(f"DROP DATABASE IF EXISTS {self.name}")
        admin.run(f"CREATE DATABASE {self.name} OWNER {self.role} TEMPLATE template0 LOCALE 'C' {strategy} {options}")
        self.run(BIG)

    def url(self, user: str | None = None, password: str | None = None) -> str:
        return self.server.url(self.name, user or self.role, password)

    def connect(self) -> Session:
        """The owner's, for the caller to close."""
        return connect(self.server, self.name, self.role)

    @staticmethod
    def is_lost_link(error: Exception) -> bool:
        return isinstance(error, psycopg.OperationalError)

    def session(self, name: str = "") -> Session:
        """The session `admin` is the superuser's; all others are the owner's."""
        if name not in self._sessions:
            self._sessions[name] = connect(self.server, self.name, SUPERUSER if name == "admin" else self.role)
        return self._sessions[name]

    def run(self, sql: str) -> list[str]:
        return self.session().run(sql)

    def admin(self, sql: str) -> list[str]:
        return self.session("admin").run(sql)

    def add_column(self, table: str, column: str, type_name: str) -> None:
        self.run(f"ALTER TABLE public.{table} ADD {column} {type_name}")

    def drop_column(self, table: str, column: str) -> None:
        self.run(f"ALTER TABLE public.{table} DROP {column}")

    def change_unseen(self, sql: str, table: str = "orders") -> None:
        """Changes rows behind the back of the stream and of the catalog: the table's publication points elsewhere."""
        touch = f"ALTER TABLE {table} SET (fillfactor = 100)"
        point = "UPDATE pg_publication_rel SET prrelid = '{}'::regclass WHERE prrelid = '{}'::regclass"
        away, back = point.format("pg_am", table), point.format(table, "pg_am")
        self.admin(f"SET search_path = public; {away}; {touch}; {sql}; {back}; {touch}")

    def close(self) -> None:
        while self._sessions:
            self._sessions.popitem()[1].close()

    def reader(self) -> PostgresReader:
        return PostgresReader(self.session("admin").connection)

    def mark(self) -> str:
        """A position that lies after everything committed so far."""
        return self.admin("SELECT pg_logical_emit_message(true, 'test', '')")[0]

    @staticmethod
    def has_reached(position: str | None, mark: str) -> bool:
        def number(lsn: str) -> list[int]:
            return [int(half, 16) for half in lsn.split("/")]

        return number(position or "0/0") >= number(mark)

    def footprint(self) -> list[str]:
        """The names of the slots and publications that this database has."""
        return self.admin(
            "SELECT slot_name FROM pg_replication_slots WHERE database = current_database() "
            "UNION ALL SELECT pubname FROM pg_publication"
        )

    def wait_for_slot(self) -> None:
        """Waits until the slot has been told that all WAL so far is safe. Commits nothing that could help it along."""
        (position,) = self.admin("SELECT pg_current_wal_lsn()")
        query = f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots WHERE NOT temporary"
        wait_for(lambda: self.admin(query) == ["t"], f"the slot to reach {position}")

    def drop_slots(self) -> None:
        _drop_slots(self.session("admin"))

    def restart(self, crash: bool = False) -> None:
        self.close()
        self.server.restart(mode="immediate" if crash else "fast")

    @contextmanager
    def server_down(self) -> Iterator[None]:
        self.close()
        self.server.stop()
        try:
            yield
        finally:
            self.server.start()

    def back_up(self, folder: Path) -> None:
        """Copies the whole server's files, as a disk snapshot would."""
        with self.server_down():
            _copy_with_owners(Path(self.server.data_dir), folder)

    def restore(self, folder: Path) -> None:
        with self.server_down():
            shutil.rmtree(self.server.data_dir)
            _copy_with_owners(folder, Path(self.server.data_dir))
        shutil.rmtree(folder)


def _copy_with_owners(old: Path, new: Path) -> None:
    subprocess.run(["cp", "-a", old, new], check=True)


def new_source(server: PostgresServer, name: str = "shop") -> PostgresDatabase:
    return PostgresDatabase(server, name, "app", "REPLICATION")


def new_target(server: PostgresServer, name: str = "mirror") -> PostgresDatabase:
    return PostgresDatabase(server, name, "writer")


def _drop_slots(admin: Session) -> None:
    def gone() -> bool:
        admin.run("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots")
        with suppress(psycopg.errors.ObjectInUse, psycopg.errors.UndefinedObject):
            admin.run("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
        return not admin.run("SELECT 1 FROM pg_replication_slots")

    wait_for(gone, "the slots to be dropped")


def wipe(server: PostgresServer) -> None:
    """Removes every setting, slot, database and role that a test has left."""
    others = "FROM pg_stat_activity WHERE datname <> 'postgres'"
    admin = _caretaker(server)
    admin.run("ALTER SYSTEM RESET ALL")
    admin.run("SELECT pg_reload_conf()")
    # DROP DATABASE would wait for them too, but in far longer steps.
    wait_for(lambda: not admin.run(f"SELECT pg_terminate_backend(pid) {others}"), "the test's connections to end")
    _drop_slots(admin)
    for database in admin.run("SELECT datname FROM pg_database WHERE NOT datistemplate AND datname <> 'postgres'"):
        admin.run(f"DROP DATABASE {quote(database)} WITH (FORCE)")
    for role in admin.run("SELECT rolname FROM pg_roles WHERE rolname !~ '^pg_' AND rolname <> current_user"):
        admin.run(f"DROP OWNED BY {quote(role)}; DROP ROLE {quote(role)}")


@contextmanager
def wiped_afterwards(server: PostgresServer) -> Iterator[PostgresServer]:
    try:
        yield server
    finally:
        wipe(server)
