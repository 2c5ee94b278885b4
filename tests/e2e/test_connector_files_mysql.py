"""The files of Debezium's MySQL connector and of JDBC sinks to MySQL, wherever Postgres's are taken."""

import json

import pytest

from tests.e2e.test_connector_files import BROKERS, SINK, check, warnings
from tests.support.connector_files import (
    CONFLUENT_SINK,
    DEBEZIUM_SINK,
    LAST_PART,
    MARIADB_SOURCE,
    MYSQL_SOURCE,
    UNWRAP,
    jdbc_url,
    mysql_source_keys,
    source_keys,
    transforms,
    write_connectors,
)
from tests.support.deployment import Deployment, configs_in
from tests.support.served import Served
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD

SOURCE = {
    "connector.class": MYSQL_SOURCE,
    "tasks.max": "1",
    "database.hostname": "db.invalid",
    "database.port": "3306",
    "database.user": "cdc",
    "database.password": PASSWORD,
    "database.server.id": "184054",
    "database.include.list": "shop",
    "topic.prefix": "shop",
}
UPSERTS = {"insert.mode": "upsert", "pk.mode": "record_key", "auto.create": "true", "delete.enabled": "true"}
only_mysql = pytest.mark.parametrize("mysql_kind", ["mysql"])


def test_the_usual_keys_pass_without_a_word(tailrace):
    variations = {
        "old": {"topic.prefix": None, "database.server.name": "old", "database.include.list": None}
        | {"database.whitelist": "shop", "table.whitelist": "shop.a", "snapshot.mode": "schema_only"},
        "all": {"database.include.list": None, "database.exclude.list": "private", "include.schema.changes": "false"},
        "modes": {"bigint.unsigned.handling.mode": "precise", "time.precision.mode": "connect"},
        "tls": {"database.ssl.mode": "VERIFY_IDENTITY", "database.ssl.truststore": "/a.jks", "tailrace.ssl-ca": "/a"},
        "maria": {"connector.class": MARIADB_SOURCE, "database.ssl.mode": "trust", "database.hostname": "::1"},
        "own": {"snapshot.locking.mode": "minimal", "tailrace.zero_dates": "null", "tailrace.retention.age": "1d"},
        "flags": {"converters": "b", "b.type": "io.debezium.connector.mysql.converters.TinyIntOneToBooleanConverter"},
        "secrets": {"database.hostname": "${env:UNSET}", "database.password": "${file:/absent/db.properties:password}"},
    }
    connectors = {name: SOURCE | keys for name, keys in variations.items()}
    assert warnings(check(tailrace, *BROKERS, **connectors)) == []


def test_keys_that_do_nothing_or_may_surprise_are_warned_of(tailrace):
    keys = {
        "database.history.kafka.topic": "history",
        "schema.history.internal.kafka.bootstrap.servers": "broker.invalid:9092",
        "database.allowPublicKeyRetrieval": "true",
        "database.include": "shop",
        "slot.name": "shop",
        "include.schema.changes": "true",
        "snapshot.mode": "never",
        "database.ssl.mode": "verify_ca",
    }
    run = check(tailrace, *BROKERS, shop=SOURCE | keys)
    assert len(warnings(run)) == len(keys)
    run.warns(*keys, "DDL", "end of the binlog", "host's name")


@pytest.mark.parametrize(
    "keys",
    [
        {"database.user": None},
        {"database.hostname": "db.invalid:3306"},
        {"database.hostname": "db.invalid/shop?ssl-mode=disabled"},
        {"database.server.id": "0"},
        {"database.ssl.mode": "maybe"},
        {"database.ssl.truststore": "/etc/mysql.jks"},
        {"database.include.list": "crm", "table.include.list": "shop.orders"},
        {"database.exclude.list": "${env:PRIVATE}"},
        {"snapshot.mode": "schema_only_recovery"},
        {"time.precision.mode": "adaptive"},
        {"include.query": "true"},
        {"gtid.source.excludes": "a.*"},
        {"converters": "mine", "mine.type": "com.example.Mine"},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_key_that_cannot_be_honoured_is_an_error(tailrace, keys):
    check(tailrace, *BROKERS, shop=SOURCE | keys).fails("problem: ", "shop.json:", next(iter(keys)), "fix:", code=2)


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("jdbc:mysql://db.invalid/copy", "no user"),
        ("jdbc:mysql://db.invalid/?user=app", "no database"),
        ("jdbc:mysql://db.invalid/copy?user=app&sslMode=maybe", "ssl-mode"),
        ("jdbc:mysql://db.invalid/copy?user=app&ssl-mode=maybe", "ssl-mode"),
        ("jdbc:mariadb://db.invalid/copy?user=app&trustStore=/a.jks", "PEM"),
    ],
)
def test_a_jdbc_address_that_cannot_be_honoured_is_an_error(tailrace, url, words):
    sink = SINK | {"connection.url": url, "connection.password": PASSWORD, "topics": "shop.shop.orders"}
    check(tailrace, shop=SOURCE, copy=sink).fails("copy.json:", "connection.url", words, code=2)


def test_takeover_is_refused_with_the_way_to_do_without(tailrace, tmp_path, closed_port):
    place = {"database.hostname": "127.0.0.1", "database.port": str(closed_port)}
    files = write_connectors(tmp_path / "files", shop=SOURCE | place)
    run = tailrace.run("run", files, "--kafka", f"kafka://127.0.0.1:{closed_port}", "--take-over")
    run.fails("--take-over", "snapshot.mode=no_data", code=2)
    run = tailrace.run("check", files, "--kafka", f"kafka://127.0.0.1:{closed_port}", "--take-over", "--offline")
    run.fails("--take-over", "snapshot.mode=no_data", code=2)


def to_postgres(target, **keys):
    login = {"connection.url": jdbc_url(target), "connection.user": target.role, "connection.password": PASSWORD}
    return {"connector.class": CONFLUENT_SINK} | login | UPSERTS | keys


@only_mysql
def test_the_lists_choose_among_databases(new_mysql_source, target, tailrace):
    shop, *_ = databases = [new_mysql_source(name) for name in ("shop", "crm", "private")]
    for each in databases:
        each.run("CREATE TABLE a (id int PRIMARY KEY, secret int); CREATE TABLE b LIKE a; INSERT INTO a VALUES (1, 2)")
    password = "p@ss/w?rd:%41 é"
    shop.run(f"ALTER USER {shop.account} IDENTIFIED BY '{password}'")
    tailrace.env["SHOP_PASSWORD"] = password
    source = mysql_source_keys(shop) | {"table.exclude.list": r".*\.b", "column.exclude.list": "crm.a.secret"}
    sink = to_postgres(target, **{"topics.regex": "shop.*", "table.name.format": "${source.db}_${source.table}"})
    tables = "SELECT table_name, count(*) FROM information_schema.columns WHERE table_schema = 'public' GROUP BY 1"

    def copied(keys):
        folder = write_connectors(tailrace.folder / "files", shop=source | keys, copy=sink)
        tailrace.run("run", folder, "--once").succeeds()
        return sorted(target.run(tables))

    assert copied({"database.password": password}) == ["shop_a|2"]
    others = {"database.include.list": None, "database.exclude.list": "priv.*"}
    assert copied(others | {"database.password": "${env:SHOP_PASSWORD}"}) == ["crm_a|1", "shop_a|2"]
    assert target.run("TABLE crm_a") == ["1"]


def test_a_jdbc_sink_writes_to_mysql(source, mysql_target, tailrace):
    source.run("CREATE TABLE items (id int PRIMARY KEY, label text); INSERT INTO items VALUES (1, 'a'), (2, 'b')")
    driver = "mariadb" if mysql_target.server.is_mariadb else "mysql"
    sink = UPSERTS | {
        "connector.class": CONFLUENT_SINK,
        "connection.url": f"jdbc:{driver}://127.0.0.1:{mysql_target.server.port}/mirror?useUnicode=true&user=writer",
        "connection.password": PASSWORD,
        "topics": "shop.public.items",
    }
    folder = write_connectors(
        tailrace.folder / "files", shop=source_keys(source), copy=sink | transforms(UNWRAP, LAST_PART)
    )
    tailrace.run("run", folder, "--once").succeeds()
    source.run("UPDATE items SET label = 'é' WHERE id = 1; DELETE FROM items WHERE id = 2")
    tailrace.run("run", folder, "--once").succeeds()
    assert mysql_target.run("SELECT * FROM mirror.items") == ["1|é"]


@only_mysql
def test_the_connect_api_takes_them(mysql_source, target, tailrace):
    mysql_source.run("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items VALUES (7)")
    served = Served(tailrace).start()
    keys = mysql_source_keys(mysql_source)
    kinds = {plugin["class"]: plugin["type"] for plugin in served.call("GET", "/connector-plugins")}
    assert kinds[MYSQL_SOURCE] == kinds[MARIADB_SOURCE] == "source"

    def errors(config):
        answer = served.call("PUT", "/connector-plugins/MySqlConnector/config/validate", config)
        return [each["value"]["name"] for each in answer["configs"] if each["value"]["errors"]]

    assert errors(keys) == []
    assert errors(keys | {"database.server.id": "many"}) == ["database.server.id"]
    sink = to_postgres(target, **{"topics": "shop.shop.items", "table.name.format": "items"})
    served.put(shop=keys, copy=sink)
    served.wait_until("RUNNING", "shop", "copy")
    assert served.call("GET", "/connectors/shop/status")["type"] == "source"
    wait_for(lambda: target.run("SELECT to_regclass('items')") != ["NULL"] and target.run("TABLE items"), "the row")

    # The stored password does not go over a link that has been made less safe.
    shown = served.call("GET", "/connectors/shop/config")
    assert served.ask("PUT", "/connectors/shop/config", shown | {"database.ssl.mode": "disabled"}).status_code == 400
    served.run.stop()


def test_generated_files_run(mysql_source, mysql_target, tailrace):
    mysql_source.run("CREATE TABLE users (id int PRIMARY KEY, name text, ssn text, twice int AS (2 * id))")
    mysql_source.run("INSERT INTO users (id, name, ssn) VALUES (1, 'a', 'b')")
    mysql_target.run("CREATE TABLE users (note text, name text, id int PRIMARY KEY)")
    deployment = Deployment(tailrace, mysql_source, mysql_target)
    deployment.define({"users": {}})
    assert "warning" not in deployment.generate().succeeds().output
    source, sink = sorted(configs_in(deployment.out).values(), key=lambda config: "topics" in config)
    assert (source["connector.class"], source["table.include.list"]) == (MYSQL_SOURCE, r"shop\.users")
    assert (sink["connector.class"], sink["field.include.list"]) == (DEBEZIUM_SINK, "id,name")
    assert sink["connection.url"] == f"jdbc:mysql://127.0.0.1:{mysql_target.server.port}/mirror"
    assert PASSWORD not in json.dumps([source, sink])

    tailrace.run("run", str(deployment.out / deployment.env / "acme"), "--once").succeeds()
    assert mysql_target.run("SELECT * FROM users") == ["NULL|a|1"]
