"""Upload a run to the Hugging Face Hub, with a model card."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="RUN", type=Path, nargs="?", help="A run's folder, or its id in ./results")
    add("--repo-id", metavar="USER/NAME", required=True, help="The repository, which is made if it does not exist")
    add("--commit-message", metavar="TEXT", default="Push to Hub", help="(Push to Hub)")
    add("--public", action="store_true", help="Let anyone see the run")
    add("--private", action="store_false", dest="public", default=False, help="Let only you see it (the default)")
    add("--local-dir", metavar="DIR", type=Path, help="The run's folder, as mlagents-push-to-hf takes it")
    add("--run-id", metavar="ID", type=Path, help="The run's id, if its folder is not given")
    add("--configfile-name", metavar="FILE", default="configuration.yaml", help="The settings in the run's folder")


def run(args: argparse.Namespace) -> int:
    from trainers.hub.transfer import push

    url = push(_run_folder(args), args.repo_id, args.commit_message, args.configfile_name, args.public)
    logger.info("The run is on the Hub: %s", url)
    return 0


def _run_folder(args: argparse.Namespace) -> Path:
    """The first place that holds a run. Without one, the place that was named, for the error."""
    if args.folder:
        places = [args.folder, "results" / args.folder]
    else:
        base = args.local_dir or Path()
        places = [base, base / args.run_id, base / "results" / args.run_id] if args.run_id else [base]
    return next((place for place in places if (place / args.configfile_name).is_file()), places[0])
