"""A run's configuration.yaml. It is a record, so it does nothing by itself, and less still if a stranger wrote it."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from trainers.errors import SettingsError
from trainers.settings.behavior import connector_entry
from trainers.settings.problems import Report
from trainers.settings.run import RunOptions
from trainers.settings.yaml.blocks import Block, Warn
from trainers.settings.yaml.reader import read_yaml
from trainers.settings.yaml.text import read_text
from trainers.system.imports import is_import_path, split_import_path

CONFIGURATION = "configuration.yaml"
PULL_RECORD = ".cache/huggingface/playcoach-pull.json"
_FIRST_LINE = "# PlayCoach settings"
# By (block, key): the flag that does it instead, or None where the loss is not worth a word.
_NEVER_OBEYED = {
    ("checkpoint_settings", "force"): None,
    ("checkpoint_settings", "copy_model_to"): "--copy-model-to",
    ("env_settings", "listen_host"): "--listen-host",
}
_NOT_OBEYED_IF_PULLED = {
    ("env_settings", "env_path"): "--env",
    ("env_settings", "env_args"): "--env-args",
    ("env_settings", "ray_address"): "--ray-address",
    ("env_settings", "num_envs"): None,
    ("evaluation", "env_path"): None,
    ("evaluation", "env_args"): None,
    ("checkpoint_settings", "results_dir"): None,
    ("torch_settings", "device"): None,
}


def read_run_settings(run: Path) -> RunOptions | None:
    """What a run was trained with, or None if it has no configuration.yaml. This imports nothing, so the settings that
    only a user's own trainer or reward signal knows are left out."""
    if (data := read_stored(run)) is None:
        return None
    report = Report()
    options = report.validate(RunOptions, data | {"behaviors": data.get("behaviors") or {}}, stored=True)
    report.finish()
    return options


def read_stored(run: Path, overrides: Mapping[str, Any] | None = None, tell: Warn = lambda *_: None) -> Block | None:
    """A run's configuration.yaml, without what it must not do."""
    path = run / CONFIGURATION
    data = read_yaml(path, tell) if path.is_file() else None
    if not isinstance(data, Block):
        return None
    drop_commands(data, path, overrides or {}, tell)
    return data


def is_stored(path: Path) -> bool:
    """mlagents-learn does not mark its file, so that is known only while it lies in the run's folder."""
    is_in_a_run = path.name == CONFIGURATION and path.with_name("run_logs").is_dir()
    return is_in_a_run or is_pulled(path) or (path.is_file() and _FIRST_LINE in read_text(path)[:64])


def is_pulled(path: Path) -> bool:
    """A stranger's file would not say so, so this goes by what the Hub's client or git leaves beside it."""
    folder = path.absolute().parent
    if path.name != CONFIGURATION and folder in (Path.cwd(), Path.home()):
        return False  # The user's own files lie here.
    if any((above / PULL_RECORD).is_file() for above in folder.parents):
        return True
    return (folder / ".cache/huggingface").is_dir() or ((folder / ".git").exists() and any(folder.glob("*/*.pt")))


def drop_commands(data: Block, path: Path, overrides: Mapping[str, Any], tell: Warn) -> None:
    """Take out of a stored file what would act beyond its run. `overrides` are the typed flags."""
    mode = data.get("checkpoint_settings")
    if isinstance(mode, Block) and (overrides.get("checkpoint_settings") or {}).get("force"):
        mode.pop("resume", None)  # A typed --force beats any file.
    if not is_stored(path):
        return
    if isinstance(mode, Block) and str(mode.get("inference")).lower() != "true":
        mode.pop("resume", None)  # With inference, it only says which weights play.
    if isinstance(env := data.get("env_settings"), Block) and env.get("timeout_wait") == "60":
        del env["timeout_wait"]  # The default, which builds' and older runs store, is no limit on the Editor.
    pulled = is_pulled(path)
    for (name, key), flag in (_NEVER_OBEYED | (_NOT_OBEYED_IF_PULLED if pulled else {})).items():
        block = data.get(name)
        if not isinstance(block, Block) or (key == "env_path" and str(block.get(key)).startswith("builtin:")):
            continue
        if (value := block.pop(key, None)) and flag and key not in (overrides.get(name) or {}):
            whose = "a pulled run's" if pulled else "a run's"
            tell(
                block.lines[key], f"{key} ({value!r:.200}) counts for nothing in {whose} file. To use it, give {flag}."
            )
    if pulled:
        data.pop("sweep", None)  # Its choices could be any of the above.


def require_named_modules(data: Block, path: Path, modules: Collection[str], tell: Warn) -> None:
    """A pulled file may import only `modules`. A run can do without its writers of statistics, but not the others."""
    if not is_pulled(path):
        return

    def is_foreign(name: Any) -> bool:
        return isinstance(name, str) and is_import_path(name) and split_import_path(name)[0] not in modules

    writers = data.get("stats_writers") or []
    if foreign := list(filter(is_foreign, writers if isinstance(writers, list) else [writers])):
        data["stats_writers"] = [name for name in writers if name not in foreign] if isinstance(writers, list) else []
        tell(data.lines["stats_writers"], f"a pulled file imports nothing, so {foreign!r:.200} is left out.")
    if foreign := list(filter(is_foreign, _extension_names(data))):
        flags = " ".join(dict.fromkeys(f"--import={split_import_path(name)[0]:.100}" for name in foreign))
        raise SettingsError(
            f"'{path}' needs the code {foreign!r:.200}, and a pulled file imports nothing by itself.\n"
            f"Fix: if you have that code and trust it, give {flags}."
        )


def _extension_names(data: Any) -> Iterator[Any]:
    """What stands wherever a trainer, network body, reward signal or connector can be named."""
    if not isinstance(data, Mapping):
        return
    for key, value in data.items():
        if key in ("trainer_type", "body"):
            yield value
        elif key == "reward_signals" and isinstance(value, Mapping):
            yield from value
        elif key == "connectors" and isinstance(value, list):
            for entry in value:
                with contextlib.suppress(ValueError):  # Validation refuses it.
                    yield from connector_entry(entry)
        yield from _extension_names(value)
