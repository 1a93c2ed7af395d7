"""Validation errors as sentences, each with the line that it concerns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

_NEEDS = {
    "model_type": "it must be a block of settings, indented on the lines below",
    "dict_type": "it must be a block of settings, indented on the lines below",
    "list_type": "it must be a list",
    "bool_parsing": "it must be true or false",
    "bool_type": "it must be true or false",
    "int_type": "it must be a whole number",
    "float_type": "it must be a number",
    "string_type": "it must be text",
}


def describe(error: ValidationError, data: Any, prefix: tuple[str, ...] = ()) -> list[tuple[int | None, str]]:
    """(line, sentence) for each problem that validating `data` found. `prefix` is where `data` stands."""
    problems = []
    for detail in error.errors():
        line, value = None, data
        for key in detail["loc"]:
            if isinstance(value, Mapping):
                line, value = getattr(value, "lines", {}).get(key, line), value.get(key)
            elif isinstance(value, list) and isinstance(key, int):
                value = value[key]
                line = min(getattr(value, "lines", {}).values(), default=line)
        place = ".".join(map(str, (*prefix, *detail["loc"]))) or "settings"
        need = _NEEDS.get(detail["type"]) or detail["msg"].removeprefix("Value error, ")
        given = detail["input"]
        if detail["type"] == "missing":
            problems.append((line, f"{place} is missing, and has no default."))
            continue
        if given is None:
            place += " has no value"
        elif isinstance(given, str | int | float):
            place += f" is {str(given)[:80]!r}"
        problems.append((line, f"{place}: {need.replace('Input should', 'it must')}."))
    return problems
