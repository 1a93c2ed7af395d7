"""Every connector that may be listed, on a camera game and a vector game."""

from functools import partial

import numpy as np
import onnx
import pytest

from envs.games.archery import Archery
from envs.games.grid import Grid
from tests.support.brains import network
from trainers import connectors
from trainers.algorithms import PPOTrainer
from trainers.errors import ConnectorError, ExportError
from trainers.policy import Policy, export_onnx
from trainers.workers import RolloutWorker

LISTABLE = [name for name in connectors.__all__ if name.endswith("Connector")]
LISTABLE = sorted(set(LISTABLE) - {"Connector", "AgentConnector", "ActionConnector", "UnbatchActionsConnector"})


@pytest.mark.parametrize("game", [Archery, Grid])
@pytest.mark.parametrize("name", LISTABLE)
def test_it_trains_and_its_model_takes_the_games_sensors_or_it_is_named(tmp_path, game, name):
    worker = RolloutWorker(
        game(agents=3), partial(PPOTrainer, config={"connectors": [name], "time_horizon": 4} | network())
    )
    trajectories = worker.sample(12).trajectories
    trainer = worker.trainers[game.KEY]
    assert np.isfinite(list(trainer.update(*(t.to_agentbuffer() for t in trajectories)).values())).all()
    assert all(sensor.dtype == np.uint8 or sensor.max() <= 1 for sensor in trajectories[0].frames)
    try:
        export_onnx(trainer.policy, tmp_path / "m.onnx")
    except ExportError as error:
        assert f"Unity cannot reproduce the connector {name}" in str(error)
    else:
        inputs = [given.type.tensor_type.shape.dim[1:] for given in onnx.load(tmp_path / "m.onnx").graph.input]
        assert [[d.dim_value for d in dims] for dims in inputs] == (
            [[3], [4], [3]] if game is Archery else [[3, 64, 84], [5]]
        )


def test_a_users_connector_sees_a_camera_as_unity_gives_it():
    config = {"connectors": ["tests.support.games:CountingConnector"], "time_horizon": 2}
    trajectory = RolloutWorker(Grid(agents=1), partial(PPOTrainer, config=config)).sample(1).trajectories[0]
    assert trajectory.frames[0].max() == 1


def test_connectors_in_an_impossible_order_are_shown():
    with pytest.raises(ConnectorError, match=r"ViewRequirementAgentConnector\n +FrameStack(.|\n)*order"):
        Policy(Archery.SPEC, {"connectors": ["ViewRequirementAgentConnector", "FrameStackAgentConnector"]})
