"""The `sweep` block: which settings vary, and over what."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import model_validator

from trainers.settings.fields import AnyCase, Count, Float, Positive, Section, Text, plain_data, setting
from trainers.settings.inheritance import without_foreign_hyperparameters
from trainers.settings.key_paths import KeyPath, all_key_paths, find_key_paths, full_dump, value_at, with_value
from trainers.settings.loading import Written
from trainers.settings.problems import NEEDS_A_BLOCK, Report
from trainers.settings.run import RunOptions
from trainers.settings.yaml.blocks import Block, Line, line_of

CHOICE_KEYS = ("choices", "values")
RANGE_KEYS = {"min": "min", "low": "min", "max": "max", "high": "max", "step": "step", "log": "log"}
RANGE_KEYS |= dict.fromkeys(("type", "scale", "distribution"), "type")
EXAMPLE = "learning_rate: {min: 1e-5, max: 1e-2, log: true}"

Values = dict[str, Any]  # What one trial sets, by the names of the dimensions.


class SweepSettings(Section):
    trials: Count = setting(20, "Trials in all, with the failed ones and those before a --resume", "--trials N")
    parallel: Count = setting(2, "Trials to run side by side", "--parallel N")
    metric: Text | None = setting(None, "Score by this TensorBoard tag instead of the return", "--metric TAG")
    minimize: bool = setting(False, "The lowest score is the best", "--minimize")
    prune: bool = setting(True, "Trials that fall behind are ended early, unless --no-prune is given", "--no-prune")


class Range(Section):
    min: Float
    max: Float
    log: bool = False
    step: Positive | None = None
    type: Annotated[Literal["float", "int", "linear", "uniform", "log", "loguniform", "log_uniform"], AnyCase] = "float"

    @model_validator(mode="after")
    def _can_be_drawn_from(self) -> Self:
        self.log |= self.type.startswith("log")
        if self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g})")
        if self.log and (self.min <= 0 or self.step):
            raise ValueError("with log, min must be above 0 and there can be no step")
        if self.step and not 1 - 1e-9 < (self.max - self.min) / self.step < 1e15:
            raise ValueError("step must fit into the range at least once, and at most 1e15 times")
        return self


class Dimension(NamedTuple):
    """One setting that varies, in each of its `key_paths`."""

    name: str
    key_paths: list[KeyPath]
    line: Line | None
    domain: Range | list[Any]

    def __str__(self) -> str:
        if isinstance(span := self.domain, list):
            return f"{self.name} among {json.dumps(span, ensure_ascii=False)}"
        manner = ", on a log scale" if span.log else f", in steps of {span.step:g}" if span.step else ""
        return f"{self.name} from {span.min:g} to {span.max:g}{manner}"


class Sweep(NamedTuple):
    settings: SweepSettings
    dimensions: list[Dimension]
    written: Written

    def options_with(self, values: Values, report: Report) -> RunOptions:
        """The file's settings under `values`. What is said of one behavior wins over what is said of all."""
        data = self.written.data
        for dimension in sorted(self.dimensions, key=lambda each: -len(each.key_paths)):
            if dimension.name in values:
                for key_path in dimension.key_paths:
                    data = with_value(data, key_path, values[dimension.name], dimension.line)
        if any(each.key_paths[0][-1] == "trainer_type" for each in self.dimensions):
            data = without_foreign_hyperparameters(data)
        return self.written._replace(data=data).resolve(report)


def read_sweep(written: Written, options: RunOptions, report: Report) -> Sweep:
    """`options` is what `written` resolves to. Mistakes go to `report`."""
    block = written.data.get("sweep") or {}
    line = line_of(written.data, "sweep")
    if not isinstance(block, Mapping):
        report.error(line, f"sweep: {NEEDS_A_BLOCK}, such as '{EXAMPLE}'.")
        block = {}
    file_is_sound = not report.errors
    block, own = Block(block), Block()
    for key in SweepSettings.model_fields:
        block.move(key, own)
    sweep = Sweep(report.validate(SweepSettings, own, ("sweep",), line) or SweepSettings(), [], written)
    key_paths = all_key_paths(options, written.data) if block else {}
    with report.bounded():
        for name, entry, line in _entries(block, ""):
            try:
                domain = _domain(entry, name, line, report)
                if domain and file_is_sound:  # In a faulty file, the behavior that a name means may be missing.
                    _add(sweep, Dimension(*find_key_paths(name, key_paths), line, domain), report)
            except ValueError as error:
                stop = "" if str(error).endswith(("?", ".")) else "."
                report.error(line, f"sweep.{name[:200]}: {error}{stop}")
    return sweep


def _entries(block: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any, Line | None]]:
    """(dotted name, what is given for it, line), however the names are nested."""
    for key, entry in block.items():
        if isinstance(entry, Mapping) and entry and not _is_range(entry) and entry.keys().isdisjoint(CHOICE_KEYS):
            yield from _entries(entry, "" if prefix + key == "parameters" else f"{prefix}{key}.")
        else:
            yield prefix + key, entry, line_of(block, key)


def _is_range(entry: Mapping[str, Any]) -> bool:
    return any(key in RANGE_KEYS and not isinstance(value, Mapping | list) for key, value in entry.items())


def _domain(entry: Any, name: str, line: Line | None, report: Report) -> Range | list[Any] | None:
    if isinstance(entry, Mapping) and not entry.keys().isdisjoint(CHOICE_KEYS):
        if len(entry) > 1:
            raise ValueError("a list of choices must have no other key beside it")
        (entry,) = entry.values()
    elif isinstance(entry, Mapping) and entry:
        bounds = Block()
        for key, value in entry.items():
            bounds.put(RANGE_KEYS.get(key) or key, value, line_of(entry, key))
        return report.validate(Range, bounds, ("sweep", name), line)
    if entry in (None, [], {}):
        raise ValueError("it needs a list of choices, or a range such as {min: 1, max: 5}")
    if isinstance(entry, str) and "," in entry:
        raise ValueError("choices must stand between square brackets")
    choices = plain_data(entry if isinstance(entry, list) else [entry])
    return [choice for index, choice in enumerate(choices) if choice not in choices[:index]]


def _add(sweep: Sweep, dimension: Dimension, report: Report) -> None:
    """Tries each choice, or both ends of a range, as if the file had it."""
    name, key_paths, line, domain = dimension
    if same := [other for other in sweep.dimensions if other.name == name]:
        raise ValueError(f"{name} is varied already ({same[0].line}); keep one of the two")
    sweep.dimensions.append(dimension)
    for value in domain if isinstance(domain, list) else (domain.min, domain.max):
        tried = Report()
        resolved = value_at(full_dump(sweep.options_with({name: value}, tried)), key_paths[0])
        for where, text in tried.errors.values():
            if where == line:
                report.error(line, f"sweep: {text}")
            else:
                report.note(line, f"sweep: with {name} at {value}, {text} Settings that conflict are not tried.")
        if isinstance(domain, Range) and not tried.errors:
            if isinstance(resolved, bool | str):
                raise ValueError("it is not a number, so it needs a list of choices")
            domain.type = "int" if isinstance(resolved, int) else domain.type
    if not isinstance(domain, Range) or domain.type != "int":
        return
    if any(number % 1 for number in (domain.min, domain.max, domain.step or 0)):
        raise ValueError("it is a whole number, so min, max and step must be whole numbers")
