"""What is particular to the Unity Editor: a person starts it, pauses it and stops it."""

from __future__ import annotations

import logging

from google.protobuf.message import DecodeError
from mlagents_envs.exception import UnityCommunicationException, UnityTimeOutException

from envs.unity import messages
from envs.unity.transport import Transport

logger = logging.getLogger(__name__)

LONGEST_FRAME = 1  # Seconds. A longer silence is a person's pause, and not the game's time.
SILENT_SECONDS = 10  # After this, we say that we are waiting.


class EditorGoneError(UnityTimeOutException):
    """The Editor's connection has closed without a goodbye, so no answer can come."""


class EditorSilence:
    """One wait for the Editor's next message, after `calls` earlier ones. It tells a pause from a crash."""

    def __init__(self, transport: Transport, calls: int) -> None:
        self._transport, self._calls = transport, calls
        self._checked_at, self.is_announced = 0.0, False

    def check(self, seconds: float) -> None:
        """`seconds` have passed without a message. Raises if the Editor has gone."""
        if not self._calls or seconds < self._checked_at + 1:
            return
        self._checked_at = seconds
        # A paused Editor keeps its connection open. That of a crashed one is closed by the system.
        if not self._transport.is_connected():
            raise EditorGoneError(
                "The Unity Editor has gone without leaving Play mode: it crashed, was closed, or reloaded its "
                "scripts.\nFix: look at the end of its Editor.log, and stop playing before you save a script."
            )
        if seconds >= SILENT_SECONDS and not self.is_announced:
            self.is_announced = True
            if self._calls > 2:
                logger.info("Waiting for the Unity Editor, which is paused or at a breakpoint. Ctrl+C stops.")
            else:
                logger.info(
                    "Waiting for the Unity Editor: it has connected, but no agent has asked for a decision.\n"
                    "Fix: unless it is paused or you are recording, give the agent a Decision Requester, or call "
                    "RequestDecision()."
                )

    def end(self) -> None:
        if self.is_announced:
            logger.info("The Unity Editor plays on.")


def wait_for_play(transport: Transport, seconds: float) -> bool:
    """Whether a new Play has begun. Its first message is left for a UnityGame to answer."""
    try:
        request = transport.receive(seconds)
    except UnityCommunicationException:  # A message was lost, which the transport has reported.
        return False
    if request is None:
        return False
    if _is_handshake(request):
        transport.put_back(request)
        return True
    transport.hang_up()  # This Play's run is over, and the answer makes the Editor leave Play mode.
    return False


def _is_handshake(request: bytes) -> bool:
    try:
        return bool(messages.Message.FromString(request).output.hello.communication_version)
    except DecodeError:
        return False
