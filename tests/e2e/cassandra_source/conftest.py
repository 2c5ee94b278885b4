"""The node, which these tests share because it is slow to start, and a keyspace for each test."""

import shutil

import pytest

from tests.support.cassandra import guarded_node, new_keyspace
from tests.support.certificate import write_certificate


@pytest.fixture(scope="package")
def certificate(tmp_path_factory):
    return write_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="package")
def node_and_session(certificate):
    with guarded_node(certificate[1]) as both:
        yield both


@pytest.fixture
def keyspace(node_and_session, tailrace):
    with new_keyspace(*node_and_session) as made:
        yield made
        for run in tailrace.runs:
            run.kill()


@pytest.fixture
def sync(keyspace, target, tailrace):
    """Runs once, and holds the target's tables to a quorum's rows."""

    def once(*tables, flags=()):
        run = tailrace.run("sync", keyspace.url(), target.url(), "--once", *flags).succeeds()
        assert not keyspace.differences(target, *tables)
        return run

    return once


@pytest.fixture
def orders(keyspace):
    keyspace.create("orders (id int PRIMARY KEY, amount double, first_order boolean)")
    return lambda *ids: keyspace.run(*(f"INSERT INTO orders (id, amount) VALUES ({n}, {n}.5)" for n in ids))


@pytest.fixture
def copied(keyspace, orders, tailrace, target, tmp_path):
    """A source that reads a copy of cdc_raw, to which `orders` brings the node's segments."""

    class Copied:
        folder = tmp_path / "cdc_raw"

        def write(self, *ids):
            orders(*ids)
            shutil.copytree(keyspace.nodes[0].cdc_dir, self.folder, dirs_exist_ok=True)
            index = max(self.folder.glob("*_cdc.idx"))
            return index.with_name(index.name.replace("_cdc.idx", ".log")), int(index.read_text().split()[0])

        def sync(self, *flags):
            return tailrace.run("sync", keyspace.url(f"cdc_dir={self.folder}"), target.url(), "--once", *flags)

    made = Copied()
    made.write(1)
    made.sync().succeeds()
    return made
