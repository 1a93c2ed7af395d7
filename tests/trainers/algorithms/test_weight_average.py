import numpy as np
import pytest
import torch

from envs.games.ball import Ball
from tests.support.inline import run_inline
from trainers.algorithms import FastSACTrainer
from trainers.algorithms.weight_average import WeightAverage
from trainers.policy.checkpoint import read_checkpoint


def averaged(values):
    """Of a weight that has each of these values for 8 gradient steps."""
    layer = torch.nn.Linear(1, 1)
    average = WeightAverage(layer)
    for value in values:
        layer.weight.data.fill_(value)
        average.add(8)
    assert average.apply() and not average.apply()
    return layer.weight.item()


@pytest.mark.parametrize(("steps", "lag"), [(40, 0), (4000, 360), (40_000, 1500)])
def test_it_lags_by_a_tenth_of_the_steps_or_by_its_longest_window(steps, lag):
    assert averaged(range(8, steps + 1, 8)) == pytest.approx(steps - lag, abs=10)


def test_it_smooths_noise():
    assert averaged([3, 5] * 1000) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("max_steps", [2000, 10**6], ids=["finished", "stopped"])
def test_a_run_saves_the_average_and_not_its_last_weights(tmp_path, monkeypatch, max_steps):
    seen, take_steps = [], FastSACTrainer.take_steps

    def watched(trainer, *args):
        result = take_steps(trainer, *args)
        seen.append(trainer.policy.get_weights()["mean.weight"])
        return result

    monkeypatch.setattr(FastSACTrainer, "take_steps", watched)
    settings = {"trainer_type": "auto", "max_steps": max_steps, "hyperparameters": {"updates_per_step": 0.2}}
    run, _ = run_inline(tmp_path, Ball(0), {"3DBall": settings}, lambda: max_steps > 2000 and len(seen) > 30)
    (file,) = run.glob("*/checkpoint.pt")
    saved = read_checkpoint(file)["policy"]["weights"]["mean.weight"]
    gaps = [np.abs(saved - each).mean() for each in seen]
    assert gaps[-1] > 0 and len(seen) / 2 < np.argmin(gaps) < len(seen) - 1
