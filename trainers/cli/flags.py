"""Flags that stand for keys of the YAML file."""

from __future__ import annotations

import argparse
from collections.abc import Collection
from typing import Any

# By block of the file: (flag, placeholder or None for a switch, help). The key is the flag's own name.
_FLAGS: dict[str, list[tuple[str, str | None, str]]] = {
    "env_settings": [
        ("--env", "PATH", "a Unity build, builtin:NAME, gym:ID or pettingzoo:MODULE; without it, wait for the Editor"),
        ("--env-args", "...", "hand the rest of the command line to the game"),
        ("--num-envs", "N", "games to run side by side (1)"),
        ("--ray-address", "ADDRESS", "run them on a Ray cluster: HOST:PORT, auto, or local for a private one"),
        ("--num-areas", "N", "training areas in each game (1)"),
        ("--seed", "N", "game i gets N + i; -1 draws one (-1)"),
        ("--base-port", "N", "game i uses port N + i (the first free ones from 5005)"),
        ("--listen-host", "ADDRESS", "listen here, with no authentication, instead of on loopback"),
        ("--image-order", "hwc|chw", "the order of uncompressed image floats, if not that of the game's package"),
        ("--timeout-wait", "S", "seconds to wait for the game to answer (60)"),
        ("--max-lifetime-restarts", "N", "times that a game may be started again; -1 is unlimited (10)"),
        ("--restarts-rate-limit-n", "N", "the same, within the period below (1)"),
        ("--restarts-rate-limit-period-s", "S", "that period (60)"),
    ],
    "checkpoint_settings": [
        ("--run-id", "ID", "name of the run's folder (ppo)"),
        ("--results-dir", "DIR", "where run folders go (results)"),
        ("--resume", None, "continue this run"),
        ("--force", None, "start afresh in a folder that exists"),
        ("--initialize-from", "ID", "start from another run's weights"),
        ("--max-time", "TIME", "save and end after this long: seconds, or such as 45m, 8h or 1h30m"),
        ("--inference", None, "act without learning, until Ctrl+C"),
    ],
    "engine_settings": [
        ("--width", "N", "window width (84)"),
        ("--height", "N", "window height (84)"),
        ("--quality-level", "N", "Unity's quality preset (5)"),
        ("--time-scale", "X", "simulation speed (20)"),
        ("--target-frame-rate", "N", "frame-rate cap; -1 is none (-1)"),
        ("--capture-frame-rate", "N", "Unity's fixed capture rate (60)"),
        ("--no-graphics", None, "run every game headless"),
        ("--no-graphics-monitor", None, "run every game but the first headless"),
    ],
    "torch_settings": [
        ("--torch-device", "D", "cpu, cuda or cuda:N (CUDA if there is one, unless the network is small)")
    ],
}
_OTHER_KEYS = {"--env": "env_path", "--torch-device": "device"}


def add_setting_flags(
    parser: argparse.ArgumentParser, blocks: Collection[str] = _FLAGS, without: Collection[str] = ()
) -> None:
    """Values stay text, to be checked with the file's. A flag that was not typed leaves no attribute."""
    for block in blocks:
        group = parser.add_argument_group(block.replace("_", " "))
        for flag, placeholder, text in _FLAGS[block]:
            if flag in without:
                continue
            key = _OTHER_KEYS.get(flag, flag[2:].replace("-", "_"))
            kind: dict[str, Any] = {"metavar": placeholder} if placeholder else {"action": "store_true"}
            if placeholder == "...":
                kind["nargs"] = argparse.REMAINDER
            group.add_argument(flag, dest=f"{block}.{key}", default=argparse.SUPPRESS, help=text, **kind)


def overrides_of(args: argparse.Namespace) -> dict[str, Any]:
    """The typed flags, in the layout of the file."""
    overrides: dict[str, Any] = {}
    for name, value in vars(args).items():
        block, _, key = name.partition(".")
        if key:
            overrides.setdefault(block, {})[key] = value
    return overrides


def add_game_flags(parser: argparse.ArgumentParser, without: Collection[str] = ()) -> None:
    """For commands that play a game, but do not train."""
    restarts = ("--max-lifetime-restarts", "--restarts-rate-limit-n", "--restarts-rate-limit-period-s")
    add_setting_flags(parser, ["env_settings", "engine_settings"], without=["--ray-address", *restarts, *without])


def add_import_flag(parser: argparse.ArgumentParser) -> None:
    text = "a module that has your network body or connectors; a checkpoint imports nothing by itself"
    parser.add_argument("--import", dest="modules", metavar="MODULE", action="append", default=[], help=text)


def import_named_modules(args: argparse.Namespace) -> None:
    from trainers.connectors.from_settings import register_connectors_in

    for module in args.modules:
        register_connectors_in(module)
