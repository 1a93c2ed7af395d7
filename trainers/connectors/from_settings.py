"""A behavior's two pipelines, from its settings and its spaces."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from gymnasium import spaces

from envs.spaces import is_continuous, leaf_spaces
from trainers.connectors.actions import (
    ClipActionsConnector,
    NormalizeActionsConnector,
    SquashActionsConnector,
    TanhActionsConnector,
    UnbatchActionsConnector,
    UnboundedActionsConnector,
)
from trainers.connectors.agent import ClipRewardAgentConnector, FloatImagesAgentConnector, ObsPreprocessorConnector
from trainers.connectors.base import ActionConnector, AgentConnector, Connector, ConnectorContext
from trainers.connectors.feel import FeelAgentConnector
from trainers.connectors.network_input import MeanStdFilterAgentConnector, NetworkInputAgentConnector
from trainers.connectors.pipeline import ActionConnectorPipeline, AgentConnectorPipeline
from trainers.connectors.registry import connector_class, get_connector, register_connector, registered_name
from trainers.connectors.views import FrameStackAgentConnector, PrevActionAgentConnector, ViewRequirementAgentConnector
from trainers.errors import ConnectorError
from trainers.settings import TrainerSettings
from trainers.settings.hyperparameters import samples_with_tanh
from trainers.system.imports import import_module, import_object, is_import_path

Config = TrainerSettings | Mapping[str, Any] | None
# Much of a continuous action's change is the noise that it explores with, which no cost in the reward removes. So it
# is also smoothed: it minimises (action - wanted)² + this * action_change_cost * (action - last)².
_INERTIA = 4
_KEEP_BYTES = (
    ClipRewardAgentConnector,
    FrameStackAgentConnector,
    PrevActionAgentConnector,
    ViewRequirementAgentConnector,
)


def resolve_connector_name(name: str) -> str:
    """Imports and registers a connector that is given by import path. Only settings get here, never checkpoints."""
    if not is_import_path(name):
        return name
    cls = import_object(name)
    own_name = registered_name(cls) if isinstance(cls, type) else name
    register_connector(own_name, cls)
    return own_name


def _listed(ctx: ConnectorContext, settings: TrainerSettings, kind: type[Connector]) -> list[Any]:
    entries = [(resolve_connector_name(n), params) for entry in settings.connectors for n, params in entry.items()]
    return [get_connector(ctx, name, params) for name, params in entries if issubclass(connector_class(name), kind)]


def get_agent_connectors_from_config(
    ctx: ConnectorContext, config: Config, *, entities: Sequence[int] = (), preprocess: bool | None = None
) -> AgentConnectorPipeline:
    """The preprocessor, the listed connectors, the network's input, the human feel, and the filter of `normalize`.

    The preprocessor is there if `preprocess` is set, or by default if the space is more than float Boxes.
    `entities` are the sensors that are entity buffers.
    """
    settings = TrainerSettings.of(config)
    connectors = _listed(ctx, settings, AgentConnector)
    if preprocess is None and ctx.observation_space is not None:
        boxes = all(isinstance(s, spaces.Box) and s.dtype == "float32" for s in leaf_spaces(ctx.observation_space))
        preprocess = not boxes or isinstance(ctx.observation_space, spaces.Dict)
    # The filter always comes last, since the trainer applies it again to what is stored.
    filters = [connector for connector in connectors if isinstance(connector, MeanStdFilterAgentConnector)]
    connectors = [connector for connector in connectors if not isinstance(connector, MeanStdFilterAgentConnector)]
    first: list[AgentConnector] = []
    if preprocess:
        listed = [connector for connector in connectors if isinstance(connector, ObsPreprocessorConnector)]
        first.append(listed[0] if listed else ObsPreprocessorConnector(ctx, keep_images=True))
        connectors = [connector for connector in connectors if not isinstance(connector, ObsPreprocessorConnector)]
    # Images stay bytes only if every connector leaves them so: the network scales bytes, but not floats.
    may_be_image = ctx.observation_space is None or any(len(s.shape) > 1 for s in leaf_spaces(ctx.observation_space))
    if may_be_image and not all(type(connector) in _KEEP_BYTES for connector in connectors):
        first.append(FloatImagesAgentConnector(ctx))
    connectors = [*first, *connectors]
    connectors.append(NetworkInputAgentConnector(ctx, entities))
    if settings.has_feel:
        inertia = _INERTIA * settings.action_change_cost
        connectors.append(FeelAgentConnector(ctx, settings.reaction_time, inertia / (1 + inertia)))
    if filters or settings.network_settings.normalize:
        buffers = entities if settings.network_settings.normalize_entities else ()
        connectors.append(filters[0] if filters else MeanStdFilterAgentConnector(ctx, entities=buffers))
    return AgentConnectorPipeline(ctx, connectors)


def get_action_connectors_from_config(
    ctx: ConnectorContext, config: Config, *, tanh: bool | None = None
) -> ActionConnectorPipeline:
    """What brings continuous samples into the action space's bounds, and then the listed connectors."""
    settings = TrainerSettings.of(config)
    listed = _listed(ctx, settings, ActionConnector)
    leaves = [] if ctx.action_space is None else leaf_spaces(ctx.action_space)
    boxes = [leaf for leaf in leaves if is_continuous(leaf)]
    tanh = samples_with_tanh(settings.hyperparameters) if tanh is None else tanh
    squash = TanhActionsConnector if tanh else SquashActionsConnector
    needed: list[ActionConnector] = [squash(ctx)] if boxes else []
    if any((box.low != -1).any() or (box.high != 1).any() for box in boxes):
        unbounded = UnboundedActionsConnector(ctx, tanh)
        needed += [NormalizeActionsConnector(ctx), *[unbounded] * unbounded.is_needed, ClipActionsConnector(ctx)]
    # Listing one of these again must not scale the actions twice.
    return ActionConnectorPipeline(ctx, [*needed, *(each for each in listed if type(each) not in map(type, needed))])


def check_connectors(settings: TrainerSettings) -> None:
    """Raise for a listed connector that cannot be found or built, as far as that shows without the game."""
    box = spaces.Box(-1, 1, (1,))
    for entry in settings.connectors:
        for name, params in entry.items():
            own_name = resolve_connector_name(name)
            cls = connector_class(own_name)
            if cls in (UnbatchActionsConnector, AgentConnectorPipeline, ActionConnectorPipeline):
                raise ConnectorError(f"{name} has no use in training, which works on batches.\nFix: remove it.")
            if cls is FeelAgentConnector:
                raise ConnectorError(f"{name} cannot be listed.\nFix: set reaction_time or action_change_cost instead.")
            if cls.__module__.startswith(f"{__package__}."):
                get_connector(ConnectorContext(settings, box, box), own_name, params)


def register_connectors_in(module_name: str) -> None:
    """Import a module that the user has named, and register the connectors that it defines."""
    for cls in vars(import_module(module_name)).values():
        if isinstance(cls, type) and issubclass(cls, Connector) and cls.__module__ == module_name:
            register_connector(registered_name(cls), cls)
