"""The `copy` benchmark: from an empty database to a full table with its key."""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial

from bench import rows
from bench.meter import Meter, Usage
from bench.options import Options
from bench.replicators import REPLICATORS
from bench.report import Comparison, Goal, Side, progress
from bench.servers import Contents, Servers, contents, fresh_servers, require_equal


def run(options: Options) -> Iterator[Comparison]:
    count = options.scaled(2_000_000)
    sides: dict[str, Callable[[Servers], tuple[Usage, Contents]]] = {
        **{side: partial(_replicate, side) for side in REPLICATORS},
        "pg_dump | psql": _dump_and_restore,
    }
    usages: dict[str, list[Usage]] = {side: [] for side in sides}
    with fresh_servers() as servers:
        progress("copy: preparing")
        servers.source_db.execute(rows.create_table("items"))
        servers.source_db.execute(rows.insert("items", 1, count))
        servers.publish()
        expected = contents(servers.source_db)
        # Untimed: whoever fills the target first makes its WAL files, which later runs only reuse.
        _dump_and_restore(servers)
        for side in options.turns(sides):
            usage, copy = sides[side](servers)
            require_equal(side, copy, expected)
            progress(f"copy: {side} took {usage.seconds:.2f} s")
            usages[side].append(usage)
    ours, *peers = (Side(side, [count / usage.seconds / 1000 for usage in runs], runs) for side, runs in usages.items())
    yield Comparison(f"copy: {count:,} rows", "k rows/s", ours, peers, Goal(at_least=1), Goal(at_least=2))


def _replicate(side: str, servers: Servers) -> tuple[Usage, Contents]:
    with REPLICATORS[side](servers) as replicator:
        return replicator.copy(Meter(servers)), contents(replicator.target_db)


def _dump_and_restore(servers: Servers) -> tuple[Usage, Contents]:
    name = servers.new_name()
    dump_command = servers.tool("pg_dump", "--no-publications", servers.source.url())
    restore_command = servers.tool("psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", servers.target.url(name))
    with servers.target_database(name) as target_db:
        meter = Meter(servers)
        with (
            subprocess.Popen(dump_command, stdout=subprocess.PIPE) as dump,
            subprocess.Popen(restore_command, stdin=dump.stdout, stdout=subprocess.DEVNULL) as restore,
        ):
            meter.track(dump.pid)
            meter.track(restore.pid)
            usage = meter.until(lambda: restore.poll() is not None)
        if dump.returncode != 0 or restore.returncode != 0:
            raise RuntimeError("pg_dump | psql failed")
        return usage, contents(target_db)
