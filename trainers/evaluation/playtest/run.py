"""A whole playtest, from its models to what it has found."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from envs.adapters import is_adapter_path
from envs.game import Behavior
from trainers.errors import USER_ERRORS, PlayCoachError
from trainers.evaluation.as_trained import run_of
from trainers.evaluation.baselines import BASELINES
from trainers.evaluation.casting import parts_of
from trainers.evaluation.players import Model
from trainers.evaluation.playtest.flags import Flag, find_flags, stills
from trainers.evaluation.playtest.levels import Level, at_level
from trainers.evaluation.playtest.playing import Playtester
from trainers.evaluation.playtest.trials import MODEL, Trial, models_own, pooled, select
from trainers.evaluation.playtest.verdicts import (
    FAILS,
    FINE,
    LevelVerdict,
    NormalSpeed,
    Standing,
    level_verdicts,
    standing,
)
from trainers.evaluation.session import Rules, Session, open_session
from trainers.evaluation.worker import Lineup
from trainers.export.metadata import ModelMetadata
from trainers.settings import RunOptions
from trainers.system.files import behavior_folder_in

logger = logging.getLogger(__name__)

Progress = Callable[[int, int, str], None]  # Told the matches that are over, their number, and what comes next.


@dataclass
class Findings:
    """About one behavior. `notes` are what else the reader should know."""

    behavior: Behavior
    trained: ModelMetadata
    trials: list[Trial]
    standing: Standing
    levels: list[LevelVerdict]
    flags: list[Flag]
    notes: list[str]
    normal_speed: NormalSpeed | None = None

    @property
    def failures(self) -> list[LevelVerdict]:
        """First the levels that nobody wins."""
        return sorted((each for each in self.levels if each.verdict != FINE), key=lambda each: each.verdict == FAILS)


@dataclass
class Playtest:
    """`parameters` are those that are the same on all levels. `stopped_by` is what ended it early, if anything did.

    `non_finite` tells of the first NaN or infinity that the game sent.
    """

    model: str
    seed: int
    parameters: dict[str, str]
    behaviors: dict[str, Findings] = field(default_factory=dict)
    stopped_by: BaseException | None = None
    non_finite: str = ""

    def parameters_at(self, level: Level) -> dict[str, str]:
        return {name: f"{value:.9g}" for name, value in level.items()} | self.parameters

    def how_to_repeat(self, trial: Trial) -> str:
        parameters = [f"{name}={value}" for name, value in self.parameters_at(trial.level).items()]
        return ", ".join([f"{trial.label} playing", f"--seed={self.seed}", *parameters])


def playtest(
    models: Sequence[Model],
    options: RunOptions,
    rules: Rules,
    levels: Sequence[Level],
    folder: Path,
    normal_speed_episodes: int | None = None,
    progress: Progress = lambda *_: None,
) -> Playtest:
    """The first of the models is tested, and further ones of the same behaviors are compared with it.

    The records of the episodes stay in `folder`. If a level fails or is interrupted, those before it are kept.
    """
    options = options.model_copy(deep=True)
    options.env_settings.draw_seed_if_unset()  # Here, so that giving the seed again repeats every step.
    own = options.environment_parameters
    fixed = {name: each.curriculum[-1].value.brief() for name, each in own.items() if name not in levels[0]}
    with open_session(models, options, rules) as session:
        label, *rest = session.lineups
        result = Playtest(label, options.env_settings.seed, fixed)
        parts = [(model, parts_of(model, session.behaviors, rules.behavior)) for model in reversed(models)]
        sources = {name: (model, own_name) for model, own in parts for name, own_name in own.items()}
        trained = {name: model.metadata(own_name) for name, (model, own_name) in sources.items()}
        others = {f"./{each}" if each in (MODEL, *BASELINES) else each: session.lineups[each] for each in rest}
        if len(session.teams) > 1 and not others:
            others = _earlier_models(session, {name: sources[name][0].path for name in session.scored}, trained)
        tester = Playtester(session, others, trained, folder, len(levels))
        trials: list[Trial] = []
        speeds: list[NormalSpeed] = []
        try:
            for number, level in enumerate(levels):
                trials += _play_level(tester, level, number, len(levels), progress)
            has_time_scale = not is_adapter_path(options.env_settings.env_path or "")
            if has_time_scale and options.engine_settings.time_scale > 1 and normal_speed_episodes != 0:
                speeds = tester.at_normal_speed(trials, normal_speed_episodes)
        except (*USER_ERRORS, KeyboardInterrupt) as error:
            if not trials:
                raise
            result.stopped_by = error
        result.non_finite = tester.non_finite
    for name in session.scored:
        findings = _findings(select(trials, behavior=name), levels, session.behaviors[name], trained[name])
        findings.normal_speed = next((each for each in speeds if each.fast.behavior == name), None)
        result.behaviors[name] = findings
    return result


def _play_level(tester: Playtester, level: Level, number: int, levels: int, progress: Progress) -> list[Trial]:
    count, trials, playing = len(tester.pairings), list[Trial](), tester.play_level(level)
    for done, pairing in enumerate(tester.pairings, number * count):
        doing = " against ".join(filter(None, pairing)) + at_level(level)
        progress(done, levels * count, doing)
        try:
            played = next(playing)
        except USER_ERRORS as error:
            raise PlayCoachError(f"While playing {doing}: {error}") from error
        if not played:
            raise PlayCoachError(
                f"While playing {doing}, the agents left the game before any episode had ended.\n"
                "Fix: end their episodes with EndEpisode(), or raise --max-episode-steps."
            )
        trials += played
    progress((number + 1) * count, levels * count, "")
    return trials


def _earlier_models(
    session: Session, paths: Mapping[str, Path], trained: Mapping[str, ModelMetadata]
) -> dict[str, Lineup]:
    """The first and the middle one of the models that the run has kept from before this one, by their steps."""
    earlier = {}
    for name, path in paths.items():
        run, own = run_of(path), trained[name]
        found = map(Model, behavior_folder_in(run, own.behavior).rglob("*.onnx")) if run else ()
        steps = {kept.step: each for each in found if (kept := each.metadata(name)).sensors == own.sensors}
        earlier[name] = [steps[step] for step in sorted(step for step in steps if step and step < (own.step or 0))]
    lineups: dict[str, Lineup] = {}
    for share in (0, 0.5) if all(earlier.values()) else ():
        chosen = {name: own[int(share * len(own))] for name, own in earlier.items()}
        label = " + ".join(model.path.name for model in chosen.values())
        lineups[label] = {name: model.player(name, session.behaviors[name].spaces) for name, model in chosen.items()}
    return lineups


def _findings(trials: list[Trial], levels: Sequence[Level], behavior: Behavior, trained: ModelMetadata) -> Findings:
    if not models_own(trials):
        raise PlayCoachError(
            f"No episode of {trained.behavior or 'a behavior'!r} ended.\nFix: name one that plays with --behavior."
        )
    flags, notes, own = find_flags(trials, trained), [], pooled(models_own(trials))
    if (changes := own.action_changes) is not None:
        notes.append(f"The model changes its action at {changes:.0%} of its decisions.")
    stuck = {flag.episode for flag in flags if flag.kind == "stuck"}
    if still := sum(episode not in stuck for trial in models_own(trials) for episode in stills(trial.episodes)):
        notes.append(
            f"In {still} of its episodes the model stands still until the time is up, though no trap was found there."
        )
    for player in dict.fromkeys(trial.player for trial in trials):
        if cut := [e.length for e in pooled(select(trials, player=player)).episodes if e.played.was_cut]:
            notes.append(
                f"Episodes of {player} were cut after {max(cut):,} decisions ({len(cut)}), and count as they stood."
            )
    if {trial.opponent for trial in trials} <= set(BASELINES):
        notes.append("No earlier model was found to play against. To add some, name them after this one.")
    if not trained.ranges:
        notes.append("The model does not say what it saw in training, so the range of its observations is not checked.")
    return Findings(behavior, trained, trials, standing(trials), level_verdicts(trials, levels), flags, notes)
