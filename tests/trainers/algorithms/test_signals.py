from unittest import mock

import numpy as np
import pytest
import torch

from envs.games.archery import Archery
from envs.games.maze import Maze
from envs.games.pick import Pick
from envs.unity.demos import DemonstrationError, read_demonstration
from tests.support.brains import KINDS, behavior, network
from tests.support.demos import archer, maze_demo, recorded
from tests.support.games import Noise
from tests.support.inline import run_inline
from tests.support.playing import mean_return
from tests.support.training import changed, new_trainer, recent, shipped, train
from trainers.algorithms import PPOTrainer
from trainers.algorithms.bc.dataset import demonstrations_for
from trainers.errors import SettingsError
from trainers.policy.checkpoint import decode_checkpoint, encode_checkpoint
from trainers.settings import RunOptions
from trainers.testing import simulate_rollout, simulate_trajectory


@pytest.fixture
def archery_demo(tmp_path):
    return recorded(tmp_path / "archery.demo", Archery(), archer, 80)


def solved(episodes):
    return recent(episodes) > 0.95


@pytest.mark.slow
def test_plain_ppo_does_not_find_the_end_of_the_maze():
    assert recent(train(Maze(), shipped("ppo/maze.yaml", reward_signals__curiosity=None))[1]) < 0.02


@pytest.mark.parametrize("path", ["ppo/maze.yaml", "ppo/maze_rnd.yaml", "imitation/maze.yaml"])
@pytest.mark.slow
def test_curiosity_rnd_and_gail_each_solve_it_in_the_same_budget(tmp_path, monkeypatch, path):
    monkeypatch.chdir(tmp_path)
    maze_demo(tmp_path)
    assert shipped(path)["max_steps"] == shipped("ppo/maze.yaml")["max_steps"]
    assert solved(train(Maze(), shipped(path), until=solved)[1])


@pytest.mark.slow
def test_vail_solves_it_too(tmp_path):
    gail = {"demo_path": maze_demo(tmp_path), "use_vail": True, "use_actions": True}
    config = shipped("imitation/maze.yaml", **{f"reward_signals__gail__{key}": value for key, value in gail.items()})
    _, episodes, stats = train(Maze(), config, until=solved)
    assert solved(episodes) and stats["Losses/GAIL KL Loss"] > 0 and stats["Policy/GAIL Beta"] >= 0


@pytest.mark.parametrize("trainer_type", ["ppo", "poca", "sac"])
@pytest.mark.slow
def test_cloning_beside_a_trainer_teaches_at_full_scale_with_no_reward(archery_demo, trainer_type):
    given = {"steps_per_update": 100} if trainer_type == "sac" else {"buffer_size": 100}
    config = {
        "trainer_type": trainer_type,
        "hyperparameters": {"batch_size": 100, "learning_rate": 1e-4, "learning_rate_schedule": "constant", **given},
        "reward_signals": {"extrinsic": {"strength": 0}},
        "behavioral_cloning": {"demo_path": archery_demo, "strength": 200},
        "max_steps": 2500,
    }
    _, episodes, stats = train(Archery(), config | network())
    assert recent(episodes, 50) > 0.93 and stats["Losses/Pretraining Loss"] < 0.05


def test_cloning_keeps_to_its_steps_and_its_samples(archery_demo):
    cloning = {"demo_path": archery_demo, "steps": 25, "samples_per_update": 40, "batch_size": 20, "num_epoch": 4}
    trainer, taught = PPOTrainer(Archery.SPEC, {"behavioral_cloning": cloning}), []
    for _ in range(3):
        trainer.process_trajectory(simulate_trajectory(10, Archery.SPEC, 0))
        taught.append("Losses/Pretraining Loss" in trainer.update())
    assert taught == [True, True, False] and trainer.state_dict()["demonstrator"]["steps"] == 2 * 4 * 2


def test_a_demonstrations_end_flags_mark_the_last_action_of_each_episode(tmp_path):
    pairs, lengths = demonstrations_for(PPOTrainer(Maze.SPEC).policy, maze_demo(tmp_path))
    assert lengths.tolist() == [34] * 5 and np.flatnonzero(pairs["dones"]).tolist() == [33, 67, 101, 135, 169]


@pytest.mark.parametrize("block", ["behavioral_cloning", "reward_signals__gail"])
@pytest.mark.slow
def test_a_demonstration_that_does_not_fit_is_named(tmp_path, archery_demo, block):
    with pytest.raises(
        DemonstrationError, match=r"'Maze': The demonstration '.*archery.demo' does not fit.*\(3,\).*35"
    ):
        run_inline(tmp_path, Maze(), {"Maze": changed({}, **{block: {"demo_path": archery_demo}})})


def test_a_runs_image_order_reaches_its_demonstrations(archery_demo):
    given = {"behavioral_cloning": {"demo_path": archery_demo}, "reward_signals": {"gail": {"demo_path": archery_demo}}}
    options = RunOptions(default_settings=given, env_settings={"image_order": "hwc"})
    with mock.patch("trainers.algorithms.bc.dataset.read_demonstration", wraps=read_demonstration) as read:
        PPOTrainer(Archery.SPEC, options.settings_for("Archery"))
    assert [call.args[1] for call in read.call_args_list] == ["hwc", "hwc"]


def test_a_camera_too_small_for_a_signals_own_encoder_is_named():
    config = network(vis_encode_type="match3") | {"reward_signals": {"rnd": {}}}
    with pytest.raises(SettingsError, match=r"of the rnd reward.*image of 8x9, too small for vis_encode_type simple"):
        PPOTrainer(behavior([8, 9, 3], branches=[2]), config)


def test_each_signal_has_its_own_value_and_only_exploration_goes_on_past_the_end():
    brain, frozen = behavior([1], continuous=1), {"gamma": 0.5, "strength": 3, "learning_rate": 0} | network()
    signals = {"extrinsic": {"gamma": 0.5}, "rnd": frozen}
    trainer = PPOTrainer(brain, {"hyperparameters": {"learning_rate": 0.01}, "reward_signals": signals} | network())
    for _ in range(150):
        stats = trainer.update(simulate_rollout(1, brain))
    assert stats["Policy/Rnd Reward"] == pytest.approx(3 * stats["Losses/RND Loss"])
    assert stats["Policy/Extrinsic Value Estimate"] == pytest.approx(1, rel=0.03)
    assert stats["Policy/Rnd Value Estimate"] == pytest.approx(2 * stats["Policy/Rnd Reward"], rel=0.03)


def test_curiosity_pays_nothing_before_it_has_learned_and_at_most_one_a_step():
    brain = behavior([4], branches=[2])
    trainer = PPOTrainer(brain, {"reward_signals": {"curiosity": {"strength": 1000}}})
    assert [trainer.update(simulate_rollout(7, brain))["Policy/Curiosity Reward"] for _ in "12"] == pytest.approx(
        [0, 7]
    )


def test_the_gail_loss_equals_its_definition(tmp_path):
    config = {"reward_signals": {"gail": {"demo_path": maze_demo(tmp_path), "use_actions": True} | network()}}
    gail = PPOTrainer(Maze.SPEC, config).signals.models["gail"]
    gail._expert = gail._expert[[33]]
    own = gail._expert.copy()
    own["actions"], own["dones"] = np.float32([[0]]), np.array([False])

    def estimate(obs, extra):
        return gail.verdict(gail.encoder([obs], torch.tensor([extra]))).sigmoid()[0, 0]

    obs = torch.tensor(own["obs_0"], requires_grad=True)
    mine, experts = estimate(obs, [1.0, 0, 0, 0, 0]), estimate(obs, [0.0, 0, 1, 0, 1])
    assert gail.loss(own)[1]["Losses/GAIL Loss"].item() == pytest.approx(-(experts.log() + (1 - mine).log()).item())
    assert gail.rewards(own).item() == pytest.approx(-(1 - mine).log().item(), rel=1e-5)
    slope = torch.autograd.grad(experts, obs)[0].norm().item()
    assert gail.loss(gail._expert)[1]["Policy/GAIL Grad Mag Loss"].item() == pytest.approx(
        10 * (slope - 1) ** 2, rel=1e-3
    )


@pytest.mark.parametrize("trainer_type", ["ppo", "poca", "sac"])
@pytest.mark.parametrize("kind", ["hybrid-lstm", "goal", "entities"])
@pytest.mark.slow
def test_all_signals_and_cloning_work_together_and_are_restored(tmp_path, trainer_type, kind):
    brain, config = KINDS[kind]
    demo = recorded(
        tmp_path / "a.demo", Noise({"B": brain}), lambda _, obs: brain.action_spec.random_action(len(obs[0])), 2
    )
    own = network(normalize=True)
    signals = {"curiosity": own, "rnd": own, "gail": own | {"demo_path": demo, "use_actions": True, "use_vail": True}}
    given = {"batch_size": 8} | ({"steps_per_update": 8} if trainer_type == "sac" else {"buffer_size": 8})
    config = config | {"trainer_type": trainer_type, "hyperparameters": given, "max_steps": 30}
    config |= {"reward_signals": signals, "behavioral_cloning": {"demo_path": demo}}
    trainer, _, stats = train(Noise({"B": brain}), config)
    assert {f"Policy/{name} Reward" for name in ("Curiosity", "Rnd", "Gail")} <= stats.keys()
    assert np.isfinite(list(stats.values())).all()
    restored = new_trainer(brain, config, seed=9)
    restored.load_state_dict(decode_checkpoint(encode_checkpoint(trainer.state_dict()), "test"))
    for part in ("signals", "demonstrator", "critic", "optimizers"):
        np.testing.assert_equal(restored.state_dict()[part], trainer.state_dict()[part])


@pytest.mark.slow
def test_attention_and_the_goal_together_solve_the_picking_game():
    trainer, episodes, _ = train(Pick(), shipped("ppo/pick.yaml"), until=lambda episodes: recent(episodes) > 0.93)
    rng, policy = np.random.default_rng(0), trainer.policy

    def earned(change):
        def act(step):
            step.obs = change(*step.obs)
            return policy.act(step).actions

        return mean_return(Pick(7), act, 200)

    assert recent(episodes) > 0.93 and earned(lambda fruits, goal: [fruits[:, ::-1], goal]) > 0.9
    assert earned(lambda fruits, goal: [fruits, rng.permutation(goal)]) < 0.55
    assert earned(lambda fruits, goal: [rng.permutation(fruits), goal]) < 0.35
