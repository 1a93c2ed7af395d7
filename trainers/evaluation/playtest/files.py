"""The files that a playtest writes beside its page: a table of all episodes, and the flagged ones as .demo files."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from envs.brain import team_of
from trainers.evaluation.playtest.episodes import Episode
from trainers.evaluation.playtest.flags import KINDS
from trainers.evaluation.playtest.run import Playtest
from trainers.evaluation.recording import demonstration
from trainers.system.files import remove, write_atomically

CSV_START = "episode,player,"
MOST_DEMOS = 200  # Of each kind.
_COLUMNS = ("return", "length", "ending", "behavior", "team", "opponent", "result", "last_reward", "group_return")
_MORE_COLUMNS = ("action_changes", "agent", "group", "game_seed", "flags", "demo")
_DEMO_NAME = re.compile(rf"({'|'.join(KINDS)})-\d+\.demo")


def write_demos(playtest: Playtest, folder: Path) -> dict[Episode, Path]:
    """They replace those of an earlier playtest, which the new page would not explain."""
    for path in folder.glob("*.demo"):
        if _DEMO_NAME.fullmatch(path.name):
            remove(path)
    demos: dict[Episode, Path] = {}
    counts: Counter[str] = Counter()
    for findings in playtest.behaviors.values():
        for kind, _, episode, _ in findings.flags:
            if episode not in demos and counts[kind] < MOST_DEMOS and (records := episode.records()):
                counts[kind] += 1
                demos[episode] = path = folder / f"{kind}-{counts[kind]}.demo"
                previous = np.vstack([0 * records.actions[:1], records.actions])
                write_atomically(
                    path, demonstration(path.stem, episode.key, findings.behavior, records.steps, previous)
                )
    return demos


def write_csv(playtest: Playtest, demos: dict[Episode, Path], path: Path) -> None:
    trials = [trial for findings in playtest.behaviors.values() for trial in findings.trials]
    kinds = defaultdict(list)
    for findings in playtest.behaviors.values():
        for flag in findings.flags:
            kinds[flag.episode].append(flag.kind)
    own = ("episode", "player", *_COLUMNS, *_MORE_COLUMNS)
    names = [f"parameter {name}" if name in own else name for name in playtest.parameters_at(trials[0].level)]
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow([*own[:2], *map(_as_text, names), *own[2:]])
    episodes = [(trial, episode) for trial in trials for episode in trial.episodes]
    for number, (trial, e) in enumerate(episodes, 1):
        table.writerow(
            [
                *(number, _as_text(trial.player), *playtest.parameters_at(trial.level).values()),
                *(f"{e.total:.7g}", e.length, e.ending, _as_text(trial.behavior), team_of(e.key)),
                *(
                    _as_text(trial.opponent),
                    trial.opponent and e.result,
                    f"{e.last_reward:.7g}",
                    f"{e.group_return:.7g}",
                ),
                *("" if e.action_changes is None else f"{e.action_changes:.3f}", e.agent, e.group or "", e.seed),
                *(" ".join(kinds[e]), _as_text(str(demos.get(e, "")))),
            ]
        )
    write_atomically(path, text.getvalue().encode("utf-8-sig", "replace"))  # Without the mark, Excel guesses.


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula. In much of Europe, a semicolon starts a cell too."""
    return re.sub(r"(^|(?<=[;\t\r\n]))(?=[\s\"]*[=+\-@])", "'", text)
