"""Checking a guess of where a sensor's elements have gone, by what each element looks like in play."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import BehaviorSpec

from envs.mapping import GONE, BehaviorMapping, Placement
from trainers.buffers import AgentBuffer
from trainers.filters import MeanStdFilter
from trainers.growth.recent_steps import NEXT_OBS, OBS

_CLEARLY_BETTER, _UNRELATED = 0.7, 2.0


class Profile(NamedTuple):
    """What the columns of OBS look like. A normalizer knows only the first two fields."""

    mean: np.ndarray
    std: np.ndarray
    traits: np.ndarray | None = None  # [columns, traits], each within ±1.
    correlations: np.ndarray | None = None  # [2, columns, columns]: with each other, and with each other's change.

    @classmethod
    def of(cls, steps: AgentBuffer, actions: np.ndarray) -> Profile:
        """`actions` are those of the steps, in the new behavior's form."""
        obs = np.nan_to_num(steps[OBS]).astype(float)
        change = np.nan_to_num(steps[NEXT_OBS]) - obs
        now, moves, pushes = ((x - x.mean(axis=0)) / (x.std(axis=0) + 1e-9) for x in (obs, change, actions))
        flags = [obs == obs.round(), change == 0, obs >= 0, obs == 1]
        traits = np.vstack([*(flag.mean(axis=0) for flag in flags), pushes.T @ moves / len(obs)]).T
        return cls(obs.mean(axis=0), obs.std(axis=0), traits, np.stack([now.T @ now, now.T @ moves]) / len(obs))

    @classmethod
    def of_filters(cls, filters: Sequence[MeanStdFilter]) -> Profile:
        return cls(np.concatenate([each.mean for each in filters]), np.concatenate([each.std for each in filters]))


def paired_columns(mapping: BehaviorMapping) -> tuple[np.ndarray, np.ndarray]:
    """The old and the new column in OBS of each vector element that carries over."""
    pairs = [_columns(mapping, index, placement) for index, placement in enumerate(mapping.sensors)]
    old, new = np.hstack(pairs)
    return old, new


def corrected(mapping: BehaviorMapping, old: Profile, new: Profile) -> tuple[BehaviorMapping, bool]:
    """(the mapping that the observations bear out, whether they bear out all of its guesses)"""
    unlike = _unlikeness(old, new)
    is_confirmed = True
    for index, options in enumerate(mapping.alternatives):
        if not (guess := mapping.sensors[index]).guess:
            continue
        if len(mapping.old.observation_specs[index].shape) != 1:
            is_confirmed = False
            continue
        taken = {other.sensor for other in mapping.sensors} - {guess.sensor, GONE}
        options = [each for each in [*options, _aligned(mapping, index, unlike)] if each.sensor not in taken]
        costs = [_costs(mapping, index, each, unlike, old, new) for each in [guess, *options]]
        best = int(np.argmin([np.mean(each) for each in costs[1:]]))
        differs = (options[best].elements != guess.elements) | (options[best].sensor != guess.sensor)
        is_better = differs.any() and costs[1 + best][differs].mean() < _CLEARLY_BETTER * costs[0][differs].mean()
        if is_better:
            sensors = (*mapping.sensors[:index], options[best], *mapping.sensors[index + 1 :])
            mapping = replace(mapping, sensors=sensors)
        is_confirmed &= bool((is_better or not differs.any()) and np.mean(costs[1 + best]) < _UNRELATED)
    return mapping, is_confirmed


def vector_starts(spec: BehaviorSpec) -> list[int]:
    """Each sensor's first column in OBS, and then their number."""
    return [*accumulate((s.shape[0] if len(s.shape) == 1 else 0 for s in spec.observation_specs), initial=0)]


def _columns(mapping: BehaviorMapping, index: int, placement: Placement) -> np.ndarray:
    """[old and new, elements that are kept]"""
    kept = np.flatnonzero((placement.elements != GONE) & (len(mapping.old.observation_specs[index].shape) == 1))
    return np.stack(
        [
            vector_starts(mapping.old)[index] + kept,
            vector_starts(mapping.new)[placement.sensor] + placement.elements[kept],
        ]
    )


def _unlikeness(old: Profile, new: Profile) -> np.ndarray:
    """[old columns, new columns]. An agent that is misled strays further, so the spread counts for little."""
    spread = old.std[:, None] + new.std + 1e-6
    shift = np.abs(old.mean[:, None] - new.mean)
    unlike = 2 * shift / (shift + spread) + np.square((old.std[:, None] - new.std) / spread)
    if old.traits is not None and new.traits is not None:
        for was, now in zip(old.traits.T, new.traits.T, strict=True):
            unlike += np.abs(was[:, None] - now)
    return np.asarray(unlike)


def _costs(
    mapping: BehaviorMapping, index: int, placement: Placement, unlike: np.ndarray, old: Profile, new: Profile
) -> np.ndarray:
    """How badly each element of an old sensor fits its place."""
    was, now = _columns(mapping, index, placement)
    if not len(was):
        return np.full(len(placement.elements), _UNRELATED)
    kept = unlike[was, now]
    if old.correlations is not None and new.correlations is not None:
        gaps = np.abs(old.correlations[:, was[:, None], was] - new.correlations[:, now[:, None], now])
        kept = kept + (gaps.mean(axis=1) + gaps.mean(axis=2)).sum(axis=0)
    costs = np.full(len(placement.elements), kept.mean())
    costs[placement.elements != GONE] = kept
    return costs


def _aligned(mapping: BehaviorMapping, index: int, unlike: np.ndarray) -> Placement:
    """The best placement that keeps the order of the elements, for a vector that has grown in several places."""
    guess = mapping.sensors[index]
    size, grown = len(guess.elements), mapping.new.observation_specs[guess.sensor].shape[0]
    if grown <= size or not np.array_equal(guess.elements, np.arange(size)):
        return guess
    unlike = unlike[vector_starts(mapping.old)[index] :, vector_starts(mapping.new)[guess.sensor] :]
    totals = np.zeros((size + 1, grown - size + 1))  # By the elements placed, and the new ones before the last.
    for element in range(size):
        totals[element + 1] = (
            np.minimum.accumulate(totals[element]) + unlike[element, element : element + len(totals[0])]
        )
    elements, skipped = np.arange(size), grown - size
    for element in reversed(range(size)):
        skipped = int(totals[element + 1, : skipped + 1].argmin())
        elements[element] += skipped
    new = np.setdiff1d(np.arange(grown), elements).tolist()
    return guess._replace(elements=elements, guess=f"the new ones are at the indices {new}")
