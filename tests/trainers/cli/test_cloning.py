"""`learn record`, and `trainer_type: bc`."""

import numpy as np
import pytest

from envs.games.archery import Archery
from envs.games.grid import Grid
from envs.unity.demos import read_demonstration
from tests.support.brains import network, stirred
from tests.support.running import Launch, learn, scalars, write_config
from trainers.policy import Policy, export_onnx
from trainers.policy.checkpoint import read_checkpoint


def recorded(folder, game, *flags):
    policy = stirred(Policy(game.SPEC, network(), 0))
    export_onnx(policy, folder / "model.onnx")
    learn(
        folder,
        "record",
        "model.onnx",
        f"--env=builtin:{game.__name__.lower()}",
        "-o",
        "a.demo",
        "--deterministic",
        "--seed=1",
        *flags,
    )
    policy.deterministic = True
    return policy, read_demonstration(folder / "a.demo")


@pytest.mark.parametrize(("game", "flags"), [(Archery, ["--episodes=30"]), (Grid, ["--max-steps=100"])])
@pytest.mark.slow
def test_a_recording_holds_what_the_model_did_one_agent_after_another(tmp_path, game, flags):
    policy, demo = recorded(tmp_path, game, *flags)
    expected = policy.act(demo.steps.select(demo.acted)).actions
    np.testing.assert_allclose(demo.actions.continuous[demo.acted], expected.continuous, atol=1e-5)
    np.testing.assert_array_equal(demo.actions.discrete[demo.acted], expected.discrete)
    assert (demo.acted == ~demo.steps.done).all() and demo.behavior_key == game.KEY
    assert (
        np.flatnonzero(demo.steps.done).tolist() == list(range(5, 180, 6))
        if game is Archery
        else 100 <= len(demo.steps) < 130
    )
    assert "--force" in learn(tmp_path, "record", "model.onnx", "--env=builtin:ball", "-o", "a.demo", code=1)
    assert "does not fit" in learn(tmp_path, "record", "model.onnx", "--env=builtin:ball", "-o", "b.demo", code=1)


@pytest.mark.slow
def test_cloning_on_two_workers_reports_resumes_and_checks_the_game(tmp_path):
    recorded(tmp_path, Archery, "--episodes=200")
    settings = {
        "trainer_type": "bc",
        "behavioral_cloning": {"demo_path": "a.demo"},
        "hyperparameters": {"batch_size": 100},
        "summary_freq": 10_000,
    }
    learn(
        tmp_path, write_config(tmp_path, default_settings=settings | {"max_steps": 20_000}), "--num-envs=2", "--seed=1"
    )
    learn(
        tmp_path,
        write_config(tmp_path, {"Archery": settings | {"max_steps": 40_000}}),
        "--resume",
        "--env=builtin:archery",
        "--seed=1",
    )
    logged, state = (
        scalars(tmp_path / "results/ppo/Archery"),
        read_checkpoint(tmp_path / "results/ppo/Archery/checkpoint.pt"),
    )
    assert (state["step"], state["cloning_optimizer"]["steps"]) == (40_000, 400)
    for part in ("Training", "Held-out"):
        (steps, losses), accuracy = (
            zip(*logged[f"Cloning/{part} Loss"], strict=True),
            logged[f"Cloning/{part} Accuracy"],
        )
        assert steps == (10_000, 20_000, 30_000, 40_000) and losses[-1] < losses[0] and accuracy[-1][1] > 0.9
    assert (tmp_path / "results/ppo/Archery.onnx").exists()
    output = learn(
        tmp_path, write_config(tmp_path, {"3DBall": settings}), "--env=builtin:ball", "--run-id=other", code=1
    )
    assert "'a.demo' does not fit" in output and "(8,)" in output
    learn(
        tmp_path,
        write_config(tmp_path, {"Archery": {"max_steps": 100}}),
        "--env=builtin:archery",
        "--run-id=on",
        "--initialize-from=ppo",
    )
    watching = Launch(tmp_path, write_config(tmp_path, {"Archery": settings}), "--env=builtin:archery", "--inference")
    watching.wait_for("Not Training")
    watching.process.terminate()
    assert "Resuming Archery from step 40000" in watching.finish(143)
    tuned = read_checkpoint(tmp_path / "results/on/Archery/checkpoint.pt")
    np.testing.assert_equal(tuned["policy"]["weights"], state["policy"]["weights"])
