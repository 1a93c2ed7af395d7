"""The model card of an upload, and its charts."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
import yaml

from trainers import __version__
from trainers.report.runs import Curve

_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 505, 15, 210  # The edges of a chart's plot, in pixels.


class BehaviorSummary(NamedTuple):
    """What the card says of one behavior. `stem` is its name in file names, and `best` sums up its best model."""

    name: str
    stem: str
    trainer_type: str
    model: str  # The file of its best model, or empty.
    reward: Curve | None
    group_reward: Curve | None
    elo: Curve | None
    best: str
    without_demos: bool = False  # It learned from demonstrations, which the upload lacks.

    def curves(self) -> dict[str, Curve]:
        labelled = {"Mean reward": self.reward, "Mean group reward": self.group_reward, "ELO": self.elo}
        return {label: curve for label, curve in labelled.items() if curve is not None}


def curve_name(stem: str, label: str) -> str:
    return f"curves/{stem}-{label.lower().replace(' ', '-')}.svg"


def curve_svg(curve: Curve) -> str:
    """A line over the steps. A model card cannot run scripts, so the report's charts are of no use here."""
    last_step, low, high = curve.steps[-1], curve.values.min(), curve.values.max()
    across = np.interp(curve.steps, [0, last_step], [_LEFT, _RIGHT])
    down = np.interp(curve.values, [low, high], [_BOTTOM, _TOP])
    points = [f"{x:.1f},{y:.1f}" for x, y in zip(across, down, strict=True)]
    line = " ".join([*points, points[-1]])  # A lone point still shows, as a dot.
    return f"""<svg xmlns="http://www.w3.org/2000/svg" width="520" height="240" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="#999"/>
<polyline points="{line}" fill="none" stroke="#2a78d6" stroke-width="2" stroke-linecap="round"/>
<text x="{_LEFT - 6}" y="{_TOP + 4}" text-anchor="end">{high:.5g}</text>
<text x="{_LEFT - 6}" y="{_BOTTOM + 4}" text-anchor="end">{low:.5g}</text>
<text x="{_LEFT}" y="{_BOTTOM + 18}">0</text>
<text x="{_RIGHT}" y="{_BOTTOM + 18}" text-anchor="end">{last_step:,.0f} steps</text>
</svg>
"""


def model_card(repo_id: str, config_name: str, behaviors: Sequence[BehaviorSummary]) -> str:
    first, run_id = behaviors[0], repo_id.rpartition("/")[2]
    lines = [
        "---",
        yaml.safe_dump(_metadata(run_id, behaviors), sort_keys=False, allow_unicode=True).rstrip(),
        "---",
        "",
        f"# {_text(first.trainer_type)} agent playing {_text(first.name)}",
        "",
        f"A run of a Unity ML-Agents game, uploaded with PlayCoach {__version__}.",
    ]
    for behavior in behaviors:
        lines += ["", *_section(behavior)]
    lines += [
        "",
        "## Use it",
        "",
        "```sh",
        f"learn pull {repo_id}",
        f"learn eval results/{run_id} --env=GAME",
        f"learn results/{run_id}/{config_name} --env=GAME --results-dir=results --run-id={run_id} --resume",
        "```",
    ]
    return "\n".join(lines) + "\n"


def _metadata(model_name: str, behaviors: Sequence[BehaviorSummary]) -> dict[str, Any]:
    """The course finds a model by its library and the tag ML-Agents-<behavior>."""
    names = [behavior.name for behavior in behaviors]
    tags = [*names, "deep-reinforcement-learning", "reinforcement-learning", *(f"ML-Agents-{name}" for name in names)]
    metadata: dict[str, Any] = {"library_name": "ml-agents", "tags": [*tags, "playcoach"]}
    results = [_result(each.name, each.reward) for each in behaviors if each.reward is not None]
    if results:
        metadata["model-index"] = [{"name": model_name, "results": results}]
    return metadata


def _result(name: str, reward: Curve) -> dict[str, Any]:
    """The Hub refuses a card whose dataset's type has a space, or a letter that is not ASCII."""
    game, value = f"ML-Agents-{name}", round(float(reward.values[-1]), 3)
    return {
        "task": {"type": "reinforcement-learning", "name": "reinforcement-learning"},
        "dataset": {"type": re.sub(r"[^A-Za-z0-9_.-]", "-", game), "name": game},
        "metrics": [{"type": "mean_reward", "name": "mean_reward", "value": value, "verified": False}],
    }


def _section(behavior: BehaviorSummary) -> list[str]:
    lines = [f"## {_text(behavior.name)}", ""]
    if behavior.model:
        lines.append(f"- The model for Unity is {_text(behavior.model.removesuffix('.onnx'))}.onnx.")
    for label, curve in behavior.curves().items():
        lines.append(
            f"- {label} in the last summary of training, at step {curve.steps[-1]:.0f}: {curve.values[-1]:.3f}."
        )
    lines.append(f"- The best model is {_text(behavior.best, also_plain='.,:%()')}.")
    if behavior.without_demos:
        lines.append("- It also learned from demonstrations. They are not included, so a resume goes on without them.")
    for label in behavior.curves():
        lines += ["", f"**{label}**", "", f"![{label}]({quote(curve_name(behavior.stem, label))})"]
    return lines


def _text(name: str, also_plain: str = "") -> str:
    """A name from a game, which must not be read as Markdown or HTML."""
    return re.sub(rf"([^\w {also_plain}-]|_)", r"\\\1", " ".join(name.split()))
