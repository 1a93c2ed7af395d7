"""Scenes and interruptions drawn from a seed. However a run goes, it ends in no surprise."""

import contextlib
import math
import random
import re
import shutil
import signal
from collections import Counter

import pytest

from tests.support.inline import run_inline
from tests.support.scenes import TINY, Disk, Part, Scene, wait_briefly
from trainers.algorithms import PPOTrainer
from trainers.errors import WriteError
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.training_status import TrainingStatus
from trainers.system.interrupts import STOP_SIGNALS
from trainers.training.behavior_record import BehaviorRecord
from trainers.workers.collector import TrajectoryCollector

INTERVAL, BUFFER, HORIZON = 200, TINY["hyperparameters"]["buffer_size"], TINY["time_horizon"]
MISHAPS = ["signal", "kill", "kill in a write", "full disk", "full disk for a while"]


def draw_part(rng):
    ends = rng.random() < 0.75
    return Part(
        agents=rng.choice([1, 2, 4, 30] if ends else [1, 2]),
        arrives=rng.choice([0, 0, 5, 20]),
        leaves=rng.choice([math.inf, math.inf, math.inf, 60]),
        episode=rng.choice([3, 11, 10**9] if ends else [1, 4]),
        ends=ends,
    )


class Watch:
    """What the loop really does, by behavior: how far each has come, and where each launch takes it up."""

    def __init__(self, monkeypatch, disk):
        self.reached, self.started_at, self.delivered = Counter(), {}, Counter()
        self.learned_rows, self.most_slots = Counter(), 0
        init, add, learn, grow = (
            BehaviorRecord.__init__,
            BehaviorRecord.add_trajectory,
            PPOTrainer.learn,
            TrajectoryCollector._grow,
        )
        names = {}

        def on_init(record, name, trainer, *rest):
            names[trainer] = name
            init(record, name, trainer, *rest)
            self.started_at[name] = trainer.step

        def on_add(record, trajectory, learning):
            self.delivered[record.name] += len(trajectory) * learning
            if not disk.is_killed:
                self.reached[record.name] = record.trainer.step
            add(record, trajectory, learning)

        def on_learn(trainer, batch):
            self.learned_rows[names[trainer]] += len(batch) * (trainer.learning_rate > 1e-7)
            return learn(trainer, batch)

        def on_grow(collector, slots, rows):
            self.most_slots = max(self.most_slots, slots)
            grow(collector, slots, rows)

        monkeypatch.setattr(BehaviorRecord, "__init__", on_init)
        monkeypatch.setattr(BehaviorRecord, "add_trajectory", on_add)
        monkeypatch.setattr(PPOTrainer, "learn", on_learn)
        monkeypatch.setattr(TrajectoryCollector, "_grow", on_grow)


def interrupt(mishap, rng, disk):
    """A function for `on_step`."""
    when, number = rng.randrange(25, 70), rng.choice(STOP_SIGNALS)

    def on_step(steps):
        if steps == when and mishap == "kill":
            disk.kill()
        elif steps == when and mishap == "kill in a write":
            disk.kill_before = lambda path: rng.random() < 0.4
        elif steps == when and mishap.startswith("full disk"):
            disk.is_full = True
        elif steps == when + 30 and mishap == "full disk for a while":
            disk.is_full = False
        if steps == when + {"signal": 0, "full disk": 30, "full disk for a while": 40}.get(mishap, math.inf):
            for _ in range(rng.randint(1, 3)):
                signal.raise_signal(number)

    return on_step


@pytest.fixture
def default_handlers():
    before = {number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.slow
def test_each_behavior_is_learned_or_named_and_little_is_lost(tmp_path, monkeypatch, caplog, default_handlers, seed):
    wait_briefly(monkeypatch)
    rng, disk, run = random.Random(seed), Disk(tmp_path / "results", monkeypatch), tmp_path / "results/ppo"
    parts = {name: draw_part(rng) for name in "ABC"[: rng.randint(2, 3)]}
    config = {
        name: TINY | {"max_steps": rng.choice([100, 250, 450]), "checkpoint_interval": INTERVAL} for name in parts
    }
    watch, may_lose = Watch(monkeypatch, disk), {}
    for launch, mishap in enumerate([MISHAPS[seed % len(MISHAPS)], rng.choice(MISHAPS), None]):
        caplog.clear()
        before, watch.started_at = dict(watch.reached), {}
        watch.delivered.clear()
        watch.learned_rows.clear()
        scene = Scene(interrupt(mishap, rng, disk) if mishap else lambda steps: None, **parts)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                run_inline(tmp_path, scene, config, lambda: disk.is_killed, resume=launch > 0)
        except WriteError as error:  # Do as it says.
            assert disk.is_full
            if rescued := re.search("saved in '(.*)' instead", str(error)):
                shutil.copytree(rescued[1], run, dirs_exist_ok=True)
        for name, step in watch.started_at.items():
            assert 0 <= before.get(name, 0) - step <= may_lose.get(name, 0), (name, launch)
            watch.reached[name] = max(watch.reached[name], step) if watch.delivered[name] else step
            # Steps arrive, and so checkpoints fall, at the ends of rounds.
            may_lose[name] = INTERVAL + BUFFER + parts[name].agents * HORIZON if disk.is_killed else 0
        disk.restart()

    status = TrainingStatus(run)
    status.read()
    for name, part in parts.items():
        can_finish = part.leaves == math.inf and (part.ends or part.episode > 1)
        is_finished = status.state(name) == "finished"
        assert is_finished or (status.state(name) == "gone" and not can_finish), (name, part)
        saved = read_checkpoint(run / name / "checkpoint.pt") if (run / name).exists() else {"step": 0}
        assert is_finished == (0 <= saved["step"] - config[name]["max_steps"] < HORIZON)
        assert is_finished or re.search(f"{name} (ends at step|has steps left)", caplog.text)
        unlearned = watch.delivered[name] - watch.learned_rows[name]
        assert unlearned < max(TINY["hyperparameters"]["batch_size"], saved["step"] / 10)
        if name in watch.started_at:
            assert (run / f"{name}.onnx").exists()
            assert saved["policy"]["version"] or f"{name} has had no update" in caplog.text
    assert watch.most_slots <= 256
