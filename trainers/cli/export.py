"""Write a model for Unity. No game is needed."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from trainers.cli.flags import add_import_flag, import_named_modules
from trainers.errors import PlayCoachError
from trainers.settings.run import package_version
from trainers.system.files import require_unused, write_atomically

logger = logging.getLogger(__name__)


def _version(text: str) -> str:
    try:
        return package_version(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", type=Path, help="A run folder or a .pt file")
    parser.add_argument("-o", "--output", metavar="FILE.onnx", type=Path, required=True)
    parser.add_argument("--behavior", metavar="NAME", help="The behavior to export, if the run has several")
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--unity-package",
        metavar="VERSION",
        type=_version,
        help="The version of com.unity.ml-agents that will load the model, if not that of the game it was trained in",
    )
    target.add_argument("--legacy", action="store_true", help="Write the older format that the packages 1.x need")
    parser.add_argument("--force", action="store_true", help="Replace the file if it exists")
    add_import_flag(parser)


def run(args: argparse.Namespace) -> int:
    if args.output.suffix.lower() != ".onnx":
        args.usage_error("the name after -o must end in .onnx, or Unity will not import it")
    require_unused(args.output, args.force)
    if args.checkpoint.suffix.lower() == ".onnx":
        raise PlayCoachError(f"'{args.checkpoint}' is a model already.\nFix: give its .pt file, or the run's folder.")
    from trainers.export.model import checked_model, package_for
    from trainers.policy import load_policies_from_checkpoint
    from trainers.policy.checkpoint import read_checkpoints

    import_named_modules(args)
    policies = load_policies_from_checkpoint(args.checkpoint, args.behavior)
    if len(policies) > 1:
        raise PlayCoachError(f"The run has the behaviors {list(policies)}.\nFix: choose one of them with --behavior.")
    ((name, policy),) = policies.items()
    package, state = package_for(policy, args.legacy, args.unity_package), read_checkpoints(args.checkpoint)[name]
    write_atomically(args.output, checked_model(policy, package, warn=True, checkpoint=state))
    logger.info("Exported %s to %s.", name, args.output)
    return 0
