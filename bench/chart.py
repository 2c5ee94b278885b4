"""Draws the headlines as SVG: a bar for each from parity, to the right for a win and to the left for a loss."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from bench.headlines import Headline
from bench.report import Goal

_WIDTH = 980
_PLOT_LEFT, _PLOT_RIGHT = 400, 790
_TOP = 64
_ROW = 34
_INK, _MUTED, _RULE = "#1f2328", "#59636e", "#d1d9e0"
_COLOURS = {"missed": "#c4432b", "first met": "#2f6fb5", "goal met": "#1a7f4b"}
_TICKS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000)


def draw(headlines: Sequence[Headline], notes: Sequence[str]) -> str:
    logs = [math.log(value) for each in headlines for value in (1, each.advantage, *map(_aim, (each.first, each.goal)))]
    least, most = min(logs) - 0.3, max(logs) + 0.3

    def place(advantage: float) -> float:
        return round(_PLOT_LEFT + (math.log(advantage) - least) / (most - least) * (_PLOT_RIGHT - _PLOT_LEFT), 1)

    bottom = _TOP + _ROW * len(headlines)
    height = bottom + 16 + 16 * len(notes)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}" role="img"'
        ' font-family="sans-serif" font-size="13">',
        "<title>tailrace beside its peers</title>",
        # Its own background, so that it can be read on a dark page.
        f'<rect width="{_WIDTH}" height="{height}" rx="6" fill="#fff"/>',
        _text(16, 28, "tailrace beside its peers", 'font-size="17" font-weight="bold"'),
        _text(_PLOT_LEFT, 28, "Times better, on a log scale.  ○ first aim  ● goal", colour=_MUTED),
    ]
    for tick in _TICKS:
        if least <= math.log(tick) <= most:
            x = place(tick)
            parts.append(f'<path d="M{x} {_TOP - 4}V{bottom}" stroke="{_INK if tick == 1 else _RULE}"/>')
            parts.append(_text(x, _TOP - 10, f"{tick:g}×", 'text-anchor="middle" font-size="11"', _MUTED))
    for number, each in enumerate(headlines):
        places = [place(value) for value in (1, each.advantage, _aim(each.first), _aim(each.goal))]
        parts += _row(each, _TOP + _ROW * number + _ROW // 2, *places)
    parts += [_text(16, bottom + 20 + 16 * line, note, 'font-size="11"', _MUTED) for line, note in enumerate(notes)]
    return "\n".join([*parts, "</svg>\n"])


def _row(headline: Headline, y: int, parity: float, reached: float, first: float, goal: float) -> Iterator[str]:
    verdict = (
        "goal met" if headline.meets(headline.goal) else "first met" if headline.meets(headline.first) else "missed"
    )
    colour = _COLOURS[verdict]
    yield _text(16, y - 2, headline.work)
    yield _text(16, y + 12, f"{headline.unit}, against {headline.against}", 'font-size="11"', _MUTED)
    width = max(1, round(abs(reached - parity), 1))
    yield f'<rect x="{min(parity, reached)}" y="{y - 8}" width="{width}" height="16" fill="{colour}"/>'
    yield f'<circle cx="{goal}" cy="{y}" r="4" fill="{_INK}" stroke="#fff"/>'
    yield f'<circle cx="{first}" cy="{y}" r="3" fill="#fff" stroke="{_INK}"/>'
    yield _text(_PLOT_RIGHT + 8, y + 4, headline.outcome)
    yield _text(_WIDTH - 16, y + 4, verdict, 'text-anchor="end"', colour)


def _aim(goal: Goal) -> float:
    return goal.at_least or 1 / goal.at_most


def _text(x: float, y: float, text: str, attributes: str = "", colour: str = _INK) -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" {attributes}>{escape(text)}</text>'
