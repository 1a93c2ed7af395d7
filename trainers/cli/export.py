"""Write a model for Unity.

No game is needed, unless --skill asks for a weaker model. Without --env, that waits for the Editor."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from trainers.cli.flags import import_named_modules
from trainers.cli.playing import add_episode_flags, add_playing_flags, models_and_game, rules_of, typed_parameters
from trainers.errors import CheckpointError, PlayCoachError
from trainers.settings.run import package_version
from trainers.system.files import require_unused, write_atomically

logger = logging.getLogger(__name__)


def _version(text: str) -> str:
    try:
        return package_version(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn export CHECKPOINT -o FILE.onnx [--skill SHARE --env PATH] [flags]"
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", type=Path, help="A run folder or a .pt file")
    add("-o", "--output", metavar="FILE.onnx", type=Path, required=True)
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--unity-package",
        metavar="VERSION",
        type=_version,
        help="The version of com.unity.ml-agents that will load the model, if not that of the game it was trained in",
    )
    target.add_argument("--legacy", action="store_true", help="Write the older format that the packages 1.x need")
    add("--force", action="store_true", help="Replace the file if it exists")
    add("--skill", metavar="SHARE", type=float, help="Make it weaker: 0 earns as random play does, and 1 as the model")
    add("--deterministic", action="store_true", help="With --skill: the agent has Deterministic Inference ticked")
    add_episode_flags(parser, 2000, "With --skill: the most episodes for one measurement")
    add_playing_flags(parser, "With --skill: an environment parameter")


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".onnx":
        args.usage_error("the name after -o must end in .onnx, or Unity will not import it")
    if args.skill is not None and not 0 <= args.skill <= 1:
        args.usage_error("--skill must be from 0 to 1, such as 0.5")
    if args.skill is None and (args.deterministic or args.parameter or hasattr(args, "env_settings.env_path")):
        args.usage_error("--env, --parameter and --deterministic are only for --skill")
    require_unused(args.output, args.force)
    if args.checkpoint.suffix.lower() == ".onnx":
        raise PlayCoachError(f"'{args.checkpoint}' is a model already.\nFix: give its .pt file, or the run's folder.")
    name, data = _whole(args) if args.skill in (None, 1) else _weaker(args)
    write_atomically(args.output, data)
    logger.info("Exported %s to %s.", name, args.output)
    return 0


def _whole(args: argparse.Namespace) -> tuple[str, bytes]:
    from trainers.evaluation.players import Model
    from trainers.export.model import checked_model, package_for

    import_named_modules(args)
    model = Model(args.checkpoint)
    policy = model.policy(name := _behavior(model.names, args))
    package = package_for(policy, args.legacy, args.unity_package)
    return name, checked_model(policy, package, warn=True, checkpoint=model.checkpoints[name])


def _weaker(args: argparse.Namespace) -> tuple[str, bytes]:
    from trainers.evaluation.session import open_session
    from trainers.evaluation.skill import calibrated_model
    from trainers.export.mistakes import Mistakes
    from trainers.export.model import checked_model, package_for

    (model,), options = models_and_game(args, [args.checkpoint], typed_parameters(args), args.deterministic)
    policy = model.policy(name := _behavior(model.names, args))
    package = package_for(policy, args.legacy, args.unity_package)

    def model_with(amount: float, warn: bool = False) -> bytes:
        return checked_model(policy, package, warn, model.checkpoints[name], Mistakes(amount, args.skill))

    model_with(0, warn=True)  # What cannot be exported is refused before any game is played.
    with open_session([model], options, rules_of(args, args.deterministic)) as session:
        return name, calibrated_model(session, session.scored[0], args.skill, model_with)


def _behavior(names: list[str], args: argparse.Namespace) -> str:
    if args.behavior is None and len(names) > 1:
        raise PlayCoachError(f"The run has the behaviors {names}.\nFix: choose one of them with --behavior.")
    if args.behavior not in (None, *names):
        raise CheckpointError(f"'{args.checkpoint}' has no behavior {args.behavior!r}.\nFix: give one of {names}.")
    return args.behavior or names[0]
