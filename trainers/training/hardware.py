"""Whether a behavior's networks are worth a GPU, and how many threads."""

from __future__ import annotations

import math

import torch

from envs.spaces import BehaviorSpaces, leaf_spaces
from trainers.algorithms.base import Learner
from trainers.networks.actor import Actor
from trainers.settings import TrainerSettings
from trainers.system.cores import usable_cores

_AVAILABLE_THREADS = min(torch.get_num_threads(), usable_cores())
# Below this many multiplications in a minibatch, a further thread costs more than it saves.
_WORK_PER_THREAD = 6_000_000
# Below this many, a CPU is done in about the time that launching a GPU's kernels takes. An estimate.
_WORK_FOR_A_GPU = 30_000_000


def suits_gpu(spaces: BehaviorSpaces, settings: TrainerSettings) -> bool:
    """Images, entity buffers and a user's own body are taken to."""
    shapes, network = [leaf.shape for leaf in leaf_spaces(spaces.observation)], settings.network_settings
    if network.body or any(len(shape) > 1 for shape in shapes):
        return True
    width = network.hidden_units
    per_row = width * (sum(map(math.prod, shapes)) + width * (network.num_layers - 1 + width * bool(spaces.goals)))
    per_row += 2 * memory.memory_size * (width + memory.memory_size // 2) if (memory := network.memory) else 0
    return per_row * settings.hyperparameters.batch_size >= _WORK_FOR_A_GPU


def use_threads_for(trainer: Learner, busy_cores: int = 0) -> None:
    wanted = _work_per_row(trainer.actor) * trainer.settings.hyperparameters.batch_size // _WORK_PER_THREAD
    if (threads := max(1, min(wanted, _AVAILABLE_THREADS - busy_cores))) != torch.get_num_threads():
        torch.set_num_threads(threads)


def _work_per_row(actor: Actor) -> int:
    pixels = sum(math.prod(actor.spec.sensors[index][:2]) for index in actor.spec.of_rank(3))
    return sum(parameter.numel() for parameter in actor.parameters()) + 200 * pixels
