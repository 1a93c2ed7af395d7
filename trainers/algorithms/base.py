"""What the training loop expects of a trainer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.optimizer import FlatAdam
from trainers.errors import SettingsError
from trainers.networks.actor import Actor
from trainers.networks.spec import NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.policy.checkpoint import load_policy_state, policy_state
from trainers.policy.policy import Brain, Policy
from trainers.settings import TrainerSettings
from trainers.settings.hyperparameters import HYPERPARAMETERS, Hyperparameters
from trainers.trajectory import Trajectory

if TYPE_CHECKING:
    from trainers.algorithms.bc.regularizer import BCRegularizer
    from trainers.algorithms.change_cost import ChangeCost
    from trainers.algorithms.signals.combined import RewardSignals

FINAL_LEARNING_RATE = 1e-10

Stats = dict[str, float]  # By TensorBoard tag.
Terms = dict[str, Tensor]  # The same, of one minibatch and still on the device.


def scheduled(schedule: str | None, start: float, end: float, step: int, max_steps: int) -> float:
    return end + (start - end) * (1 - min(step, max_steps) / max(max_steps, 1)) if schedule == "linear" else start


def merged(stages: Iterable[Stats]) -> Stats:
    """Run these stages of an update to their end."""
    return {tag: value for stats in stages for tag, value in stats.items()}


class Learner:
    """A policy that is being trained. `config` is what stands under the behavior's name in a YAML file.

    `step` counts the agent steps that it has been given. `actor` is the policy's torch network.
    `acts_like` is a trainer class whose actor to build, for a run that only plays.
    """

    # Whether continuous samples go through tanh, with a deviation that depends on the observation.
    TANH_ACTIONS: ClassVar[bool | None] = None
    # A run that raises `policy.version` by less ends with a warning.
    FEWEST_UPDATES: ClassVar[int] = 5

    def __init__(
        self,
        brain: Brain,
        config: TrainerSettings | Mapping[str, Any] | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device = "cpu",
        *,
        acts_like: type[Learner] | None = None,
    ) -> None:
        self.settings, self.device = self.settings_of(config), torch.device(device)
        self.hyperparameters: Any = self.settings.hyperparameters
        self.sequence_length = self.settings.network_settings.sequence_length
        kind = acts_like or type(self)
        self.policy = Policy(brain, self.settings, seed, tanh=kind.TANH_ACTIONS, make_actor=kind.make_actor)
        assert isinstance(self.policy.network, Actor)
        self.actor = self.policy.network.to(self.device)
        self.rng = np.random.default_rng(self.policy.rng.integers(2**63))
        self.step = 0
        self._schedule_step: int | None = None
        self._build()

    def _build(self) -> None:
        """Make what a subclass adds, so that it need not repeat the constructor's arguments."""

    @classmethod
    def settings_of(cls, config: TrainerSettings | Mapping[str, Any] | None) -> TrainerSettings:
        return TrainerSettings.of(config)

    @classmethod
    def make_actor(cls, spec: NetworkSpec) -> Actor:
        """`spec` is what the settings and the behavior ask for. A trainer may change it, or the first weights."""
        return Actor(spec)

    @property
    def learning_rate(self) -> float:
        settings = self.hyperparameters
        return self.scheduled(settings.learning_rate_schedule, settings.learning_rate, FINAL_LEARNING_RATE)

    @property
    def repeat_chance(self) -> float:
        """That of its workers' policies, while it learns."""
        return 0.0

    def scheduled(self, schedule: str | None, start: float, end: float) -> float:
        step = self.step if self._schedule_step is None else self._schedule_step
        return scheduled(schedule, start, end, step, self.settings.max_steps)

    def network_inputs(self, sensors: Sequence[np.ndarray]) -> list[Tensor]:
        """Raw observations as the networks see them now."""
        return [to_tensor(sensor, self.device) for sensor in self.policy.standardise(sensors)]

    def count_updates(self, count: int = 1) -> None:
        """The one place that raises `policy.version`. Workers get new weights only under a new version."""
        self.policy.version += count

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "policy": policy_state(self.policy), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_policy_state(self.policy, state["policy"])
        self.step, self.rng.bit_generator.state = state["step"], state["rng"]

    def estimate_values(self, trajectory: Trajectory) -> np.ndarray | None:
        """The critic's value of each step, in the game's reward, or None. It is only shown, and must change nothing."""
        return None

    def note_later_lesson(self) -> None:
        """A curriculum or a ramp is past its first lesson."""

    def finish_learning(self) -> None:
        """No more updates will come, and the weights are about to be judged and saved. It may be called twice."""

    def save_beside(self, folder: Path) -> None:
        """Write what is too large for a checkpoint into the behavior's folder."""

    def load_beside(self, folder: Path) -> None:
        """Read that again, after `load_state_dict`, when a run is resumed."""


class Trainer(Learner, ABC):
    """The learner of one behavior from its trajectories. `HYPERPARAMETERS` is the class of its YAML block."""

    HYPERPARAMETERS: ClassVar[type[Hyperparameters]] = Hyperparameters
    CLONES_BETWEEN_UPDATES: ClassVar[bool] = True  # Or else it uses `behavioral_cloning` in a way of its own.
    # With `threaded`, the loop replaces this: how much the games have played since the update began.
    rows_played: Callable[[], int] = staticmethod(lambda: 0)
    # OnPolicyTrainer and OffPolicyTrainer hold these parts; see parts.py.
    critic: Any
    optimizers: dict[str, FlatAdam]
    signals: RewardSignals
    change_cost: ChangeCost
    demonstrator: BCRegularizer

    @classmethod
    def settings_of(cls, config: TrainerSettings | Mapping[str, Any] | None) -> TrainerSettings:
        """A config that names no trainer_type is taken to be for this class."""
        if cls.HYPERPARAMETERS is not Hyperparameters and not isinstance(config, TrainerSettings):
            built_in = {kind: name for name, kind in HYPERPARAMETERS.items()}
            name = built_in.get(cls.HYPERPARAMETERS, f"{cls.__module__}:{cls.__name__}")
            config = {"trainer_type": name, **(config or {})}
        settings = TrainerSettings.of(config)
        if not isinstance(settings.hyperparameters, cls.HYPERPARAMETERS):
            raise SettingsError(
                f"{cls.__name__} cannot train with the settings of trainer_type {settings.trainer_type}."
            )
        return settings

    def make_critic(self, signals: list[str]) -> Any:
        """One torch module with every network but the actor, in any shape. `signals` name the rewards."""
        raise NotImplementedError(f"{type(self).__name__} must write make_critic.")

    def make_optimizers(self) -> dict[str, FlatAdam]:
        """By name. The one that holds the actor's weights is called "actor" or "shared"."""
        return {"actor": FlatAdam(self.actor.parameters()), "critic": FlatAdam(self.critic.parameters())}

    @abstractmethod
    def process_trajectory(self, trajectory: Trajectory) -> None:
        """Keep what the next update needs, and add its length to `step`."""

    @abstractmethod
    def rows_until_update(self) -> int:
        """How much more experience the next update needs; 0 when it is due."""

    @abstractmethod
    def update(self) -> Stats:
        """Learn, and give statistics by TensorBoard tag."""

    def final_update(self) -> Stats | None:
        """Learn from what still waits when no more experience will come. It is called until it gives None."""
        return None if self.rows_until_update() else self.update()

    def _update_as_at(self, step: float) -> Stats:
        """An update with the schedules of an earlier step. At `max_steps`, a linear learning rate is all but zero."""
        self._schedule_step = int(step)
        try:
            return self.update()
        finally:
            self._schedule_step = None

    def rows_while_updating(self) -> int:
        """With `threaded`: how much the games may play with the old weights during the update that is due."""
        return self.settings.hyperparameters.batch_size

    def update_in_stages(self) -> Iterator[Stats]:
        """`update` as a generator of statistics. The games wait until the first `yield`, and play during the rest."""
        yield self.update()
