"""journal.json: what a run has measured about itself, as plain data."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter

FILE_NAME, FORMAT_VERSION = "journal.json", 3
SHORT_EPISODE = 2  # Steps.


class NewerFormatError(ValueError):
    pass


class Advice(NamedTuple):
    kind: str
    finding: str
    remedy: str  # Its indented lines are to be pasted.
    behavior: str = ""  # Empty if it is about the whole run.

    def __str__(self) -> str:
        return f"{self.finding}\nFix: {self.remedy}"


class Outcome(NamedTuple):
    """How an episode went. Its rewards are the agent's own and its group's."""

    total_reward: float
    length: int
    last_reward: float
    interrupted: bool

    def ending(self, usual_reward: float) -> str:
        """A last reward that is only what any step brings is neither a gain nor a loss."""
        if self.interrupted:
            return "max_step"
        if self.last_reward > 2 * max(usual_reward, 0):
            return "gain"
        return "loss" if self.last_reward < 2 * min(usual_reward, 0) else "neutral"


@dataclass
class CurvePoint:
    """The episodes that ended after the previous point, up to `step`. `seconds` are of training, over all launches."""

    step: int
    seconds: float
    episodes: int = 0
    total: float = 0.0  # The sum of their returns.
    squares: float = 0.0
    length: int = 0  # The sum of their lengths. Before format 3 it was not recorded, and nor were the endings.
    endings: dict[str, int] = field(default_factory=dict)
    scored: int = 0  # Those with a value of `score_by`, and the sum of these, negated if lower is better.
    statistic: float = 0.0

    @classmethod
    def merged(cls, points: Sequence[CurvePoint]) -> CurvePoint:
        whole = cls(0, 0.0)
        for point in points:
            whole.step, whole.seconds = point.step, point.seconds
            whole.episodes += point.episodes
            whole.total += point.total
            whole.squares += point.squares
            whole.length += point.length
            whole.scored += point.scored
            whole.statistic += point.statistic
            whole.endings = dict(Counter(whole.endings) + Counter(point.endings))
        return whole

    @property
    def mean_return(self) -> float:
        return self.total / max(self.episodes, 1)

    @property
    def variance(self) -> float:
        return max(self.squares / max(self.episodes, 1) - self.mean_return**2, 0)


@dataclass
class RepeatedReward:
    """A reward that makes up nearly all the gains of the episodes that reach Max Step, and their mean return."""

    size: float
    mean_return: float


class Occurrence(NamedTuple):
    """In how many trajectories something came, and when it last did."""

    times: int = 0
    last_step: int = 0


@dataclass
class RewardKind:
    """The gains, or the losses, that come during episodes, or at their ends."""

    seen: Occurrence = field(default_factory=Occurrence)
    values: dict[float, Occurrence] | None = field(default_factory=dict)  # None if there are more than a few.
    first: list[float] = field(default_factory=list)  # Their mean size in each of the first episodes that had any.
    latest: list[float] = field(default_factory=list)


class RampPoint(NamedTuple):
    """Where a ramped parameter stood from this step on. `share` is of the way from its easy end to its hard one."""

    step: int
    seconds: float
    value: float
    share: float


@dataclass
class SensorSpec:
    """A sensor as the game describes it."""

    name: str
    shape: list[int]


@dataclass
class SensorData:
    """What a sensor has shown. `changed` and `stuck` are exact; the rest is from a sample, and only of vectors."""

    shape: list[int]
    changed: bool = False
    stuck: dict[int, float] = field(default_factory=dict)  # Elements that have had one value only.
    has_flags: bool = False  # Some elements go between 0 and 1, and take no other value.
    large: dict[int, float] = field(default_factory=dict)  # Elements that are far out of scale, with a usual size.
    largest: float | None = None


@dataclass
class BehaviorData:
    """What a behavior has done, over all launches that were recorded. Its settings are the latest launch's."""

    trainer_type: str = ""
    max_steps: int = 0
    score_by: str = ""
    normalized: bool = False
    learns_from_reward: bool = True
    explores: bool = False  # It has a reward signal that leads it on until the game pays.
    returns_compare: bool = True  # False if lessons, opponents or inherited weights blur what a return says.
    step: int = 0
    steps_seen: int = 0
    episodes: int = 0
    longest_unended: int = 0  # Decisions of one agent; kept up only until an episode ends.
    rewarded: bool = False
    sensors: list[SensorData] = field(default_factory=list)
    first_entropy: float | None = None
    entropy: float | None = None
    collapsed_at: int | None = None  # The step since which the entropy has been all but gone.
    usual_action_share: float | None = None  # Since then, of a behavior with only discrete actions.
    first_returns: list[float] = field(default_factory=list)  # From before a collapse.
    latest_returns: list[float] = field(default_factory=list)

    game_sensors: list[SensorSpec] = field(default_factory=list)  # `sensors` are what the connectors make of them.
    continuous_actions: int = 0
    branches: list[int] = field(default_factory=list)
    agents: int = 0  # In all games, at its first step.
    in_unity: bool = True  # Not in a Gymnasium or PettingZoo environment.
    gamma: float = 0.99
    reward_strength: float = 1.0
    updates: int = 0
    first_step: int = 0  # Of the latest launch.
    curve: list[CurvePoint] = field(default_factory=list)
    curve_width: int = 200  # The steps between two points. It doubles whenever the curve is full.
    latest_outcomes: list[Outcome] = field(default_factory=list)
    latest_gains: list[Outcome] = field(default_factory=list)  # The episodes of this launch that ended with one.
    ramps: dict[str, list[RampPoint]] = field(default_factory=dict)  # By parameter, of the latest launch's ramps.
    teams: list[int] = field(default_factory=list)
    rewards: dict[str, RewardKind] = field(default_factory=dict)  # By "step gain", "final loss" and so on.
    rewards_changed_at: int = 0  # The step of a resume after which the game gave other rewards.
    shrank_from: float | None = None  # The length of an agent's episodes before they all turned short at once.

    # These are from a sample of recent episodes. All but `largest_reward` leave out each one's last step.
    usual_reward: float = 0.0  # The median.
    mean_reward: float = 0.0
    penalised_share: float = 0.0
    largest_reward: float = 0.0  # By size.
    repeated_payment: RepeatedReward | None = None

    @property
    def is_auto(self) -> bool:
        """The trainers that auto picks scale the rewards themselves, and are not meant to be tuned."""
        return self.trainer_type.startswith("fast_")

    def sensor_name(self, index: int, count: int) -> str:
        """That of one of the `count` sensors that the network has."""
        name = self.game_sensors[index].name if len(self.game_sensors) == count else ""
        return name or f"sensor {index}"


@dataclass
class Restart:
    game: int
    reason: str
    steps: dict[str, int]  # By behavior.


@dataclass
class PrintedAdvice:
    kind: str
    behavior: str
    step: int


@dataclass
class Launch:
    """One start of the run. `seconds` count from when its first behavior was ready."""

    started: float
    resumed: bool
    games: int
    can_add_games: bool  # Not in the Editor, and not on a cluster, whose cores are not measured.
    first_steps: dict[str, int] = field(default_factory=dict)  # By behavior.
    seconds: float = 0.0
    idle_cores: float | None = None
    game_steps: int = 0
    timers: dict[str, float] = field(default_factory=dict)
    restarts: list[Restart] = field(default_factory=list)
    advice: list[PrintedAdvice] = field(default_factory=list)  # What was printed, whether or not it still holds.
    warnings: list[str] = field(default_factory=list)  # Those that the terminal showed.


@dataclass
class Journal:
    launches: list[Launch] = field(default_factory=list)
    behaviors: dict[str, BehaviorData] = field(default_factory=dict)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **_ADAPTER.dump_python(self)})


_ADAPTER = TypeAdapter(Journal)


def read_journal(path: Path) -> Journal:
    """Raises OSError or ValueError."""
    return _ADAPTER.validate_python(read_versioned(path, FORMAT_VERSION))


def read_versioned(path: Path, latest_version: int) -> Any:
    data = json.loads(path.read_text(encoding="utf-8-sig"))
    version = data.get("format_version") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise ValueError("it states no format")
    if version > latest_version:
        raise NewerFormatError(f"it has format {version}, of a later PlayCoach")
    return data
