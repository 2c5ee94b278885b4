"""Kafka Connect's REST API, and what the server does with the connectors that it brings."""

import json
import socket

import pytest
from kafka_connect import KafkaConnect as Client

from tests.support.connector_files import DEBEZIUM_SINK, POSTGRES_SOURCE, source_keys, write_connectors
from tests.support.served import Served, sink_keys
from tests.support.throttle import LOOPBACK
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD

MASK = "********"


class Shop(Served):
    """A source with three tables, of which `a` and `b` have connectors once it is filled."""

    def __init__(self, tailrace, source, target):
        super().__init__(tailrace)
        self.source, self.target = source, target
        for table in "abc":
            source.run(f"CREATE TABLE {table} (id serial PRIMARY KEY, label text); INSERT INTO {table} DEFAULT VALUES")

    def source_of(self, tables):
        return source_keys(self.source) | {"table.include.list": ",".join(f"public.{table}" for table in tables)}

    def sink_of(self, table, target=None):
        return sink_keys(self.source, target or self.target, table)

    def fill(self):
        self.put(shop=self.source_of("ab"), to_a=self.sink_of("a"), to_b=self.sink_of("b"))
        self.follows("ab")
        return self

    def is_equal(self, table, target=None):
        target = target or self.target
        query = f"SELECT id, label FROM {table} ORDER BY id"
        return target.run(f"SELECT to_regclass('{table}')") != ["NULL"] and target.run(query) == self.source.run(query)

    def write(self, tables):
        self.source.run(";".join(f"INSERT INTO {table} (label) VALUES ('new')" for table in tables))

    def follows(self, tables, target=None):
        self.write(tables)
        for table in tables:
            wait_for(lambda table=table: self.is_equal(table, target), lambda: f"the tables {tables}:\n{self.run}")

    def first_writers(self):
        """They change if a table is copied again."""
        return self.target.run("SELECT xmin FROM a WHERE id = 1 UNION ALL SELECT xmin FROM b WHERE id = 1")

    def sender(self):
        return self.source.admin("SELECT active_pid FROM pg_replication_slots WHERE slot_name = 'shop'")


@pytest.fixture
def site(tailrace, source, target):
    yield Shop(tailrace, source, target)
    for run in tailrace.runs:
        run.kill()


def test_an_existing_client_manages_it(site):
    client = Client(site.start().url)
    assert {POSTGRES_SOURCE, DEBEZIUM_SINK} <= {plugin["class"] for plugin in client.list_connector_plugins()}
    assert client.validate_connector_config("PostgresConnector", site.source_of("a"))["error_count"] == 0
    assert client.create_connector({"name": "shop", "config": site.source_of("a")})["type"] == "source"
    assert client.create_connector({"name": "to a", "config": site.sink_of("a")})["type"] == "sink"
    site.follows("a")
    site.wait_until("RUNNING", "shop", "to a")
    assert sorted(client.list_connectors(state="running")) == ["shop", "to a"]
    assert client.list_connector_topics("to a") == {"to a": {"topics": ["shop.public.a"]}}
    assert client.list_connector_tasks("shop")[0]["id"] == {"connector": "shop", "task": 0}

    # What it has read, it can send back changed, though the password is masked.
    keys = client.get_connector_config("shop")
    assert keys["database.password"] == MASK
    client.update_connector("shop", keys | {"table.include.list": "public.a,public.b"})
    client.update_connector("to b", site.sink_of("b"))
    site.follows("ab")

    client.pause_all_connectors()
    site.wait_until("PAUSED", "shop", "to a", "to b")
    site.write("a")
    assert not site.is_equal("a")
    client.resume_all_connectors()
    site.follows("ab")

    before = site.sender()
    assert client.restart_connector("shop", include_tasks=True)["connector"]["state"] == "RESTARTING"
    client.restart_connector_task("to a", 0)
    site.wait_until("RUNNING", "shop", "to a")
    site.follows("ab")
    assert site.sender() != before

    client.delete_all_connectors()
    assert client.list_connectors() == []
    site.run.warns("keeps its WAL", "tailrace drop shop")
    assert wait_for(lambda: site.sender() == ["NULL"], "the stream to end")
    assert site.tailrace.status()["sinks"] == []


def outline(response):
    """The status, and the members that a client can count on."""
    body = response.json() if response.content else None
    if isinstance(body, dict):
        return (
            response.status_code,
            sorted(body.keys() - {"remedy", "kind", "code", "tailrace"}),
            body.get("error_code"),
        )
    return response.status_code, type(body), None


def test_answers_have_the_statuses_and_members_of_kafka_connects(site, connect):
    keys = site.source_of("a") | {"plugin.name": "pgoutput"}
    plugin = f"/connector-plugins/{POSTGRES_SOURCE}/config"
    steps = [
        ("GET", "/", None),
        ("GET", "/health", None),
        ("GET", "/nothing", None),
        ("POST", "/connectors/x/status", None),
        *(("GET", f"/connectors/x{end}", None) for end in ("", "/config", "/status", "/tasks", "/offsets")),
        *(("PUT", f"/connectors/x/{end}", None) for end in ("pause", "resume")),
        ("DELETE", "/connectors/x", None),
        ("POST", "/connectors/x/restart", None),
        ("PATCH", "/connectors/x/config", {"a": "b"}),
        ("POST", "/connectors", {"name": "x", "config": {}}),
        ("POST", "/connectors", {"name": "x\n\ty", "config": keys}),
        ("POST", "/connectors", {"name": "x", "config": {"connector.class": POSTGRES_SOURCE}}),
        ("PUT", "/connectors/x/config", keys | {"name": "y"}),
        ("PUT", f"{plugin}/validate", {"connector.class": POSTGRES_SOURCE}),
        ("PUT", f"{plugin}/validate", {"connector.class": DEBEZIUM_SINK}),
        ("GET", plugin, None),
        ("GET", "/connector-plugins/Nothing/config", None),
        ("POST", "/connectors", {"name": "x", "config": keys}),
        ("POST", "/connectors", {"name": "x", "config": keys}),
        "STARTED",
        *(("GET", f"/connectors{end}", None) for end in ("", "?expand=status&expand=info")),
        *(("GET", f"/connectors/x{end}", None) for end in ("", "/config", "/status", "/tasks", "/offsets", "/topics")),
        *(("GET", f"/connectors/x/tasks/{task}/status", None) for task in (0, 1)),
        ("DELETE", "/connectors/x/offsets", None),
        ("PUT", "/connectors/x/config", keys),
        ("PATCH", "/connectors/x/config", {"tasks.max": "1"}),
        ("POST", "/connectors/x/restart", None),
        ("POST", "/connectors/x/restart?onlyFailed=true", None),
        "RUNNING",
        ("PUT", "/connectors/x/pause", None),
        "PAUSED",
        ("PUT", "/connectors/x/stop", None),
        "STOPPED",
        ("DELETE", "/connectors/x/offsets", None),
        ("DELETE", "/connectors/x", None),
    ]

    def has_reached(state):
        status = site.ask("GET", "/connectors/x/status")
        return status.ok and status.json()["connector"]["state"] == state

    def play():
        for step in steps:
            if step == "STARTED":
                wait_for(lambda: site.ask("GET", "/connectors/x/tasks/0/status").ok, "a task")
                site.wait_until("RUNNING", "x")
            elif isinstance(step, str):
                wait_for(lambda step=step: has_reached(step), step)
            else:
                yield step[:2], outline(site.ask(*step))

    site.start()
    ours = list(play())
    site.run.stop()
    site.tailrace.run("drop", "x", "--yes").succeeds()
    site.source.admin("CREATE PUBLICATION dbz_publication FOR ALL TABLES")
    site.url, site.tailrace.secrets = connect.url, []
    # A standalone worker answers some mistakes with 500, where we blame the request.
    pairs = zip(ours, play(), strict=True)
    differing = [(own, its) for own, its in pairs if own != its and (own[1][0] // 100, its[1][0]) != (4, 500)]
    assert not differing, "\n".join(map(str, differing))


def test_what_was_applied_survives_a_kill(site):
    site.start().fill()
    site.call("PUT", "/connectors/to_b/pause")
    site.wait_until("PAUSED", "to_b")
    site.call("POST", "/connectors", {"name": "later", "config": site.sink_of("c"), "initial_state": "STOPPED"})
    before = site.call("GET", "/connectors?expand=info"), site.first_writers()
    site.run.kill()
    site.write("b")

    site.start().follows("a")
    assert (site.call("GET", "/connectors?expand=info"), site.first_writers()) == before
    site.wait_until("PAUSED", "to_b")
    site.wait_until("STOPPED", "later")
    assert not site.is_equal("b")
    site.call("PUT", "/connectors/to_b/resume")
    site.follows("ab")
    assert (site.tailrace.data / "connectors.json").stat().st_mode & 0o077 == 0


def test_a_table_is_added_and_the_others_are_not_copied_again(site, new_target):
    site.start().fill()
    before = site.first_writers()
    site.put(shop=site.source_of("abc"), to_c=site.sink_of("c"))
    site.follows("abc")
    assert site.first_writers() == before

    # A new sink leaves even the source's stream alone.
    sender, other = site.sender(), new_target("other")
    site.put(elsewhere=site.sink_of("a", other))
    site.follows("a", other)
    assert site.sender() == sender
    assert len(site.tailrace.status()["sinks"]) == 2


def test_a_change_that_would_stop_the_others_is_held_back_even_across_a_restart(site):
    site.start().fill()
    site.source.run("CREATE TABLE keyless (n int)")
    site.put(shop=site.source_of([*"abc", "keyless"]))
    assert "keyless" in site.wait_until("FAILED", "shop")
    site.follows("ab")

    site.target.run("CREATE TABLE c (id int PRIMARY KEY, label text); INSERT INTO c VALUES (7)")
    site.put(shop=site.source_of("abc"), to_c=site.sink_of("c"))
    assert "held back" in site.wait_until("FAILED", "to_c")
    site.run.kill()
    site.start().follows("ab")
    site.wait_until("RUNNING", "shop", "to_a", "to_b")
    assert site.target.run("SELECT id FROM c") == ["7"]

    site.target.run("DELETE FROM c")
    site.call("POST", "/connectors/to_c/restart")
    site.follows("abc")
    site.wait_until("RUNNING", "to_c")


def test_a_login_is_changed_one_connector_at_a_time(site):
    site.start().fill()
    before = site.first_writers()
    change = {"connection.username": "postgres", "connection.password": PASSWORD}
    site.call("PATCH", "/connectors/to_a/config", change)
    assert "held back" in site.wait_until("FAILED", "to_a")
    site.follows("ab")
    site.call("PATCH", "/connectors/to_b/config", change)
    site.wait_until("RUNNING", "to_b", "to_a")
    site.follows("ab")
    assert site.first_writers() == before
    assert site.target.admin("SELECT usename FROM pg_stat_activity WHERE application_name ~ 'tailrace'") == ["postgres"]


def test_a_deleted_sink_stops_and_can_come_back(site):
    site.start().fill()
    site.call("DELETE", "/connectors/to_a")
    site.call("POST", "/connectors/to_b/restart")
    site.wait_until("RUNNING", "to_b")
    site.write("a")
    site.follows("b")
    assert not site.is_equal("a")
    site.put(to_a=site.sink_of("a"))
    site.follows("ab")

    site.call("DELETE", "/connectors/to_a")
    site.call("DELETE", "/connectors/to_b")
    wait_for(lambda: not site.call("GET", "/api/v1/status")["sinks"], "the sink to go")
    site.write("ab")
    site.put(to_b=site.sink_of("b"), to_a=site.sink_of("a"))
    site.follows("ab")


def test_the_connector_that_named_a_sink_can_move_to_another_database(site, new_target):
    site.start().fill()
    other = new_target("other")
    site.put(to_a=site.sink_of("a", other))
    site.follows("a", other)
    site.follows("b")
    assert len({sink["name"] for sink in site.tailrace.status()["sinks"]}) == 2


def test_a_paused_table_goes_on_when_a_running_connector_takes_it(site):
    def taking(tables):
        topics = ",".join(f"shop.public.{table}" for table in tables)
        return site.sink_of("a") | {"topics": topics, "collection.name.format": "${source.table}"}

    site.start().put(shop=site.source_of("abc"), one=taking("a"), other=taking("bc"))
    site.follows("abc")
    site.call("PUT", "/connectors/other/pause")
    site.wait_until("PAUSED", "other")
    site.put(other=taking("b"), one=taking("ac"))
    site.follows("ac")


def test_a_command_resumes_what_was_stopped(site):
    site.start().fill().call("PUT", "/connectors/shop/stop")
    site.wait_until("STOPPED", "shop")
    site.call("POST", "/connectors/to_a/restart")
    site.wait_until("RUNNING", "to_a")
    site.tailrace.run("resume", "shop").succeeds()
    site.follows("ab")
    assert site.call("GET", "/connectors/shop")["tasks"]


def test_what_was_stopped_shows_so_after_a_restart_without_its_database(site):
    site.start().fill()
    for name in ("to_a", "shop"):
        site.call("PUT", f"/connectors/{name}/stop")
        site.wait_until("STOPPED", name)
    site.run.stop()
    with site.source.server_down():
        site.start().wait_until("STOPPED", "shop", "to_a")


def test_a_secret_that_has_gone_stops_nothing_that_runs(site, tmp_path):
    secret = tmp_path / "password"
    secret.write_text(PASSWORD)
    site.start("--allow-path", str(secret)).fill()
    site.call("PATCH", "/connectors/shop/config", {"database.password": f"${{file:{secret}}}"})
    site.wait_until("RUNNING", "shop")
    secret.unlink()
    site.put(to_c=site.sink_of("c"))
    site.run.warns("goes on as it is")
    site.follows("ab")
    site.wait_until("RUNNING", "shop", "to_a")
    secret.write_text(PASSWORD)
    site.put(shop=site.source_of("abc"))
    site.follows("abc")


def test_a_sink_waits_for_its_source(site):
    site.start().put(to_a=site.sink_of("a"))
    assert "no source" in site.wait_until("FAILED", "to_a")
    site.put(shop=site.source_of("a"))
    site.follows("a")


def test_offsets_that_are_reset_have_the_tables_copied_again(site):
    site.start().fill()
    [offset] = wait_for(lambda: site.call("GET", "/connectors/shop/offsets")["offsets"], "a position")
    assert offset["offset"]["lsn"] == int(
        site.source.run(f"SELECT '{offset['offset']['position']}'::pg_lsn - '0/0'")[0]
    )
    site.call("PUT", "/connectors/to_a/stop")
    site.wait_until("STOPPED", "to_a")
    site.target.run("UPDATE a SET label = 'spoilt'; UPDATE b SET label = 'spoilt'")
    assert site.ask("PATCH", "/connectors/to_a/offsets", {"offsets": []}).status_code == 500
    site.call("DELETE", "/connectors/to_a/offsets")
    assert site.call("GET", "/connectors/to_a/offsets") == {"offsets": []}
    site.call("PUT", "/connectors/to_a/resume")
    site.follows("a")
    assert not site.is_equal("b")


def test_a_target_that_never_answers_delays_no_other_and_one_that_was_down_is_tried_again(site, new_target):
    with site.target.server_down():
        site.start().put(shop=site.source_of("ab"), to_a=site.sink_of("a"))
        site.wait_until("FAILED", "to_a")
    site.follows("a")
    with socket.create_server((LOOPBACK, 0)) as silent:
        site.put(
            dead=site.sink_of("a") | {"connection.url": f"jdbc:postgresql://{LOOPBACK}:{silent.getsockname()[1]}/x"}
        )
        with silent.accept()[0]:
            site.follows("a")
            assert site.status("dead")["connector"]["state"] == "UNASSIGNED"
            site.run.stop()


def test_the_later_of_a_file_and_a_request_wins(site, tmp_path):
    def files(**more):
        return write_connectors(tmp_path / "files", shop=site.source_of("ab"), to_a=site.sink_of("a") | more)

    def restarted_with(folder):
        site.run.stop()
        return site.start(folder).call("GET", "/connectors/to_a/config").get("tasks.max")

    site.start(files()).follows("a")
    site.put(to_a=site.sink_of("a") | {"tasks.max": "2"}, to_b=site.sink_of("b"))
    assert restarted_with(files()) == "2"
    site.run.warns("a request has changed to_a")
    assert restarted_with(files(**{"tasks.max": "3"})) == "3"
    site.follows("ab")


def test_yaml_is_served_as_connectors_and_drop_removes_them(site, tmp_path):
    config = {"sources": {"shop": {"url": site.source.url()}}, "sinks": {"mirror": {"url": site.target.url()}}}
    (tmp_path / "all.yaml").write_text(json.dumps(config))
    site.start(str(tmp_path / "all.yaml")).follows("abc")
    assert site.call("GET", "/connectors/mirror/config") == {
        "connector.class": "tailrace.Sink",
        "name": "mirror",
        "from": "shop",
        "url": site.target.url().replace(PASSWORD, MASK),
    }
    refused = site.ask("PATCH", "/connectors/mirror/config", {"on_eror": "park"})
    assert refused.status_code == 400 and "Did you mean 'on_error'" in refused.text
    for name, key in (("mirror", "tables.a.where"), ("mirror", "tables.000001.name"), ("shop", "mask.a.label")):
        assert "in YAML" in site.ask("PATCH", f"/connectors/{name}/config", {key: "x"}).json()["remedy"]
    site.tailrace.run("drop", "shop", "--yes").succeeds()
    assert site.call("GET", "/connectors") == []


def test_a_damaged_store_is_refused_with_its_remedy(tailrace):
    tailrace.data.mkdir()
    (tailrace.data / "connectors.json").write_text('{"format": 1, "connectors"')
    tailrace.run("run", "--listen", "0").fails("connectors.json is damaged", "apply")
