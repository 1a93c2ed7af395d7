"""Quick versions of benchmarks/regret.py: the cheapest kinds of run, with one seed."""

import pytest
from regret import MOST_OF_ANY, measure


@pytest.mark.slow
@pytest.mark.parametrize(
    "kind",
    ["sweep_with_a_curriculum", "short_play", "kill", "misleading_reward", "endless_collapse", "self_play_collapse"],
)
def test_the_shipped_model_is_about_the_best_that_the_run_had(kind):
    assert max(measure(kind, seed=1)) <= MOST_OF_ANY
