"""tailrace and the built-in subscription behind one interface, so that one piece of code times both."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import psycopg

from bench.meter import Meter, Usage, wait_until
from bench.servers import Servers, value
from tools.servers.tailrace import Tailrace


class Replicator(ABC):
    """Keeps a target database of its own current, through a slot of its own."""

    def __init__(self, servers: Servers, name: str, target_db: psycopg.Connection) -> None:
        self.servers = servers
        self.name = name
        self.target_db = target_db

    @abstractmethod
    def copy(self, meter: Meter) -> Usage:
        """Takes the first copy, and is stopped on return."""

    @abstractmethod
    def start(self, meter: Meter) -> None: ...

    @abstractmethod
    def require_running(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    def prepare(self) -> None:
        """Takes the first copy where it is not what is being timed."""
        self.copy(Meter(self.servers))
        self.target_db.execute("VACUUM (FREEZE, ANALYZE)")

    def has_marker(self, marker: int) -> bool:
        """Transactions arrive in order, so everything committed before the marker has arrived too."""
        self.require_running()
        return bool(value(self.target_db, f"SELECT EXISTS (SELECT FROM markers WHERE id = {marker})"))

    def catch_up(self) -> None:
        marker = write_marker(self.servers)
        wait_until(lambda: self.has_marker(marker))

    def drain(self, marker: int) -> Usage:
        """Times everything from starting up until the marker is visible."""
        meter = Meter(self.servers)
        self.start(meter)
        usage = meter.until(lambda: self.has_marker(marker))
        self.stop()
        return usage


class Sync(Replicator):
    """`tailrace sync`, with its defaults."""

    def __init__(self, servers: Servers, name: str, target_db: psycopg.Connection, program: Tailrace) -> None:
        super().__init__(servers, name, target_db)
        self._program = program
        self._source = ("--name", name, servers.source.url())
        self._target = servers.target.url(name)

    def copy(self, meter: Meter) -> Usage:
        return self._once(meter, self._target)

    def capture(self, meter: Meter) -> Usage:
        """Drains the slot into the log, and leaves the target behind."""
        return self._once(meter)

    def snapshot(self, table: str) -> None:
        """Has the running sync copy the table again, and returns when it has."""
        self._program.run("snapshot", table, "--wait")

    def verify(self, *flags: str, status: int = 0) -> str:
        return self._program.run("verify", "--json", *flags, status=status)

    def has_confirmed(self, lsn: str) -> bool:
        slot = f"pg_replication_slots WHERE slot_name = 'tailrace_{self.name}'"
        return bool(value(self.servers.source_db, f"SELECT confirmed_flush_lsn >= '{lsn}' FROM {slot}"))

    def start(self, meter: Meter) -> None:
        meter.track(self._program.start(*self._source, self._target))

    def require_running(self) -> None:
        self._program.require_running()

    def stop(self) -> None:
        self._program.stop()

    def _once(self, meter: Meter, *targets: str) -> Usage:
        meter.track(self._program.start(*self._source, *targets, "--once"))
        return meter.until(self._program.finished)


class Subscription(Replicator):
    """CREATE SUBSCRIPTION, with its defaults. The tables must exist, with their keys."""

    _next_error_check = 0.0

    def copy(self, meter: Meter) -> Usage:
        source = self.servers.source.url()
        self.target_db.execute(f"CREATE SUBSCRIPTION {self.name} CONNECTION '{source}' PUBLICATION peers")
        # The clock stops once the rows are committed. The hand-over to the apply worker can idle for a second.
        usage = meter.until(lambda: self._all_tables_in("'f', 's', 'r'"))
        wait_until(lambda: self._all_tables_in("'r'"))
        self.stop()
        return usage

    def start(self, meter: Meter) -> None:
        self.target_db.execute(f"ALTER SUBSCRIPTION {self.name} ENABLE")

    def require_running(self) -> None:
        """A failed worker is restarted for ever, so look at the error counts, though too seldom to slow it."""
        if time.monotonic() < self._next_error_check:
            return
        self._next_error_check = time.monotonic() + 1
        errors = "SELECT sum(apply_error_count + sync_error_count) FROM pg_stat_subscription_stats"
        if value(self.target_db, errors):
            raise RuntimeError(f"the subscription failed:\n{self.servers.target.log_path.read_text()[-2000:]}")

    def stop(self) -> None:
        self.target_db.execute(f"ALTER SUBSCRIPTION {self.name} DISABLE")
        workers = f"SELECT count(pid) FROM pg_stat_subscription WHERE subname = '{self.name}'"
        wait_until(lambda: value(self.target_db, workers) == 0)

    def _all_tables_in(self, states: str) -> bool:
        self.require_running()
        return bool(value(self.target_db, f"SELECT bool_and(srsubstate IN ({states})) FROM pg_subscription_rel"))


@contextmanager
def sync(servers: Servers) -> Iterator[Sync]:
    name = servers.new_name()
    with servers.target_database(name) as target_db, Tailrace() as program:
        yield Sync(servers, name, target_db, program)


@contextmanager
def subscription(servers: Servers) -> Iterator[Subscription]:
    name = servers.new_name()
    with servers.target_database(name) as target_db:
        schema = servers.run_tool("pg_dump", "--schema-only", "--no-publications", servers.source.url())
        servers.run_tool("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", servers.target.url(name), stdin=schema)
        yield Subscription(servers, name, target_db)
        target_db.execute(f"DROP SUBSCRIPTION {name}")


REPLICATORS: dict[str, Callable[[Servers], AbstractContextManager[Replicator]]] = {
    "tailrace": sync,
    "subscription": subscription,
}


def create_markers(servers: Servers) -> None:
    servers.source_db.execute("CREATE TABLE markers (id integer PRIMARY KEY)")


def write_marker(servers: Servers) -> int:
    return int(value(servers.source_db, "INSERT INTO markers SELECT count(*) FROM markers RETURNING id"))
