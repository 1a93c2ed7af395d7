"""Which device learns, and on how many threads."""

from __future__ import annotations

import torch

from trainers.algorithms.trainer import Learner
from trainers.errors import SettingsError

_AVAILABLE_THREADS = torch.get_num_threads()
# Below this many multiplications in a minibatch, a further thread costs more than it saves.
_WORK_PER_THREAD = 6_000_000


def choose_device(name: str | None) -> torch.device:
    if name is None:
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = range(torch.cuda.device_count())
    usable = ["cpu", *(["cuda"] if gpus else []), *(f"cuda:{index}" for index in gpus)]
    if name not in usable:
        raise SettingsError(
            f"The device {name!r} is not available to torch {torch.__version__}.\n"
            f"Fix: set --torch-device to {' or '.join(usable)}, or leave it out."
        )
    return torch.device(name)


def use_threads_for(trainer: Learner, busy_cores: int = 0) -> None:
    spec = trainer.actor.spec
    per_row = sum(parameter.numel() for parameter in trainer.actor.parameters())
    per_row += sum(200 * height * width for height, width, _ in (spec.sensors[i] for i in spec.of_rank(3)))
    wanted = per_row * trainer.settings.hyperparameters.batch_size // _WORK_PER_THREAD
    torch.set_num_threads(max(1, min(wanted, _AVAILABLE_THREADS - busy_cores)))
