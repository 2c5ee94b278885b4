"""Measures tailrace beside its peers, prints Markdown tables, and draws the headlines."""

import argparse
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from bench import (
    backlog,
    cassandra,
    changes,
    chart,
    cluster,
    debezium,
    first_copy,
    fleet,
    headlines,
    latency,
    machine,
    memory,
    mysql,
    report,
    scale,
    snapshot,
    topics,
    triggers,
    verify,
    warehouse,
)
from bench.loads import LOADS
from bench.options import Options
from bench.servers import SETTINGS
from bench.views import cases as views
from tools.dev.folders import ROOT

_BACKLOG_BENCHMARKS = ("capture", "replicate")
_OTHER_BENCHMARKS = {
    "copy": first_copy.run,
    "latency": latency.run,
    "snapshot": snapshot.run,
    "verify": verify.run,
    "warehouse": warehouse.run,
    "debezium": debezium.run,
    "cassandra": cassandra.run,
    "changes": changes.run,
    "cluster": cluster.run,
    "fleet": fleet.run,
    "memory": memory.run,
    "mysql": mysql.run,
    "scale": scale.run,
    "topics": topics.run,
    "triggers": triggers.run,
    "views": views.run,
}
_NAMES = (*_BACKLOG_BENCHMARKS, *_OTHER_BENCHMARKS)
_HEADLINES = (*_BACKLOG_BENCHMARKS, "copy", "latency", "debezium", "changes", "memory", "topics", "views")

_NOTES = """\
Source, target and the side being measured share the machine. Both servers: {settings}.
The ratio is the first row's median over the best of the others'. Times include starting up.
The subscription works inside the servers, and its memory is its workers' private memory."""


def main() -> None:
    names, options, chart_path = _parse_arguments()
    results: list[report.Comparison] = []
    unfinished = _benchmarks(names)
    try:
        for name, run in list(unfinished.items()):
            try:
                results.extend(run(options))
                del unfinished[name]
            except Exception:
                # One failure must not cost an hour of others. It has a row of its own.
                traceback.print_exc()
    finally:
        results.sort(key=lambda comparison: _NAMES.index(comparison.work.partition(":")[0]))
        if results:
            _print_details(results, names)
        _show_headlines(headlines.among(results), list(unfinished), options, chart_path)
    if unfinished:
        sys.exit(f"bench: failed: {', '.join(unfinished)}")


def _benchmarks(names: Sequence[str]) -> dict[str, Callable[[Options], Iterator[report.Comparison]]]:
    others = {name: run for name, run in _OTHER_BENCHMARKS.items() if name in names}
    works = [name for name in _BACKLOG_BENCHMARKS if name in names]
    return {" and ".join(works): partial(backlog.run, works), **others} if works else dict(others)


def _print_details(results: Sequence[report.Comparison], names: Sequence[str]) -> None:
    print(f"\n{report.table(results)}\n\n{machine.describe()}.")
    if set(names) - {"cassandra", "mysql", "topics", "views"}:
        print(_NOTES.format(settings=", ".join(f"{name}={setting}" for name, setting in SETTINGS.items())))
    if "cassandra" in names:
        print(cassandra.NOTES)
    if "cluster" in names:
        print(cluster.NOTES)
    if "mysql" in names:
        print(mysql.NOTES)
    if "topics" in names:
        print(topics.notes())
    if "views" in names:
        print(views.NOTES)


def _show_headlines(found: Sequence[headlines.Headline], failed: Sequence[str], options: Options, path: Path) -> None:
    if found or failed:
        print(f"\n{headlines.table(found, failed)}")
    if not found:
        return
    runs = f"Medians of {options.runs} runs (memory: one)" if options.runs > 1 else "One run"
    notes = [f"{runs}, at {options.scale:g}× the full size, each against its best peer.", f"{machine.describe()}."]
    path.write_text(chart.draw(found, notes + [f"Failed: {name}." for name in failed]), encoding="utf-8")
    report.progress(f"the chart is in {path}")


def _parse_arguments() -> tuple[Sequence[str], Options, Path]:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"all, or of {', '.join(_NAMES)} (default: {', '.join(_HEADLINES)})"
    )
    parser.add_argument(
        "--chart", type=Path, default=ROOT / "build" / "bench.svg", metavar="FILE", help="default: build/bench.svg"
    )
    parser.add_argument("--runs", type=int, default=3, help="runs of each side (default 3; memory and scale run once)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the sizes; try 0.1 for a quick look")
    parser.add_argument(
        "--load",
        choices=LOADS,
        action="append",
        help="for capture, replicate, warehouse, debezium, cluster and mysql (default: all)",
    )
    parser.add_argument(
        "--case", choices=views.CASES, action="append", help="for views (default: all, or with no NAME the join)"
    )
    parser.add_argument("--side", choices=views.SIDES, help="for views: run only this side")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="for views: leave each case's data here, with its backlog unread"
    )
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in (*_NAMES, "all"):
            parser.error(f"there is no benchmark named '{name}'; choose from {', '.join(_NAMES)}")
    if arguments.runs < 1 or arguments.scale <= 0:
        parser.error("--runs and --scale must be positive")
    if arguments.keep and arguments.keep.exists() and (arguments.keep.is_file() or any(arguments.keep.iterdir())):
        parser.error("--keep needs a new or empty folder")
    if not arguments.chart.parent.is_dir() or arguments.chart.is_dir():
        parser.error("--chart needs a file in a folder that exists")
    names = _NAMES if "all" in arguments.names else arguments.names or _HEADLINES
    options = Options(
        runs=arguments.runs,
        scale=arguments.scale,
        loads=tuple(arguments.load or LOADS),
        cases=tuple(arguments.case or (views.CASES if arguments.names else ["join"])),
        sides=(arguments.side,) if arguments.side else tuple(views.SIDES),
        keep=arguments.keep,
    )
    return names, options, arguments.chart


if __name__ == "__main__":
    try:
        main()
    except RuntimeError as error:
        sys.exit(f"bench: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
