"""One suite for both back ends."""

import os
import subprocess
import sys
import time
from functools import partial

import numpy as np
import psutil
import pytest

from tests.support.demos import maze_demo
from tests.support.running import until
from trainers.algorithms import bc
from trainers.buffers import AgentBuffer
from trainers.errors import PlayCoachError, WorkerError
from trainers.filters import MeanStdFilter
from trainers.testing import MockWorker, MockWorkerSet
from trainers.workers import WorkerSet
from trainers.workers.backends.cluster import connected, import_ray

pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module", params=["process", "ray"])
def backend(request):
    if request.param == "process":
        yield "process"
        return
    with connected("local"):
        yield "ray"


def pids(workers):
    return workers.foreach_worker(lambda worker: os.getpid())


@pytest.mark.slow
def test_workers_run_in_light_processes_that_end_with_the_set(backend):
    with MockWorkerSet(2, backend) as workers:
        workers.sync_weights(np.arange(4))
        workers.add_workers(1)
        started = pids(workers)
        assert len({*started, os.getpid()}) == 4
        assert workers.foreach_worker(lambda worker: worker.get_weights().tolist()) == [[0, 1, 2, 3]] * 3
        assert workers.foreach_worker(lambda worker: "torch" in sys.modules) == [False] * 3
    until(lambda: not any(map(psutil.pid_exists, started)), 20)
    with pytest.raises(PlayCoachError, match="closed"):
        pids(workers)


@pytest.mark.slow
def test_filters_are_merged_with_nothing_counted_twice(backend):
    filters, seen = {"obs_filter": MeanStdFilter(()), "rew_filter": MeanStdFilter(())}, [5.0]
    filters["obs_filter"](5.0)

    def feed(worker):
        values = np.random.default_rng().normal(os.getpid() % 7, 2, 10)
        worker.obs_filter(values)
        return values.tolist()

    with MockWorkerSet(2, backend) as workers:
        for _ in range(3):
            seen += np.ravel(workers.foreach_worker(feed)).tolist()
            workers.sync_filters(filters)
        workers.sync_filters(filters)
        for held in [filters["obs_filter"], *workers.foreach_worker(lambda worker: worker.obs_filter)]:
            assert (held.count, held.mean, held.std) == pytest.approx((61, np.mean(seen), np.std(seen)))


@pytest.mark.slow
def test_a_dead_worker_is_replaced_and_brought_up_to_date(backend):
    with MockWorkerSet(2, backend) as workers:
        workers.sync_weights(np.ones(4))
        first, second = pids(workers)
        psutil.Process(first).kill()
        assert workers.foreach_worker(lambda worker: worker.get_weights().sum()) == [4, 4]
        assert pids(workers)[0] != first and pids(workers)[1] == second
        with pytest.raises(WorkerError, match="exit code 3" if backend == "process" else r"Worker \d died"):
            workers.foreach_worker(lambda worker: os._exit(3))
        assert len(set(pids(workers))) == 2


@pytest.mark.slow
def test_errors_come_back_and_leave_the_set_usable(backend):
    with WorkerSet(lambda index: MockWorker(index), 2, backend) as workers:
        with pytest.raises(ZeroDivisionError):
            workers.foreach_worker(lambda worker: 1 / len(worker.sample()))
        assert workers.foreach_worker(lambda worker: len(worker.sample())) == [0, 1]
    with WorkerSet(lambda: int("x"), 1, backend) as workers, pytest.raises(ValueError, match="'x'"):
        pids(workers)
    with pytest.raises(PlayCoachError, match="'threads'"):
        WorkerSet(MockWorker, 1, backend="threads")


@pytest.mark.slow
def test_a_frozen_worker_is_ended_with_its_game_while_another_answers(backend):
    def with_a_game():
        worker = MockWorker()
        worker.game = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True)
        worker.close = worker.game.kill
        return worker

    with WorkerSet(with_a_game, 2, backend) as workers:
        game = psutil.Process(workers.foreach_worker(lambda worker: worker.game.pid)[0])
        workers.submit(0, lambda worker: time.sleep(600), patience=600)
        workers.submit(1, partial(lambda values, worker: values.__iadd__(1).sum(), workers.share(np.arange(3))))
        assert (workers.wait(600), workers.result(1)) == ([1], 6)
        workers._workers[0]._watchdog.expect_within(0)  # Its patience ends now, however long the other took.
        assert workers.wait(600) == [0]
        with pytest.raises(WorkerError, match="Worker 0 froze"):
            workers.result(0)
        workers.replace(0)
        until(lambda: not game.is_running() or game.status() == psutil.STATUS_ZOMBIE, 20)


@pytest.mark.slow
def test_gradients_averaged_over_two_cloning_workers_equal_those_of_the_joined_batch(backend, tmp_path):
    config = {"dataset_path": maze_demo(tmp_path), "batch_size": 16}
    local = bc.BCEvaluator(None, config)
    if backend == "ray":
        ray = import_ray()
        actors = [bc.RemoteBCEvaluator.options(num_cpus=0).remote(None, config) for _ in range(2)]
        ray.get([actor.set_weights.remote(local.get_weights()) for actor in actors])
        batches = ray.get([actor.sample.remote() for actor in actors])
        outcomes = ray.get([actor.compute_gradients.remote(b) for actor, b in zip(actors, batches, strict=True)])
        assert bc.GPURemoteBCEvaluator._default_options["num_gpus"] == 1
    else:
        with WorkerSet(lambda: bc.BCEvaluator(None, config), 2) as workers:
            workers.sync_weights(local.get_weights())
            found = workers.foreach_worker(lambda worker: (batch := worker.sample(), worker.compute_gradients(batch)))
        batches, outcomes = zip(*found, strict=True)
    joined = local.compute_gradients(AgentBuffer.concat_samples(batches))[0]
    assert not np.allclose(outcomes[0][0], joined, atol=1e-4)
    np.testing.assert_allclose((outcomes[0][0] + outcomes[1][0]) / 2, joined, atol=1e-6)
