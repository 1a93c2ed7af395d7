"""A ray sensor as rays: what each one hits, and how far away."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trainers.report.charts import COLOURS
from trainers.results.diagnostics.agent_view.format import SensorView

_WIDEST = math.radians(70)  # Unity's default. The game does not send its angles.


class Hit(NamedTuple):
    tag: str
    colour: str
    share: float


class Ray(NamedTuple):
    """`x` and `y` are its direction, with y ahead. `distance` is the mean of its hits, as a share of its length."""

    name: str
    x: float
    y: float
    hits: list[Hit]
    distance: float | None
    reliance: float | None

    @property
    def usual_hit(self) -> Hit:
        return max(self.hits, key=lambda hit: hit.share)


def rays_of(sensor: SensorView) -> list[Ray]:
    """From left to right. Of a stacked sensor, the newest cast is shown."""
    assert sensor.rays
    places, tags = sensor.rays.places, [*sensor.tag_names(), "untagged"]
    colours = [*(COLOURS[index % (len(COLOURS) - 1)] for index in range(len(tags) - 1)), COLOURS[-1]]
    shape = (-1, len(places), len(tags) + 1)
    reliances = np.reshape(sensor.element_reliance, shape).sum(axis=(0, 2)) if sensor.element_reliance else None
    rays = []
    for index in np.argsort(places):
        *shares, missed, distance = np.reshape(sensor.mean, shape)[-1, index].tolist()
        shares.append(max(1 - missed - sum(shares), 0))
        angle = _WIDEST * places[index] / max(*places, 1)
        rays.append(
            Ray(
                sensor.rays.name_of(index),
                math.sin(angle),
                math.cos(angle),
                [Hit(*each) for each in zip(tags, colours, shares, strict=True)],
                min(max((distance - missed) / (1 - missed), 0), 1) if missed < 1 else None,  # A miss counts as 1.
                None if reliances is None else float(reliances[index]),
            )
        )
    return rays
