"""Behaviors and networks of every kind."""

import numpy as np
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec


def behavior(*shapes, continuous=0, branches=(), goal=None):
    sensors = [observation_spec(shape, goal=index == goal) for index, shape in enumerate(shapes)]
    return BehaviorSpec(sensors, ActionSpec(continuous, tuple(branches)))


def network(**settings):
    return {"network_settings": {"hidden_units": 16, **settings}}


LSTM = {"memory": {"memory_size": 10, "sequence_length": 4}}
KINDS = {
    "vector": (behavior([8], continuous=2), network(normalize=True)),
    "hybrid-lstm": (behavior([5], [0], [3], continuous=2, branches=[2, 3]), network(normalize=True, **LSTM)),
    "goal": (behavior([22, 25, 3], [2], branches=[5], goal=1), network(num_layers=1)),
    "deep-goal": (behavior([4], [2], continuous=1, goal=1), network(num_layers=3, **LSTM)),
    "entities": (behavior([6, 4], [3], [2, 5], branches=[3, 3]), network(normalize=True)),
    "entities-alone": (behavior([3, 4], continuous=1), network()),
    "pooled": (
        behavior([6, 4], [3], [2, 5], branches=[3]),
        network(normalize=True, normalize_entities=True, entity_encode_type="pooling"),
    ),
    "history": (
        behavior([5], [3, 2], [2], continuous=1, branches=[2]),
        network(normalize=True, history=2) | {"trainer_type": "fast_sac"},
    ),
    **{
        kind: (behavior([37, 40, 2], [1], continuous=1), network(vis_encode_type=kind, normalize=True))
        for kind in ("simple", "nature_cnn", "resnet", "match3", "fully_connected")
    },
}


def stirred(policy):
    """With weights and statistics far from their first values, so that a mix-up shows."""
    rng = np.random.default_rng(1)
    policy.set_weights(
        {name: w + np.float32(rng.normal(0, w.std() or 0.3, w.shape)) for name, w in policy.get_weights().items()}
    )
    for held in policy.filters.values():
        held(rng.normal(2, 0.5, (50, *held.shape)))
    policy.freeze_filters()
    return policy
