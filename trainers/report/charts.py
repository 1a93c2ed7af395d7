"""Curves as Plotly figures, which are plain data. page.js gives them the page's colours and draws them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

import numpy as np

from trainers.report.curves import Curve

Figure = dict[str, Any]

# These can be read on both a light and a dark background.
COLOURS = ("#3b82f6", "#f08c1a", "#22a06b", "#e5484d", "#9a6fe0", "#12a5b8", "#d65db1", "#a07a55", "#9aa018", "#8892a0")
MARKS = {"lesson": ("▲", "triangle-up"), "restart": ("✖", "x"), "resume": ("●", "circle"), "reward": ("◆", "diamond")}
_MOST_POINTS, _EPISODES_FOR_A_POINT, _FEWEST_POINTS = 150, 50, 12


class Series(NamedTuple):
    """The mean of some runs, and the band from the lowest to the highest."""

    label: str
    colour: str
    steps: np.ndarray
    minutes: np.ndarray
    low: np.ndarray
    mean: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, label: str, colour: str, curves: Sequence[Curve]) -> Series:
        """Each curve counts only within its own range."""
        curves = [curve.thinned(_points_for(curve)) for curve in curves]
        if len(curves) == 1:
            steps, minutes, values, _ = curves[0]
            return cls(label, colour, steps, minutes, values, values, values)
        steps = np.unique(np.concatenate([curve.steps for curve in curves]))
        steps = steps[np.unique(np.linspace(0, len(steps) - 1, _MOST_POINTS).astype(int))]
        values = np.array([np.interp(steps, c.steps, c.values, left=np.nan, right=np.nan) for c in curves])
        minutes = np.array([np.interp(steps, c.steps, c.minutes, left=np.nan, right=np.nan) for c in curves])
        band = np.nanmin(values, 0), np.nanmean(values, 0), np.nanmax(values, 0)
        return cls(label, colour, steps, np.nanmean(minutes, 0), *band)


class Mark(NamedTuple):
    """Something that happened, shown on the series of that `label`."""

    label: str
    step: int
    kind: str
    text: str


def _points_for(curve: Curve) -> int:
    """A mean of only a few episodes is mostly noise."""
    if curve.episodes is None:
        return _MOST_POINTS
    return int(np.clip(curve.episodes.sum() // _EPISODES_FOR_A_POINT, _FEWEST_POINTS, _MOST_POINTS // 2))


def plain(text: str) -> str:
    """Plotly reads tags such as <a> and <b> in any text."""
    return escape(text, quote=False)


def numbers(values: Iterable[float | None]) -> list[float | None]:
    """Short enough to send often. JSON has no word for a number that is not finite."""
    return [float(f"{value:.7g}") if value is not None and math.isfinite(value) else None for value in values]


def curve_figure(series: Sequence[Series], marks: Sequence[Mark] = (), legend: bool = False) -> Figure:
    """The first series is the one in focus, and the second what it is compared with."""
    traces = []
    for rank, each in reversed(list(enumerate(series))):  # The last that is drawn lies on top.
        name = plain(each.label)
        shared = {"x": numbers(each.steps), "minutes": numbers(each.minutes), "name": name, "legendgroup": name}
        if (each.high > each.low).any():
            edge = shared | {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
            traces.append(edge | {"y": numbers(each.low)})
            traces.append(edge | {"y": numbers(each.high), "fill": "tonexty", "fillcolor": f"{each.colour}33"})
        line = {
            "y": numbers(each.mean),
            "uid": f"run{name.encode(errors='replace').hex()}",
            "mode": "lines" if len(each.steps) > 1 else "markers",
            "line": {"color": each.colour, "width": (3, 2, 1.25)[min(rank, 2)]},
            "opacity": 1 if rank < 2 else 0.6,
            "legendrank": rank,
            "hovertemplate": "%{y}",
        }
        traces.append(shared | line)
        if own := [mark for mark in marks if mark.label == each.label]:
            traces.append(shared | _marks_on(each, own))
    layout = {
        "hovermode": "x unified",
        "hoverdistance": 40,
        "showlegend": legend,
        "xaxis": {"rangemode": "tozero"},
        "yaxis": {"hoverformat": ".4~g"},
    }
    return {"data": traces, "layout": layout}


def _marks_on(series: Series, marks: Sequence[Mark]) -> dict[str, Any]:
    steps = [mark.step for mark in marks]
    return {
        "x": steps,
        "minutes": numbers(np.interp(steps, series.steps, series.minutes)),
        "y": numbers(np.interp(steps, series.steps, series.mean)),
        "mode": "markers",
        "marker": {"color": series.colour, "size": 11, "symbol": [MARKS[mark.kind][1] for mark in marks]},
        "hovertext": [plain(mark.text) for mark in marks],
        "hoverinfo": "text",
        "showlegend": False,
    }
