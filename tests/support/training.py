"""Training in this process, with the worker and trainers of `learn` but no sockets: several times quicker."""

import copy

import numpy as np
import yaml

from tests.support.running import ROOT
from trainers.algorithms import trainer_class
from trainers.policy.runtime import acting_network
from trainers.settings import TrainerSettings
from trainers.workers import RolloutWorker


def shipped(path, **changes):
    """The one behavior's settings in a file of config/. Keys such as `hyperparameters__tau` change them; None removes."""
    (settings,) = yaml.safe_load((ROOT / "config" / path).read_text(encoding="utf-8"))["behaviors"].values()
    return changed(settings, **changes)


def changed(settings, **changes):
    settings = copy.deepcopy(settings)
    for place, value in changes.items():
        *parents, key = place.split("__")
        block = settings
        for parent in parents:
            block = block.setdefault(parent, {})
        block[key] = value
        if value is None:
            del block[key]
    return settings


def new_trainer(spec, config, seed=0):
    settings = TrainerSettings.of(config)
    return trainer_class(settings.trainer_type)(spec, settings, seed)


def train(game, config, seed=0, trainer=None, until=None):
    """Gives (the trainer, the episodes that ended with their group, the last statistics).

    `until(episodes)` ends it before `max_steps`.
    """
    trainer, worker = trainer or new_trainer(game.SPEC, config, seed), RolloutWorker(game)
    policy, episodes, stats = trainer.policy, [], {}
    acting = policy.with_network(acting_network(policy.network.spec, policy.get_weights(), True), seed)
    if acting.normalizer:
        acting.normalizer.mode = "record"
    worker.add_policy(game.KEY, acting)
    while trainer.step < trainer.settings.max_steps and not (until and until(episodes)):
        rollout = worker.sample(min(trainer.rows_until_update(), 256))
        for name, held in policy.filters.items():
            held.apply_changes(acting.filters[name].flushed())
            acting.filters[name].sync(held)
        for trajectory in rollout.trajectories:
            trainer.process_trajectory(trajectory)
            if trajectory.episode and not trajectory.columns["group_goes_on"][-1]:
                episodes.append(trajectory.episode)
        while not trainer.rows_until_update():
            stats |= trainer.update()
            acting.set_weights(policy.get_weights())
    return trainer, episodes, stats


def recent(episodes, count=200, field="reward"):
    """The mean of the last `count` episodes; minus infinity until there are that many."""
    return np.mean([getattr(e, field) for e in episodes[-count:]]) if len(episodes) >= count else -np.inf
