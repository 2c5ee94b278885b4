"""Fixtures that several of the end-to-end tests share."""

import socket

import pytest

from tests.support.throttle import LOOPBACK, Throttle


@pytest.fixture
def closed_port():
    """A loopback port that is ours and refuses connections."""
    with socket.socket() as holder:
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()[1]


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
