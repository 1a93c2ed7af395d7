import time

import pytest

from tests.support.inline import Summaries
from tests.support.running import until, write_config
from trainers.algorithms import PPOTrainer
from trainers.policy.checkpoint import read_checkpoint
from trainers.run import train
from trainers.settings import load_options
from trainers.training.weight_sync import WeightSync

ARCHERY = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.005},
    "network_settings": {"hidden_units": 32, "num_layers": 1, "normalize": True},
    "reward_signals": {"extrinsic": {"gamma": 0.3}},
    "summary_freq": 2000,
    "threaded": True,
}


def trained(folder, settings, games=1):
    where = {"env_path": "builtin:archery", "seed": 1, "num_envs": games}
    options = load_options(
        write_config(
            folder, {"Archery": settings}, env_settings=where, checkpoint_settings={"results_dir": str(folder)}
        )
    )
    summaries = Summaries()
    train(options, [summaries])
    return {tag: values for (_, tag), values in summaries.logged.items()}


@pytest.mark.parametrize("games", [1, 2])
@pytest.mark.slow
def test_the_games_play_a_buffer_during_a_slow_update_and_no_more(tmp_path, monkeypatch, games):
    arrived, during_updates, receive, update = [], [], WeightSync.receive, PPOTrainer.update

    def counted(self, index):
        report = receive(self, index)
        arrived.append(report.rollout.count)
        return report

    def slow(self):
        """Lasts until the games have played what they may, and for a while beyond."""
        if self.step >= 3000:  # The final update, during which no game plays.
            return update(self)
        start = len(arrived)
        until(lambda: sum(arrived[start:]) >= min(513, 3000 - self.step), pause=0.01)
        time.sleep(0.3)
        during_updates.append(sum(arrived[start:]))
        return update(self)

    monkeypatch.setattr(WeightSync, "receive", counted)
    monkeypatch.setattr(PPOTrainer, "update", slow)
    logged = trained(tmp_path, ARCHERY | {"max_steps": 3000, "summary_freq": 500}, games)
    assert len(during_updates) >= 3 and all(513 <= rows < 513 * games + 100 for rows in during_updates[:-1])
    assert 0.9 < max(logged["Policy/Lag"]) <= 2


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
@pytest.mark.slow
def test_it_still_learns(tmp_path, trainer_type):
    sac = {"batch_size": 64, "learning_rate": 0.005, "init_entcoef": 0.02, "steps_per_update": 8}
    settings = ARCHERY | {"trainer_type": trainer_type, "max_steps": 12_000 if trainer_type == "sac" else 16_000}
    logged = trained(tmp_path, settings | ({"hyperparameters": sac} if trainer_type == "sac" else {}))
    assert logged["Environment/Cumulative Reward"][-1] > 0.8
    if trainer_type == "sac":
        assert 1400 < read_checkpoint(tmp_path / "ppo/Archery/checkpoint.pt")["policy"]["version"] <= 1500
        assert max(logged["Policy/Lag"]) < 200
