"""The connection to Ray, which is imported only when it is asked for."""

from __future__ import annotations

import contextlib
import inspect
import logging
import os
import signal
import socket
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from envs.processes import descendants, killed_afterwards
from trainers.errors import ClusterError

LOCAL = "local"
_PRIVATE = "playcoach_private"  # A resource that marks a cluster of our own making.
_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_TESTED_RELEASE = "2.61"
_CONNECT_SECONDS = 10
_PRIVATE_STORE_BYTES = 2**30


def import_ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise ClusterError(
            'This needs Ray, which is not installed.\nFix: run pip install ".[ray]" in PlayCoach\'s folder.'
        ) from error
    return ray


def is_private() -> bool:
    return _PRIVATE in import_ray().cluster_resources()


@contextlib.contextmanager
def connected(address: str) -> Iterator[str]:
    """Gives the cluster's real address. "local" starts a private Ray. A program's own connection is left as it is."""
    if "ray" in sys.modules and import_ray().is_initialized():
        yield import_ray().get_runtime_context().gcs_address
        return
    with contextlib.ExitStack() as stack:
        if address == LOCAL or _require_reachable(address) in _LOOPBACK:
            stack.enter_context(on_loopback_only())
        ray = import_ray()
        before = descendants(os.getpid())
        stack.callback(ray.shutdown)
        _init(ray, address)
        if address == LOCAL:  # After a kill -9, two of Ray's agents would stay for a minute.
            stack.enter_context(killed_afterwards(set(descendants(os.getpid())).difference(before)))
            stack.callback(ray.shutdown)  # Runs before the kill, so that Ray can end in good order.
        yield ray.get_runtime_context().gcs_address


@contextlib.contextmanager
def on_loopback_only() -> Iterator[None]:
    """Ray that is started meanwhile listens on loopback alone, and calls no other host.

    That takes patches to Ray's private parts, as no setting of Ray's does it: with the dashboard and usage reports
    off, it still starts the dashboard's process, whose usage module first asks cloud metadata servers where it runs.
    If a release has changed those parts, this refuses to go on."""
    from unittest import mock

    with contextlib.ExitStack() as patches:
        # Ray reads these when it is imported, and in the processes that it starts.
        variables = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        patches.enter_context(mock.patch.dict(os.environ, variables))
        ray = import_ray()
        try:
            # For a Ray that was imported before the variables were set.
            patches.enter_context(mock.patch.object(ray._private.ray_constants, "ENABLE_RAY_CLUSTER", False))
            stub = mock.Mock(return_value=(None, None))
            patches.enter_context(mock.patch.object(ray._private.services, "start_api_server", stub))
            calls_our_stub = "services.start_api_server(" in inspect.getsource(ray._private.node)
            is_confined = calls_our_stub and ray.util.get_node_ip_address() in _LOOPBACK
        except (AttributeError, OSError):
            is_confined = False
        if not is_confined:
            raise ClusterError(
                f"Ray {ray.__version__} cannot be kept on this machine's loopback, so it was not started.\n"
                f'Fix: run pip install "ray~={_TESTED_RELEASE}.0", or leave out --ray-address.'
            )
        yield


def _init(ray: Any, address: str) -> None:
    own = {"include_dashboard": False, "num_cpus": 1, "num_gpus": 0, "resources": {_PRIVATE: 1}}
    own |= {"object_store_memory": _PRIVATE_STORE_BYTES}
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        # Ray puts the working folder first on its workers' path, where a user's own `envs` would hide ours.
        with contextlib.chdir(Path(__file__).parents[3]), warnings.catch_warnings(action="ignore"):
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **(own if address == LOCAL else {}))
    except Exception as error:  # Ray's errors have no common base.
        raise ClusterError(
            f"Ray at {address!r} cannot be joined ({type(error).__name__}: {error}).\n"
            "Fix: run this on one of the cluster's nodes, with the same versions of Python and Ray, and with the "
            "cluster's token in ~/.ray/auth_token."
        ) from error
    finally:
        for number, handler in handlers.items():  # Ray's own handlers would exit without saving.
            if handler is not None and signal.getsignal(number) is not handler:
                signal.signal(number, handler)


def _require_reachable(address: str) -> str | None:
    """Returns the host. An address where nothing answers fails here, as Ray would keep trying for many minutes."""
    if address == "auto":
        return None
    try:
        place = urlsplit(f"//{address}")
        if "://" in address or not (place.hostname and place.port):
            raise ValueError
        socket.create_connection((place.hostname, place.port), _CONNECT_SECONDS).close()
    except ValueError as error:
        raise ClusterError(
            f"{address!r} is not a Ray address.\nFix: give local, auto, or the HOST:PORT that `ray start` printed."
        ) from error
    except OSError as error:
        raise ClusterError(
            f"No Ray cluster answers at {address} ({error.strerror or error}).\n"
            "Fix: start one there with `ray start --head`, and check the firewall; or use --ray-address=local."
        ) from error
    return place.hostname
