"""The game and the worker that a run's settings describe."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from envs.adapters import is_adapter_path, open_adapter
from envs.game import Game
from envs.games import BUILTIN_PREFIX
from envs.unity.channels import EngineConfigurationChannel, EnvironmentParametersChannel, StatsSideChannel
from envs.unity.launcher import find_build, game_command
from envs.unity.side_channel import IncomingMessage, SideChannel
from trainers.errors import SettingsError
from trainers.settings import RunOptions
from trainers.settings.run import EnvSettings
from trainers.system.imports import search_working_folder
from trainers.workers.backends.base import Backend, ProcessBackend
from trainers.workers.backends.cluster import import_ray, is_private
from trainers.workers.backends.ray_host import log_folder
from trainers.workers.backends.shipping import Shipment, executable_here, pack
from trainers.workers.rollout_worker import RolloutWorker
from trainers.workers.worker_set import WorkerSet

if TYPE_CHECKING:
    from envs.unity.transport import Transport


class _UnreadStats(StatsSideChannel):
    """The statistics channel, for a command that has no use for them. Without it, they would bring a warning."""

    def on_message_received(self, msg: IncomingMessage) -> None:
        pass


def check_game(options: RunOptions) -> None:
    """Raise now what starting the game would raise later."""
    env = options.env_settings
    if env.env_path is None:
        if env.num_envs > 1:
            raise SettingsError("The Editor is one game, so --num-envs must be 1.\nFix: give a build with --env.")
        if env.ray_address:
            raise SettingsError(
                "The Editor cannot run on a cluster.\nFix: give a build with --env, or no --ray-address."
            )
    elif not is_adapter_path(env.env_path):
        game_command(env.env_path)
    elif options.environment_parameters:
        raise SettingsError(
            f"environment_parameters are for Unity games, and cannot reach {env.env_path}.\n"
            "Fix: remove them. --env-args name=value sets the environment's arguments."
        )


def open_game(
    options: RunOptions,
    index: int,
    logs: Path | None,
    channels: Sequence[SideChannel] = (),
    transport: Transport | None = None,
) -> Game:
    """`transport` already listens for the Editor."""
    env, engine = options.env_settings, options.engine_settings
    if env.env_path and is_adapter_path(env.env_path):
        search_working_folder()
        return open_adapter(env.env_path, env.seed + index, env.num_areas, env.env_args or ())
    from envs.unity.game import UnityGame

    engine_channel = next(
        (c for c in channels if isinstance(c, EngineConfigurationChannel)), EngineConfigurationChannel()
    )
    values = engine.model_dump(exclude={"no_graphics", "no_graphics_monitor"})
    configure = partial(engine_channel.set_configuration_parameters, **values)
    # In a Play that records a person, no agent asks us for a decision, and the game must keep its own speed.
    may_record = bool(options.demos) and env.env_path is None
    if not may_record:
        configure()
    if not any(isinstance(channel, StatsSideChannel) for channel in channels):
        channels = [*channels, _UnreadStats()]
    return UnityGame(
        env.env_path,
        worker_id=index,
        base_port=env.base_port if env.env_path else env.editor_port,
        seed=env.seed + index,
        no_graphics=engine.no_graphics or (engine.no_graphics_monitor and index > 0),
        timeout_wait=env.seconds_to_wait,
        additional_args=env.env_args or (),
        side_channels=list(dict.fromkeys([engine_channel, *channels])),
        log_folder=logs,
        num_areas=env.num_areas,
        listen_host=env.listen_host,
        image_order=env.image_order if env.image_order in ("hwc", "chw") else None,
        transport=transport,
        on_first_agent=configure if may_record else None,
    )


def make_rollout_worker(
    options: RunOptions, logs: Path, index: int, transport: Transport | None = None
) -> RolloutWorker:
    channels = StatsSideChannel(), EnvironmentParametersChannel()
    worker = RolloutWorker(open_game(options, index, logs, channels, transport), None, index, *channels)
    import trainers.policy.runtime  # noqa: F401 - loaded while the trainer is still loading torch

    return worker


def backend_for(env: EnvSettings, logs: Path | None = None) -> Backend:
    if not env.ray_address:
        return ProcessBackend()
    from trainers.workers.backends.ray_actors import RayBackend

    return RayBackend(env.ray_address, env.timeout_wait, logs)


def start_workers(options: RunOptions, logs: Path) -> WorkerSet:
    env, backend = options.env_settings, backend_for(options.env_settings, logs)
    if not env.ray_address:
        return WorkerSet(partial(make_rollout_worker, options, logs), env.num_envs, backend)
    shipment, path = None, str(env.env_path)
    if not (is_private() or is_adapter_path(path) or path.startswith(BUILTIN_PREFIX)):
        try:
            shipment = pack(find_build(path), import_ray().put)
        except BaseException:
            backend.close()
            raise
    return WorkerSet(partial(_make_on_a_node, options, shipment), env.num_envs, backend)


def _make_on_a_node(options: RunOptions, shipment: Shipment | None, index: int) -> RolloutWorker:
    if shipment:
        options.env_settings.env_path = str(executable_here(shipment, import_ray().get))
    return make_rollout_worker(options, log_folder(), index)
