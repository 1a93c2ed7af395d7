"""The loop of a sweep: start trials while there is room, listen to them, and write down how they end."""

from __future__ import annotations

import contextlib
import itertools
import logging
import re
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from pathlib import Path

from trainers.errors import USER_ERRORS, PlayCoachError, SettingsError
from trainers.evaluation.tournament import Rules, evaluate
from trainers.settings import RunOptions
from trainers.settings.key_paths import full_dump, value_at
from trainers.settings.problems import Report
from trainers.settings.sweep import Sweep, Values
from trainers.sweep.folder import BEST, as_text, trial_name, write_best, write_hparams, write_state, write_table
from trainers.sweep.scoring import final_standing
from trainers.sweep.search import Search
from trainers.sweep.state import STAGES, Standing, SweepState, Trial, finalists
from trainers.sweep.trainer import LOG, TrialStatus, TrialTrainer
from trainers.workers.backends.process import WorkerProcess

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
_FAILURES_TO_GIVE_UP = 3
_EPISODES_OF_A_MATCH = 200


@dataclass
class _Running:
    trial: Trial
    process: WorkerProcess
    ports: range
    is_resumed: bool
    may_be_pruned: bool
    is_pruned: bool = False


class SweepLoop:
    """The scheduler of a sweep's trials.

    `base` is the file's own settings. `prepare` changes a trial's options, but not those in best.yaml."""

    def __init__(
        self, sweep: Sweep, base: RunOptions, state: SweepState, folder: Path, prepare: Callable[[RunOptions], None]
    ) -> None:
        self._sweep, self._base, self._state, self._folder, self._prepare = sweep, base, state, folder, prepare
        self._search = Search(sweep.dimensions, state.seed, state.minimize)
        self._running: dict[int, _Running] = {}
        self._idle: list[WorkerProcess] = []
        self._warned: set[str] = set()
        self._is_exhausted = False

    def run(self, should_stop: Callable[[], bool]) -> None:
        self._drop_stale_trials()
        try:
            while True:
                while not should_stop() and (trial := self._next_trial()):
                    self._start(trial)
                if not self._running:
                    break
                time.sleep(_POLL_SECONDS)
                for running in [each for each in self._running.values() if each.process.poll()]:
                    self._listen(running, should_stop)
                if not should_stop():
                    self._give_up_if_all_fail_alike()
        finally:
            processes = [*self._idle, *(running.process for running in self._running.values())]
            with contextlib.ExitStack() as stack:
                for process in processes:
                    process.ask_to_stop()
                    stack.callback(process.stop)
        self._play_matches(should_stop)

    def _play_matches(self, should_stop: Callable[[], bool]) -> None:
        """Between teams, a trial's score is only against its own past. So the winner so far meets each other trial."""
        waiting = [trial for trial in finalists(self._state.trials) if trial.final.has_opponents]
        if len(waiting) < 2 or self._state.winner is not None:
            return
        winner, *others = waiting
        for trial in others:
            if should_stop():
                return
            runs = {self._folder / trial_name(each.number): each for each in (winner, trial)}
            options = self._options(trial.values, Report())
            self._prepare(options)
            winner = runs[Path(next(iter(evaluate(list(runs), options, Rules(_EPISODES_OF_A_MATCH)))))]
        logger.info("Trial %d has won the matches between the trials.", winner.number)
        self._state.winner = winner.number
        write_best(self._folder, self._options(winner.values, Report()), self._base.checkpoint_settings)
        self._save()

    def _drop_stale_trials(self) -> None:
        """Forget the trials of an earlier launch that should be proposed again."""
        for trial in self._state.trials:
            if trial.state == "complete" and "final" not in trial.model_fields_set:  # Format 1 did not note its lesson.
                trial.final = final_standing(self._folder / trial_name(trial.number), by_score=False)
        best = self._state.best
        for trial in list(self._state.trials):
            is_stale = trial.state == "unfinished" and not (
                self._search.holds(trial.values) and self._fits(trial.values)
            )
            if is_stale or (trial.state == "failed" and not best):  # The cause may have been fixed since.
                self._state.trials.remove(trial)
        if best and not (self._folder / BEST).exists() and self._search.holds(best.values):
            write_best(self._folder, self._options(best.values, Report()), self._base.checkpoint_settings)
        if self._state.trials:
            self._save()

    def _next_trial(self) -> Trial | None:
        trials, parallel = self._state.trials, self._sweep.settings.parallel
        settled = {trial.number for trial in trials if trial.state != "unfinished"} | self._running.keys()
        number = next(number for number in itertools.count() if number not in settled)
        must_wait = any(trial.state == "unfinished" for trial in self._known(number)) and self._state.repeatable
        if len(self._running) >= parallel or number >= self._state.wanted or must_wait:
            return None
        return next((trial for trial in trials if trial.number == number), None) or self._propose(number)

    def _known(self, number: int) -> list[Trial]:
        """The trials that this one is compared with. With a seed, that must not depend on which of them was faster."""
        last = number - self._sweep.settings.parallel
        return [trial for trial in self._state.trials if trial.number <= last or not self._state.repeatable]

    def _propose(self, number: int) -> Trial | None:
        trials, own = self._state.trials, full_dump(self._base)
        start = {} if number else {each.name: value_at(own, each.key_paths[0]) for each in self._sweep.dimensions}
        values: Values = {}
        for values in () if self._is_exhausted else self._search.proposals(number, self._known(number), start):
            if all(values != trial.values for trial in trials) and self._fits(values):
                shutil.rmtree(self._folder / trial_name(number), ignore_errors=True)
                trials.insert(number, trial := Trial(number=number, values=values))
                self._save()
                return trial
        if not trials:
            self._options(values, report := Report())
            reasons = "".join(f"    {text}\n" for _, text in report.errors.values())
            raise SettingsError(
                f"The sweep found no settings that agree with each other:\n{reasons}Fix: change its ranges."
            )
        if not self._is_exhausted:
            logger.info("No untried settings are left, so the sweep ends after %d trials.", len(trials))
        self._is_exhausted = True
        return None

    def _options(self, values: Values, report: Report) -> RunOptions:
        options = self._sweep.options_with(values, report)
        options.debug, options.sweep = self._base.debug, None
        if "env_settings.seed" not in values:  # One seed for all, so that trials differ only by their settings.
            options.env_settings.seed = self._state.seed
        return options

    def _fits(self, values: Values) -> bool:
        self._options(values, report := Report())
        return not report.errors

    def _start(self, trial: Trial) -> None:
        options, name = self._options(trial.values, Report()), trial_name(trial.number)
        folder, mode, env = self._folder / name, self._base.checkpoint_settings, options.env_settings
        resume = (folder / "configuration.yaml").exists()
        options.checkpoint_settings = mode.model_copy(
            update={"run_id": f"{mode.run_id}/{name}", "resume": resume, "force": not resume}
        )
        env.model_fields_set.add("num_envs")  # Or auto would fill the machine with the games of each trial.
        games = env.num_envs + bool(options.evaluation)
        ports = range(env.base_port, env.base_port + games) if env.base_port else range(0)
        while any(port in other.ports for other in self._running.values() for port in ports):
            ports = range(ports.start + 1, ports.stop + 1)
        env.base_port = ports.start or None
        self._prepare(options)
        make_trainer = partial(TrialTrainer, self._sweep.settings.parallel)
        process = self._idle.pop() if self._idle else WorkerProcess(make_trainer, "The trial's process")
        self._running[trial.number] = _Running(trial, process, ports, resume, self._may_prune(options))
        process.submit(methodcaller("start", options, self._state.metric, folder, bool(trial.curve)))
        logger.info("Trial %d %s: %s.", trial.number, "goes on" if resume else "starts", describe(trial.values))

    def _may_prune(self, options: RunOptions) -> bool:
        """A trial that is in a harder lesson, or has better opponents, only seems to be behind."""
        has_lessons = any(each.curriculum[1:] for each in options.environment_parameters.values())
        by_elo = not self._state.metric and any(each.self_play and not each.score_by for each in options.all_settings())
        return self._sweep.settings.prune and not (has_lessons or by_elo)

    def _listen(self, running: _Running, should_stop: Callable[[], bool]) -> None:
        trial = running.trial
        try:
            status = running.process.result() or TrialStatus(False, "", {}, [])
        except (OSError, *USER_ERRORS) as error:
            status = TrialStatus(True, str(error), {}, [])
        for text in status.warnings:
            if text not in self._warned:
                self._warned.add(text)
                logger.warning("Trial %d: %s", trial.number, text)
        if not running.is_pruned and (curve := trial.curve | status.curve) != trial.curve:
            trial.curve = curve
            if running.may_be_pruned and (last := self._search.stage_to_prune(trial, self._known(trial.number))):
                trial.curve, running.is_pruned = {stage: curve[stage] for stage in curve if stage <= last}, True
            write_state(self._folder, self._state)
        if not status.has_ended:
            running.process.submit(methodcaller("status", running.is_pruned or should_stop()))
            return
        if status.error and not running.is_pruned:
            running.process.stop()  # What failed may have left it in any state.
        else:
            self._idle.append(running.process)
        del self._running[trial.number]
        has_lost_its_score = running.is_resumed and not trial.curve.keys() >= {STAGES - 1, STAGES}
        if has_lost_its_score and status.has_finished_all_stages and not (running.is_pruned or should_stop()):
            logger.warning("Trial %d lost its last stages when it was interrupted, so it starts over.", trial.number)
            shutil.rmtree(self._folder / trial_name(trial.number), ignore_errors=True)
            trial.curve = {}
        elif running.is_pruned or not status.error:
            trial.final = Standing() if running.is_pruned else status.final
            self._score(trial, running.is_pruned)
        elif not should_stop():
            trial.state, trial.error = "failed", status.error
            log = self._folder / trial_name(trial.number) / LOG
            logger.warning("Trial %d failed: %s\nIts log is %s.", trial.number, trial.error, log)
        self._save()

    def _score(self, trial: Trial, is_pruned: bool) -> None:
        trial.state = "pruned" if is_pruned else "complete"
        self._state.winner = None
        write_hparams(self._folder, trial, self._sweep.dimensions)
        if is_best := trial is self._state.best:
            write_best(self._folder, self._options(trial.values, Report()), self._base.checkpoint_settings)
        remark = ", the best so far" if is_best else ""
        logger.info("Trial %d is %s, with a score of %.5g%s.", trial.number, trial.state, trial.score, remark)

    def _save(self) -> None:
        write_state(self._folder, self._state)
        write_table(self._folder, self._state)

    def _give_up_if_all_fail_alike(self) -> None:
        failed = [trial for trial in self._state.trials if trial.state == "failed"]
        if len(failed) < _FAILURES_TO_GIVE_UP or any(each.curve for each in self._state.trials if each not in failed):
            return
        reasons = {re.sub(r"\d+", "", trial.error.partition("\n")[0]) for trial in failed}
        varied = [name for name, _, _, domain in self._sweep.dimensions if not isinstance(domain, list) or domain[1:]]
        share_a_value = any(all(each.values[name] == failed[0].values[name] for each in failed) for name in varied)
        if len(reasons) == 1 and not share_a_value:  # A value that all share may be the cause, and others may work.
            raise PlayCoachError(
                f"All {len(failed)} trials so far failed for the same reason, so the sweep stops:\n{failed[0].error}\n"
                "Once that is put right, go on with --resume."
            )


def describe(values: Values) -> str:
    return ", ".join(f"{name} = {as_text(value)}" for name, value in values.items())
