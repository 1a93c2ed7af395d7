"""What an agent sees and does, as Plotly figures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trainers.report.charts import COLOURS, Figure, numbers, plain
from trainers.report.ray_chart import rays_of
from trainers.results.diagnostics.agent_view.format import BehaviorView, ContinuousActionView, EpisodeView, SensorView

_BLUE, _ORANGE, _GREEN = COLOURS[:3]
_MOST_TICKS = 24
_SHARE = {"tickformat": ".0%", "hoverformat": ".1%", "rangemode": "tozero"}


class Reliance(NamedTuple):
    name: str
    share: float


def range_figure(sensor: SensorView) -> Figure:
    low, high = np.array(sensor.low), np.array(sensor.high)
    names = sensor.element_names()
    bars = {
        "type": "bar",
        "base": numbers(low),
        "y": numbers(high - low),
        "width": 0.6,
        "marker": {"color": _BLUE, "opacity": 0.35},
        "hoverinfo": "skip",
    }
    means = {
        "y": numbers(sensor.mean),
        "mode": "markers",
        "marker": {"color": _BLUE, "size": 7 if len(low) <= 40 else 3},
        "customdata": list(zip(numbers(low), numbers(high), map(plain, names), strict=True)),
        "hovertemplate": "%{customdata[2]}: from %{customdata[0]:.3~g} to %{customdata[1]:.3~g}, "
        "mean %{y:.3~g}<extra></extra>",
    }
    return _figure([bars, means], xaxis=_named_axis(names, bool(sensor.labels)), hovermode="x")


def most_relied_on(view: BehaviorView, count: int = 8) -> list[Reliance]:
    found = [] if view.memory_reliance is None else [Reliance("its memory", view.memory_reliance)]
    for sensor in view.sensors:
        if sensor.rays and sensor.element_reliance:
            found += [Reliance(f"{sensor.name}: {ray.name}", ray.reliance or 0) for ray in rays_of(sensor)]
        elif sensor.element_reliance:
            named = zip(sensor.element_names(), sensor.element_reliance, strict=True)
            found += [Reliance(f"{sensor.name}: {name}", share) for name, share in named]
        elif sensor.reliance is not None:
            found.append(Reliance(sensor.name, sensor.reliance))
    return sorted(found, key=lambda each: -each.share)[:count]


def continuous_figure(action: ContinuousActionView) -> Figure:
    edges = np.linspace(action.low, action.high, len(action.histogram) + 1)
    bars = {
        "type": "bar",
        "x": numbers((edges[1:] + edges[:-1]) / 2),
        "y": numbers(action.histogram),
        "marker": {"color": _BLUE},
        "hovertemplate": "around %{x:.3~g}: %{y}<extra></extra>",
    }
    return _figure([bars], yaxis=_SHARE, bargap=0.08, hovermode="x")


def discrete_figure(view: BehaviorView, branch: int) -> Figure:
    names = view.choice_names(branch)
    bars = {
        "type": "bar",
        "y": numbers(view.discrete_actions[branch]),
        "marker": {"color": _BLUE},
        "customdata": list(map(plain, names)),
        "hovertemplate": "%{customdata}: %{y}<extra></extra>",
    }
    return _figure([bars], xaxis=_named_axis(names, names[0] != "choice 0"), yaxis=_SHARE, hovermode="x")


def episode_figure(episode: EpisodeView) -> Figure:
    """Three rows over the same steps: the reward, the critic's value, and the actions."""

    def line(name: str, values: Sequence[float | None], axis: str, colour: str, width: float) -> dict[str, object]:
        return {
            "name": plain(name),
            "x0": episode.first_step + 1,
            "y": numbers(values),
            "yaxis": axis,
            "mode": "lines+markers" if len(values) <= 30 else "lines",
            "marker": {"size": 4},
            "line": {"color": colour, "width": width},
        }

    def row(title: str, low: float, high: float) -> dict[str, object]:
        return {"title": {"text": title, "standoff": 6}, "domain": [low, high], "hoverformat": ".3~g", "nticks": 4}

    traces = [line("reward", episode.rewards, "y3", _GREEN, 2), line("value", episode.values, "y2", _ORANGE, 2)]
    colours = (_BLUE, *COLOURS[4:])
    for index, (name, values) in enumerate(episode.actions.items()):
        traces.append(line(name, values, "y", colours[index % len(colours)], 1))
    rows = {"yaxis3": row("reward", 0.7, 1), "yaxis2": row("value", 0.35, 0.65), "yaxis": row("actions", 0, 0.3)}
    steps = _index_axis("step", len(episode.rewards))
    return _figure(traces, xaxis=steps, hovermode="x unified", hoversubplots="axis", **rows)


def _named_axis(names: Sequence[str], has_labels: bool) -> dict[str, object]:
    """Without labels the names are "element 0", "element 1" and so on, which an axis says more briefly."""
    if has_labels and len(names) <= _MOST_TICKS:
        return {"tickvals": list(range(len(names))), "ticktext": [plain(name[:20]) for name in names]}
    return _index_axis("" if has_labels else names[0].removesuffix(" 0"), len(names))


def _index_axis(title: str, count: int) -> dict[str, object]:
    return {"title": {"text": title, "standoff": 4}} | ({"dtick": 1} if count <= 16 else {})


def _figure(traces: Sequence[object], **layout: object) -> Figure:
    return {"data": traces, "layout": {"showlegend": False, **layout}}
