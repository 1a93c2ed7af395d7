"""Which lesson each environment parameter is in."""

from __future__ import annotations

import copy
import itertools
from collections import Counter, deque
from collections.abc import Mapping, Sequence
from statistics import fmean

from trainers.settings.parameters import CompletionCriteria, Lesson, Parameter, Sampler

_SMOOTHING = 0.25


def lesson_names(lessons: Sequence[Lesson]) -> list[str]:
    """A name that is used again is numbered, so that each tells one lesson."""
    names, uses = [], Counter[str]()
    for lesson in lessons:
        uses[lesson.name] += 1
        names.append(lesson.name if uses[lesson.name] == 1 else f"{lesson.name} ({uses[lesson.name]})")
    return names


def lesson_number(lessons: Sequence[Lesson], reached: Sequence[str]) -> int:
    """Where a run goes on that has come through the lessons `reached`, although they may have been edited since."""
    numbers = {name: number for number, name in enumerate(lesson_names(lessons))}
    if reached and reached[-1] in numbers:
        return numbers[reached[-1]]
    # It was renamed or removed, so the run is in the lesson after those that it has passed.
    return min(max((numbers[name] + 1 for name in reached if name in numbers), default=0), len(lessons) - 1)


class Curriculum:
    """`numbers` are the lessons to start in. Samplers without a seed get `seed`, `seed + 1`, ... in file order."""

    def __init__(self, parameters: Mapping[str, Parameter], seed: int, numbers: Mapping[str, int]) -> None:
        self._lessons = {name: copy.deepcopy(parameter.curriculum) for name, parameter in parameters.items()}
        self.numbers = {name: min(numbers.get(name, 0), len(each) - 1) for name, each in self._lessons.items()}
        self._smoothed: dict[tuple[str, str], float] = {}  # By parameter and measure.
        seeds, windows = itertools.count(seed), dict[str, int]()
        for lesson in itertools.chain(*self._lessons.values()):
            if lesson.value.sampler_parameters.seed == -1:
                lesson.value.sampler_parameters.seed = next(seeds) % 2**31
            if criteria := lesson.completion_criteria:
                windows[criteria.behavior] = max(windows.get(criteria.behavior, 1), criteria.min_lesson_length)
        self._returns = {behavior: deque[float](maxlen=size) for behavior, size in windows.items()}
        self._group_returns = copy.deepcopy(self._returns)

    def lesson(self, name: str) -> Lesson:
        return self._lessons[name][self.numbers[name]]

    @property
    def values(self) -> dict[str, Sampler]:
        return {name: self.lesson(name).value for name in self._lessons}

    @property
    def pending(self) -> dict[str, CompletionCriteria]:
        """What each parameter that has lessons left is waiting for."""
        unfinished = [name for name, lessons in self._lessons.items() if self.numbers[name] + 1 < len(lessons)]
        return {name: criteria for name in unfinished if (criteria := self.lesson(name).completion_criteria)}

    def reached(self) -> dict[str, list[str]]:
        """By parameter, the names of its lessons up to the current one."""
        return {name: lesson_names(self._lessons[name][: number + 1]) for name, number in self.numbers.items()}

    def go_to(self, name: str, number: int, behavior: str) -> bool:
        """If the parameter's lessons follow this behavior, put it in that lesson. Gives whether that changed it."""
        lessons = self._lessons.get(name, [])
        criteria = lessons[min(number, len(lessons) - 2)].completion_criteria if len(lessons) > 1 else None
        if not criteria or criteria.behavior != behavior or self.numbers[name] == min(number, len(lessons) - 1):
            return False
        self.numbers[name] = min(number, len(lessons) - 1)
        return True

    def add_return(self, behavior: str, episode_return: float) -> None:
        if behavior in self._returns:
            self._returns[behavior].append(episode_return)

    def add_group_return(self, behavior: str, group_return: float) -> None:
        if behavior in self._group_returns:
            self._group_returns[behavior].append(group_return)

    def advance(
        self, progress: Mapping[str, float], elo: Mapping[str, float] | None = None
    ) -> dict[str, CompletionCriteria]:
        """Move each parameter on by one lesson if it is due, and give the criteria that were met.

        `progress` is the share of `max_steps` that each connected behavior has done, and `elo` the rating of each
        that has self-play.
        """
        met = {
            name: criteria
            for name, criteria in self.pending.items()
            if criteria.behavior in progress and self._is_met(name, criteria, progress, elo or {})
        }
        for name in met:
            self.numbers[name] += 1
            for returns in (*self._returns.values(), *self._group_returns.values()):
                returns.clear()
            self._smoothed = {key: reward for key, reward in self._smoothed.items() if key[0] != name}
        return met

    def _is_met(
        self, name: str, criteria: CompletionCriteria, progress: Mapping[str, float], elo: Mapping[str, float]
    ) -> bool:
        behavior, measure = criteria.behavior, criteria.measure
        returns = (self._group_returns if measure == "group_reward" else self._returns)[behavior]
        if len(returns) < criteria.min_lesson_length:
            return False
        if measure == "progress":
            return progress[behavior] > criteria.threshold
        if measure == "elo":
            return behavior in elo and elo[behavior] > criteria.threshold
        if not returns:
            return False
        reward = fmean(returns)
        if criteria.signal_smoothing:
            before = self._smoothed.get((name, measure), reward)
            reward = self._smoothed[name, measure] = _SMOOTHING * before + (1 - _SMOOTHING) * reward
        return reward > criteria.threshold
