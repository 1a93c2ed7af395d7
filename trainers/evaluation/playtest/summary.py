"""A playtest as JSON, and its comparison with an earlier one."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from trainers.errors import PlayCoachError
from trainers.evaluation.playtest.chance import is_lower
from trainers.evaluation.playtest.episodes import Episode
from trainers.evaluation.playtest.flags import Flag
from trainers.evaluation.playtest.run import Findings, Playtest
from trainers.evaluation.playtest.trials import IDLE, MODEL, RANDOM, Trial, select
from trainers.evaluation.playtest.verdicts import NormalSpeed

FORMAT, FORMAT_VERSION = "playcoach-playtest", 1
_RISK = 0.01  # Of failing a build that is no worse, over all comparisons together.


def to_data(playtest: Playtest, demos: Mapping[Episode, Path]) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "model": playtest.model,
        "seed": playtest.seed,
        "complete": playtest.stopped_by is None,
        "non_finite": playtest.non_finite,
        "behaviors": {name: _behavior(playtest, own, demos) for name, own in playtest.behaviors.items()},
    }


def _behavior(playtest: Playtest, findings: Findings, demos: Mapping[Episode, Path]) -> dict[str, Any]:
    levels = [
        {
            "parameters": playtest.parameters_at(each.level),
            "verdict": each.verdict,
            "reason": each.reason,
            "results": list(map(_trial, select(findings.trials, level=each.level))),
        }
        for each in findings.levels
    ]
    return {
        "summary": findings.standing.sentence,
        "stands": findings.standing.relations,
        "levels": levels,
        "flags": [_flag(playtest, flag, demos.get(flag.episode)) for flag in findings.flags],
        "normal_speed": findings.normal_speed and _normal_speed(findings.normal_speed),
        "notes": findings.notes,
    }


def _trial(trial: Trial) -> dict[str, Any]:
    data = {"player": trial.player, "opponent": trial.opponent, **trial.score.to_data()}
    data |= {"endings": dict(trial.endings), "action_changes": trial.action_changes}
    if trial.opponent:
        data |= {"wins": trial.results["win"], "draws": trial.results["draw"], "losses": trial.results["loss"]}
    if trial.player == MODEL:
        gains = trial.samples(episode.ending == "gain" for episode in trial.episodes)
        data["samples"] = {"return": [float(f"{each:.7g}") for each in trial.returns], "gain": gains.tolist()}
    return data


def _flag(playtest: Playtest, flag: Flag, demo: Path | None) -> dict[str, Any]:
    return {
        "kind": flag.kind,
        "reason": flag.reason,
        "player": flag.trial.player,
        "opponent": flag.trial.opponent,
        "parameters": playtest.parameters_at(flag.trial.level),
        "seed": playtest.seed,
        "return": flag.episode.total,
        "length": flag.episode.length,
        "demo": demo and str(demo),
    }


def _normal_speed(speed: NormalSpeed) -> dict[str, Any]:
    scores = {"at_1": speed.slow.score.to_data(), "at_time_scale": speed.fast.score.to_data()}
    return {"differs": speed.differs, "summary": speed.sentence, "time_scale": speed.time_scale, **scores}


class _Samples(BaseModel):
    returns: list[FiniteFloat] = Field(alias="return", min_length=1)
    gain: list[FiniteFloat] = Field(min_length=1)


class _Result(BaseModel):
    opponent: str
    samples: _Samples | None = None


class _Level(BaseModel):
    parameters: dict[str, str]
    results: list[_Result]


class _Behavior(BaseModel):
    levels: list[_Level]


class Summary(BaseModel):
    """As much of the JSON as a comparison needs."""

    format: Literal["playcoach-playtest"]
    format_version: Literal[1]
    behaviors: dict[str, _Behavior]

    @classmethod
    def read(cls, path: Path) -> Summary:
        """As bytes, since PowerShell's > writes UTF-16."""
        try:
            return cls.model_validate(json.loads(path.read_bytes()))
        except (OSError, ValueError, RecursionError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is no playtest that this PlayCoach can read"
            raise PlayCoachError(
                f"'{path}' cannot be compared with: {cause}.\n"
                "Fix: give a file made by learn playtest --json > FILE, and send the new one to another file."
            ) from error

    def samples(self) -> dict[tuple[str, str], _Samples]:
        """The model's, by (behavior, where it played). Other models may not be the same from one time to the next."""
        found = {}
        for name, behavior in self.behaviors.items():
            for level in behavior.levels:
                at = ", ".join(f"{key}={value}" for key, value in sorted(level.parameters.items()))
                for result in level.results:
                    if result.samples and result.opponent in ("", RANDOM, IDLE):
                        where = (at and f" at {at}") + (result.opponent and f" against {result.opponent}")
                        found[name, where] = result.samples
        return found


def regressions(now: Summary, earlier: Summary) -> list[str]:
    """Where the model does worse by more than noise, or where that cannot be told as it was not played again.

    A reward that can be farmed raises the return, so the share of episodes that end with a gain counts too.
    """
    new, old = now.samples(), earlier.samples()
    missing = [f"{name}{where} was played earlier, but not now." for name, where in old if (name, where) not in new]
    pairs = {"".join(key): [(new[key], old[key])] for key in old if key in new}
    together = defaultdict(list)
    for key in old.keys() & new.keys():
        together[f"{key[0]} over all its games"].append((new[key], old[key]))
    pairs |= {label: own for label, own in together.items() if len(own) > 1}
    worse = []
    for label, own in pairs.items():
        for field, measure in (("returns", "mean return"), ("gain", "share of episodes that end with a gain")):
            sides = [[np.array(getattr(samples, field)) for samples in pair] for pair in own]
            centred = [[side - np.concatenate(pair).mean() for side in pair] for pair in sides]
            these, those = (np.concatenate(side) for side in zip(*centred, strict=True))
            after, before = (np.mean([each.mean() for each in side]) for side in zip(*sides, strict=True))
            if not np.isclose(after, before, 1e-5, 0) and is_lower(these, those, _RISK / (2 * len(pairs))):
                worse.append(f"{label} is worse than earlier: its {measure} fell from {before:.3g} to {after:.3g}.")
                break
    if missing:
        missing.append("Fix: give the --parameter values of the earlier playtest, or make that file anew with --json.")
    return worse + missing
