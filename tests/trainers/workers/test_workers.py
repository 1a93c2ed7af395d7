import os
import sys
from functools import partial

import numpy as np
import psutil
import pytest

from envs.games.ball import Ball
from envs.games.memory import Memory
from trainers.errors import PlayCoachError, WorkerError
from trainers.filters import MeanStdFilter
from trainers.testing import MockWorker, MockWorkerSet
from trainers.workers import RolloutWorker, WorkerSet


def pids(workers):
    return workers.foreach_worker(lambda worker: os.getpid())


def test_workers_run_in_light_processes_that_end_with_the_set():
    with MockWorkerSet(2) as workers:
        workers.sync_weights(np.arange(4))
        workers.add_workers(1)
        started = pids(workers)
        assert len({*started, os.getpid()}) == 4
        assert workers.foreach_worker(lambda worker: worker.get_weights().tolist()) == [[0, 1, 2, 3]] * 3
        assert workers.foreach_worker(lambda worker: "torch" in sys.modules) == [False] * 3
    assert not any(map(psutil.pid_exists, started))
    with pytest.raises(PlayCoachError, match="closed"):
        pids(workers)


def test_filters_are_merged_with_nothing_counted_twice():
    filters, seen = {"obs_filter": MeanStdFilter(()), "rew_filter": MeanStdFilter(())}, [5.0]
    filters["obs_filter"](5.0)

    def feed(worker):
        values = np.random.default_rng().normal(os.getpid() % 7, 2, 10)
        worker.obs_filter(values)
        return values.tolist()

    with MockWorkerSet(2) as workers:
        for _ in range(3):
            seen += np.ravel(workers.foreach_worker(feed)).tolist()
            workers.sync_filters(filters)
        workers.sync_filters(filters)
        for held in [filters["obs_filter"], *workers.foreach_worker(lambda worker: worker.obs_filter)]:
            assert (held.count, held.mean, held.std) == pytest.approx((61, np.mean(seen), np.std(seen)))


def test_a_dead_worker_is_replaced_and_brought_up_to_date():
    with MockWorkerSet(2) as workers:
        workers.sync_weights(np.ones(4))
        first, second = pids(workers)
        psutil.Process(first).kill()
        assert workers.foreach_worker(lambda worker: worker.get_weights().sum()) == [4, 4]
        assert pids(workers)[0] != first and pids(workers)[1] == second
        with pytest.raises(WorkerError, match="exit code 3"):
            workers.foreach_worker(lambda worker: os._exit(3))
        assert len(set(pids(workers))) == 2


def test_errors_come_back_and_leave_the_set_usable():
    with WorkerSet(lambda index: MockWorker(index), 2) as workers:
        with pytest.raises(ZeroDivisionError):
            workers.foreach_worker(lambda worker: 1 / len(worker.sample()))
        assert workers.foreach_worker(lambda worker: len(worker.sample())) == [0, 1]
    with WorkerSet(lambda: int("x"), 1) as workers, pytest.raises(ValueError, match="'x'"):
        pids(workers)
    with pytest.raises(PlayCoachError, match="'threads'"):
        WorkerSet(MockWorker, 1, backend="threads")


def test_a_rollout_worker_waits_for_a_policy_and_then_fills_its_quota():
    from trainers.policy import Policy

    worker = RolloutWorker(Ball())
    ((key, spaces),) = worker.sample().new_behaviors.items()
    worker.add_policy(key, Policy(spaces, {"time_horizon": 5, "network_settings": {"normalize": True}}, 0))
    rollout = worker.sample(100)
    batch = rollout.to_batch()
    assert (rollout.count, len(batch), len(batch[key]), rollout.met_quota) == (120, 11, 120, True)
    assert worker.get_filters(flush_after=True)[f"{key}/obs_0"].buffer.n == 132
    assert worker.get_filters()[f"{key}/obs_0"].buffer.n == 0
    worker.reset()
    assert worker.sample(1).env_steps == 6
    with pytest.raises(PlayCoachError, match="make_trainer"):
        worker.compute_gradients(rollout)


def test_a_rollout_worker_learns_from_its_own_gradients():
    from trainers.algorithms import PPOTrainer

    memory = {"memory_size": 32, "sequence_length": 16}
    config = {
        "hyperparameters": {"learning_rate": 0.01},
        "network_settings": {"hidden_units": 32, "num_layers": 1, "memory": memory},
    }
    worker = RolloutWorker(Memory(agents=64), partial(PPOTrainer, config=config))
    for _ in range(40):
        rollout = worker.sample(2000)
        before = worker.get_weights()
        gradients, _ = worker.compute_gradients(rollout)
        np.testing.assert_equal(worker.get_weights(), before)
        worker.apply_gradients(gradients)
    assert np.mean([trajectory.episode.reward for trajectory in rollout.trajectories]) > 0.9


def test_weights_and_filters_that_arrive_before_their_behavior_are_kept_for_it():
    from trainers.algorithms import PPOTrainer

    config = {"network_settings": {"normalize": True}}
    first, late = (RolloutWorker(Ball(), partial(PPOTrainer, config=config, seed=seed)) for seed in (0, 1))
    first.sample(500)
    late.set_weights(first.get_weights()), late.sync_filters(first.get_filters())
    late.sample(1)
    np.testing.assert_equal(late.get_weights(), first.get_weights())
    assert late.filters[f"{Ball.KEY}/obs_0"].count > first.filters[f"{Ball.KEY}/obs_0"].count
