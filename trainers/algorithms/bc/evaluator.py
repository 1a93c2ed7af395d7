"""The worker that learns from demonstrations."""

from __future__ import annotations

import json
from collections import deque
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mlagents_envs.base_env import BaseEnv

from envs.brain import behavior_name
from envs.spaces import BehaviorSpaces
from trainers.algorithms.bc.dataset import ExperienceDataset, through_connectors
from trainers.algorithms.bc.trainer import LEAST_STD, BCTrainer
from trainers.buffers import AgentBuffer, SampleBatch
from trainers.errors import CheckpointError, SettingsError
from trainers.filters import MeanStdFilter
from trainers.networks.spec import Weights
from trainers.policy import Policy
from trainers.policy.checkpoint import decode_checkpoint, differences, encode_checkpoint
from trainers.settings import TrainerSettings
from trainers.workers import Worker

_HELD_OUT_BLOCK = 16  # Neighbouring rows are much alike, so they are held out together.
_EVALUATION_ROWS = 4096


class BCEvaluator(Worker):
    """Learns from `config["dataset_path"]` in batches of `config["batch_size"]`. A gradient is one flat array.

    `env_creator(config.get("env_config", {}))` gives a Gymnasium environment, a BaseEnv or a brain for the
    spaces; with None they come from the data. Further keys: `learning_rate`, `held_out_fraction` (0),
    `network_settings` and `connectors` as in the YAML, `seed`, `device` and `image_order`; or `settings`, a
    whole TrainerSettings. With `logdir`, `get_metrics()` also appends to metrics.jsonl there.
    """

    def __init__(
        self, env_creator: Callable[[Any], Any] | None, config: Mapping[str, Any], logdir: str | Path | None = None
    ) -> None:
        if "dataset_path" not in config:
            raise SettingsError("BCEvaluator needs config['dataset_path'], a .demo file or a folder of them.")
        self.logdir = logdir
        settings = TrainerSettings.of(config.get("settings") or _settings_in(config))
        order, target = config.get("image_order"), settings.game.demo_target
        self.dataset = ExperienceDataset(config["dataset_path"], image_order=order, target=target)
        env = self.dataset.spec if env_creator is None else env_creator(config.get("env_config", {}))
        spaces = self.dataset.widened(_spaces_of(env, self.dataset.behavior))
        self.trainer = BCTrainer(spaces, settings, config.get("seed", 0), config.get("device", "cpu"))
        self.batch_size = config.get("batch_size", settings.hyperparameters.batch_size)
        # Unseeded workers start from equal weights, but must not draw equal batches.
        self.rng = np.random.default_rng(config.get("seed"))
        self._length = settings.network_settings.sequence_length
        self._data = through_connectors(self.policy, self.dataset)
        if self.policy.normalizer:
            self.policy.normalizer.standardise(self._data.obs, mode="update")
            self.policy.freeze_filters()
            self.get_filters(flush_after=True)  # Every worker has seen the same data, so there is nothing to merge.
        if self.trainer.actor.spec.memory_size:
            self._data = self._data.padded_sequences(self._length, self.dataset.lengths.tolist())
        held_out = getattr(settings.hyperparameters, "held_out_fraction", 0)
        self._training, self._held_out = _split(len(self._data) // self._length, self._length, held_out)
        self._metrics: deque[dict[str, Any]] = deque()

    @property
    def policy(self) -> Policy:
        return self.trainer.policy

    @property
    def filters(self) -> dict[str, MeanStdFilter]:
        return self.policy.filters

    def sample(self) -> AgentBuffer:
        return self._rows(self.rng.choice(self._training, max(self.batch_size // self._length, 1)))

    def compute_gradients(self, samples: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        fit = self.trainer.fit(samples)
        self._metrics.append({"num_samples": _real_rows(samples), "loss": fit.loss.item()})
        gradients = self.trainer.optimizer.gradient(fit.loss).cpu().numpy()
        return gradients, self._metrics[-1] | {"accuracy": fit.accuracy.item()}

    def apply_gradients(self, gradients: np.ndarray) -> None:
        self.trainer.apply_gradients(gradients)

    def get_weights(self) -> Weights:
        return self.policy.get_weights()

    def set_weights(self, weights: Weights) -> None:
        self.policy.set_weights(weights)

    def get_metrics(self) -> list[dict[str, Any]]:
        """A record for each `compute_gradients` since the last call."""
        records = [self._metrics.popleft() for _ in range(len(self._metrics))]
        if self.logdir is not None:
            Path(self.logdir).mkdir(parents=True, exist_ok=True)
            with Path(self.logdir, "metrics.jsonl").open("a", encoding="utf-8") as log:
                log.writelines(json.dumps({"version": 1, **record}) + "\n" for record in records)
        return records

    def evaluate(self) -> dict[str, float]:
        """`loss` and `accuracy` on the held-out pairs; empty if there are none."""
        if not len(self._held_out):
            return {}
        loss, accuracy, _ = self._measure(self._held_out)
        return {"loss": float(loss), "accuracy": float(accuracy)}

    def fit_noise(self) -> None:
        """Make the policy's sampling noise as large as its errors on the demonstrations."""
        if (log_std := self.trainer.actor.log_std) is not None:
            log_std.data[0] = torch.tensor(self._measure(self._training)[2]).float().sqrt().clamp(min=LEAST_STD).log()

    def save(self) -> bytes:
        """A checkpoint, as `load_policies_from_checkpoint` reads it from a file."""
        return encode_checkpoint({"behavior": self.dataset.behavior, **self.trainer.state_dict()})

    def restore(self, data: bytes) -> None:
        state = decode_checkpoint(data, "The data")
        if changes := differences(self.policy, state["policy"]):
            raise CheckpointError(f"The data is of another network ({'; '.join(changes)}).")
        self.trainer.load_state_dict(state)

    def _rows(self, sequences: np.ndarray) -> AgentBuffer:
        return self._data[(sequences[:, None] * self._length + np.arange(self._length)).ravel()]

    @torch.no_grad()
    def _measure(self, sequences: np.ndarray) -> list[np.ndarray]:
        """The parts of a Fit, over an evenly spread selection."""
        spread = sequences[:: -(-len(sequences) * self._length // _EVALUATION_ROWS)]
        step = max(256 // self._length, 1)
        fits, counts = [], []
        for batch in (self._rows(spread[start : start + step]) for start in range(0, len(spread), step)):
            fits.append(self.trainer.fit(batch))
            counts.append(_real_rows(batch))
        return [np.average(torch.stack(part).cpu().numpy(), 0, counts) for part in zip(*fits, strict=True)]


def _real_rows(batch: SampleBatch) -> int:
    return int(batch[AgentBuffer.MASKS].sum()) if AgentBuffer.MASKS in batch else len(batch)


def _settings_in(config: Mapping[str, Any]) -> dict[str, Any]:
    overrides = {name: config[name] for name in ("batch_size", "learning_rate", "held_out_fraction") if name in config}
    return {
        "trainer_type": "bc",
        "behavioral_cloning": {"demo_path": str(config["dataset_path"])},
        "hyperparameters": {"learning_rate_schedule": "constant", "held_out_fraction": 0, **overrides},
        **{name: config[name] for name in ("network_settings", "connectors") if name in config},
    }


def _spaces_of(env: Any, behavior: str) -> BehaviorSpaces:
    try:
        if isinstance(env, BaseEnv):
            env.reset()
            keys = list(env.behavior_specs)
            key = next((key for key in keys if behavior_name(key) == behavior), keys[0])
            return BehaviorSpaces.of(env.behavior_specs[key])
        if hasattr(env, "observation_space"):
            return BehaviorSpaces(env.observation_space, env.action_space)
        return BehaviorSpaces.of(env)
    finally:
        if hasattr(env, "close"):
            env.close()


def _split(sequences: int, length: int, fraction: float) -> tuple[np.ndarray, np.ndarray]:
    """(for training, held out). The same in every worker and after a resume."""
    block = np.arange(sequences) // max(min(_HELD_OUT_BLOCK // length, sequences // 10), 1)
    blocks = block[-1] + 1
    count = min(int(np.ceil(fraction * blocks)), blocks - 1)
    is_held_out = np.isin(block, np.random.default_rng(0).permutation(blocks)[:count])
    return np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
