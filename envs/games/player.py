"""The player program: serves a Game to any trainer, exactly as a Unity build would."""

from __future__ import annotations

import argparse
import contextlib
import logging
import pkgutil
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import grpc
from mlagents_envs.base_env import ActionTuple
from mlagents_envs.exception import UnityEnvironmentException

from envs.game import Game, Steps
from envs.games import GAMES, game_class
from envs.games.editor import EditedGame, StopPressed, add_editor_flags
from envs.unity import messages
from envs.unity.actions import decode_actions, encode_brain
from envs.unity.game import EDITOR_PORT
from envs.unity.images import version_numbers
from envs.unity.records import encode_records
from envs.unity.side_channel import SideChannel, SideChannelRouter

logger = logging.getLogger(__name__)
PACKAGE_VERSION = "4.0.3"
_GYM_PREFIX = "gym:"


class Player:
    """Dials the trainer and shakes hands. `seed` and `num_areas` then hold what the trainer asked for."""

    def __init__(self, port: int, package_version: str = PACKAGE_VERSION) -> None:
        self._version = package_version
        self._legacy = version_numbers(package_version) < (1, 7)
        self._announced: set[str] = set()
        self.decisions, self.seconds = 0, 0.0  # From the first answered step to the last.
        self._first_answer: float | None = None
        # As Unity does, it keeps its connection through a pause of any length.
        options = [("grpc.enable_http_proxy", 0), ("grpc.client_idle_timeout_ms", 2**31 - 1)]
        self._channel = grpc.insecure_channel(f"localhost:{port}", options)
        self._call = self._channel.unary_unary(
            f"/{messages.SERVICE}/{messages.METHOD}", messages.Message.SerializeToString, messages.Message.FromString
        )
        request = _request()
        hello = request.output.hello
        hello.name, hello.package_version = "AcademySingleton", package_version
        hello.communication_version = "1.0.0" if self._legacy else messages.PROTOCOL_VERSION
        for capability in messages.CAPABILITIES[: 1 if self._legacy else None]:
            setattr(hello.capabilities, capability, True)
        answer = self._call(request).input.hello
        self.seed, self.num_areas = answer.seed, max(answer.num_areas, 1)

    def serve(
        self, game: Game, side_channels: Iterable[SideChannel] = (), frame_seconds: float = 0, step_seconds: float = 0
    ) -> None:
        """Play until the trainer says to stop, or goes away.

        Each step sleeps for `frame_seconds`, and then for whatever is left of `step_seconds`.
        """
        router = SideChannelRouter(side_channels)
        request, steps = _request(), None
        with self._channel, self._saying_goodbye():
            while (reply := self._exchange(request)) is not None:
                due = time.perf_counter() + step_seconds
                router.deliver(reply.side_channel)
                if steps is None or reply.command == messages.RESET:
                    steps = game.reset()
                else:
                    actions = self._actions(game, steps, reply)
                    self._count(actions)
                    steps = game.step(actions)
                    if frame_seconds:
                        time.sleep(frame_seconds)
                request = self._report(game, steps)
                request.output.step.side_channel = router.outgoing()
                if (left := due - time.perf_counter()) > 0:
                    time.sleep(left)

    @contextlib.contextmanager
    def _saying_goodbye(self) -> Iterator[None]:
        """As the Editor does when it leaves Play mode."""
        try:
            yield
        except (StopPressed, KeyboardInterrupt):
            self._exchange(messages.Message(header={"status": messages.STATUS_CLOSING}))

    def _count(self, actions: dict[str, ActionTuple]) -> None:
        if self._first_answer is None:
            self._first_answer = time.perf_counter()
            logger.info("First action at %.3f.", time.time())
            return
        self.decisions += sum(len(action.continuous) for action in actions.values())
        self.seconds = time.perf_counter() - self._first_answer

    def _exchange(self, request: Any) -> Any:
        try:
            reply = self._call(request)
        except grpc.RpcError:
            return None
        over = reply.header.status != messages.STATUS_OK or reply.input.step.command == messages.QUIT
        return None if over else reply.input.step

    def _report(self, game: Game, steps: Steps) -> Any:
        request = _request()
        for key, spec in game.behavior_specs.items():
            records = request.output.step.behaviors.add(key=key).value
            records.SetInParent()
            if len(steps.get(key, ())):
                encode_records(steps[key], spec.observation_specs, self._version, records.records)
                if key not in self._announced:
                    self._announced.add(key)
                    request.output.hello.brains.append(encode_brain(key, spec.action_spec, self._legacy))
        return request

    def _actions(self, game: Game, steps: Steps, reply: Any) -> dict[str, ActionTuple]:
        sent = {entry.key: messages.Actions.FromString(entry.encoded_actions).actions for entry in reply.behaviors}
        if unknown := sent.keys() - self._announced:
            raise ValueError(f"The trainer sent actions for {sorted(unknown)}, which never had an agent.")
        actions = {}
        for key, step in steps.items():
            spec, waiting = game.behavior_specs[key].action_spec, len(step) - int(step.done.sum())
            if not sent.get(key):
                actions[key] = spec.empty_action(waiting)
            elif len(sent[key]) < waiting:
                raise ValueError(f"The trainer sent {len(sent[key])} actions for {waiting} agents of {key!r}.")
            else:
                actions[key] = decode_actions(sent[key][:waiting], spec, self._legacy)
        return actions


def _request() -> Any:
    return messages.Message(header={"status": messages.STATUS_OK})


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _game(name: str) -> Any:
    try:
        if name.startswith(_GYM_PREFIX):
            from envs.games.gym_task import gym_task

            return gym_task(name.removeprefix(_GYM_PREFIX))
        return pkgutil.resolve_name(name) if ":" in name else game_class(name)
    except (UnityEnvironmentException, ImportError, AttributeError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("playcoach-game", description="Serve a built-in game to a trainer.")
    parser.add_argument("game", type=_game, help=f"{', '.join(GAMES)}, gym:ID for a Gymnasium task, or MODULE:CLASS")
    parser.add_argument(
        "--mlagents-port", type=_positive, default=EDITOR_PORT, help="set by the trainer; if not, the Editor's"
    )
    parser.add_argument("--agents", type=_positive, help="agents in each training area")
    parser.add_argument("--frame-ms", type=_positive, help="sleep this long in each step, as a heavy game would")
    parser.add_argument("--step-ms", type=float, default=0, help="make each step take this long, its work included")
    parser.add_argument("--package-version", default=PACKAGE_VERSION, help="the Unity package to imitate")
    parser.add_argument("-logFile", "-logfile", dest="log_file")
    parser.add_argument("-nographics", "-batchmode", action="store_true", help="accepted, as by a build")
    add_editor_flags(parser)
    args = parser.parse_args(argv)
    handler = logging.StreamHandler(sys.stdout)
    if args.log_file not in (None, "-"):
        handler = logging.FileHandler(args.log_file, "w", encoding="utf-8")  # type: ignore[assignment]
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logging.getLogger("envs.unity").setLevel(logging.ERROR)  # These games have no engine to configure.
    try:
        player = Player(args.mlagents_port, args.package_version)
    except grpc.RpcError:
        sys.exit(f"No trainer is listening on port {args.mlagents_port}.")
    game = args.game
    agents = (args.agents or game.AGENTS) * player.num_areas
    logger.info("Playing %s with %d agents and seed %d.", game.KEY, agents, player.seed)
    playing = game(player.seed % 2**32, agents)
    channels = [getattr(playing, name) for name in ("parameters", "engine") if hasattr(playing, name)]
    edited = EditedGame(playing, args, player.seed % 2**32)
    player.serve(edited, channels, (args.frame_ms or 0) / 1000, args.step_ms / 1000)
    logger.info("Answered: %d decisions in %.3f s.", player.decisions, player.seconds)
