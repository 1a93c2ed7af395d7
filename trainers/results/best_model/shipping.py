"""The copy of a behavior's best model in the folder of --copy-model-to. Nothing better is overwritten."""

from __future__ import annotations

import contextlib
import glob
import itertools
import logging
import math
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from trainers.connectors.feel import feel_of
from trainers.errors import CheckpointError, PlayCoachError, WriteError
from trainers.export.metadata import ORIGIN, ModelMetadata
from trainers.export.unity_model import UnityModel
from trainers.results.best_model.rule import is_no_worse
from trainers.results.best_model.score import Measure, Score
from trainers.results.best_model.stored import BestModel, best_model
from trainers.results.diagnostics.journal import FILE_NAME, read_journal
from trainers.results.diagnostics.reward_changes import Kinship, reward_change, rewards_only_in
from trainers.settings.run import CheckpointSettings
from trainers.system.files import user_path, write_atomically

logger = logging.getLogger(__name__)

_STEPS_OF_AN_UNKNOWN_MODEL = 100_000
_CLEAR_DROP = 0.1  # As a share of a score's size.


def make_copy_folder(folder: str | None) -> None:
    """Called before training, so that a wrong path is not found out hours later."""
    if folder is None:
        return
    try:
        user_path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PlayCoachError(
            f"The folder '{folder}' of --copy-model-to cannot be made: {error.strerror}.\n"
            "Fix: give a folder, not a file, such as Assets/Models in your Unity project."
        ) from error


class _Incumbent:
    """The model that is in the game now. Its `source` is looked for among the runs in `results`."""

    def __init__(self, data: bytes, stem: str, results: Path) -> None:
        self.data, self._stem, self._results = data, stem, results

    @cached_property
    def model(self) -> UnityModel | None:
        with contextlib.suppress(CheckpointError):
            return UnityModel(self.data, "The model of --copy-model-to")
        return None

    def fits(self, other: bytes) -> bool:
        """Whether it has the sensors and actions of that model."""
        return bool(self.model and _fit_one_agent(self.model, UnityModel(other, "The run's model")))

    @cached_property
    def source(self) -> BestModel | None:
        for path in sorted(self._results.rglob(f"{glob.escape(self._stem)}*.onnx")):
            with contextlib.suppress(OSError, CheckpointError):
                if path.stem in (self._stem, f"{self._stem}-best") and path.read_bytes() == self.data:
                    best = best_model(path.parent / self._stem)
                    if best.model and best.model.read_bytes() == self.data:
                        return best
        return None


class _Verdict(NamedTuple):
    replaces: bool
    why: str


class ModelCopy:
    """One behavior's file in that folder. Its name never changes, so Unity's .meta file and references stay valid.

    `earlier` is the run's own best model from before a resume. If the file is this run's, it follows the run's choice.
    """

    def __init__(self, name: str, stem: str, mode: CheckpointSettings, earlier: BestModel | None = None) -> None:
        self._name, self._stem, self._results = name, stem, user_path(mode.results_dir)
        self._path = user_path(mode.copy_model_to).absolute() / f"{stem}.onnx" if mode.copy_model_to else None
        self._own = earlier.model.read_bytes() if self._path and earlier and earlier.model else None
        self._incumbent: _Incumbent | None = None
        self.play_off: tuple[Score, Score] | None = None  # Of the run's best and of the `rival`, in the same game.

    def rival(self, export: Callable[[], bytes | None]) -> UnityModel | None:
        """The model that the run's has to match, if there is one. `export()` gives any model of the run."""
        with contextlib.suppress(OSError):
            if (incumbent := self._read()) and (own := export()) and incumbent.fits(own):
                return incumbent.model
        return None

    def update(self, best: BestModel) -> str:
        """Gives why the file stays as it is, or nothing."""
        if not (self._path and best.model):
            return ""
        try:
            data = best.model.read_bytes()
            if (incumbent := self._read()) and incumbent.data != data:
                replaces, why = self._verdict(best, data, incumbent)
                if not replaces:
                    return why
                kept = _unused_path(best.model.with_stem(f"{self._stem}-replaced"))
                write_atomically(kept, incumbent.data)
                logger.info("%s is replaced, as %s. The model that was there is kept as %s.", self._path, why, kept)
            if not (self._path.is_file() and self._path.read_bytes() == data):  # Unity would import it again.
                write_atomically(self._path, data, suffix=".tmp")  # Unity passes over such files.
            self._own = data
        except (OSError, WriteError) as error:
            raise PlayCoachError(f"'{best.model}' could not be copied to '{self._path}'. {error}") from error
        return ""

    def ship(self, best: BestModel | None) -> None:
        """Names the one file that goes into the game, in a run's last lines."""
        name, copy = self._name, self._path
        if not (best and best.model):
            if best:
                logger.warning("%s has no model to ship, as none could be exported.", name)
            if copy and copy.is_file():
                logger.warning(
                    "%s is still an earlier model, as this run has no trained model of %s. If the sensors or the "
                    "actions have changed since, it no longer fits the agent.",
                    *(copy, name),
                )
        elif not copy:
            logger.info("The model to ship for %s is %s. Drag it onto Model in Behavior Parameters.", name, best.model)
        elif why := self.update(best):
            logger.warning(
                "%s stays as it is, since %s.\nIf you have changed the game, or want this run's model of %s all the "
                "same, copy %s over it.",
                *(copy, why, name, best.model),
            )
        else:
            logger.info("The model to ship for %s is %s, a copy of %s.", name, copy, best.model)

    def _read(self) -> _Incumbent | None:
        """None if there is no file, or if it is this run's."""
        if not (self._path and self._path.is_file()) or (data := self._path.read_bytes()) == self._own:
            return None
        if not (self._incumbent and self._incumbent.data == data):
            self._incumbent = _Incumbent(data, self._stem, self._results)
        return self._incumbent

    def _verdict(self, new: BestModel, data: bytes, incumbent: _Incumbent) -> _Verdict:
        if not (incumbent.model and incumbent.fits(data)):
            return _Verdict(True, "it does not fit the agent's sensors and actions")
        has_other_feel = feel_of(new.state["policy"]["settings"]) != (incumbent.model.metadata.feel or {})
        if has_other_feel and (_has_learned(new) or new.record.is_finished):
            return _Verdict(True, "it has another reaction_time or action_change_cost")
        if self.play_off:
            own, other = self.play_off
            scores = f"in a play-off it had a {new.measure.describe(other)}, and this run a {new.measure.describe(own)}"
            return _Verdict(is_no_worse(own, other), scores)
        if old := incumbent.source:
            return _by_records(new, old)
        return _by_metadata(new, incumbent.model.metadata)


def _by_metadata(new: BestModel, old: ModelMetadata) -> _Verdict:
    """For a model whose run is not at hand."""
    parameters = ModelMetadata(**new.state.get(ORIGIN, {})).parameters
    is_same_game = None in (old.parameters, parameters) or old.parameters == parameters
    if old.score and new.score and is_same_game and new.measure == Measure() and old.skill is None:
        margin = new.score.margin * math.sqrt(new.score.episodes / old.score.episodes)  # Their spread is about alike.
        score = Score(old.score.episodes, old.score.mean_return, margin, 0)
        why = f"it had a mean return of {score.mean_return:.3f} in training, and this run has a {new.score}"
        return _Verdict(math.isfinite(margin) and is_no_worse(new.score, score), why)
    if new.all_steps >= (old.step or _STEPS_OF_AN_UNKNOWN_MODEL) or (new.record.is_finished and _has_learned(new)):
        return _Verdict(True, "it has no score to compare with")
    return _Verdict(False, "it has no score to compare with, and this run may have trained for less")


def _by_records(new: BestModel, old: BestModel) -> _Verdict:
    assert old.model
    run, steps = old.model.parent, new.record.earlier_steps + new.record.newest_step
    is_continued = new.record.started_from == run.name
    if change := _change_of_game(new, old, run, is_continued):
        if is_continued or _has_learned(new) or new.record.is_finished or steps >= old.all_steps:
            return _Verdict(True, f"{change} since {run}, so the two cannot be compared")
        return _Verdict(False, f"this run has not learned anything yet, although {change} since {run}")
    if new.record.progress != old.record.progress:
        is_ahead = new.record.progress > old.record.progress
        return _Verdict(is_ahead, f"it is from {'an easier' if is_ahead else 'a harder'} stage of the game, in {run}")
    if new.score and old.score and new.measure == old.measure:
        scores = (
            f"it had a {old.measure.describe(old.score)} in {run}, and this run has a {new.measure.describe(new.score)}"
        )
        is_known = steps >= old.all_steps or not old.score.is_partial
        return _Verdict(is_known and is_no_worse(new.score, old.score), scores)
    if old.score and old.record.has_opponents == new.record.has_opponents and not old.measure.by_decision:
        return _Verdict(False, f"it had a {old.measure.describe(old.score)} in {run}, and this run has no such score")
    if steps >= old.all_steps:
        return _Verdict(True, f"the two have no scores that compare, and this run has trained for longer than {run}")
    return _Verdict(False, f"the two have no scores that compare, and it has trained for longer, in {run}")


def _change_of_game(new: BestModel, old: BestModel, old_run: Path, is_continued: bool) -> str:
    """In words, or nothing if none is known."""
    if old.record.conditions not in ("", new.record.conditions):
        return "the environment parameters or the evaluation have changed"
    if new.measure.score_by != old.measure.score_by:
        return "score_by has changed"
    if is_continued and _began_worse(new, old):
        return "the game has become harder for the same weights"
    name = new.state["behavior"]
    with contextlib.suppress(OSError, ValueError, KeyError):
        before, now = (
            read_journal(run / "run_logs" / FILE_NAME).behaviors[name] for run in (old_run, new.checkpoint.parent)
        )
        are_twins = new.record.started_from == old.record.started_from
        kinship: Kinship = "continued" if is_continued else "twins" if are_twins else "unrelated"
        if not new.measure.statistic:  # A statistic does not depend on the rewards.
            # A run that began untrained has been through all levels of skill, so it has seen what there was.
            added = (
                []
                if old.record.started_from or not before.rewards
                else rewards_only_in(now.rewards, before.rewards, 0.8 * now.step)
            )
            return reward_change(before.rewards, now.rewards, kinship) or next((f"{each} is new" for each in added), "")
    return ""


def _began_worse(new: BestModel, old: BestModel) -> bool:
    first, last = new.record.first_score, old.score
    if not (first and last) or new.record.began_exploring or new.record.progress != old.record.progress:
        return False
    return last.beats(first) and last.mean_return - first.mean_return > _CLEAR_DROP * abs(last.mean_return)


def _has_learned(best: BestModel) -> bool:
    return bool(best.score and best.record.first_score and best.score.beats(best.record.first_score))


def _fit_one_agent(one: UnityModel, other: UnityModel) -> bool:
    """Whether both have the same sensors and actions. Their memory may differ."""
    sensors = [{name: shape for name, shape in each.inputs.items() if name != "recurrent_in"} for each in (one, other)]
    actions = [
        {name: value for name, value in each.constants.items() if name.endswith("action_output_shape") and any(value)}
        for each in (one, other)
    ]
    names = one.metadata.sensor_names, other.metadata.sensor_names
    return sensors[0] == sensors[1] and actions[0] == actions[1] and (names[0] == names[1] or not all(names))


def _unused_path(path: Path) -> Path:
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not each.exists())
