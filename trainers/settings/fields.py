"""The value types of settings, and the base of every block of them."""

from __future__ import annotations

import difflib
import math
import re
import typing
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_serializer,
    model_validator,
)

from trainers.settings.reader import Unquoted

_NUMBER = re.compile(r"[+-]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][+-]?\d{1,3})?")


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it must be a number")
    if not isinstance(value, str):
        return value
    text = value.strip().replace("\u2212", "-").removesuffix("f").removesuffix("F")
    if re.fullmatch(r"[\d,. ']+", text) and not _NUMBER.fullmatch(text):
        raise ValueError("it must be a number with a point for decimals and nothing between thousands")
    if not _NUMBER.fullmatch(text):
        raise ValueError("it must be a number")
    return Decimal(text.replace("_", ""))


def _whole_number(value: Any) -> Any:
    number = _number(value)
    if not isinstance(number, Decimal | float):
        return number
    if not math.isfinite(number) or number != int(number):
        raise ValueError("it must be a whole number")
    return int(number)


def _real_number(value: Any) -> Any:
    number = _number(value)
    return float(number) if isinstance(number, Decimal) else number


def plain_data(value: Any) -> Any:
    """Free-form data, with unquoted numbers and truth values given their types."""
    if isinstance(value, Mapping):
        return {key: plain_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item) for item in value]
    if not isinstance(value, Unquoted):
        return value
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    if _NUMBER.fullmatch(value):
        return (int if re.fullmatch(r"[+-]?[\d_]+", value) else float)(value.replace("_", ""))
    return str(value)


def complain(info: ValidationInfo, line: int | None, text: str) -> None:
    """A warning while a file is being read, and otherwise an error."""
    if not info.context:
        raise ValueError(text)
    info.context["warn"](line, text)


STORED = {"warn": lambda line, text: None, "stored": True}


def is_stored(info: ValidationInfo) -> bool:
    """Settings that come from a checkpoint must not make us import anything."""
    return bool(info.context and info.context.get("stored"))


Int = Annotated[int, BeforeValidator(_whole_number), Field(lt=2**63)]
Count = Annotated[Int, Field(ge=1)]
Natural = Annotated[Int, Field(ge=0)]
Float = Annotated[float, BeforeValidator(_real_number), Field(allow_inf_nan=False)]
Positive = Annotated[Float, Field(gt=0)]
NonNegative = Annotated[Float, Field(ge=0)]
Fraction = Annotated[Float, Field(ge=0, le=1)]
Text = Annotated[str, AfterValidator(str.__str__)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Section(BaseModel):
    """A block of settings. An unknown key is a warning when a file is read, and otherwise an error."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, populate_by_name=True)
    RETIRED: ClassVar[tuple[str, ...]] = ()
    ADDED: ClassVar[tuple[str, ...]] = ()  # Keys that mlagents-learn would refuse; left out of a dump while unused.

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, dump: Any) -> Any:
        data, fields = dump(self), type(self).model_fields
        for key in self.ADDED:
            if getattr(self, key) == fields[key].get_default(call_default_factory=True):
                data.pop(key, None)
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any, info: ValidationInfo) -> Any:
        if data is None:
            return {}
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key in cls.model_fields:
                continue
            complaint = f"{key!r} is no longer used." if key in cls.RETIRED else _unknown(key, cls)
            complain(info, getattr(data, "lines", {}).get(key), complaint)
        return {key: value for key, value in data.items() if key in cls.model_fields}


def _sections(base: type[Section]) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _sections(section)


def _holds(annotation: Any, section: type[Section]) -> bool:
    if isinstance(annotation, type) and annotation is not object and issubclass(section, annotation):
        return True
    return any(_holds(argument, section) for argument in typing.get_args(annotation))


def _family(section: type[Section]) -> type:
    return section.__mro__[section.__mro__.index(Section) - 1]


def _unknown(key: str, section: type[Section]) -> str:
    """Say where a misplaced key belongs, or else what a misspelt one is near to."""
    owners = [owner for owner in _sections(Section) if key in owner.model_fields]
    homes = [
        name
        for parent in _sections(Section)
        for name, field in parent.model_fields.items()
        if any(_holds(field.annotation, owner) for owner in owners)
    ]
    homes = [home for home in dict.fromkeys(homes) if home != "default_settings"]
    if any(_family(owner) is _family(section) for owner in owners):
        return f"{key!r} does not apply to this type of trainer or reward, and has no effect."
    if homes:
        place = "directly under the behavior's name" if homes[0] == "behaviors" else f"under {homes[0]!r}"
        return f"{key!r} has no effect here; it belongs {place}."
    near = difflib.get_close_matches(str(key).lower(), section.model_fields, 1)
    return f"{key!r} is not a setting, and has no effect." + (f" Did you mean {near[0]!r}?" if near else "")
