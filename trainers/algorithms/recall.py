"""An actor's History in training: what it recalls at each step, and whether the game needs it at all."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from envs.brain import behavior_name
from trainers.algorithms.base import Learner
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.per_agent import PerAgent
from trainers.buffers import AgentBuffer
from trainers.buffers.store import ExperienceStore
from trainers.export.packages import LEGACY
from trainers.networks.critics import QEnsemble
from trainers.networks.history import DECAY
from trainers.networks.weights import seeded, to_tensor
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

RECALLED = "recalled"  # A column of the store: History's differences, in the game's units, so that they stay true.
_FIRST_TEST, _GROWTH_BETWEEN_TESTS, _TESTED_STEPS, _LEAST_DIFFERENCE = 3000, 1.6, 4096, 0.02
_WIDTH, _STEPS, _BATCH_SIZE, _LEARNING_RATE, _STEPS_BETWEEN_TESTS = 48, 240, 128, 0.004, 40
_ROWS_AT_ONCE = 512
_LEAST_SHARE, _LEAST_STANDARD_ERRORS = 0.3, 4

# Gives (what a critic sees, its errors [N]) for these rows of the store.
Errors = Callable[[np.ndarray], tuple[list[Tensor], Tensor]]


class Recall:
    """Keeps each agent's history beside its steps, and puts it to use once the past is seen to matter."""

    def __init__(self, trainer: Learner) -> None:
        self._trainer, self._spec, self._history = trainer, trainer.actor.spec, trainer.actor.body.history
        self._memories: PerAgent[np.ndarray] = PerAgent()
        self._next_test, self._name = 0.0, "The agent"

    @property
    def is_in_use(self) -> bool:
        return self._history is not None and bool(self._history.gain.any())

    def columns(self, trajectory: Trajectory, sensors: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """For the store. `sensors` are the trajectory's normalised frames, whose clipping bounds an outlier."""
        if self._history is None:
            return {}
        frames, agent = self._frames(sensors), trajectory.agent_id
        memory, self._name = self._memories.pop(agent, None), behavior_name(trajectory.behavior_id)
        # Unity starts an episode from a blank memory or, with a Decision Period over 1, from the last one's end.
        if memory is None or (trajectory.starts_episode and self._trainer.rng.random() < 0.5):
            memory = np.zeros((self._spec.history + 1, frames.shape[1]))
        before = _memories_before(frames, memory)
        has_ended = trajectory.done_reached or trajectory.max_step_reached
        self._memories[agent] = _remembered(0 * memory, frames[-1]) if has_ended else before[-1].copy()
        return {RECALLED: _differences(frames, before)}

    def along(self, sensors: Sequence[np.ndarray]) -> Tensor | None:
        """What the networks recall in these normalised frames, from a blank memory. It changes nothing."""
        if not (self._history and self.is_in_use):
            return None
        frames = self._frames(sensors)
        before = _memories_before(frames, np.zeros((self._spec.history + 1, frames.shape[1])))
        return self._history.scaled(self._normalised(_differences(frames, before)))

    def of(self, store: ExperienceStore, rows: np.ndarray) -> Tensor | None:
        """What the networks recall in these rows."""
        if not (self._history and self.is_in_use):
            return None
        return self._history.scaled(self._differences_in(store, rows))

    def review(self, store: ExperienceStore, errors_of: Errors) -> None:
        """Test the need now and then, ever more seldom."""
        trainer, is_asked_for = self._trainer, self._trainer.hyperparameters.always_remember
        if self._history is None or trainer.step < self._next_test or self.is_in_use:
            return
        if len(store) < _FIRST_TEST and not (is_asked_for or store.is_full):
            return
        self._next_test = trainer.step + (_GROWTH_BETWEEN_TESTS - 1) * max(len(store), _FIRST_TEST)
        rows = np.unique(store.windows(4 * _TESTED_STEPS, 1, trainer.hyperparameters.recency).rows[:, 0])
        squares = [self._differences_in(store, part).square().sum(0) for part in _in_parts(rows)]
        gain = 1 / (torch.stack(squares).sum(0) / len(rows)).sqrt().clamp(min=_LEAST_DIFFERENCE)
        if not (is_asked_for or self._is_needed(store, rows, gain, errors_of)):
            return
        if LEGACY.include(trainer.policy.unity_package):
            self._next_test = np.inf
            logger.warning(
                "%s needs to remember what it saw, but a model for an ML-Agents package 1.x cannot, so it goes without."
                "\nFix: raise Stacked Vectors in its Behavior Parameters, or upgrade the package.",
                self._name,
            )
            return
        self._history.gain.data.copy_(gain)
        if not is_asked_for:
            logger.info("%s needs to remember what it saw, so it now does. The game needs no change.", self._name)

    def _is_needed(self, store: ExperienceStore, rows: np.ndarray, gain: Tensor, errors_of: Errors) -> bool:
        """It is tested on some of these rows, mostly those with large errors."""
        rng, errors = self._trainer.rng, torch.cat([errors_of(part)[1] for part in _in_parts(rows)])
        sizes = errors.abs().cpu().numpy().astype(float) + 1e-12
        chosen = rng.choice(len(rows), min(_TESTED_STEPS, len(rows)), replace=False, p=sizes / sizes.sum())
        parts = _in_parts(rows[chosen])
        now = torch.cat([torch.cat(errors_of(part)[0], 1) for part in parts])
        recalled = torch.cat([(self._differences_in(store, part) * gain).clamp(-5, 5) for part in parts])
        return _past_matters(rows[chosen], now, errors[chosen], recalled, rng)

    def _differences_in(self, store: ExperienceStore, rows: np.ndarray) -> Tensor:
        return self._normalised(store.ring.columns[RECALLED].take(rows, axis=0))

    def _frames(self, sensors: Sequence[np.ndarray]) -> np.ndarray:
        """The vectors side by side in the game's units, and then a 1 that fills a slot."""
        means, spreads = self._scales()
        vectors = np.hstack([sensors[index] for index in self._spec.of_rank(1)]) * spreads + means
        return np.hstack([vectors, np.ones((len(vectors), 1))])

    def _normalised(self, differences: np.ndarray) -> Tensor:
        spreads = np.tile(self._scales()[1].astype(np.float32), self._spec.history + 1)
        return to_tensor(differences / spreads, self._trainer.device)

    def _scales(self) -> np.ndarray:
        """[means and spreads, elements] by which the vectors are normalised."""
        normalizer, spec = self._trainer.policy.normalizer, self._spec
        if normalizer is None:
            return np.array([np.zeros(spec.vector_size), np.ones(spec.vector_size)])
        return np.hstack([normalizer.scale(AgentBuffer.obs_key(index)) for index in spec.of_rank(1)], dtype=float)


def _in_parts(rows: np.ndarray) -> list[np.ndarray]:
    """All at once, they would take hundreds of megabytes."""
    return np.split(rows, range(_ROWS_AT_ONCE, len(rows), _ROWS_AT_ONCE))


def _remembered(memory: np.ndarray, frame: np.ndarray) -> np.ndarray:
    return np.concatenate([frame[None], memory[:-2], memory[-1:] * DECAY + frame * (1 - DECAY)])


def _memories_before(frames: np.ndarray, memory: np.ndarray) -> np.ndarray:
    before = np.empty((len(frames), *memory.shape))
    for step, frame in enumerate(frames):
        before[step] = memory
        memory = _remembered(memory, frame)
    return before


def _differences(frames: np.ndarray, memories: np.ndarray) -> np.ndarray:
    differences = memories[:, :, :-1] - frames[:, None, :-1] * memories[:, :, -1:]
    return differences.reshape(len(frames), -1).astype(np.float32)


def _past_matters(rows: np.ndarray, now: Tensor, errors: Tensor, recalled: Tensor, rng: np.random.Generator) -> bool:
    """Whether the past explains more than a little of a critic's errors [N], and more than chance would.

    If the observations say all that matters, the past cannot tell when a step will go better than expected. So two
    small networks learn to predict the errors from `now`, one with `recalled` and one with that of other steps.
    """
    is_held_out = rows // 128 % 4 == 0  # In stretches, since neighbouring steps are alike.
    if min(is_held_out.sum(), (~is_held_out).sum()) < _BATCH_SIZE:
        return False
    device, errors = errors.device, (errors / errors.square().mean().sqrt().clamp(min=1e-8)).clamp(-3, 3)
    pasts = to_tensor(np.stack([rng.permutation(len(errors)), np.arange(len(errors))]), device)
    with seeded(rng):
        probes = QEnsemble(2, now.shape[1] + recalled.shape[1], [_WIDTH] * 2, 1).to(device)
    optimizer = FlatAdam(probes.parameters())

    def squared_errors(rows: np.ndarray) -> Tensor:
        index = to_tensor(rows, device)
        return (probes([now[index]], recalled[pasts[:, index]])[:, :, 0] - errors[index]).square()

    tests = [errors[to_tensor(is_held_out, device)].square().expand(2, -1)]
    for step, rows in enumerate(rng.choice(np.flatnonzero(~is_held_out), (_STEPS, _BATCH_SIZE)), 1):
        optimizer.step(optimizer.gradient(squared_errors(rows).mean()), _LEARNING_RATE)
        if step % _STEPS_BETWEEN_TESTS == 0:
            tests.append(squared_errors(np.flatnonzero(is_held_out)).detach())
    without, with_past = (min((test[probe] for test in tests), key=torch.Tensor.mean) for probe in range(2))
    gain = without - with_past
    noise = gain.std() / len(gain) ** 0.5
    logger.debug("The past explains %.2f of the errors (z = %.1f).", gain.mean() / without.mean(), gain.mean() / noise)
    return bool(gain.mean() > max(_LEAST_SHARE * without.mean(), _LEAST_STANDARD_ERRORS * noise))
