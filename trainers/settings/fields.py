"""The value types of settings, and the base of every block of them."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetPydanticSchema,
    SerializationInfo,
    ValidationInfo,
    model_serializer,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import core_schema

from trainers.settings.unknown_keys import explain_unknown_key
from trainers.settings.yaml.blocks import Line, Unquoted, line_of

logger = logging.getLogger(__name__)

_NUMBER = re.compile(r"[+-]?(\d[\d_]{0,400}+\.?[\d_]{0,400}+|\.\d{1,400})([eE][+-]?\d{1,3})?")
NUMBER_PATTERN = r"^[+-]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][+-]?\d+)?[fF]?$"  # The same, for editors.
# Keys from ML-Agents' files and manuals that change nothing at this value, wherever they are no setting.
_HARMLESS = {"use_recurrent": "false", "use_curiosity": "false", "shared_critic": "false", "conditioning_type": "hyper"}
_UNITS = {
    "s sec secs second seconds": 1,
    "m min mins minute minutes": 60,
    "h hr hrs hour hours": 3600,
    "d day days": 86400,
}
_SECONDS_IN = {name: seconds for names, seconds in _UNITS.items() for name in names.split()}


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


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or _NUMBER.fullmatch(value.strip()):
        return value
    text = value.strip().lower()
    if clock := re.fullmatch(r"(\d{1,9}):([0-5]\d):([0-5]\d)", text):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + int(clock[3])
    part = rf"(\d{{1,9}}(?:\.\d{{1,9}})?) ?({'|'.join(sorted(_SECONDS_IN, key=len, reverse=True))}) ?"
    if not re.fullmatch(f"(?:{part}){{1,4}}", text):
        raise ValueError("it must be a number of seconds, or a time such as 45m, 8h, 1h30m or 1:30:00")
    return sum(float(number) * _SECONDS_IN[unit] for number, unit in re.findall(part, text))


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


def warn(info: ValidationInfo, line: Line | None, text: str) -> None:
    if info.context:
        info.context["warn"](line, text)
    else:
        logger.warning("%s", text)


def refuse(info: ValidationInfo, line: Line | None, text: str) -> None:
    """While a file is being read, validation goes on, so that all its mistakes are told at once."""
    if not info.context:
        raise ValueError(text)
    info.context["refuse"](line, text)


def within(low: float, high: float) -> Any:
    """A range whose error names both ends."""

    def check(value: float) -> float:
        if not low <= value <= high:
            raise ValueError(f"it must be from {low} to {high}")
        return value

    return GetPydanticSchema(
        lambda source, handler: core_schema.no_info_after_validator_function(check, handler(source)),
        lambda schema, handler: handler(schema) | {"minimum": low, "maximum": high},
    )


WITH_ADDITIONS = {"additions": True}  # The context of a dump that leaves nothing out.
STORED = {"warn": lambda line, text: None, "refuse": lambda line, text: None, "stored": True}


def is_stored(info: ValidationInfo) -> bool:
    """Settings that come from a checkpoint must not make us import anything."""
    return bool(info.context and info.context.get("stored"))


Int = Annotated[int, BeforeValidator(_whole_number), Field(lt=2**63)]
Count = Annotated[Int, Field(ge=1)]
Natural = Annotated[Int, Field(ge=0)]
Float = Annotated[float, BeforeValidator(_real_number), Field(allow_inf_nan=False)]
Positive = Annotated[Float, Field(gt=0)]
Duration = Annotated[Positive, BeforeValidator(_seconds)]
NonNegative = Annotated[Float, Field(ge=0)]
Fraction = Annotated[Float, within(0, 1)]
MAX_INT32 = 2**31 - 1  # Numbers are sent to the game in 32 bits.
Float32 = Annotated[Float, within(-3.4e38, 3.4e38)]
Seed = Annotated[Int, within(-1, MAX_INT32)]
Text = Annotated[str, AfterValidator(str.__str__)]
AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


def setting(default: Any, description: str, flag: str | None = None, *, added: bool = False, **field: Any) -> Any:
    """Declares a setting. Its help text, its JSON Schema and its row in docs/settings.md follow from this.

    `default` is a value, a function that makes one, or `...` if the key is required. `flag` is written as in the help:
    "--seed N", or "--resume" for a switch. `added` marks a key that mlagents-learn would refuse."""
    field["default_factory" if callable(default) else "default"] = default
    info = Field(description=description, **field)
    info.metadata.append(Declaration(flag, added))
    return info


class Declaration(NamedTuple):
    """What `setting` says beyond the arguments of pydantic's Field."""

    flag: str | None = None
    added: bool = False


def declaration_of(field: FieldInfo) -> Declaration:
    return next((each for each in field.metadata if isinstance(each, Declaration)), Declaration())


class Section(BaseModel):
    """A block of settings. An unknown key is an error, unless it is `RETIRED`: an old one that changes nothing."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True, populate_by_name=True)
    RETIRED: ClassVar[tuple[str, ...]] = ()
    ADDED: ClassVar[tuple[str, ...]] = ()  # Left out of a dump while unused, so that mlagents-learn can read it.

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        cls.ADDED += tuple(key for key, field in cls.model_fields.items() if declaration_of(field).added)

    def remarks(self) -> Iterator[tuple[str, str]]:
        """Warnings, as (dotted key, sentence), about values that are allowed but will not do what was meant."""
        return iter(())

    @model_serializer(mode="wrap")
    def _without_unused_additions(self, dump: Any, info: SerializationInfo) -> Any:
        data = dump(self)
        if info.context != WITH_ADDITIONS:
            for key in self.ADDED:
                if getattr(self, key) == type(self).model_fields[key].get_default(call_default_factory=True):
                    data.pop(key, None)
        return data

    @model_validator(mode="wrap")
    @classmethod
    def _check_keys(cls, data: Any, validate: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Mapping | None):
            return validate(data)
        data, known = data or {}, {}
        for key, value in data.items():
            if field := cls.model_fields.get(key):
                is_python_null = field.default is None and isinstance(value, Unquoted) and value == "None"
                known[key] = None if is_python_null else value
            elif cls.model_config.get("extra") == "allow":
                known[str(key)] = plain_data(value)
            elif key in cls.RETIRED:
                warn(info, line_of(data, key), f"{key!r} is no longer used.")
            elif _HARMLESS.get(key) == str(value).lower():
                warn(info, line_of(data, key), explain_unknown_key(key, value, cls, Section))
            else:
                refuse(info, line_of(data, key), explain_unknown_key(str(key), value, cls, Section))
        section = validate(known)
        for key, text in section.remarks():
            warn(info, line_of(data, *key.split(".")), text)
        return section
