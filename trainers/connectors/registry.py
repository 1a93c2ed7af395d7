"""Connectors by name. Nothing here imports a module, so a saved name can never run code."""

from __future__ import annotations

import difflib
from typing import Any

from trainers.errors import ConnectorError

_CONNECTORS: dict[str, Any] = {}


def register_connector(name: Any, cls: Any = None) -> Any:
    """`register_connector(cls)`, also as a decorator, or `register_connector(name, cls)`."""
    if isinstance(name, type):
        name, cls = name.__name__, name
    if cls is None:
        return lambda decorated: register_connector(name, decorated)
    if not hasattr(cls, "from_config"):
        raise ConnectorError(f"{name!r} is not a connector. Subclass AgentConnector or ActionConnector.")
    registered = _CONNECTORS.get(name, cls)
    if registered is not cls and registered.__module__.startswith(f"{__package__}."):
        raise ConnectorError(f"{name!r} is the name of a built-in connector. Give yours another name.")
    _CONNECTORS[name] = cls
    return cls


def registered_name(cls: type) -> str:
    names = [name for name, registered in _CONNECTORS.items() if registered is cls]
    return names[0] if names and cls.__name__ not in names else cls.__name__


def connector_class(name: str) -> Any:
    if name not in _CONNECTORS:
        by_lower_case = {known.lower(): known for known in _CONNECTORS}
        near = difflib.get_close_matches(name.lower().replace("_", ""), by_lower_case, 1, 0.5)
        raise ConnectorError(
            f"No connector named {name!r} is registered."
            + (f" Did you mean {by_lower_case[near[0]]}?" if near else "")
            + "\nFix: for one of your own, write module:Class in the YAML, or call register_connector "
            "before loading the policy (for learn record: --import MODULE)."
        )
    return _CONNECTORS[name]


def get_connector(ctx: Any, name: str, params: Any = None) -> Any:
    """Build the connector that gave `(name, params)` from its `to_config()`."""
    cls = connector_class(name)
    try:
        return cls.from_config(ctx, params)
    except ConnectorError:
        raise
    except (TypeError, ValueError) as error:
        raise ConnectorError(
            f"The connector {name} does not accept {params}: {error}\nFix: correct its parameters."
        ) from error
