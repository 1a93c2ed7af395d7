"""`reaction_time` and `action_change_cost`."""

import json

import numpy as np
import onnx
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import BatchedStepResult, observation_spec
from envs.games.arena import Arena
from envs.games.maze import Maze
from tests.support.brains import KINDS, behavior, network, stirred
from tests.support.demos import maze_demo
from tests.support.inline import run_inline
from trainers.algorithms.bc.dataset import demonstrated_trajectories
from trainers.algorithms.change_cost import ChangeCost
from trainers.buffers import AgentBuffer
from trainers.errors import SettingsError, UnsupportedPartError
from trainers.export.mistakes import Mistakes
from trainers.export.model import _OFFICIAL_OPERATORS, checked_model
from trainers.export.unity_model import UnityModel
from trainers.policy import Policy, load_policies_from_checkpoint, local_policy_inference
from trainers.settings import TrainerSettings
from trainers.trajectory import Trajectory, TrajectoryBatch

HYBRID = behavior([1], continuous=1, branches=[3])
BOTH = {"reaction_time": 2, "action_change_cost": 1}


def records(obs, done=False, masks=None):
    count = len(obs[0])
    return BatchedStepResult(obs, np.zeros(count), np.full(count, done), np.zeros(count, bool), np.arange(count), masks)


def showing(number, done=False, agents=1):
    return records([np.full((agents, 1), number, np.float32)], done)


@pytest.mark.parametrize(("follows_an_end", "seen"), [(True, [0, 0, 0, 1, 2, 3]), (False, [0, 1, 1, 1, 2, 3])])
def test_the_agent_sees_the_past_and_what_it_has_done_since(follows_an_end, seen):
    policy = Policy(HYBRID, {"reaction_time": 2}, 0)
    if follows_an_end:
        for step in (showing(7), showing(8), showing(9), showing(10, done=True)):
            policy.act(step)
    steps = [policy.act(showing(time)) for time in range(6)]
    sensors = [step.decision.for_training[AgentBuffer.OBS] for step in steps]
    codes = [[*step.actions.continuous[0], *np.eye(3)[step.actions.discrete[0, 0]]] for step in steps]
    assert [each[0].item() for each in sensors] == seen and not sensors[0][1].any()
    np.testing.assert_array_equal(sensors[5][1][0], codes[4] + codes[3])


@pytest.mark.parametrize(
    ("kind", "feel"),
    [(kind, BOTH) for kind in ("hybrid-lstm", "history", "pooled", "goal", "simple")]
    + [("vector", {"action_change_cost": 2}), ("entities", {"reaction_time": 1})],
)
def test_a_model_acts_like_its_policy_however_unity_starts_an_episode(kind, feel):
    (brain, config), rng = KINDS[kind], np.random.default_rng(0)
    policy = stirred(Policy(brain, config | feel, 0))
    data, policy.deterministic = checked_model(policy, "2.0.1"), True
    model, agents = UnityModel(data, "The model", deterministic=True), 5
    onnx.checker.check_model(model.stored, full_check=True)
    assert model.operators <= set(_OFFICIAL_OPERATORS.split())
    assert model.inputs["recurrent_in"] == (1, *model.constants["memory_size"])

    def drawn(done=False):
        masks = [rng.integers(size, size=(agents, 1)) == np.arange(size) for size in brain[1].discrete_branches]
        return records([rng.random((agents, *each.shape), np.float32) for each in brain[0]], done, masks or None)

    steps = [*(drawn() for _ in range(6)), BatchedStepResult.concat([drawn(done=True), drawn()])]
    if not policy.network.spec.state_size:  # Unity would leave the last record in the network's own state.
        steps += [*(drawn() for _ in range(4)), drawn(done=True)]
    for step in [*steps, *(drawn() for _ in range(5))]:
        found, expected = model.act(step, brain[1]), policy.act(step).actions
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=1e-4)
        np.testing.assert_array_equal(found.discrete, expected.discrete)
        for masks, choices in zip(step.action_mask or (), found.discrete.T, strict=False):
            assert not masks[~step.done][np.arange(len(choices)), choices].any()


@pytest.mark.parametrize("mistakes", [None, Mistakes(0, 1)])
def test_sampled_actions_follow_their_own_past(mistakes):
    policy, agents = stirred(Policy(HYBRID, network() | BOTH, 0)), 3000
    weights = policy.get_weights()
    weights["body.dense.0.weight"][:, 1:] *= 3  # So that the last actions matter much.
    policy.set_weights(weights)
    model, figures = UnityModel(checked_model(policy, mistakes=mistakes), "The model"), []
    for act in (lambda step: model.act(step, HYBRID[1]), lambda step: policy.act(step).actions):
        *_, before, last = (act(showing(1, agents=agents)) for _ in range(5))
        pairs = np.bincount((3 * before.discrete + last.discrete)[:, 0], minlength=9) / agents
        figures.append([*pairs, last.continuous.mean(), np.abs(last.continuous - before.continuous).mean()])
    np.testing.assert_allclose(*figures, atol=0.035)


def test_a_model_reacts_as_late_as_was_asked():
    model = checked_model(stirred(Policy(HYBRID, network() | {"reaction_time": 3}, 0)))
    plays = []
    for shown in ([0] * 10, [0] * 5 + [1] * 5):
        player = UnityModel(model, "The model", deterministic=True)
        plays.append([player.act(showing(number), HYBRID[1]).continuous.item() for number in shown])
    assert np.flatnonzero(np.not_equal(*plays))[0] == 5 + 3


def test_continuous_actions_move_a_fifth_of_the_way():
    policy = Policy(HYBRID, {"action_change_cost": 1}, 0)
    *_, before, last = (policy.act(showing(time, agents=4)) for time in range(3))
    wanted = last.decision.sample.values[:, :1].clip(-3, 3) / 3
    np.testing.assert_allclose(last.actions.continuous, 0.8 * before.actions.continuous + 0.2 * wanted, atol=1e-6)


@pytest.mark.parametrize("feel", [{"reaction_time": 1}, {"action_change_cost": 1}])
def test_the_packages_1_are_refused(feel):
    with pytest.raises(UnsupportedPartError, match=r"(?s)reaction_time or action_change_cost .* 1\.x.*Fix: upgrade"):
        checked_model(Policy(HYBRID, feel), "1.9")


@pytest.mark.parametrize(
    "settings",
    [
        {"reaction_time": -1},
        {"reaction_time": 31},
        {"reaction_time": 0.25},
        {"action_change_cost": -1},
        {"action_change_cost": 1, "reward_signals": {"curiosity": {}}},
        {"action_change_cost": 1, "trainer_type": "bc", "behavioral_cloning": {"demo_path": "a.demo"}},
    ],
)
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(SettingsError, match=next(iter(settings))):
        TrainerSettings.of(settings)


@pytest.mark.parametrize("reward", [0, 1e-3, -1e4])
def test_the_cost_follows_the_rewards_and_adds_up_to_nothing(reward):
    actions = np.array([[0.5, 2], [0.5, 2], [-0.5, 2], [-0.5, 0]], np.float32)
    columns = {AgentBuffer.ACTIONS: actions, AgentBuffer.PREV_ACTION: np.vstack([[0, 0], actions[:-1]])}
    columns |= {AgentBuffer.REWARDS: np.full(4, reward), AgentBuffer.DONES: np.arange(4) == 3}
    cost = ChangeCost(Policy(HYBRID, {"action_change_cost": 3}))
    excess = cost.excess_changes(TrajectoryBatch.of([Trajectory.from_columns([np.zeros((5, 1))], columns, "a", "b")]))
    assert excess.tolist() == [-0.375, -0.375, 0.125, 0.625]
    assert cost.per_change == pytest.approx(3 * 2 * abs(reward) * (4 / 100) ** 0.5)


def test_demonstrations_are_seen_late_too(tmp_path):
    path = maze_demo(tmp_path)
    plain, late = (demonstrated_trajectories(Policy(Maze.SPEC, {"reaction_time": n}), path)[0] for n in (0, 2))
    np.testing.assert_array_equal(late.frames[0][3:], plain.frames[0][1:-2])
    np.testing.assert_array_equal(late.frames[1][2:, :4].argmax(1), plain.columns[AgentBuffer.ACTIONS][1:, 0])


class Indifferent(Arena):
    """Pays 1 at each of 25 steps, whatever is done. The first choice is always forbidden."""

    KEY, AGENTS, STEP_LIMIT, BEST_RETURN = "Idle?team=0", 16, 25, 25.0
    SPEC = BehaviorSpec([observation_spec([2], "Noise")], ActionSpec(1, (4,)))

    def allocate(self):
        pass

    def restart(self, agents):
        pass

    def advance(self, actions):
        assert actions.discrete.all()
        return np.ones(self.count), np.zeros(self.count, bool)

    def observe(self, agents):
        return [self.rng.random((len(agents), 2), np.float32)]

    def forbidden(self, agents):
        return [np.tile(np.arange(4) == 0, (len(agents), 1))]


_ON_POLICY = {"hyperparameters": {"batch_size": 128, "buffer_size": 380, "learning_rate": 0.01}, "max_steps": 5000}
_OFF_POLICY = {"batch_size": 64, "buffer_init_steps": 400, "steps_per_update": 8, "learning_rate": 0.01}
TRAINERS = {
    "ppo": _ON_POLICY,
    "poca": _ON_POLICY,
    "fast_ppo": _ON_POLICY | {"hyperparameters": _ON_POLICY["hyperparameters"] | {"num_epoch": 3, "target_kl": 0.1}},
    "sac": {"hyperparameters": _OFF_POLICY | {"init_entcoef": 0.01}, "max_steps": 1600},
    "fast_sac": {"hyperparameters": _OFF_POLICY | {"critic_hidden_units": 16}, "max_steps": 1600},
}


@pytest.mark.slow
@pytest.mark.parametrize("trainer_type", TRAINERS)
def test_every_trainer_learns_to_keep_its_choice_and_reports_the_games_return(tmp_path, trainer_type):
    settings = {"trainer_type": trainer_type, "summary_freq": 400, "reaction_time": 1, "action_change_cost": 5}
    settings |= TRAINERS[trainer_type] | network(num_layers=1) | {"reward_signals": {"extrinsic": {"gamma": 0.5}}}
    run, logged = run_inline(tmp_path, Indifferent(), {"Idle": settings})
    assert {*logged["Idle", "Environment/Cumulative Reward"], *logged["Idle", "Policy/Extrinsic Reward"]} == {25}
    assert logged["Idle", "Policy/Action Change Cost"][-1] == pytest.approx(5, rel=0.1)

    model, step = UnityModel.read(run / "Idle.onnx"), Indifferent(agents=100).reset()[Indifferent.KEY]
    choices = [model.act(step, Indifferent.SPEC[1]).discrete for _ in range(12)]
    assert np.mean(np.diff(choices[1:], axis=0) != 0) < 2 / 3 / 4  # Random play changes at two decisions of three.
    assert len(model.metadata.ranges) == len(model.metadata.sensors) == 1
    journal = json.loads((run / "run_logs/journal.json").read_text(encoding="utf-8"))
    assert len(journal["behaviors"]["Idle"]["sensors"]) == 1
    ((action, _, _),) = local_policy_inference(load_policies_from_checkpoint(run)["Idle"], 0, 0, step.obs[0][0])
    assert len(action) == 2
