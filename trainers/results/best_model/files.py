"""<Behavior>-best.pt and <Behavior>-best.onnx, and what a resume found in their place."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from pathlib import Path

from trainers.errors import CheckpointError, ConnectorError, ExportError
from trainers.export.model import checked_model
from trainers.policy.checkpoint import encode_checkpoint, policy_from_state, read_checkpoint
from trainers.results.best_model.levels import for_package
from trainers.results.best_model.stored import BestModel, best_model
from trainers.results.run_folder import RunFolder
from trainers.system.files import remove, write_atomically

logger = logging.getLogger(__name__)


class BestModelFiles:
    """`inherited` is the model that the run stood for before this launch. Models are for Unity's `package`."""

    def __init__(self, name: str, run: RunFolder, package: str, exports: bool) -> None:
        self._name, self._package = name, package
        folder, mode = run.behavior_folder(name), run.options.checkpoint_settings
        self.checkpoint = run.path / f"{folder.name}-best.pt"
        self._model = self.checkpoint.with_suffix(".onnx")
        self._exports = exports and not self._model.with_suffix("").is_dir()  # A behavior may be called <name>-best.
        self.inherited: BestModel | None = None
        self._earlier_files: dict[Path, bytes] = {}  # The change of game that retires them may show only later.
        self._earlier_step = 0
        if mode.resume and not mode.inference and self.checkpoint.exists():
            try:
                self.inherited, self._earlier_step = best_model(folder), read_checkpoint(self.checkpoint)["step"]
                self._earlier_files = {path: path.read_bytes() for path in self._paths() if path.is_file()}
            except CheckpointError as error:
                logger.warning("%s The best model is chosen anew.", str(error).partition("\n")[0])

    def write(self, best: BestModel, is_same_game: bool) -> BestModel:
        """Gives `best` with its model, if it has one."""
        # In the same game, weights that were the newest are simply followed by newer ones.
        is_followed = is_same_game and self.inherited and self._earlier_step == self.inherited.record.newest_step
        if best.step != self._earlier_step and not is_followed:
            self._keep_earlier()
        try:
            for path, data in self.contents(best):
                write_atomically(path, data)
        except (ExportError, ConnectorError) as error:  # A best from before a resume may have a connector that is gone.
            logger.warning("The best of %s is saved only as %s. %s", self._name, self.checkpoint, error)
            self._keep_earlier()
            remove(self._model)  # It would pass for this checkpoint's.
            return best
        return best._replace(model=self._model if self._exports else None)

    def contents(self, best: BestModel) -> Iterator[tuple[Path, bytes]]:
        state = for_package(best.state, self._package)
        yield self.checkpoint, encode_checkpoint(state)
        if self._exports:
            yield self._model, checked_model(policy_from_state(state["policy"]), checkpoint=state)

    def _paths(self) -> list[Path]:
        return [self.checkpoint, self._model] if self._exports else [self.checkpoint]

    def _keep_earlier(self) -> None:
        kept = {
            path.with_stem(f"{path.stem}-{self._earlier_step}-earlier"): data
            for path, data in self._earlier_files.items()
        }
        for path, data in kept.items():
            write_atomically(path, data)
        if kept:
            logger.info("The best model from before the resume is kept as %s.", list(kept)[-1])
        self._earlier_files = {}
