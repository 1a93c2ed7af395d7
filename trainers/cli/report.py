"""`learn report RUN...`"""

from __future__ import annotations

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

from trainers.errors import PlayCoachError
from trainers.files import write_atomically

logger = logging.getLogger(__name__)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("learn report", description="Write one self-contained HTML page about runs.")
    parser.add_argument("runs", metavar="RUN", type=Path, nargs="+", help="a run's folder or id, or a folder of runs")
    parser.add_argument(
        "-o", "--output", metavar="FILE.html", type=Path, default=Path("report.html"), help="(report.html)"
    )
    parser.add_argument(
        "--results-dir", metavar="DIR", type=Path, default=Path("results"), help="where ids are looked up"
    )
    parser.add_argument("--force", action="store_true", help="replace the file even if it is not an earlier report")
    return parser


def report_command(arguments: Sequence[str]) -> int:
    args = _parser().parse_args(arguments)
    if args.output.exists() and not (args.force or _is_a_report(args.output)):
        raise PlayCoachError(
            f"'{args.output}' exists, and is no report.\nFix: choose another name with -o, or add --force."
        )
    from trainers.report.page import page
    from trainers.report.runs import read_runs

    by_id = [args.results_dir / path for path in args.runs]
    runs = read_runs(
        [run if run.exists() and not path.exists() else path for path, run in zip(args.runs, by_id, strict=True)]
    )
    write_atomically(args.output, page(runs).encode("utf-8", "replace"))
    logger.info("Wrote %s, about %d run%s.", args.output, len(runs), "s" * (len(runs) > 1))
    return 0


def _is_a_report(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(1000)
    except OSError:
        return False
    return not start or b"<title>PlayCoach report" in start
