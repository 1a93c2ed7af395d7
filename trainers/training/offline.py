"""The loop of `trainer_type: bc`, which needs no game."""

from __future__ import annotations

import contextlib
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from envs.game import Behavior, survey
from envs.mapping.demos import DemoTarget
from envs.spaces import BehaviorSpaces
from trainers.algorithms.bc import BCEvaluator, ExperienceDataset
from trainers.errors import SettingsError
from trainers.networks.spec import Weights
from trainers.results.run_folder import RunFolder
from trainers.results.stats import TRAINING_LOSS, StatsWriter
from trainers.settings import RunOptions, TrainerSettings
from trainers.system.devices import choose_device, device_name
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.hardware import suits_gpu, use_threads_for
from trainers.workers import WorkerSet
from trainers.workers.launch import backend_for, open_game

logger = logging.getLogger(__name__)

_PROGRESS_SECONDS = 0.25


def clone_behaviors(
    options: RunOptions,
    run: RunFolder,
    writers: Sequence[StatsWriter],
    should_stop: Callable[[], bool],
    records: list[BehaviorRecord],
) -> None:
    """One behavior after another, each added to `records`. `--num-envs` workers share each minibatch."""
    env, behaviors = options.env_settings, options.behaviors
    if options.evaluation:
        logger.warning("'evaluation' has no effect with trainer_type bc. Score the result with learn eval.")
    if not behaviors:
        settings = options.settings_for("")
        # Only its name is needed here, so any order of images will do.
        behaviors = {ExperienceDataset(_demo_path(settings), image_order="hwc").behavior: settings}
    in_game = _meet_in_game(options, run, list(behaviors)) if env.env_path else {}
    jobs = []
    for name, settings in behaviors.items():
        behavior = in_game.get(name)
        target = behavior and DemoTarget.of([name], behavior)
        options.with_game(settings, behavior.package_version if behavior else "", target)
        config = {
            "dataset_path": _demo_path(settings),
            "settings": settings,
            "batch_size": math.ceil(settings.hyperparameters.batch_size / env.num_envs),
            "seed": env.seed,
            "image_order": env.image_order,
            "env_config": in_game[name].spaces if in_game else None,
        }
        creator = BehaviorSpaces.of if in_game else None
        evaluator = BCEvaluator(creator, config)  # Only now are the sensors known, on which the device depends.
        device = choose_device(options.torch_settings.device, suits_gpu(evaluator.policy.spaces, settings))
        logger.info("%s learns on %s.", name, device_name(device))
        if device.type != "cpu":
            evaluator = BCEvaluator(creator, config | {"device": device})
        jobs.append((name, BehaviorRecord(name, evaluator.trainer, run), evaluator, creator, config))
    for name, record, evaluator, creator, config in jobs:
        with contextlib.ExitStack() as stack:
            record.start(run, writers)
            records.append(record)
            stack.callback(evaluator.fit_noise)
            logger.info("Cloning %s from %d pairs in %s.", name, len(evaluator.dataset), evaluator.dataset.path)
            evaluator.rng = np.random.default_rng([env.seed, evaluator.trainer.step])
            workers = None
            if env.num_envs > 1:
                make = partial(_make_worker, creator, config, evaluator.trainer.step, evaluator.get_filters())
                workers = stack.enter_context(WorkerSet(make, env.num_envs, backend_for(env)))
            with run.timers.timing("update_policy"):
                _clone(evaluator, workers, record, should_stop)
        if should_stop():
            return
        if len(records) < len(jobs):
            record.save_or_warn()


def _demo_path(settings: TrainerSettings) -> str:
    assert settings.behavioral_cloning
    return settings.behavioral_cloning.demo_path


def _meet_in_game(options: RunOptions, run: RunFolder, names: list[str]) -> dict[str, Behavior]:
    """With --env, the game is started only to describe its behaviors, and closed before any learning."""
    with contextlib.closing(open_game(options, 0, run.logs)) as game:
        found = survey(game, set(names).issubset)
    if missing := [name for name in names if name not in found]:
        raise SettingsError(
            f"The game has no behavior {missing[0]!r}; it has {list(found)}.\n"
            "Fix: correct the name under 'behaviors', or leave out --env to clone from the files alone."
        )
    return found


def _make_worker(
    creator: Any, config: dict[str, Any], step: int, filters: Mapping[str, Any], index: int
) -> BCEvaluator:
    torch.set_num_threads(1)
    worker = BCEvaluator(creator, config)
    worker.rng = np.random.default_rng([config["seed"], step, index])
    worker.sync_filters(filters)
    return worker


def _gradient(weights: Weights | None, evaluator: BCEvaluator) -> tuple[np.ndarray, dict[str, Any]]:
    if weights is not None:
        evaluator.set_weights(weights)
    outcome = evaluator.compute_gradients(evaluator.sample())
    evaluator.get_metrics()
    return outcome


def _clone(
    evaluator: BCEvaluator, workers: WorkerSet | None, record: BehaviorRecord, should_stop: Callable[[], bool]
) -> None:
    trainer, shown_at = evaluator.trainer, 0.0
    use_threads_for(trainer)
    while record.is_learning and not should_stop():
        if workers is None:
            outcomes = [_gradient(None, evaluator)]
        else:
            outcomes = workers.foreach_worker(partial(_gradient, workers.share(evaluator.get_weights())))
        gradients, infos = zip(*outcomes, strict=True)
        counts = [info["num_samples"] for info in infos]
        evaluator.apply_gradients(np.average(gradients, axis=0, weights=counts))
        trainer.step += sum(counts)
        loss, accuracy = np.average([(info["loss"], info["accuracy"]) for info in infos], axis=0, weights=counts)
        stats = {TRAINING_LOSS: loss, "Cloning/Training Accuracy": accuracy}
        record.add_update(stats | {"Policy/Learning Rate": trainer.learning_rate})
        if record.stats.summary_is_due() or not record.is_learning:
            record.add_update({f"Cloning/Held-out {kind.capitalize()}": v for kind, v in evaluator.evaluate().items()})
            record.stats.summarise()
        if record.checkpoint_is_due():
            evaluator.fit_noise()
            record.save_or_warn()
        if time.monotonic() - shown_at > _PROGRESS_SECONDS or not record.is_learning:
            shown_at = time.monotonic()
            record.stats.show_progress()
