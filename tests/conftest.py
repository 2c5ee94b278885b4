"""Fixtures. Each pytest worker keeps its servers for the whole run; each test gets new databases and roles."""

import gc
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import psycopg
import pytest

from tests.support import mysql, postgres
from tests.support.cluster import Cluster
from tests.support.duck import DuckFile
from tests.support.kafka import Kafka
from tests.support.kinds import KINDS, POSTGRES, TRIGGERS
from tests.support.lake import MODES, FolderLake
from tests.support.mysql import MysqlDatabase
from tests.support.pipeline import Pipeline
from tests.support.postgres import PostgresDatabase
from tests.support.program import Tailrace
from tools.servers.kafka import KafkaBroker
from tools.servers.kafka_connect import KafkaConnect
from tools.servers.mysql import MysqlServer
from tools.servers.postgres import PostgresServer
from tools.servers.s3 import CREDENTIALS, SECRET_KEY, S3Server

type Servers = Callable[[str, int], PostgresServer]
type NewDatabase = Callable[[str], PostgresDatabase]
type MysqlServers = Callable[[str, str], MysqlServer]
type NewMysqlDatabase = Callable[[str], MysqlDatabase]


def pytest_collection_finish() -> None:
    # Or else each full collection goes through all that the tests have imported.
    gc.freeze()


@pytest.fixture(scope="session")
def servers() -> Iterator[Servers]:
    """The server for a side and a version, started on first use."""
    with ExitStack() as stack:
        yield cache(lambda _side, version: stack.enter_context(PostgresServer(version, postgres.SERVER_SETTINGS)))


@pytest.fixture
def version() -> int:
    return max(postgres.VERSIONS)


@pytest.fixture
def new_source(servers: Servers, version: int) -> Iterator[NewDatabase]:
    server = servers("source", version)
    with ExitStack() as stack:
        stack.callback(postgres.wipe, server)
        yield lambda name: stack.enter_context(closing(postgres.new_source(server, name)))


@pytest.fixture
def new_target(servers: Servers, version: int) -> Iterator[NewDatabase]:
    server = servers("target", version)
    with ExitStack() as stack:
        stack.callback(postgres.wipe, server)
        yield lambda name: stack.enter_context(closing(postgres.new_target(server, name)))


@pytest.fixture
def source(new_source: NewDatabase) -> PostgresDatabase:
    return new_source("shop")


@pytest.fixture
def target(new_target: NewDatabase) -> PostgresDatabase:
    return new_target("mirror")


@pytest.fixture
def tailrace(tmp_path: Path) -> Iterator[Tailrace]:
    with Tailrace(tmp_path / "tailrace") as program:
        yield program
    # pytest keeps its temporary folders, and logs are large. What the runs printed stays.
    shutil.rmtree(program.data, ignore_errors=True)


@pytest.fixture
def pipeline(source: PostgresDatabase, target: PostgresDatabase, tailrace: Tailrace) -> Iterator[Pipeline]:
    yield Pipeline(tailrace, source, target)
    # A sync that still ran would reconnect while the servers are being wiped.
    for run in tailrace.runs:
        run.kill()


@pytest.fixture(scope="session")
def mysql_servers() -> Iterator[MysqlServers]:
    """The server for a side and one of mysql.KINDS, started on first use."""
    with ExitStack() as stack:
        yield cache(lambda _side, kind: stack.enter_context(mysql.new_server(kind)))


@pytest.fixture(scope="session")
def kind_servers(servers: Servers, mysql_servers: MysqlServers) -> Iterator[Callable[[str, str, int], object]]:
    """The server for a side, any of KINDS and, for Postgres, a version. Those of the fixtures above are shared."""
    with ExitStack() as stack:
        other = cache(lambda _side, kind, *version: stack.enter_context(KINDS[kind].new_server(*version)))

        def server(side: str, kind: str, version: int) -> object:
            if kind == POSTGRES.name:
                return servers(side, version)
            if kind == TRIGGERS.name:
                return other(side, kind, version)
            return (mysql_servers if kind in mysql.KINDS else other)(side, kind)

        yield server


@pytest.fixture(params=mysql.USUAL_KINDS)
def mysql_kind(request: pytest.FixtureRequest) -> str:
    """MySQL and MariaDB in turn, unless a test gives this parameter itself."""
    return request.param


@pytest.fixture
def new_mysql_source(mysql_servers: MysqlServers, mysql_kind: str) -> Iterator[NewMysqlDatabase]:
    with mysql.wiped_afterwards(mysql_servers("source", mysql_kind)) as server, ExitStack() as stack:
        yield lambda name: stack.enter_context(closing(mysql.new_source(server, name)))


@pytest.fixture
def new_mysql_target(mysql_servers: MysqlServers, mysql_kind: str) -> Iterator[NewMysqlDatabase]:
    with mysql.wiped_afterwards(mysql_servers("target", mysql_kind)) as server, ExitStack() as stack:
        yield lambda name: stack.enter_context(closing(mysql.new_target(server, name)))


@pytest.fixture
def mysql_source(new_mysql_source: NewMysqlDatabase) -> MysqlDatabase:
    return new_mysql_source("shop")


@pytest.fixture
def mysql_target(new_mysql_target: NewMysqlDatabase) -> MysqlDatabase:
    return new_mysql_target("mirror")


@pytest.fixture
def from_mysql(mysql_source: MysqlDatabase, target: PostgresDatabase, tailrace: Tailrace) -> Pipeline:
    return Pipeline(tailrace, mysql_source, target)


@pytest.fixture
def to_mysql(source: PostgresDatabase, mysql_target: MysqlDatabase, tailrace: Tailrace) -> Pipeline:
    return Pipeline(tailrace, source, mysql_target)


@pytest.fixture
def printer(servers: Servers, version: int) -> Iterator[psycopg.Connection]:
    """For having Postgres print the values of another kind of target."""
    with closing(postgres.connect(servers("target", version), "postgres", postgres.SUPERUSER)) as session:
        yield session.connection


@pytest.fixture
def new_file(printer: psycopg.Connection, tmp_path: Path) -> Callable[[str], DuckFile]:
    return lambda name: DuckFile(tmp_path / f"{name}.duckdb", printer)


@pytest.fixture
def warehouse(new_file: Callable[[str], DuckFile]) -> DuckFile:
    return new_file("mirror")


@pytest.fixture
def to_duckdb(source: PostgresDatabase, warehouse: DuckFile, tailrace: Tailrace) -> Pipeline:
    return Pipeline(tailrace, source, warehouse)


@pytest.fixture(params=MODES)
def mode(request: pytest.FixtureRequest) -> str:
    """Each way of writing to Iceberg in turn."""
    return request.param


@pytest.fixture
def new_lake(printer: psycopg.Connection, tmp_path: Path) -> Callable[[str, str], FolderLake]:
    return lambda name, mode: FolderLake(tmp_path / name, printer, mode)


@pytest.fixture
def lake(new_lake: Callable[[str, str], FolderLake], mode: str) -> FolderLake:
    return new_lake("mirror", mode)


@pytest.fixture
def to_iceberg(source: PostgresDatabase, lake: FolderLake, tailrace: Tailrace) -> Pipeline:
    return Pipeline(tailrace, source, lake)


@pytest.fixture(scope="session")
def s3() -> Iterator[S3Server]:
    with S3Server() as server:
        yield server


@pytest.fixture
def bucket(s3: S3Server, tailrace: Tailrace) -> str:
    """A new one, for which `tailrace` has the credentials."""
    tailrace.env |= CREDENTIALS
    tailrace.secrets.append(SECRET_KEY)
    return s3.new_bucket()


@pytest.fixture(scope="session")
def broker() -> Iterator[KafkaBroker]:
    with KafkaBroker() as server:
        yield server


@pytest.fixture
def kafka(broker: KafkaBroker) -> Kafka:
    return Kafka(broker)


@pytest.fixture
def cluster(broker: KafkaBroker, tailrace: Tailrace, request: pytest.FixtureRequest) -> Iterator[Cluster]:
    """With no workers yet. It outlives none of the test's databases, to which they would reconnect."""
    for name in {"new_source", "new_target", "new_mysql_source", "new_mysql_target"} & {*request.fixturenames}:
        request.getfixturevalue(name)
    with Cluster(tailrace, broker.bootstrap) as workers:
        yield workers


@pytest.fixture(scope="session")
def worker(broker: KafkaBroker) -> Iterator[KafkaConnect]:
    with KafkaConnect(broker) as server:
        yield server


@pytest.fixture
def connect(worker: KafkaConnect, source: PostgresDatabase) -> Iterator[KafkaConnect]:
    """With no connectors. It asks for `source` so that they are removed before that is wiped."""
    yield worker
    for name in worker.call("GET", "/connectors"):
        worker.remove(name)


@pytest.fixture
def shop(pipeline: Pipeline, source: PostgresDatabase) -> Pipeline:
    """A pipeline, not yet run, whose source has a table `items` with ten rows."""
    source.run("CREATE TABLE items (id serial PRIMARY KEY, label text)")
    source.run("INSERT INTO items (label) SELECT 'item ' || n FROM generate_series(1, 10) n")
    return pipeline
