"""The heads that pick rows out of an entity buffer."""

import numpy as np
import pytest
import torch

from tests.support.brains import behavior
from tests.support.training import new_trainer
from trainers.networks.pooling import HEADS, RowSelection
from trainers.testing import simulate_trajectory


@pytest.mark.parametrize("flags_come_first", [False, True])
def test_from_the_start_some_head_gives_the_nearest_entity_of_each_kind(flags_come_first):
    rng = np.random.default_rng(0)
    places, speeds, is_coin = *rng.uniform(-1.7, 1.7, (2, 200, 8, 2)), np.arange(8) < 2
    flags = np.broadcast_to(np.where(is_coin, 1.7, -0.6)[:, None] * [1, -1], places.shape)
    rows = np.concatenate([flags, places, speeds] if flags_come_first else [places, speeds, flags], axis=2)
    rows = torch.tensor(np.concatenate([rows, np.zeros((200, 3, 6))], axis=1), dtype=torch.float32)
    selection = RowSelection(6, 0)
    selection.start_from(rows)
    selection.out = torch.nn.Identity()
    is_empty = ~rows.any(2, keepdim=True)
    found = selection(rows, is_empty, None).detach().numpy().reshape(200, HEADS, 3, 2)[:, :, int(flags_come_first)]
    for kind in (places[:, is_coin], places[:, ~is_coin]):
        nearest = kind[np.arange(200), np.linalg.norm(kind, axis=2).argmin(axis=1)]
        assert np.median(np.linalg.norm(found - nearest[:, None], axis=2), axis=0).min() < 0.25


def test_learning_starts_the_heads_once_and_then_keeps_what_they_have_learned():
    spec = behavior([4, 3], [2], continuous=1)
    settings = {"trainer_type": "fast_sac", "network_settings": {"entity_encode_type": "pooling"}}
    trainer = new_trainer(spec, settings | {"hyperparameters": {"buffer_init_steps": 0, "learning_rate": 0}})
    (selection,) = trainer.actor.body.entities.select
    trainer.process_trajectory(simulate_trajectory(200, spec))
    assert selection.is_blank and trainer.update() and not selection.is_blank
    selection.square.weight.data.fill_(-3)
    trainer.process_trajectory(simulate_trajectory(20, spec))
    assert trainer.update() and (selection.square.weight == -3).all()
