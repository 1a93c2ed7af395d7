"""Line charts as SVG."""

from __future__ import annotations

import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

import numpy as np

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 260, 52, 16, 16, 38
_MOST_POINTS = 300
MARKS = {"lesson": "▲", "restart": "✖", "resume": "●"}


class Series(NamedTuple):
    """The mean of some runs, and the band from the lowest to the highest."""

    label: str
    colour: str
    x: np.ndarray
    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, label: str, colour: str, curves: Sequence[tuple[np.ndarray, np.ndarray]]) -> Series:
        """Each (x, y) counts only within its own range."""
        curves = [(_thinned(x), _thinned(y)) for x, y in curves]
        x = np.unique(np.concatenate([own for own, _ in curves]))
        x = x[np.unique(np.linspace(0, len(x) - 1, _MOST_POINTS).astype(int))]
        table = np.array([np.interp(x, own, y, left=np.nan, right=np.nan) for own, y in curves])
        return cls(label, colour, x, np.nanmin(table, 0), np.nanmean(table, 0), np.nanmax(table, 0))


class Mark(NamedTuple):
    x: float
    kind: str
    colour: str
    text: str


def _thinned(values: np.ndarray) -> np.ndarray:
    return values if len(values) <= _MOST_POINTS else np.array([p.mean() for p in np.array_split(values, _MOST_POINTS)])


def ticks(low: float, high: float) -> np.ndarray:
    """Round numbers that enclose the range."""
    span = high - low if high - low > 1e-6 * abs(high) else abs(high) / 10 or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if span / (factor * power) <= 6)
    first = math.floor(low / step)
    return np.arange(first, max(math.ceil(high / step - 1e-6), first + 1) + 1) * step


def short(number: float) -> str:
    unit, size = next(
        ((unit, size) for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)) if abs(number) >= size), ("", 1)
    )
    return f"{number / size:.5g}{unit}"


def chart(series: Sequence[Series], marks: Sequence[Mark], axis: str) -> str:
    xs = ticks(0, max(*(each.x[-1] for each in series), *(mark.x for mark in marks), 0))
    ys = ticks(min(each.low.min() for each in series), max(each.high.max() for each in series))
    floor, edge = _HEIGHT - _BOTTOM, _WIDTH - _RIGHT

    def across(x: np.ndarray | float) -> np.ndarray:
        return np.asarray(np.interp(x, xs[[0, -1]], [_LEFT, edge])).round(1)

    def down(y: np.ndarray) -> np.ndarray:
        return np.interp(y, ys[[0, -1]], [floor, _TOP]).round(1)

    def points(x: np.ndarray, y: np.ndarray) -> str:
        return " ".join(f"{a},{b}" for a, b in zip(across(x), down(y), strict=True))

    parts = [f'<text x="{(_LEFT + edge) / 2}" y="{_HEIGHT - 4}">{axis}</text>']
    parts += [f'<text x="{at}" y="{floor + 16}">{short(x)}</text>' for x, at in zip(xs, across(xs), strict=True)]
    for y, at in zip(ys, down(ys), strict=True):
        parts.append(f'<path class="grid" d="M{_LEFT} {at}H{edge}"/>')
        parts.append(f'<text class="y" x="{_LEFT - 6}" y="{at + 4:.1f}">{short(y)}</text>')
    for label, colour, x, low, mean, high in series:
        if (high > low).any():
            parts.append(f'<polygon fill="{colour}" points="{points(x, low)} {points(x[::-1], high[::-1])}"/>')
        line = f"{points(x, mean)} {points(x[-1:], mean[-1:])}"  # A lone point still shows, as a dot.
        parts.append(f'<polyline stroke="{colour}" points="{line}"><title>{escape(label)}</title></polyline>')
    for mark in marks:
        at = across(mark.x)
        parts.append(
            f'<g class="{mark.kind}"><title>{escape(mark.text)}</title>'
            f'<path class="mark" stroke="{mark.colour}" d="M{at} {_TOP}V{floor}"/>'
            f'<text x="{at}" y="{_TOP - 4}" style="fill:{mark.colour}">{MARKS[mark.kind]}</text></g>'
        )
    return f'<svg class="by-{axis}" viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
