"""Makes the view of a behavior from the sample of its episodes."""

from __future__ import annotations

import base64
import io
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from envs.brain import as_float_observation
from envs.spaces import is_continuous, leaf_spaces
from envs.unity.rays import ray_layout, ray_places
from trainers.buffers import AgentBuffer
from trainers.connectors.feel import OWN_ACTIONS
from trainers.policy import Policy
from trainers.results.diagnostics.agent_view.format import (
    BehaviorView,
    ContinuousActionView,
    EpisodeView,
    Picture,
    RaysView,
    SensorView,
)
from trainers.results.diagnostics.agent_view.reliance import measure_reliance
from trainers.results.diagnostics.journal import BehaviorData
from trainers.results.diagnostics.monitors.episodes import EpisodeMonitor
from trainers.results.diagnostics.monitors.sample import SampledEpisode
from trainers.trajectory import TrajectoryBatch

if TYPE_CHECKING:
    from trainers.algorithms.base import Learner

_PROBED_STEPS, _PROBED_LARGE_STEPS, _SMALL_STEP = 128, 32, 64  # A small step has up to that many numbers.
_RECENT_EPISODES, _SHOWN_ACTIONS, _STEPS_FOR_RAYS = 30, 8, 256
_BINS, _AT_LIMIT = 20, 0.01
_COLOUR_PICTURES, _SHOWN_CHANNELS, _LONGEST_SIDE = 4, 12, 128


def view_of(trainer: Learner, monitor: EpisodeMonitor) -> BehaviorView:
    """It changes nothing in the trainer, and draws from a generator of its own."""
    data, sample = monitor.data, monitor.sample
    view, episodes = BehaviorView(data.step, endings=monitor.endings()), sample.episodes
    if not episodes:
        return view
    _add_sensors(view, trainer.policy, data, TrajectoryBatch.of([part for each in episodes for part in each.tail]))
    _add_actions(view, trainer.policy, np.concatenate([each.actions() for each in episodes]))
    labels = trainer.settings.labels
    view.action_labels, view.choice_labels = labels.actions, labels.choices
    for sensor in view.sensors:
        sensor.labels = labels.sensors.get(labels.key_of(sensor.name), [])
    ranked = sorted(list(sample.ended)[-_RECENT_EPISODES:], key=lambda each: each.outcome or ())
    if ranked:
        chosen = {"best": ranked[-1], "typical": ranked[len(ranked) // 2], "worst": ranked[0]}
        view.episodes = [
            _episode(label, episode, trainer, data, view.action_names()) for label, episode in chosen.items()
        ]
    return view


def _add_sensors(view: BehaviorView, policy: Policy, data: BehaviorData, batch: TrajectoryBatch) -> None:
    is_small = sum(frames[0].size for frames in batch.frames) <= _SMALL_STEP
    rows = np.random.default_rng(0).permutation(len(batch))[: _PROBED_STEPS if is_small else _PROBED_LARGE_STEPS]
    probed = [frames[batch.row_frames[rows]] for frames in batch.frames]
    for index, frames in enumerate(batch.frames):
        name = data.sensor_name(index, policy.observed_sensors) if index < policy.observed_sensors else OWN_ACTIONS
        view.sensors.append(_sensor(name, probed[index] if frames.ndim == 4 else frames))

    inputs = policy.standardise(probed)
    if policy.network.spec.memory_size:
        inputs.append(batch.columns[AgentBuffer.MEMORY][rows])
    forbidden = batch.columns.get(AgentBuffer.ACTION_MASK)
    found = measure_reliance(policy.network, inputs, None if forbidden is None else forbidden[rows])
    for sensor, reliance in zip(view.sensors, found, strict=False):
        sensor.reliance, sensor.element_reliance = round(reliance.share, 4), _rounded(reliance.elements)
    if policy.network.spec.memory_size:
        view.memory_reliance = round(found[-1].share, 4)


def _sensor(name: str, frames: np.ndarray) -> SensorView:
    shape = list(frames.shape[1:])
    if not frames.size:
        return SensorView(name, shape, [], [], [])
    frames = as_float_observation(frames)
    values = frames.reshape(-1, shape[-1])
    if len(shape) == 2 and values.any():  # Rows of zeros only pad an entity buffer.
        values = values[values.any(axis=1)]
    values = np.ascontiguousarray(values.T)  # NumPy reduces far faster along rows.
    low, mean, high = (_rounded(each(values, axis=1)) for each in (np.min, np.mean, np.max))
    view = SensorView(name, shape, low, mean, high, pictures=_pictures(frames) if len(shape) == 3 else [])
    some = frames[:: len(frames) // _STEPS_FOR_RAYS + 1]
    if layout := ray_layout(name, some):
        view.rays = RaysView(layout.tags, ray_places(layout, some))
    return view


def _pictures(frames: np.ndarray) -> list[Picture]:
    """A few steps of a camera. A grid or a stack has more channels than a picture, so it gets one for each."""
    low, high = min(float(frames.min()), 0), max(float(frames.max()), 1)
    shown = np.rint((frames[:_COLOUR_PICTURES] - low) / (high - low) * 255).astype(np.uint8)
    if frames.shape[-1] in (1, 3):
        return [Picture(f"sample {index + 1}", _png(frame)) for index, frame in enumerate(shown)]
    channels = range(min(frames.shape[-1], _SHOWN_CHANNELS))
    return [Picture(f"channel {channel}", _png(shown[0, ..., channel : channel + 1])) for channel in channels]


def _png(pixels: np.ndarray) -> str:
    image, file = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels), io.BytesIO()
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode("ascii")


def _add_actions(view: BehaviorView, policy: Policy, actions: np.ndarray) -> None:
    view.sampled_steps, spec = len(actions), policy.network.spec
    boxes = [leaf for leaf in leaf_spaces(policy.action_space) if is_continuous(leaf)]
    bounds = [pair for box in boxes for pair in zip(box.low.ravel().tolist(), box.high.ravel().tolist(), strict=True)]
    for taken, (low, high) in zip(actions.T, bounds, strict=False):
        view.continuous_actions.append(_continuous_action(taken, low, high))
    for taken, size in zip(actions.T[spec.continuous :], spec.branches, strict=True):
        view.discrete_actions.append(_rounded(np.bincount(taken.astype(int), minlength=size) / len(taken)))


def _continuous_action(taken: np.ndarray, low: float, high: float) -> ContinuousActionView:
    has_limits = np.isfinite(high - low)
    if not has_limits:
        low, high = float(taken.min()), float(taken.max())
    place = np.clip((taken - low) / ((high - low) or 1), 0, 1)
    at_limit = float((np.minimum(place, 1 - place) <= _AT_LIMIT).mean()) if has_limits else 0.0
    counts = np.bincount(np.minimum(place * _BINS, _BINS - 1).astype(int), minlength=_BINS)
    return ContinuousActionView(low, high, float(taken.mean()), at_limit, _rounded(counts / len(taken)))


def _episode(
    label: str, episode: SampledEpisode, trainer: Learner, data: BehaviorData, names: list[str]
) -> EpisodeView:
    outcome, rewards = episode.outcome, episode.rewards()
    assert outcome
    estimates = trainer.estimate_values(episode.joined_tail())
    known = [] if estimates is None else _rounded(estimates[-len(rewards) :])
    values: list[float | None] = [None] * (len(rewards) - len(known))
    actions = zip(names[:_SHOWN_ACTIONS], episode.actions().T, strict=False)
    return EpisodeView(
        label,
        outcome.total_reward,
        outcome.length,
        outcome.ending(data.usual_reward),
        outcome.length - len(rewards),
        _rounded(rewards),
        [*values, *known],
        {name: _rounded(taken) for name, taken in actions},
    )


def _rounded(values: Any) -> list[float]:
    """To five digits, which keeps the file small whatever the scale."""
    values = np.nan_to_num(np.asarray(values, float))
    scale = 10.0 ** (4 - np.floor(np.log10(np.maximum(np.abs(values), 1e-17))))
    return (np.rint(values * scale) / scale).tolist()
