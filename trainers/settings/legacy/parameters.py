"""The curricula and samplers of ML-Agents 0.18 and earlier, as `environment_parameters`, with their lines."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainers.settings.behavior import MAX_BEHAVIORS
from trainers.settings.problems import Report
from trainers.settings.unknown_keys import nearest
from trainers.settings.yaml.blocks import Block, Line
from trainers.settings.yaml.reader import read_yaml

MAX_LESSONS = 5000
_CRITERIA = ("measure", "min_lesson_length", "signal_smoothing")
_INTERVAL = "resampling-interval"


def is_curriculum(data: Mapping[str, Any]) -> bool:
    """Of one behavior, or of several under their names."""
    return any(isinstance(block, Mapping) and "thresholds" in block for block in (data, *data.values()))


def is_sampler_file(data: Mapping[str, Any]) -> bool:
    return _INTERVAL in data or any(isinstance(block, Mapping) and "sampler-type" in block for block in data.values())


def read_curricula(path: Path, report: Report) -> Block:
    """From a file, or from a folder with a JSON file for each behavior."""
    files = [path]
    if path.is_dir():
        # macOS leaves a "._name" companion beside each file on foreign disks and in zip files.
        files = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() == ".json"]
        if not 0 < len(files) <= MAX_BEHAVIORS:
            report.error(
                None,
                f"There are {len(files)} .json files directly in '{path}'.\n"
                "Fix: give --curriculum a file, or a folder with one JSON file for each behavior.",
            )
            return Block()
    curricula = Block()
    for file in files:
        data, first_line = read_yaml(file, report.warn), Line(str(file), 1)
        if not isinstance(data, Block) or not is_curriculum(data):
            report.error(first_line, "this is not a curriculum, as it has no 'thresholds'.")
        elif "thresholds" in data:
            curricula.put(file.stem, data, first_line)
        else:
            for behavior in list(data):
                data.move(behavior, curricula)
    return convert_curricula(curricula, None, report)


def convert_curricula(curricula: Any, line: Line | None, report: Report) -> Block:
    parameters, budget = Block(), MAX_LESSONS
    for behavior, old, own_line in _entries(curricula, line, "one block for each behavior", report):
        if not isinstance(old, Block) or not isinstance(old.get("thresholds"), list) or "parameters" not in old:
            report.error(own_line, f"the curriculum of {behavior!r} needs a list of 'thresholds', and 'parameters'.")
            continue
        for key in old.keys() - {*_CRITERIA, "thresholds", "parameters", "name"}:
            report.error(old.lines[key], f"{key[:80]!r} is not a setting.{nearest(key, _CRITERIA)}")
        count = len(old["thresholds"]) + 1
        for name, values, at in _entries(old["parameters"], old.lines["parameters"], "a list for each name", report):
            if not isinstance(values, list) or len(values) != count:
                report.error(at, f"{name[:80]!r} must be a list of {count} values, one more than there are thresholds.")
                continue
            if (budget := budget - count) < 0:
                report.error(at, f"the curricula must hold at most {MAX_LESSONS} lessons in all.")
                return Block()
            lessons = [_lesson(index, value, at, behavior, own_line, old) for index, value in enumerate(values)]
            curriculum = Block()
            curriculum.put("curriculum", lessons, at)
            add_parameter(parameters, name, curriculum, at, report)
    return parameters


def _lesson(index: int, value: Any, line: Line, behavior: str, behavior_line: Line, old: Block) -> Block:
    lesson = Block({"name": f"Lesson{index}"})
    lesson.put("value", value, line)
    if index < len(old["thresholds"]):
        criteria = lesson.child("completion_criteria", old.lines["thresholds"])
        criteria.put("behavior", behavior, behavior_line)
        criteria.put("threshold", old["thresholds"][index], old.lines["thresholds"])
        # Those releases reset the game at every change of lesson.
        criteria.update(min_lesson_length=1, signal_smoothing=False, require_reset=True)
        for key in old.keys() & _CRITERIA:
            criteria.put(key, old[key], old.lines[key])
    return lesson


def read_samplers(path: Path, report: Report) -> Block:
    return convert_samplers(read_yaml(path, report.warn), Line(str(path), 1), report)


def convert_samplers(samplers: Any, line: Line | None, report: Report) -> Block:
    parameters = Block()
    for name, old, at in _entries(samplers, line, "one block for each parameter", report):
        if name == _INTERVAL:
            report.warn(at, f"{name!r} is no longer used: the game draws a new value whenever it reads one.")
            continue
        if isinstance(old, Block) and "sampler-type" in old:
            arguments, old = Block(old), Block()
            arguments.move("sampler-type", old, "sampler_type")
            old.put("sampler_parameters", arguments, at)
        if isinstance(old, Block) and str(old.get("sampler_type")).lower() == "multirange_uniform":
            old["sampler_type"] = "multirangeuniform"
        parameters.put(name, old, at)
    return parameters


def add_parameter(parameters: Block, name: str, value: Any, line: Line | None, report: Report) -> None:
    if name in parameters:
        earlier = parameters.lines.get(name, "the settings")
        report.warn(line, f"the parameter {name[:80]!r} is also set in {earlier}; this one counts.")
    parameters.put(name, value, line)


def _entries(block: Any, line: Line | None, content: str, report: Report) -> list[tuple[str, Any, Line]]:
    if not isinstance(block, Block | None):
        report.error(line, f"this must hold {content}, indented on the lines below.")
    return [(key, value, block.lines[key]) for key, value in block.items()] if isinstance(block, Block) else []
