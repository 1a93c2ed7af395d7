"""Finding, starting and stopping a game's process."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import psutil
from mlagents_envs.exception import UnityEnvironmentException

from envs.games import BUILTIN_PREFIX, player_command
from envs.processes import HIDDEN_CONSOLE, descendants, kill_all

if sys.platform == "win32":
    from envs.job_object import JobObject

QUIT_GRACE_SECONDS = 5.0
_BUILD_SUFFIXES = (".app", ".exe", ".x86_64", ".x86")
_TAIL_BYTES, _TAIL_LINES = 4096, 12
_SUSPENDED = 0x4 if sys.platform == "win32" else 0  # CREATE_SUSPENDED


class GameExitedError(UnityEnvironmentException):
    """The game's process ended without saying goodbye."""


def _candidates(typed: Path, platform: str) -> list[Path]:
    stem = typed.with_suffix("") if typed.suffix.lower() in _BUILD_SUFFIXES else typed

    def with_suffix(suffix: str) -> Path:
        return typed if typed.suffix.lower() == suffix else Path(f"{stem}{suffix}")

    if platform == "darwin":
        folder = with_suffix(".app") / "Contents" / "MacOS"
        return [folder / stem.name, *sorted(folder.glob("[!.]*")), stem]
    if platform == "win32":
        inside = [file for file in sorted(stem.glob("*.exe")) if not file.name.startswith("UnityCrashHandler")]
        return [with_suffix(".exe"), *inside]
    return [with_suffix(".x86_64"), with_suffix(".x86"), stem, *sorted(stem.glob("*.x86_64"))]


def find_build(path: str, platform: str = sys.platform) -> Path:
    """The executable of a build. The suffix is optional, and may be that of another system."""
    path = path.strip()
    spellings = dict.fromkeys([path, path.replace("\\", "/")])
    tried: list[Path] = []
    for spelling in spellings:
        tried += _candidates(Path(os.path.expanduser(spelling)), platform)
    build = next((file for file in tried if file.is_file()), None)
    if build is None:
        raise UnityEnvironmentException(
            f"No game was found at '{path}' (working folder: {Path.cwd()}).\n"
            f"Tried: {', '.join(map(str, dict.fromkeys(tried)))}.\n"
            "Fix: give --env the path of a build made for this system, or leave it out to use the Editor."
        )
    if platform != "win32" and not os.access(build, os.X_OK):
        raise UnityEnvironmentException(
            f"The game '{build}' is not executable; zip files and downloads often lose that permission.\n"
            f"Fix: run chmod +x on '{build}'."
        )
    return build.absolute()


def game_command(file_name: str) -> list[str]:
    """The command that starts a build or a `builtin:NAME` game."""
    if file_name.startswith(BUILTIN_PREFIX):
        return player_command(file_name.removeprefix(BUILTIN_PREFIX))
    return [str(find_build(file_name))]


class GameProcess:
    """A running game, with the processes that it starts."""

    def __init__(
        self, command: list[str], port: int, no_graphics: bool, log_file: Path | None, args: Sequence[str]
    ) -> None:
        self._log_file = None if "-logfile" in map(str.lower, args) else log_file
        arguments = ["-nographics", "-batchmode"] if no_graphics else []
        arguments += ["--mlagents-port", str(port)]
        if self._log_file:
            self._log_file.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(OSError):
                self._log_file.unlink()  # Or an earlier run's log would explain this one's end.
            arguments += ["-logFile", str(self._log_file.absolute())]
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 - closed by stop()
        try:
            # In a session or console of its own, so that Ctrl+C reaches only the trainer.
            self._process = subprocess.Popen(
                [*command, *arguments, *args],
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                creationflags=HIDDEN_CONSOLE | _SUSPENDED,
            )
        except OSError as error:
            self._output.close()
            reason = str(error.strerror).replace("%1", "it").removesuffix(".")  # Windows leaves a gap for the name.
            raise UnityEnvironmentException(
                f"The game '{command[0]}' could not be started: {reason}.\n"
                "Fix: use a build made for this operating system and processor."
            ) from error
        if sys.platform == "win32":  # It runs only once it is in the job, so that nothing it starts is left out.
            self._job = JobObject(self._process.pid)
            psutil.Process(self._process.pid).resume()

    def exit_code(self) -> int | None:
        return self._process.poll()

    def last_words(self) -> str:
        """The end of the game's log and of its output, as indented lines under a heading; or ''."""
        self._output.seek(max(0, self._output.seek(0, os.SEEK_END) - _TAIL_BYTES))
        tails = {"its output": self._output.read()}
        if self._log_file and self._log_file.is_file():
            with self._log_file.open("rb") as log:
                log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
                tails[str(self._log_file)] = log.read()
        report = ""
        for source, tail in tails.items():
            if lines := tail.decode("utf-8", "replace").strip().splitlines()[-_TAIL_LINES:]:
                report += f"The end of {source}:\n" + "".join(f"    {line}\n" for line in lines)
        return report

    def stop(self, grace: float) -> None:
        """Give the game `grace` seconds to exit by itself, then kill it and whatever it started."""
        helpers = descendants(self._process.pid) if self.exit_code() is None else []
        try:
            self._process.wait(grace)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self._process.kill()
            kill_all(helpers)
            # Its job or process group still leads to the helpers of a game that has gone.
            if sys.platform == "win32":
                self._job.close()
            else:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._output.close()
