"""The view of a behavior, as summaries for TensorBoard."""

from __future__ import annotations

import base64
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from tensorboard.compat.proto.summary_pb2 import Summary
from torch.utils.tensorboard.summary import scalar, text

from trainers.results.diagnostics.agent_view.format import ENDINGS, BehaviorView, EpisodeView, SensorView
from trainers.results.diagnostics.journal import Advice

_ENDING_TAGS = {"gain": "With A Gain", "loss": "With A Loss", "neutral": "With Neither", "max_step": "By Max Step"}
_MOST_ELEMENTS, _MOST_STEPS = 500, 100


def ending_summaries(endings: dict[str, int]) -> Iterator[Any]:
    if total := sum(endings.values()):
        for ending, count in endings.items():
            yield scalar(f"Agent/Ended {_ENDING_TAGS[ending]}", count / total)


def view_summaries(view: BehaviorView, advice: Sequence[Advice]) -> Iterator[Any]:
    if not view.sensors:
        return
    yield _text("Advice", "\n\n".join(map(_advice, advice)) or "None.")
    memory = [] if view.memory_reliance is None else [f"The memory: reliance {view.memory_reliance:.0%}"]
    yield _text("Observations", "\n\n".join([*map(_sensor, view.sensors), *memory]))
    yield _text("Actions", _actions(view))
    for episode in view.episodes:
        yield _text(f"{episode.label.title()} Episode", _episode(episode))
    for index, sensor in enumerate(view.sensors):
        for picture in sensor.pictures:
            image = Summary.Image(encoded_image_string=base64.b64decode(picture.png))
            yield Summary(value=[Summary.Value(tag=f"Agent/{index} {sensor.name}/{picture.label}", image=image)])


def _text(title: str, lines: str) -> Any:
    """TensorBoard reads text as Markdown. In an indented block, names from the game stay plain text."""
    return text(f"Agent/{title}", "".join(f"    {line}\n" for line in lines.splitlines()))


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def cell(value: Any) -> str:
        return f"{value:.4g}" if isinstance(value, float) else "" if value is None else str(value)

    lines = [list(map(cell, row)) for row in [header, *rows]]
    widths = [max(map(len, column)) + 4 for column in zip(*lines, strict=True)]
    return "\n".join("".join(map(str.rjust, line, widths)) for line in lines)


def _advice(advice: Advice) -> str:
    return "\n".join(textwrap.fill(line, 100) for line in str(advice).splitlines())


def _sensor(sensor: SensorView) -> str:
    header = ["", "low", "mean", "high"]
    columns: list[Sequence[Any]] = [sensor.element_names()[:_MOST_ELEMENTS], sensor.low, sensor.mean, sensor.high]
    if sensor.element_reliance:
        header.append("reliance")
        columns.append([f"{share:.1%}" for share in sensor.element_reliance])
    title = f"{sensor.name}, of shape {sensor.shape}: reliance {sensor.reliance or 0:.0%}"
    return f"{title}\n{_table(header, list(zip(*columns, strict=False)))}"


def _actions(view: BehaviorView) -> str:
    parts, names = [], iter(view.action_names())
    if rows := [(next(names), each.mean, f"{each.at_limit:.1%}") for each in view.continuous_actions]:
        parts.append(_table(["", "mean", "at a limit"], rows))
    for branch, shares in enumerate(view.discrete_actions):
        choices = [(name, f"{share:.1%}") for name, share in zip(view.choice_names(branch), shares, strict=True)]
        parts.append(_table([next(names), "taken"], choices[:_MOST_ELEMENTS]))
    return "\n\n".join(parts)


def _episode(episode: EpisodeView) -> str:
    steps = range(episode.first_step, episode.length)
    rows = list(zip(steps, episode.rewards, episode.values, *episode.actions.values(), strict=True))[-_MOST_STEPS:]
    title = f"Return {episode.total_reward:.4g}, length {episode.length}, ended {ENDINGS[episode.ending]}."
    return f"{title}\n{_table(['step', 'reward', 'value', *episode.actions], rows)}"
