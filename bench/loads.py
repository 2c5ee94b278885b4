"""The backlogs that capture and replication are timed on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from bench import rows
from bench.options import Options
from bench.servers import Servers


class Load(ABC):
    title: str
    changes: int

    @abstractmethod
    def create(self, servers: Servers) -> None:
        """Makes the tables, with the rows that they hold before the backlog."""

    @abstractmethod
    def write(self, servers: Servers) -> None:
        """Makes exactly `changes` row changes."""


class Inserts(Load):
    def __init__(self, options: Options) -> None:
        self.changes = options.scaled(1_000_000)
        self.title = f"{self.changes:,} inserts"

    def create(self, servers: Servers) -> None:
        servers.source_db.execute(rows.create_table("items"))

    def write(self, servers: Servers) -> None:
        for first, last in _transactions(self.changes):
            servers.source_db.execute(rows.insert("items", first, last))


class Updates(Load):
    """Each row changes once, so reducing changes to their net effect saves nothing."""

    def __init__(self, options: Options) -> None:
        self.changes = options.scaled(500_000)
        self.title = f"{self.changes:,} updates"

    def create(self, servers: Servers) -> None:
        servers.source_db.execute(rows.create_table("items"))
        servers.source_db.execute(rows.insert("items", 1, self.changes))

    def write(self, servers: Servers) -> None:
        for first, last in _transactions(self.changes):
            servers.source_db.execute(rows.update("items", first, last))


class Pgbench(Load):
    """pgbench's TPC-B-like transaction: three updates and an insert."""

    _CLIENTS = 4

    def __init__(self, options: Options) -> None:
        self._branches = options.scaled(5)
        self._transactions_each = options.scaled(100_000 // self._CLIENTS)
        self.changes = 4 * self._CLIENTS * self._transactions_each
        self.title = f"pgbench, {self.changes:,} changes"

    def create(self, servers: Servers) -> None:
        servers.run_tool("pgbench", "--initialize", f"--scale={self._branches}", servers.source.url())
        servers.source_db.execute("ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY")

    def write(self, servers: Servers) -> None:
        servers.run_tool(
            "pgbench",
            "--no-vacuum",
            "--protocol=prepared",
            f"--client={self._CLIENTS}",
            f"--transactions={self._transactions_each}",
            # Writing the backlog is not timed, so it need not wait for the disk.
            servers.source.url() + "?options=-csynchronous_commit%3Doff",
        )


LOADS: dict[str, Callable[[Options], Load]] = {"inserts": Inserts, "updates": Updates, "pgbench": Pgbench}


def _transactions(count: int) -> Iterator[tuple[int, int]]:
    for first in range(1, count + 1, rows.TRANSACTION_ROWS):
        yield first, min(first + rows.TRANSACTION_ROWS - 1, count)
