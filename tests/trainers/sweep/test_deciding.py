"""Proposals, pruning and scores."""

import pytest

from envs.unity.channels import StatsAggregationMethod
from trainers.results.stats import BEST_SCORE, ELO, GROUP_REWARD, HELD_OUT_LOSS, REWARD, StatsSummary
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.sweep import Dimension, Range
from trainers.sweep.scoring import Scorer, summarise_every_stage
from trainers.sweep.search import Search
from trainers.sweep.state import Standing, SweepState, Trial

DIMENSIONS = [
    Dimension("x", [], None, Range(min=1e-3, max=10, log=True)),
    Dimension("n", [], None, Range(min=8, max=30, step=4, type="int")),
    Dimension("tenths", [], None, Range(min=0.1, max=0.7, step=0.1)),
    Dimension("block", [], None, [None, {"size": 8}]),
]


def ended(number, score, **values):
    return Trial(number=number, values=values, state="complete", curve=dict.fromkeys(range(1, 11), score))


def searched(seed, minimize=False, dimensions=DIMENSIONS, count=10):
    search, trials = Search(dimensions, seed, minimize), []
    for number in range(count):
        values = next(search.proposals(number, trials, {}))
        assert search.holds(values)
        trials.append(ended(number, values["x"], **values))
    return [trial.values for trial in trials]


def test_a_seed_repeats_proposals_which_keep_to_their_ranges():
    proposed = searched(1)
    assert proposed == searched(1) != searched(2)
    assert all(type(each["n"]) is int and each["n"] in range(8, 30, 4) for each in proposed)
    assert {each["tenths"] for each in proposed} <= {0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7}


def test_proposals_go_where_scores_are_good():
    low, high = (sorted(each["x"] for each in searched(1, down, DIMENSIONS[:1], 21)[10:])[5] for down in (True, False))
    assert low < 0.02 and high > 0.5


def test_the_first_trial_has_those_of_the_files_values_that_are_in_range():
    values = next(Search(DIMENSIONS, 1, False).proposals(0, [], {"x": 0.5, "n": 9, "tenths": 0.3, "block": None}))
    assert values == {"x": 0.5, "n": values["n"], "tenths": 0.3, "block": None} and values["n"] != 9


@pytest.mark.parametrize("minimize", [False, True])
def test_only_a_trial_behind_the_median_is_pruned_and_not_at_once(minimize):
    search, known = Search(DIMENSIONS, 1, minimize), [ended(number, number, x=99) for number in range(3)]
    behind, ahead = (ended(3, score) for score in ([1.5, 0.5] if minimize else [0.5, 1.5]))
    assert search.stage_to_prune(behind, known) == 3
    assert search.stage_to_prune(ahead, known) is None and search.stage_to_prune(behind, known[:2]) is None
    pruned = ended(4, -9 if minimize else 9).model_copy(update={"state": "pruned"})
    state = SweepState(seed=1, repeatable=True, wanted=5, metric=None, minimize=minimize, trials=[*known, pruned])
    assert state.best.number == (0 if minimize else 2)


def scorer_after(behaviors, tags, metric=None):
    """Each behavior in turn plays 1005 steps, and reports `tags` times a tenth of its step."""
    options = RunOptions(behaviors={name: own | {"max_steps": 1005} for name, own in behaviors.items()})
    summarise_every_stage(options)
    scorer = Scorer(options, metric)
    for name, settings in options.behaviors.items():
        scorer.on_start(name, settings.model_dump(), 0, settings.max_steps)
    for name, settings in options.behaviors.items():
        assert not scorer.curve
        for step in range(settings.summary_freq, 1500, settings.summary_freq):
            values = {
                tag: StatsSummary([size * step / 10], StatsAggregationMethod.AVERAGE) for tag, size in tags.items()
            }
            scorer.write_stats(name, values, step)
    return scorer


@pytest.mark.parametrize(
    ("behaviors", "metric", "score"),
    [
        ({"A": {}}, None, 95),
        ({"A": {"summary_freq": 50}}, None, 92.5),
        ({"A": {"trainer_type": "poca"}}, None, 190),
        ({"A": {"self_play": {"team_change": 100}}}, None, 285),
        ({"A": {"trainer_type": "bc", "behavioral_cloning": {"demo_path": "a.demo"}}}, None, -380),
        ({"A": {}, "B": {"trainer_type": "poca"}}, None, (95 + 190) / 2),
        ({"A": {}}, "Goals", 475),
    ],
)
def test_the_score_is_the_mean_of_the_last_fifth(behaviors, metric, score):
    curve = scorer_after(behaviors, {REWARD: 1, GROUP_REWARD: 2, ELO: 3, HELD_OUT_LOSS: 4, "Goals": 5}, metric).curve
    assert list(curve) == list(range(1, 11)) and Trial(number=0, values={}, curve=curve).score == pytest.approx(score)


def test_a_trial_goes_by_its_best_model_and_a_harder_lesson_comes_first():
    assert scorer_after({"A": {}}, {REWARD: 1, BEST_SCORE: 2}).curve[10] == 200
    trials = [ended(number, 9 - number) for number in range(3)]
    for trial, progress, score in zip(trials, (0, 1, 1), (5, 1, 2), strict=True):
        trial.final = Standing(progress=progress, score=score)
    assert SweepState(seed=1, repeatable=True, wanted=3, metric=None, minimize=False, trials=trials).best.number == 2


def test_a_run_with_nothing_to_score_says_why():
    endless, mistyped = scorer_after({"A": {}}, {"Goals": 1}), scorer_after({"A": {}}, {"Goals": 1}, "Gaols")
    assert not endless.curve and "raise max_steps" in endless.why_empty()
    assert not mistyped.curve and "one of 'Goals'" in mistyped.why_empty()


def test_under_auto_the_score_follows_the_trainer_that_was_picked():
    scorer = Scorer(RunOptions(behaviors={"A": {"trainer_type": "auto"}}), None)
    picked = TrainerSettings(trainer_type="fast_poca", summary_freq=5000)
    scorer.on_start("A", picked.model_dump(mode="json"), 0, picked.max_steps)
    sizes = {REWARD: 0.0, GROUP_REWARD: 1.0}
    values = {tag: StatsSummary([size], StatsAggregationMethod.AVERAGE) for tag, size in sizes.items()}
    for step in range(5000, picked.max_steps + 1, 5000):
        assert not scorer.has_finished_all_stages
        scorer.write_stats("A", values, step)
    assert scorer.has_finished_all_stages and set(scorer.curve.values()) == {1.0}
