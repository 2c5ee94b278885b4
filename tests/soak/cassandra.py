"""Three Cassandra nodes with three replicas, whose commit logs are compressed in different ways.

Repeated conditional inserts, a node that misses writes until a repair, and kills give each write once. Random writes
amid kills of tailrace and of a node leave a Postgres target equal to a quorum's rows.
"""

import argparse
import os
import random
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from cassandra import DriverException

from tests.soak.evidence import folder_kept_on_failure
from tests.support import postgres
from tests.support.cassandra import Keyspace, Workload, connected, events
from tests.support.program import Tailrace
from tests.support.wait import wait_for
from tools.servers.cassandra import RELEASES, cluster
from tools.servers.ports import Port
from tools.servers.postgres import PostgresServer

SETTINGS = {
    "commitlog_sync": "periodic",
    "commitlog_sync_period": "500ms",
    "hinted_handoff_enabled": False,  # So that only a repair brings a node what it missed.
}
CODECS = {"5.0": (None, "LZ4Compressor", "ZstdCompressor"), "4.1": ("DeflateCompressor", "SnappyCompressor", None)}
SECONDS = 300


def say(message):
    print(f"cassandra: {message}", flush=True)


def restart(node, keyspace):
    node.start()
    # Its peers have to take it back.
    wait_for(lambda: keyspace.nodes[0].nodetool("status").count("\nUN ") == 3, "all nodes to be up", SECONDS)


def count_conditional_inserts(keyspace, tailrace):
    keyspace.create("orders (id int PRIMARY KEY, amount double, first_order boolean)")
    sync = (keyspace.url(), "--tables", "orders", "--once")
    tailrace.run("sync", *sync).succeeds()
    for attempt in range(3):
        for n in range(8):
            keyspace.run(f"INSERT INTO orders (id, amount, first_order) VALUES ({n}, {attempt}, true) IF NOT EXISTS")
    tailrace.run("sync", *sync).succeeds()
    found = [(each["_op"], each["id"], each["amount"]) for each in events(tailrace, "orders")]
    assert found == [("insert", n, 0) for n in range(8)], found
    tailrace.run("drop", keyspace.name, "--yes").succeeds()
    say("24 conditional inserts on three replicas gave 8 events")


def count_through_agents(keyspace, tailrace, port):
    def start_server():
        return tailrace.start("sync", keyspace.url("agents=3"), "--tables", "notes", "--listen", str(port))

    def start_agent(node):
        to = f"http://127.0.0.1:{port}"
        return tailrace.spawn("agent", str(node.cdc_dir), "--source", keyspace.name, "--to", to, "--node", node.host)

    def write(count):
        for _ in range(count):
            written.append((random.randrange(50), len(written)))
            keyspace.run("INSERT INTO notes (id, n, body) VALUES ({}, {}, '{}')".format(*written[-1], "x" * 3000))

    keyspace.create("notes (id int PRIMARY KEY, n int, body text)")
    written = []
    server, agents = start_server(), [start_agent(node) for node in keyspace.nodes]
    wait_for(
        lambda: "copying 1 table" in server.output and "streaming" in tailrace.run("status").stdout, "the first copy"
    )
    write(300)
    away = keyspace.nodes[2]
    away.stop()
    for _ in range(3):
        write(150)
        server.kill()
        agents[1].kill()
        write(50)
        server, agents[1] = start_server(), start_agent(keyspace.nodes[1])
    restart(away, keyspace)
    before = {index: index.read_text() for index in away.cdc_dir.glob("*.idx")}
    away.nodetool("repair", "--full", keyspace.name, "notes")
    wait_for(
        lambda: {index: index.read_text() for index in away.cdc_dir.glob("*.idx")} != before, "the repair's writes"
    )
    write(100)
    # With no server, this waits until every agent has sent all that was written.
    server.stop()
    tailrace.run("sync", keyspace.url("agents=3"), "--tables", "notes", "--listen", str(port), "--once").succeeds()
    found = Counter((each["id"], each["n"]) for each in events(tailrace, "notes"))
    assert found == Counter(written), f"extra: {found - Counter(written)}, missing: {Counter(written) - found}"
    for agent in agents:
        agent.stop()
    keyspace.close()
    tailrace.run("drop", keyspace.name, "--yes").succeeds()
    say(f"{len(written)} writes through three agents, with a node stopped and repaired, gave {found.total()} events")


def compare_after_kills(keyspace, tailrace, target, kills, seed):
    def start():
        return tailrace.start("sync", keyspace.url(), target.url(), "--tables", ",".join(Workload.TABLES))

    def write(count):
        for _ in range(count):
            try:
                keyspace.run(workload.statement())
            except DriverException:
                failures.append(1)  # It may have reached a replica all the same.

    def differences():
        run.expect_running()
        return keyspace.differences(target, *Workload.TABLES)

    workload, failures, victim = Workload(keyspace, seed), [], keyspace.nodes[1]
    write(200)
    for kill in range(kills):
        run = start()
        if kill == kills // 3:
            victim.kill()
        write(random.randrange(1, 200))
        if kill == 2 * kills // 3:
            restart(victim, keyspace)
        if kill % 10 == 9:
            wait_for(lambda: not differences(), lambda run=run: "\n".join([*differences(), repr(run)]))
        run.kill()
    run = start()
    wait_for(lambda: not differences(), lambda: "\n".join([*differences(), repr(run)]))
    tailrace.run("verify").succeeds()
    say(f"the target equals a quorum's rows after {kills} kills, and one of a node; {len(failures)} writes failed")


def main():
    parser = argparse.ArgumentParser(prog="./dev soak cassandra", description=__doc__)
    parser.add_argument("--release", choices=RELEASES, action="append", help="default: both")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--cluster-only", action="store_true", help="leave out the single node's tests on 4.1")
    arguments = parser.parse_args()
    for release in arguments.release or RELEASES:
        say(f"release {release}, seed {arguments.seed}")
        compression = [{"commitlog_compression": [{"class_name": codec}]} if codec else {} for codec in CODECS[release]]
        with ExitStack() as stack:
            nodes = stack.enter_context(cluster(release, 3, SETTINGS, own_settings=compression))
            keyspace = Keyspace(nodes, stack.enter_context(connected(nodes[0])), "shop")
            folder = stack.enter_context(folder_kept_on_failure())
            tailrace = stack.enter_context(Tailrace(folder / "tailrace"))
            server = stack.enter_context(PostgresServer(max(postgres.VERSIONS), postgres.SERVER_SETTINGS))
            target = stack.enter_context(closing(postgres.new_target(server, "mirror")))
            count_conditional_inserts(keyspace, tailrace)
            count_through_agents(keyspace, tailrace, stack.enter_context(closing(Port())).number)
            compare_after_kills(keyspace, tailrace, target, arguments.kills, arguments.seed)
        if release == "4.1" and not arguments.cluster_only:
            tests = Path(__file__).parents[1] / "e2e" / "cassandra_source"
            subprocess.run(
                [sys.executable, "-m", "pytest", tests], env=os.environ | {"CASSANDRA_RELEASE": release}, check=True
            )


if __name__ == "__main__":
    main()
