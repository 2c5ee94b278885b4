"""The `topics` benchmark: publish and filtered replay from Python, beside Jammi."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.meter import Usage
from bench.options import Options
from bench.report import Comparison, Goal, Side, progress
from tools.dev.folders import cache_dir

_JAMMI_VERSION = "0.54.0"
_SIDES = {"tailrace": "tailrace, synced", "jammi": f"Jammi {_JAMMI_VERSION}, not synced"}
_BATCHES = {1: 10_000, 10_000: 10}  # By rows in each.
_STAGES = ("publish", "filtered replay")


def run(options: Options) -> Iterator[Comparison]:
    python = _python_with_jammi()
    for rows, count in _BATCHES.items():
        batches = options.scaled(count)
        runs: dict[str, list[dict[str, Usage]]] = {side: [] for side in _SIDES}
        for side in options.turns(_SIDES):
            progress(f"topics: {side}, {batches:,} batches of {rows:,}")
            runs[side].append(_run_side(python, side, rows, batches))
        for stage in (*_STAGES, "both"):
            ours, theirs = (
                _side(_SIDES[side], [each[stage] for each in runs[side]], rows * batches) for side in _SIDES
            )
            goals = Goal(at_least=5), Goal(at_least=50) if stage in _STAGES else None
            yield Comparison(f"topics: {rows:,}-row batches, {stage}", "rows/s", ours, [theirs], *goals)


def notes() -> str:
    return (
        "Topics: tailrace calls fdatasync before each publish returns, so an acknowledged batch survives a power cut.\n"
        "Jammi writes to SQLite's WAL and syncs only at checkpoints: its batches survive a crash of the process, but\n"
        f"the latest can be lost with the power. A write and fdatasync alone take {_sync_seconds() * 1e6:.0f} µs here."
    )


def _side(name: str, usages: list[Usage], rows: int) -> Side:
    return Side(name, [rows / usage.seconds for usage in usages], usages)


def _run_side(python: Path, side: str, rows: int, batches: int) -> dict[str, Usage]:
    command = [str(python), "-m", "bench.topic_side", side, str(rows), str(batches)]
    # Unlike the wheel's, a checkout's module needs the toolchain's C++ library, and pyarrow would load the system's.
    env = {**os.environ, "LD_PRELOAD": str(Path(sys.prefix) / "lib" / "libstdc++.so.6")}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{side} failed:\n{done.stderr}")
    measured = json.loads(done.stdout)

    def usage(*stages: str) -> Usage:
        seconds, cpu_seconds = (sum(measured[stage][key] for stage in stages) for key in ("seconds", "cpu_seconds"))
        return Usage(seconds, cpu_seconds, 0, measured[stages[-1]]["peak_bytes"])

    return {**{stage: usage(stage) for stage in _STAGES}, "both": usage(*_STAGES)}


def _python_with_jammi() -> Path:
    """Both sides run in it, with the same pyarrow."""
    folder = cache_dir() / f"jammi-{_JAMMI_VERSION}-{Path(sys.prefix).name}"
    python, whole = folder / "bin" / "python", folder / ".complete"
    if not whole.exists():
        progress("installing Jammi (first use only)")
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        # pip would report, as an error, what the tests' clients on PYTHONPATH lack.
        install = [str(python), "-m", "pip", "install", "-q", "--no-warn-conflicts"]
        subprocess.run([*install, f"jammi-ai[embedded]=={_JAMMI_VERSION}"], check=True)
        whole.touch()
    return python


def _sync_seconds() -> float:
    """The least that a durable publish can take."""
    samples = []
    with tempfile.TemporaryFile(buffering=0) as file:
        file.write(bytes(1 << 20))
        os.fsync(file.fileno())
        for position in range(0, 1 << 20, 512):
            start = time.perf_counter()
            os.pwrite(file.fileno(), b"x" * 512, position)
            os.fdatasync(file.fileno())
            samples.append(time.perf_counter() - start)
    return median(samples)
