"""Write one self-contained HTML page about runs."""

from __future__ import annotations

import argparse
import logging
from pathlib import Path

from trainers.errors import PlayCoachError
from trainers.system.files import write_atomically

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="A run's folder or id, or a folder of runs")
    parser.add_argument(
        "-o", "--output", metavar="FILE.html", type=Path, default=Path("report.html"), help="(report.html)"
    )
    parser.add_argument(
        "--results-dir", metavar="DIR", type=Path, default=Path("results"), help="Where ids are looked up"
    )
    parser.add_argument("--force", action="store_true", help="Replace the file even if it is not an earlier report")


def run(args: argparse.Namespace) -> int:
    if args.output.exists() and not (args.force or _is_a_report(args.output)):
        raise PlayCoachError(
            f"'{args.output}' exists, and is no report.\nFix: choose another name with -o, or add --force."
        )
    from trainers.report.page import page
    from trainers.report.runs import read_runs

    runs = read_runs([_run_folder(typed, args.results_dir) for typed in args.runs])
    write_atomically(args.output, page(runs).encode("utf-8", "replace"))
    logger.info("Wrote %s, about %d run%s.", args.output, len(runs), "s" if len(runs) > 1 else "")
    return 0


def _run_folder(typed: Path, results: Path) -> Path:
    """A run may be given by its id."""
    return results / typed if (results / typed).exists() and not typed.exists() else typed


def _is_a_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(1000)
    except OSError:
        return False
    return not start or b"<title>PlayCoach report" in start
