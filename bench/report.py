"""Results, and the Markdown table that shows them."""

import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from bench.meter import Usage

MIB = 1 << 20

_HEADINGS = ("work", "side", "median", "range", "program CPU s", "servers' CPU s", "peak MiB", "ratio", "target")


@dataclass(frozen=True)
class Side:
    name: str
    figures: list[float]  # One for each run, in the comparison's unit.
    usages: list[Usage]

    @property
    def figure(self) -> float:
        return median(self.figures)


@dataclass(frozen=True)
class Goal:
    """Bounds on the ratio of our figure to a peer's, and on our figure itself."""

    at_least: float = 0
    at_most: float = math.inf
    figure_under: float = math.inf

    def describe(self, unit: str) -> str:
        if not self.at_least and math.isinf(self.at_most):
            return f"< {self.figure_under:g} {unit}"
        ratio = f"≥ {self.at_least:g}×" if self.at_least else f"≤ {self.at_most:g}×"
        return ratio if math.isinf(self.figure_under) else f"{ratio} and < {self.figure_under:g} {unit}"

    def met(self, ours: float, theirs: float) -> bool:
        return self.at_least <= ours / theirs <= self.at_most and ours < self.figure_under

    def verdict(self, ours: float, theirs: float, unit: str) -> str:
        return f"{self.describe(unit)}: {'met' if self.met(ours, theirs) else 'MISSED'}"


@dataclass(frozen=True)
class Comparison:
    work: str
    unit: str
    ours: Side
    peers: list[Side]
    goal: Goal | None
    final_goal: Goal | None = None  # Makes it a headline, of which `goal` is the first aim.

    @property
    def best_peer(self) -> Side | None:
        best = max if self.goal and self.goal.at_least else min
        return best(self.peers, key=lambda peer: peer.figure, default=None)


def table(comparisons: Iterable[Comparison]) -> str:
    return markdown([_HEADINGS, *(row for comparison in comparisons for row in _rows(comparison))])


def markdown(lines: Iterable[Iterable[str]]) -> str:
    cells = [[cell.replace("|", "\\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)


def _rows(comparison: Comparison) -> Iterator[tuple[str, ...]]:
    """Our row has the ratio to the best peer, which is the one that the target is about."""
    ours, goal = comparison.ours, comparison.goal
    best = comparison.best_peer.figure if comparison.best_peer else 1
    verdict = goal.verdict(ours.figure, best, comparison.unit) if goal else ""
    yield (
        comparison.work,
        *_cells(ours, comparison.unit),
        f"{ours.figure / best:.2f}×" if comparison.peers else "",
        verdict,
    )
    for peer in comparison.peers:
        yield ("", *_cells(peer, comparison.unit), "", "")


def _cells(side: Side, unit: str) -> tuple[str, ...]:
    spread = f"{_number(min(side.figures))}-{_number(max(side.figures))}" if len(side.figures) > 1 else "one run"
    return (
        side.name,
        f"{_number(side.figure)} {unit}",
        spread,
        f"{median(usage.program_cpu_seconds for usage in side.usages):.1f}",
        f"{median(usage.server_cpu_seconds for usage in side.usages):.1f}",
        f"{median(usage.peak_bytes for usage in side.usages) / MIB:.0f}",
    )


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def progress(message: str) -> None:
    print(f"bench: {message}", file=sys.stderr, flush=True)
