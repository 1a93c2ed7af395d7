"""The rules of advice about what the agent observes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from trainers.results.diagnostics.advice.episodes import FEWEST_STEPS, has_played_enough
from trainers.results.diagnostics.journal import Advice, BehaviorData, SensorData

_STEPS_FOR_A_FLAG = 20_000  # A flag may rightly stay down for long.
_TINY = 1e-3


def unchanging(data: BehaviorData) -> Iterator[Advice]:
    for index, sensor in enumerate(data.sensors) if has_played_enough(data) else ():
        name = data.sensor_name(index, len(data.sensors))
        if _may_be_flags(sensor) and data.steps_seen < _STEPS_FOR_A_FLAG and data.step < data.max_steps:
            continue
        if math.prod(sensor.shape) and not sensor.changed:
            camera = " A camera sees nothing under --no-graphics." if len(sensor.shape) == 3 else ""
            yield Advice(
                "constant observation",
                f"The observation of {name}, of shape {sensor.shape}, never changed in {data.steps_seen:,} steps.",
                f"check the code that fills it, or remove the sensor.{camera}",
            )
        elif stuck := _wrongly_stuck(sensor):
            yield Advice(
                "constant observation",
                f"Part of the observation of {name} never changed in {data.steps_seen:,} steps: "
                f"{_elements(stuck, 'always ')}.",
                "check what CollectObservations() writes there, counting from 0, or leave it out.",
            )


def _may_be_flags(sensor: SensorData) -> bool:
    """A whole vector of zeros is rather one that nothing fills."""
    values = set(sensor.stuck.values())
    is_unfilled = values == {0} and not sensor.changed and len(sensor.stuck) > 1
    return bool(values) and values <= {0, 1} and not is_unfilled


def _wrongly_stuck(sensor: SensorData) -> dict[int, float]:
    """Leaves out a one-hot code or a ray's tag that has not come up yet, and the height of a thing on a flat floor."""
    stuck = sensor.stuck
    has_flags = sensor.has_flags or {0, 1} <= set(stuck.values())

    def is_a_height(index: int) -> bool:
        return 0 < index < sensor.shape[0] - 1 and index - 1 not in stuck and index + 1 not in stuck

    return {i: value for i, value in stuck.items() if not (is_a_height(i) or (has_flags and value in (0, 1)))}


def out_of_scale(data: BehaviorData) -> Iterator[Advice]:
    for index, sensor in enumerate(data.sensors) if data.steps_seen >= FEWEST_STEPS else ():
        is_tiny = sensor.largest is not None and 0 < sensor.largest < _TINY and sensor.changed
        if not data.normalized and (sensor.large or is_tiny):
            sizes = (
                f"no sampled value exceeds {sensor.largest:.2g}"
                if is_tiny
                else _elements(sensor.large, "often as large as ")
            )
            yield Advice(
                "observation out of scale",
                f"The observation of {data.sensor_name(index, len(data.sensors))} is far out of scale, and normalize "
                f"is off: {sizes}.",
                "set normalize: true under network_settings in a new run, or scale it to about -1..1 in the game.",
            )


def _elements(values: Mapping[int, float], when: str) -> str:
    named = [f"element {index} is {when}{value:.4g}" for index, value in list(values.items())[:4]]
    return ", ".join(named) + (f", and {len(values) - len(named)} more" if len(values) > len(named) else "")
