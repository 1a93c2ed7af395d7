"""What a trainer takes over from a checkpoint and the files beside it, when the game may have changed since."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envs.mapping import GONE, BehaviorMapping
from trainers.algorithms.base import Learner
from trainers.buffers import AgentBuffer
from trainers.filters import Moments
from trainers.growth.experience import StoredExperience
from trainers.growth.layouts import Labels
from trainers.growth.placements import Profile
from trainers.growth.recent_steps import NEXT_OBS, OBS, by_sensor
from trainers.growth.trainer import Growth
from trainers.trajectory import Trajectory

_OUT_OF_SCALE = 4  # Deviations.


class Inheritance:
    """`earlier` has loaded the checkpoint. It is `trainer` itself if the sensors, actions and feel are as they were.

    `steps` and `returns` are the last before the checkpoint, as far as they are known. `pool` is that of self-play.
    """

    def __init__(self, trainer: Learner, earlier: Learner, mapping: BehaviorMapping) -> None:
        self.trainer, self.earlier, self.mapping = trainer, earlier, mapping
        self.steps, self.returns = AgentBuffer(), np.empty(0)
        self.other_changes: list[str] = []  # Those that `mapping` does not tell, in words.
        self.steps_hold = True  # As far as the settings show.
        self.pool: Mapping[str, Any] | None = None
        self.experience: StoredExperience | None = None
        self._growth: Growth | None = None
        self._untrained = trainer.state_dict() if self.grows else {}

    @property
    def grows(self) -> bool:
        return self.earlier is not self.trainer

    @property
    def old_labels(self) -> Labels:
        return Labels(self.earlier.actor.spec, self.mapping)

    @property
    def has_new_actions(self) -> bool:
        return self.grows and not set(Labels(self.trainer.actor.spec).actions) <= set(self.old_labels.actions)

    def grow(self) -> list[str]:
        """Give the trainer the earlier one's state. Gives the names of the weights that could not follow."""
        self._growth = Growth(self.earlier, self.trainer, self.mapping)
        self.trainer.load_state_dict(self._growth.state())
        return self._growth.misfits

    def grow_again(self, mapping: BehaviorMapping) -> None:
        self.mapping = mapping
        self.start_afresh()
        self._growth = Growth(self.earlier, self.trainer, mapping)
        self._load_in_mid_run(self._growth.state())

    def start_afresh(self) -> None:
        self._load_in_mid_run(self._untrained | {"steps_before": -self.trainer.step})

    def grown_pool(self) -> Mapping[str, Any] | None:
        if self._growth is None or not self.pool:
            return self.pool
        return {**self.pool, "players": [each | self._growth.policy(each) for each in self.pool["players"]]}

    def grown_steps(self) -> AgentBuffer:
        """`steps`, for a later launch to compare with."""
        steps, mapping, spec = self.steps[:], self.mapping, self.trainer.actor.spec
        steps[AgentBuffer.ACTIONS] = mapping.actions(steps[AgentBuffer.ACTIONS])[0]
        for name in (OBS, NEXT_OBS):
            old, parts = by_sensor(steps[name], self.earlier.actor.spec), [np.zeros((len(steps), 0), np.float32)]
            for before, sources in map(mapping.source, spec.of_rank(1)):
                values = None if before == GONE else old[before]
                known = np.zeros((len(steps), 1), np.float32) if values is None else values[:, sources]
                parts.append(np.where(sources == GONE, np.float32(np.nan), known))
            steps[name] = np.hstack(parts)
        return steps

    def old_profile(self) -> Profile | None:
        if len(self.steps):
            return Profile.of(self.steps, self.mapping.actions(self.steps[AgentBuffer.ACTIONS])[0])
        filters, vectors = self.earlier.policy.filters, self.earlier.actor.spec.of_rank(1)
        return Profile.of_filters([filters[AgentBuffer.obs_key(i)] for i in vectors]) if filters and vectors else None

    def measure_new_elements(self, played: Sequence[Trajectory], is_first: bool) -> None:
        """Give the normalizer their scale, as it has seen too many steps to move by itself.

        After the first time, only that of an element that has outgrown it, as a clock does.
        """
        for index, shape in enumerate(self.trainer.actor.spec.sensors):
            own, (before, sources) = (
                self.trainer.policy.filters.get(AgentBuffer.obs_key(index)),
                self.mapping.source(index),
            )
            if own is None or before == GONE:
                continue
            values = np.concatenate([each.frames[index].reshape(-1, shape[-1]) for each in played]).astype(float)
            values = values[values.any(axis=1)] if len(shape) == 2 else values
            if not len(values):
                continue
            low, high = np.quantile(values, [0.01, 0.99], axis=0)  # A game may write 1e38 for "nothing there".
            values, (count, mean, squares) = values.clip(low, high), own.moments
            is_outgrown = np.abs(values - mean).max(axis=0) > _OUT_OF_SCALE * own.std
            is_due = (sources == GONE) & (is_first | is_outgrown)
            variance = np.where(high > low, values.var(axis=0), 1)  # One that has not moved yet may still do so.
            mean, squares = np.where(is_due, values.mean(axis=0), mean), np.where(is_due, count * variance, squares)
            own.moments = Moments(count, mean, squares)

    def _load_in_mid_run(self, state: Mapping[str, Any]) -> None:
        trainer = self.trainer
        policy = {**state["policy"], "version": trainer.policy.version}
        trainer.load_state_dict({**state, "policy": policy, "step": trainer.step})
        trainer.count_updates()
