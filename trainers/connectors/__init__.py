"""Connectors: what happens to an observation before the network, and to an action after it."""

from trainers.connectors.actions import (
    ClipActionsConnector,
    ConvertToNumpyConnector,
    ImmutableActionsConnector,
    NormalizeActionsConnector,
    SquashActionsConnector,
    TanhActionsConnector,
    UnbatchActionsConnector,
    UnboundedActionsConnector,
)
from trainers.connectors.agent import (
    ClipRewardAgentConnector,
    EnvToAgentDataConnector,
    FlattenDataAgentConnector,
    FloatImagesAgentConnector,
    ObsPreprocessorConnector,
)
from trainers.connectors.base import (
    ActionConnector,
    ActionConnectorDataType,
    AgentConnector,
    AgentConnectorDataType,
    AgentConnectorsOutput,
    Connector,
    ConnectorContext,
)
from trainers.connectors.from_settings import get_action_connectors_from_config, get_agent_connectors_from_config
from trainers.connectors.network_input import MeanStdFilterAgentConnector, NetworkInputAgentConnector
from trainers.connectors.pipeline import ActionConnectorPipeline, AgentConnectorPipeline
from trainers.connectors.registry import get_connector, register_connector
from trainers.connectors.views import (
    FrameStackAgentConnector,
    PrevActionAgentConnector,
    ViewRequirement,
    ViewRequirementAgentConnector,
)

__all__ = [
    "ActionConnector",
    "ActionConnectorDataType",
    "ActionConnectorPipeline",
    "AgentConnector",
    "AgentConnectorDataType",
    "AgentConnectorPipeline",
    "AgentConnectorsOutput",
    "ClipActionsConnector",
    "ClipRewardAgentConnector",
    "Connector",
    "ConnectorContext",
    "ConvertToNumpyConnector",
    "EnvToAgentDataConnector",
    "FlattenDataAgentConnector",
    "FloatImagesAgentConnector",
    "FrameStackAgentConnector",
    "ImmutableActionsConnector",
    "MeanStdFilterAgentConnector",
    "NetworkInputAgentConnector",
    "NormalizeActionsConnector",
    "ObsPreprocessorConnector",
    "PrevActionAgentConnector",
    "SquashActionsConnector",
    "TanhActionsConnector",
    "UnbatchActionsConnector",
    "UnboundedActionsConnector",
    "ViewRequirement",
    "ViewRequirementAgentConnector",
    "get_action_connectors_from_config",
    "get_agent_connectors_from_config",
    "get_connector",
    "register_connector",
]
