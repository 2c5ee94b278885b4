"""Fixtures that several of the end-to-end tests share."""

import socket

import pytest

from tests.support.lake import MODES
from tests.support.pipeline import Pipeline
from tests.support.reader import Reader
from tests.support.shaped import Shaped
from tests.support.throttle import LOOPBACK, Throttle
from tests.support.webhook import receiving


@pytest.fixture
def closed_port():
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as holder:
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


@pytest.fixture
def receiver():
    with receiving() as server:
        yield server


@pytest.fixture
def reader(tailrace, request):
    return Reader(tailrace, request)


@pytest.fixture
def ledger(pipeline, source):
    """A pipeline, not yet run, whose source has a keyless table `ledger`, in which a repeated change would show."""
    source.run("CREATE TABLE ledger (n int, body text); ALTER TABLE ledger REPLICA IDENTITY FULL")
    source.run("INSERT INTO ledger VALUES (1)")
    return pipeline


@pytest.fixture
def slow_copy(pipeline, source):
    """Gives the source a table `heavy`, whose copy lasts until the throttle is lifted."""
    source.run("CREATE TABLE heavy (id int PRIMARY KEY, body text)")
    source.run("INSERT INTO heavy SELECT n, repeat('x', 10000) FROM generate_series(1, 2000) n")
    source.run("ANALYZE heavy")
    with Throttle(source.url()) as throttle:
        pipeline.source_url = throttle.url
        yield throttle


@pytest.fixture(params=["target", "warehouse", *MODES])
def any_target(request):
    """Each kind of table-like target in turn."""
    if request.param in MODES:
        return request.getfixturevalue("new_lake")("mirror", request.param)
    return request.getfixturevalue(request.param)


@pytest.fixture
def orders(source):
    source.run("CREATE TABLE orders (id int PRIMARY KEY, tenant int, total numeric(9,2), status text, note text)")
    source.run("INSERT INTO orders SELECT n, n % 2, n * 1.5, 'new', 'note ' || n FROM generate_series(1, 6) n")


@pytest.fixture
def shaped(tailrace, any_target, source, orders):
    yield Shaped(tailrace, any_target, source)
    for run in tailrace.runs:
        run.kill()


@pytest.fixture
def shaped_for_postgres(tailrace, target, source, orders):
    yield Shaped(tailrace, target, source)
    for run in tailrace.runs:
        run.kill()


@pytest.fixture
def logged(source, tailrace):
    """A source that is only logged, not yet run, with five people."""
    source.run("""
        CREATE TABLE people (id int PRIMARY KEY, name text, bio text);
        INSERT INTO people SELECT n, 'p' || n, NULL FROM generate_series(1, 5) n
    """)
    return Pipeline(tailrace, source)


@pytest.fixture
def archived(logged, s3, bucket):
    """The same with an archive, whose address is `archived.address`."""
    logged.address = s3.address(f"{bucket}/logs")
    logged.flags = ["--archive", logged.address]
    return logged
