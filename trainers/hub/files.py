"""The fixed list of a run's files that are uploaded."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from google.protobuf.message import DecodeError

from trainers.errors import CheckpointError
from trainers.hub import privacy
from trainers.policy.checkpoint import LATEST
from trainers.report.curves import EVENT_FILES
from trainers.results.training_status import TrainingStatus

logger = logging.getLogger(__name__)

_RECORDS = ("run_logs/training_status.json", "run_logs/journal.json")
_SHARED_FORM = {".pt": privacy.shared_checkpoint, ".onnx": privacy.shared_model, ".json": privacy.shared_json}


def behavior_folders(run: Path) -> list[Path]:
    return sorted(file.parent for file in run.glob(f"*/{LATEST}"))


def shared_files(run: Path, config_name: str) -> dict[str, bytes]:
    """By path in the repository. The run's folder is only read."""
    status = TrainingStatus(run)
    status.read(missing_ok=True)
    files = {}
    for file in [*_current_models(run, status), *filter(Path.is_file, (run / name for name in _RECORDS))]:
        try:
            files[file.relative_to(run).as_posix()] = _SHARED_FORM[file.suffix](file)
        except (CheckpointError, DecodeError, ValueError):
            logger.warning("%s cannot be read, and is not uploaded.", file)
    for folder in behavior_folders(run):
        for index, file in enumerate(sorted(folder.glob(EVENT_FILES))):
            # After its time, a name of mlagents-learn has the computer's.
            if start := re.match(r"events\.out\.tfevents\.\d+", file.name):
                files[f"{folder.name}/{start[0]}.{index:04}"] = privacy.shared_events(file)
    for file in filter(Path.is_file, (run / "configuration.yaml", run / config_name)):
        files[file.name] = privacy.shared_yaml(file)
    return files


def _current_models(run: Path, status: TrainingStatus) -> list[Path]:
    """With their checkpoints, and without what --force or a refused export left behind."""
    pattern = "|".join(_models_of(folder.name) for folder in behavior_folders(run))
    current = []
    for file in sorted([*run.glob("*"), *run.glob("*/*"), *run.glob("*/levels/*")]):
        if file.is_file() and re.fullmatch(pattern, file.relative_to(run).as_posix()):
            checkpoint = file.with_suffix(".pt")
            is_final_model = file.parent == run and file.suffix == ".onnx"
            is_outdated = is_final_model and status.final_export_failed(unquote(file.stem))
            if not (is_outdated or (checkpoint.exists() and status.is_replaced(checkpoint))):
                current.append(file)
    return current


def written_by_training(names: Iterable[str], run: Path) -> list[str]:
    """Those of these paths that training gives to files of this run's behaviors. A user's own have other names."""
    patterns = ["run_logs/.*"]
    for folder in behavior_folders(run):
        beside = r"checkpoint-previous\.pt|last_replay_buffer\.\w+|events\.out\.tfevents\.[^/]*"
        patterns += [_models_of(folder.name), f"{re.escape(folder.name)}/({beside})"]
    return [name for name in names if re.fullmatch("|".join(patterns), name)]


def _models_of(stem: str) -> str:
    stem = re.escape(stem)
    return rf"({stem}(-best)?|{stem}/(checkpoint|{stem}-\d+|levels/{stem}-level\d+))\.(pt|onnx)"
