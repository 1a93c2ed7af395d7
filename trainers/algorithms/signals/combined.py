"""All the reward signals of a behavior, side by side. Their rewards are never added together."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch

from trainers.algorithms.base import Learner
from trainers.algorithms.losses.common import mean_of_each
from trainers.algorithms.optimizer import FlatAdam, undone_if_not_finite
from trainers.algorithms.signals.base import RewardSignal
from trainers.algorithms.signals.curiosity import Curiosity
from trainers.algorithms.signals.gail import GAIL
from trainers.algorithms.signals.rnd import RND
from trainers.algorithms.values import chunks
from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError, SettingsError
from trainers.networks.weights import get_weights, seeded, set_weights_that_fit
from trainers.system.extensions import SIGNAL, load_extension
from trainers.system.imports import split_import_path
from trainers.trajectory import TrajectoryBatch

logger = logging.getLogger(__name__)

EXTRINSIC = "extrinsic"
_BUILT_IN: dict[str, type[RewardSignal]] = {"curiosity": Curiosity, "gail": GAIL, "rnd": RND}
_LEARNING_RATE = 3e-4  # Of a signal whose settings have none.


def game_rewards(trajectories: TrajectoryBatch) -> np.ndarray:
    """The agent's own reward, its group's and, for POCA, its groupmates'."""
    shared = trajectories.columns.keys() & {AgentBuffer.GROUP_REWARDS, AgentBuffer.MATES_REWARDS}
    return sum(map(trajectories.column, sorted(shared)), trajectories.column(AgentBuffer.REWARDS))


class RewardSignals:
    """A behavior's reward signals. `models` are all but the extrinsic one. `titles` name each in TensorBoard tags."""

    def __init__(self, trainer: Learner) -> None:
        self._trainer, self._settings = trainer, trainer.settings.reward_signals
        self.models = {name: self._new_model(name) for name in self._settings if name != EXTRINSIC}
        self._optimizers = {
            name: FlatAdam(model.parameters())
            for name, model in self.models.items()
            if any(parameter.requires_grad for parameter in model.parameters())
        }
        self.gammas = [signal.gamma for signal in self._settings.values()]
        self.main_column = list(self._settings).index(EXTRINSIC) if EXTRINSIC in self._settings else 0
        self.end_with_episode = np.array(
            [name == EXTRINSIC or self.models[name].ENDS_WITH_EPISODE for name in self._settings]
        )
        self.titles = [name[0].upper() + name[1:] for _, name in map(split_import_path, self._settings)]
        self._running: dict[str | None, np.ndarray] = {}  # By agent, what its episode has paid so far.
        self._episodes: list[np.ndarray] = []

    @torch.no_grad()
    def of(self, batch: AgentBuffer) -> np.ndarray:
        """[N, signals], after `strength`. The batch's `rewards` are the extrinsic ones."""
        rewards = np.empty((len(batch), len(self._settings)), np.float32)
        for column, (name, signal) in enumerate(self._settings.items()):
            earned = batch[AgentBuffer.REWARDS] if name == EXTRINSIC else self.models[name].rewards(batch)
            earned = earned.cpu().numpy() if isinstance(earned, torch.Tensor) else np.asarray(earned)
            if earned.shape != (len(batch),):
                raise PlayCoachError(
                    f"The reward signal {name} gave rewards of shape {earned.shape} for {len(batch)} rows.\n"
                    "Fix: give one number for each row."
                )
            rewards[:, column] = signal.strength * earned
        return rewards

    def of_new_experience(self, trajectories: TrajectoryBatch) -> np.ndarray:
        """The same for trajectories that the signals have not seen yet."""
        earned, rows = game_rewards(trajectories), np.arange(len(trajectories))
        if not self.models:
            return self.of(AgentBuffer(rewards=earned))
        parts, rewards = chunks(trajectories.frames, len(trajectories)), []
        for part in parts:
            batch = trajectories.transitions(rows[part])
            for model in self.models.values():
                model.observe(batch)
        for part in parts:
            batch = trajectories.transitions(rows[part])
            batch[AgentBuffer.REWARDS] = earned[part]
            rewards.append(self.of(batch))
        self._add_to_episodes(trajectories, joined := np.concatenate(rewards))
        return joined

    def learn(self, batches: Iterable[AgentBuffer]) -> dict[str, float]:
        if not self._optimizers:
            return {}
        tensors = [tensor for optimizer in self._optimizers.values() for tensor in optimizer.tensors]
        tensors += [buffer for name in self._optimizers for buffer in self.models[name].buffers()]
        seen: list[dict[str, torch.Tensor]] = []
        with undone_if_not_finite(tensors, self._trainer.step):
            for batch in batches:
                seen.append({})
                for name, optimizer in self._optimizers.items():
                    loss, terms = self.models[name].loss(batch)
                    rate = getattr(self._settings[name], "learning_rate", _LEARNING_RATE)
                    optimizer.step(optimizer.gradient(loss), rate)
                    seen[-1] |= {tag: term.detach() for tag, term in terms.items()}
        return mean_of_each(seen)

    def take_stats(self) -> dict[str, float]:
        """What the models paid in the episodes that have ended since the last call."""
        episodes, self._episodes = self._episodes, []
        means = zip(self._settings, self.titles, np.mean(episodes, axis=0).tolist(), strict=True) if episodes else ()
        return {f"Policy/{title} Reward": mean for name, title, mean in means if name != EXTRINSIC}

    def state_dict(self) -> dict[str, Any]:
        state = {name: {"weights": get_weights(model)} for name, model in self.models.items()}
        for name, optimizer in self._optimizers.items():
            state[name]["optimizer"] = optimizer.state_dict()
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, model in self.models.items():
            saved = state.get(name, {"weights": {}})
            if set_weights_that_fit(model, saved["weights"]) or len(saved["weights"]) != len(model.state_dict()):
                logger.warning(
                    "The checkpoint has no %s reward of this kind, so what does not fit starts afresh.", name
                )
            elif name in self._optimizers and "optimizer" in saved:
                self._optimizers[name].load_state_dict(saved["optimizer"])

    def _new_model(self, name: str) -> RewardSignal:
        trainer, cls = self._trainer, _BUILT_IN.get(name) or load_extension(SIGNAL, name)
        try:
            with seeded(trainer.rng):
                return cls(trainer.policy, self._settings[name], trainer.rng, trainer.device).to(trainer.device)
        except SettingsError as error:
            raise SettingsError(f"In the network_settings of the {name} reward, which are its own: {error}") from error

    def _add_to_episodes(self, trajectories: TrajectoryBatch, rewards: np.ndarray) -> None:
        ended = trajectories.last(AgentBuffer.DONES, AgentBuffer.MAX_STEP)
        for attributes, own, has_ended in zip(trajectories.attributes, trajectories.sums(rewards), ended, strict=True):
            earlier = self._running.pop(attributes["agent_id"], 0)
            total = own if attributes["starts_episode"] else own + earlier
            if has_ended:
                self._episodes.append(total)
            else:
                self._running[attributes["agent_id"]] = total
