"""Summary lines, and on a terminal a live bar for each behavior."""

from __future__ import annotations

import logging
import os
import sys
import textwrap
import time
from collections.abc import Mapping
from typing import Any

import yaml
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn

from trainers.cli.console import one_line
from trainers.results.stats import (
    ELO,
    GROUP_REWARD,
    HELD_OUT_LOSS,
    IS_TRAINING,
    MATCHES,
    REWARD,
    TRAINING_LOSS,
    StatsSummary,
    StatsWriter,
    is_evaluation,
)

logger = logging.getLogger(__name__)

_MOST_GAME_STATS = 12


def console_writer() -> StatsWriter:
    # A notebook runs `!learn` on a terminal of its own, but cannot move that terminal's cursor.
    if "JPY_PARENT_PID" in os.environ or "COLAB_RELEASE_TAG" in os.environ:
        return SummaryLines()
    return ProgressBars() if sys.stdout.isatty() else SummaryLines()


class SummaryLines(StatsWriter):
    """In mlagents-learn's format, which users' scripts parse."""

    def __init__(self) -> None:
        self._started = time.monotonic()

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        listed = yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True, default_flow_style=None)
        listed = textwrap.indent(listed.rstrip(), "    ")
        logger.info("Hyperparameters for behavior name %s:\n%s", one_line(category), listed)

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        if is_evaluation(values):  # It has a line of its own.
            return
        parts = [one_line(category), f"Step: {step}", f"Time Elapsed: {time.monotonic() - self._started:.3f} s"]
        if REWARD in values:
            group = values.get(GROUP_REWARD)
            parts.append(f"Mean Reward: {values[REWARD].mean:.3f}")
            parts.append(
                f"Mean Group Reward: {group.mean:.3f}" if group else f"Std of Reward: {values[REWARD].std:.3f}"
            )
        elif TRAINING_LOSS in values:
            losses = [tag for tag in (TRAINING_LOSS, HELD_OUT_LOSS) if tag in values]
            parts += [f"{tag.partition('/')[2]}: {values[tag].mean:.4f}" for tag in losses]
        else:
            parts.append("No episode was completed since last summary")
        parts.append("Training" if values[IS_TRAINING].mean else "Not Training")
        if ELO in values:
            parts.append(f"ELO: {values[ELO].mean:.3f}")
        logger.info("%s.", ". ".join(parts))
        if MATCHES[0] in values:
            shares = [100 * values[tag].mean for tag in MATCHES]
            logger.info("    Of %d matches: %.0f%% wins, %.0f%% draws, %.0f%% losses.", values[MATCHES[0]].num, *shares)
        own = [f"{one_line(tag)}: {each.aggregated_value:.4g}" for tag, each in values.items() if each.from_game]
        if own:
            more = f", and {len(own) - _MOST_GAME_STATS} more" if len(own) > _MOST_GAME_STATS else ""
            logger.info("    From the game: %s%s.", ", ".join(sorted(own)[:_MOST_GAME_STATS]), more)


class ProgressBars(SummaryLines):
    def __init__(self) -> None:
        super().__init__()
        self._bars: dict[str, TaskID] = {}
        self._display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=None),
            TextColumn("{task.fields[figures]}", markup=False),
            TimeRemainingColumn(),
            console=Console(markup=False, emoji=False, highlight=False, soft_wrap=True),
            refresh_per_second=2,
        )

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        super().on_start(category, settings, step, last_step)
        self._bars[category] = self._display.add_task(one_line(category), total=last_step, completed=step, figures="")
        self._display.start()

    def on_progress(self, category: str, step: int, reward: float | None) -> None:
        bar = self._bars[category]
        task = self._display.tasks[bar]
        figures = [f"{step:,} steps", *([] if reward is None else [f"reward {reward:.3f}"])]
        figures += [f"{task.speed:,.0f} steps/s"] if task.speed else []
        self._display.update(bar, completed=step, figures="  ".join(figures))

    def close(self) -> None:
        self._display.stop()
