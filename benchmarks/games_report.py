"""The table, the headline and the picture of the benchmark of games, from its results."""

from __future__ import annotations

import json
import math
import statistics
from pathlib import Path
from typing import Any, NamedTuple

import baselines
import game_baselines
from harness import OURS, PEER, spread, verdict
from suite import ENTRIES, SET_ASIDE
from tasks import STEPS_A_SECOND, Curve

_MEAN, _LOWEST, _GAP, _TIMES_SOONER = 0.85, 0.6, 0.1, 20
_LEARNED = 0.1  # A baseline below this score has learned nothing.
_NEARLY = 0.95  # A curve has reached a score when it has this share of it.

Result = dict[str, Any]


class Row(NamedTuple):
    name: str
    runs: list[Result]
    longest_runs: list[Result]  # They get further, where the baseline ends higher than `runs`.
    baseline: Result | None

    @property
    def score(self) -> float:
        """At most 1, so that beating one scripted player makes up for no other game."""
        return statistics.fmean(min(run["score"], 1) for run in self.runs)


def rows_of(path: Path, updates_per_step: float | None, steps: int) -> list[Row]:
    """Of the runs with one game, length and seed, the last one counts."""
    results = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    last = {(r["game"], r["steps"], r["seed"]): r for r in results if r["updates_per_step"] == updates_per_step}
    rows, stand_ins = [], baselines_of(OURS)
    for name in ENTRIES:
        own = [run for run in last.values() if run["game"] == name]
        if runs := [run for run in own if run["steps"] == steps]:
            most = max(run["steps"] for run in own)
            rows.append(Row(name, runs, [run for run in own if run["steps"] == most], stand_ins.get(name)))
    return rows


def baselines_of(trainer: str) -> dict[str, Result]:
    return {entry["game"]: entry for entry in baselines.read(game_baselines.FILE) if entry["trainer"] == trainer}


def peer_pace() -> float:
    """The steps a second of mlagents-learn on the typical game, with its default network."""
    entries = baselines.read(baselines.FILE)
    return statistics.median(
        e["pace"] for e in entries if (e["kind"], e["trainer"], e["agents"]) == ("ppo pace", PEER, 10)
    )


def first_summary_with(score: float, result: Result) -> int | None:
    entry, curve = ENTRIES[result["game"]], Curve(*result["curve"])
    # Two teams' return in training says nothing of their skill.
    return None if hasattr(entry.game, "KEYS") else curve.reaches(entry.zero + score * (entry.one - entry.zero))


def seconds_to(score: float, run: Result, by_curve: bool = True) -> float:
    """From auto's launch, if the shipped model has that score. An unpaced run gets the typical pace."""
    if run["score"] < score:
        return math.inf
    curve, index = Curve(*run["curve"]), first_summary_with(score, run) if by_curve else None
    step, seconds = (run["steps"], run["seconds"]) if index is None else (curve.steps[index], curve.seconds[index])
    return float(step / STEPS_A_SECOND if run["updates_per_step"] else seconds)


def times_sooner(row: Row) -> tuple[float, float] | None:
    """Auto's time to the baseline's final score, against (the baseline's whole run, its own time to that score)."""
    if row.baseline is None or row.baseline["score"] < _LEARNED:
        return None
    wanted = _NEARLY * row.baseline["score"]
    ours = statistics.median(seconds_to(wanted, run) for run in row.runs)
    if ours == math.inf:  # A longer run counts whole, as the shorter ones show that its curve would flatter it.
        ours = statistics.median(seconds_to(wanted, run, by_curve=False) for run in row.longest_runs)
    index, ends = first_summary_with(wanted, row.baseline), [0, *Curve(*row.baseline["curve"]).steps]
    whole = game_baselines.steps_counted(row.baseline)
    first = whole if index is None else statistics.fmean(ends[index : index + 2])  # Its summaries are far apart.
    return whole / peer_pace() / ours, first / peer_pace() / ours


def print_agreement() -> None:
    """The score in training of mlagents-learn and of its stand-in, at each summary that both have."""
    for name, original in baselines_of(PEER).items():
        scaled, curves = ENTRIES[name].scaled, [Curve(*each["curve"]) for each in (original, baselines_of(OURS)[name])]
        pairs = zip(curves[0].steps, *(curve.returns for curve in curves), strict=False)
        cells = [f"{step // 1000}k {scaled(theirs):.2f} / {scaled(ours):.2f}" for step, theirs, ours in pairs]
        print(f"{name}, {PEER} / {OURS}: {', '.join(cells)}")


def report(path: Path, updates_per_step: float | None, steps: int, picture: Path | None) -> bool:
    """Gives whether every target is met, on every game."""
    rows = rows_of(path, updates_per_step, steps)
    if not rows:
        print(f"{path} has no runs of auto with {steps:,} steps and this --updates-per-step.")
        return False
    _print_table(rows)
    print_agreement()
    if picture:
        draw(rows, steps, picture)
    mean, lowest = statistics.fmean(row.score for row in rows), min(rows, key=lambda row: row.score)
    checks = {
        f"{len(rows)} of {len(ENTRIES)} games were run": len(rows) == len(ENTRIES),
        f"{sum(bool(row.baseline) for row in rows)} of them have a baseline": all(row.baseline for row in rows),
        f"Mean score after {steps:,} steps {mean:.2f}, target {_MEAN}": mean >= _MEAN,
        f"Lowest score {lowest.score:.2f} ({lowest.name}), target {_LOWEST}": lowest.score >= _LOWEST,
    }
    tuned, unseen = ([row.score for row in rows if (row.name in SET_ASIDE) == aside] for aside in (False, True))
    if tuned and unseen:
        gap = statistics.fmean(unseen) - statistics.fmean(tuned)
        checks[f"Games set aside against the others {gap:+.2f}, target within {_GAP}"] = abs(gap) <= _GAP
    if ratios := [ratio for row in rows if (ratio := times_sooner(row))]:
        whole, first = zip(*ratios, strict=True)
        text = f"Times sooner than the baseline's whole run, in {len(ratios)} games, {spread(whole, 1)}"
        checks[f"{text}, target {_TIMES_SOONER}"] = statistics.median(whole) >= _TIMES_SOONER
        checks[f"Times sooner than it first got there {spread(first, 1)}, target none under 1"] = min(first) >= 1
    else:
        checks["No baseline has learned anything, or none was run"] = False
    for text, is_met in checks.items():
        print(f"{text}: {verdict(is_met)}")
    print(f"\n{headline(rows, steps)}")
    return all(checks.values())


def headline(rows: list[Row], steps: int) -> str:
    text = (
        f"On {len(rows)} games, {steps:,} steps with no settings take an agent "
        f"{statistics.fmean(row.score for row in rows):.0%} of the way from random play to a good player."
    )
    if compared := [row.baseline for row in rows if row.baseline]:
        mean = statistics.fmean(min(each["score"], 1) for each in compared)
        text += (
            f" PPO with the settings of ML-Agents' examples gets {mean:.0%}"
            f" of the way in up to {game_baselines.STEPS:,} steps, on {len(compared)} of them."
        )
    return text


def _print_table(rows: list[Row]) -> None:
    print(
        "| Game | Seeds | Auto | Baseline | Times sooner than its whole run | Than it first got there |\n|" + "---|" * 6
    )
    for row in rows:
        ratios = [f"{ratio:.1f}" for ratio in times_sooner(row) or ()] or ["", ""]
        baseline = f"{row.baseline['score']:.2f}" if row.baseline else ""
        name = f"{row.name} (set aside)" if row.name in SET_ASIDE else row.name
        cells = [name, str(len(row.runs)), spread([run["score"] for run in row.runs], 2), baseline, *ratios]
        print(f"| {' | '.join(cells)} |")
    print()


def draw(rows: list[Row], steps: int, path: Path) -> None:
    from matplotlib.figure import Figure

    rows = sorted(rows, key=lambda row: -row.score)
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    axes = figure.subplots()
    means = [statistics.fmean(run["score"] for run in row.runs) for row in rows]
    shift = 0.2 if any(row.baseline for row in rows) else 0
    places = [x - shift for x in range(len(rows))]
    axes.bar(places, means, 0.7 - 1.5 * shift, color="#1b6ca8", label=f"learn --auto, {steps:,} steps")
    for x, row in zip(places, rows, strict=True):
        axes.plot([x] * len(row.runs), [run["score"] for run in row.runs], "k.", markersize=3)
    if others := {x + 0.2: row.baseline for x, row in enumerate(rows) if row.baseline}:
        label = f"PPO with ML-Agents' example settings, up to {game_baselines.STEPS:,} steps"
        axes.bar(list(others), [b["score"] for b in others.values()], 0.4, color="#d95f02", label=label)
        for x in (x + 0.2 for x, row in enumerate(rows) if not row.baseline):
            axes.text(x, 0.04, "not run", color="#d95f02", rotation=90, ha="center", fontsize=8)
    axes.axhline(1, color="grey", linewidth=0.6)
    axes.set_xticks(range(len(rows)), [row.name for row in rows], rotation=35, ha="right")
    axes.set_yticks([0, 0.5, 1], ["random play", "0.5", "good player"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=100)
