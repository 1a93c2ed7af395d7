import json

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from hypothesis import given
from hypothesis import strategies as st

from envs.nested import map_leaves
from trainers import connectors as c

LEAF = st.one_of(
    st.builds(spaces.Box, st.integers(-3, 0), st.integers(1, 6), st.sampled_from([(1,), (3,), (2, 2)])),
    st.builds(spaces.Discrete, st.integers(2, 4), start=st.integers(-1, 1)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(2, 3), min_size=1, max_size=2)),
)
SPACE = st.recursive(
    LEAF,
    lambda inner: (
        st.builds(spaces.Tuple, st.lists(inner, min_size=1, max_size=2)) | st.builds(spaces.Dict, b=inner, a=inner)
    ),
    max_leaves=4,
)
CONTEXT = st.builds(c.ConnectorContext, observation_space=SPACE, action_space=SPACE)
SHIFT = st.integers(-3, 0) | st.lists(st.integers(-3, 0), min_size=1, max_size=3)
VIEW = st.fixed_dictionaries({"data_col": st.sampled_from(["obs", "actions", "rewards"]), "shift": SHIFT})
EARLY = st.one_of(
    st.just(("PrevActionAgentConnector", {})),
    st.tuples(st.just("FrameStackAgentConnector"), st.fixed_dictionaries({"frames": st.integers(1, 3)})),
    st.tuples(
        st.just("ClipRewardAgentConnector"),
        st.just({"sign": True}) | st.fixed_dictionaries({"limit": st.floats(0.1, 2)}),
    ),
)
VIEWS = st.tuples(
    st.just("ViewRequirementAgentConnector"),
    st.fixed_dictionaries({"view_requirements": st.fixed_dictionaries({"v": VIEW})}),
)
LISTED = st.builds(
    lambda early, views, flatten: [*early, *views, *flatten],
    st.lists(EARLY, max_size=3),
    st.lists(VIEWS, max_size=1),
    st.lists(st.just("FlattenDataAgentConnector"), max_size=1),
)


def through_json(ctx, connector):
    rebuilt = c.get_connector(ctx, *json.loads(json.dumps(connector.to_config())))
    assert rebuilt == connector
    return rebuilt


def batches(space, seed):
    batched = batch_space(space, 3)
    batched.seed(seed)
    while True:
        values = batched.sample()
        yield values, list(iterate(batched, values))


@given(CONTEXT, LISTED, st.integers(0, 99))
def test_a_batch_equals_its_agents_one_by_one_through_a_pipeline_rebuilt_from_json(ctx, listed, seed):
    rng, ids = np.random.default_rng(seed), np.array([4, 0, 9])
    together = c.get_agent_connectors_from_config(
        ctx, {"connectors": listed, "network_settings": {"normalize": True}}, preprocess=True
    )
    for t, (obs, each_obs), (actions, each_action) in zip(
        range(7), batches(ctx.observation_space, seed), batches(ctx.action_space, seed), strict=False
    ):
        ids, reward, done = rng.permutation(ids), rng.normal(size=3) * 2, rng.random(3) < 0.2
        (batch,) = together(c.AgentConnectorDataType(0, ids, {"next_obs": obs, "rewards": reward, "dones": done}))
        if t == 0:  # Only to give the filter statistics.
            together.connectors[-1].mode = "frozen"
            together.reset(0)
            alone = through_json(ctx, together)
            continue
        together.on_policy_output(c.ActionConnectorDataType(0, ids, (actions, [], {})))
        for row, agent in enumerate(ids.tolist()):
            (single,) = alone(
                c.AgentConnectorDataType(
                    0, agent, {"next_obs": each_obs[row], "rewards": reward[row], "dones": done[row]}
                )
            )
            alone.on_policy_output(c.ActionConnectorDataType(0, agent, (each_action[row], [], {})))
            np.testing.assert_equal(
                single.data.for_action, map_leaves(lambda a, row=row: a[row], batch.data.for_action)
            )
            np.testing.assert_equal(single.data.for_training["rewards"], batch.data.for_training["rewards"][row])


@given(
    CONTEXT,
    st.lists(
        st.sampled_from(["ConvertToNumpyConnector", "ImmutableActionsConnector", "ClipActionsConnector"]), max_size=3
    ),
)
def test_the_same_for_action_connectors_whose_results_lie_in_the_space(ctx, listed):
    together = c.get_action_connectors_from_config(ctx, {"connectors": listed})
    alone, (actions, _) = through_json(ctx, together), next(batches(ctx.action_space, 0))
    raw = map_leaves(lambda a: 4 * a if a.dtype.kind == "f" else a, actions)
    batch = together(c.ActionConnectorDataType(0, np.arange(3), (raw, [], {}))).output[0]
    for row in range(3):
        single = alone(c.ActionConnectorDataType(0, row, (map_leaves(lambda a, row=row: a[row], raw), [], {}))).output[
            0
        ]
        np.testing.assert_equal(single, map_leaves(lambda a, row=row: a[row], batch))
        assert single in ctx.action_space
