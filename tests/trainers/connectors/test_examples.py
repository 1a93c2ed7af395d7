"""The documented behaviour of each connector, on one that was rebuilt from its JSON."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

from trainers import connectors as c
from trainers.buffers import SampleBatch as S
from trainers.errors import ConnectorError
from trainers.networks.graph import Graph

BOUNDED = {"action_space": spaces.Box(0, 6, (1,))}


def rebuilt(cls, context=None, **params):
    ctx = c.ConnectorContext(**context or {})
    return c.get_connector(ctx, *json.loads(json.dumps(cls(ctx, **params).to_config())))


def one(connector, data, agent=1, env=0):
    (result,) = connector([c.AgentConnectorDataType(env, agent, data)])
    return result.data


def acted(connector, actions, states=()):
    return connector(c.ActionConnectorDataType(0, 1, (actions, states, {}))).output


@pytest.mark.parametrize("wants_infos", [True, False])
def test_env_to_agent(wants_infos):
    connector = rebuilt(
        c.EnvToAgentDataConnector, {"view_requirements": {"infos": c.ViewRequirement()} if wants_infos else {}}
    )
    step = [{1: [8, 8], 2: [9, 9]}, {1: 8.8, 2: 9.9}, {1: False, 2: False}, {1: {"a": 1}, 2: {}}, {1: {S.DONES: True}}]
    first, second = connector(c.AgentConnectorDataType(0, None, step))
    assert first == (
        0,
        1,
        {S.NEXT_OBS: [8, 8], S.REWARDS: 8.8, S.DONES: True} | ({S.INFOS: {"a": 1}} if wants_infos else {}),
    )
    assert (second.agent_id, second.data[S.DONES]) == (2, False)


def test_obs_preprocessor():
    space = spaces.Dict(a=spaces.Box(0, 1, (1,)), b=spaces.Tuple([spaces.Discrete(2), spaces.MultiDiscrete([2, 3])]))
    obs = {"b": (1, [0, 2]), "a": [0.5]}
    data = one(rebuilt(c.ObsPreprocessorConnector, {"observation_space": space}), {S.OBS: obs, S.NEXT_OBS: obs})
    assert data[S.OBS].tolist() == data[S.NEXT_OBS].tolist() == [0.5, 0, 1, 1, 0, 0, 0, 1]


def test_flatten():
    columns = {
        S.NEXT_OBS: {"s2": 8.8, "s1": [[1, 1], [2, 2]]},
        S.REWARDS: 5.8,
        S.ACTIONS: [[1, 1], [2]],
        S.INFOS: {"a": "b"},
    }
    connector = rebuilt(c.FlattenDataAgentConnector)
    both = one(connector, c.AgentConnectorsOutput(columns, columns))
    assert both.for_training is columns
    for data in (one(connector, columns), both.for_action):
        assert (data[S.NEXT_OBS].tolist(), data[S.REWARDS].tolist()) == ([1, 1, 2, 2, 8.8], [5.8])
        assert (data[S.ACTIONS], data[S.INFOS]) == ([[1, 1], [2]], {"a": "b"})


def test_views_come_from_the_agents_own_episode():
    views = {
        "prev_actions": c.ViewRequirement("actions", shift=-1, used_for_training=False),
        "stack": c.ViewRequirement("obs", shift=[-2, 0]),
        "hidden": c.ViewRequirement("obs", used_for_compute_actions=False),
    }
    connector, seen = rebuilt(c.ViewRequirementAgentConnector, {"view_requirements": views}), []
    for t in (1, 2, 3, 4):
        for other in ({"agent": 2}, {"env": 1}):
            one(connector, {S.NEXT_OBS: np.array([99]), S.ACTIONS: 99}, **other)
        data = one(connector, {S.NEXT_OBS: np.array([t]), S.ACTIONS: 10 * t, S.DONES: t == 3})
        seen.append([value.tolist() for value in data.for_action.values()])
    assert seen == [[[1], 0, [[0], [1]]], [[2], 10, [[0], [2]]], [[3], 20, [[1], [3]]], [[4], 0, [[0], [4]]]]
    assert list(data.for_action) == ["obs", "prev_actions", "stack"]
    assert "hidden" in data.for_training and "prev_actions" not in data.for_training


def test_clip_reward():
    connector = rebuilt(c.ClipRewardAgentConnector, limit=2.0)
    record = c.AgentConnectorDataType(0, 1, {S.REWARDS: 5.8})
    assert connector(ac_data=record)[0].data[S.REWARDS] == 2.0 and record.data[S.REWARDS] == 5.8
    assert connector.to_config()[0] == "ClipRewardAgentConnector" and connector.to_config()[1]["limit"] == 2.0
    assert one(rebuilt(c.ClipRewardAgentConnector, sign=True), {S.REWARDS: -5.8})[S.REWARDS] == -1


def test_the_filter_standardises_vectors_for_the_network_only():
    connector, image = rebuilt(c.MeanStdFilterAgentConnector), np.ones((2, 2, 1))
    for value in [*np.tile([10.0, 30.0], 500), 1e3]:
        columns = {S.OBS: (image, np.array([value]))}
        data = one(connector, c.AgentConnectorsOutput(columns, columns))
        if value == 30:
            typical = data.for_action[S.OBS][1]
    assert typical == pytest.approx(1, abs=1e-3) and data.for_action[S.OBS][1] == 5
    assert data.for_action[S.OBS][0] is image and data.for_training[S.OBS][1] == 1e3


def test_convert_to_numpy():
    actions, states, _ = acted(
        rebuilt(c.ConvertToNumpyConnector), {"a": torch.ones(2, requires_grad=True)}, [torch.zeros(3)]
    )
    assert type(actions["a"]) is type(states[0]) is np.ndarray


def test_normalize_clip_and_squash():
    assert acted(rebuilt(c.NormalizeActionsConnector, BOUNDED), 0.5)[0] == 4.5
    assert acted(rebuilt(c.ClipActionsConnector, BOUNDED), 8.8)[0] == 6.0
    assert [acted(rebuilt(c.SquashActionsConnector, BOUNDED), raw)[0] for raw in (1.5, -9)] == [0.5, -1]


def test_actions_reach_any_bounds():
    space = spaces.Box(np.float32([10, 0, -np.inf]), np.float32([20, np.inf, np.inf]))
    pipeline = c.get_action_connectors_from_config(
        c.ConnectorContext(action_space=space), {"connectors": ["NormalizeActionsConnector"]}
    )
    assert acted(pipeline, np.float32([[1.5, 7, 7], [-9, -7, -7]]))[0].tolist() == [[17.5, 7, 7], [10, 0, -7]]


@pytest.mark.parametrize(("trainer_type", "far"), [("fast_sac", np.sinh(3)), ("sac", np.sinh(3)), ("ppo", 3)])
def test_an_action_with_an_infinite_bound_reaches_its_whole_range(trainer_type, far):
    box = spaces.Box(np.float32([0, -np.inf, 5, -np.inf, 0]), np.float32([np.inf, np.inf, np.inf, -2, 4]))
    ctx = c.ConnectorContext(action_space=spaces.Tuple([spaces.Discrete(2), box]))
    pipeline = c.get_action_connectors_from_config(ctx, {"trainer_type": trainer_type})
    samples = np.float32([[3, 3, 3, 3, 0], [-3, -3, -3, -3, 0]])
    expected = [[far, far, 5 + far, -2, 2], [0, -far, 5, -2 - far, 2]]
    restored = c.get_connector(ctx, *pipeline.to_config())
    np.testing.assert_allclose(acted(restored, (np.zeros(2, int), samples))[0][1], expected, rtol=1e-4)
    graph = Graph()
    graph.output("actions", pipeline.to_onnx(graph, graph.input("samples", [5])))
    (exported,) = onnxruntime.InferenceSession(graph.to_bytes({})).run(None, {"samples": samples})
    np.testing.assert_allclose(exported, expected, rtol=1e-4)
    unbounded = c.UnboundedActionsConnector(ctx, tanh=True)
    np.testing.assert_allclose(unbounded.undo(acted(unbounded, (0, samples[0] / 4))[0][1]), samples[0] / 4, rtol=1e-5)


def test_immutable():
    with pytest.raises(ValueError, match="read-only"):
        acted(rebuilt(c.ImmutableActionsConnector), np.array([8.8]))[0][0] = 5


@pytest.mark.parametrize("column", [list, np.array])
def test_unbatch(column):
    actions, _, _ = acted(
        rebuilt(c.UnbatchActionsConnector), {"a": column([1, 2, 3]), "b": (column([4, 5, 6]), column([7, 8, 9]))}
    )
    assert actions == [{"a": 1, "b": (4, 7)}, {"a": 2, "b": (5, 8)}, {"a": 3, "b": (6, 9)}]


def test_editing_and_printing_a_pipeline():
    ctx = c.ConnectorContext(**BOUNDED)
    pipeline = c.ActionConnectorPipeline(ctx, [c.SquashActionsConnector(ctx)])
    pipeline.append(c.ImmutableActionsConnector(ctx))
    pipeline.prepend(c.ConvertToNumpyConnector(ctx))
    pipeline.insert_before("ImmutableActionsConnector", c.ClipActionsConnector(ctx))
    pipeline.insert_after(c.SquashActionsConnector, c.NormalizeActionsConnector(ctx))
    pipeline.remove("SquashActionsConnector")
    names = ["ConvertToNumpy", "NormalizeActions", "ClipActions", "ImmutableActions"]
    assert pipeline.__str__(indentation=4).splitlines() == [
        "    ActionConnectorPipeline",
        *(f"        {name}Connector" for name in names),
    ]
    assert acted(pipeline, torch.tensor([0.5]))[0] == 4.5
    with pytest.raises(ConnectorError, match="not in this pipeline"):
        pipeline.remove("Nothing")
    with pytest.raises(ConnectorError, match="takes ActionConnector"):
        pipeline.append(c.ClipRewardAgentConnector(ctx))


def test_a_users_connector_is_rebuilt_once_it_is_registered():
    class Shift(c.ActionConnector):
        def __init__(self, ctx, by):
            super().__init__(ctx)
            self.by = by

        def __call__(self, ac_data):
            return ac_data._replace(output=(ac_data.output[0] + self.by, [], {}))

    with pytest.raises(ConnectorError, match="register_connector"):
        rebuilt(Shift, by=2)
    c.register_connector("my shift", Shift)
    assert acted(rebuilt(Shift, by=np.float32(2)), 1)[0] == 3
    with pytest.raises(ConnectorError, match="built-in"):
        c.register_connector("ClipActionsConnector", Shift)
