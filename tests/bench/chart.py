"""Draws each peer's time over Formic's as a bar on a logarithmic scale, with a mark at its target."""

import math
from collections.abc import Iterable, Iterator
from html import escape

from results import Figure, Ratio

WIDTH, LEFT, RIGHT, TOP, BOTTOM = 820, 330, 60, 52, 28
ROW_HEIGHT, GROUP_GAP = 19, 9
TICKS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
AHEAD, BEHIND, INK, GRID = "#2a78b5", "#d9731a", "#222", "#ddd"
STYLE = f'font-family="sans-serif" font-size="13" fill="{INK}"'


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(left: float, right: float, top: float, height: float, colour: str) -> str:
    return f'<rect x="{left:.1f}" y="{top:.0f}" width="{right - left:.1f}" height="{height:.0f}" fill="{colour}"/>'


class Axis:
    def __init__(self, values: list[float]) -> None:
        self.low = max((tick for tick in TICKS if tick < min(1, *values)), default=min(values))
        self.high = min((tick for tick in TICKS if tick > max(1, *values)), default=max(values))

    def x(self, value: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(value / self.low, self.high / self.low)

    def grid(self, bottom: float) -> Iterator[str]:
        for tick in (tick for tick in TICKS if self.low <= tick <= self.high):
            x = self.x(tick)
            yield box(x - 0.5, x + 0.5, TOP - 6, bottom - TOP + 6, INK if tick == 1 else GRID)
            yield text(x, bottom + 16, f"{tick:g}×", "middle")

    def bar(self, ratio: Ratio, top: float) -> Iterator[str]:
        left, right = sorted((self.x(1), self.x(ratio.value)))
        yield text(LEFT - 8, top + 13, ratio.peer, "end")
        yield box(left, right, top + 3, ROW_HEIGHT - 6, AHEAD if ratio.value >= 1 else BEHIND)
        mark = self.x(ratio.goal or 1)
        if ratio.goal:
            yield box(mark - 1.5, mark + 1.5, top + 1, ROW_HEIGHT - 2, INK)
        yield text(max(right, mark) + 6, top + 13, f"{ratio.value:.{2 if ratio.value < 1 else 1}f}×")


def draw(figures: Iterable[Figure]) -> str | None:
    """An SVG; none if no figure is a ratio to a peer."""
    groups: dict[str, list[Ratio]] = {}
    for figure in figures:
        if figure.ratio:
            groups.setdefault(figure.work, []).append(figure.ratio)
    if not groups:
        return None
    axis = Axis(
        [value for group in groups.values() for ratio in group for value in (ratio.value, ratio.goal or 1)]
    )
    shapes, top = [], TOP
    for work, ratios in groups.items():
        shapes.append(text(12, top + 13, work))
        for ratio in ratios:
            shapes += axis.bar(ratio, top)
            top += ROW_HEIGHT
        top += GROUP_GAP
    height = top + BOTTOM
    title = "Each peer's time over Formic's. Right of 1×, Formic is faster. A black mark is the target."
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" {STYLE}>',
            box(0, WIDTH, 0, height, "#fff"),
            text(12, 24, title),
            *axis.grid(top),
            *shapes,
            "</svg>\n",
        ]
    )
