"""`learn eval`, `playtest`, `record` and `export` on a game that is an object of this process."""

import copy

import numpy as np

from envs.unity.side_channel import SideChannelRouter
from tests.support.inline import InlineWorkers
from trainers.export.metadata import METADATA_KEY
from trainers.networks.graph import Graph
from trainers.networks.onnx_messages import ModelProto


class _Wired:
    """A game that gets what its trainer sends on the side channels, as over the wire."""

    def __init__(self, game, channels):
        self._game, self.behavior_specs = game, game.behavior_specs
        self._trainer = SideChannelRouter(channels)
        self._own = SideChannelRouter(getattr(game, name) for name in ("parameters", "engine") if hasattr(game, name))

    def reset(self):
        self._own.deliver(self._trainer.outgoing())
        return copy.deepcopy(self._game.reset())

    def step(self, actions):
        return copy.deepcopy(self._game.step(actions))

    def close(self):
        pass


class _Workers(InlineWorkers):
    def __init__(self, make_worker, count):
        super().__init__([make_worker(index) for index in range(count)])

    def submit(self, index, fn, patience=None):
        super().submit(index, fn, patience)

    def foreach_worker(self, fn):
        return list(map(fn, self.workers))


def play_here(monkeypatch, make_game):
    """From now on, the commands find `make_game(seed)` in place of the Editor."""
    monkeypatch.setattr("trainers.evaluation.session.WorkerSet", _Workers)
    monkeypatch.setattr("envs.unity.game.UnityGame", lambda _, **kw: _Wired(make_game(kw["seed"]), kw["side_channels"]))


def linear_model(path, weights, bias=0, metadata=None):
    """A scripted .onnx file, whose continuous actions are `weights @ obs + bias` and a little noise."""
    graph = Graph()
    mean = graph.op("MatMul", graph.input("obs_0", weights.shape[1:]), np.transpose(weights), shape=[len(weights)])
    graph.output("continuous_actions", graph.clip(mean + bias + graph.op("RandomNormalLike", mean) * 0.05, -1, 1))
    model = ModelProto.FromString(graph.to_bytes({}))
    if metadata:
        model.metadata_props.add(key=METADATA_KEY, value=metadata.to_json())
    path.write_bytes(model.SerializeToString())
