"""Unity's own settings files train and export, on mock games with the shapes of their environments."""

import numpy as np
import pytest

from tests.support.brains import behavior
from tests.support.demos import recorded
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.playing import onnx_player
from tests.support.running import ROOT
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import load_options

SOCCER, JUMP = {"branches": [3, 3, 3]}, behavior([210], [210], [24], branches=[3, 3, 3, 2])
ENVIRONMENTS = {
    "Basic": behavior([20], branches=[3]),
    "3DBall": behavior([8], continuous=2),
    "3DBallHard": behavior([27], [18], continuous=2),
    "Visual3DBall": behavior([84, 84, 12], continuous=2),
    "GridWorld": behavior([64, 84, 3], [2], branches=[5], goal=1),
    "PushBlock": behavior([105], [105], branches=[7]),
    "SmallWallJump": JUMP,
    "BigWallJump": JUMP,
    "Hallway": behavior([105], [3], branches=[5]),
    "Pyramids": behavior([56], [56], [56], [4], branches=[5]),
    "Crawler": behavior([126], [32], continuous=20),
    "Worm": behavior([64], continuous=9),
    "Walker": behavior([243], continuous=39),
    "GridFoodCollector": behavior([40, 40, 5], continuous=3, branches=[2]),
    "VisualFoodCollector": behavior([84, 84, 3], [1], continuous=3, branches=[2]),
    "Match3VectorObs": behavior([432], [216], branches=[127]),
    "Match3VisualObs": behavior([8, 9, 6], [8, 9, 3], branches=[127]),
    "Sorter": behavior([20, 23], [10], [8], branches=[3, 3, 3]),
    "PushBlockCollab": behavior([20, 20, 6], [10], branches=[7]),
    "DungeonEscape": behavior([360], [1], [10], branches=[7]),
    "SoccerTwos": behavior([264], [72], **SOCCER),
    "Striker": behavior([231], [63], **SOCCER),
    "Goalie": behavior([738], **SOCCER),
}
TEAMS = {"SoccerTwos": [0, 1], "Goalie": [1]}
GROUPS = {"PushBlockCollab": 3, "DungeonEscape": 3, "SoccerTwos": 2, "Striker": 2, "Goalie": 1}
FILES = sorted((ROOT.parent / "shared/data/configs/official").glob("*/*.yaml"))


def mock_game(names):
    specs = {f"{name}?team={team}": ENVIRONMENTS[name] for name in names for team in TEAMS.get(name, [0])}
    return Noise(specs, GROUPS)


def shrink(settings, demo):
    """Only how much is gathered changes: the trainer, its networks and its signals stay as written."""
    given, length = settings.hyperparameters, settings.network_settings.sequence_length
    given.batch_size, settings.max_steps, settings.summary_freq = max(8, length), 40, 20
    if settings.trainer_type == "sac":
        given.buffer_init_steps, given.steps_per_update, given.reward_signal_steps_per_update = 0, 10, 10
        settings.max_steps = max(40, 2 * length)  # With an LSTM, a batch is one sequence.
    else:
        given.buffer_size, given.num_epoch = max(15, 2 * length), 1
    if settings.self_play:
        settings.self_play.team_change = 25
    for block in (settings.behavioral_cloning, settings.reward_signals.get("gail")):
        if block:
            block.demo_path = demo()


@pytest.mark.parametrize("path", FILES or [None], ids=lambda path: path and f"{path.parent.name}/{path.stem}")
@pytest.mark.slow
def test_it_trains_and_exports(shared_data, tmp_path, path):
    options = load_options(path, strict=True)
    names = ["Match3VectorObs", "Match3VisualObs"] if path.stem == "Match3" else list(options.behaviors)
    options.behaviors = {name: options.settings_for(name) for name in names}

    def demo():
        actions = ENVIRONMENTS[names[0]].action_spec
        return recorded(tmp_path / "a.demo", mock_game(names), lambda game, obs: actions.random_action(len(obs[0])), 2)

    for settings in options.behaviors.values():
        shrink(settings, demo)
    run, logged = run_inline(tmp_path, game := mock_game(names), options)
    for key, step in game.reset().items():
        name = key.partition("?")[0]
        assert read_checkpoint(run / name / "checkpoint.pt")["policy"]["version"] > 0
        assert np.isfinite(logged[name, "Losses/Policy Loss"] + logged[name, "Losses/Value Loss"]).all()
        actions, spec = onnx_player(run / f"{name}.onnx")(step), ENVIRONMENTS[name].action_spec
        assert (actions.continuous.shape[1], actions.discrete.shape[1]) == (spec.continuous_size, spec.discrete_size)
