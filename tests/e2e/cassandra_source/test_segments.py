"""The commit log's segments: their folders, the claims on them, their loss, and the agents that send them."""

import shutil
import struct

import pytest

from tests.support.cassandra import changes, wait_until_equal
from tests.support.registry import served_url
from tests.support.wait import wait_for
from tools.servers.postgres import PASSWORD


def fill_segments(keyspace, count):
    for n in range(count * 3):
        keyspace.run(f"INSERT INTO heavy (id, body) VALUES ({n}, '{'x' * 400_000}')")


def test_segments_go_once_every_reader_has_them(keyspace, tailrace):
    def segments():
        return {path.name for path in keyspace.nodes[0].cdc_dir.glob("*.idx")}

    def read(name):
        return tailrace.run("sync", keyspace.url(), "--name", name, "--once").succeeds()

    keyspace.create("heavy (id int PRIMARY KEY, body text)")
    for name in ("one", "two", "one"):
        read(name)
    fill_segments(keyspace, 4)
    before = segments()
    read("one")
    assert segments() == before
    read("two")
    assert len(segments()) == 1 < len(before)
    assert len(changes(tailrace, f"two.{keyspace.name}.heavy")) == 12
    tailrace.run("drop", "two", "--yes").succeeds().warns("cdc = false")
    assert len(list(keyspace.nodes[0].cdc_dir.glob("*.tailrace"))) == 1


def test_a_damaged_segment_stops_with_its_place_and_loses_nothing(copied, keyspace, target):
    segment, end = copied.write(2)
    sound = segment.read_bytes()
    inside = sound.rindex(struct.pack(">d", 2.5), 0, end)
    segment.write_bytes(sound[:inside] + b"?" + sound[inside + 1 :])
    copied.sync().fails(segment.name, "position", "checksum")
    segment.write_bytes(sound[:inside])
    copied.sync().fails(segment.name, "position", "cut short")
    segment.write_bytes(struct.pack(">i", 9) + sound[4:])
    copied.sync().fails(segment.name, "version 9")
    segment.write_bytes(sound)
    copied.sync().succeeds()
    assert not keyspace.differences(target, "orders")


@pytest.mark.parametrize("lost", ["segments", "cells"])
def test_a_loss_follows_on_gap(copied, keyspace, orders, target, tailrace, lost):
    orders(2)
    keyspace.run("DELETE FROM orders WHERE id = 1")
    shutil.rmtree(copied.folder if lost == "segments" else next(tailrace.data.glob("sources/*/cells")))
    copied.folder.mkdir(exist_ok=True)
    copied.sync().fails("gap", "--on-gap recopy")
    copied.sync("--on-gap", "recopy").succeeds()
    assert not keyspace.differences(target, "orders")


def test_status_warns_before_cdc_raw_is_full(copied, tailrace):
    with (copied.folder / "CommitLog-7-1.log").open("wb") as sparse:
        sparse.truncate(600 << 20)
    assert "refuses writes" in tailrace.run("status").output


@pytest.fixture
def start_for_an_agent(keyspace, tailrace, target, tmp_path):
    (tmp_path / "token").write_text(PASSWORD * 2)
    tailrace.env["TAILRACE_TOKEN"] = PASSWORD * 2
    arguments = ("--listen", "127.0.0.1:0", "--token-file", str(tmp_path / "token"))
    return lambda: tailrace.start("sync", keyspace.url("agents=1"), target.url(), *arguments)


def test_a_folder_is_claimed_until_an_agent_takes_it_over(keyspace, orders, sync, tailrace, target, start_for_an_agent):
    folder = keyspace.nodes[0].cdc_dir
    sync("orders")
    (claim,) = folder.glob(f"{keyspace.name}-*.tailrace")
    orders(1, 2)

    server = start_for_an_agent()
    url = served_url(server)
    wait_for(lambda: "until its agent works" in tailrace.run("status").output, lambda: f"a warning: {server}")
    assert claim.exists()
    tailrace.spawn("agent", str(folder), "--source", keyspace.name, "--to", url)

    wait_for(lambda: not claim.exists(), lambda: f"the claim to go: {server}")
    wait_until_equal(keyspace, target, server, "orders")


def test_a_segment_lost_before_an_agent_comes_is_a_gap(
    keyspace, orders, tailrace, target, tmp_path, start_for_an_agent
):
    link = tmp_path / "cdc_raw"
    link.symlink_to(keyspace.nodes[0].cdc_dir)
    orders(1)
    tailrace.run("sync", keyspace.url(f"cdc_dir={link}"), target.url(), "--once").succeeds()
    (claim,) = keyspace.nodes[0].cdc_dir.glob(f"{keyspace.name}-*.tailrace")
    link.unlink()
    link.mkdir()
    shutil.copy(claim, link)

    start_for_an_agent().fails(str(link), "deleted before all was read")

    shutil.rmtree(tailrace.data / "sources" / keyspace.name / "cells")
    tailrace.run("drop", keyspace.name, "--yes").succeeds()
    assert not list(link.iterdir())


def test_a_folder_under_another_path_stays_claimed(keyspace, orders, sync, tailrace, target, tmp_path):
    folder = keyspace.nodes[0].cdc_dir
    sync("orders")
    (claim,) = folder.glob(f"{keyspace.name}-*.tailrace")
    link = tmp_path / "link"
    link.symlink_to(folder)
    orders(1, 2)

    run = tailrace.run("sync", keyspace.url(f"cdc_dir={link}"), target.url(), "--once").succeeds()
    assert claim.exists()
    assert "left the address" not in run.output

    link.unlink()
    assert "left the address" not in tailrace.run("sync", keyspace.url(), target.url(), "--once").succeeds().output
    assert claim.exists()
    assert changes(tailrace, "orders", "id") == [("insert", 1), ("insert", 2)]


def test_a_segment_lost_while_its_folder_moves_is_a_gap(copied):
    copied.folder = copied.folder.rename(copied.folder.with_name("moved"))
    for segment in copied.folder.glob("CommitLog-*"):
        segment.unlink()
    copied.sync().fails("gap", str(copied.folder))


def test_a_folder_that_left_while_it_was_not_mounted_loses_its_claim_when_it_is_back(copied, keyspace, sync, tailrace):
    away = copied.folder.rename(copied.folder.with_name("away"))
    sync("orders")
    tailrace.runs[-1].warns("left the address", ".tailrace")
    assert list(away.glob("*.tailrace"))
    away.rename(copied.folder)
    sync("orders")
    assert not list(copied.folder.glob("*.tailrace"))

    copied.write(2)
    copied.sync().succeeds()
    copied.folder.rename(away)
    tailrace.run("drop", keyspace.name, "--yes").succeeds().warns(f"not found in {copied.folder}")


def test_an_agent_does_not_hide_lost_segments_behind_later_ones(
    keyspace, tailrace, target, tmp_path, start_for_an_agent
):
    node, folder = keyspace.nodes[0].cdc_dir, tmp_path / "cdc_raw"
    keyspace.create("heavy (id int PRIMARY KEY, body text)")
    fill_segments(keyspace, 3)
    sent, _, later = [each.name.removesuffix("_cdc.idx") for each in sorted(node.glob("*.idx"))[-4:-1]]

    def start_agent_with(stem):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        for each in node.glob(f"{stem}*"):
            shutil.copy(each, folder)
        return tailrace.spawn("agent", str(folder), "--source", keyspace.name, "--to", url)

    server = start_for_an_agent()
    url = served_url(server)
    agent = start_agent_with(sent)
    wait_until_equal(keyspace, target, server, "heavy")
    agent.stop()
    start_agent_with(later)
    server.fails(sent, "deleted before all was read")


def test_while_an_agent_is_awaited_a_truncate_arrives_and_a_missing_folder_is_named(
    copied, keyspace, target, start_for_an_agent
):
    shutil.rmtree(copied.folder)
    server = start_for_an_agent().warns(str(copied.folder), "cannot be reached")
    keyspace.run("TRUNCATE orders")
    wait_until_equal(keyspace, target, server, "orders")


def test_a_scan_waits_for_the_agents(keyspace, orders, tailrace, target, start_for_an_agent):
    orders(1)
    server = start_for_an_agent()
    url = served_url(server)
    server.warns("0 of 1 agent")
    orders(2)
    empty = tailrace.folder / "cdc_raw"  # As if another reader had deleted that write's segment.
    empty.mkdir()
    tailrace.spawn("agent", str(empty), "--source", keyspace.name, "--to", url)
    wait_until_equal(keyspace, target, server, "orders")


def test_agents_bring_each_write_once(keyspace, orders, tailrace, target, tmp_path):
    def start_server(port=0):
        arguments = ("--listen", f"127.0.0.1:{port}", "--token-file", str(tmp_path / "token"))
        return tailrace.start("sync", keyspace.url("agents=2"), target.url(), *arguments)

    def start_agent(name):
        return tailrace.spawn("agent", str(folder), "--source", keyspace.name, "--to", url, "--node", name)

    folder = keyspace.nodes[0].cdc_dir
    keyspace.create("heavy (id int PRIMARY KEY, body text)")
    (tmp_path / "token").write_text(PASSWORD * 2)
    server = start_server()
    url = served_url(server)
    start_agent("a").fails("401", "token")
    assert not list(folder.glob("*.tailrace"))
    tailrace.env["TAILRACE_TOKEN"] = PASSWORD * 2
    agents = [start_agent(name) for name in "ab"]
    wait_until_equal(keyspace, target, server, "orders", "heavy")

    orders(*range(10))
    agents[0].kill()
    fill_segments(keyspace, 2)
    server.kill()
    orders(*range(10, 20))
    server = start_server(url.rpartition(":")[2])
    start_agent("a")
    wait_until_equal(keyspace, target, server, "orders", "heavy")
    wait_for(lambda: len(list(folder.glob("*.idx"))) == 1, "the agents to delete what the log has")
    tailrace.run("verify").succeeds()
    assert changes(tailrace, "orders", "id") == [("insert", n) for n in range(20)]
    assert len(changes(tailrace, "heavy")) == 6
