"""`check --cluster`, and a cluster on a broker that wants TLS, a login and rights."""

from urllib.parse import quote

import pytest
from confluent_kafka.admin import AdminClient

from tests.support.cluster import Cluster
from tests.support.compare import row_differences
from tests.support.secured_kafka import KAFKA_PASSWORD, secured_kafka
from tests.support.wait import DEADLINE_SECONDS, wait_for

# As docs/cluster.md lists them.
RIGHTS = {
    "TOPIC": ["CREATE", "READ", "WRITE", "DELETE", "ALTER", "DESCRIBE_CONFIGS"],
    "GROUP": ["READ"],
    "TRANSACTIONAL_ID": ["WRITE"],
}


def check(tailrace, address, *arguments):
    return tailrace.run("check", *arguments, "--cluster", address)


def made_for(kafka, name):
    admin = AdminClient(kafka.settings)
    groups = [each.group_id for each in admin.list_consumer_groups().result().valid]
    return [each for each in [*admin.list_topics(timeout=DEADLINE_SECONDS).topics, *groups] if each.startswith(name)]


def shop_file(cluster, source, target):
    return cluster.file(sources={"shop": {"url": source.url()}}, sinks={"mirror": {"url": target.url()}})


def test_a_check_makes_nothing_and_warns_of_a_single_broker(shop, source, target, tailrace, kafka, cluster):
    check(tailrace, cluster.url).succeeds().warns(f"{cluster.name}.config", "replication factor is 1", "three brokers")
    check(tailrace, cluster.url, shop_file(cluster, source, target)).succeeds()
    check(tailrace, cluster.url + "&replicas=3").fails("none can be created", "replicas")
    source.run("CREATE TABLE keyless (n int)")
    check(tailrace, cluster.url, shop_file(cluster, source, target)).fails("keyless")
    assert made_for(kafka, cluster.name) == []
    assert source.footprint() == []
    assert not tailrace.data.exists()


def test_an_unreachable_broker_is_named(tailrace, closed_port):
    check(tailrace, f"kafka://127.0.0.1:{closed_port}").fails(f"127.0.0.1:{closed_port}", "refused")


def test_misuse(tailrace):
    tailrace.run("check").fails("SOURCE", "--cluster", code=2)
    check(tailrace, "127.0.0.1:9092").fails("kafka://", code=2)


def test_settings_that_would_lose_data_are_named_and_keep_a_worker_from_starting(tailrace, kafka, cluster):
    safe = {"retention_ms": "-1"}
    flawed = {
        "config": ({"cleanup_policy": "compact,delete"}, "cleanup.policy=compact"),
        "log.aging.00000001": ({"retention_ms": "604800000"}, "retention.ms=-1"),
        "log.capped.00000002": (safe | {"retention_bytes": "1000000"}, "retention.bytes=-1"),
        "log.compacted.00000003": (safe | {"cleanup_policy": "compact"}, "cleanup.policy=delete"),
        "log.unclean.00000004": (safe | {"unclean_leader_election_enable": "true"}, "election.enable=false"),
    }
    for topic, (settings, _) in flawed.items():
        kafka.create(f"{cluster.name}.{topic}", 1, **settings)
    kafka.create(f"{cluster.name}.log.sound.00000005", 1, **safe)
    kafka.create(f"{cluster.name}_other.log.aging.00000006", 1)
    wait_for(lambda: len(made_for(kafka, cluster.name)) == len(flawed) + 2, "the broker to have the topics")

    problems = check(tailrace, cluster.url).fails().messages("problem").split("problem: ")[1:]
    assert len(problems) == len(flawed), problems
    for topic, (_, remedy) in flawed.items():
        assert any(f"topic {cluster.name}.{topic}:" in each and remedy in each for each in problems), problems
    tailrace.run("run", "--cluster", cluster.url, "--listen", "127.0.0.1:0").fails(cluster.name, "--add-config")


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    with secured_kafka(tmp_path_factory.mktemp("tls")) as kafka:
        yield kafka


def test_the_documented_rights_are_enough_and_each_missing_one_is_named(shop, source, target, tailrace, secured):
    wrong = "not-the-password"
    tailrace.secrets += [KAFKA_PASSWORD, quote(KAFKA_PASSWORD, safe=""), wrong]
    with Cluster(tailrace, secured.bootstrap) as cluster:
        user, stranger, onlooker = (secured.new_user() for _ in range(3))
        secured.grant(user, f"{cluster.name}.", RIGHTS)
        secured.grant(onlooker, f"{cluster.name}.", {kind: ["DESCRIBE"] for kind in RIGHTS})
        secured.wait_until_in_force()
        address = secured.address(user, cluster.name)
        refused = [
            (tailrace.start("check", "--cluster", secured.address(user, cluster.name, wrong)), "password"),
            (tailrace.start("run", "--cluster", secured.address(user, cluster.name, wrong)), "password"),
            (tailrace.start("check", "--cluster", address.partition("&ssl.ca.location")[0]), "certificate"),
        ]
        grants = [
            f"--operation Create --topic {cluster.name}. --resource-pattern-type prefixed",
            f"--operation Read --group {cluster.name}.",
            f"--operation Write --transactional-id {cluster.name}.",
        ]
        check(tailrace, secured.address(stranger, cluster.name)).fails(f"User:{stranger}", *grants)
        check(tailrace, secured.address(onlooker, cluster.name)).fails(*grants, "Alter", "DescribeConfigs")
        check(tailrace, address).succeeds()
        for run, word in refused:
            run.fails(word)
        assert made_for(secured, cluster.name) == []

        file = shop_file(cluster, source, target)
        worker = cluster.start(file, url=address)
        for number in (11, 12):
            source.run(f"INSERT INTO items VALUES ({number}, 'new')")
            wait_for(lambda: not row_differences(source.reader(), target.reader()), cluster.__repr__)
            check(tailrace, address, file).succeeds()
        check(tailrace, secured.address(onlooker, cluster.name)).fails(
            f"{cluster.name}.log.shop.", "rights Read, Write, Delete, Alter, DescribeConfigs"
        )
        worker.call("GET", "/connectors?expand=status&expand=info")
        cluster.run("drop", "shop", "--yes").succeeds()
        wait_for(lambda: not made_for(secured, f"{cluster.name}.log.shop."), "the log's topic to be deleted")
        worker.stop()
