"""A Unity player as a Game: launch, handshake, steps and shutdown."""

from __future__ import annotations

import atexit
import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec
from mlagents_envs.exception import (
    UnityCommunicationException,
    UnityCommunicatorStoppedException,
    UnityEnvironmentException,
    UnityTimeOutException,
)

from envs.clock import AwakeClock
from envs.finite import NonFiniteError, require_finite
from envs.game import Steps
from envs.unity import messages
from envs.unity.actions import decode_action_spec, encode_actions
from envs.unity.editor import LONGEST_FRAME, EditorSilence
from envs.unity.images import version_numbers
from envs.unity.launcher import QUIT_GRACE_SECONDS, GameExitedError, GameProcess, game_command
from envs.unity.records import RecordDecoder
from envs.unity.side_channel import SideChannel, SideChannelRouter
from envs.unity.transport import PortInUseError, PortReservedError, Transport, why_reserved

logger = logging.getLogger(__name__)

EDITOR_PORT, BASE_PORT = 5004, 5005
_PORTS_TO_TRY = 1000  # Windows may reserve several hundred in a row.
_POLL_SECONDS = 0.1
# Package 1.0.8 refuses trainer versions above 0.25, but lets text that is no version pass.
_TRAINER_VERSION = "playcoach"


class UnityGame:
    """Starts `file_name` (a build or `builtin:NAME`), or with None waits for the Editor.

    The port is `base_port + worker_id`. A build with no `base_port` takes the first free one from
    5005 + `worker_id`. See `RecordDecoder` for `image_order` and `float_images`.
    A `transport` that already listens for the Editor is used instead of a port, and stays open.
    """

    def __init__(
        self,
        file_name: str | None = None,
        *,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] = (),
        side_channels: Iterable[SideChannel] = (),
        log_folder: str | Path | None = None,
        num_areas: int = 1,
        listen_host: str | None = None,
        image_order: str | None = None,
        float_images: bool = False,
        transport: Transport | None = None,
        on_first_agent: Callable[[], None] | None = None,
    ) -> None:
        if image_order not in (None, "hwc", "chw"):
            raise ValueError(f"image_order is {image_order!r}; give 'hwc', 'chw' or None.")
        if file_name is None and worker_id:
            raise UnityEnvironmentException("The Editor is a single game, so worker_id must be 0.")
        self.behavior_specs: dict[str, BehaviorSpec] = {}
        self.package_version = ""
        self.seconds_waited = 0.0  # For the game, and for gRPC. The rest of a step is encoding and decoding.
        self.seconds_paused = 0.0  # By a person in the Editor, or while the machine slept.
        self._label = "The Unity Editor" if file_name is None else f"The game '{file_name}'"
        self._timeout, self._image_order, self._float_images = timeout_wait, image_order, float_images
        self._on_first_agent = on_first_agent
        self._router = SideChannelRouter(side_channels)
        self._action_specs: dict[str, ActionSpec] = {}
        self._decoders: dict[str, RecordDecoder] = {}
        self._process: GameProcess | None = None
        self._calls = 0
        self._closed = self._has_sent = False
        command = None if file_name is None else game_command(str(file_name))
        self._owns_transport = transport is None
        if command is None:
            self._transport = transport or listen_for_editor(base_port, listen_host)
        else:
            self._transport = _listen_for_build(base_port, worker_id, listen_host)
        self.port = self._transport.port
        atexit.register(self.close)
        try:
            if command is not None:
                log_file = None if log_folder is None else Path(log_folder, f"Player-{worker_id}.log")
                self._process = GameProcess(command, self.port, no_graphics, log_file, additional_args)
            elif self._owns_transport:
                logger.info("Listening on port %d. Press Play in the Unity Editor to start.", self.port)
            self._shake_hands(seed, num_areas)
        except BaseException:
            self.close()
            raise

    def reset(self) -> Steps:
        if self._has_sent:
            with contextlib.suppress(NonFiniteError):
                self._read_steps()
        self._send(messages.RESET, {})
        return self._read_steps()

    def send(self, actions: Mapping[str, ActionTuple]) -> None:
        """Let the game start on these actions. The next `step` then only waits for their outcome."""
        self._send(messages.STEP, actions)
        started = time.perf_counter()
        self._transport.wait_until_sent()
        self.seconds_waited += time.perf_counter() - started

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        if not self._has_sent:
            self._send(messages.STEP, actions)
        return self._read_steps()

    def close(self) -> None:
        if self._closed:
            return
        if not self._owns_transport and self._calls == 2 and self._transport.owes_reply:
            self._send(messages.RESET, {})  # The Editor leaves Play mode only if it is refused after the handshake.
        self._closed = True
        atexit.unregister(self.close)
        if not self._owns_transport:
            self._transport.hang_up()
            return
        self._transport.refuse_calls()
        try:
            if self._process:
                # A player that is refused during the handshake plays on alone, so waiting is no use.
                self._process.stop(QUIT_GRACE_SECONDS if self._calls >= 2 else 0)
        finally:
            self._transport.close()

    def _shake_hands(self, seed: int, num_areas: int) -> None:
        hello = self._receive().hello
        self.package_version = hello.package_version
        if version_numbers(hello.communication_version)[:1] != (1,):
            raise UnityEnvironmentException(
                f"{self._label} speaks ML-Agents protocol {hello.communication_version!r}; 1.x is needed.\n"
                "Fix: build it with a com.unity.ml-agents package from 1.0 to 4.x."
            )
        answer = {
            "seed": seed % 2**31,
            "communication_version": messages.PROTOCOL_VERSION,
            "package_version": _TRAINER_VERSION,
            "capabilities": {name: name != "training_analytics" for name in messages.CAPABILITIES},
            "num_areas": num_areas,
        }
        reply = messages.Message(header={"status": messages.STATUS_OK}, input={"hello": answer})
        self._transport.reply(reply.SerializeToString())
        self._receive()
        logger.info("Connected to a game with ML-Agents package %s on port %d.", self.package_version, self.port)

    def _send(self, command: int, actions: Mapping[str, ActionTuple]) -> None:
        if self._closed:
            raise UnityEnvironmentException(f"{self._label} has been closed. Start a new one.")
        reply = messages.Message()
        reply.header.status = messages.STATUS_OK
        step = reply.input.step
        step.SetInParent()  # Even if empty: without it the player gives later actions to the wrong agents.
        step.command = command
        step.side_channel = self._router.outgoing()
        for key, action in actions.items():
            step.behaviors.add(key=key, encoded_actions=encode_actions(action))
        self._transport.reply(reply.SerializeToString())
        self._has_sent = True

    def _read_steps(self) -> Steps:
        self._has_sent = False
        output = self._receive()
        for brain in output.hello.brains:
            self._action_specs[brain.name] = decode_action_spec(brain)
        self._router.deliver(output.step.side_channel)
        steps = {
            entry.key: self._decoder(entry.key, records[0]).decode(records)
            for entry in output.step.behaviors
            if (records := entry.value.records)
        }
        return require_finite(steps, self.behavior_specs)

    def _decoder(self, key: str, record: Any) -> RecordDecoder:
        if key not in self._decoders:
            if key not in self._action_specs:
                raise UnityCommunicationException(
                    f"{self._label} sent agents of behavior {key!r} without describing its actions."
                )
            if self._on_first_agent and not self._decoders:
                self._on_first_agent()
            self._decoders[key] = RecordDecoder(
                key, record, self._action_specs[key], self.package_version, self._image_order, self._float_images
            )
            self.behavior_specs[key] = self._decoders[key].spec
        return self._decoders[key]

    def _receive(self) -> Any:
        clock, started = AwakeClock(), time.perf_counter()
        silence = None if self._process else EditorSilence(self._transport, self._calls)
        while (request := self._transport.receive(_POLL_SECONDS)) is None:
            if silence:
                silence.check(clock.seconds())
            if self._process and (code := self._process.exit_code()) is not None:
                raise self._exited(self._process, code)
            if clock.seconds() > self._timeout:
                raise self._timed_out()
        waited = 0.0 if silence and clock.seconds() > LONGEST_FRAME else clock.seconds()
        self.seconds_waited += waited
        self.seconds_paused += time.perf_counter() - started - waited
        try:
            message = messages.Message.FromString(request)
        except DecodeError as error:
            raise UnityCommunicationException(f"{self._label} sent a message that cannot be read.") from error
        if message.header.status != messages.STATUS_OK:
            self._transport.hang_up()  # The Editor is frozen until its goodbye is answered.
            raise UnityCommunicatorStoppedException(f"{self._label} stopped playing.")
        if silence:
            silence.end()
        self._calls += 1
        return message.output

    def _exited(self, process: GameProcess, code: int) -> GameExitedError:
        when = "while playing" if self._calls > 2 else "before its first step"
        return GameExitedError(
            f"{self._label} exited with code {code} {when}.\n{process.last_words()}"
            "Fix: start it by hand to see why. On a machine with no display, add --no-graphics."
        )

    def _timed_out(self) -> UnityTimeOutException:
        if self._calls > 2:
            stage, advice = "stopped answering", "look for an endless loop or a pause in the game"
        elif self._calls == 2:
            stage = "connected, but no agent asked for a decision"
            advice = "give the agent a Decision Requester, or call RequestDecision()"
        else:
            stage = f"did not connect to port {self.port}"
            start = "press Play" if self._process is None else "build the scene that has the agents"
            advice = f"{start}, with their Behavior Type set to Default"
        return UnityTimeOutException(
            f"{self._label} {stage} (waited {self._timeout:g} s).\n"
            f"{self._process.last_words() if self._process else ''}"
            f"Fix: {advice}; if it only needs more time, raise --timeout-wait."
        )


def listen_for_editor(port: int | None, host: str | None) -> Transport:
    port = EDITOR_PORT if port is None else port
    try:
        return Transport(port, host)
    except PortReservedError as error:
        raise PortReservedError(
            f"{why_reserved(port)}\n"
            "Fix: choose another Editor Port in Unity, under Project Settings > ML-Agents, and give it as "
            "--editor-port."
        ) from error
    except PortInUseError as error:
        raise PortInUseError(
            f"Port {port}, which the Unity Editor dials, is already in use.\n"
            "Fix: stop the other training run that is using it. Or choose another Editor Port in Unity, under "
            "Project Settings > ML-Agents, and give it as --editor-port."
        ) from error


def _listen_for_build(base_port: int | None, worker_id: int, host: str | None) -> Transport:
    if base_port is not None:
        return Transport(base_port + worker_id, host)
    first = BASE_PORT + worker_id
    for port in range(first, first + _PORTS_TO_TRY):
        try:
            return Transport(port, host)
        except PortInUseError:
            logger.debug("Port %d is taken.", port)
    return Transport(first + _PORTS_TO_TRY, host)
