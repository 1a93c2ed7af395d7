"""Random network distillation: an observation pays as long as a fixed random function of it is hard to predict."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.signals.base import RewardSignal
from trainers.algorithms.signals.encoder import Encoder
from trainers.buffers import AgentBuffer
from trainers.policy import Policy
from trainers.settings.rewards import RNDSettings


class RND(RewardSignal):
    SETTINGS = RNDSettings
    ENDS_WITH_EPISODE = False

    def __init__(self, policy: Policy, settings: RNDSettings, rng: np.random.Generator, device: torch.device) -> None:
        super().__init__(policy, settings, rng, device)
        self.predictor = Encoder(policy, settings.network_settings)
        self.target = Encoder(policy, settings.network_settings).requires_grad_(False)

    def observe(self, batch: AgentBuffer) -> None:
        self.predictor.feed(batch.obs)
        self.target.feed(batch.obs)

    def rewards(self, batch: AgentBuffer) -> Tensor:
        sensors = self.tensors(batch.obs)
        return (self.predictor(sensors) - self.target(sensors)).square().sum(1)

    def loss(self, batch: AgentBuffer) -> tuple[Tensor, dict[str, Tensor]]:
        loss = self.rewards(batch).mean()
        return loss, {"Losses/RND Loss": loss}
