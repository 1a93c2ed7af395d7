"""run_logs/training_status.json, in the layout of mlagents-learn."""

import importlib.metadata
import json
import logging
from pathlib import Path
from typing import Any, Self

from trainers.results.timers import VERSIONS
from trainers.system.files import write_atomically

logger = logging.getLogger(__name__)

FILE_NAME = "training_status.json"
CheckpointEntry = dict[str, Any]


class TrainingStatus:
    """The one reader and writer of that file. Behaviors, parameters and "metadata" share its top-level keys."""

    def __init__(self, run: Path) -> None:
        self._run, self._path = run, run / "run_logs" / FILE_NAME
        self._entries: dict[str, dict[str, Any]] = {}

    def read(self, missing_ok: bool = False) -> None:
        if missing_ok and not self._path.exists():
            return
        try:
            self.load()
        except (OSError, ValueError):
            logger.warning("%s is missing or damaged, and is written anew.", self._path)

    def load(self) -> Self:
        """Raises OSError or ValueError."""
        stored = json.loads(self._path.read_text(encoding="utf-8-sig"))
        if not isinstance(stored, dict):
            raise ValueError("it holds no object")
        self._entries = {name: entry for name, entry in stored.items() if isinstance(entry, dict)}
        return self

    def write(self) -> None:
        versions = {"stats_format_version": "0.3.0", "torch_version": importlib.metadata.version("torch"), **VERSIONS}
        entries = self._entries | {"metadata": self._entries.get("metadata", {}) | versions}
        write_atomically(self._path, json.dumps(entries, indent=4))

    def lessons(self) -> dict[str, int]:
        return {name: int(entry["lesson_num"]) for name, entry in self._entries.items() if "lesson_num" in entry}

    def lesson_names(self) -> dict[str, list[str]]:
        """By parameter, the names of its lessons up to the current one. Runs before 0.2.0 have only the numbers."""
        return {name: list(entry["lesson_names"]) for name, entry in self._entries.items() if "lesson_names" in entry}

    def set_lesson(self, parameter: str, names: list[str]) -> None:
        self._entries.setdefault(parameter, {}).update(lesson_num=len(names) - 1, lesson_names=names)

    def elo(self, behavior: str) -> float | None:
        elo = self._entries.get(behavior, {}).get("elo")
        return elo if isinstance(elo, float) else None

    def set_elo(self, behavior: str, elo: float) -> None:
        self._entries.setdefault(behavior, {})["elo"] = elo

    def is_by_auto(self, behavior: str) -> bool:
        return "auto" in self._entries.get(behavior, {})

    def set_auto(self, behavior: str, trainer_type: str) -> None:
        self._entries.setdefault(behavior, {})["auto"] = {"trainer_type": trainer_type}

    def state(self, behavior: str) -> str | None:
        return self._entries.get(behavior, {}).get("state")

    def behaviors_in(self, state: str) -> list[str]:
        return [name for name in self._entries if self.state(name) == state]

    def set_state(self, behavior: str, state: str) -> None:
        self._entries.setdefault(behavior, {})["state"] = state

    def checkpoints(self, behavior: str) -> list[CheckpointEntry]:
        return list(self._entries.get(behavior, {}).get("checkpoints", []))

    def set_checkpoints(self, behavior: str, entries: list[CheckpointEntry]) -> None:
        self._entries.setdefault(behavior, {})["checkpoints"] = entries

    def final_export_failed(self, behavior: str) -> bool:
        """The last run ended with no model, so any that lies in the folder is from before it."""
        return str(self._entries.get(behavior, {}).get("final_checkpoint", {}).get("file_path")).endswith(".pt")

    def set_final_checkpoint(self, behavior: str, entry: CheckpointEntry) -> None:
        self._entries.setdefault(behavior, {})["final_checkpoint"] = entry

    def is_live(self) -> bool:
        """Its last launch was a Play of `learn live`."""
        return bool(self._entries.get("metadata", {}).get("live"))

    def set_live(self, is_live: bool) -> None:
        if is_live != self.is_live():
            self._entries.setdefault("metadata", {})["live"] = is_live

    def best_model(self, behavior: str) -> dict[str, Any]:
        """What the run last said of it, for readers that do without torch: `file`, `step`, `summary` and `reason`."""
        return dict(self._entries.get(behavior, {}).get("best_model", {}))

    def set_best_model(self, behavior: str, file: Path, step: int, summary: str, reason: str) -> None:
        entry = {"file": file.name, "step": step, "summary": summary, "reason": reason}
        self._entries.setdefault(behavior, {})["best_model"] = entry

    def is_replaced(self, checkpoint: Path) -> bool:
        return self._identity(checkpoint) in self._entries.get("metadata", {}).get("replaced", [])

    def set_replaced(self, checkpoints: list[Path]) -> None:
        """The checkpoints that --force could not move away. They are not this run's."""
        self._entries["metadata"] = {"replaced": [self._identity(path) for path in checkpoints]}

    def _identity(self, file: Path) -> str:
        return f"{file.relative_to(self._run).as_posix()} {file.stat().st_mtime_ns}"
