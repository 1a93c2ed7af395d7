"""Writes what follows from the declarations of settings: the tables in settings.md, and the JSON Schema.

python run.py generate
"""

import re
import typing
from pathlib import Path
from typing import Any, Literal

from pydantic.fields import FieldInfo

from trainers.settings import behavior, hyperparameters, labels, network, parameters, ramp, rewards, run
from trainers.settings.fields import Section, declaration_of
from trainers.settings.schema import schema_text

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/settings.md"
SCHEMA = ROOT / "trainers/settings/schema.json"
# The comment names the classes whose own settings the table below it lists.
TABLE = re.compile(r"(<!-- generated from (.+) -->\n)(?:\|.*\n)*")
SECTIONS: dict[str, type[Section]] = {
    name: value
    for module in (behavior, hyperparameters, labels, network, parameters, ramp, rewards, run)
    for name, value in vars(module).items()
    if isinstance(value, type) and issubclass(value, Section)
}


def own_fields(section: type[Section]) -> dict[str, FieldInfo]:
    """Without those that it only inherits."""
    return {key: field for key, field in section.model_fields.items() if key in section.__annotations__}


def choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is Literal:
        return [f"`{choice}`" for choice in typing.get_args(annotation)]
    return [choice for argument in typing.get_args(annotation) for choice in choices(argument)]


def default(field: FieldInfo) -> str:
    if field.is_required():
        return "Required"
    if field.default_factory or field.default is None:
        return ""
    return f"`{field.default}`" if isinstance(field.default, str) else str(field.default).lower()


def row(key: str, field: FieldInfo) -> str:
    names = f"`{key}`"
    if flag := declaration_of(field).flag:
        names += f", `{flag.split()[0]}`"
    meaning = str(field.description)
    if listed := choices(field.annotation):
        meaning += f": {', '.join(listed[:-1])} or {listed[-1]}"
    return f"| {names} | {default(field)} | {meaning} |\n"


def table(match: re.Match[str]) -> str:
    fields = {key: field for name in match[2].split() for key, field in own_fields(SECTIONS[name]).items()}
    rows = "".join(row(key, field) for key, field in fields.items())
    return f"{match[1]}| Key | Default | Meaning |\n|---|---|---|\n{rows}"


def generated() -> dict[Path, str]:
    return {PAGE: TABLE.sub(table, PAGE.read_text(encoding="utf-8")), SCHEMA: schema_text()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
