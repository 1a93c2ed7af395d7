"""A trainer's whole state, grown from that of the behavior as it was."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from envs.mapping import GONE, BehaviorMapping
from trainers.algorithms.base import Learner
from trainers.buffers import AgentBuffer
from trainers.growth.layouts import Labels
from trainers.growth.transfer import Transfer
from trainers.networks.bodies import Body
from trainers.networks.spec import Weights

State = dict[str, Any]


class Growth:
    """The way from `old`, which has loaded a checkpoint, to `new`, which is untrained."""

    def __init__(self, old: Learner, new: Learner, mapping: BehaviorMapping) -> None:
        self._old, self._new, self._mapping = old, new, mapping
        labels = Labels(old.actor.spec, mapping), Labels(new.actor.spec)
        if old.actor.spec.goals and not new.actor.spec.goals:
            _fix_goals(list(_networks(old).values()))
        before = _networks(old)
        self._transfers = {
            part: Transfer(before[part], network, *labels) for part, network in _networks(new).items() if part in before
        }

    @property
    def misfits(self) -> list[str]:
        """The weights that start afresh, such as those of a user's own body."""
        return [f"{part}.{name}" for part, transfer in self._transfers.items() for name in sorted(transfer.misfits)]

    def state(self) -> State:
        """For `new.load_state_dict`."""
        old, first = self._old.state_dict(), self._new.state_dict()
        state: State = _where_it_fits(old, first)
        state["rng"] = first["rng"]
        state["policy"] = first["policy"] | self.policy(old["policy"]) | {"version": old["policy"]["version"]}
        if "critic" in self._transfers:
            state["critic"] = self._transfers["critic"].weights(old["critic"])
            state["optimizers"] = self._optimizers()
        for name, signal in first.get("signals", {}).items():
            if name in self._transfers:  # Its Adam starts afresh, as it soon forgets anyway.
                state["signals"][name] = signal | {
                    "weights": self._transfers[name].weights(old["signals"][name]["weights"])
                }
        return state

    def policy(self, old: Mapping[str, Any]) -> State:
        """The `weights` and `filters` of a policy or of one of self-play's opponents."""
        filters = {}
        for index in range(len(self._new.actor.spec.sensors)):
            if (name := AgentBuffer.obs_key(index)) in self._new.policy.filters:
                before, sources = self._mapping.source(index)
                filters[name] = _grown_filter(old["filters"].get(AgentBuffer.obs_key(before)), sources)
        return {"weights": self._transfers["actor"].weights(old["weights"]), "filters": filters}

    def _optimizers(self) -> State:
        """A new weight's squared gradient starts at the usual one. From zero, Adam's first steps would be large."""
        old: Any = self._old
        new: Any = self._new
        states = {name: optimizer.state_dict() for name, optimizer in new.optimizers.items()}
        old_names, new_names = _parameter_names(old), _parameter_names(new)
        for name in states.keys() & old.optimizers.keys():
            saved, parameters = old.optimizers[name].state_dict(), old.optimizers[name].parameters
            states[name]["steps"] = saved["steps"]
            for moment, usual in (("mean", 0), ("square", saved["square"].mean())):
                by_part: dict[str, Weights] = {part: {} for part in self._transfers}
                pieces = np.split(saved[moment], np.cumsum([each.numel() for each in parameters]))
                for parameter, piece in zip(parameters, pieces, strict=False):
                    part, key = old_names[parameter]
                    by_part[part][key] = piece.reshape(parameter.shape)
                grown = {part: self._transfers[part].moments(each, usual) for part, each in by_part.items()}
                places = [new_names[parameter] for parameter in new.optimizers[name].parameters]
                states[name][moment] = np.concatenate([grown[part][key].ravel() for part, key in places])
        return states


def _networks(trainer: Any) -> dict[str, nn.Module]:
    if not hasattr(trainer, "critic"):
        return {"actor": trainer.actor}
    return {"actor": trainer.actor, "critic": trainer.critic, **trainer.signals.models}


def _parameter_names(trainer: Learner) -> dict[nn.Parameter, tuple[str, str]]:
    return {p: (part, name) for part, network in _networks(trainer).items() for name, p in network.named_parameters()}


@torch.no_grad()
def _fix_goals(networks: Sequence[nn.Module]) -> None:
    """The last goal sensor is gone, so the weights that were computed from it become those of the average goal."""
    for body in (module for network in networks for module in network.modules() if isinstance(module, Body)):
        if (hyper := body.hyper) is not None:
            inputs = torch.eye(hyper.weights.out_features // len(hyper.bias))
            matrix = hyper(inputs, torch.zeros(len(inputs), hyper.first.in_features)) - hyper.bias
            hyper.weights.bias.copy_(matrix.flatten())
            hyper.weights.weight.zero_()


def _grown_filter(old: Mapping[str, Any] | None, sources: np.ndarray) -> State:
    """A new element has a mean of 0 and a deviation of 1, until some of its values are known."""
    if not old:
        return {"count": 0, "mean": [0.0] * len(sources), "squares": [0.0] * len(sources)}
    new = {"mean": 0.0, "squares": float(old["count"])}
    return {"count": old["count"]} | {
        name: np.where(sources == GONE, value, np.take(old[name], sources)).tolist() for name, value in new.items()
    }


def _where_it_fits(old: Any, new: Any) -> Any:
    """The old state, with the new one's part wherever an array has changed its shape."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return {**new, **{key: _where_it_fits(value, new.get(key, value)) for key, value in old.items()}}
    return new if isinstance(new, np.ndarray) and np.shape(old) != new.shape else old
