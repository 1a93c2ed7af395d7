import numpy as np
import pytest

from trainers.algorithms.returns import ReturnStatistics


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_scale_is_the_deviation_of_the_discounted_sums_however_episodes_are_cut(size):
    episodes = size * np.random.default_rng(0).normal(size=(2, 3, 20))
    statistics = ReturnStatistics(0.9, adaptive_gamma=False)
    for episode in range(3):
        for start in range(0, 20, 7):
            for agent in range(2):
                statistics.add(str(agent), episodes[agent, episode, start : start + 7], start == 0, start == 14)
    sums = [sum(0.9 ** (t - k) * each[k] for k in range(t + 1)) for each in episodes.reshape(6, 20) for t in range(20)]
    assert statistics.scale == pytest.approx(np.std(sums))


def test_no_reward_is_not_scaled_and_a_rare_one_does_not_become_huge():
    statistics = ReturnStatistics(0.9, adaptive_gamma=False)
    statistics.add("a", np.zeros(10_000), True, False)
    assert statistics.scale == 1
    statistics.add("a", np.array([3.0]), False, True)
    assert 3 / statistics.scale == pytest.approx(5)


@pytest.mark.parametrize(("ends_early", "horizons"), [(False, [2, 5, 20, 100]), (True, [2, 20, 80, 100])])
def test_gamma_grows_with_the_longest_episode_and_looks_beyond_it_if_episodes_end_early(ends_early, horizons):
    statistics, gammas = ReturnStatistics(0.99, adaptive_gamma=True), []
    statistics.ends_early = ends_early
    for length in (1, 9, 30, 1000):
        statistics.add("a", np.ones(length), length == 1, False)
        gammas.append(statistics.gamma)
    assert gammas == pytest.approx([1 - 1 / horizon for horizon in horizons])


def test_a_horizon_beyond_100_steps_comes_only_with_experience_and_is_restored():
    statistics, gammas = ReturnStatistics(0.995, adaptive_gamma=True), []
    for length in (25_000, 12_500, 50_000):
        statistics.add("a", np.ones(length), True, True)
        restored = ReturnStatistics(0.995, adaptive_gamma=True)
        restored.load_state_dict(statistics.state_dict())
        gammas.append(restored.gamma)
    assert gammas == pytest.approx([0.99, 1 - 1 / 150, 0.995])


@pytest.mark.parametrize(
    ("rewards", "horizons"), [([0, 1], [20.3, 40, 80, 160, 200]), ([1, 1], [100, 160, 200, 200, 200])]
)
def test_a_beginners_horizon_starts_near_and_doubles_unless_every_step_pays(rewards, horizons):
    statistics, found = ReturnStatistics(0.995, True, is_beginner=True), []
    for length in (1000, 39_000, 40_000, 40_000, 10**6):
        statistics.add("a", np.resize(rewards, length).astype(float), True, True)
        restored = ReturnStatistics(0.995, True, is_beginner=True)
        restored.load_state_dict(statistics.state_dict())
        found.append(1 / (1 - restored.gamma))
    assert found == pytest.approx(horizons, abs=0.1)


@pytest.mark.parametrize(("actions", "is_beginner"), [(2, True), (12, False)])
def test_new_rewards_leave_a_practised_agent_its_horizon(actions, is_beginner):
    statistics = ReturnStatistics(0.995, True, actions, is_beginner)
    statistics.add("a", np.zeros(500_000), True, True)
    statistics.forget()
    statistics.add("a", np.zeros(1000), True, True)
    assert statistics.gamma == pytest.approx(0.995)


def test_a_state_that_does_not_say_so_is_no_beginners():
    statistics = ReturnStatistics(0.995, True, is_beginner=True)
    statistics.load_state_dict({})
    statistics.add("a", np.zeros(1000), True, True)
    assert statistics.gamma == pytest.approx(0.99)


def test_the_horizon_does_not_jump_to_and_fro_where_about_nine_steps_in_ten_pay():
    statistics, horizons = ReturnStatistics(0.995, True, is_beginner=True), []
    for paid in [950, 800] * 10:
        statistics.add("a", 1.0 * (np.arange(1000) < paid), True, True)
        horizons.append(1 / (1 - statistics.gamma))
    assert horizons == pytest.approx([100] * 20)


@pytest.mark.parametrize(
    ("actions", "rewards", "draws_near"), [(2, [1, 1], True), (0, [1, 1], False), (2, [0, 1], False)]
)
def test_with_continuous_actions_and_pay_at_every_step_the_horizon_is_far_only_while_the_agent_fails(
    actions, rewards, draws_near
):
    def horizon_after(episodes, length, fails):
        for _ in range(episodes):
            statistics.add("a", np.resize(rewards, length).astype(float), True, True, fails)
        restored = ReturnStatistics(0.995, True, actions)
        restored.load_state_dict(statistics.state_dict())
        return 1 / (1 - restored.gamma)

    statistics = ReturnStatistics(0.995, True, actions)
    assert horizon_after(100, 500, fails=False) == pytest.approx(200)  # Nothing says yet that it could fail.
    assert horizon_after(10, 400, fails=True) == pytest.approx(200)
    assert horizon_after(100, 500, fails=False) == pytest.approx(51 if draws_near else 200, abs=1)
    assert horizon_after(10, 400, fails=True) == pytest.approx(200)


@pytest.mark.parametrize(
    ("lengths", "terminated", "ends_early"),
    [([5, 5, 5], True, False), ([5, 3], False, False), ([5, 3], True, True), ([3, 5, 3], True, True)],
)
def test_episodes_end_early_if_the_game_ends_one_sooner_than_another(lengths, terminated, ends_early):
    statistics, restored = (ReturnStatistics(0.99, adaptive_gamma=True) for _ in range(2))
    for length in lengths:
        statistics.add("a", np.ones(2), True, False)
        statistics.add("a", np.ones(length - 2), False, True, terminated)
    restored.load_state_dict(statistics.state_dict())
    assert statistics.ends_early is restored.ends_early is ends_early
