"""The ratios that the project has set itself, each beside its first aim and its goal."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bench.report import Comparison, Goal, markdown


@dataclass(frozen=True)
class Headline:
    work: str
    against: str
    unit: str
    ours: float
    theirs: float
    first: Goal
    goal: Goal

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    @property
    def advantage(self) -> float:
        """Above 1 where tailrace is ahead, whether the figure is a rate or a cost."""
        return self.ratio if self.first.at_least else 1 / self.ratio

    @property
    def outcome(self) -> str:
        factor = max(self.advantage, 1 / self.advantage)
        return f"{factor:,.{2 if factor < 10 else 0}f}× {'better' if self.advantage >= 1 else 'worse'}"

    def meets(self, aim: Goal) -> bool:
        return aim.met(self.ours, self.theirs)

    def verdict(self, aim: Goal) -> str:
        return aim.verdict(self.ours, self.theirs, self.unit)


def among(comparisons: Iterable[Comparison]) -> list[Headline]:
    return [
        Headline(each.work, peer.name, each.unit, each.ours.figure, peer.figure, each.goal, each.final_goal)
        for each in comparisons
        if each.goal and each.final_goal and (peer := each.best_peer)
    ]


def table(headlines: Sequence[Headline], failed: Sequence[str]) -> str:
    rows = [
        (
            each.work,
            each.unit,
            each.against,
            f"{each.ratio:,.2f}×",
            each.outcome,
            each.verdict(each.first),
            each.verdict(each.goal),
        )
        for each in headlines
    ]
    rows += [(name, "", "", "FAILED", "", "", "") for name in failed]
    return markdown([("work", "in", "against", "ratio", "which is", "first", "goal"), *rows])
