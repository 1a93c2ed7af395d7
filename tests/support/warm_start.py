"""Starts `learn` in a new process without importing torch and the other libraries anew, which takes over two seconds.

The process is forked from a server that has imported only those, so our own code starts from nothing, as do the
workers and games. Only Linux forks safely.
"""

import atexit
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
from multiprocessing import forkserver

LIBRARIES = "grpc gymnasium onnx onnxruntime psutil pydantic.main pytest rich.progress torch.utils.tensorboard yaml"


def _read_at_start(environment):
    """The variables that Python and those libraries read only once."""
    return {name: value for name, value in environment.items() if name.startswith(("PYTHON", "LC_", "LANG", "CUDA_"))}


_USUAL = _read_at_start(os.environ)


def is_possible():
    return sys.platform == "linux" and _read_at_start(os.environ) == _USUAL


class WarmProcess:
    """What tests use of `subprocess.Popen`, for `python -P -m trainers.cli` in a session of its own."""

    def __init__(self, arguments, folder, environment, log):
        forkserver.set_forkserver_preload([*LIBRARIES.split(), __name__])
        self._process = multiprocessing.get_context("forkserver").Process(
            target=_run, args=(arguments, os.path.abspath(folder), environment, os.path.abspath(log))
        )
        self._process.start()
        self.pid = self._process.pid
        atexit.register(self.kill)  # Or multiprocessing would wait for one that a failed test has left.

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired("learn", timeout)
        return self.returncode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _run(arguments, folder, environment, log):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    with open(log, "ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.argv = ["learn", *arguments]
    sys.path[:] = [environment["PYTHONPATH"], *filter(None, sys.path)]
    multiprocessing.set_start_method(None, force=True)
    try:
        runpy.run_module("trainers.cli", run_name="__main__", alter_sys=True)
    finally:
        atexit._run_exitfuncs()  # multiprocessing would leave without them.
