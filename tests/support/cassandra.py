"""Cassandra as a source under test, through its own driver."""

import json
import os
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from cassandra import ConsistencyLevel
from cassandra.auth import PlainTextAuthProvider
from cassandra.cluster import EXEC_PROFILE_DEFAULT, Cluster, ExecutionProfile, NoHostAvailable, Session
from cassandra.policies import FallthroughRetryPolicy, WhiteListRoundRobinPolicy
from cassandra.query import dict_factory
from cassandra.util import OrderedMap, SortedSet

from tests.support.certificate import KEYSTORE_PASSWORD
from tests.support.postgres import PostgresDatabase
from tests.support.program import Run, Tailrace
from tests.support.wait import DEADLINE_SECONDS, wait_for
from tools.servers.cassandra import CassandraNode, cluster
from tools.servers.postgres import PASSWORD

RELEASE = os.environ.get("CASSANDRA_RELEASE", "5.0")
READER = "cdc"


@contextmanager
def connected(node: CassandraNode) -> Iterator[Session]:
    """As the superuser, to that node alone, at quorum."""
    profile = ExecutionProfile(
        WhiteListRoundRobinPolicy([node.host]),
        FallthroughRetryPolicy(),
        ConsistencyLevel.QUORUM,
        request_timeout=DEADLINE_SECONDS,
        row_factory=dict_factory,
    )

    def attempt() -> Session | None:
        try:
            return Cluster(
                [node.host],
                node.port,
                auth_provider=PlainTextAuthProvider("cassandra", "cassandra"),
                execution_profiles={EXEC_PROFILE_DEFAULT: profile},
                protocol_version=4,
                connect_timeout=DEADLINE_SECONDS,
                control_connection_timeout=DEADLINE_SECONDS,
                schema_metadata_enabled=False,
                token_metadata_enabled=False,
                monitor_reporting_enabled=False,
            ).connect()
        except NoHostAvailable:
            return None  # The superuser is made a moment after the port opens.

    session = wait_for(attempt, "Cassandra to let the superuser in")
    try:
        yield session
    finally:
        session.cluster.shutdown()


@contextmanager
def guarded_node(keystore: Path) -> Iterator[tuple[CassandraNode, Session]]:
    """It wants a login, and takes TLS. The role READER has only what the docs ask for."""
    tls = {"enabled": True, "optional": True, "store_type": "PKCS12"}
    settings = {
        "authenticator": "PasswordAuthenticator",
        "authorizer": "CassandraAuthorizer",
        "permissions_validity": "0ms",
        "client_encryption_options": tls | {"keystore": str(keystore), "keystore_password": KEYSTORE_PASSWORD},
    }
    with ExitStack() as stack:
        (node,) = stack.enter_context(cluster(RELEASE, 1, settings))
        session = stack.enter_context(connected(node))
        session.execute(f"CREATE ROLE {READER} WITH LOGIN = true AND PASSWORD = '{PASSWORD}'")
        session.execute(f"GRANT SELECT ON system_views.settings TO {READER}")
        yield node, session


def as_json(value: object) -> object:
    """A value of the driver's, as a jsonb column should hold it."""
    if isinstance(value, OrderedMap):
        return {str(key): as_json(each) for key, each in value.items()}
    if hasattr(value, "_asdict"):
        return {name: as_json(each) for name, each in value._asdict().items()}
    return [as_json(each) for each in value] if isinstance(value, list | tuple | SortedSet) else value


class Keyspace:
    def __init__(self, nodes: Sequence[CassandraNode], session: Session, name: str, login: str = "") -> None:
        self.nodes, self.session, self.name, self._login = nodes, session, name, login
        replication = f"{{'class': 'SimpleStrategy', 'replication_factor': {len(nodes)}}}"
        session.execute(f"CREATE KEYSPACE {name} WITH replication = {replication}")
        session.set_keyspace(name)

    def url(self, options: str = "") -> str:
        """Unless `options` say where the commit logs are, it reads each node's folder."""
        if "cdc_dir=" not in options and "agents=" not in options:
            options = "&".join(filter(None, ["cdc_dir=" + ",".join(str(node.cdc_dir) for node in self.nodes), options]))
        hosts = ",".join(f"{node.host}:{node.port}" for node in self.nodes)
        return f"cassandra://{self._login}{hosts}/{self.name}?{options}"

    def run(self, *statements: str) -> list[dict[str, object]]:
        return [list(self.session.execute(statement)) for statement in statements][-1]

    def create(self, table: str, options: str = "") -> None:
        self.run(f"CREATE TABLE {table} WITH cdc = true {'AND ' + options if options else ''}")

    def differences(self, target: PostgresDatabase, *tables: str) -> list[str]:
        """Between a quorum's rows and the target's."""
        found = []
        for table in tables:
            where = f"keyspace_name = '{self.name}' AND table_name = '{table}' AND kind = 'clustering'"
            columns = self.run(f"SELECT column_name FROM system_schema.columns WHERE {where} ALLOW FILTERING")
            ours = {
                json.dumps({name: as_json(value) for name, value in row.items()}, sort_keys=True)
                for row in self.run(f"SELECT * FROM {table}")
                if all(row[column["column_name"]] is not None for column in columns)
            }
            if target.run(f"SELECT to_regclass('{self.name}.{table}') IS NULL") == ["t"]:
                found.append(f"{table}: no such table at the target")
                continue
            rows = target.run(f"SELECT to_jsonb(whole) FROM {self.name}.{table} whole")
            theirs = {json.dumps(json.loads(row), sort_keys=True) for row in rows}
            found += [f"{table}: only at the source: {row}" for row in sorted(ours - theirs)]
            found += [f"{table}: only at the target: {row}" for row in sorted(theirs - ours)]
        return found

    def close(self) -> None:
        for node in self.nodes:
            for claim in node.cdc_dir.glob("*.tailrace"):
                claim.unlink()


@contextmanager
def new_keyspace(node: CassandraNode, session: Session) -> Iterator[Keyspace]:
    """On a guarded node. It is not dropped, which would take longer than most tests."""
    name = f"shop{random.SystemRandom().randrange(10**6)}"
    with closing(Keyspace([node], session, name, f"{READER}:{PASSWORD}@")) as keyspace:
        keyspace.run(f"GRANT SELECT ON KEYSPACE {name} TO {READER}")
        yield keyspace


def events(tailrace: Tailrace, table: str) -> list[dict[str, object]]:
    return [json.loads(line) for line in tailrace.run("tail", table, "--from", "0").succeeds().stdout.splitlines()]


def changes(tailrace: Tailrace, table: str, *columns: str) -> list[tuple[object, ...]]:
    return [
        (each["_op"], *(each[name] for name in columns)) for each in events(tailrace, table) if each["_op"] != "read"
    ]


def wait_until_equal(keyspace: Keyspace, target: PostgresDatabase, run: Run, *tables: str) -> None:
    def differences() -> list[str]:
        run.expect_running()
        return keyspace.differences(target, *tables)

    wait_for(lambda: not differences(), lambda: "\n".join([*differences(), repr(run)]))


class Workload:
    """Every kind of write, to few keys, and often with a timestamp that is late or equal to another."""

    TABLES = ("wide", "plain", "counts")

    def __init__(self, keyspace: Keyspace, seed: int) -> None:
        self._random = random.Random(seed)
        self._stamps = [10]
        keyspace.run("CREATE TYPE place (street text, number int)")
        values = "a int, b text, tags set<text>, m map<int, text>, l list<int>, u place"
        keyspace.create(
            f"wide (p int, q text, c int, d text, s int static, t set<int> static, {values}, "
            "PRIMARY KEY ((p, q), c, d))",
            "CLUSTERING ORDER BY (c DESC, d ASC)",
        )
        keyspace.create(f"plain (p int PRIMARY KEY, {values})")
        keyspace.create("counts (p int PRIMARY KEY, n counter)")

    def statement(self) -> str:
        if self._random.random() < 0.05:
            return f"UPDATE counts SET n = n + {self._number()} WHERE p = {self._number()}"
        if self._random.random() < 0.1:
            return f"BEGIN UNLOGGED BATCH {'; '.join(self._write() for _ in range(3))} APPLY BATCH"
        return self._write()

    def _number(self) -> int:
        return self._random.randint(-2, 2)

    def _text(self) -> str:
        return self._random.choice(["''", "'a'", "'ab'", "'é'"])

    def _using(self, may_expire: bool = True) -> str:
        now = time.time_ns() // 1000
        late = now - self._random.randrange(500_000)
        stamp = self._random.choice([*[now] * 6, late, self._stamps[-1], self._random.choice(self._stamps)])
        self._stamps.append(stamp)
        expires = may_expire and self._random.random() < 0.1
        return f"USING TIMESTAMP {stamp}{f' AND TTL {self._random.randint(1, 2)}' if expires else ''}"

    def _write(self) -> str:
        n, text, pick = self._number, self._text, self._random.choice
        partition = f"p = {n() % 2} AND q = {pick(["'x'", "''"])}"
        if self._random.random() < 0.3:
            table, names, key = "plain", ["p"], [n()]
        else:
            table, names, key = "wide", ["p", "q", "c", "d"], [n() % 2, "'x'", n(), text()]
        row = " AND ".join(f"{name} = {value}" for name, value in zip(names, key, strict=True))
        values = {
            "a": pick([n(), "null"]),
            "b": text(),
            "tags": f"{{{text()}, {text()}}}",
            "m": f"{{{n()}: {text()}}}",
            "l": f"[{n()}, {n()}]",
            "u": f"{{number: {n()}}}",
        }
        some = dict(self._random.sample(sorted(values.items()), self._random.randint(0, 3)))
        column = pick(sorted(values))
        edit = pick(
            [
                f"{column} = {values[column]}",
                f"tags = tags {pick('+-')} {{{text()}}}",
                f"m[{n()}] = {pick([text(), 'null'])}",
                f"l = {pick([f'l + [{n()}]', f'[{n()}] + l', f'l - [{n()}]'])}",
                f"u.street = {pick([text(), 'null'])}",
            ]
        )
        low, high = f"c {pick(['>', '>='])} {n()}", f"c {pick(['<', '<='])} {n()}"
        span = pick([low, high, f"{low} AND {high}", f"c = {n()}", f"c = {n()} AND d {pick(['>', '<='])} {text()}"])
        shared = pick([f"s = {pick([n(), 'null'])}", f"t = t {pick('+-')} {{{n()}}}"])
        columns, cells = ", ".join([*names, *some]), ", ".join(map(str, [*key, *some.values()]))
        forms = {
            f"INSERT INTO {table} ({columns}) VALUES ({cells}) {self._using()}": 12,
            f"UPDATE {table} {self._using()} SET {edit} WHERE {row}": 16,
            f"UPDATE wide {self._using()} SET {shared} WHERE {partition}": 3,
            f"DELETE {column} FROM {table} {self._using(False)} WHERE {row}": 4,
            f"DELETE FROM {table} {self._using(False)} WHERE {row}": 2,
            f"DELETE FROM wide {self._using(False)} WHERE {partition} AND {span}": 2,
            f"DELETE FROM wide {self._using(False)} WHERE {partition}": 0.5,
        }
        return self._random.choices(list(forms), list(forms.values()))[0]
