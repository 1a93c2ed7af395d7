"""How a run stands to those before it: which is last time, whose weights it has, and whether the game is the same."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from trainers.report import measures
from trainers.report.changes import changed_settings
from trainers.report.runs import Run
from trainers.report.settings import INITIALIZE_FROM
from trainers.report.trend import LEVELLED_OFF, NOT_SO_FAR, at_end, at_start, is_enough, trend
from trainers.results.diagnostics.reward_changes import Kinship, reward_change, rewards_only_in, vary

_BRIEF_SECONDS, _BRIEF_STEPS = 10, 5000
_JUMP = 0.3  # Of the range of a run's returns.


def earlier_runs(run: Run, runs: Sequence[Run], behavior: str) -> list[Run]:
    """Those with this behavior, the latest first. Plays that were started by accident come after all others."""
    found = [other for other in reversed(runs[: runs.index(run)]) if behavior in other.curves]
    return sorted(found, key=lambda other: _was_cut_short(other, found, behavior))


def _was_cut_short(run: Run, others: Sequence[Run], behavior: str) -> bool:
    steps, minutes = run.extent(behavior)
    is_brief = steps < _BRIEF_STEPS or 60 * minutes < _BRIEF_SECONDS
    return is_brief and any(other.extent(behavior)[0] > 3 * steps for other in others if behavior in other.curves)


def lineage(run: Run, runs: Sequence[Run], behavior: str) -> list[Run]:
    """The run, the one whose weights it started from, and so on, as far as they are among `runs`."""
    found = [run]
    for other in reversed(runs[: runs.index(run)]):
        source = found[-1].settings.get(INITIALIZE_FROM, "").replace("\\", "/").rstrip("/")
        if behavior in other.curves and source.rpartition("/")[2] == other.name.rpartition("/")[2]:
            found.append(other)
    return found


def have_same_start(run: Run, other: Run) -> bool:
    return run.settings.get(INITIALIZE_FROM) == other.settings.get(INITIALIZE_FROM)


def changed_rewards(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> str:
    """Says how the rewards have surely changed, or gives ''."""
    for before, after, kinship in _links(run, earlier, runs, behavior):
        if change := reward_change(before.recorded(behavior).rewards, after.recorded(behavior).rewards, kinship):
            return change
    return reward_change(earlier.recorded(behavior).rewards, run.recorded(behavior).rewards, "unrelated")


def doubtful_rewards(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> str:
    """Says why the rewards may have changed, or gives ''."""
    old, new = earlier.recorded(behavior), run.recorded(behavior)
    if not (old.teams and new.teams):  # Their journals are older than the record of rewards.
        return ""
    if vary(old.rewards) and any(kinship == "unrelated" for _, _, kinship in _links(run, earlier, runs, behavior)):
        return "the two started from different weights, so a change of the rewards would not show"
    for each, own, other in ((run, new, old), (earlier, old, new)):
        for reward in rewards_only_in(own.rewards, other.rewards, since=0.8 * own.step):
            return f"the rewards may have changed: only {each.name} gets {reward}"
    return ""


def other_game(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> str:
    """Says how the task differs, or gives ''. Call it only if the rewards are the same."""
    for before, after, kinship in _links(run, earlier, runs, behavior):
        old, new = measures.returns(before, behavior), measures.returns(after, behavior)
        if kinship != "continued" or not (old and new and is_enough(old.curve) and is_enough(new.curve)):
            continue
        if after.has_teams or after.recorded(behavior).ramps or after.stage(behavior, 0) != before.stage(behavior):
            continue
        if changed_settings(before, after, behavior):  # A higher learning rate can spoil the weights at once.
            continue
        was, now = at_end(old), at_start(new)
        margin = _JUMP * max(abs(was.mean), abs(now.mean), was.mean - at_start(old).mean)
        had_settled = trend(old).headline in (LEVELLED_OFF, NOT_SO_FAR)
        if was.exceeds(now, margin) or (had_settled and now.exceeds(was, margin) and not at_end(new).exceeds(now)):
            return (
                f"the game has changed: the same weights earned {was.shown} at the end of {before.name}, "
                f"and {now.shown} at the start of {after.name}"
            )
    return ""


def _links(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> list[tuple[Run, Run, Kinship]]:
    """The pairs that lead from one run to the other. In each pair, one policy has played in both runs."""
    ours, theirs = (lineage(each, runs, behavior) for each in (run, earlier))
    shared = [each for each in ours if each in theirs]
    links: list[tuple[Run, Run, Kinship]] = []
    if not shared:
        links.append((theirs[-1], ours[-1], "twins" if have_same_start(theirs[-1], ours[-1]) else "unrelated"))
    for line in (theirs, ours):
        line = [each for each in line if each not in shared[1:]]
        line = [each for each in line if each in (line[0], line[-1]) or not _was_cut_short(each, runs, behavior)]
        links += [(before, after, "continued") for after, before in itertools.pairwise(line)]
    return links
