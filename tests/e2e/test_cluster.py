"""Workers that share a cluster: who runs what, and that any of them answers for all."""

import json

import pytest

from tests.support.compare import row_differences
from tests.support.connector_files import source_keys
from tests.support.served import sink_keys
from tests.support.wait import wait_for


@pytest.fixture
def items(source):
    source.run("CREATE TABLE items (id serial PRIMARY KEY, label text)")
    source.run("INSERT INTO items (label) SELECT 'item ' || n FROM generate_series(1, 10) n")
    return source


def follows(cluster, source, target):
    source.run("INSERT INTO items (label) VALUES ('new')")
    wait_for(
        lambda: (
            target.run("SELECT to_regclass('items')") != ["NULL"]
            and not row_differences(source.reader(), target.reader(), ["items"])
        ),
        lambda: f"the target to follow:\n{cluster}",
    )


def spread(cluster, pieces):
    """Until every live worker has as many of them as any other, give or take one."""

    def is_even():
        owners = cluster.wait_for_owners(*pieces)
        counts = [[*owners.values()].count(worker) for worker in cluster.alive()]
        return max(counts) - min(counts) <= 1 and owners

    return wait_for(is_even, lambda: f"an even spread: {cluster.owners()}\n{cluster}")


def test_any_worker_answers_and_takes_orders_for_a_source_and_a_sink_on_others(cluster, items, new_target):
    one, other = new_target("one"), new_target("other")
    sinks = {"one": {"url": one.url()}, "other": {"url": other.url()}}
    cluster.start(cluster.file(sources={"shop": {"url": items.url()}}, sinks=sinks))
    follows(cluster, items, one)
    first_writer = one.run("SELECT xmin FROM items WHERE id = 1")
    owner = cluster.owner("shop")
    stranger = cluster.start()
    owners = spread(cluster, ["shop/one", "shop/other"])
    assert cluster.owner("shop") is owner, "nothing moves that need not"
    name, far = ("one", one) if owners["shop/one"] is stranger else ("other", other)
    follows(cluster, items, far)
    assert one.run("SELECT xmin FROM items WHERE id = 1") == first_writer

    ask = stranger.tailrace.run
    assert json.loads(ask("sql", "SELECT count(*) AS n FROM items").succeeds().stdout) == {"n": 12}
    assert len(ask("history", "items", "11").succeeds().stdout.splitlines()) == 1
    assert len(ask("changes", "items", "--since", "1h ago").succeeds().stdout.splitlines()) >= 2
    assert f"on worker {owner.name}" in ask("status").succeeds().stdout
    assert stranger.call("GET", "/connectors") == ["one", "other", "shop"]
    stranger.wait_until("RUNNING", "shop", "one", "other")
    assert 'source="shop"' in stranger.ask("GET", "/metrics").text
    assert stranger.ask("GET", "/console/").ok

    ask("pause", name).succeeds()
    items.run("UPDATE items SET label = 'while paused' WHERE id = 2")
    follows(cluster, items, other if far is one else one)
    assert far.run("SELECT label FROM items WHERE id = 2") == ["item 2"]
    owner.call("POST", "/api/v1/resume", {"name": name})
    follows(cluster, items, far)

    far.run("DELETE FROM items WHERE id = 3")
    assert ask("verify", name).wait() == 1
    ask("snapshot", "items", "--sink", name, "--wait").succeeds()
    # From a machine that is no worker.
    cluster.tailrace.run("verify", "--cluster", cluster.url).succeeds()
    assert not cluster.tailrace.data.exists()

    ask("erase", "items", "--where", "id = 1").fails("cluster", "retention", code=2)
    ask("sync", items.url()).fails("worker's directory", code=2)
    ask("drop", "shop", "--yes").succeeds()
    assert items.admin("SELECT slot_name FROM pg_replication_slots") == []
    wait_for(lambda: stranger.call("GET", "/connectors") == [], "shop to go")
    assert cluster.status()["sources"] == []


def test_connectors_outlive_the_workers_that_took_them(cluster, items, target):
    first, second = cluster.start(), cluster.start()
    first.put(shop=source_keys(items) | {"database.user": "nobody"})
    for worker in (first, second):
        assert "nobody" in worker.wait_until("FAILED", "shop")
    assert "nobody" in cluster.run("status").succeeds().stdout
    first.put(shop=source_keys(items))
    second.put(to_items=sink_keys(items, target, "items"))
    assert first.call("GET", "/connectors") == ["shop", "to_items"]
    follows(cluster, items, target)
    for worker in (first, second):
        worker.call("PUT", "/connectors/to_items/pause")
        (second if worker is first else first).wait_until("PAUSED", "to_items")
        worker.call("PUT", "/connectors/to_items/resume")
        follows(cluster, items, target)

    owner = cluster.owner("shop")
    bystander = second if owner is first else first
    bystander.put(shop=source_keys(items) | {"database.password": "wrong"})
    assert "password" in bystander.wait_until("FAILED", "shop")
    follows(cluster, items, target)
    bystander.put(shop=source_keys(items))
    bystander.wait_until("RUNNING", "shop")

    first.stop()
    second.stop()
    items.run("UPDATE items SET label = 'while none ran'")
    cluster.start().wait_until("RUNNING", "shop", "to_items")
    follows(cluster, items, target)
    assert target.run("SELECT count(*) FROM items WHERE label = 'while none ran'") == ["14"]


def test_views_read_a_source_that_another_worker_has(cluster, items, target):
    file = cluster.file(
        sources={"shop": {"url": items.url()}},
        views={"tally": "select label, count(*) as n from items group by label"},
        sinks={"tallies": {"from": "tally", "url": target.url()}},
    )
    cluster.start(file)
    cluster.start()
    owners = spread(cluster, ["shop", "views"])

    def follows_view():
        items.run("INSERT INTO items (label) VALUES ('item 1')")
        expected = items.run("SELECT label, count(*) FROM items GROUP BY 1 ORDER BY 1")
        wait_for(
            lambda: (
                target.run("SELECT to_regclass('tally')") != ["NULL"]
                and target.run("SELECT label, n FROM tally ORDER BY 1") == expected
            ),
            lambda: f"the view:\n{cluster}",
        )

    follows_view()
    owners["shop"].tailrace.run("verify", "tallies").succeeds()
    owners["views"].stop()
    follows_view()


def test_retention_keeps_what_a_paused_sink_needs(cluster, items, target):
    shop = {"url": items.url(), "retention": {"size": "1MiB"}, "segment_size": "1MiB"}
    cluster.start(cluster.file(sources={"shop": shop}, sinks={"mirror": {"url": target.url()}}))
    follows(cluster, items, target)
    cluster.run("pause", "mirror").succeeds()
    for _ in range(8):
        items.run("INSERT INTO items (label) SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 20000)")

    def stored():
        return cluster.status()["sources"][0]["disk_bytes"]

    wait_for(lambda: stored() > 4 << 20, lambda: f"the log to grow: {stored()}")
    cluster.run("resume", "mirror").succeeds()
    follows(cluster, items, target)
    wait_for(lambda: stored() < 3 << 20, lambda: f"the log to be freed: {stored()}\n{cluster}")
    cluster.run("tail", "items", "--from", "0").fails("retention")


def test_what_cannot_be_a_worker_is_refused(cluster, shop):
    tailrace = cluster.tailrace
    tailrace.run("status", "--cluster", cluster.url).fails("has no cluster named", cluster.name)
    tailrace.run("run", "--cluster", "postgres://db/shop").fails("not a Kafka address", code=2)
    tailrace.run("run", "--cluster", cluster.url + ".x").fails("is not a name", code=2)
    tailrace.run("run", "--cluster", cluster.url, "--once").fails("--once", code=2)
    tailrace.run("run", "--listen", "0", "--worker", "a").fails("--cluster", code=2)
    shop.sync()
    tailrace.run("run", "--cluster", cluster.url).fails("tailrace move", code=2)


def test_a_worker_that_would_stall_the_cluster_does_not_start(cluster, items):
    tailrace = cluster.tailrace
    sources = {"shop": {"url": "${env:SHOP_URL}"}}
    tailrace.env["SHOP_URL"] = items.url()
    unfit = cluster.file(sources=sources, sinks={"duck": {"url": "out.duckdb"}})
    tailrace.run("check", unfit, "--cluster", cluster.url).fails("DuckDB file belongs")
    tailrace.run("run", unfit, "--cluster", cluster.url).fails("DuckDB file belongs", code=2)
    tailrace.run("run", "--cluster", cluster.url + "x").fails(f"cluster {cluster.name}", code=2)
    tailrace.run("pause", "nope", "--cluster", cluster.url).fails(f"cluster {cluster.name}", "nope", code=2)
    tailrace.run("erase", "items", "--where", "true", "--cluster", cluster.url).fails("retention", code=2)

    cluster.start(cluster.file(sources=sources))
    del tailrace.env["SHOP_URL"]
    tailrace.run("run").fails("SHOP_URL", "the cluster's file", code=2)
