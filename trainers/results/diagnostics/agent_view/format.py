"""agent.json: what each behavior has lately seen and done, as plain data for showing."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from trainers.results.diagnostics.journal import read_versioned

FILE_NAME, FORMAT_VERSION = "agent.json", 2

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
class RaysView:
    """The layout of a ray sensor. `places` has for each ray how many it is to the right of the centre."""

    tags: int
    places: list[int]

    def name_of(self, ray: int) -> str:
        place = self.places[ray]
        return f"{'right' if place > 0 else 'left'} {abs(place)}" if place else "ahead"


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
    rays: RaysView | None = None
    labels: list[str] = field(default_factory=list)  # From the settings: of its elements, or of a ray sensor's tags.

    def tag_names(self) -> list[str]:
        return labelled(self.labels, self.rays.tags if self.rays else 0, "tag")

    def element_names(self) -> list[str]:
        if not self.rays:
            return labelled(self.labels, len(self.mean), {2: "feature", 3: "channel"}.get(len(self.shape), "element"))
        rays, parts = range(len(self.rays.places)), [*self.tag_names(), "miss", "distance"]
        names = [f"{self.rays.name_of(ray)}: {part}" for ray in rays for part in parts]
        return names * (len(self.mean) // len(names))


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
    actions: dict[str, list[float]]  # By a name from `action_names`; only the first few.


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
    action_labels: list[str] = field(default_factory=list)  # From the settings: as in `action_names`.
    choice_labels: dict[str, list[str]] = field(default_factory=dict)  # From the settings: by the branch's name.

    def action_names(self) -> list[str]:
        """The continuous actions, and then the branches."""
        continuous = labelled(self.action_labels, len(self.continuous_actions), "continuous action")
        return continuous + labelled(self.action_labels[len(continuous) :], len(self.discrete_actions), "branch")

    def choice_names(self, branch: int) -> list[str]:
        labels = self.choice_labels.get(self.action_names()[len(self.continuous_actions) + branch], [])
        return labelled(labels, len(self.discrete_actions[branch]), "choice")


@dataclass
class AgentView:
    format_version: int = FORMAT_VERSION
    behaviors: dict[str, BehaviorView] = field(default_factory=dict)

    def to_json(self) -> bytes:
        return _ADAPTER.dump_json(self)


_ADAPTER = TypeAdapter(AgentView)


def labelled(labels: list[str], count: int, noun: str) -> list[str]:
    """Names for `count` things. Those beyond the labels get the noun and their number."""
    return labels[:count] + [f"{noun} {index}" for index in range(len(labels), count)]


def read_agent_view(path: Path) -> AgentView:
    """`path` is run_logs/agent.json. Raises OSError or ValueError."""
    return _ADAPTER.validate_python(read_versioned(path, FORMAT_VERSION))
