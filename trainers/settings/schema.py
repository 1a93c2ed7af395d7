"""The JSON Schema of today's format, from the classes that read it. schema.json is what this gives."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from trainers.settings.fields import NUMBER_PATTERN
from trainers.settings.hyperparameters import HYPERPARAMETERS
from trainers.settings.parameters import SAMPLERS
from trainers.settings.rewards import REWARD_SIGNALS
from trainers.settings.run import RunOptions
from trainers.settings.sweep import CHOICE_KEYS, RANGE_KEYS, Range, SweepSettings

Schema = dict[str, Any]

_NUMBER = {"type": ["number", "string"], "pattern": NUMBER_PATTERN}
_IMPORT_PATH = {"type": "string", "pattern": "[:.]"}
_MAY_BE_INHERITED = ("demo_path",)
_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class _AsWritten(GenerateJsonSchema):
    """A schema generator for values as a user may write them, such as a number in quotes."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Schema:
        # pydantic leaves its own names on constraints that follow a validator.
        generated = super().generate_inner(schema)
        return {_KEYWORDS.get(key, key): value for key, value in generated.items() if (key, value) != ("lt", 2**63)}

    def function_plain_schema(self, schema: Any) -> Schema:
        return {}  # These depend on another key, and are filled in afterwards.

    # To YAML 1.1, `5e5` is text, and to YAML 1.2, `5_000_000` is.
    def int_schema(self, schema: Any) -> Schema:
        return super().int_schema(schema) | _NUMBER | {"type": ["integer", "string"]}

    def float_schema(self, schema: Any) -> Schema:
        return super().float_schema(schema) | _NUMBER

    def str_schema(self, schema: Any) -> Schema:
        return {"type": ["string", "number"]}


def schema_text() -> str:
    models: list[Any] = [RunOptions, *HYPERPARAMETERS.values(), *REWARD_SIGNALS.values(), *SAMPLERS.values()]
    models += [SweepSettings, Range]
    _, generated = models_json_schema(
        [(model, "validation") for model in models], ref_template="#/definitions/{model}", schema_generator=_AsWritten
    )
    definitions = {name: _as_block(block) for name, block in generated["$defs"].items()}
    _complete_behavior(definitions)
    _complete_parameters(definitions)
    _complete_sweep(definitions)
    root: Schema = definitions.pop(RunOptions.__name__) | {"type": "object"}
    keys = root["properties"]
    keys["behaviors"]["type"] = ["object", "null"]
    parameter = {"anyOf": [_NUMBER, _ref("Sampler"), _ref("Parameter")]}
    for block in (root, definitions["EvaluationSettings"]):
        _retype(block, "environment_parameters", type=["object", "null"], additionalProperties=parameter)
    _retype(definitions["CheckpointSettings"], "max_time", type=["number", "string", "null"])
    keys["stats_writers"]["type"] = ["array", "string", "null"]
    _retype(root, "sweep", allOf=[_ref(SweepSettings)])
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "PlayCoach settings"}
    return json.dumps(head | root | {"definitions": definitions}, indent=1, sort_keys=True) + "\n"


def _ref(model: str | type[BaseModel]) -> Schema:
    return {"$ref": f"#/definitions/{model if isinstance(model, str) else model.__name__}"}


def _retype(block: Schema, key: str, **schema: Any) -> None:
    """Replaces all that is said of a key but its description."""
    block["properties"][key] = schema | {"description": block["properties"][key]["description"]}


def _as_block(generated: Schema) -> Schema:
    """A block takes no other keys than its own, and may be empty unless one of them is required."""
    keys = generated["properties"]
    for value in keys.values():
        if "$ref" in value:  # Draft 7 ignores what stands beside a $ref.
            value["allOf"] = [{"$ref": value.pop("$ref")}]
    block = {"type": ["object", "null"], "properties": keys, "additionalProperties": False}
    required = [key for key in generated.get("required", ()) if key not in _MAY_BE_INHERITED]
    return block | {"type": "object", "required": required} if required else block


def _by_type(type_key: str, key: str, kinds: Mapping[str, str | type[BaseModel]]) -> list[Schema]:
    return [
        {
            "if": {"properties": {type_key: {"const": name}}, "required": [type_key]},
            "then": {"properties": {key: _ref(kind)}},
        }
        for name, kind in kinds.items()
    ]


def _complete_behavior(definitions: Schema) -> None:
    behavior = definitions["TrainerSettings"]
    keys = behavior["properties"]
    del keys["trainer_type"]["type"]
    keys["trainer_type"]["anyOf"] = [{"enum": list(HYPERPARAMETERS)}, _IMPORT_PATH]
    _retype(behavior, "hyperparameters", type=["object", "null"])
    inherited_type = {
        "if": {"not": {"required": ["trainer_type"]}},
        "then": {"properties": {"hyperparameters": {"anyOf": [_ref(kind) for kind in HYPERPARAMETERS.values()]}}},
    }
    # Under auto, another trainer's keys may stay in the file.
    definitions["AutoOrOtherHyperparameters"] = definitions["AutoHyperparameters"] | {"additionalProperties": True}
    kinds = HYPERPARAMETERS | {"auto": "AutoOrOtherHyperparameters"}
    behavior["allOf"] = [*_by_type("trainer_type", "hyperparameters", kinds), inherited_type]
    keys["reward_signals"] |= {
        "type": ["object", "null"],
        "properties": {name: _ref(kind) for name, kind in REWARD_SIGNALS.items()},
        "patternProperties": {_IMPORT_PATH["pattern"]: {"type": ["object", "null"]}},
        "additionalProperties": False,
    }
    keys["connectors"] |= {"type": ["array", "null"], "items": {"type": ["string", "object", "array"]}}


def _complete_parameters(definitions: Schema) -> None:
    definitions["Sampler"]["allOf"] = _by_type("sampler_type", "sampler_parameters", SAMPLERS)
    definitions["Parameter"]["oneOf"] = [{"required": [key]} for key in ("curriculum", "ramp")]
    definitions["Parameter"]["type"] = "object"
    value = definitions["Lesson"]["properties"]["value"]
    value["anyOf"] = [_NUMBER, *value.pop("allOf")]


def _complete_sweep(definitions: Schema) -> None:
    """Any other key names a setting, or a block on the way to one."""
    bounds = definitions["Range"]["properties"]
    bounds |= {spelling: bounds[key] for spelling, key in RANGE_KEYS.items()}
    del definitions["Range"]["required"]
    definitions["Range"]["allOf"] = [
        {"anyOf": [{"required": [spelling]} for spelling, key in RANGE_KEYS.items() if key == end]}
        for end in ("min", "max")
    ]
    single = {"type": ["number", "string", "boolean"]}
    definitions["Swept"] = {
        "properties": {key: {"type": "array"} for key in CHOICE_KEYS},
        "minItems": 1,
        "if": {"type": "object", "anyOf": [{"required": [key], "properties": {key: single}} for key in RANGE_KEYS]},
        "then": _ref(Range),
        "else": {"additionalProperties": _ref("Swept")},
    }
    definitions["SweepSettings"]["additionalProperties"] = _ref("Swept")
