"""Score models, and rank them.

In a game of two teams they play against each other."""

from __future__ import annotations

import argparse
import contextlib
import json
from collections.abc import Iterator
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

if TYPE_CHECKING:
    from trainers.evaluation.tournament import Ranking


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "learn eval MODEL... --env PATH [--episodes N] [flags]"
    add_scoring_flags(parser, "Episodes of each behavior")
    add_playing_flags(parser)


def run(args: argparse.Namespace) -> int:
    with output_to_stderr() if args.json else contextlib.nullcontext():
        models, options = models_and_game(args, args.models, typed_parameters(args), args.deterministic)
        from trainers.evaluation.tournament import evaluate

        ranking = evaluate(models, options, rules_of(args, args.deterministic))
    if args.json:
        data = {label: {name: result.to_data() for name, result in own.items()} for label, own in ranking.items()}
        print(json.dumps(data if len(data) > 1 else next(iter(data.values())), indent=2))
    else:
        print(*map(one_line, _lines(ranking)), sep="\n")
    if args.require is not None:
        scores = {f"{name} of {label}": each.score for label, own in ranking.items() for name, each in own.items()}
        fail_on(below(scores, args.require))
    return 0


def _lines(ranking: Ranking) -> Iterator[str]:
    first = next(iter(ranking.values()))
    for place, (label, results) in enumerate(ranking.items(), 1):
        is_close = place > 1 and all(result.score.high >= first[name].score.low for name, result in results.items())
        remark = " (its interval overlaps that of the first)" if is_close else ""
        yield f"{place}. {label}{remark}" if len(ranking) > 1 else label
        for name, (score, against, _) in results.items():
            yield f"    {name}: {score}, mean length {score.mean_length:.1f}"
            yield from (f"        against {rival}: {own}" for rival, own in against.items() if len(against) > 1)
        for tag, value in next(iter(results.values())).game_stats.items():
            yield f"    the game's {tag}: {value:.4g}"
