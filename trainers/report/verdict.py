"""The two answers: is it learning, and is it better than last time? Each rests on what can be compared."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import NamedTuple

from trainers.report import history, measures, ramps
from trainers.report.changes import changed_settings
from trainers.report.measures import Measure, main_measure
from trainers.report.runs import Run
from trainers.report.settings import INITIALIZE_FROM
from trainers.report.trend import NO_DIFFERENCE, NOT_SO_FAR, TOO_EARLY, Answer, at_end, compare, trend
from trainers.results.stats import MATCHES

MeasureOf = Callable[[Run, str], Measure | None]

_CANNOT_TELL = "Cannot tell"
_OF_MATCHES = (measures.decided, measures.length)
_FEW_ENDINGS = 0.1
_PRIZE = 3  # A prize is that many times what a step brings.


def is_learning(run: Run, runs: Sequence[Run], behavior: str) -> Answer:
    """`runs` are in the order in which they started, and hold `run`."""
    return _with_matches(_learning(run, runs, behavior), run, behavior)


def _with_matches(answer: Answer, run: Run, behavior: str) -> Answer:
    shares = [at_end(each).shown for each in measures.match_results(run, behavior)]
    if len(shares) < len(MATCHES):
        return answer
    return answer.before("Of its latest matches, {} were wins, {} draws and {} losses.".format(*shares))


def _learning(run: Run, runs: Sequence[Run], behavior: str) -> Answer:
    measure = main_measure(run, behavior)
    if measure is None:
        return Answer("neutral", TOO_EARLY, "No episode has been recorded yet.")
    if ramps.share(run, behavior):
        return _learning_on_a_ramp(run, behavior, measure)
    by_statistic = measures.statistic(run, behavior) is not None
    turning = ("lesson",) if by_statistic else ("lesson", "reward")
    if turns := [event for event in run.events(behavior) if event.kind in turning]:
        # A harder lesson lowers the return, and one that comes by the step count proves nothing.
        said, since = f"By step {turns[-1].step:,}, {turns[-1].text}.", measure.between(turns[-1].step)
        if since and not run.has_teams and (answer := trend(since)).mood != "neutral":
            return answer.after(f"{said} Since then:")
        headline = "It has reached a new lesson" if turns[-1].kind == "lesson" else "Not since the rewards changed"
        return Answer("neutral", headline, f"{said} Returns from before and after that do not compare.")
    line, by_matches = history.lineage(run, runs, behavior), run.has_teams and not by_statistic
    answer = _learning_in_teams(line, behavior, measure) if by_matches else trend(measure)
    if answer.headline == NOT_SO_FAR and INITIALIZE_FROM in run.settings:  # It may have been good from the start.
        return answer._replace(headline="It is as good as when it started")
    return answer


def _learning_on_a_ramp(run: Run, behavior: str, measure: Measure) -> Answer:
    """The game gets harder as the agent gets better, so a flat or falling return says nothing."""
    said = f"The ramp is {ramps.standing(run, behavior)}."
    since = measure.between(ramps.last_move(run, behavior))
    if since and not run.has_teams and (answer := trend(since)).mood != "neutral":
        return answer.after(f"{said} Since it got there:")
    first, now = (ramps.share(run, behavior, step) or 0 for step in (0, math.inf))
    headline = "It has moved up the ramp" if now > first else "It has got no further up the ramp"
    return Answer("neutral", headline, f"{said} It began {first:.0%} of the way.")


def _learning_in_teams(line: Sequence[Run], behavior: str, main: Measure) -> Answer:
    """The opponent learns too, so a flat or falling return says nothing. Skill shows in how the matches go."""
    if (answer := trend(main)).mood == "good":
        return answer
    for measure_of in _OF_MATCHES:
        if measure := measure_of(line[0], behavior):
            sign = _way_of_skill(measure_of, line, behavior)
            answer = trend(measure._replace(sign=sign or 1))
            if answer.mood != "neutral" and not sign:
                return _cannot_tell("the matches have changed, but not in a way that shows skill").before(answer.detail)
            if answer.mood != "neutral" and (answer.mood == "good" or len(line) > 1):
                return answer
    if answer.headline == TOO_EARLY:
        return answer
    return Answer("neutral", NOT_SO_FAR, "Nothing has clearly changed in how the matches end or how long they take.")


def _way_of_skill(measure_of: MeasureOf, runs: Sequence[Run], behavior: str) -> int:
    """1 or -1, for the way in which training from nothing has moved this measure. 0 if that is not known.

    Skill makes a duel shorter and a rally longer. More draws can mean good defence, or that both sides have given up.
    """
    curves = filter(None, (measure_of(run, behavior) for run in runs if INITIALIZE_FROM not in run.settings))
    signs = {sign for each in curves for sign in (1, -1) if trend(each._replace(sign=sign)).mood == "good"}
    if measure_of is measures.decided:
        return 0 if -1 in signs else 1
    return sum(signs)


def is_better(run: Run, earlier: Run, runs: Sequence[Run], behavior: str) -> Answer:
    """`runs` are in the order in which they started, and hold both."""
    for each in (run, earlier):
        if main_measure(each, behavior) is None:
            return Answer("neutral", TOO_EARLY, f"{each.name} has recorded no episode.")
    answer = _Pair(run, earlier, runs, behavior).verdict()
    for each, other in ((run, earlier), (earlier, run)):
        if (own := measures.statistic(each, behavior)) and not measures.statistic(other, behavior):
            answer = answer.before(f"{other.name} has no score_by, so the {own.name} was not compared.")
        if source := each.settings.get(INITIALIZE_FROM):
            answer = answer.before(f"{each.name} had a head start, from the weights of {source}.")
    return answer


class _Pair(NamedTuple):
    run: Run
    earlier: Run
    runs: Sequence[Run]
    behavior: str

    def verdict(self) -> Answer:
        run, earlier, _, behavior = self
        if any(key[0] == "environment_parameters" for key, _ in changed_settings(earlier, run, behavior)):
            return self._undecided("the game's parameters have changed")
        if ramps.share(run, behavior) is not None and (lead := ramps.lead(run, earlier, behavior)):
            return lead
        if (run.stage(behavior), ramps.share(run, behavior)) != (
            earlier.stage(behavior),
            ramps.share(earlier, behavior),
        ):
            return self._undecided("the two runs are at different difficulties")
        if run.has_teams != earlier.has_teams:
            return self._undecided("only one of the two games has several teams")
        by_statistic = self._by(measures.statistic)
        if run.has_teams:
            return by_statistic or self._by_matches()
        answer = by_statistic or self._by(measures.default_measure)
        if answer is None:
            return self._undecided("the two runs were trained in different ways")
        if answer.headline == TOO_EARLY:
            return answer
        if change := history.changed_rewards(*self) or history.doubtful_rewards(*self):
            return by_statistic or self._by_endings(change)
        return self._undecided(change) if (change := history.other_game(*self)) else answer

    def _by_endings(self, change: str) -> Answer:
        """Whether an episode was won does not depend on what winning brings."""
        both, behavior = self[:2], self.behavior
        answer, lengths = None, self._by(measures.length)
        if any(_has_wins(run, behavior) for run in both):
            answer = None if any(_may_hide_wins(run, behavior) for run in both) else self._by(measures.wins)
        elif any(_is_about_lasting(run, behavior) for run in both):
            answer = lengths
        if answer is None or (answer.headline == NO_DIFFERENCE and lengths and lengths.mood != "neutral"):
            return self._undecided(change)
        return answer.after(f"Returns are left out, because {change}.")

    def _by_matches(self) -> Answer:
        """The better run is the one whose matches have changed further, in the way that training changes them."""
        trained = [each for run in self[:2] for each in history.lineage(run, self.runs, self.behavior)]
        answer, sign = None, 0
        for measure_of in _OF_MATCHES:
            if answer is None or answer.headline == NO_DIFFERENCE:
                sign = _way_of_skill(measure_of, trained, self.behavior)
                answer = self._by(measure_of, sign or 1)
        if answer is None or not (sign or answer.headline in (NO_DIFFERENCE, TOO_EARLY)):
            return self._undecided("each run has its own opponents")
        return answer.after("Judged by how the matches go, as each run has its own opponents.")

    def _by(self, measure_of: MeasureOf, sign: int = 1) -> Answer | None:
        ours, theirs = (self._current(measure_of, each, sign) for each in self[:2])
        if ours is None or theirs is None or (ours.name, ours.sign) != (theirs.name, theirs.sign):
            return None
        return compare(ours, theirs, self.run.name, self.earlier.name, history.have_same_start(*self[:2]))

    def _current(self, measure_of: MeasureOf, run: Run, sign: int) -> Measure | None:
        measure = measure_of(run, self.behavior)
        if measure is None:
            return None
        measure = measure._replace(sign=sign * measure.sign)
        since = max(run.recorded(self.behavior).rewards_changed_at, ramps.last_move(run, self.behavior))
        return measure.between(min(since, measure.curve.steps[-1] - 1))

    def _undecided(self, reason: str) -> Answer:
        answer = _cannot_tell(reason)
        for name, ours, theirs in side_by_side(self.run, self.earlier, self.behavior)[:2]:
            answer = answer.before(f"The {name} went from {theirs} to {ours}.")
        return answer.before(f"'learn eval' plays the models of {self.run.name} and {self.earlier.name} in one game.")


def side_by_side(run: Run, earlier: Run, behavior: str) -> list[tuple[str, str, str]]:
    """(name, ours, theirs) of the figures that do not depend on the size of the rewards, at each run's end."""
    rows = []
    has_wins = _has_wins(run, behavior) or _has_wins(earlier, behavior)
    endings = [measures.decided] if run.has_teams else [measures.wins] * has_wins
    for measure_of in (*endings, measures.length):
        ours, theirs = measure_of(run, behavior), measure_of(earlier, behavior)
        if ours and theirs and (ours.curve.values.any() or theirs.curve.values.any()):
            rows.append((ours.name, at_end(ours).shown, at_end(theirs).shown))
    for ours, theirs in zip(*(measures.match_results(each, behavior) for each in (run, earlier)), strict=False):
        rows.append((ours.name, at_end(ours).shown, at_end(theirs).shown))
    new, old = run.game_stats(behavior), earlier.game_stats(behavior)
    return rows + [(tag, measures.number(new[tag]), measures.number(old[tag])) for tag in new if tag in old]


def _cannot_tell(reason: str) -> Answer:
    return Answer("neutral", _CANNOT_TELL, f"Because {reason}.")


def _has(run: Run, behavior: str, ending: str, share: float = 0) -> bool:
    """Whether more than this share of its episodes had the ending."""
    curve = run.recorded(behavior).curve
    return sum(point.endings.get(ending, 0) for point in curve) > share * sum(point.episodes for point in curve)


def _has_wins(run: Run, behavior: str) -> bool:
    """Where every step brings a varying reward, the last is sometimes high by chance."""
    data = run.recorded(behavior)
    usual = data.rewards.get("step gain")
    if not (usual and usual.values is None and usual.latest and data.latest_gains):
        return _has(run, behavior, "gain")
    return median(outcome.last_reward for outcome in data.latest_gains) > _PRIZE * median(usual.latest)


def _may_hide_wins(run: Run, behavior: str) -> bool:
    """A game may lead the agent to the goal with rewards, and give nothing there."""
    is_led = any(kind.startswith("step") for kind in run.recorded(behavior).rewards)
    return is_led and not _has_wins(run, behavior) and _has(run, behavior, "neutral", _FEW_ENDINGS)


def _is_about_lasting(run: Run, behavior: str) -> bool:
    """The game ends some episodes with a loss, and there is nothing to gain but by going on."""
    data = run.recorded(behavior)
    if len({outcome.length for outcome in data.latest_outcomes}) == 1:
        return False
    is_all_there_is = data.usual_reward > 0 or not any(kind.startswith("step") for kind in data.rewards)
    return is_all_there_is and _has(run, behavior, "loss", _FEW_ENDINGS)
