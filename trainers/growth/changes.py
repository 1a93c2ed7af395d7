"""Whether a game still does what it did, judged from steps of then and now.

A policy that plays differently visits other states, and that must not pass for a change. So a step is compared with its
nearest neighbors: one from the other time, and one from another episode of its own time that is no nearer. In an
unchanged game, the first predicts its outcome at least as well as the second.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from envs.mapping import BehaviorMapping
from trainers.buffers import AgentBuffer
from trainers.growth.placements import paired_columns
from trainers.growth.recent_steps import AGE, EPISODE, NEXT_OBS, OBS, RETURN, is_event

_MOST_QUERIES, _MOST_COLUMNS = 400, 128
_PIECE = 32  # Steps of an episode that count as one witness.
_CHANCE, _SHARE, _SIGNIFICANCE = 0.3, 0.8, 1e-5  # Of a witness against an unchanged game; for an alarm; of that alarm.
_LEAST_EPISODES = 10
_NEIGHBORS, _LEAST_OVERLAP, _SAME_DISTANCE = 8, 0.3, 1e-3
_OTHER_SCALE, _REWARDS_FOR_A_SCALE, _LEAST_COSINE = 30, 100, 0.7


class Era(NamedTuple):
    """Steps of one time, with the observations and actions that both times have."""

    steps: AgentBuffer
    before: np.ndarray  # Standardised: the observation, how it last changed, and the action.
    after: np.ndarray  # The same, then the observation's change, and the episode's age and end.
    change: np.ndarray


def eras(old: AgentBuffer, new: AgentBuffer, mapping: BehaviorMapping) -> tuple[Era, Era]:
    was, now = paired_columns(mapping)
    is_known = ~np.isnan(old[OBS][0, was])
    was, now = (columns[is_known][:: len(columns) // _MOST_COLUMNS + 1] for columns in (was, now))
    obs, following = (np.vstack([old[name][:, was], new[name][:, now]]).astype(float) for name in (OBS, NEXT_OBS))
    actions = np.vstack([mapping.actions(old[AgentBuffer.ACTIONS])[0], new[AgentBuffer.ACTIONS]])
    size, branches = mapping.new.action_spec
    choices = [2 * np.eye(count)[actions[:, size + i].astype(int)] for i, count in enumerate(branches) if count < 100]
    ages, dones, returns = (np.concatenate([old[name], new[name]]) for name in (AGE, AgentBuffer.DONES, RETURN))
    if np.array_equal(*(each[: len(old)][old[AgentBuffer.DONES]] for each in (obs, following))):
        following[dones] = obs[dones]  # A replay buffer lacks them.
    change = _standardised(following - obs)
    # The last step's change shows a speed that the game does not report. Among many rays, it would only blur.
    earlier = np.roll(change, 1, axis=0) * (ages == np.roll(ages, 1) + 1)[:, None] * (len(was) <= 32)
    weight = math.sqrt(max(len(was) / 4 / actions.shape[1], 1))  # Among many rays, an action would count for nothing.
    taken = np.hstack([_standardised(actions[:, :size]), *choices])
    before = np.hstack([_standardised(obs), 0.5 * earlier, weight * taken])
    after = np.hstack([before, change, _standardised(ages[:, None]), 5 * np.stack([dones, ~np.isnan(returns)], 1)])
    before, after = before.astype(np.float32), after.astype(np.float32)
    first, second = slice(len(old)), slice(len(old), None)
    return Era(old, before[first], after[first], change[first]), Era(new, before[second], after[second], change[second])


def rewards_differ(old: Era, new: Era) -> bool:
    """Whether the same step earns something else."""
    rewards = np.concatenate([era.steps[AgentBuffer.REWARDS] for era in (old, new)])[:, None].astype(float)
    inputs = np.vstack([old.after, new.after])
    # Each is in units of the least difference that counts. Among fixed amounts, even a tiny one does.
    exact = rewards / max(1e-5 * np.abs(rewards).max(), 1e-12) * _has_fixed_rewards(old.steps)
    outcomes = np.split(np.hstack([exact, 10 * _unexplained(_standardised(rewards), inputs)]), [len(old.steps)])
    # A reward that is gone shows only from the old side.
    for own, other, (own_outcomes, other_outcomes) in ((new, old, outcomes[::-1]), (old, new, outcomes)):
        for rows in _kinds_of_step(own.steps):
            if _contradicts(own.steps, rows, (own.after, other.after), (own_outcomes, other_outcomes)):
                return True
    return False


def outcomes_differ(old: Era, new: Era) -> bool:
    """Whether the same action in the same state leads somewhere else."""
    unexplained = _unexplained(np.vstack([old.change, new.change]), np.vstack([old.before, new.before]))
    was, now = np.split(20 * unexplained, [len(old.steps)])
    return _contradicts(new.steps, np.flatnonzero(np.isnan(new.steps[RETURN])), (new.before, old.before), (now, was))


def aims_agree(old: Era, new: Era) -> bool:
    """Whether what earned much still does, as when a reward was only scaled."""
    events = np.flatnonzero(is_event(new.steps))[-_MOST_QUERIES:]
    rows = np.union1d(events, np.arange(0, len(new.steps), len(new.steps) // _MOST_QUERIES + 1))
    rows, nearest, _ = _neighbors(new.steps, rows, (new.after, old.after))
    was, now = old.steps[AgentBuffer.REWARDS][nearest].astype(float), new.steps[AgentBuffer.REWARDS][rows].astype(float)
    return bool(was @ now > _LEAST_COSINE * np.linalg.norm(was) * np.linalg.norm(now))


def overlap(old: Era, new: Era) -> bool:
    """Whether a good share of the new steps have an old one like them."""
    rows = np.arange(0, len(new.steps), len(new.steps) // _MOST_QUERIES + 1)
    return len(_neighbors(new.steps, rows, (new.before, old.before))[0]) >= _LEAST_OVERLAP * len(rows)


def first_returns(new: AgentBuffer) -> np.ndarray:
    """Short episodes end first, and are often the failures. So one counts only once all earlier ones have ended."""
    has_ended = ~np.isnan(new[RETURN])
    unfinished = np.setdiff1d(new[EPISODE][-len(new) // 4 :], new[EPISODE][has_ended])
    return new[RETURN][has_ended & (new[EPISODE] < unfinished.min(initial=new[EPISODE].max(initial=0) + 1))][:60]


def can_judge(returns: np.ndarray) -> bool:
    return len(returns) >= _LEAST_EPISODES


def return_has_fallen(was: np.ndarray, now: np.ndarray) -> bool:
    """Whether nearly all new episodes earn less than nearly all old ones."""
    if not (can_judge(was) and can_judge(now)):
        return False
    lower = (np.sign(was[:, None] - now).mean() + 1) / 2  # The chance that a new episode earns less than an old one.
    spread = math.sqrt((len(was) + len(now) + 1) / (12 * len(was) * len(now)))  # Of that, in an unchanged game.
    return bool(lower - 0.5 > max(3.7 * spread, 0.25) and now.mean() < was.mean() - 0.25 * abs(was.mean()))


def _has_fixed_rewards(steps: AgentBuffer) -> bool:
    return len(np.unique(steps[AgentBuffer.REWARDS])) <= len(steps) // 10


def gives_other_amounts(old: AgentBuffer, new: AgentBuffer) -> bool:
    """Most games give a few fixed amounts. A new one may be a goal or a death that was only now found, unless another
    has gone, or it comes in the middle of most episodes."""
    sizes = [np.abs(each[AgentBuffer.REWARDS][each[AgentBuffer.REWARDS] != 0]) for each in (old, new)]
    if min(map(len, sizes)) >= _REWARDS_FOR_A_SCALE:
        ratios = np.quantile(sizes[1], [0.1, 0.5, 1]) / np.quantile(sizes[0], [0.1, 0.5, 1])
        if ratios.min() > _OTHER_SCALE or ratios.max() < 1 / _OTHER_SCALE:
            return True
    if not _has_fixed_rewards(old):
        return False
    if min(_episodes_with_own_value(new, old), _episodes_with_own_value(old, new)) >= _LEAST_EPISODES:
        return True
    most = max(2 * _LEAST_EPISODES, len(np.unique(new[EPISODE])) / 2)
    return len(old) >= len(new) and _episodes_with_own_value(new[np.isnan(new[RETURN])], old) >= most


def _episodes_with_own_value(own: AgentBuffer, other: AgentBuffer) -> int:
    """The most episodes that share one reward which the other steps never have."""
    rewards, known = own[AgentBuffer.REWARDS], np.unique(other[AgentBuffer.REWARDS])
    values, counts = np.unique(rewards, return_counts=True)
    unknown = [value for value in values[counts >= _LEAST_EPISODES] if not np.isclose(value, known, atol=0).any()]
    return max((len(np.unique(own[EPISODE][rewards == value])) for value in unknown), default=0)


def _kinds_of_step(steps: AgentBuffer) -> Iterator[np.ndarray]:
    """Rare steps are looked at apart, as the usual ones would outvote them."""
    rewards, events = steps[AgentBuffer.REWARDS], is_event(steps)
    yield np.flatnonzero(~events)
    yield np.flatnonzero(~np.isnan(steps[RETURN]))
    values, counts = np.unique(rewards[events], return_counts=True)
    for value in values[np.argsort(-counts)[:4]]:
        yield np.flatnonzero(events & (rewards == value))


def _contradicts(
    steps: AgentBuffer, rows: np.ndarray, inputs: tuple[np.ndarray, ...], outcomes: tuple[np.ndarray, ...]
) -> bool:
    """Whether, for any outcome, the other time's neighbors of these rows are far worse than their own time's."""
    if len(rows) < _LEAST_EPISODES:
        return False
    rows, nearest, rival = _neighbors(steps, rows[:: len(rows) // _MOST_QUERIES + 1], inputs)
    excess = (outcomes[0][rows] - outcomes[1][nearest]) ** 2 - 4 * (outcomes[0][rows] - outcomes[0][rival]) ** 2 - 1
    pieces, piece = np.unique(steps[EPISODE][rows] * 2**24 + steps[AGE][rows] // _PIECE, return_inverse=True)
    totals = np.zeros((len(pieces), excess.shape[1]))
    np.add.at(totals, piece, excess)
    count, witnesses = len(pieces), int((totals > 0).sum(axis=0).max(initial=0))
    chance = sum(math.comb(count, k) * _CHANCE**k * (1 - _CHANCE) ** (count - k) for k in range(witnesses, count + 1))
    return witnesses >= _SHARE * count and chance < _SIGNIFICANCE


def _neighbors(steps: AgentBuffer, rows: np.ndarray, inputs: tuple[np.ndarray, ...]) -> tuple[np.ndarray, ...]:
    """(the rows whose like the other time has too; the nearest row there; one here that is no nearer)"""
    own, other = (_distances(inputs[0][rows], each) for each in inputs)
    nearest = other.argmin(axis=1)
    reach = other[np.arange(len(rows)), nearest]
    own[steps[EPISODE][rows, None] == steps[EPISODE]] = np.inf
    is_nearer = own < reach[:, None] - _SAME_DISTANCE
    own[is_nearer] = np.inf
    is_familiar = (is_nearer.sum(axis=1) <= _NEIGHBORS) & np.isfinite(own.min(axis=1))
    return rows[is_familiar], nearest[is_familiar], own.argmin(axis=1)[is_familiar]


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.asarray(np.square(a).sum(axis=1)[:, None] - 2 * a @ b.T + np.square(b).sum(axis=1))


def _standardised(values: np.ndarray) -> np.ndarray:
    return np.asarray(((values - values.mean(axis=0)) / (values.std(axis=0) + 1e-6)).clip(-5, 5))


def _unexplained(targets: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """What is left after a linear fit. Neighbors are never equal, and this takes out most of what that adds."""
    inputs = inputs - inputs.mean(axis=0)
    weights = np.linalg.solve(inputs.T @ inputs + np.eye(inputs.shape[1]), inputs.T @ targets)
    return np.asarray(targets - inputs @ weights)
