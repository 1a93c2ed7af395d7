"""The game's own statistics stand beside the return: in the terminal, on disk for the page, and in `learn eval`."""

import json
import re

import pytest

from envs.unity.channels import StatsAggregationMethod as Method
from tests.support.running import fake_build, learn, write_config
from tests.support.toys import ECHO
from trainers.evaluation.game_stats import GameStatTotals
from trainers.results.diagnostics.agent_view.format import read_agent_view

GAME = """
from tests.support.games import *
from tests.support.toys import Echo

stats = RawBytesChannel(STATS_ID)

class Telling(Echo):
    def pay(self, right):
        stats.queue_message_to_send(message_of("Reward/Right", float(right.mean()), 0))
        stats.queue_message_to_send(message_of("Reward/Bonus", 0.25 * len(right), 2))
        return right + 0.25

serve(Telling, [stats])
"""


@pytest.mark.slow
def test_the_parts_of_a_reward_add_up_to_the_return(tmp_path, learn_here):
    build = fake_build(tmp_path, GAME)
    output = learn(tmp_path, write_config(tmp_path, {"Echo": ECHO | {"max_steps": 600}}), f"--env={build}")
    shown = re.findall(r"Training\.\n.*From the game: Reward/Bonus: [\d.]+, Reward/Right: ([\d.]+)\.", output)
    view = read_agent_view(tmp_path / "results/ppo/run_logs/agent.json").behaviors["Echo"]
    assert view.game_stats.keys() == {"Reward/Right", "Reward/Bonus"} and 0 < float(shown[0]) <= 1

    flags = ["eval", "results/ppo", f"--env={build}", "--episodes=64"]
    score = json.loads(learn_here(*flags, "--json").out)["Echo"]
    assert score["game_stats"] == pytest.approx({"Reward/Bonus": 0.25, "Reward/Right": score["mean_return"] - 0.25})
    assert "the game's Reward/Bonus: 0.25\n" in learn_here(*flags).out


def test_games_are_pooled_as_each_statistic_asks():
    first, second = GameStatTotals(), GameStatTotals()
    first.add({"mean": [(1, Method.AVERAGE)] * 3, "last": [(5, Method.MOST_RECENT)], "sum": [(6, Method.SUM)]}, 1)
    second.add({"mean": [(5, Method.AVERAGE), (float("nan"), Method.AVERAGE)], "last": [(7, Method.MOST_RECENT)]}, 2)
    first.merge(second)
    assert first.values() == {"last": 7, "mean": 2, "sum": 2}
