"""Time to a good agent: `auto` on games as slow as real ones, beside the curves of baselines.json.

    python benchmarks/good_agent.py [--tasks Hopper ball] [--seeds 1 2 3]

It needs the `benchmarks` extra, and two free cores: one learns, and one plays. Runs are added to build/good_agent.json,
and the table and the picture cover all that is there. The exit code is 1 if a target is missed.
"""

from __future__ import annotations

import argparse
import math
import statistics
import sys
from pathlib import Path
from typing import Any, NamedTuple

import baselines
from harness import OURS, PEER, ROOT, rate_without_learning, score, script, spread, training, verdict
from matplotlib.figure import Figure
from tasks import TASKS, Curve, Task, typical_game

from envs.games import game_class

_PACE_SHARE, _TUNED_SHARE, _TIMES_SOONER = 0.85, 0.95, 10
_PICTURED = ("HalfCheetah", "Hopper", "LunarLander", "CartPole")
_BASELINES = ("ppo", "sac")
_COLOURS = {"ppo": "#d95f02", "sac": "#7570b3", "auto": "#1b6ca8"}


class Baseline(NamedTuple):
    """A curve by steps, with the times that it would take mlagents-learn on the typical game."""

    curve: Curve
    final: float
    label: str


def measure(task: Task, seed: int, port: int) -> dict[str, Any]:
    """A built-in game gets its own file, of which auto keeps what describes the task."""
    own = next(iter(task.file.get("behaviors", {"": {}}).values()))
    settings = own | {"trainer_type": "auto", "max_steps": task.steps, "summary_freq": task.steps // 100}
    arguments, before = typical_game(task)
    with training(script(OURS), task.game, settings, seed, port, arguments, top_level=task.file) as run:
        without = (before + rate_without_learning(task.game, arguments)) / 2  # The machine's speed drifts.
        measured = {"pace": run.rate, "pace_without_learning": without, "curve": Curve.of(run)}
        # Under self-play the mean return is always 0, so the model meets a scripted rival.
        return measured | {"score": score(run.model, task.game)} if "self_play" in own else measured


def entries(name: str, kind: str) -> list[dict[str, Any]]:
    return [entry for entry in baselines.read(baselines.FILE) if (entry["task"], entry["kind"]) == (name, kind)]


def baseline(name: str, kind: str) -> Baseline | None:
    """The seed with the median final return. Its pace is that of the task with the nearest number of agents."""
    paces = [
        (entry["agents"], entry["pace"])
        for entry in baselines.read(baselines.FILE)
        if (entry["kind"], entry["trainer"]) == (f"{kind} pace", PEER)
    ]
    found = entries(name, kind)
    found = [entry for entry in found if entry["trainer"] == PEER] or found
    if not (found and paces):
        return None
    entry = sorted(found, key=lambda each: Curve(*each["curve"]).final(each["steps"]))[len(found) // 2]
    curve = Curve(*entry["curve"])
    nearest, _ = min(paces, key=lambda each: abs(math.log(each[0] / TASKS[name].agents)))
    pace = statistics.median(rate for agents, rate in paces if agents == nearest)
    timed = curve._replace(seconds=[step / pace for step in curve.steps])
    return Baseline(timed, curve.final(entry["steps"]), f"{kind} of {entry['trainer']}, {entry['steps']:,} steps")


def seconds_to(curve: Curve, wanted: float) -> float:
    index = curve.reaches(wanted)
    return math.inf if index is None else curve.seconds[index]


def report(name: str, runs: list[dict[str, Any]]) -> tuple[bool, dict[str, float]]:
    """(whether its own targets are met, how many times sooner it has the return of PPO, and of SAC if that is more)."""
    task, curves = TASKS[name], [Curve(*run["curve"]) for run in runs]
    finals = [run.get("score", curve.final(task.steps)) for run, curve in zip(runs, curves, strict=True)]
    target, digits = task.target, 0 if max(map(abs, finals)) > 150 else 3
    if tuned := entries(name, "tuned"):
        scores = [entry.get("score", Curve(*entry["curve"]).final(task.steps)) for entry in tuned]
        target = _TUNED_SHARE * statistics.median(scores)
    elif task.file:  # No tuned file can earn more than this.
        target = _TUNED_SHARE * game_class(task.game).BEST_RETURN
    shares = [run["pace"] / run["pace_without_learning"] for run in runs]
    learned, kept_pace = target is None or statistics.median(finals) >= target, statistics.median(shares) >= _PACE_SHARE
    goal = "no target" if target is None else f"target {target:,.{digits}f}: {verdict(learned)}"
    print(f"{name}, {len(runs)} seeds: return {spread(finals, digits)}, {goal}")
    pace = spread([run["pace"] for run in runs], 0)
    print(f"    {pace} steps/s, {spread(shares, 2)} of no learning: {verdict(kept_pace)}")
    waits = [1000 * task.deciding * (1 / run["pace"] - 1 / run["pace_without_learning"]) for run in runs]
    print(f"    the game waits {spread(waits, 2)} ms more in each frame")
    others = {kind: found for kind in _BASELINES if (found := baseline(name, kind))}
    ratios = {}
    for kind, other in others.items():
        theirs, ours = seconds_to(other.curve, other.final), [seconds_to(curve, other.final) for curve in curves]
        ratio = theirs / statistics.median(ours)
        if other.final >= others.get("ppo", other).final:
            ratios[kind] = ratio
        print(
            f"    {other.label}: {other.final:,.{digits}f} after {theirs:,.0f} s; auto after {spread(ours, 0)} s, "
            f"{ratio:.1f} times sooner"
        )
    return learned and kept_pace, ratios


def is_soon_enough(kind: str, ratios: list[float]) -> bool:
    if not ratios:
        return False
    is_met = statistics.median(ratios) >= _TIMES_SOONER and min(ratios) >= 1
    print(
        f"{len(ratios)} tasks: {spread(ratios, 1)} times sooner than {kind}, target {_TIMES_SOONER}: {verdict(is_met)}"
    )
    return is_met


def draw(runs: dict[str, list[dict[str, Any]]], path: Path) -> None:
    figure = Figure(figsize=(3 * len(_PICTURED), 3), layout="constrained")
    panels: Any = figure.subplots(1, len(_PICTURED))
    for axes, name in zip(panels, _PICTURED, strict=True):
        lines = [("auto", "learn --auto", Curve(*run["curve"])) for run in runs.get(name, [])]
        lines += [(k, f"ML-Agents' {k.upper()} defaults", b.curve) for k in _BASELINES if (b := baseline(name, k))]
        for kind, label, curve in lines:
            axes.plot(
                [each / 60 for each in curve.seconds], curve.smoothed(), color=_COLOURS[kind], label=label, lw=1.2
            )
        axes.set(title=name, xlabel="minutes", ylabel="return in training")
        axes.spines[["top", "right"]].set_visible(False)
    handles, labels = panels[0].get_legend_handles_labels()
    once = dict(zip(labels, handles, strict=True))
    figure.legend(once.values(), once, loc="outside upper center", ncols=len(once), frameon=False)
    figure.savefig(path, dpi=100)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tasks", nargs="*", choices=TASKS, default=list(TASKS), help="with none, it only reports")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--runs", type=Path, default=ROOT / "build/good_agent.json")
    parser.add_argument("--picture", type=Path, help="where to draw the curves")
    parser.add_argument("--base-port", type=int, default=5305)
    args = parser.parse_args()
    for seed in args.seeds:
        for name in args.tasks:
            baselines.add(args.runs, {"task": name, "seed": seed}, measure(TASKS[name], seed, args.base_port))
    stored = baselines.read(args.runs)
    runs = {name: own for name in TASKS if (own := [run for run in stored if run["task"] == name])}
    results = [report(name, own) for name, own in runs.items()]
    are_soon = [is_soon_enough(kind, [each[kind] for _, each in results if kind in each]) for kind in _BASELINES]
    if args.picture:
        draw(runs, args.picture)
    return 0 if all(are_soon) and all(met for met, _ in results) else 1


if __name__ == "__main__":
    sys.exit(main())
