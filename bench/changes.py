"""The `changes` benchmark: one answer from logs of two sizes, on the disk and on S3, and from an index in Postgres."""

import csv
import os
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from bench import processes, rows
from bench.counting_relay import CountingRelay
from bench.meter import Meter, Usage
from bench.options import Options
from bench.report import MIB, Comparison, Goal, Side, progress
from bench.servers import Servers, fresh_servers, value
from tools.servers.s3 import CREDENTIALS, S3Server
from tools.servers.tailrace import Tailrace

_GROWTH = 10
_RUNS_PER_RUN = 3  # An answer takes a moment, and the logs minutes.
_INDEX = "CREATE INDEX by_time ON items (updated_at)"
_NO_USAGE = Usage(0, 0, 0, 0)
_TOUCH = "UPDATE items SET quantity = quantity + 1, updated_at = now() WHERE id % {} = {}"


@dataclass(frozen=True)
class _Run:
    usage: Usage
    bytes_read: int
    requests: int = 0


def run(options: Options) -> Iterator[Comparison]:
    count = options.scaled(5_000_000)
    os.environ.update(CREDENTIALS)
    with fresh_servers() as servers, S3Server() as s3, ExitStack() as stack:
        logs = {name: stack.enter_context(Tailrace()) for name in ("large", "small", "keys")}
        windows = _write_logs(servers, logs, count)
        yield _sizes(logs, count)
        expected = {title: _measure(_from_postgres(servers, since))[1] for title, since in windows.items()}
        local = {name: logs[name].command("changes") for name in ("large", "small")}
        for title, since in windows.items():
            yield from _compare(f"{title}, on the disk", local, since, expected[title], options)
        yield from _index_in_postgres(servers, windows, options)

        progress("changes: archiving")
        buckets = {name: s3.new_bucket() for name in local}
        for name, bucket in buckets.items():
            _sync(servers, logs[name], name, "--archive", s3.address(bucket), "--once")
        empty = stack.enter_context(Tailrace()).command("changes")
        remote = {name: [*empty, "--archive", s3.address(bucket)] for name, bucket in buckets.items()}
        for title, since in windows.items():
            yield from _compare(f"{title}, on S3", remote, since, expected[title], options, s3)
        yield from _cost_of_index(servers, count, options)


def _sync(servers: Servers, log: Tailrace, name: str, *flags: str) -> None:
    own = ["--keys-only"] if name == "keys" else []
    log.start(servers.source.url(), "--name", name, "--retain-size", "1TiB", *own, *flags)
    if "--once" in flags:
        log.wait()


def _write_logs(servers: Servers, logs: Mapping[str, Tailrace], count: int) -> dict[str, str]:
    """The large log has ten fillings of the table, and the others the last. Returns where each window starts."""
    database = servers.source_db
    database.execute(rows.create_table("items"))
    database.execute("ALTER TABLE items ADD updated_at timestamptz DEFAULT now()")
    for filling in range(_GROWTH):
        progress(f"changes: writing {count:,} changes, {filling + 1} of {_GROWTH}")
        database.execute("TRUNCATE items")
        for name in {0: ["large"], _GROWTH - 1: ["small", "keys"]}.get(filling, []):
            _sync(servers, logs[name], name, "--once")
        if filling == 0:
            _sync(servers, logs["large"], "large")
        for first in range(1, count + 1, rows.TRANSACTION_ROWS):
            database.execute(rows.insert("items", first, min(first + rows.TRANSACTION_ROWS - 1, count)))
    logs["large"].stop()
    # Every query reads the segment that is not sealed, whose size is chance. This gives both logs the same one.
    for name, log in logs.items():
        _sync(servers, log, name, "--once")
        log.run("compact", name, "--before", "1970-01-02")
    windows = {}
    for every, remainder in ((50, 0), (5000, 1)):
        since = value(database, "SELECT clock_timestamp()::text")
        database.execute(_TOUCH.format(every, remainder))
        windows[every] = since
    for name, log in logs.items():
        _sync(servers, log, name, "--once")
    return {f"{len(_measure(_from_postgres(servers, since))[1]):,} keys": since for since in windows.values()}


def _sizes(logs: Mapping[str, Tailrace], count: int) -> Comparison:
    def side(title: str, name: str, pattern: str) -> Side:
        size = sum(path.stat().st_size for path in logs[name].data_dir.glob(f"sources/*/log/{pattern}"))
        return Side(title, [size / (count + count // 50 + count // 5000)], [_NO_USAGE])

    others = [side("of which summaries", "small", "*.summary"), side("keys only", "keys", "*.s*")]
    return Comparison("changes: the log's size", "bytes/change", side("whole rows", "small", "*.s*"), others, None)


def _from_postgres(servers: Servers, since: str) -> list[str]:
    copy = f"COPY (SELECT * FROM items WHERE updated_at >= '{since}') TO STDOUT (FORMAT csv, HEADER)"
    return servers.tool("psql", "--no-psqlrc", "--command", copy, servers.source.url())


def _measure(command: Sequence[str], *, watches_memory: bool = False) -> tuple[_Run, set[tuple[str, ...]]]:
    """Runs a command that prints CSV, and returns its rows too."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        peak = 0
        while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT | (os.WNOHANG if watches_memory else 0)):
            peak = max(peak, processes.memory_bytes(process.pid, "VmHWM"))
        usage = Usage(time.perf_counter() - start, processes.cpu_seconds(process.pid), 0, peak)
        bytes_read = int(Path(f"/proc/{process.pid}/io").read_text().split()[1])
        if process.wait() != 0:
            raise RuntimeError(f"{command[0]} failed")
        output.seek(0)
        found = {(row["id"], row["quantity"], row["price"], row["note"]) for row in csv.DictReader(output)}
    return _Run(usage, bytes_read), set(found)


def _compare(
    title: str,
    commands: Mapping[str, list[str]],
    since: str,
    expected: set[tuple[str, ...]],
    options: Options,
    s3: S3Server | None = None,
) -> Iterator[Comparison]:
    asked = {name: [*command, "items", "--since", since, "--format", "csv"] for name, command in commands.items()}
    counted = {name: _count(command, s3) for name, command in asked.items()}
    usages: dict[str, list[Usage]] = defaultdict(list)
    for name in replace(options, runs=options.runs * _RUNS_PER_RUN).turns(asked):
        result, found = _measure(asked[name])
        if found != expected:
            raise RuntimeError(f"the {name} log gave {len(found)} rows for {title}, which are not the source's")
        usages[name].append(replace(result.usage, peak_bytes=counted[name].usage.peak_bytes))

    def comparison(
        unit: str, figures: Mapping[str, list[float]], goal: Goal | None = None, final_goal: Goal | None = None
    ) -> Comparison:
        large, small = (Side(f"the {name} log", figures[name], usages[name]) for name in ("large", "small"))
        return Comparison(f"changes: {title}", unit, large, [small], goal, final_goal)

    times = {name: [each.seconds * 1000 for each in usages[name]] for name in asked}
    yield comparison("ms", times, Goal(at_most=1.5), Goal(at_most=1.1))
    yield comparison("MiB read", {name: [each.bytes_read / MIB] for name, each in counted.items()})
    if s3:
        yield comparison("requests", {name: [each.requests] for name, each in counted.items()})


def _count(command: list[str], s3: S3Server | None) -> _Run:
    """In a run of its own, since watching slows it."""
    if not s3:
        return _measure(command, watches_memory=True)[0]
    with CountingRelay(s3.port) as relay:
        result, _ = _measure([word.replace(s3.url, relay.url) for word in command], watches_memory=True)
        return _Run(result.usage, relay.bytes_received, relay.requests)


def _index_in_postgres(servers: Servers, windows: Mapping[str, str], options: Options) -> Iterator[Comparison]:
    def side(name: str, since: str) -> Side:
        servers.source_db.execute("VACUUM (ANALYZE) items")
        usages = [_measure(_from_postgres(servers, since))[0].usage for _ in range(options.runs * _RUNS_PER_RUN)]
        return Side(name, [usage.seconds * 1000 for usage in usages], usages)

    without = {title: side("with no index", since) for title, since in windows.items()}
    servers.source_db.execute(_INDEX)
    for title, since in windows.items():
        yield Comparison(f"changes: {title}, from Postgres", "ms", side("with an index", since), [without[title]], None)
    servers.source_db.execute("DROP INDEX by_time")


def _cost_of_index(servers: Servers, count: int, options: Options) -> Iterator[Comparison]:
    """On a table of its own, whose rows all differ in their times, and whose pages have room for updates."""
    database = servers.source_db
    database.execute("DROP TABLE items")
    database.execute(rows.create_table("items") + " WITH (fillfactor = 90)")
    database.execute("ALTER TABLE items ADD updated_at timestamptz DEFAULT clock_timestamp()")
    database.execute(rows.insert("items", 1, count))
    touch = "UPDATE items SET quantity = quantity + 1, updated_at = clock_timestamp() WHERE id = ANY(%s)"
    usages: dict[bool, list[Usage]] = defaultdict(list)
    sizes = {}
    for number, has_index in enumerate(options.turns((True, False))):
        if has_index:
            database.execute(_INDEX)
            sizes = {name: value(database, f"SELECT pg_relation_size('{name}')") for name in ("by_time", "items")}
        database.execute("VACUUM (ANALYZE) items")
        meter = Meter(servers)
        database.execute(touch, [list(range(number + 1, count, 50))])
        usages[has_index].append(meter.until(lambda: True))
        database.execute("DROP INDEX IF EXISTS by_time")
    indexed, plain = (
        Side(name, [usage.seconds * 1000 for usage in usages[has_index]], usages[has_index])
        for name, has_index in (("with the index", True), ("without", False))
    )
    yield Comparison("changes: updating 2% of the rows in Postgres", "ms", indexed, [plain], None)
    index, table = (Side(name, [size / count], [_NO_USAGE]) for name, size in sizes.items())
    yield Comparison("changes: the index's size in Postgres", "bytes/row", index, [table], None)
