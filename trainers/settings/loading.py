"""From files and flags to RunOptions, reporting every problem at once."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trainers.errors import SettingsError
from trainers.settings.behavior import MAX_BEHAVIORS, TrainerSettings
from trainers.settings.indentation import drop_misindented
from trainers.settings.inheritance import inherit
from trainers.settings.legacy.parameters import (
    add_parameter,
    convert_curricula,
    convert_samplers,
    is_curriculum,
    is_sampler_file,
    read_curricula,
    read_samplers,
)
from trainers.settings.legacy.trainers import are_flat, convert_sections, remark_on_steps
from trainers.settings.problems import Report
from trainers.settings.resuming import earlier_run, for_launch, over_stored
from trainers.settings.run import CheckpointSettings, RunOptions
from trainers.settings.stored import CONFIGURATION, drop_commands, is_stored, read_stored, require_named_modules
from trainers.settings.unknown_keys import looks_like_a_behavior, nearest
from trainers.settings.yaml.blocks import Block, Line, count_values, line_of, overlay
from trainers.settings.yaml.reader import MAX_VALUES, read_yaml
from trainers.settings.yaml.writing import concise_yaml

_EDITOR_SPEED = 100
_OLD_BLOCKS = {"curriculum": convert_curricula, "parameter_randomization": convert_samplers}


class Sources(NamedTuple):
    """Where settings come from. `overrides` has the layout of the file, and `each_behavior` that of a behavior.

    `modules` are those that a pulled file may import. With `may_resume`, a launch that goes on from a run starts from
    that run's stored settings."""

    path: str | Path | None = None
    overrides: Mapping[str, Any] | None = None
    curriculum: str | Path | None = None
    sampler: str | Path | None = None
    each_behavior: Mapping[str, Any] | None = None
    modules: Collection[str] = ()
    may_resume: bool = False


class Written(NamedTuple):
    """All that the sources say, in today's layout. The behaviors in `complete` have inherited already."""

    data: Block
    complete: Collection[str]
    sources: Sources

    def resolve(self, report: Report) -> RunOptions:
        """The settings that are sound. The rest is in `report`."""
        run_wide = Block(self.data)
        for key in ("default_settings", "behaviors"):
            run_wide.pop(key, None)
        options = report.validate(RunOptions, run_wide) or RunOptions()
        _add_behaviors(options, self.data, self.complete, self.sources.each_behavior or {}, report)
        _check_lessons(options, self.data, report)
        if options.env_settings.env_path is None and (scale := options.engine_settings.time_scale) > _EDITOR_SPEED:
            line = line_of(self.data, "engine_settings", "time_scale")
            report.note(
                line, f"The Editor lowers a time_scale of {scale:g} to {_EDITOR_SPEED}. Only a build goes faster."
            )
        options._source = str(self.sources.path or "the run")
        return options


def preset_path(game: str) -> Path:
    """The settings that a built-in game brings. A wheel has config/ inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "config"
    paths = [folder / trainer / f"{game}.yaml" for trainer in ("auto", "poca", "ppo")]
    return next(filter(Path.exists, paths), paths[-1])


def load_options(
    path: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    strict: bool = False,
    *,
    curriculum: str | Path | None = None,
    sampler: str | Path | None = None,
    modules: Collection[str] = (),
) -> RunOptions:
    """`overrides` has the layout of the file, and wins over it. With `strict`, warnings are errors.

    With `resume` or `inference`, both are laid over the run's stored settings. `curriculum` and `sampler` are the
    separate files of ML-Agents 0.16 and earlier. `modules` are those that a pulled run may import.
    """
    return load_sources(Sources(path, overrides, curriculum, sampler, None, modules, may_resume=True), strict)


def load_sources(sources: Sources, strict: bool = False) -> RunOptions:
    report = Report(strict)
    options, _ = read_sources(sources, report)
    report.finish()
    return options


def read_sources(sources: Sources, report: Report) -> tuple[RunOptions, Written]:
    """(the settings that are sound, all that was written). The rest is in `report`."""
    with report.bounded():
        written = _gather(sources, report)
        return written.resolve(report), written


def _gather(sources: Sources, report: Report) -> Written:
    path, overrides = None if sources.path is None else Path(sources.path), sources.overrides or {}
    data, is_flat = _read_file(path, report) if path else (Block(), False)
    if path:
        drop_commands(data, path, overrides, report.note)
        require_named_modules(data, path, sources.modules, report.note)
    if sources.curriculum:
        _add_parameters(data, read_curricula(Path(sources.curriculum), report), report)
    if sources.sampler:
        _add_parameters(data, read_samplers(Path(sources.sampler), report), report)
    _make_way_for_ramps(data, overrides.get("environment_parameters"))
    data = overlay(data, overrides)
    written = Written(data, _names_in(data) if is_flat else set(), sources)
    return _over_the_run(written, report) if sources.may_resume else written


def _make_way_for_ramps(data: Block, typed: Any) -> None:
    """A ramp replaces what the file says of its parameter, where other overrides merge with it."""
    if isinstance(typed, Mapping) and isinstance(data.get("environment_parameters"), Mapping):
        for name in [name for name, value in typed.items() if isinstance(value, Mapping) and "ramp" in value]:
            data.child("environment_parameters", None).pop(name, None)


def _names_in(data: Block) -> set[str]:
    return set(behaviors) if isinstance(behaviors := data.get("behaviors"), Mapping) else set()


def mode_of(data: Mapping[str, Any], typed: Mapping[str, Any]) -> CheckpointSettings:
    """The `checkpoint_settings` of `data`. Of `resume` and `initialize_from`, the typed one counts."""
    mode = Report().validate(CheckpointSettings, data.get("checkpoint_settings")) or CheckpointSettings()
    flags = typed.get("checkpoint_settings") or {}
    mode.resume &= "resume" in flags or not flags.get("initialize_from")
    return mode


def _over_the_run(written: Written, report: Report) -> Written:
    data, complete, sources = written
    path, typed = None if sources.path is None else Path(sources.path), sources.overrides or {}
    mode = mode_of(data, typed)
    if path and mode.resume and path.name == CONFIGURATION and is_stored(path) and any(path.parent.glob("*/*.pt")):
        # A run that was moved, renamed or pulled is still the one that its own file resumes.
        is_named = {"run_id", "results_dir"} & (typed.get("checkpoint_settings") or {}).keys()
        if not is_named and (folder := path.resolve().parent) != Path(earlier_run(mode) or "").resolve():
            data.child("checkpoint_settings", None).update(run_id=folder.name, results_dir=str(folder.parent))
            mode = mode_of(data, typed)
    if not (run := earlier_run(mode)):
        return written
    if not (run / CONFIGURATION).is_file():
        if not (
            data.get("behaviors") or data.get("default_settings") or "trainer_type" in (sources.each_behavior or {})
        ):
            _refuse_defaults_for(run, mode, report)
        return written
    tell = Report().note if path and path.samefile(run / CONFIGURATION) else report.note  # Nothing is said twice.
    stored = read_stored(run, data, tell) or Block()
    require_named_modules(stored, run / CONFIGURATION, sources.modules, tell)
    data = over_stored(for_launch(stored, data, run, mode.inference), data, complete, report)
    return Written(data, {*complete, *_names_in(stored)}, sources)


def _refuse_defaults_for(run: Path, mode: CheckpointSettings, report: Report) -> None:
    """The run has no stored settings, and the launch brings none."""
    if any(run.glob("*/*.pt")):
        report.error(None, f"'{run}' has lost its {CONFIGURATION}.\nFix: give the file that it was trained with.")
    elif mode.resume and (run / "sweep.json").is_file():
        report.error(None, f"'{run}' is a sweep.\nFix: go on with learn sweep --resume.")
    elif mode.resume and run.is_dir():
        report.error(None, f"'{run}' ended before its first step.\nFix: repeat its first command, without --resume.")


def _read_file(path: Path, report: Report) -> tuple[Block, bool]:
    """(the file in today's layout, whether its behaviors have inherited already)."""
    data = read_yaml(path, report.warn)
    if not isinstance(data, Block):
        state = "is empty" if data is None else "does not hold 'key: value' settings"
        raise SettingsError(f"{path} {state}.\nFix: start it with 'behaviors:', or leave it out to use defaults.")
    sections = Block()
    if data.keys().isdisjoint(("behaviors", "default_settings")):
        for key in [key for key in data if key not in RunOptions.model_fields and key not in _OLD_BLOCKS]:
            data.move(key, sections)
        _require_trainer_settings(path, data, sections)
    elif "default_settings" not in data and _holds_flat_sections(data["behaviors"]):
        sections = data.pop("behaviors")
    is_flat = are_flat(sections)
    old_lines = [data.lines[key] for key in _OLD_BLOCKS if data.get(key)]
    if is_flat:
        old_lines += sections.lines.values()
    if old_lines:
        report.warn(
            min(old_lines),
            f"this is the format of ML-Agents {'0.16 and earlier' if is_flat else '0.17 and 0.18'}. 'learn upgrade' "
            f"prints it in today's format.{remark_on_steps(sections) if is_flat else ''}",
        )
    drop_misindented(data, report)
    data = overlay(convert_sections(sections, report) if is_flat else sections, data)
    for key, convert in _OLD_BLOCKS.items():
        _add_parameters(data, convert(data.pop(key, None), data.lines.get(key), report), report)
    return data, is_flat


def _holds_flat_sections(behaviors: Any) -> bool:
    """For a short while before 0.17, the flat sections stood under `behaviors`."""
    if not isinstance(behaviors, Block) or not are_flat(behaviors):
        return False
    return any(isinstance(section, Block) and "trainer" in section for section in behaviors.values())


def parameter_file_kind(data: Any) -> str | None:
    """`curriculum` or `sampler` if this is all of such a file."""
    if not isinstance(data, Block) or not data.keys().isdisjoint([*RunOptions.model_fields, *_OLD_BLOCKS]):
        return None
    if is_curriculum(data):
        return "curriculum"
    return "sampler" if is_sampler_file(data) else None


def _require_trainer_settings(path: Path, known: Block, foreign: Block) -> None:
    """For a file that names no behaviors in today's way."""
    if not known and (kind := parameter_file_kind(foreign)):
        report = Report()
        options, _ = read_sources(Sources(sampler=path) if kind == "sampler" else Sources(curriculum=path), report)
        shown = "" if report.errors else f" Today it is written so:\n{textwrap.indent(concise_yaml(options), '    ')}"
        whose = " Its behavior is named after the file." if "thresholds" in foreign else ""
        raise SettingsError(
            f"{path} is a {kind} file of ML-Agents 0.16 or earlier, not a trainer configuration.{whose}"
            f"{shown.rstrip()}\nFix: give it with --{kind}, beside your trainer configuration, "
            "or copy its environment_parameters there ('learn upgrade' prints them)."
        )
    if are_flat(foreign):
        return
    for key, value in foreign.items():
        inside = value.values() if isinstance(value, Mapping) else ()
        if not known or any(map(looks_like_a_behavior, [value, *inside])) or nearest(key, ["behaviors"]):
            raise SettingsError(
                f"{foreign.lines[key]}: {key[:80]!r} cannot stand at the top of the file."
                f"{nearest(key, RunOptions.model_fields)}\nFix: put each behavior's settings under 'behaviors:'."
            )


def _add_parameters(data: Block, parameters: Block, report: Report) -> None:
    if parameters and isinstance(data.get("environment_parameters"), Mapping | None):
        block = data.child("environment_parameters", None)
        for name, value in parameters.items():
            add_parameter(block, name, value, parameters.lines[name], report)


def _add_behaviors(
    options: RunOptions, data: Block, complete: Collection[str], forced: Mapping[str, Any], report: Report
) -> None:
    def with_forced(block: Any) -> Any:
        return overlay(block or {}, forced) if forced and isinstance(block, Mapping | None) else block

    def validate(block: Any, *keys: str) -> TrainerSettings | None:
        return report.validate(TrainerSettings, with_forced(block), keys, line_of(data, *keys))

    defaults, behaviors = data.get("default_settings"), data.get("behaviors") or {}
    line: Line | None = data.lines.get("behaviors")
    if defaults is not None or (forced and not behaviors):
        options.default_settings = validate(defaults, "default_settings")
    if not isinstance(behaviors, Mapping):
        report.error(line, "behaviors must hold one block for each behavior.")
    elif len(behaviors) > MAX_BEHAVIORS:
        report.error(line, f"behaviors must hold at most {MAX_BEHAVIORS} behaviors.")
    elif len(behaviors.keys() - complete) * count_values(defaults) > MAX_VALUES:
        report.error(line, f"with what its behaviors inherit, the file expands beyond {MAX_VALUES} values.")
    else:
        for name, own in behaviors.items():
            block = own if name in complete else inherit(with_forced(own), defaults, options.default_settings)
            if settings := validate(block, "behaviors", name):
                options.behaviors[name] = settings


def lesson_behaviors(options: RunOptions, data: Block) -> dict[str, Line | None]:
    """The behaviors that lessons and ramps wait on, each with a line that names it."""
    named: dict[str, Line | None] = {}
    for name, parameter in options.environment_parameters.items():
        if parameter.ramp and parameter.ramp.behavior:
            named.setdefault(parameter.ramp.behavior, line_of(data, "environment_parameters", name, "ramp", "behavior"))
        for index, lesson in enumerate([] if parameter.ramp else parameter.curriculum[:-1]):
            assert lesson.completion_criteria
            keys = ("environment_parameters", name, "curriculum", index, "completion_criteria", "behavior")
            named.setdefault(lesson.completion_criteria.behavior, line_of(data, *keys))
    return named


def _check_lessons(options: RunOptions, data: Block, report: Report) -> None:
    for name, parameter in options.environment_parameters.items():
        for index, lesson in enumerate(parameter.curriculum[:-1]):
            if (criteria := lesson.completion_criteria) and criteria.measure == "elo":
                settings = options.behaviors.get(criteria.behavior, options.default_settings)
                if not (settings and settings.self_play):
                    report.warn(
                        line_of(data, "environment_parameters", name, "curriculum", index, "completion_criteria"),
                        f"a lesson waits on the ELO of {criteria.behavior[:80]!r}, which has no self_play, so it "
                        "never ends.",
                    )
    if options.behaviors and data.get("default_settings") is None:
        for behavior, line in lesson_behaviors(options, data).items():
            if behavior not in data["behaviors"]:
                report.warn(
                    line, f"a lesson waits on {behavior[:80]!r}, which is not under 'behaviors', so it never ends."
                )
