"""BCEvaluator as Ray actor classes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trainers.algorithms.bc.evaluator import BCEvaluator
from trainers.system.devices import choose_device
from trainers.workers.backends.cluster import import_ray


class GPUBCEvaluator(BCEvaluator):
    """Learns on the GPU that Ray has reserved for it, if torch can use that."""

    def __init__(
        self, env_creator: Callable[[Any], Any] | None, config: Mapping[str, Any], logdir: str | Path | None = None
    ) -> None:
        super().__init__(env_creator, {"device": choose_device(None), **config}, logdir)


RemoteBCEvaluator = import_ray().remote(BCEvaluator)
GPURemoteBCEvaluator = import_ray().remote(num_gpus=1)(GPUBCEvaluator)
