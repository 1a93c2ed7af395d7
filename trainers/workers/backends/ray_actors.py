"""Workers as Ray actors, spread over the nodes of a cluster."""

from __future__ import annotations

import contextlib
import io
import logging
import math
import os
import pickle
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from envs.processes import Identities, kill_identified
from trainers.errors import ClusterError, NodeLostError, WorkerError
from trainers.system.files import safe_file_name
from trainers.workers.backends.base import Backend
from trainers.workers.backends.cluster import LOCAL, connected, import_ray, is_private
from trainers.workers.backends.handle import WorkerHandle
from trainers.workers.backends.process import STOP_SECONDS
from trainers.workers.backends.ray_host import Host, Reply

logger = logging.getLogger(__name__)

_SECONDS_TO_START_AN_ACTOR = 60


class RayBackend(Backend):
    """Each worker reserves a CPU. One that finds none waits; after `wait_seconds` with no other at work, that is
    an error. What workers write to `ray_host.log_folder()` is copied to `logs`."""

    def __init__(self, address: str = LOCAL, wait_seconds: float = 60, logs: Path | None = None) -> None:
        self._connection = contextlib.ExitStack()
        self._connection.enter_context(connected(address))
        self._ray, self._wait_seconds, self._logs = import_ray(), wait_seconds, logs
        self._wanted = 0
        self._cpus = 0 if is_private() else 1  # As with processes, one machine takes any number of games.
        self._host = self._ray.remote(Host).options(num_cpus=self._cpus, scheduling_strategy="SPREAD")

    def start(self, make_worker: Callable[[], Any], label: str) -> RayWorker:
        actor = self._host.remote(os.getcwd(), logging.getLogger("envs").getEffectiveLevel())
        return RayWorker(actor, make_worker, label, self._logs)

    def require_cpus(self, workers: Sequence[RayWorker]) -> None:
        self._wanted = len(workers)
        if (cpus := self._ray.cluster_resources().get("CPU", 0)) < self._cpus * len(workers):
            logger.warning(
                "The Ray cluster has %g CPUs, and %d workers need one each. Waiting %g s for more nodes.",
                *(cpus, len(workers), self._wait_seconds),
            )
        while waiting := [worker for worker in workers if not worker.has_place()]:
            self.wait(waiting, 0.5)

    def wait(self, busy: Sequence[RayWorker], timeout: float) -> None:
        self._ray.wait([worker.awaited for worker in busy], timeout=timeout, fetch_local=True)
        if any(worker.has_place() for worker in busy):
            return
        waited = time.monotonic() - max(worker.created for worker in busy)
        if waited > self._wait_seconds:
            free = self._ray.available_resources().get("CPU", 0)
            cpus = self._ray.cluster_resources().get("CPU", 0)
            is_too_small = cpus < self._cpus * self._wanted
            if is_too_small or waited > self._wait_seconds + _SECONDS_TO_START_AN_ACTOR:
                raise ClusterError(
                    f"The Ray cluster has had no room for {len(busy)} of the workers for {waited:.0f} s. Each needs a "
                    f"CPU; it has {cpus:g}, of which {free:g} are free.\n"
                    "Fix: add nodes or lower --num-envs; if nodes are slow to come, raise --timeout-wait."
                )

    def share(self, value: Any) -> Any:
        return self._ray.put(cloudpickle.dumps(value))

    def close(self) -> None:
        self._connection.close()


class RayWorker(WorkerHandle):
    def __init__(self, actor: Any, make_worker: Callable[[], Any], label: str, logs: Path | None) -> None:
        self._ray, self._actor, self._logs = import_ray(), actor, logs
        self.created, self._nodes_at_start = time.monotonic(), self._living_nodes()
        self._placement, self._node = actor.node.remote(), ""
        self._is_placed = self._is_lost = False
        actor.make.remote(*_dumps(make_worker))
        self._call: Any = None
        self._closing: Any = None
        self._children: Identities = []
        super().__init__(label, lambda: self._ray.kill(actor))

    @property
    def awaited(self) -> Any:
        return self._call if self._is_placed else self._placement

    def has_place(self) -> bool:
        """True also if it has failed to start, which its first call then reports."""
        if not self._is_placed and self._is_ready(self._placement):
            self._is_placed = True
            with contextlib.suppress(self._ray.exceptions.RayError):
                self._node = self._ray.get(self._placement)
        return self._is_placed

    def submit(self, function: Callable[[Any], Any], patience: float = math.inf) -> None:
        assert not self.busy
        message, shared = _dumps(function)
        self.busy, self._call = True, self._actor.call.remote(message, *shared)
        self._watchdog.expect_within(patience)

    def poll(self) -> bool:
        if self._outcome is None and self.has_place():
            with self._watchdog.waiting():
                if self._is_ready(self._call):
                    try:
                        self._outcome = pickle.loads(self._take(self._ray.get(self._call)).outcome)
                    except self._ray.exceptions.RayError as error:
                        self._outcome = "error", self._explained(error)
        return self._outcome is not None

    def ask_to_stop(self) -> None:
        self._watchdog.stop()
        if self._closing is None and self._ray.is_initialized() and self.has_place() and not self._is_lost:
            self._closing = self._actor.close.remote()

    def stop(self) -> None:
        self.ask_to_stop()
        if not self._ray.is_initialized():
            return
        with contextlib.suppress(self._ray.exceptions.RayError):
            if self._closing is not None:
                self._take(self._ray.get(self._closing, timeout=STOP_SECONDS))
                self._children = []
        with contextlib.suppress(self._ray.exceptions.RayError):
            self._ray.kill(self._actor)
            if self._children and self._node in self._living_nodes():
                here = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self._node, soft=False)
                ending = self._ray.remote(kill_identified).options(num_cpus=0, scheduling_strategy=here)
                self._ray.wait([ending.remote(self._children)], timeout=0 if self._is_lost else STOP_SECONDS)

    def _is_ready(self, ref: Any) -> bool:
        return bool(self._ray.wait([ref], timeout=0)[0])

    def _take(self, reply: Reply) -> Reply:
        self._children = self._children if reply.children is None else reply.children
        for name, level, text in reply.log_lines:
            logging.getLogger(name).log(level, "%s", text)
        for name, (start, data) in reply.files.items():
            if self._logs:
                path = self._logs / safe_file_name(name)
                with contextlib.suppress(OSError), path.open("ab" if start else "wb") as file:
                    file.write(data)
        return reply

    def _living_nodes(self) -> set[str]:
        return {node["NodeID"] for node in self._ray.nodes() if node["Alive"]}

    def _explained(self, error: Exception) -> WorkerError:
        if self._watchdog.has_fired:
            return self._frozen_error()
        # An actor is out of reach many seconds before the cluster declares its node dead. Meanwhile a new actor may
        # be sent to that node, and never get to name it.
        possible_nodes = {self._node} if self._node else self._nodes_at_start
        if isinstance(error, self._ray.exceptions.ActorUnavailableError) or possible_nodes - self._living_nodes():
            self._is_lost = True
            return NodeLostError(f"{self.label} was lost with its node.")
        cause = str(error).rpartition("Worker exit detail:")[2].partition("Some common causes")[0].strip()
        advice = "" if self._node else "\nFix: install this version of PlayCoach on every node."
        return WorkerError(f"{self.label} died. Ray says: {cause}{advice}")


def _dumps(function: Callable[..., Any]) -> tuple[bytes, list[Any]]:
    """(its pickle, what it holds of the object store). Plain pickles give writable arrays, as pipes do."""
    file, shared, reference = io.BytesIO(), list[Any](), import_ray().ObjectRef

    class Pickler(cloudpickle.Pickler):
        def persistent_id(self, value: Any) -> int | None:
            if not isinstance(value, reference):
                return None
            shared.append(value)
            return len(shared) - 1

    Pickler(file).dump(function)
    return file.getvalue(), shared
