"""Where a run's ramps stand, as a curve and in words."""

from __future__ import annotations

import numpy as np

from trainers.report.curves import Curve
from trainers.report.runs import Run
from trainers.report.trend import Answer

_CLEAR_LEAD = 0.3  # Of the way. A ramp can be a fifth of it ahead of the agent's skill.


def share(run: Run, behavior: str, step: float = np.inf) -> float | None:
    """How much of the way the slowest of its ramps had come by this step. None if it has none."""
    paths = filter(None, run.recorded(behavior).ramps.values())
    return min((next((p for p in path[::-1] if p.step <= step), path[0]).share for path in paths), default=None)


def last_move(run: Run, behavior: str) -> int:
    return max((point.step for path in run.recorded(behavior).ramps.values() for point in path[-1:]), default=0)


def standing(run: Run, behavior: str) -> str:
    values = ", ".join(f"{name} {p.value:g}" for name, path in run.recorded(behavior).ramps.items() for p in path[-1:])
    way = share(run, behavior)
    return f"{'at its hard end' if way == 1 else f'{way:.0%} of the way'}, with {values}"


def curve(behavior: str, parameter: str, run: Run) -> Curve | None:
    """Each value holds until the next."""
    data = run.recorded(behavior)
    if not (path := data.ramps.get(parameter)):
        return None
    last = path[-1]
    end = max(data.step, last.step), max([last.seconds, *(point.seconds for point in data.curve[-1:])])
    steps, seconds = np.repeat([*(point[:2] for point in path), end], 2, axis=0)[1:-1].T
    return Curve(steps, seconds / 60, np.repeat([point.value for point in path], 2))


def lead(run: Run, earlier: Run, behavior: str) -> Answer | None:
    """Of two runs with the same ramps, the one that is clearly further along, and was so with as many steps."""
    detail = f"The ramp is {standing(run, behavior)}. In {earlier.name} it ended {standing(earlier, behavior)}."
    for ahead, behind, mood, headline in ((run, earlier, "good", "Yes"), (earlier, run, "bad", "No, it is behind")):
        shares = [share(ahead, behavior, step) or 0 for step in (behind.recorded(behavior).step, np.inf)]
        if min(shares) - (share(behind, behavior) or 0) >= _CLEAR_LEAD:
            return Answer(mood, headline, detail)
    return None
