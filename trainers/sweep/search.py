"""What Optuna decides: which settings to try next, and which trials to give up. Each question gets a fresh study."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from trainers.settings.sweep import Dimension, Range, Values
from trainers.sweep.state import STAGES, Trial, finalists

_RANDOM_TRIALS = 6
_GUIDED_DRAWS, _MOST_DRAWS = 10, 1000
_TRIALS_BEFORE_PRUNING, _FIRST_STAGE_PRUNED = 3, 3


class Search:
    def __init__(self, dimensions: Sequence[Dimension], seed: int, minimize: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._domains, self._seed, self._minimize = {each.name: each.domain for each in dimensions}, seed, minimize
        with warnings.catch_warnings(action="ignore"):  # Of a max that the steps do not land on.
            self._space = {name: _distribution(domain) for name, domain in self._domains.items()}

    def holds(self, values: Values) -> bool:
        """Ranges may have changed since a trial was proposed."""
        return values.keys() == self._domains.keys() and self._parameters(values).keys() == values.keys()

    def proposals(self, number: int, known: Sequence[Trial], start: Values) -> Iterator[Values]:
        """Candidates for a trial, until one is taken. The first has those values of `start` that are in range."""
        study, seed = self._study(known), zlib.crc32(f"{self._seed} {number}".encode())
        study.sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS)
        study.enqueue_trial(self._parameters(start))
        for draw in range(_MOST_DRAWS):
            if draw == _GUIDED_DRAWS:  # TPE keeps proposing values that were tried already or that conflict.
                study.sampler = optuna.samplers.RandomSampler(seed)
            asked = study.ask(self._space)
            yield {name: _value(self._domains[name], drawn) for name, drawn in asked.params.items()}
            study.tell(asked, state=TrialState.FAIL)

    def stage_to_prune(self, trial: Trial, known: Sequence[Trial]) -> int | None:
        """The first stage at which `trial` was behind the median of the complete ones, if there is one."""
        asked = self._study(known).ask()
        for stage, value in sorted(trial.curve.items()):
            asked.report(value, stage)
            if stage < STAGES - 1 and asked.should_prune():
                return stage
        return None

    def _study(self, known: Sequence[Trial]) -> optuna.Study:
        pruner = optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, _FIRST_STAGE_PRUNED)
        study = optuna.create_study(direction="minimize" if self._minimize else "maximize", pruner=pruner)
        ahead = finalists(known)
        for trial in known:
            if trial.state != "unfinished":
                # One that failed, or stayed in an easier lesson, counts as pruned at the start: the worst outcome.
                is_complete, parameters = trial in ahead, self._parameters(trial.values)
                past = optuna.trial.create_trial(
                    state=TrialState.COMPLETE if is_complete else TrialState.PRUNED,
                    value=trial.score if is_complete else None,
                    params=parameters,
                    distributions={name: self._space[name] for name in parameters},
                    intermediate_values=trial.curve if is_complete or trial.state == "pruned" else {},
                )
                study.add_trial(past)
        return study

    def _parameters(self, values: Values) -> dict[str, Any]:
        """Those of the values that are in range, in Optuna's form."""
        parameters: dict[str, Any] = {}
        for name, domain in self._domains.items():
            value = values.get(name, ...)
            if isinstance(domain, list) and value in domain:
                parameters[name] = domain.index(value)
            elif isinstance(domain, Range) and type(value) in (int, float) and domain.min <= value <= domain.max:
                steps = (value - domain.min) / (domain.step or 1)
                if abs(steps - round(steps)) < 1e-8 or not (domain.step or domain.type == "int"):
                    parameters[name] = value
        return parameters


def _distribution(domain: Range | list[Any]) -> BaseDistribution:
    if isinstance(domain, list):
        return CategoricalDistribution(range(len(domain)))  # By number, as a choice may be a whole block.
    if domain.type == "int":
        return IntDistribution(int(domain.min), int(domain.max), domain.log, int(domain.step or 1))
    return FloatDistribution(domain.min, domain.max, domain.log, domain.step)


def _value(domain: Range | list[Any], drawn: Any) -> Any:
    if isinstance(domain, list):
        return domain[drawn]
    if domain.type == "int":
        return int(drawn)
    # People read and type these: 0.00123457 and 0.3, not 0.0012345678901 and 0.30000000000000004.
    return min(max(float(f"{drawn:.{12 if domain.step else 6}g}"), domain.min), domain.max)
