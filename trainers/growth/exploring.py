"""How often an actor tries what it has not learned yet: its new actions, or anything after the game has changed."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.base import Learner
from trainers.algorithms.fast_ppo import FastPPOTrainer
from trainers.algorithms.fast_sac import FastSACTrainer
from trainers.algorithms.values import sequence_features
from trainers.buffers import AgentBuffer
from trainers.growth.layouts import Labels
from trainers.growth.recent_steps import EPISODE
from trainers.networks.spec import mask_logits
from trainers.networks.weights import to_tensor
from trainers.trajectory import Trajectory

_NEW_CHOICES_SHARE = 0.1
_NEW_CHOICES_EXPLORATION = 0.15  # Without it, an actor that is sure in some states never tries them there.
_LOG_STD = {False: 0.0, True: -1.0}  # By `tanh`.
_ENTROPY_SHARE, _STATES = 0.5, 512


@torch.no_grad()
def offer_new_actions(trainer: Learner, old: Labels, played: Sequence[Trajectory]) -> None:
    """Raise those that are still rare until they get tried, wherever the agent is."""
    actor, new = trainer.actor, Labels(trainer.actor.spec)
    features, allowed = _features(trainer, played)
    _widen(trainer, features, slice(len(old.continuous), None))
    trainer.count_updates()
    if actor.logits is None:
        return
    is_rare = torch.tensor([label not in old.choices and label[1] > 0 for label in new.choices], device=features.device)
    logits = actor.logits(features)
    inputs = torch.cat([features, torch.ones_like(features[:, :1])], 1).double().cpu()
    for branch in actor.spec.branch_slices:
        rare = is_rare[branch]
        rows = allowed[:, branch][:, ~rare].any(1)
        if not rare.any() or not rows.any() or logits[:, branch].softmax(1)[:, rare].sum(1).mean() > _NEW_CHOICES_SHARE:
            continue
        others = mask_logits(logits, ~allowed)[rows, branch][:, ~rare].logsumexp(1)
        wanted = others + math.log(_NEW_CHOICES_SHARE / int(rare.sum()))
        x = inputs[rows.cpu()]
        fit = torch.linalg.solve(x.T @ x + 0.1 * torch.eye(x.shape[1]), x.T @ wanted.double().cpu()).to(features)
        actor.logits.weight[branch][rare], actor.logits.bias[branch][rare] = fit[:-1], fit[-1]
        if isinstance(trainer, FastSACTrainer):
            _be_hopeful(trainer, branch, rare, played)
            trainer.exploration.explore_at_least(_NEW_CHOICES_EXPLORATION)


@torch.no_grad()
def explore_again(trainer: Learner, played: Sequence[Trajectory]) -> None:
    """Make a sure policy unsure. Its likeliest action stays the same in every state."""
    actor = trainer.actor
    features, allowed = _features(trainer, played)
    _widen(trainer, features, slice(None))
    if isinstance(trainer, FastSACTrainer):
        trainer.exploration.restart_spells()
    trainer.count_updates()
    if actor.logits is None:
        return
    for branch in actor.spec.branch_slices:
        most = allowed[:, branch].sum(1).clamp(min=1).log().mean()
        for _ in range(30):
            logits = mask_logits(actor.logits(features), ~allowed)[:, branch]
            if torch.special.entr(logits.softmax(1)).sum(1).mean() >= _ENTROPY_SHARE * most:
                break
            actor.logits.weight[branch] *= 0.8
            actor.logits.bias[branch] *= 0.8


def measure_rewards_again(trainer: Learner, steps: AgentBuffer) -> None:
    """Auto's trainers scale rewards by their size so far, which no longer holds."""
    if isinstance(trainer, FastSACTrainer | FastPPOTrainer):
        trainer.returns.forget()
        for episode in np.unique(steps[EPISODE]):
            rewards, dones = (
                steps[name][steps[EPISODE] == episode] for name in (AgentBuffer.REWARDS, AgentBuffer.DONES)
            )
            trainer.returns.add(None, rewards, True, True, bool(dones[-1]))


def _be_hopeful(trainer: FastSACTrainer, branch: slice, rare: Tensor, played: Sequence[Trajectory]) -> None:
    """This actor follows its critics at once. So they rate an untried choice as the best, in a share of the states."""
    sensors = [np.concatenate(each) for each in zip(*(t.frames for t in played), strict=True)]
    perception = trainer.actor.body.perceive(trainer.network_inputs([sensor[-_STATES:] for sensor in sensors]))
    mean = trainer.actor.heads(trainer.actor.body.combine(perception)).mean
    values = trainer.critic.q(perception.parts, None if mean is None else mean.tanh()).mean(0)[:, 1:][:, branch]
    gaps = values[:, ~rare].amax(1, keepdim=True) - values[:, rare]
    rise = gaps.quantile(_NEW_CHOICES_SHARE, dim=0).clamp(min=0)
    trainer.critic.q.head_bias[:, 1:][:, branch][:, rare] += rise[:, None]


def _widen(trainer: Learner, features: Tensor, actions: slice) -> None:
    actor, least = trainer.actor, _LOG_STD[trainer.actor.spec.tanh]
    if actor.log_std is not None:
        actor.log_std[:, actions].clamp_(min=least)
    elif actor.log_std_head is not None:
        actor.log_std_head.bias[actions] += (least - actor.log_std_head(features).mean(0)[actions]).clamp(min=0)


def _features(trainer: Learner, played: Sequence[Trajectory]) -> tuple[Tensor, Tensor]:
    """(the actor's features at each step, the choices that were allowed)"""
    choices = sum(trainer.actor.spec.branches)
    each = [sequence_features(trainer.actor.body, trainer.policy.standardise(t.frames), trainer.device) for t in played]
    masks = [t.columns.get(AgentBuffer.ACTION_MASK, np.zeros((len(t), choices), bool)) for t in played]
    return torch.cat([features[:-1] for features in each]), to_tensor(~np.concatenate(masks), trainer.device)
