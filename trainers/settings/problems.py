"""What is wrong with the settings, as sentences, each with the line that it concerns."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from trainers.errors import SettingsError
from trainers.settings.fields import STORED
from trainers.settings.yaml.blocks import Line, line_of

logger = logging.getLogger(__name__)
M = TypeVar("M", bound=BaseModel)

MOST_SHOWN, MOST_PROBLEMS = 200, 2000
NEEDS_A_BLOCK = "it must be a block of settings, indented on the lines below"
_NEEDS = {
    "model_type": NEEDS_A_BLOCK,
    "dict_type": NEEDS_A_BLOCK,
    "list_type": "it must be a list",
    "too_short": "it must not be empty",
    "bool_parsing": "it must be true or false",
    "bool_type": "it must be true or false",
    "int_type": "it must be a whole number",
    "float_type": "it must be a number",
    "string_type": "it must be text",
    "string_unicode": "it must be text",
}

Problem = tuple[Line | None, str]


def describe(error: ValidationError, data: Any, prefix: tuple[str, ...] = ()) -> list[Problem]:
    """(line, sentence) for each problem that validating `data` found. `prefix` is where `data` stands."""
    problems = []
    for detail in error.errors():
        keys = _written_keys(data, detail["loc"])
        line = line_of(data, *keys)
        if detail["type"] == "missing":
            problems.append((line, f"{_dotted(*prefix, *keys, detail['loc'][-1])} is missing, and has no default."))
            continue
        subject, rejected = _dotted(*prefix, *keys) or "settings", detail["input"]
        if rejected is None:
            subject += " has no value"
        elif isinstance(rejected, str | int | float) and detail["loc"][-1:] != ("[key]",):
            subject += f" is {str(rejected)[:80]!r}"
        need = _NEEDS.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
        problems.append((line, f"{subject}: {need.replace('Input should', 'it must').removesuffix('.')}."))
    return problems


def _dotted(*keys: str | int) -> str:
    return ".".join(str(key)[:80] for key in keys)


def _written_keys(data: Any, keys: tuple[str | int, ...]) -> list[str | int]:
    """Leaves out the levels that a short form, such as a number for a curriculum, does not have."""
    written = []
    for key in keys:
        is_index = isinstance(data, list) and key in range(len(data))
        if is_index or (isinstance(data, Mapping) and key in data):
            data = data[key]
            written.append(key)
    return written


class _TooManyProblems(Exception):
    """Ends the reading of a file. It is not a ValueError, as pydantic would catch that."""


class Report:
    """The problems found so far, gathered so that all are told at once. With `strict`, warnings are errors."""

    def __init__(self, strict: bool = False) -> None:
        self.errors: dict[Hashable, Problem] = {}
        self.warnings: dict[Hashable, Problem] = {}
        self._strict = strict
        self._problems_left: int | None = None

    @contextlib.contextmanager
    def bounded(self) -> Iterator[None]:
        """Give up on a file that is mostly mistakes, as explaining each one would take minutes."""
        self._problems_left = MOST_PROBLEMS
        try:
            yield
        except _TooManyProblems:
            stop = f"Reading stopped after {MOST_PROBLEMS} problems.\nFix: check that this is a settings file."
            raise SettingsError("\n".join([*_in_order(self.warnings | self.errors)[:20], stop])) from None
        finally:
            self._problems_left = None

    def _count(self) -> None:
        if self._problems_left is not None:
            self._problems_left -= 1
            if self._problems_left < 0:
                raise _TooManyProblems

    def error(self, line: Line | None, text: str) -> None:
        self.errors[line, text] = line, text
        self._count()

    def warn(self, line: Line | None, text: str) -> None:
        (self.error if self._strict else self.note)(line, text)

    def note(self, line: Line | None, text: str) -> None:
        """A warning that stays one under `strict`."""
        self.warnings[line, text] = line, text
        self._count()

    def validate(
        self, model: type[M], data: Any, path: tuple[str, ...] = (), line: Line | None = None, stored: bool = False
    ) -> M | None:
        """`data` stands at `path`, on `line`. With `stored`, it is read as a checkpoint's settings are."""
        context = {
            "warn": lambda own, text: self.warn(own or line, text),
            "refuse": lambda own, text: self.error(own or line, text),
        }
        try:
            return model.model_validate(data, context=STORED if stored else context)
        except ValidationError as error:
            for own, text in describe(error, data, path):
                # A value that several behaviors inherit is one mistake.
                same = (own, text.removeprefix(_dotted(*path))) if own else (line, text)
                self.errors.setdefault(same, (own or line, text))
                self._count()
            return None

    def finish(self) -> None:
        """Log the warnings, and raise the errors."""
        for warning in _in_order(self.warnings):
            logger.warning("%s", warning)
        self.warnings = {}
        if self.errors:
            raise SettingsError("\n".join(_in_order(self.errors)))


def _in_order(problems: Mapping[Hashable, Problem]) -> list[str]:
    ordered = sorted(problems.values(), key=lambda problem: problem[0] or Line("", 0))
    shown = [f"{line}: {text}" if line else text for line, text in ordered[:MOST_SHOWN]]
    return [*shown, "There are more problems than these."] if len(ordered) > MOST_SHOWN else shown
