"""The gRPC server that a player dials. It moves bytes, one request and one reply at a time."""

from __future__ import annotations

import errno
import logging
import os
import queue
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import psutil
from mlagents_envs.exception import (
    UnityCommunicationException,
    UnityEnvironmentException,
    UnityException,
    UnityWorkerInUseException,
)

from envs.unity import messages
from envs.unity.limits import MAX_MESSAGE_BYTES, in_units

# gRPC reads these at import. It would otherwise log over our own messages and hook every new process.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
import grpc

logger = logging.getLogger(__name__)

CLOSING = messages.Message(header={"status": messages.STATUS_CLOSING}).SerializeToString()
# A call is also lost when its game dies while sending. That is then given time to be noticed, as it explains more.
_LOST_CALL_SECONDS = 2.0
_SENDING_SECONDS = 0.01
_NEVER_MS = 2**31 - 1


class PortInUseError(UnityWorkerInUseException):
    def __init__(self, message: str) -> None:
        UnityException.__init__(self, message)


class PortReservedError(PortInUseError):
    """The system refuses the port, although no other run has it."""


def _bind_error(address: str, port: int) -> OSError | None:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            # POSIX needs this to pass over the last run's closed connections; Windows would share the port.
            if os.name == "posix":
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((address, port))
    except OSError as error:
        return error
    return None


def _addresses(host: str | None, port: int) -> list[str]:
    """Where to listen. Raises if the port is taken on any address that the player might dial."""
    wanted = [host.strip("[]")] if host else ["127.0.0.1", "::1"]
    # macOS and Windows let a loopback bind succeed beside a listener on all interfaces, so probe those too.
    errors = {address: _bind_error(address, port) for address in [*wanted, "0.0.0.0", "::"]}
    reasons = {error.errno for error in errors.values() if error}
    if errno.EADDRINUSE in reasons:
        raise _port_in_use(port)
    if errno.EACCES in reasons:
        raise PortReservedError(f"{why_reserved(port)}\nFix: choose other ports with --base-port.")
    usable = [address for address in wanted if errors[address] is None]
    if not usable:
        raise UnityEnvironmentException(
            f"Cannot listen on {wanted[0]!r}: {errors[wanted[0]]}.\n"
            "Fix: give --listen-host an address of this machine, or leave it out."
        )
    return [f"[{address}]:{port}" if ":" in address else f"{address}:{port}" for address in usable]


def _port_in_use(port: int) -> PortInUseError:
    return PortInUseError(
        f"Port {port} is already in use, probably by another training run.\n"
        "Fix: stop that run, or choose other ports with --base-port."
    )


def why_reserved(port: int) -> str:
    if sys.platform != "win32":
        return f"Port {port} is reserved by the system, as those below 1024 usually are."
    return (
        f"Port {port} is reserved by Windows, often for Hyper-V, WSL or Docker. This command lists the reserved "
        "ranges: netsh interface ipv4 show excludedportrange protocol=tcp"
    )


class _DaemonExecutor:
    """One thread for gRPC's handlers.

    Python joins a ThreadPoolExecutor before `atexit` runs, so a script that ends while a call waits
    for its reply would hang. `after_each` is called when a job is done.
    """

    def __init__(self, after_each: Callable[[], None]) -> None:
        self._after_each = after_each
        self._jobs: queue.SimpleQueue[tuple[Future, Callable, tuple] | None] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="grpc-handler", daemon=True).start()

    def submit(self, function: Callable, *args: Any) -> Future:
        future: Future = Future()
        self._jobs.put((future, function, args))
        return future

    def shutdown(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        for future, function, args in iter(self._jobs.get, None):
            future.set_result(function(*args))
            self._after_each()


class Transport:
    """Listens on loopback, IPv4 and IPv6, unless `host` names another address.

    It serves one player at a time. Others are refused until that one has been told to quit, or has gone.
    """

    def __init__(self, port: int, host: str | None = None) -> None:
        addresses = _addresses(host, port)
        self.port = port
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._sent = threading.Event()
        self._refusing = self.owes_reply = False
        self._arrived = False
        self._player = self._last_refused = ""  # Each is a connection's address, such as "ipv4:127.0.0.1:51234".
        self._lost_at: float | None = None
        self._executor = _DaemonExecutor(self._notice_lost_call)
        methods = {messages.METHOD: grpc.unary_unary_rpc_method_handler(self._exchange)}
        self._server = grpc.server(
            self._executor,
            [grpc.method_handlers_generic_handler(messages.SERVICE, methods)],
            options=[
                ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
                ("grpc.so_reuseport", 0),  # Or two runs would silently share a port.
                # An Editor at a breakpoint answers no ping, and gRPC would take it for dead.
                ("grpc.keepalive_time_ms", _NEVER_MS),
                ("grpc.http2.ping_timeout_ms", _NEVER_MS),
            ],
        )
        try:
            for address in addresses:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            self._server.start()  # A server frees the ports it did get only by stopping.
            self.close()
            raise _port_in_use(port) from error
        self._server.start()

    def _exchange(self, request: bytes, context: Any) -> bytes:
        self._arrived, self._lost_at = True, None
        if self._refusing:
            return CLOSING
        caller = context.peer()
        if self._player not in ("", caller) and self.is_connected():
            if caller != self._last_refused:
                logger.warning(
                    "A second game dialled port %d, which is serving another. It was refused, and does not learn.\n"
                    "Fix: stop one of them. To train both, give the second project another Editor Port, under Project "
                    "Settings > ML-Agents, and a run of its own with --editor-port.",
                    self.port,
                )
            self._last_refused = caller
            return CLOSING
        self._player = caller
        self._requests.put(request)
        if (reply := self._replies.get()) == CLOSING:
            self._player = ""
        return reply

    def _notice_lost_call(self) -> None:
        """gRPC refuses a message that is too large without a word to us: its call just never reaches the handler."""
        if not self._arrived and not self._refusing and self._lost_at is None:
            self._lost_at = time.monotonic()
            logger.warning("%s", self._lost_call())
        self._arrived = False
        self._sent.set()

    def _lost_call(self) -> str:
        return (
            f"A message from the game on port {self.port} did not arrive: it was larger than "
            f"{in_units(MAX_MESSAGE_BYTES)}, or the game ended while sending it."
        )

    def receive(self, timeout: float) -> bytes | None:
        try:
            request = self._requests.get(timeout=timeout)
        except queue.Empty:
            if (lost_at := self._lost_at) is not None and time.monotonic() > lost_at + _LOST_CALL_SECONDS:
                self._lost_at = None
                raise UnityCommunicationException(
                    f"{self._lost_call()}\nFix: use smaller or compressed observations, or fewer agents in each game."
                ) from None
            return None
        self.owes_reply = True
        return request

    def put_back(self, request: bytes) -> None:
        """The next `receive` gives it again."""
        self.owes_reply = False
        self._requests.put(request)

    def reply(self, message: bytes) -> None:
        self.owes_reply = False
        self._sent.clear()
        self._replies.put(message)

    def hang_up(self) -> None:
        """Answer the call that was received, if it waits, with the status that makes a player quit."""
        if self.owes_reply:
            self.reply(CLOSING)

    def is_connected(self) -> bool:
        """Whether the player is still there. gRPC tells a server nothing between calls, so we ask the system."""
        try:
            connections = psutil.Process().net_connections("tcp")
        except (OSError, psutil.Error):
            return True
        own = [each for each in connections if each.status == psutil.CONN_ESTABLISHED and each.laddr.port == self.port]
        return any(self._player.endswith(f":{each.raddr.port}") for each in own)

    def wait_until_sent(self) -> None:
        """The handler's thread cannot send the reply while the caller keeps the interpreter busy."""
        self._sent.wait(_SENDING_SECONDS)

    def refuse_calls(self) -> None:
        """Answer the waiting call, and all later ones, with the status that makes a player quit."""
        self._refusing = True
        self._replies.put(CLOSING)

    def close(self) -> None:
        self.refuse_calls()
        try:
            self._server.stop(grace=1).wait()
        except RuntimeError:  # A grace period needs a thread, and Python 3.12 starts none at exit.
            self._server.stop(None).wait()
        self._executor.shutdown()
