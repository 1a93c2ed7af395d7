"""Which behavior each file of `--demo` is for."""

from __future__ import annotations

import logging
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from mlagents_envs.base_env import BehaviorSpec

from envs.brain import behavior_name
from envs.game import Behavior
from envs.mapping import match_behaviors
from envs.unity import demos
from envs.unity.demos import DemonstrationError, demo_files, read_demonstration
from trainers.settings import RunOptions
from trainers.system.files import user_path

logger = logging.getLogger(__name__)


class Recording(NamedTuple):
    path: Path
    behavior: str  # The name that it was recorded under.
    spec: BehaviorSpec
    steps: int
    checksum: int  # By this, a copy or a moved file is the same recording.


class DemoAssigner:
    """The recordings that a run's `demos` name when it starts, handed out as its behaviors connect.

    A path with nothing usable stops the run. In a Play of `learn live` it is a warning, as recording may come later.
    """

    def __init__(self, options: RunOptions, is_live: bool = False) -> None:
        self._options, self._is_live, self._is_first = options, is_live, True
        self._paths = [] if options.checkpoint_settings.inference else list(map(user_path, options.demos))
        self._sizes = self._file_sizes()
        found = [recording for path in self._paths for recording in self._read(path)]
        self._recordings = list({each.checksum: each for each in found}.values())

    def assign(self, new: Mapping[str, Behavior]) -> dict[str, list[Recording]]:
        """By behavior. A file goes by its behavior's name or, if the game starts without that one, by what it fits."""
        is_first, self._is_first = self._is_first, False
        named, listed = {each.behavior for each in self._recordings}, self._options.behaviors
        without_their_own = {name: each for name, each in new.items() if name not in named}
        assigned, unused = defaultdict(list), []
        for recording in self._recordings:
            if (name := recording.behavior) in new:
                owners = [name] if match_behaviors(recording.spec, new[name].spec).kept() else []
            elif is_first and name not in listed:
                owners = _renamed_to(recording, without_their_own)
            else:
                continue
            if len(owners) == 1:
                assigned[owners[0]].append(recording)
            else:
                fit = f"fits {' and '.join(map(repr, owners))} alike" if owners else "is for no behavior of the game"
                unused.append(f"'{recording.path}' was recorded for {name!r}, and {fit}.")
        if unused and is_first and len(unused) == len(self._recordings):
            self._refuse(
                "\n".join(unused) + f"\nFix: record {' or '.join(map(repr, new))} as it is now. If the recorded "
                "behavior appears later in the game, list it under 'behaviors' in a settings file."
            )
        elif unused:
            logger.warning("%s", "\n".join(f"{line} It is left out." for line in unused))
        return assigned

    def warn_of_own_play(self) -> None:
        """Call this after training. Unity's recorder goes on recording whoever plays."""
        if new := [file.name for file, size in self._file_sizes().items() if self._sizes.get(file) != size]:
            logger.warning(
                "Recorded during training, and so perhaps the agent's own play: %s.\n"
                "Fix: untick Record in the Demonstration Recorder, and delete what is not your play.",
                ", ".join(new),
            )

    def _file_sizes(self) -> dict[Path, int]:
        return {file: file.stat().st_size for path in self._paths for file in demo_files(path) if file.is_file()}

    def _read(self, path: Path) -> list[Recording]:
        recordings, problems = [], []
        for file in filter(Path.is_file, demo_files(path)):
            try:
                recordings.append(_recording(file, self._options.env_settings.image_order))
            except DemonstrationError as error:
                problems.append(str(error))
        if not recordings:
            self._refuse(
                "\n".join(problems)
                or f"There is no demonstration at '{path}'.\nFix: give --demo a .demo file, or the folder that Unity's "
                "Demonstration Recorder writes to. With nothing after it, --demo= trains without any."
            )
        elif problems:
            logger.warning("%s\nThe other demonstrations in '%s' are used.", "\n".join(problems), path)
        return recordings

    def _refuse(self, message: str) -> None:
        if not self._is_live:
            raise DemonstrationError(message)
        logger.warning("%s\nThis Play goes on without it.", message)


def _recording(file: Path, image_order: str | None) -> Recording:
    demos.logger.disabled = True  # The trainer reads the file again, and then says what it leaves out.
    try:
        demo = read_demonstration(file, image_order)
    finally:
        demos.logger.disabled = False
    if not demo.acted.any():
        raise DemonstrationError(f"'{file}' holds no decision with its action.\nFix: delete it, and record for longer.")
    parts = (demo.actions.continuous, demo.actions.discrete, demo.steps.reward, *(obs[0] for obs in demo.steps.obs))
    checksum = zlib.crc32(demo.behavior_key.encode() + b"".join(part.tobytes() for part in parts))
    return Recording(file.absolute(), behavior_name(demo.behavior_key), demo.spec, int(demo.acted.sum()), checksum)


def _renamed_to(recording: Recording, behaviors: Mapping[str, Behavior]) -> list[str]:
    """Under another name, only the same actions and unchanged sensors show that it is the same agent."""
    mappings = {name: match_behaviors(recording.spec, each.spec) for name, each in behaviors.items()}
    fitting = [
        name
        for name, mapping in mappings.items()
        if tuple(mapping.old.action_spec) == tuple(mapping.new.action_spec)
        and not any(placement.change for placement in mapping.sensors)
    ]
    return [name for name in fitting if mappings[name].is_identity] or fitting
