"""Matches between teams: how one ended, and what those against earlier selves show."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import NamedTuple, Protocol

from trainers.buffers import AgentBuffer
from trainers.results.best_model.rule import State
from trainers.results.best_model.score import Played, Score
from trainers.results.diagnostics.journal import Outcome
from trainers.trajectory import Trajectory

_MOST_MATCHES, _RECENT_SHARE = 2000, 0.1  # The newest weights have played that share of the steps.
_CLEAR_LEAD = 0.2  # In wins minus losses for each match. Against a single opponent, less may be a matter of style.


def match_result(trajectory: Trajectory) -> int | None:
    """1, 0 or -1 for a win, a draw or a loss, which the last reward tells. None if no match ends here."""
    columns = trajectory.columns
    if not trajectory.episode or columns[AgentBuffer.GROUP_GOES_ON][-1]:
        return None
    *others, last = (columns[AgentBuffer.REWARDS] + columns[AgentBuffer.GROUP_REWARDS]).tolist()
    outcome = Outcome(0, 0, last, bool(columns[AgentBuffer.MAX_STEP][-1]))
    return {"gain": 1, "loss": -1}.get(outcome.ending(sorted(others)[len(others) // 2] if others else 0), 0)


class EarlierSelf(Protocol):
    version: int

    def into(self, state: State) -> State: ...


class _Match(NamedTuple):
    step: int
    team: int
    opponent: EarlierSelf
    result: int


class MatchEvidence:
    """The matches of self-play, where both teams are one behavior."""

    def __init__(self) -> None:
        self._matches: deque[_Match] = deque(maxlen=_MOST_MATCHES)
        self._against_itself: dict[int, deque[Played]] = defaultdict(lambda: deque(maxlen=_MOST_MATCHES))

    def add(self, step: int, team: int, opponent: EarlierSelf | None, result: int) -> None:
        """`opponent` is None for a copy of the newest weights."""
        if opponent is None:
            self._against_itself[team].append(Played(result, 0))
        else:
            self._matches.append(_Match(step, team, opponent, result))
        while self._matches and self._matches[0].step < (1 - _RECENT_SHARE) * step:
            self._matches.popleft()

    def shown_better(self) -> tuple[EarlierSelf, Score] | None:
        """The opponent that the newest weights lose to most clearly, with their results, if they do.

        One side may have the advantage, so they must also do worse than they do on that side against themselves.
        """
        results = defaultdict(list)
        for match in self._matches:
            results[match.team, match.opponent].append(Played(match.result, 0))
        usual = {team: Score.of(played) for team, played in self._against_itself.items()}
        scores = {key: Score.of(played) for key, played in results.items() if key[0] in usual and key[1].version}
        lost = [
            (opponent, score)
            for (team, opponent), score in scores.items()
            if usual[team].beats(score) and score.high < min(usual[team].mean_return, 0) - _CLEAR_LEAD
        ]
        return min(lost, key=lambda pair: pair[1].high, default=None)
