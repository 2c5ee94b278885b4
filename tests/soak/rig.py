"""The chaos soak's servers, the links to them and tailrace, with each way of hurting them."""

import random
import resource
import shutil
import subprocess
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Self

import psycopg

from tests.support import postgres
from tests.support.pipeline import Pipeline
from tests.support.program import Tailrace
from tests.support.standby import Standby, url_of_all
from tests.support.throttle import Throttle
from tests.support.wait import wait_for
from tools.servers.postgres import PostgresServer

# Vacuum keeps half an hour of updates from slowing everything, and is one more thing that takes locks.
SETTINGS = postgres.SERVER_SETTINGS | {"autovacuum": "on", "autovacuum_naptime": "10s"}
OURS = "FROM pg_stat_activity WHERE application_name LIKE 'tailrace%'"


class LinkedTarget:
    """A target as tailrace reaches it, through a link."""

    def __init__(self, database: postgres.PostgresDatabase, link: Throttle) -> None:
        self.name = database.name
        self.reader = database.reader
        self.url = lambda: link.url


class Rig:
    """A source with a standby, and a target. If the block fails, `folder` is given all that shows why."""

    FAULTS = (
        "kill",
        "kill_twice",
        "stop_for_a_while",
        "cut_links",
        "terminate_backend",
        "fill_disk",
        "restart_source",
        "crash_source",
        "restart_target",
        "crash_target",
    )

    def __init__(self, folder: Path, version: int, flags: list[str], chance: random.Random) -> None:
        self._folder = folder
        self._version = version
        self._flags = flags
        self._chance = chance

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            servers = [stack.enter_context(PostgresServer(self._version, SETTINGS)) for _ in range(2)]
            self.source = stack.enter_context(closing(postgres.new_source(servers[0])))
            self.target = stack.enter_context(closing(postgres.new_target(servers[1])))
            self._standby = stack.enter_context(Standby(self.source))
            self._databases = {"primary": self.source, "standby": self._standby.database, "target": self.target}
            self._links = {name: stack.enter_context(Throttle(each.url())) for name, each in self._databases.items()}
            for link in self._links.values():
                link.lift()
            self.tailrace = stack.enter_context(Tailrace(self._folder / "tailrace"))
            self.pipeline = Pipeline(self.tailrace, self.source, LinkedTarget(self.target, self._links["target"]))
            self.pipeline.source_url = url_of_all(self._links["primary"].url, self._links["standby"].url)
            self.pipeline.flags = self._flags
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._cleanup:
            if failure:
                self._keep_evidence()

    def start(self) -> None:
        """Returns once tailrace has the data directory, so that commands go to it."""
        run = self.pipeline.start()

        def running() -> bool:
            run.expect_running()
            return self.tailrace.data.exists() and self.tailrace.status()["running"]

        wait_for(running, lambda: f"tailrace to start:\n{run}")

    def kill(self) -> None:
        self.pipeline.last.kill()
        self.start()

    def kill_twice(self) -> None:
        """The second lands in the start-up or the recovery."""
        self.pipeline.last.kill()
        run = self.pipeline.start()
        time.sleep(self._chance.uniform(0, 0.6))
        run.expect_running()
        self.kill()

    def stop_for_a_while(self) -> None:
        self.pipeline.last.stop()
        time.sleep(self._chance.uniform(0, 1.5))
        self.start()

    def cut_links(self) -> None:
        for name in self._chance.choice([["primary", "standby"], ["target"], list(self._links)]):
            self._links[name].cut()

    def terminate_backend(self) -> None:
        database = self._chance.choice([self.source, self.target])
        database.admin(f"SELECT pg_terminate_backend(pid) FROM (SELECT pid {OURS} ORDER BY random() LIMIT 1) one")

    def fill_disk(self) -> None:
        """A limit on the size of files stands in for it, which needs no privilege. What it prints must still fit."""
        run = self.pipeline.last
        limit = len(run.stderr) + self._chance.randint(16_000, 64_000)
        resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
        run.fails("disk|space")
        self.start()

    def restart_source(self) -> None:
        self.source.restart()

    def crash_source(self) -> None:
        self.source.restart(crash=True)

    def restart_target(self) -> None:
        self.target.restart()

    def crash_target(self) -> None:
        self.target.restart(crash=True)

    def drop_slot(self) -> None:
        self.pipeline.last.kill()
        slot = "FROM pg_replication_slots WHERE slot_type = 'logical' AND NOT temporary"

        def dropped() -> bool:
            self.source.admin(f"SELECT pg_terminate_backend(active_pid) {slot}")
            with suppress(psycopg.errors.ObjectInUse):
                self.source.admin(f"SELECT pg_drop_replication_slot(slot_name) {slot}")
            return not self.source.admin(f"SELECT 1 {slot}")

        wait_for(dropped, "the slot to be dropped")
        self.start()

    def prepare_failover(self) -> None:
        """After this, a promotion leaves no gap."""
        self._standby.hold_back_streams()
        self._standby.wait_for_synced_slot()

    def promote(self) -> None:
        """The primary dies, and tailrace is left to find the other host."""
        self._standby.catch_up()
        self.source.close()
        self.source.server.stop("immediate")
        self._links["primary"].close()
        self.source.server = self._standby.promote().server

    def _keep_evidence(self) -> None:
        (self._folder / "status.json").write_text(self.tailrace.run("status", "--json").output)
        servers = {
            "primary": self._standby.server.primary,
            "standby": self._standby.server,
            "target": self.target.server,
        }
        for name, server in servers.items():
            shutil.copy(server.log_path, self._folder / f"{name}.log")
        for name, database in (("source", self.source), ("target", self.target)):
            with suppress(psycopg.Error):
                activity = database.admin("SELECT a FROM pg_stat_activity a")
                slots = database.admin("SELECT s FROM pg_replication_slots s")
                (self._folder / f"{name}.activity").write_text("\n".join([*activity, *slots]))
            dump = [database.server.bin_dir / "pg_dump", "--lock-wait-timeout=10s", f"--file={self._folder / name}.sql"]
            subprocess.run([*dump, database.url(postgres.SUPERUSER)], check=False)
