"""Charts as inline SVG, which stays sharp on paper and needs no plotting library on the board."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from edge_clad.printable.html import tag

# From Okabe and Ito's palette, whose colours stay apart for colour-blind readers.
_COLOURS = ("#0072b2", "#d55e00", "#e69f00", "#555555", "#009e73", "#cc79a7")
_WIDTH, _HEIGHT = 720, 230
_LEFT, _RIGHT, _TOP, _BOTTOM = 62, 690, 28, 190
_TICKS = 5
_BAR_HEIGHT = 24

Point = tuple[float, float | None]


@dataclass(frozen=True)
class Axis:
    label: str
    format: Callable[[float], str] = "{:,g}".format
    low: float | None = None
    """With `high`: the ends. Where they are None, they follow the data."""
    high: float | None = None
    ticks: Sequence[float] | None = None
    """Where None, round numbers."""


class _Scale:
    """From an axis's values to places in the drawing."""

    def __init__(self, axis: Axis, values: Sequence[float], start: float, end: float) -> None:
        low = min(values, default=0) if axis.low is None else axis.low
        high = max(values, default=1) if axis.high is None else axis.high
        high = high if high > low else low + 1
        rough = (high - low) / _TICKS
        decade = 10.0 ** math.floor(math.log10(rough))
        step = next(size * decade for size in (1, 2, 5, 10) if size * decade >= rough * 0.999)
        first, last = math.floor(low / step), math.ceil(high / step)
        self._low = first * step if axis.low is None else low
        self._high = last * step if axis.high is None else high
        self._start, self._end = start, end
        ticks = axis.ticks or [index * step for index in range(first, last + 1)]
        margin = step * 1e-6
        self.ticks = {axis.format(at): self(at) for at in ticks if self._low - margin <= at <= self._high + margin}

    def __call__(self, value: float) -> float:
        share = min(1.0, max(0.0, (value - self._low) / (self._high - self._low)))
        return round(self._start + share * (self._end - self._start), 1)


def line_chart(
    series: Mapping[str, Sequence[Point]], x: Axis, y: Axis, marks: Mapping[str, float] | None = None
) -> Markup:
    """A point whose y is None breaks its line. `marks` are named values of x, drawn as upright lines."""
    marks, points = marks or {}, [point for line in series.values() for point in line]
    across = _Scale(x, [*(at for at, _ in points), *marks.values()], _LEFT, _RIGHT)
    up = _Scale(y, [value for _, value in points if value is not None], _BOTTOM, _TOP)
    shapes = []
    for line, colour in zip(series.values(), itertools.cycle(_COLOURS)):
        for _, run in itertools.groupby(line, key=lambda point: point[1] is None):
            if places := [f"{across(at)},{up(value)}" for at, value in run if value is not None]:
                # With the first place twice, a run of one point shows as a dot.
                width, corners = 2 if places[1:] else 5, " ".join([places[0], *places])
                shapes.append(
                    tag(
                        "polyline",
                        points=corners,
                        fill="none",
                        stroke=colour,
                        stroke_width=width,
                        stroke_linecap="round",
                    )
                )
    for name, at in marks.items():
        upright = {"x1": across(at), "x2": across(at), "y1": _TOP, "y2": _BOTTOM}
        shapes.append(tag("line", **upright, stroke="black", stroke_dasharray="4 3"))
        shapes.append(tag("text", name, x=across(at) + 4, y=_TOP + 12))
    return _chart(x, y, across, up, series, shapes)


def stacked_chart(series: Mapping[str, Sequence[float]], edges: Sequence[float], x: Axis, y: Axis) -> Markup:
    """A column between each two `edges`, with the series on top of each other."""
    stacks = [[0, *itertools.accumulate(column)] for column in zip(*series.values(), strict=True)]
    across, up = _Scale(x, edges, _LEFT, _RIGHT), _Scale(y, [0, *(stack[-1] for stack in stacks)], _BOTTOM, _TOP)
    shapes = []
    for (left, right), stack in zip(itertools.pairwise(map(across, edges)), stacks, strict=True):
        for (bottom, top), colour in zip(itertools.pairwise(map(up, stack)), itertools.cycle(_COLOURS)):
            if top < bottom:
                size = {"width": round(0.9 * (right - left), 1), "height": round(bottom - top, 1)}
                shapes.append(tag("rect", x=left, y=top, **size, fill=colour))
    return _chart(x, y, across, up, series, shapes)


def bar_chart(values: Mapping[str, float], format: Callable[[float], str] = "{:,g}".format) -> Markup:
    """A level bar for each short label, with its value beside it."""
    longest, shapes = max(values.values(), default=0) or 1, []
    for row, (label, value) in enumerate(values.items()):
        top, length = row * _BAR_HEIGHT, round(460 * value / longest, 1)
        shapes += [
            tag("text", label, x=122, y=top + 15, text_anchor="end"),
            tag("rect", x=130, y=top + 2, width=length, height=_BAR_HEIGHT - 6, fill=_COLOURS[1]),
            tag("text", format(value), x=136 + length, y=top + 15),
        ]
    return tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {len(values) * _BAR_HEIGHT}")


def _chart(x: Axis, y: Axis, across: _Scale, up: _Scale, names: Iterable[str], shapes: Iterable[Markup]) -> Markup:
    return tag(
        "svg",
        *(tag("line", x1=_LEFT, x2=_RIGHT, y1=at, y2=at, stroke="#d5dae0") for at in up.ticks.values()),
        *(tag("text", text, x=_LEFT - 6, y=at + 4, text_anchor="end") for text, at in up.ticks.items()),
        *(tag("text", text, x=at, y=_BOTTOM + 16, text_anchor="middle") for text, at in across.ticks.items()),
        tag("text", x.label, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 5, text_anchor="middle"),
        tag("text", y.label, transform=f"translate(11 {(_TOP + _BOTTOM) / 2}) rotate(-90)", text_anchor="middle"),
        tag("text", *_legend(names), x=_LEFT, y=14),
        *shapes,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"{y.label} against {x.label}",
    )


def _legend(names: Iterable[str]) -> Iterator[Markup]:
    for name, colour in zip(names, itertools.cycle(_COLOURS)):
        yield tag("tspan", "\N{BLACK SQUARE} ", fill=colour) + f"{name}\N{EM SPACE}"
