"""A standby of a source under test, and failing over to it."""

import copy
from contextlib import ExitStack, closing
from typing import Self
from urllib.parse import urlsplit

from tests.support.postgres import SUPERUSER, PostgresDatabase, connect
from tests.support.wait import wait_for
from tools.servers.postgres import PostgresStandby


def url_of_all(*urls: str) -> str:
    """The first address, with the hosts of all of them in order."""
    parts = [urlsplit(url) for url in urls]
    hosts = ",".join(part.netloc.rpartition("@")[2] for part in parts)
    return parts[0]._replace(netloc=f"{parts[0].netloc.rpartition('@')[0]}@{hosts}").geturl()


class Standby:
    """Follows the server of `primary` inside a `with` block. `database` is its copy of that database.

    with Standby(source) as standby:
        standby.hold_back_streams()
        pipeline.source_url = standby.url_of_both()
        pipeline.start()
        standby.wait_for_synced_slot()
        source.close(); source.server.stop()
        pipeline.source = standby.promote()
    """

    def __init__(self, primary: PostgresDatabase, settings: dict[str, str] | None = None) -> None:
        self.primary = primary
        self.server = PostgresStandby(primary.server, settings)
        self.database = copy.copy(primary)
        self.database.server = self.server
        self.database._sessions = {}

    def __enter__(self) -> Self:
        with ExitStack() as cleanup:
            cleanup.enter_context(self.server)
            cleanup.callback(self.database.close)
            self._cleanup = cleanup.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def url_of_both(self) -> str:
        return url_of_all(self.primary.url(), self.database.url())

    def hold_back_streams(self) -> None:
        """Makes the primary send failover slots only what the standby has, so that a promotion leaves no gap."""
        self.primary.admin(f"ALTER SYSTEM SET synchronized_standby_slots = '{self.server.slot}'")
        self.primary.admin("SELECT pg_reload_conf()")
        wait_for(lambda: self.primary.admin("SHOW synchronized_standby_slots") == [self.server.slot], "the setting")

    def catch_up(self) -> None:
        """Waits until it has replayed all that the primary has committed."""
        query = f"SELECT pg_last_wal_replay_lsn() >= '{self.primary.mark()}'"
        wait_for(lambda: self.database.admin(query) == ["t"], "the standby to catch up")

    def wait_for_synced_slot(self) -> None:
        """Waits until a failover slot would outlive a promotion. That needs the slot to be read meanwhile."""

        def synced() -> bool:
            # A copy becomes lasting once the slot has passed a list of running transactions that is newer than it.
            self.primary.admin("SELECT pg_log_standby_snapshot()")
            self.primary.mark()
            # The worker naps for up to 30 s, and a reload wakes it.
            with closing(connect(self.server, "postgres", SUPERUSER)) as admin:
                admin.run("SELECT pg_reload_conf()")
                lasting = "synced AND NOT temporary AND invalidation_reason IS NULL"
                return bool(admin.run(f"SELECT 1 FROM pg_replication_slots WHERE {lasting}"))

        wait_for(synced, "the standby to have a lasting copy of the slot")

    def promote(self) -> PostgresDatabase:
        self.server.promote()
        return self.database
