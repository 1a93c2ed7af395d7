"""A run's files as they are uploaded: with no path, address or name of the machine that wrote them."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

import onnx
import yaml
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
from tensorboard.summary.writer.record_writer import RecordWriter

from envs.adapters import is_adapter_path
from envs.games import BUILTIN_PREFIX
from envs.nested import leaves
from trainers.policy.checkpoint import encode_checkpoint, read_checkpoint
from trainers.settings.behavior import BASELINE_NAMES
from trainers.settings.fields import plain_data
from trainers.settings.yaml.reader import read_yaml

_BLOCKS_OF_THE_MACHINE = ("checkpoint_settings", "torch_settings", "stats_writers", "sweep", "demos")
_ENV_SETTINGS_OF_THE_RUN = ("num_areas", "seed", "image_order", "unity_package")
_PATH_KEY = re.compile(r"rivals|.*_(paths?|dir|file|folder)")
_PATH = re.compile(r"[/\\~]|\.\.[/\\]|[A-Za-z]:[/\\]")


def shared_settings(file: Path) -> tuple[dict[str, Any], list[str]]:
    """(the settings, the behaviors that lose their demonstrations, which are no part of the run)"""
    stored = dict(plain_data(read_yaml(file, lambda line, text: None)) or {})
    settings = {key: value for key, value in stored.items() if key not in _BLOCKS_OF_THE_MACHINE}
    env = stored.get("env_settings") or {}
    settings["env_settings"] = {key: env[key] for key in _ENV_SETTINGS_OF_THE_RUN if key in env}
    game = str(env.get("env_path"))
    for key in ("env_path", "env_args"):
        (settings.get("evaluation") or {}).pop(key, None)
    behaviors = {"default_settings": settings.get("default_settings")} | (settings.get("behaviors") or {})
    without_demos = [
        name
        for name, behavior in behaviors.items()
        if behavior and (_drop_local_files(behavior) or stored.get("demos"))
    ]
    settings = _without_folders(settings)
    if (game.startswith(BUILTIN_PREFIX) or is_adapter_path(game)) and not env.get("env_args"):
        settings["env_settings"]["env_path"] = game  # It is the same game on every machine.
    return settings, without_demos


def _drop_local_files(behavior: dict[str, Any]) -> bool:
    """Gives whether demonstrations were dropped. They stay where the behavior has nothing else to learn from."""
    behavior.pop("init_path", None)
    if (self_play := behavior.get("self_play")) and "rivals" in self_play:
        baselines = [rival for rival in self_play["rivals"] if rival in BASELINE_NAMES]
        if baselines != self_play["rivals"]:
            self_play.pop("play_against_rivals_ratio", None)
        self_play["rivals"] = baselines
    cloned = behavior.get("trainer_type") != "bc" and behavior.pop("behavioral_cloning", None)
    signals = behavior.get("reward_signals") or {}
    imitated = len(signals) > 1 and signals.pop("gail", None)
    return bool(cloned or imitated)


def shared_yaml(file: Path) -> bytes:
    header = re.match(rb"# PlayCoach settings, format \d+", file.read_bytes())
    text = yaml.safe_dump(shared_settings(file)[0], sort_keys=False, allow_unicode=True)
    return (header[0] + b"\n" if header else b"") + text.encode("utf-8")


def shared_json(file: Path) -> bytes:
    """The status or the journal. The journal's launches quote the game's errors, and describe the machine."""
    data = json.loads(file.read_text(encoding="utf-8-sig"))
    if isinstance(data.get("launches"), list):
        return json.dumps(data | {"launches": []}).encode("utf-8")
    return json.dumps(_without_folders(data), indent=4).encode("utf-8")


def shared_checkpoint(file: Path) -> bytes:
    state = read_checkpoint(file)
    return file.read_bytes() if "parts" in state else encode_checkpoint(_shared_state(state))


def _shared_state(state: Mapping[str, Any]) -> dict[str, Any]:
    shared = {}
    for key, value in state.items():
        if key in ("settings", "connectors"):
            value = _without_folders(value)
        elif key == "conditions" and _names_a_game(value):
            value = json.dumps("another game")
        shared[key] = _shared_state(value) if isinstance(value, Mapping) else value
    return shared


def _names_a_game(conditions: str) -> bool:
    """A score from the `evaluation` block notes that game's path and arguments."""
    how = json.loads(conditions)[0]
    return isinstance(how, list) and any(isinstance(part, str) for part in leaves(how))


def shared_model(file: Path) -> bytes:
    """torch's exporter may note the source line of each node."""
    model = onnx.ModelProto.FromString(file.read_bytes())
    onnx.helper.strip_doc_string(model)
    for node in model.graph.node:
        node.ClearField("metadata_props")
    return model.SerializeToString()


def shared_events(file: Path) -> bytes:
    """Only the curves and histograms. The texts hold the settings."""
    writer = RecordWriter(buffer := io.BytesIO())
    for event in LegacyEventFileLoader(str(file)).Load():
        numbers = all(value.WhichOneof("value") in ("simple_value", "histo") for value in event.summary.value)
        if event.WhichOneof("what") in ("file_version", "session_log", "summary") and numbers:
            writer.write(event.SerializeToString())
    return buffer.getvalue()


def _without_folders(value: Any, key: str = "") -> Any:
    """Of each path, at any depth, only the file's own name stays."""
    if key == "labels":  # Such as move_dir: [up/down].
        return value
    if isinstance(value, Mapping):
        return {name: _without_folders(item, str(name)) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_folders(item, key) for item in value]
    if isinstance(value, str) and (_PATH_KEY.fullmatch(key) or _PATH.match(value)):
        return PureWindowsPath(value).name or "."  # It takes both kinds of slash.
    return value
