"""Replicates a shop while it trades, then checks the copy."""

import argparse
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg

from tools.demo import compare, shop
from tools.servers.postgres import PASSWORD, PostgresServer
from tools.servers.postgres_install import NEWEST
from tools.servers.tailrace import Tailrace

_CATCH_UP_SECONDS = 120
_BEST_SELLERS = """select name, sum(quantity * l.price) as revenue
  from order_lines l join products p on p.id = l.product_id group by name order by revenue desc limit 3"""


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("--seconds", type=float, default=12, help="how long the shop trades (default 12)")
    seconds = parser.parse_args().seconds

    _step(f"Starting a throw-away Postgres {NEWEST}, with a shop and an empty database")
    with (
        tempfile.TemporaryDirectory(prefix="tailrace-demo-") as folder,
        PostgresServer(NEWEST) as server,
        Tailrace(show_output=True) as tailrace,
    ):
        with server.connect() as admin:
            admin.execute("CREATE DATABASE shop")
            admin.execute("CREATE DATABASE replica")
        with server.connect("shop") as source, server.connect("replica") as target:
            shop.create(source)

            addresses = server.url("shop"), server.url("replica"), f"{folder}/warehouse.duckdb"
            _step(f"Replicating while customers place, pay for and cancel orders for {seconds:g} seconds")
            print("$ tailrace sync", *(address.replace(PASSWORD, "***") for address in addresses), flush=True)
            transactions = _sync_while_trading(tailrace, addresses, source, seconds)

            _step(f"The shop has closed after {transactions:,} transactions, and tailrace has caught up and stopped")
            print("$ tailrace status", flush=True)
            tailrace.print_status()

            _step("Comparing every row")
            equal = compare.report(source, target, shop.TABLES)
            print("$ tailrace verify warehouse", flush=True)
            print(tailrace.run("verify", "warehouse"), end="")

            _step("Asking the DuckDB file for the best sellers")
            print(f"$ tailrace sql --sink warehouse '{_BEST_SELLERS}'", flush=True)
            print(tailrace.run("sql", "--sink", "warehouse", "--format", "table", _BEST_SELLERS), end="")
    _step("The copy is exact. Everything has been cleaned up." if equal else "The copy is WRONG.")
    return 0 if equal else 1


def _sync_while_trading(
    tailrace: Tailrace, addresses: tuple[str, ...], source: psycopg.Connection, seconds: float
) -> int:
    """Prints nothing, since tailrace is drawing its progress."""
    closing = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        trading = pool.submit(shop.trade, source, closing)
        try:
            tailrace.start(*addresses)
            closing_time = time.monotonic() + seconds
            while time.monotonic() < closing_time and not trading.done():
                tailrace.require_running()
                time.sleep(0.1)
        finally:
            closing.set()
    transactions = trading.result()
    _catch_up(tailrace, source)
    tailrace.stop()
    return transactions


def _catch_up(tailrace: Tailrace, source: psycopg.Connection) -> None:
    [(goal,)] = source.execute("SELECT pg_logical_emit_message(true, 'demo', '')::text")
    deadline = time.monotonic() + _CATCH_UP_SECONDS
    while not _has_delivered(tailrace, _lsn(goal)):
        tailrace.require_running()
        if time.monotonic() > deadline:
            raise RuntimeError(f"tailrace did not catch up in {_CATCH_UP_SECONDS} seconds")
        time.sleep(0.25)


def _has_delivered(tailrace: Tailrace, goal: int) -> bool:
    status = tailrace.status()
    if not status["sources"] or not status["sinks"]:
        return False
    [source] = status["sources"]
    return (
        _lsn(source["position"] or "0/0") >= goal
        and all(table["state"] == "streaming" for table in source["tables"])
        and all(sink["lag_entries"] == 0 for sink in status["sinks"])
    )


def _lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def _step(text: str) -> None:
    print(f"\n==> {text}", flush=True)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
