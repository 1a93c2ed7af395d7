"""Download a run from the Hugging Face Hub."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("repo", metavar="USER/NAME", nargs="?", help="The repository, or the address of its page")
    add("--repo-id", metavar="USER/NAME", help="The same, as mlagents-load-from-hf takes it")
    add("--local-dir", metavar="DIR", type=Path, default=Path("results"), help="The run goes to DIR/NAME (results)")
    add("--force", action="store_true", help="Move what has been changed here to run_logs/replaced")


def run(args: argparse.Namespace) -> int:
    if not (repo_id := args.repo or args.repo_id):
        args.usage_error("name the repository, as USER/NAME")
    from trainers.hub.transfer import pull

    folder = pull(repo_id, args.local_dir, args.force)
    logger.info('The run is in %s. To score it: learn eval "%s" --env=GAME', folder, folder)
    return 0
