"""Running `learn` as a user does."""

import importlib.metadata
import io
import os
import re
import shlex
import signal
import subprocess
import sys
import time
import uuid
import zipfile
from pathlib import Path

import psutil
import yaml

from envs.processes import HIDDEN_CONSOLE
from tests.support import warm_start

ROOT = Path(__file__).parents[2]
COLD = ("-m", "trainers.cli")


class Launch:
    """`learn`, or another program's arguments to Python, in a terminal session or a console of its own.

    Where it can, `learn` gets a warm start. A test of the start itself asks for `program=COLD`.
    """

    def __init__(self, folder, *args, program=None):
        self._mark = uuid.uuid4().hex
        self._log = Path(folder, f"output-{self._mark}.txt")
        environment = {**os.environ, "PLAYCOACH_TEST": self._mark, "PYTHONPATH": str(ROOT)}
        with self._log.open("wb") as log:
            if program is None and warm_start.is_possible():
                self.process = warm_start.WarmProcess(list(map(str, args)), folder, environment, self._log)
                return
            self.process = subprocess.Popen(
                [sys.executable, "-P", *(program or COLD), *map(str, args)],
                cwd=folder,
                env=environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=HIDDEN_CONSOLE,
            )

    @property
    def output(self):
        # Python writes a file in the system's code page. UTF-8 mode is left off, as it would hide faults of those.
        return self._log.read_text(encoding="utf-8" if sys.flags.utf8_mode else "locale")

    def press_ctrl_c(self):
        if os.name == "nt":
            self.send_console_event("c")
        else:
            os.killpg(self.process.pid, signal.SIGINT)

    def send_console_event(self, event):
        """On Windows: "c" or "break" for those keys, and "close" for the window."""
        sender = [sys.executable, "-P", ROOT / "tests/support/console.py", str(self.process.pid), event]
        subprocess.run(sender, check=True, timeout=600)

    def processes(self):
        """Everything that this launch started and that still runs, found by an inherited variable."""
        everyone = psutil.process_iter(["environ", "cmdline"])
        return [p for p in everyone if (p.info["environ"] or {}).get("PLAYCOACH_TEST") == self._mark]

    def wait_for(self, text):
        self.wait_until(lambda: text in self.output)

    def wait_until(self, condition, pause=0.05):
        """Fails at once, with the output, if the program has ended and the condition does not hold."""

        def holds():
            has_ended, is_met = self.process.poll() is not None, condition()
            assert is_met or not has_ended, self.output
            return is_met

        until(holds, pause=pause)

    def finish(self, code=0):
        try:
            self.process.wait(600)
            until(lambda: not self.processes(), 20)
        finally:
            self.process.kill()
            for process in self.processes():
                process.kill()
        assert self.process.returncode == code, self.output
        assert "Traceback" not in self.output, self.output
        return self.output


def learn(folder, *args, code=0, program=None):
    """Gives the output, after checking the exit code and that no traceback or process is left."""
    return Launch(folder, *args, program=program).finish(code)


def until(condition, seconds=600, pause=0.05):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)


def write_config(folder, behaviors=None, **top_level):
    """It sets a seed, so that no test passes or fails by luck."""
    top_level["env_settings"] = {"seed": 0} | top_level.get("env_settings", {})
    path = Path(folder, "config.yaml")
    path.write_text(yaml.safe_dump({"behaviors": behaviors or {}, **top_level}), encoding="utf-8")
    return path


def mean_rewards(output, behavior=""):
    return [float(r) for r in re.findall(rf"{re.escape(behavior)}\. Step: .*Mean Reward: (-?\d+\.\d+)", output)]


def fake_build(folder, code):
    """An executable `game.x86_64`, or on Windows `game.exe`, that runs Python code."""
    code = f"import sys\nsys.path.append({str(ROOT)!r})\n{code}"
    if os.name == "nt":
        # As pip makes a command: a launcher, the line that names Python, and the code as a zip file.
        build = Path(folder, "game.exe")
        launcher = importlib.metadata.distribution("pip").locate_file("pip/_vendor/distlib/t64.exe").read_bytes()
        with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
            archive.writestr("__main__.py", code)
        build.write_bytes(launcher + f'#!"{sys.executable}"\n'.encode() + zipped.getvalue())
        return build
    source, build = Path(folder, "game_code.py"), Path(folder, "game.x86_64")
    source.write_text(code, encoding="utf-8")
    build.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-P", str(source)])} "$@"\n', encoding="utf-8")
    build.chmod(0o755)
    return build


def scalars(folder):
    """{tag: [(step, value)]} as TensorBoard reads a folder, with the accumulator under None."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {None: events} | {tag: [(e.step, e.value) for e in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
