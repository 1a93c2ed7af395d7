"""Tasks that are really learned, through the command, real processes and sockets."""

import re
import subprocess
import sys

import gymnasium
import numpy as np
import pytest

from envs.brain import behavior_name
from envs.games import game_class
from envs.unity.demos import read_demonstration
from tests.support.games import Mixed
from tests.support.playing import mean_return, onnx_player
from tests.support.running import ROOT, fake_build, learn, mean_rewards, scalars, write_config
from trainers.policy import load_policies_from_checkpoint, local_policy_inference
from trainers.results.diagnostics.journal import read_journal

QUICK = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.005, "beta": 0.001},
    "network_settings": {"hidden_units": 32, "num_layers": 1},
    "reward_signals": {"extrinsic": {"gamma": 0.3}},
    "max_steps": 20_000,
    "summary_freq": 2000,
}


def gym_return(policy, env, episodes):
    total = 0
    for episode in range(episodes):
        (obs, _), over = env.reset(seed=episode), False
        while not over:
            obs, reward, terminated, truncated, _ = env.step(local_policy_inference(policy, 0, episode, obs)[0][0])
            total, over = total + reward, terminated or truncated
    return total / episodes


@pytest.mark.xdist_group("trained")
@pytest.mark.parametrize("name", ["ball", "walker", "grid", "memory", "archery"])
def test_a_built_in_game_is_learned_and_its_model_alone_earns_the_same(trained, name):
    game, run = game_class(name)(seed=99), trained(name)
    behavior = behavior_name(game.KEY)
    in_training = scalars(run / behavior)["Environment/Cumulative Reward"][-1][1]
    exported = mean_return(game, onnx_player(run / f"{behavior}.onnx"), 60 if name == "ball" else 500)
    assert min(in_training, exported) >= 0.95 * game.BEST_RETURN
    assert exported == pytest.approx(in_training, abs=0.03 * game.BEST_RETURN)
    best = mean_return(game, onnx_player(run / f"{behavior}-best.onnx"), 24 if name == "ball" else 200)
    assert best >= 0.9 * game.BEST_RETURN
    assert not read_journal(run / "run_logs/journal.json").launches[0].advice  # At any time in the run.


@pytest.mark.xdist_group("trained")
def test_a_clone_of_a_recorded_ball_agent_earns_nine_tenths_of_its_return(trained, tmp_path):
    run, ball = trained("ball"), game_class("ball")
    learn(tmp_path, "record", run, "--env=builtin:ball", "-o", "ball.demo", "--episodes=24", "--seed=1")
    assert read_demonstration(tmp_path / "ball.demo").steps.done.sum() == 24
    settings = {
        "trainer_type": "bc",
        "behavioral_cloning": {"demo_path": "ball.demo"},
        "network_settings": {"normalize": True},
    }
    output = learn(tmp_path, write_config(tmp_path, {"3DBall": settings}), "--seed=1")
    teacher, clone = (
        mean_return(ball(7), onnx_player(folder / "3DBall.onnx"), 60) for folder in (run, tmp_path / "results/ppo")
    )
    assert clone >= 0.9 * teacher > 80 and "Connected" not in output


@pytest.mark.slow
def test_groups_are_learned_over_the_wire_and_shown_on_the_console(tmp_path):
    output = learn(tmp_path, "--env=builtin:sacrifice", "--seed=1")
    assert "Advice" not in output
    assert float(re.findall(r"Mean Reward: [-.\d]+\. Mean Group Reward: (\d\.\d+)\. Training", output)[-1]) > 0.95
    assert (
        "Environment/Group Cumulative Reward_hist"
        in scalars(tmp_path / "results/ppo/Sacrifice")[None].Tags()["histograms"]
    )


@pytest.mark.slow
def test_several_games_and_a_late_behavior_train_together_with_the_games_statistics(tmp_path):
    build = fake_build(tmp_path, "from tests.support.games import *\nserve_two_behaviors()")
    recurrent = QUICK | {
        "max_steps": 50_000,
        "reward_signals": {},
        "network_settings": {"hidden_units": 32, "num_layers": 1, "memory": {"memory_size": 32, "sequence_length": 16}},
    }
    normalised = QUICK | {"network_settings": QUICK["network_settings"] | {"normalize": True}}
    output = learn(
        tmp_path,
        write_config(tmp_path, {"Archery": normalised, "Memory": recurrent, "Absent": {}}),
        f"--env={build}",
        "--num-envs=2",
        "--seed=1",
    )
    assert mean_rewards(output, "Archery")[-1] > 0.85 and mean_rewards(output, "Memory")[-1] > 0.95
    assert "never appeared in the game: Absent" in output and "Not Training" in output
    logged = scalars(tmp_path / "results/ppo/Archery")
    assert [logged[f"Game/{kind}"][0][1] for kind in ("mean", "latest", "spread")] == pytest.approx(
        [0.5, 7, 3], abs=0.05
    )
    assert logged["Game/sum"][0][1] > 100 and "Game/spread_hist" in logged[None].Tags()["histograms"]
    assert 0 < max(lag for _, lag in logged["Policy/Lag"]) < 2
    held = load_policies_from_checkpoint(tmp_path / "results/ppo")["Archery"].filters["obs_1"]
    assert held.count == pytest.approx(1.2 * 20_000, rel=0.05)  # Five decisions and a last observation an episode.
    np.testing.assert_allclose(held.std, np.array([0.5, 0.5, 0.3, 0.3]) / 3**0.5, rtol=0.03)


@pytest.mark.slow
def test_every_kind_of_gymnasium_space_is_learned(tmp_path):
    config = write_config(tmp_path, {"Mixed-v0": QUICK})
    learn(tmp_path, config, "--env=gym:tests.support.games:Mixed-v0", "--num-areas=16", "--seed=1")
    assert gym_return(load_policies_from_checkpoint(tmp_path / "results/ppo", seed=0)["Mixed-v0"], Mixed(), 100) > 3.7
    assert (tmp_path / "results/ppo/Mixed-v0.onnx").exists()


VIEWS = {"obs": {"shift": [-1, 0]}, "prev_actions": {"data_col": "actions", "shift": -1}}


@pytest.mark.parametrize(
    ("connectors", "learns"),
    [
        ([], False),
        ([{"FrameStackAgentConnector": {"frames": 2}}, "PrevActionAgentConnector"], True),
        ([{"ViewRequirementAgentConnector": {"view_requirements": VIEWS}}], True),
    ],
)
@pytest.mark.slow
def test_frame_stacks_and_previous_actions_solve_what_a_plain_policy_cannot(tmp_path, connectors, learns):
    config = write_config(tmp_path, default_settings=QUICK | {"connectors": connectors})
    output = learn(tmp_path, config, "--env=gym:tests.support.games:Recall-v0", "--num-areas=16", "--seed=1")
    policy = load_policies_from_checkpoint(tmp_path / "results/ppo", seed=0)["Recall-v0"]
    for earned in (mean_rewards(output)[-1], gym_return(policy, gymnasium.make("Recall-v0"), 50)):
        assert earned > 17 if learns else earned < 11
    assert bool(re.search(r"Unity cannot reproduce the connector (Frame|View)(.|\n)*Step: 2000\.", output)) == learns
    assert (tmp_path / "results/ppo/Recall-v0.onnx").exists() != learns


@pytest.mark.slow
def test_a_pettingzoo_environment_is_learned(tmp_path):
    config = write_config(tmp_path, default_settings=QUICK)
    output = learn(tmp_path, config, "--env=pettingzoo:tests.support.games", "--num-areas=8", "--seed=1")
    assert mean_rewards(output, "guesser")[-1] > 2.9 and mean_rewards(output, "aimer")[-1] > 3.3


@pytest.mark.slow
def test_pendulum_is_learned(tmp_path):
    learn(tmp_path, ROOT / "config/ppo/pendulum.yaml", "--seed=1")
    policy = load_policies_from_checkpoint(tmp_path / "results/ppo", seed=0)["Pendulum-v1"]
    assert gym_return(policy, gymnasium.make("Pendulum-v1"), 50) >= -250


@pytest.mark.slow
def test_the_cartpole_example_keeps_its_return_on_a_changed_game(tmp_path):
    example = subprocess.run(
        [sys.executable, ROOT / "examples/adapt_cartpole.py"],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    original, unadapted, adapted = map(float, re.findall(r"mean return ([\d.]+)", example.stdout))
    assert min(original, adapted) >= 475 and unadapted < 100
