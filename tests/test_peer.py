"""mlagents-learn accepts our games, settings and demonstrations, and we accept its models."""

import json
import os
import shutil
import subprocess
import sysconfig
from functools import partial
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
import yaml

from envs.brain import behavior_name
from envs.games import game_class
from envs.unity.demos import read_demonstration
from tests.support.demos import maze_demo
from tests.support.playing import mean_return, onnx_player
from tests.support.running import ROOT, learn, mean_rewards, scalars, write_config
from tests.support.training import shipped
from trainers.algorithms import PPOTrainer
from trainers.compat.weight_names import renamed
from trainers.networks.weights import get_weights, set_weights
from trainers.settings import load_options, preset_path
from trainers.workers import RolloutWorker

PEER = os.environ.get("PLAYCOACH_PEER")
pytestmark = pytest.mark.skipif(not PEER, reason="PLAYCOACH_PEER does not name an mlagents-learn command")
STEPS = {"ball": 36_000, "walker": 48_000, "grid": 12_000, "memory": 15_000, "archery": 12_000, "pick": 20_000}


def peer(folder, game, settings, port):
    (folder / "peer.yaml").write_text(yaml.safe_dump(settings), encoding="utf-8")
    player = shutil.which("playcoach-game", path=sysconfig.get_path("scripts"))
    command = [PEER, "peer.yaml", f"--env={player}", f"--base-port={port}", "--seed=1", "--force", "--env-args", game]
    result = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.slow
def test_the_peer_learns_a_game_we_resume_its_run_and_it_reads_a_recording(tmp_path, free_port, name):
    settings = yaml.safe_load(load_options(preset_path(name)).to_yaml())
    ((behavior, own),) = settings["behaviors"].items()
    own.update(max_steps=STEPS[name], summary_freq=STEPS[name] // 4)
    own["hyperparameters"]["learning_rate_schedule"] = "constant"
    rewards = mean_rewards(peer(tmp_path, name, settings, free_port))
    game, model = game_class(name)(), tmp_path / f"results/ppo/{behavior}.onnx"
    before = mean_return(game, onnx_player(model), 100)
    assert rewards[-1] > rewards[0] and before > 0.6 * game.BEST_RETURN
    own["max_steps"] = STEPS[name] * 5 // 4
    # At a constant rate, either trainer's policy wanders once a game is solved. So one seed says little.
    config, after = write_config(tmp_path, **settings), []
    for seed in "234":
        shutil.copytree(tmp_path / "results/ppo", tmp_path / "results" / seed)
        flags = [f"--env=builtin:{name}", "--resume", f"--seed={seed}", f"--run-id={seed}"]
        assert "WARNING" not in learn(tmp_path, config, *flags)
        after.append(mean_return(game, onnx_player(tmp_path / f"results/{seed}/{behavior}.onnx"), 100))
    assert np.median(after) > before - 0.1 * game.BEST_RETURN
    learn(tmp_path, "record", model, f"--env=builtin:{name}", "-o", "a.demo", "--max-steps=300", "--episodes=99")
    assert read_demonstration(tmp_path / "a.demo").acted.sum() > 200
    own.update(max_steps=3000, behavioral_cloning={"demo_path": "a.demo"})
    own["summary_freq"], own["hyperparameters"]["buffer_size"] = 500, 512
    peer(tmp_path, name, settings, free_port)
    assert "Losses.PretrainingLoss" in (tmp_path / "results/ppo/run_logs/timers.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "path", "steps", "tag"),
    [
        ("ball", "sac/ball.yaml", 8000, None),
        ("sacrifice", "poca/sacrifice.yaml", 10_000, "Losses/Value Loss"),
        ("maze", "imitation/maze.yaml", 6000, "Losses/GAIL Loss"),
    ],
)
@pytest.mark.slow
def test_critics_and_reward_models_carry_over(tmp_path, free_port, name, path, steps, tag):
    maze_demo(tmp_path)
    behavior, own = behavior_name(game_class(name).KEY), shipped(path, max_steps=steps, summary_freq=steps // 5)
    peer(tmp_path, name, {"behaviors": {behavior: own}}, free_port)
    model = tmp_path / f"results/ppo/{behavior}.onnx"
    before = mean_return(game_class(name)(), onnx_player(model), 50)
    config = write_config(tmp_path, {behavior: own | {"max_steps": 2 * steps}})
    assert "WARNING" not in learn(tmp_path, config, f"--env=builtin:{name}", "--resume", "--seed=2")
    assert mean_return(game_class(name)(), onnx_player(model), 50) >= before - 0.1 * game_class(name).BEST_RETURN
    if tag:
        logged = scalars(tmp_path / "results/ppo" / behavior)[tag]
        theirs, ours = ([value for step, value in logged if (step > steps) == later] for later in (False, True))
        assert ours[0] < 1.5 * theirs[-1]


def in_our_names(weights):
    found = renamed({name: np.float32(array) for name, array in weights.items()})
    return {name: array for name, array in found.items() if "." in name or name == "log_std"}


@pytest.mark.slow
def test_from_equal_weights_and_experience_both_trainers_learn_the_same_weights(tmp_path):
    """Each update is one minibatch, so shuffling plays no part."""
    settings = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 200, "learning_rate": 0.003, "beta": 0.05, "num_epoch": 5},
        "reward_signals": {"extrinsic": {"gamma": 0.9, "strength": 5}},
        "network_settings": {"hidden_units": 32},
        "max_steps": 1000,
    }
    game = game_class("archery")()
    played = RolloutWorker(game, partial(PPOTrainer, config=settings | {"time_horizon": 3})).sample(1500).trajectories
    # 40 trajectories of three steps that go on, and 40 of two that end, some by interruption.
    going_on, ending = ([t for t in played if len(t) == length] for length in (3, 2))
    for trajectory in ending[::3]:
        trajectory.columns["dones"][-1], trajectory.columns["max_step"][-1] = False, True
    updates = [going_on[i : i + 40] + ending[i : i + 40] for i in (0, 40, 80)]
    fields = attrgetter("obs", "reward", "done", "max_step", "action_pre", "action_probs")
    job = [[(list(map(fields, t.steps)), t.next_obs, t.agent_id) for t in each] for each in updates]
    path = tmp_path / "job.json"
    path.write_text(json.dumps({"settings": settings, "updates": job}, default=np.ndarray.tolist), encoding="utf-8")
    subprocess.run(
        [Path(PEER).with_name("python"), "-I", ROOT / "tests/support/peer_update.py", path], cwd=tmp_path, check=True
    )
    before, after = json.loads(path.read_text(encoding="utf-8"))
    trainer = PPOTrainer(game.SPEC, settings)
    networks = {"actor": trainer.actor, "critic": trainer.critic}
    for part, network in networks.items():
        set_weights(network, in_our_names(before[part]))
    for trajectories in updates:
        for trajectory in trajectories:
            trainer.process_trajectory(trajectory)
        trainer.update()
    for part, network in networks.items():
        for name, ours in get_weights(network).items():
            assert np.abs(ours - in_our_names(before[part])[name]).max() > 1e-3
            np.testing.assert_allclose(ours, in_our_names(after[part])[name], atol=1e-5)
