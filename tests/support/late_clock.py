"""`learn`, in which a worker's time is up as soon as there is a file `late-game-<pid>` or `late-worker-<pid>`.

Workers import the main module too, so this reaches them.
"""

import os
import sys
from pathlib import Path

from envs.clock import AwakeClock
from trainers.cli import main
from trainers.workers.backends.process import WorkerProcess

DAY = 86_400
seconds, poll = AwakeClock.seconds, WorkerProcess.poll


def late_seconds(clock):
    return seconds(clock) + DAY * Path(f"late-game-{os.getpid()}").exists()


def late_poll(worker):
    worker._watchdog._seconds += DAY * Path(f"late-worker-{worker._process.pid}").exists()
    return poll(worker)


AwakeClock.seconds, WorkerProcess.poll = late_seconds, late_poll

if __name__ == "__main__":
    sys.exit(main())
