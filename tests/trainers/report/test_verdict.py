"""The two answers, on scripted pairs of Plays. None may be wrong, and where the truth can be known it is told."""

import functools
from functools import partial

import numpy as np
import pytest

from tests.support.scripted_plays import balance, duel, goal, record, rising, scripted_play, sprint
from trainers.report.curves import Curve
from trainers.report.history import earlier_runs
from trainers.report.verdict import is_better, is_learning, side_by_side
from trainers.results.stats import MATCHES

SEEDS = range(2)
YES, SAME, NO, UNKNOWN = "Yes", "About the same", "No, it is behind", "Cannot tell"
GAMES = [goal, balance, sprint, duel]


@functools.cache
def play(name, game, first, last, seed, **how):
    seed = 10 * seed + int(name[-1])
    return scripted_play(name, game, rising(first, last), seed=seed, teams=2 if game is duel else 1, **how)


def verdict(*runs):
    return is_better(runs[-1], earlier_runs(runs[-1], runs, "A")[0], runs, "A")


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize(("skill", "truth"), [(0.6, SAME), (1, YES), (0.1, NO)])
@pytest.mark.parametrize("game", GAMES)
def test_the_same_game_gets_a_definite_answer(game, skill, truth, carried):
    for seed in SEEDS:
        second = play("a-2", game, 0.6 * carried, skill, seed, source="a-1" if carried else None)
        assert verdict(play("a-1", game, 0, 0.6, seed), second).headline == truth


@pytest.mark.parametrize("carried", [False, True])
@pytest.mark.parametrize(
    ("game", "changed", "answers"),
    [
        (goal, partial(goal, prize=10, step=-0.01, fall=-10), [SAME, YES]),
        (goal, partial(goal, prize=1.1), [SAME, YES]),
        (goal, partial(goal, step=0.01), [SAME, YES]),
        (goal, partial(goal, step=0, fall=0), [SAME, YES]),
        (partial(goal, prize=0, step=0.01), partial(goal, step=0.01), [UNKNOWN, UNKNOWN]),
        (balance, partial(balance, step=1), [SAME, YES]),
        (sprint, partial(sprint, scale=10), [UNKNOWN, UNKNOWN]),
        (sprint, partial(sprint, scale=0.5), [UNKNOWN, UNKNOWN]),
    ],
)
def test_other_rewards_are_named_and_only_endings_are_compared(game, changed, answers, carried):
    for skill, expected in zip((0.6, 1), answers, strict=True):
        second = play("a-2", changed, 0.6 * carried, skill, 0, source="a-1" if carried else None)
        answer = verdict(play("a-1", game, 0, 0.6, 0), second)
        assert answer.headline == expected and "changed" in answer.detail and "The return is" not in answer.detail


@pytest.mark.parametrize("game", [partial(sprint, scale=10), duel])
def test_score_by_decides_whatever_the_rewards(game):
    def pair(skill, key):
        return play("a-1", duel if game is duel else sprint, 0, 0.6, 0, score_by=key), play(
            "a-2", game, 0, skill, 0, score_by=key
        )

    assert [verdict(*pair(skill, "Speed")).headline for skill in (0.1, 0.6, 1)] == [NO, SAME, YES]
    runs = pair(1, "-Risk")
    assert verdict(*runs).headline == NO and "The mean Risk is 1" in verdict(*runs).detail.replace("0.9", "1")
    assert is_learning(runs[1], runs, "A").mood == "bad"


def test_two_teams_are_shown_their_wins_draws_and_losses():
    run, steps = scripted_play("a", duel, rising(0, 1), teams=2), np.arange(1.0, 21)
    for tag, first, last in zip(MATCHES, (0.1, 0.8, 0.1), (0.7, 0.1, 0.2), strict=True):
        run.curves["A"][tag] = Curve(1000 * steps, steps, np.where(steps < 10, first, last))
    assert "70% were wins, 10% draws and 20% losses" in is_learning(run, [run], "A").detail


@pytest.mark.parametrize("game", [goal, lambda rng, skill: (rng.uniform(0, 1, 5), False)])
def test_wins_are_shown_only_in_a_game_that_has_them(game):
    run = scripted_play("a", game, rising(0, 1), steps=1500)
    assert ("share of episodes won" in [name for name, *_ in side_by_side(run, run, "A")]) == (game is goal)


def test_a_first_win_is_no_change_of_the_rewards():
    hard = partial(goal, first_wins=0)
    assert verdict(play("a-1", hard, 0, 0, 0), play("a-2", hard, 0, 1, 0)).headline == YES


@pytest.mark.parametrize(("skill", "truth"), [(0.6, SAME), (1, YES)])
def test_other_sensors_leave_the_task_as_it_was(skill, truth):
    assert verdict(play("a-1", goal, 0, 0.6, 0), play("a-2", goal, 0, skill, 0, size=5)).headline == truth


def test_a_harder_game_is_not_taken_for_a_worse_agent():
    first = play("a-1", goal, 0, 1, 0)
    answer = verdict(first, play("a-2", goal, 0.2, 0.6, 0, source="a-1"))
    assert answer.headline == UNKNOWN and "the game has changed" in answer.detail
    harder = scripted_play("a-2", goal, rising(0, 0.6), stored={"environment_parameters": {"size": 2}})
    assert "the game's parameters have changed" in verdict(first, harder).detail


def test_a_play_of_two_seconds_says_nothing_and_is_not_last_time():
    first, slip = play("a-1", sprint, 0, 0.6, 0), play("a-2", sprint, 0.6, 0.6, 0, steps=1800, source="a-1")
    assert verdict(first, slip).headline == "Too early to tell"
    third = play("a-3", partial(sprint, scale=10), 0.6, 0.6, 0, source="a-2")
    assert earlier_runs(third, [first, slip, third], "A") == [first, slip]
    assert "has changed" in verdict(first, slip, third).detail


@pytest.mark.parametrize("elo", [None, 1200 - np.linspace(0, 0.4, 20), 1200 - np.linspace(0, 15, 20)])
def test_two_teams_are_judged_by_their_matches(elo):
    learned, idle = (scripted_play("a", duel, rising(0, skill), teams=2, elo=elo) for skill in (1, 0))
    assert (
        is_learning(learned, [learned], "A").mood == "good" and is_learning(idle, [idle], "A").headline == "Not so far"
    )


def test_larger_rewards_after_a_resume_are_not_taken_for_learning():
    run = scripted_play("a", goal, rising(0.6, 0.6))
    record(run.journal.behaviors["A"], goal, rising(0.6, 0.6), 5000, seed=1)
    assert is_learning(run, [run], "A").headline == "Not so far"
    record(run.journal.behaviors["A"], partial(goal, prize=10), rising(0.6, 0.6), 20_000, seed=2)
    assert is_learning(run, [run], "A").headline == "Not since the rewards changed"
