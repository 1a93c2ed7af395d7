"""A grown trainer computes what the old one did, whatever its new sensors show."""

import numpy as np
import pytest
import torch
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import BatchedStepResult, observation_spec
from envs.mapping import GONE
from tests.support.brains import LSTM, network, stirred
from tests.support.training import new_trainer
from trainers.export.model import checked_model
from trainers.export.unity_model import UnityModel
from trainers.growth.launch import Source, inheritance_of
from trainers.networks.weights import get_weights, set_weights
from trainers.testing import simulate_trajectory

AGENTS = 16


def spec(sensors, continuous=1, branches=(3,)):
    """Sorted by name, as Unity sends them. A sensor called Goal... is a goal signal."""
    specs = [observation_spec(np.atleast_1d(s).tolist(), n, n.startswith("Goal")) for n, s in sorted(sensors.items())]
    return BehaviorSpec(specs, ActionSpec(continuous, branches))


V, RAYS = {"VectorSensor_size3": 3}, {"RayPerceptionSensor": 3 * 4}
CAMERA = {"Camera": (20, 20, 1)}
POOLED = {"entity_encode_type": "pooling", "normalize_entities": True}
ADDITIONS = {
    "sensor in front": (spec(V), spec({"Compass": 3} | V), {}),
    "renamed": (spec({"A": 2} | V), spec({"Z": 2} | V), {}),
    "longer vector": (spec(RAYS | V), spec(RAYS | {"VectorSensor_size5": 5}), {}),
    "more rays": (spec(RAYS | V), spec({"RayPerceptionSensor": 5 * 4} | V), {}),
    "more tags": (spec(RAYS | V), spec({"RayPerceptionSensor": 3 * 5} | V), {"num_layers": 1}),
    "stacked": (spec(RAYS | V), spec(RAYS | {"StackingSensor_size3_VectorSensor_size3": 9}), LSTM),
    "branch": (spec(V), spec(V, 1, (3, 4)), {}),
    "branch in front": (spec(V, 0, (3, 4)), spec(V, 0, (2, 3, 4)), {}),
    "first branch": (spec(V, 2, ()), spec(V, 2, (2,)), {}),
    "choice": (spec(V, 1, (3, 2)), spec(V, 1, (5, 2)), {}),
    "continuous": (spec(V), spec(V, 3), LSTM),
    "first continuous": (spec(V, 0), spec(V, 1), {}),
    "camera in front": (spec(CAMERA | V), spec({"Above": (20, 24, 3)} | CAMERA | V), {}),
    "stacked camera": (spec(CAMERA), spec({"StackingSensor_size2_Camera": (20, 20, 2)}), {}),
    "grid's tags": (spec({"Grid": (3, 4, 2)}), spec({"Grid": (3, 4, 3)}), {"vis_encode_type": "fully_connected"}),
    "first entities": (spec(V), spec({"Buffer": (3, 2)} | V), {}),
    "entities' features": (spec({"Buffer": (3, 2)}), spec({"Buffer": (3, 4)} | V), {}),
    "pooled entities' first vector": (spec({"Buffer": (3, 2)}), spec({"Buffer": (3, 4)} | V), POOLED),
    "second pooled entities": (spec({"Buffer": (3, 2)} | V), spec({"A": (2, 2), "Buffer": (3, 2)} | V), POOLED),
    "first goal": (spec(V), spec({"Goal": 2} | V), {}),
    "first goal, one layer": (spec(V), spec({"Goal": 2} | V), {"num_layers": 1}),
    "longer goal": (spec({"Goal": 2} | V), spec({"Goal": 3, "A": 1} | V), {"num_layers": 1}),
}
TRAINERS = ["ppo", "sac", "poca", "fast_sac"]


def grow(before, after):
    inheritance = inheritance_of(after, Source(before.state_dict()))
    inheritance.earlier.load_state_dict(before.state_dict())
    assert inheritance.grows and inheritance.grow() == []
    return inheritance.mapping


def grown(old, new, config):
    """(the old trainer, with weights far from their first values; the new one; the mapping)"""
    before, after = new_trainer(old, config, 1), new_trainer(new, config, 2)
    stirred(before.policy)
    rng = np.random.default_rng(0)
    for part in (before.critic, *before.signals.models.values()):
        weights = get_weights(part)
        set_weights(part, {name: w + np.float32(rng.uniform(0, 0.2, w.shape)) for name, w in weights.items()})
    mapping = grow(before, after)
    after.policy.freeze_filters()
    return before, after, mapping


def observations(mapping, rng):
    """(old, new): the same in what they share, and noise in the rest."""
    old = [0.2 + rng.random((AGENTS, *each.shape), np.float32) for each in mapping.old.observation_specs]
    noise = [rng.random((AGENTS, *each.shape), np.float32) for each in mapping.new.observation_specs]
    return old, mapping.observations(old, noise)


def step_of(obs, actions):
    zeros = np.zeros(AGENTS, bool)
    masks = [np.zeros((AGENTS, size), bool) for size in actions.discrete_branches] or None
    return BatchedStepResult(obs, zeros, zeros, zeros, np.arange(AGENTS), masks)


@pytest.mark.parametrize("trainer_type", ["ppo", "fast_sac"])
@pytest.mark.parametrize(("old", "new", "settings"), ADDITIONS.values(), ids=ADDITIONS)
def test_after_an_addition_the_actor_and_its_model_take_the_old_actions(old, new, settings, trainer_type):
    if trainer_type == "fast_sac":
        settings = settings | {"memory": None, "history": 2, "num_layers": 2}
    config = {"trainer_type": trainer_type, **network(normalize=True, deterministic=True, **settings)}
    before, after, mapping = grown(old, new, config)
    model = UnityModel(checked_model(after.policy), "grown", deterministic=True)
    rng = np.random.default_rng(0)
    for _ in range(3):  # So that a memory is carried.
        old_obs, new_obs = observations(mapping, rng)
        acted = before.policy.act(step_of(old_obs, old.action_spec)).actions
        expected, _ = mapping.actions(np.hstack([acted.continuous, acted.discrete]))
        step = step_of(new_obs, new.action_spec)
        for actions in (after.policy.act(step).actions, model.act(step, new.action_spec)):
            np.testing.assert_allclose(np.hstack([actions.continuous, actions.discrete]), expected, atol=2e-4)


def trajectories(mapping):
    """The same one in its old and its new form."""
    pair = [simulate_trajectory(AGENTS - 1, each, 0, group_size=2) for each in (mapping.old, mapping.new)]
    for trajectory, frames in zip(pair, observations(mapping, np.random.default_rng(0)), strict=True):
        trajectory.frames = frames
        trajectory.group_frames |= {f"mates_obs_{i}": sensor[::-1, None].copy() for i, sensor in enumerate(frames)}
    return pair


@pytest.mark.parametrize("trainer_type", TRAINERS)
@pytest.mark.parametrize("change", ["sensor in front", "more rays", "choice", "camera in front", "first entities"])
def test_a_grown_critic_gives_the_old_values(change, trainer_type):
    old, new, settings = ADDITIONS[change]
    before, after, mapping = grown(old, new, {"trainer_type": trainer_type, **network(normalize=True, **settings)})
    was, now = trajectories(mapping)
    np.testing.assert_allclose(after.estimate_values(now), before.estimate_values(was), rtol=1e-4, atol=1e-4)


def test_sacs_q_of_the_old_actions_stays_and_a_new_choice_is_worth_the_average():
    before, after, mapping = grown(spec(V), spec({"A": 2} | V, 2, (4, 2)), {"trainer_type": "sac", **network()})
    old_obs, new_obs = ([torch.tensor(s) for s in obs] for obs in observations(mapping, np.random.default_rng(0)))
    actions = torch.rand(AGENTS, 2)
    was = before.critic.q1(before.critic.q1.body.perceive(old_obs), actions[:, :1], None)[:, 0]
    now = after.critic.q1(after.critic.q1.body.perceive(new_obs), actions, None)[:, 0]
    torch.testing.assert_close(now, torch.cat([was, was.mean(1, keepdim=True).expand(-1, 3)], 1))


def test_learned_rewards_stay():
    own = {"network_settings": {"hidden_units": 8, "normalize": True}}
    config = {"reward_signals": {"extrinsic": {}, "curiosity": own, "rnd": own}, **network()}
    before, after, mapping = grown(spec(V, 1, (2,)), spec({"A": 2, "VectorSensor_size4": 4}, 2, (3,)), config)
    was, now = (each.to_agentbuffer() for each in trajectories(mapping))
    np.testing.assert_allclose(after.signals.of(now), before.signals.of(was), rtol=1e-4)


def test_without_its_goal_an_actor_plays_as_for_the_average_goal():
    config = network(normalize=True, deterministic=True)
    before = stirred(new_trainer(spec({"Goal": 2} | V), config, 1).policy)
    _, after, _ = grown(spec({"Goal": 2} | V), spec(V), config)
    obs = np.random.default_rng(0).random((AGENTS, 3), np.float32)
    goal = np.tile(before.filters["obs_0"].mean, (AGENTS, 1)).astype(np.float32)
    actions = ActionSpec(1, (3,))
    was, now = before.act(step_of([goal, obs], actions)).actions, after.policy.act(step_of([obs], actions)).actions
    np.testing.assert_allclose(now.continuous, was.continuous, atol=1e-4)


@pytest.mark.parametrize("trainer_type", TRAINERS)
def test_new_actions_start_rare_but_possible(trainer_type):
    old, new = spec(V, 1, (3,)), spec(V, 2, (5, 3))
    config = {"trainer_type": trainer_type, **network()}
    after = new_trainer(new, config)
    grow(new_trainer(old, config), after)
    step = step_of([np.zeros((AGENTS, 3), np.float32)], new.action_spec)
    acted = [after.policy.act(step).actions for _ in range(150)]
    continuous, discrete = np.vstack([a.continuous for a in acted]), np.vstack([a.discrete for a in acted])
    assert 0.02 < continuous[:, 1].std() < 0.1 < continuous[:, 0].std()
    assert 0 < (discrete[:, 0] > 2).mean() < 0.03 and 0 < (discrete[:, 1] > 0).mean() < 0.03


@pytest.mark.parametrize("trainer_type", TRAINERS)
def test_adams_moments_follow_their_weights(trainer_type):
    """Each moment is set to its own weight, so it must still equal it afterwards."""
    old, new, _ = ADDITIONS["camera in front"]
    config = {"trainer_type": trainer_type, **network()}
    before, after = new_trainer(old, config, 1), new_trainer(new._replace(action_spec=ActionSpec(2, (3, 2))), config, 2)
    for optimizer in before.optimizers.values():
        weights = optimizer.vector.numpy()
        optimizer.load_state_dict({"mean": weights, "square": weights**2, "steps": 7.0})
    grow(before, after)
    for name, optimizer in after.optimizers.items():
        state, is_old = optimizer.state_dict(), optimizer.state_dict()["mean"] != 0
        assert state["steps"] == 7 and is_old.sum() == np.count_nonzero(before.optimizers[name].vector)
        assert np.array_equal(state["mean"][is_old], optimizer.vector.numpy()[is_old])
        assert state["square"][-1] >= 0 and (state["square"] > 0).sum() > is_old.sum()


def test_the_normalizer_keeps_what_it_knew():
    before, after, mapping = grown(*ADDITIONS["stacked"][:2], network(normalize=True))
    was, now = before.policy.filters["obs_1"], after.policy.filters["obs_1"]
    is_old = mapping.source(1)[1] != GONE
    assert now.count == was.count and np.array_equal(now.mean[is_old], was.mean)
    assert np.array_equal(now.std[is_old], was.std) and (now.std[~is_old] == 1).all()


@pytest.mark.parametrize(
    ("was", "now", "places"),
    [
        (2, 2, [0, 2, 3, 4, 8, 10, 11, 12]),
        (1, 2, [0, 2, 3, 4]),
        (2, 1, [0, 2, 3, 4] + [GONE] * 4),
        (1, 0, [GONE] * 4),
    ],
)
def test_an_agents_own_actions_follow_its_actions_and_are_never_taken_for_a_sensor(was, now, places):
    before = new_trainer(spec(V, 1, (3,)), {"reaction_time": was, **network()})
    after = new_trainer(spec(V | {"Z": 4}, 2, (4, 2)), {"reaction_time": now, **network()})
    own = grow(before, after).sensors[1]
    assert (own.sensor, own.elements.tolist(), own.guess) == (2 if now else GONE, places, "")


def test_an_actor_that_gets_a_memory_and_a_cost_for_changes_plays_as_before():
    config = {"trainer_type": "fast_sac", **network(deterministic=True)}
    before = new_trainer(spec(V), config, 1)
    stirred(before.policy)
    config["network_settings"]["history"] = 3
    for after in (new_trainer(spec(V), config | own, 2) for own in ({}, {"action_change_cost": 1})):
        grow(before, after)
        step = step_of([np.random.default_rng(0).random((AGENTS, 3), np.float32)], ActionSpec(1, (3,)))
        was, now = (each.policy.act(step).actions for each in (before, after))
        np.testing.assert_allclose(now.continuous, was.continuous, atol=1e-5)


def random_edit(rng):
    """Several additions at once, to a random behavior."""
    sizes = {name: int(rng.integers(1, 6)) for name in rng.choice(list("ABCDEFG"), rng.integers(2, 5), replace=False)}
    old = {f"{name}_size{size}": size for name, size in list(sizes.items())[1:]}
    new = {}
    for name, size in sizes.items():
        size, stacks = size + int(rng.integers(3)), int(rng.integers(1, 4))
        new[f"StackingSensor_size{stacks}_" * (stacks > 1) + f"{name}_size{size}"] = size * stacks
    continuous, branches = int(rng.integers(3)), rng.integers(2, 5, rng.integers(1, 3)).tolist()
    grown_branches = [size + int(rng.integers(2)) for size in branches] + [3] * int(rng.integers(2))
    return spec(old, continuous, tuple(branches)), spec(new, continuous + int(rng.integers(2)), tuple(grown_branches))


@pytest.mark.parametrize("seed", range(12))
def test_so_they_do_after_any_mix_of_additions(seed):
    trainer_type = TRAINERS[seed % len(TRAINERS)]
    test_after_an_addition_the_actor_and_its_model_take_the_old_actions(
        *random_edit(np.random.default_rng(seed)), {}, trainer_type
    )
