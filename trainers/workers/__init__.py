"""Workers, and the set that runs them in processes."""

from trainers.workers.base import Worker
from trainers.workers.rollout_worker import Rollout, RolloutWorker
from trainers.workers.worker_set import WorkerSet

__all__ = ["Rollout", "RolloutWorker", "Worker", "WorkerSet"]
