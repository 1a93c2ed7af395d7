"""The page of `learn playtest`."""

from __future__ import annotations

import base64
import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from envs.brain import as_float_observation
from trainers.evaluation.playtest.episodes import Episode
from trainers.evaluation.playtest.flags import KINDS, Flag, by_kind
from trainers.evaluation.playtest.run import Findings, Playtest
from trainers.evaluation.playtest.trials import pooled, select
from trainers.evaluation.playtest.verdicts import BETTER, LevelVerdict
from trainers.report.charts import COLOURS, Figure, numbers, plain
from trainers.report.page import document, render

TITLE = "PlayCoach playtest"
_MOST_DRAWN, _MOST_ELEMENTS, _MOST_POINTS = 3, 6, 300


def playtest_page(playtest: Playtest, demos: Mapping[Episode, Path]) -> str:
    behaviors = {name: _behavior(findings) for name, findings in playtest.behaviors.items()}
    content = render("playtest.html", playtest=playtest, behaviors=behaviors, demos=demos, KINDS=KINDS)
    return document(f"{TITLE}: {playtest.model}", content, live=False)


def _behavior(findings: Findings) -> dict[str, Any]:
    trials, levels = findings.trials, findings.levels
    labels = list(dict.fromkeys(trial.label for trial in trials))
    values = {name: sorted({each.level[name] for each in levels}) for name in levels[0].level}
    varied = {name: own for name, own in values.items() if len(own) > 1}
    kinds = by_kind(findings.flags)
    return {
        "findings": findings,
        "is_better": set(findings.standing.relations.values()) == {BETTER},
        "players": [pooled(select(trials, label=label)) for label in labels],
        "varied": varied,
        "rows": [(each, {trial.label: trial for trial in select(trials, level=each.level)}) for each in levels],
        "curve": _levels_figure(findings, labels, *varied) if len(varied) == 1 else None,
        "heat": _heat_map(levels, *varied) if len(varied) == 2 else None,
        "kinds": kinds,
        "drawn": {
            kind: [view for f in own[:_MOST_DRAWN] if (view := _view(f, findings))] for kind, own in kinds.items()
        },
    }


def _levels_figure(findings: Findings, labels: Sequence[str], parameter: str) -> Figure:
    traces = []
    for label, colour in zip(labels, COLOURS, strict=False):
        own = sorted(select(findings.trials, label=label), key=lambda trial: trial.level[parameter])
        trace: dict[str, Any] = {"name": plain(label), "mode": "lines+markers", "line": {"color": colour}}
        trace |= {"x": [trial.level[parameter] for trial in own], "y": numbers(t.score.mean_return for t in own)}
        traces.append(trace | {"error_y": {"array": numbers(trial.score.margin for trial in own), "color": colour}})
    return {"data": traces, "layout": {"showlegend": True, "xaxis": {"title": {"text": plain(parameter)}}, "yaxis": {}}}


def _heat_map(levels: Sequence[LevelVerdict], down: str, across: str) -> dict[tuple[float, float], Any]:
    """By place: the level, and where its mean return lies from the lowest (0) to the highest (1)."""
    means = [each.own.score.mean_return for each in levels]
    lowest, span = min(means), max(means) - min(means)
    return {
        (each.level[down], each.level[across]): (each, (mean - lowest) / span if span else 1)
        for each, mean in zip(levels, means, strict=True)
    }


def _view(flag: Flag, findings: Findings) -> dict[str, Any] | None:
    """An episode's return so far, the observations that moved the most, and the last of its pictures."""
    if not (records := flag.episode.records()):
        return None
    steps = records.steps
    decisions = np.arange(len(steps)) + flag.episode.length + 1 - len(steps)
    earned = (steps.reward.astype(float) + steps.group_reward).cumsum()
    names = findings.behavior.spaces.names or [f"sensor {index}" for index in range(len(steps.obs))]
    elements = [
        (f"{name} [{index}]", values)
        for name, sensor in zip(names, steps.obs, strict=True)
        if sensor.ndim < 4
        for index, values in enumerate(sensor.reshape(len(steps), sensor[0].size).T.astype(float))
    ]
    elements.sort(key=lambda element: -np.ptp(element[1]))
    return {
        "flag": flag,
        "earned": _lines(decisions, [("return", earned + flag.episode.total - earned[-1])]),
        "observed": _lines(decisions, elements[:_MOST_ELEMENTS]) if elements else None,
        "pictures": [_png(sensor[-1]) for sensor in steps.obs if sensor.ndim == 4],
    }


def _lines(decisions: np.ndarray, lines: Sequence[tuple[str, np.ndarray]]) -> Figure:
    """Thinning keeps each line's extremes, as a flag may be for one value."""
    every = math.ceil(len(decisions) / _MOST_POINTS)
    traces = []
    for (name, values), colour in zip(lines, COLOURS, strict=False):
        shown = np.unique([*range(0, len(values), every), len(values) - 1, values.argmin(), values.argmax()])
        trace = {"name": plain(name), "mode": "lines", "line": {"color": colour}}
        traces.append(trace | {"x": decisions[shown].tolist(), "y": numbers(values[shown])})
    axes = {"xaxis": {"title": {"text": "decision", "standoff": 4}}, "yaxis": {}}
    return {"data": traces, "layout": {"hovermode": "x unified", "showlegend": False, **axes}}


def _png(image: np.ndarray) -> str:
    """Of its last three channels, which are the newest of a stack."""
    pixels = as_float_observation(image)
    pixels = pixels[..., -3:] if pixels.shape[-1] >= 3 else pixels[..., -1]
    Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()
