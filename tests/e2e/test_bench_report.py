"""The benchmarks' summary and chart tell a loss from a win, for rates and for costs."""

from xml.etree import ElementTree

from bench import chart, headlines
from bench.report import Comparison, Goal, Side

RATE = Goal(at_least=1.3), Goal(at_least=3)
COST = Goal(at_most=3), Goal(at_most=1.5, figure_under=256)


def compared(work, ours, peers, goals):
    sides = [Side(f"peer of {figure}", [figure], []) for figure in peers]
    return Comparison(work, "units", Side("tailrace", [ours], []), sides, *goals)


FOUND = headlines.among(
    [
        compared("slow <&>", 80, [50, 100], RATE),
        compared("fast", 400, [100], RATE),
        compared("late", 2, [1, 4], COST),
        compared("large", 300, [600], COST),
        compared("an aside", 1, [1], [Goal(at_least=1)]),
    ]
)


def test_each_ratio_is_against_the_best_peer_and_beside_both_aims():
    lines = headlines.table(FOUND, ["debezium"]).splitlines()[2:]
    assert [[cell.strip() for cell in line.split("|")[3:-1]] for line in lines] == [
        ["peer of 100", "0.80×", "1.25× worse", "≥ 1.3×: MISSED", "≥ 3×: MISSED"],
        ["peer of 100", "4.00×", "4.00× better", "≥ 1.3×: met", "≥ 3×: met"],
        ["peer of 1", "2.00×", "2.00× worse", "≤ 3×: met", "≤ 1.5× and < 256 units: MISSED"],
        ["peer of 600", "0.50×", "2.00× better", "≤ 3×: met", "≤ 1.5× and < 256 units: MISSED"],
        ["", "FAILED", "", "", ""],
    ]


def test_a_loss_is_drawn_to_the_left_at_the_scale_of_a_win():
    drawn = ElementTree.fromstring(chart.draw(FOUND, ["a note"]))
    bars = [(float(bar.get("x")), float(bar.get("width"))) for bar in drawn.findall("{*}rect")[1:]]
    (slow, _), (parity, _), (late, twice_worse), (large, twice_better) = bars
    assert late < slow < parity == large
    assert abs(twice_worse - twice_better) < 0.3
    assert {"slow <&>", "1.25× worse", "missed", "first met", "goal met", "a note"} <= set(drawn.itertext())
