"""Flags that stand for keys of the YAML file."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from typing import Any

from trainers.settings import RunOptions
from trainers.settings.fields import Section, declaration_of
from trainers.settings.run import EngineSettings, EnvSettings


def add_setting_flags(
    parser: argparse.ArgumentParser, section: type[Section] = RunOptions, block: str = "", without: Collection[str] = ()
) -> None:
    """The flags that `section` and the blocks in it declare. `block` is its key in the file.

    Values stay text, to be checked with the file's. A flag that was not typed leaves no attribute."""
    group = parser.add_argument_group(block.replace("_", " ")) if block else parser
    for key, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            add_setting_flags(parser, field.annotation, key, without)
        flag, _, placeholder = (declaration_of(field).flag or "").partition(" ")
        if not flag or flag in without:
            continue
        text = str(field.description).replace("%", "%%")
        kind: dict[str, Any] = {"action": "store_false" if field.default else "store_true"}
        if placeholder:
            kind = {"metavar": placeholder, "nargs": argparse.REMAINDER if placeholder == "..." else None}
            if field.default_factory is list:
                kind["action"] = "append"
            elif field.default is not None:
                text += f" ({field.default})"
        group.add_argument(flag, dest=f"{block}.{key}", default=argparse.SUPPRESS, help=text, **kind)


def overrides_of(args: argparse.Namespace) -> dict[str, Any]:
    """The typed flags, in the layout of the file."""
    overrides: dict[str, Any] = {}
    for name, value in vars(args).items():
        block, _, key = name.partition(".")
        if key and block:
            overrides.setdefault(block, {})[key] = value
        elif key:
            overrides[key] = value
    return overrides


def add_game_flags(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """For commands that play a game, but do not train."""
    restarts = ("--max-lifetime-restarts", "--restarts-rate-limit-n", "--restarts-rate-limit-period-s")
    of_training = ("--ray-address", "--unity-package", *restarts)
    add_setting_flags(parser, EnvSettings, "env_settings", without=[*of_training, *without])
    add_setting_flags(parser, EngineSettings, "engine_settings")


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    text = "A module with code of your own; a checkpoint or a pulled run imports nothing by itself"
    parser.add_argument("--import", dest="modules", metavar="MODULE", action="append", default=[], help=text)


def import_named_modules(args: argparse.Namespace) -> None:
    from trainers.connectors.from_settings import register_connectors_in

    for module in args.modules:
        register_connectors_in(module)
