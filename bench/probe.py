"""Measures commit-to-visible latency from outside, with one connection to each database.

Polling for every transaction would take a core from what is being measured, so only probes are timed, and the
target is polled only while one is on its way. Probes are written on a schedule of their own: waiting for each before
writing the next would let a stall spoil one sample where it should spoil many.
"""

import random
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

import psycopg

from bench import rows

PROBES_PER_SECOND = 100

_SHORTEST_PAUSE_SECONDS = 50e-6
_DEADLINE_SECONDS = 60

# A probe's id and the moment that its commit returned, or None after the last.
type _Committed = SimpleQueue[tuple[int, float] | None]


def latencies(source: psycopg.Connection, target: psycopg.Connection, numbers: Iterable[int]) -> list[float]:
    """Seconds from each probe's commit returning to a query at the target returning it. `numbers` name the probes."""
    committed: _Committed = SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(_write, source, numbers, committed)
        samples = _observe(target, committed)
        writing.result()
    return samples


def _write(source: psycopg.Connection, numbers: Iterable[int], committed: _Committed) -> None:
    """Ids count down from -1, clear of the other writers'."""
    statement = rows.insert_from("items", "int8({})").replace("%", "%%").format("%s")
    try:
        due = time.perf_counter()
        for number in numbers:
            due += random.expovariate(PROBES_PER_SECOND)
            time.sleep(max(0, due - time.perf_counter()))
            source.execute(statement, [-number], prepare=True)
            committed.put((-number, time.perf_counter()))
    finally:
        committed.put(None)


def _observe(target: psycopg.Connection, committed: _Committed) -> list[float]:
    samples = []
    # Planned while the table is still small, the query would otherwise scan it for ever after.
    target.execute("SET enable_seqscan = off")
    cursor = target.cursor()
    while probe := committed.get():
        key, commit_time = probe
        while not cursor.execute("SELECT true FROM items WHERE id = %s", [key], prepare=True).fetchone():
            waited = time.perf_counter() - commit_time
            if waited > _DEADLINE_SECONDS:
                raise RuntimeError(f"a row did not reach the target in {_DEADLINE_SECONDS} seconds")
            time.sleep(max(_SHORTEST_PAUSE_SECONDS, waited / 20))
        samples.append(time.perf_counter() - commit_time)
    return samples
