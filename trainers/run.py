"""A whole run, from its settings: what the `learn` command does."""

from __future__ import annotations

import contextlib
import functools
import logging
import math
import os
import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envs.game import Behavior
from envs.mapping.demos import DemoTarget
from envs.unity.demos import DemonstrationError
from trainers.auto.choice import AUTO, fitting_encoder
from trainers.auto.games import games_to_start
from trainers.auto.resuming import keep_stored_choices, settings_by_auto
from trainers.checking.names import check_names, check_source
from trainers.connectors.from_settings import check_connectors
from trainers.demos.assignment import DemoAssigner, Recording
from trainers.errors import SettingsError
from trainers.results.best_model.shipping import make_copy_folder
from trainers.results.notebook import notebook_writers
from trainers.results.run_folder import RunFolder
from trainers.results.stats import StatsWriter
from trainers.results.training_status import TrainingStatus
from trainers.results.writers import extension_writers
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.resuming import changes, earlier_run
from trainers.settings.stored import CONFIGURATION, read_run_settings, read_stored
from trainers.system.extensions import BODY, load_extension
from trainers.system.interrupts import SignalGuard
from trainers.system.memory import out_of_memory_explained
from trainers.workers import WorkerSet
from trainers.workers.launch import check_game, start_workers

if TYPE_CHECKING:
    from trainers.training.behavior_record import BehaviorRecord
    from trainers.training.controller import Controller

__all__ = ["train"]

logger = logging.getLogger(__name__)

_SECONDS_TO_EVALUATE = 30  # After --max-time.

Stop = Callable[[], bool]
StartWorkers = Callable[[RunOptions, Path], contextlib.AbstractContextManager[WorkerSet]]


def train(
    options: RunOptions, writers: Sequence[StatsWriter] = (), should_stop: Callable[[], bool] = lambda: False
) -> Path:
    """Train until every behavior has had its `max_steps`, or `should_stop()`; gives the run's folder.

    Checkpoints and models are written however the run ends. Ctrl+C raises KeyboardInterrupt once they are.
    """
    with notebook_writers() as bars:
        return train_on(start_workers, options, [*writers, *bars], should_stop)


def train_on(
    start: StartWorkers, options: RunOptions, writers: Sequence[StatsWriter], should_stop: Stop, is_live: bool = False
) -> Path:
    """`train`, on the workers that `start(options, log_folder)` gives. With `is_live`, it is a Play of `learn live`."""
    options = options.model_copy(deep=True)
    options.env_settings.draw_seed_if_unset()
    _go_on_from_stored_settings(options)
    if (games := games_to_start(options)) != options.env_settings.num_envs:
        logger.info(
            "This machine has room for %d games, so auto starts that many. --num-envs sets another number.", games
        )
        options.env_settings.num_envs = games
    everyone = options.all_settings()
    for settings in everyone:
        check_connectors(settings)
        _import_bodies(settings)
    let_idle_threads_sleep()
    offline = _is_offline(options)
    demos = DemoAssigner(options, is_live)
    if not offline:
        check_game(options)
        if options.evaluation and not options.checkpoint_settings.inference:
            check_game(options.for_evaluation())
    if not options.checkpoint_settings.inference:
        make_copy_folder(options.checkpoint_settings.copy_model_to)
    deadline = time.monotonic() + (options.checkpoint_settings.max_time or math.inf)
    records: list[BehaviorRecord] = []
    # The stack holds games and writers, which are closed only after the save.
    with SignalGuard() as signals, RunFolder(options) as run, contextlib.ExitStack() as stack:
        run.status.set_live(is_live)

        def is_stopped() -> bool:
            return should_stop() or signals.is_set()

        stop = _or_at(deadline, is_stopped)
        try:
            with signals.interruptible(), out_of_memory_explained():
                extensions = [stack.enter_context(contextlib.closing(each)) for each in extension_writers(options)]
                if offline:
                    from trainers.training.offline import clone_behaviors

                    clone_behaviors(options, run, [*writers, *extensions], stop, records)
                else:
                    workers = stack.enter_context(start(options, run.logs))
                    eval_workers = stack.enter_context(_start_eval_worker(options, run.logs))
                    controller = _controller(workers, eval_workers, run, demos, [*writers, *extensions], stop, records)
                    controller.run()
                    controller.evaluate_last(_or_at(deadline + _SECONDS_TO_EVALUATE, is_stopped))
                    controller.play_off()
                    _warn_of_absent_behaviors(options, records)
                    if controller.has_left_editor and not (is_live or options.checkpoint_settings.inference):
                        logger.info("--resume goes on with this run. To train a new one at each Play, use learn live.")
        finally:
            if records:
                from trainers.training.shutdown import save_all

                save_all(records, run)
                if options.env_settings.env_path is None:
                    demos.warn_of_own_play()
    return run.path


def _go_on_from_stored_settings(options: RunOptions) -> None:
    if not (run := earlier_run(options.checkpoint_settings)) or not (stored := read_run_settings(run)):
        return
    status = TrainingStatus(run)
    status.read(missing_ok=True)
    keep_stored_choices(options, stored, status)
    changed = "".join(f"\n    {change}" for change in changes(stored, options, read_stored(run)))
    logger.info(
        "Going on with the settings in %s, in %s%s",
        *(
            run / CONFIGURATION,
            options.env_settings.env_path or "the Editor",
            f". Changed:{changed}" if changed else ".",
        ),
    )


def let_idle_threads_sleep() -> None:
    """Call this before torch loads. Threads that spin for longer than between two layers starve the games."""
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.update(OMP_WAIT_POLICY="PASSIVE", GOMP_SPINCOUNT=os.environ.get("GOMP_SPINCOUNT", "30000"))


def _import_bodies(settings: TrainerSettings) -> None:
    """Reading the settings did that too, but perhaps in another process, as for a sweep's trial."""
    for network in (settings.network_settings, *(each.network_settings for each in settings.reward_signals.values())):
        if network.body:
            load_extension(BODY, network.body)


def _warn_of_absent_behaviors(options: RunOptions, records: Sequence[BehaviorRecord]) -> None:
    seen = {record.name for record in records}
    if seen and (absent := [name for name in options.behaviors if name not in seen]):
        logger.warning("These behaviors have settings, but never appeared in the game: %s.", ", ".join(absent))


def _or_at(deadline: float, should_stop: Stop) -> Stop:
    @functools.cache
    def announce() -> bool:
        logger.info("The time of --max-time is up. Stopping and saving.")
        return True

    return lambda: should_stop() or (time.monotonic() > deadline and announce())


def _is_offline(options: RunOptions) -> bool:
    everyone = list(options.behaviors.values()) or [options.settings_for("")]
    cloned = [settings.trainer_type == "bc" for settings in everyone]
    if any(cloned) and not all(cloned):
        raise SettingsError(
            "trainer_type bc learns with no game, so it cannot share a run with trainers that need one.\n"
            "Fix: put those behaviors in separate files."
        )
    if any(cloned) and options.demos:
        raise SettingsError("trainer_type bc learns from its demo_path alone.\nFix: leave out --demo.")
    return all(cloned) and not options.checkpoint_settings.inference


def _controller(
    workers: WorkerSet,
    eval_workers: WorkerSet | None,
    run: RunFolder,
    demos: DemoAssigner,
    writers: Sequence[StatsWriter],
    stop: Stop,
    records: list[BehaviorRecord],
) -> Controller:
    """The training loop, which adds each behavior that appears to `records`."""
    # Imported only now, so that torch loads while the games start.
    from trainers.algorithms import trainer_class
    from trainers.algorithms.base import Learner
    from trainers.demos.cloning import start_cloning, with_demos
    from trainers.system.devices import choose_device, device_name
    from trainers.training.behavior_record import BehaviorRecord
    from trainers.training.controller import Controller
    from trainers.training.hardware import suits_gpu

    options = run.options
    choose_device(options.torch_settings.device, suits_gpu=False)  # A wrong name is reported at once.

    def load(name: str, behavior: Behavior, recordings: Sequence[Recording]) -> BehaviorRecord:
        settings = with_demos(name, _settings_for(name, behavior, run), recordings)
        target = DemoTarget.of({name, *(each.behavior for each in recordings)}, behavior)
        options.with_game(settings, behavior.package_version, target)
        spaces, plays_only = behavior.spaces, options.checkpoint_settings.inference
        kind = Learner if settings.trainer_type == "bc" else trainer_class(settings.trainer_type)
        make = partial(Learner, acts_like=kind) if plays_only else kind
        device = choose_device(options.torch_settings.device, suits_gpu(spaces, settings) and not plays_only)
        if not plays_only:  # Workers always act on the CPU.
            logger.info("%s learns on %s.", name, device_name(device))
        try:
            trainer = make(spaces, settings, [options.env_settings.seed, zlib.crc32(name.encode())], device)
        except (SettingsError, DemonstrationError) as error:
            raise type(error)(f"Behavior {name!r}: {error}") from error
        record = BehaviorRecord(name, trainer, run, behavior.obs)
        record.checkpoints.extra_state |= start_cloning(trainer, record.inherited)
        return record

    def add_behaviors(new: Mapping[str, Behavior]) -> list[BehaviorRecord]:
        """If one of those that connect together is refused, none has changed the run's folder."""
        connected = {*new, *(record.name for record in records)}
        check_names(options, new, connected)
        check_source(options, new, connected)
        recordings = demos.assign(new)
        loaded = [load(name, behavior, recordings[name]) for name, behavior in new.items()]
        for record in loaded:
            record.start(run, writers)
            records.append(record)
        return loaded

    return Controller(workers, options, add_behaviors, run, stop, eval_workers)


def _settings_for(name: str, behavior: Behavior, run: RunFolder) -> TrainerSettings:
    options = run.options
    settings = options.settings_for(name)
    if settings.trainer_type == AUTO:
        return settings_by_auto(name, behavior, settings, run)
    if run.status.is_by_auto(name):  # Since that choice, the game may have got a new sensor.
        settings = settings.model_copy(deep=True)
        network = settings.network_settings
        network.vis_encode_type = fitting_encoder(behavior, network.vis_encode_type)
    if not options.behaviors and not options.default_settings:
        logger.warning(
            "There are no settings for %r, so it gets the PPO defaults. Most games learn far sooner with --auto.", name
        )
    return settings


def _start_eval_worker(options: RunOptions, logs: Path) -> contextlib.AbstractContextManager[WorkerSet | None]:
    """Its game has the number, and so the port and the seed, that follows those of training."""
    if not options.evaluation or options.checkpoint_settings.inference:
        return contextlib.nullcontext()
    from trainers.evaluation.worker import make_eval_worker

    return WorkerSet(
        functools.partial(make_eval_worker, options.for_evaluation(), logs, False, options.env_settings.num_envs), 1
    )
