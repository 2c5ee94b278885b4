"""Wrong addresses, settings, privileges and names: one message with the fix, and nothing changed."""

from contextlib import closing

import pytest

from tests.support import postgres
from tools.servers.postgres import PASSWORD, PostgresServer

WRONG_PASSWORD = "Not-the-password-41"


@pytest.fixture
def refused(shop, source, target, tailrace):
    """Checks that sync and check both refuse the arguments, and leave both databases as they were."""

    def check(arguments, *words):
        run = tailrace.run("sync", *arguments).fails(*words)
        assert run.output.count("fix:") == 1, run
        tailrace.run("check", *arguments).fails(*words)
        assert source.footprint() == []
        assert target.run("SELECT to_regnamespace('tailrace'), to_regclass('items')") == ["NULL|NULL"]

    return check


@pytest.mark.parametrize("side", [0, 1], ids=["source", "target"])
@pytest.mark.parametrize("mistake", ["port", "database", "password"])
def test_wrong_address(refused, shop, source, target, tailrace, closed_port, side, mistake):
    tailrace.secrets.append(WRONG_PASSWORD)
    database = (source, target)[side]
    urls = [source.url(), target.url()]
    urls[side], word = {
        "port": (database.url().replace(f":{database.server.port}/", f":{closed_port}/"), str(closed_port)),
        "database": (database.server.url("nowhere", database.role), "nowhere"),
        "password": (database.url(password=WRONG_PASSWORD), "password"),
    }[mistake]
    refused(urls, word)
    shop.sync()
    shop.expect_equal()


def test_source_role_without_replication(refused, source, target):
    source.admin("ALTER ROLE app NOREPLICATION")
    refused([source.url(), target.url()], "ALTER ROLE", "REPLICATION")


def test_source_role_that_cannot_read_a_table(refused, source, target):
    source.run("REVOKE SELECT ON items FROM app")
    refused([source.url(), target.url()], "items", "GRANT SELECT")


def test_target_role_that_cannot_create(shop, source, target, tailrace):
    target.admin(f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    tailrace.run("sync", source.url(), target.url("guest")).fails("GRANT", "CREATE", "guest")
    assert source.footprint() == []


def test_unknown_table(refused, source, target):
    refused([source.url(), target.url(), "--tables", "items,itmes"], "itmes")


def test_keyless_table(refused, source, target):
    source.run("CREATE TABLE visits (page text)")
    refused([source.url(), target.url()], "visits", "REPLICA IDENTITY FULL")


def test_database_synced_onto_itself(shop, source, tailrace):
    other_spelling = source.url("postgres").replace("postgres://", "postgresql://")
    tailrace.run("sync", source.url(), other_spelling).fails("itself|same")
    assert source.footprint() == []
    assert source.run("SELECT count(*) FROM items") == ["10"]


def test_server_settings_that_rule_out_decoding(tailrace, version):
    settings = postgres.SERVER_SETTINGS | {"wal_level": "replica", "max_replication_slots": "1"}
    with PostgresServer(version, settings) as server, closing(postgres.new_source(server)) as source:
        source.run("CREATE TABLE items (id int PRIMARY KEY)")
        for command in ("sync", "check"):
            tailrace.run(command, source.url()).fails("wal_level", "logical", "restart", "max_replication_slots")
        assert source.footprint() == []
