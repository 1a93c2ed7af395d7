"""Each game's best return is shown by a player that knows its rules."""

import itertools
import time

import gymnasium
import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from envs.games import TUNED_GAMES, game_class, grid
from envs.games.gym_task import gym_task
from envs.unity import UnityEnvironment
from tests.support.demos import archer, maze_expert
from tests.support.playing import mean_return


def distances_to(goal, pit):
    found, frontier = {goal: 0}, [goal]
    for cell in frontier:
        for near in map(tuple, cell + grid.MOVES):
            if near not in found and near != pit and 0 <= min(near) <= max(near) < grid.SIDE:
                found[near] = found[cell] + 1
                frontier.append(near)
    return found


def grid_expert(game, obs):
    moves = []
    for agent, goal, pit in game.cells.tolist():
        distance = distances_to(tuple(goal), tuple(pit))
        moves.append([np.argmin([distance.get(tuple(near), 99) for near in agent + grid.MOVES])])
    return ActionTuple(discrete=np.array(moves))


def walker_expert(game, obs):
    angle, _, _, strain, _, gap = np.hsplit(obs[0][:, :234], 6)
    return ActionTuple(angle + (gap - 0.05 * strain) / 0.3)


def pick_expert(game, obs):
    fruits, goal = obs
    place = np.einsum("nfk,nk,nfp->np", fruits[:, :, :-2], goal, fruits[:, :, -2:])
    return ActionTuple(discrete=(place @ [[0, 1, 0, -1], [1, 0, -1, 0]]).argmax(1)[:, None])


def car_expert(game, obs):
    _, right, left, far_right, far_left, _, _ = obs[0][:, 2::3].T
    steer = np.sign(left + far_left - right - far_right).astype(int) + 1
    return ActionTuple(discrete=np.stack([steer, 1 + (obs[1][:, 0] < 0.65)], axis=1))


EXPERTS = {
    "roller": lambda game, obs: ActionTuple(0.4 * (obs[0][:, [0, 2]] - obs[0][:, [3, 5]]) - 0.5 * obs[0][:, 6:]),
    "car": car_expert,
    "ball": lambda game, obs: ActionTuple(-0.5 * obs[0][:, 2:4] - obs[0][:, 5:7] - 4 * obs[0][:, :2]),
    "walker": walker_expert,
    "grid": grid_expert,
    "memory": lambda game, obs: ActionTuple(discrete=game.lamp[:, None]),
    "maze": maze_expert,
    "pick": pick_expert,
    "archery": archer,
}


@pytest.mark.parametrize("name", sorted(set(TUNED_GAMES) - {"sacrifice", "duel"}))
def test_an_expert_earns_the_best_return_and_doing_nothing_does_not(name):
    game, episodes = game_class(name)(0), 24 if name == "ball" else 400
    expert = mean_return(game, lambda step: EXPERTS[name](game, step.select(~step.done).obs), episodes)
    idle = mean_return(game, lambda step: game.SPEC.action_spec.empty_action((~step.done).sum()), 100)
    assert expert == pytest.approx(game.BEST_RETURN, abs=2e-3)
    assert idle < 0.5 * game.BEST_RETURN


def test_the_grids_best_return_is_exact():
    cells = list(itertools.product(range(grid.SIDE), repeat=2))
    paths = [d for goal, pit in itertools.permutations(cells, 2) for d in distances_to(goal, pit).values() if d]
    assert len(paths) == 16 * 15 * 14 and 1 - 0.01 * np.mean(paths) == pytest.approx(grid.Grid.BEST_RETURN, abs=1e-9)


@pytest.mark.parametrize("volunteers", [True, False])
def test_only_a_sacrifice_pays_and_never_the_one_who_makes_it(volunteers):
    game = game_class("sacrifice")(0)
    step, ends = game.reset()[game.KEY], []
    for _ in range(100):
        _, is_open, is_nearest = step.obs[0][~step.done].T
        moves = np.where(volunteers & (is_nearest > is_open), 0, 2)
        step = game.step({game.KEY: ActionTuple(discrete=moves[:, None])})[game.KEY]
        over = step.select(step.done)
        ends += zip(over.reward.astype(float).round(3), over.group_reward, over.max_step, strict=True)
    assert set(ends) == ({(-0.1, 0, False), (0, game.BEST_RETURN, False)} if volunteers else {(0, 0, True)})


@pytest.mark.parametrize(("strengths", "expected"), [((1, 0), 1), ((0, 1), -1), ((1, 1), 0), ((0, 0), 0)])
def test_the_duel_is_fair_and_what_one_wins_the_other_loses(strengths, expected):
    game = game_class("duel")(0, 200)
    steps, results = game.reset(), []
    for _ in range(100):
        pushes = [
            s * (4 * step.obs[0][:, 2:4] - step.obs[0][:, :2])[~step.done]
            for s, step in zip(strengths, steps.values(), strict=True)
        ]
        first, second = (steps := game.step(dict(zip(steps, map(ActionTuple, pushes), strict=True)))).values()
        np.testing.assert_array_equal(first.reward, -second.reward)
        results += first.reward[first.done].tolist()
    assert np.mean(results) == pytest.approx(expected, abs=0.07)


def test_a_task_of_gymnasium_is_served_with_its_own_bounds_and_step_limit():
    game, plain = gym_task("Pendulum-v1")(0, agents=1), gymnasium.make("Pendulum-v1")
    game.reset()
    plain.reset()
    plain.unwrapped.state = game.copies[0].unwrapped.state.copy()
    for _ in range(200):
        step = game.step({"Pendulum-v1?team=0": ActionTuple(np.array([[0.5]]))})[game.KEY]
        obs, reward, _, truncated, _ = plain.step(np.array([1.0], np.float32))
        np.testing.assert_allclose([*step.obs[0][0], step.reward[0]], [*obs, reward], rtol=1e-6)
        assert step.done[0] == step.max_step[0] == truncated
    assert truncated


@pytest.mark.slow
def test_a_paced_player_is_never_faster_than_its_pace():
    arguments = ["--step-ms=20"]
    with UnityEnvironment("builtin:roller", additional_args=arguments) as env:
        env.reset()
        started = time.perf_counter()
        for _ in range(10):
            env.step()
        assert time.perf_counter() - started >= 0.2


def test_archers_come_go_and_keep_their_own_pace():
    game, sizes, ids, restarted = game_class("archery")(0, agents=3), set(), set(), False
    steps = game.reset()
    for _ in range(300):
        step = steps[game.KEY]
        sizes.add(int((~step.done).sum()))
        ids |= set(step.agent_id)
        restarted |= len(set(step.agent_id)) < len(step)
        steps = game.step({game.KEY: game.SPEC.action_spec.empty_action((~step.done).sum())})
    assert sizes == {0, 1, 2, 3} and len(ids) > 20 and restarted


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("grid", "1.0.8"),
        ("grid", "3.0.0"),
        ("ball", "1.0.8"),
        ("archery", "2.0.1"),
        ("walker", "4.0.3"),
        ("pick", "2.0.1"),
    ],
)
@pytest.mark.slow
def test_over_the_wire_a_game_plays_as_it_does_in_process(name, version):
    local = game_class(name)(5, 6)
    with UnityEnvironment(
        f"builtin:{name}", seed=5, num_areas=2, additional_args=["--agents=3", f"--package-version={version}"]
    ) as env:
        env.reset()
        step = local.reset()[local.KEY]
        for _ in range(30):
            for theirs, ours in zip(env.get_steps(local.KEY), step.to_steps(), strict=True):
                np.testing.assert_equal(
                    [theirs.obs, theirs.reward, theirs.agent_id], [ours.obs, ours.reward, ours.agent_id]
                )
            actions = EXPERTS[name](local, step.select(~step.done).obs)
            env.set_actions(local.KEY, actions)
            env.step()
            step = local.step({local.KEY: actions})[local.KEY]
