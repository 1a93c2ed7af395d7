"""Find out how a model plays before players do.

It is compared with random and idle play, on each level and at normal speed, and episodes that point to a bug in the
game are kept. Further models are compared with the first, or play against it. Without --env, it waits for the Editor.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from trainers.cli.console import one_line, output_to_stderr
from trainers.cli.playing import (
    add_playing_flags,
    add_scoring_flags,
    below,
    fail_on,
    models_and_game,
    rules_of,
    typed_parameters,
)
from trainers.evaluation.playtest.levels import MOST_LEVELS, at_level, levels_of
from trainers.system.files import require_ours

if TYPE_CHECKING:
    from trainers.evaluation.playtest.episodes import Episode
    from trainers.evaluation.playtest.run import Playtest

logger = logging.getLogger(__name__)

_MOST_LEVELS_NAMED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn playtest MODEL... [--env PATH] [--parameter NAME=1,2,3] [flags]"
    add_scoring_flags(parser, "Episodes of each player on each level")
    add = parser.add_argument
    add("-o", "--output", metavar="FILE.html", type=Path, default=Path("playtest.html"), help="(playtest.html)")
    add("--csv", metavar="FILE", type=Path, help="Write a row for each episode")
    add("--against", metavar="EARLIER.json", type=Path, help="Fail if it does worse than in this output of --json")
    add("--normal-speed-episodes", metavar="N", type=int, help="Episodes at time scale 1; 0 for none (5 to 50)")
    add("--force", action="store_true", help="Replace files even if they are not an earlier playtest's")
    levels = f"An environment parameter, or its levels: 1,2,3 or 1..5 or 0..1:0.25. At most {MOST_LEVELS} combinations"
    add_playing_flags(parser, levels)


def run(args: argparse.Namespace) -> int:
    if (args.normal_speed_episodes or 0) < 0:
        args.usage_error("--normal-speed-episodes must be 0 or more")
    if args.csv and args.csv.resolve() == args.output.resolve():
        args.usage_error("--csv and -o name the same file")
    levels = levels_of(typed_parameters(args))
    from trainers.evaluation.playtest.files import CSV_START
    from trainers.evaluation.playtest.run import playtest
    from trainers.evaluation.playtest.summary import Summary, regressions, to_data
    from trainers.report.playtest import TITLE

    require_ours(args.output, f"<title>{TITLE}", args.force)
    if args.csv:
        require_ours(args.csv, CSV_START, args.force)
    earlier = args.against and Summary.read(args.against)
    with (
        output_to_stderr() if args.json else contextlib.nullcontext(),
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
    ):
        models, options = models_and_game(args, args.models, levels[0], args.deterministic)
        rules = rules_of(args, args.deterministic)
        with _progress() as progress:
            result = playtest(models, options, rules, levels, Path(folder), args.normal_speed_episodes, progress)
        demos = _write_files(result, args.output, args.csv)
        print(*map(one_line, _lines(result, demos)), sep="\n")
        logger.info("Wrote %s.", " and ".join(map(str, filter(None, [args.output, args.csv]))))
    data = to_data(result, demos)
    if args.json:
        print(json.dumps(data, indent=2))
    if result.stopped_by:
        raise result.stopped_by
    misses = regressions(Summary.model_validate(data), earlier) if earlier else []
    if args.require is not None:
        scores = {
            name + at_level(each.level): each.own.score
            for name, findings in result.behaviors.items()
            for each in findings.levels
        }
        misses += below(scores, args.require)
    fail_on(misses)
    if earlier:
        print(one_line(f"It does no worse than in {args.against}."), file=sys.stderr if args.json else sys.stdout)
    return 0


@contextlib.contextmanager
def _progress() -> Iterator[Callable[[int, int, str], None]]:
    """A bar on a terminal, and otherwise a line for each match."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    def log(done: int, total: int, doing: str) -> None:
        if doing:
            logger.info("Playing %s (%d of %d).", doing, done + 1, total)

    if not sys.stdout.isatty():
        yield log
        return
    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    with Progress(*columns, console=console, refresh_per_second=2, transient=True) as bar:
        task = bar.add_task("starting the game", total=None)
        yield lambda done, total, doing: bar.update(task, completed=done, total=total, description=one_line(doing))


def _write_files(result: Playtest, page: Path, table: Path | None) -> dict[Episode, Path]:
    from trainers.evaluation.playtest.files import write_csv, write_demos
    from trainers.report.playtest import playtest_page
    from trainers.system.files import write_atomically

    demos = write_demos(result, page.with_name(f"{page.stem}-episodes"))
    write_atomically(page, playtest_page(result, demos).encode("utf-8", "replace"))
    if table:
        write_csv(result, demos, table)
    return demos


def _lines(result: Playtest, demos: Mapping[Episode, Path]) -> Iterator[str]:
    from trainers.evaluation.playtest.flags import KINDS, by_kind

    if result.stopped_by:
        yield "The playtest was stopped early. This is about the levels that were finished."
    for findings in result.behaviors.values():
        yield findings.standing.sentence
        failures = findings.failures
        yield from (f"    {each.sentence}" for each in failures[:_MOST_LEVELS_NAMED])
        if len(failures) > _MOST_LEVELS_NAMED:
            yield f"    The page names {len(failures) - _MOST_LEVELS_NAMED} more such levels."
        for kind, (first, *rest) in by_kind(findings.flags).items():
            count = f"{len(rest) + 1} episodes" if rest else "1 episode"
            kept = f" See {demos[first.episode]}." if first.episode in demos else ""
            yield f"    Flagged, in {count}: {KINDS[kind].title}."
            yield f"        With {result.how_to_repeat(first.trial)}, {first.reason}.{kept}"
            yield f"        Fix: {KINDS[kind].remedy}."
        if not (findings.flags or result.non_finite):
            yield "    No episode points to a bug in the game."
        if findings.normal_speed:
            yield f"    {findings.normal_speed.sentence}"
        yield from (f"    {note}" for note in findings.notes)
    yield from result.non_finite.splitlines()
