"""agent.json: what each behavior has lately seen and done, as plain data for showing."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from trainers.results.diagnostics.journal import read_versioned

FILE_NAME, FORMAT_VERSION = "agent.json", 1

# How an episode can end, and the words for it. The game's last reward tells the first three apart.
ENDINGS = {
    "gain": "by the game, with a gain",
    "loss": "by the game, with a loss",
    "neutral": "by the game, with neither",
    "max_step": "by Max Step",
}


@dataclass
class Picture:
    label: str
    png: str  # In base64.


@dataclass
class SensorView:
    """One sensor. The lists go by element of a vector, by feature of an entity buffer, or by channel of an image.

    A reliance is how far the actions move when that input is swapped for another step's, as a share of the total
    over all inputs. It is None, or an empty list, where it was not measured.
    """

    name: str
    shape: list[int]
    low: list[float]
    mean: list[float]
    high: list[float]
    reliance: float | None = None
    element_reliance: list[float] = field(default_factory=list)  # Of a vector. They add up to `reliance`.
    pictures: list[Picture] = field(default_factory=list)  # Of a camera or a grid.


@dataclass
class ContinuousActionView:
    """One continuous action, as the game gets it. `histogram` has the shares of equal parts of `low` to `high`."""

    low: float
    high: float
    mean: float
    at_limit: float  # The share of steps within 1% of the range from either end.
    histogram: list[float]


@dataclass
class EpisodeView:
    """One episode, step by step. Of a long one, the lists hold the last steps, from `first_step` on."""

    label: str  # "best", "typical" or "worst"
    total_reward: float
    length: int
    ending: str  # A key of ENDINGS.
    first_step: int
    rewards: list[float]
    values: list[float | None]  # The critic's, today. None for a step that has none.
    actions: dict[str, list[float]]  # By a name such as "continuous 0" or "branch 1"; only the first few.


@dataclass
class BehaviorView:
    """One behavior, from a sample of its recent episodes."""

    step: int
    sampled_steps: int = 0
    sensors: list[SensorView] = field(default_factory=list)
    memory_reliance: float | None = None  # Of a policy with an LSTM.
    continuous_actions: list[ContinuousActionView] = field(default_factory=list)
    discrete_actions: list[list[float]] = field(default_factory=list)  # By branch, the share of each choice.
    endings: dict[str, int] = field(default_factory=dict)  # The latest episodes, counted by key of ENDINGS.
    episodes: list[EpisodeView] = field(default_factory=list)
    game_stats: dict[str, float] = field(default_factory=dict)  # The game's own, by TensorBoard tag, at a summary.


@dataclass
class AgentView:
    format_version: int = FORMAT_VERSION
    behaviors: dict[str, BehaviorView] = field(default_factory=dict)

    def to_json(self) -> bytes:
        return _ADAPTER.dump_json(self)


_ADAPTER = TypeAdapter(AgentView)


def read_agent_view(path: Path) -> AgentView:
    """`path` is run_logs/agent.json. Raises OSError or ValueError."""
    return _ADAPTER.validate_python(read_versioned(path, FORMAT_VERSION))
