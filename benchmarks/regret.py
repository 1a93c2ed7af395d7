"""How much worse the shipped model is than the best that a run had, from 0 (as good) to 1 (as bad as random play).

    python benchmarks/regret.py [--kinds NAME ...] [--seeds 1 2 3]

Each run is trained in this process, and about 24 snapshots of it are played. The best of them and the shipped model
are then scored again, on fresh episodes. Every run is judged twice: by the choice that training's own scores make, as
in the Editor, and by the choice after the play-off that a build allows.
"""

from __future__ import annotations

import argparse
import logging
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from regret_games import (
    Boss,
    Contest,
    Corridor,
    Farm,
    Hunt,
    MovedCorridor,
    Tightrope,
    Treadmill,
    UnmarkedHunt,
)

from envs.brain import behavior_name
from envs.games.ball import Ball
from envs.games.duel import Duel
from tests.support.inline import run_inline
from trainers.evaluation.baselines import RandomPlayer
from trainers.evaluation.players import Model, Player, PolicyPlayer
from trainers.policy.checkpoint import policy_from_state
from trainers.settings import load_options
from trainers.sweep.scoring import final_standing
from trainers.sweep.state import SweepState, Trial
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.play_off import PlayOff

SNAPSHOTS = 24
MOST_MEAN, MOST_OF_ANY = 0.02, 0.1
PPO = {
    "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.01, "num_epoch": 2},
    "network_settings": {"hidden_units": 16, "num_layers": 1},
    "reward_signals": {"extrinsic": {"gamma": 0.8}},
    "time_horizon": 32,
    "max_steps": 16_000,
}
AUTO = {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.02}}
_STEPS_IN_A_MINUTE = 3000  # These games are learned twenty times sooner than one in the Editor, at 1,000 a second.


class Regret(NamedTuple):
    in_editor: float
    with_build: float


@dataclass
class Trainings:
    """The runs of one case. `snapshots` are those of `game`'s first behavior, and `others` the rest's newest."""

    folder: Path
    seed: int
    game: Any = None
    snapshots: list[Player] = field(default_factory=list)
    others: dict[str, Player] = field(default_factory=dict)
    shipped: list[Player] = field(default_factory=list)  # By the last run: before the play-off, and after it.

    def train(
        self,
        game: Any,
        changes: Mapping[str, Any] = {},
        *,
        agents: int | None = None,
        meddle: Callable[[Any], object] = lambda trainer: False,
        until: int | None = None,
        blocks: Mapping[str, Any] = {},
        **mode: Any,
    ) -> Path:
        """`meddle(trainer)` is called between rounds, and ends the run by giving True. `until` is its last step."""
        self.game, name, records = game, behavior_name(game.KEY), dict[str, Any]()
        settings = {**(PPO if "trainer_type" not in changes else {}), **changes}
        every, taken = (until or settings["max_steps"]) // SNAPSHOTS, [0]
        add_round, play_off = BehaviorRecord.add_round, PlayOff.run
        before: list[Player] = []

        def note_record(record: Any, *rest: Any) -> None:
            records[record.name] = record
            add_round(record, *rest)

        def note_choice(own: PlayOff) -> None:
            before.append(_player(records[name].selector.choose(False).state))
            play_off(own)

        def between_rounds() -> bool:
            if before or name not in records:
                return False
            trainer = records[name].trainer
            if trainer.step >= taken[0] + every:
                taken[0] += every * ((trainer.step - taken[0]) // every)
                self.snapshots.append(PolicyPlayer(trainer.policy, "A snapshot"))
            return bool(meddle(trainer)) or trainer.step >= (until or np.inf)

        def set_distance(channel: Any, samplers: Mapping[str, Any]) -> None:
            vars(playing).update({name: each.sampler_parameters.value for name, each in samplers.items()})

        playing = game(self.seed + len(self.snapshots), agents)
        options = {"default_settings": settings, "env_settings": {"env_path": "builtin:ball"}, **blocks}
        with (
            mock.patch.object(BehaviorRecord, "add_round", note_record),
            mock.patch.object(PlayOff, "run", note_choice),
            mock.patch("trainers.workers.rollout_worker.send_parameters", set_distance),
        ):
            run, _ = run_inline(self.folder, playing, load_options(None, options), between_rounds, self.seed, **mode)
        self.others = {other: PolicyPlayer(each.trainer.policy, other) for other, each in records.items()}
        self.snapshots.append(self.others[name])
        shipped = Model(run).player(name)
        self.shipped = [*(before or [shipped]), shipped]
        return run

    def regret(self, agents: int = 400, longest: int = 200, by_wins: bool = False) -> Regret:
        score = partial(mean_score, self.game, others=self.others, longest=longest, by_wins=by_wins)
        best = max(self.snapshots, key=partial(score, seed=1000 + self.seed, agents=agents))
        again = partial(score, seed=2000 + self.seed, agents=5 * agents)
        top, zero = again(best), again(RandomPlayer())
        if not top > zero:
            raise ValueError("The run has learned nothing, so it has no scale.")
        return Regret(*(max((top - again(player)) / (top - zero), 0) for player in self.shipped))


def mean_score(
    kind: Any, player: Player, others: Mapping[str, Player], seed: int, agents: int, longest: int, by_wins: bool
) -> float:
    """Over the first episode of each agent, or its first `longest` steps."""
    game = kind(seed, agents)
    steps = game.reset()
    players = {key: player if key == game.KEY else _copy(others[behavior_name(key)]) for key in steps}
    for index, each in enumerate(players.values()):
        each.begin(seed + index)
    ids = steps[game.KEY].agent_id
    totals, playing = np.zeros(ids.max() + 1), np.ones(ids.max() + 1, bool)
    for _ in range(longest):
        specs = game.behavior_specs
        steps = game.step({key: players[key].act(step, specs[key].action_spec) for key, step in steps.items()})
        step = steps[game.KEY]
        values = game.has_won[step.agent_id] * step.done if by_wins else step.reward
        np.add.at(totals, step.agent_id, values * playing[step.agent_id])
        playing[step.agent_id[step.done]] = False
        if not playing[ids].any():
            break
    return float(totals[ids].mean())


def _copy(player: Any) -> Player:
    return PolicyPlayer(player.policy, "An opponent")


def _player(state: Mapping[str, Any]) -> Player:
    return PolicyPlayer(policy_from_state(state["policy"]), "The model to ship")


def decay(begins: int, ends: int, depth: float, seed: int) -> Callable[[Any], None]:
    """A collapse: between two steps the weights move `depth` of the way to noise, and stay there."""
    start: dict[str, np.ndarray] = {}

    def meddle(trainer: Any) -> None:
        if trainer.step >= begins:
            start.update(start or trainer.policy.get_weights())
            share, rng = depth * min((trainer.step - begins) / (ends - begins), 1), np.random.default_rng(seed)
            noise = {name: rng.normal(0, array.std(), array.shape).astype(array.dtype) for name, array in start.items()}
            trainer.policy.set_weights({name: (1 - share) * start[name] + share * noise[name] for name in start})
            trainer.count_updates(1)

    return meddle


def _hyperparameters(**changes: Any) -> dict[str, Any]:
    return {"hyperparameters": PPO["hyperparameters"] | changes}  # type: ignore[operator]


def _lessons(measure: str, threshold: float) -> dict[str, Any]:
    criteria = {"behavior": "Agent", "measure": measure, "threshold": threshold, "min_lesson_length": 50}
    easy = {"name": "near", "value": 1, "completion_criteria": criteria}
    return {"environment_parameters": {"distance": {"curriculum": [easy, {"name": "far", "value": 10}]}}}


class FarCorridor(Corridor):
    distance = 10.0


def ball_with_100_agents(runs: Trainings) -> Regret:
    runs.train(Ball, AUTO | {"max_steps": 30_000}, agents=100)
    return runs.regret(agents=30, longest=1000)


def few_updates(runs: Trainings) -> Regret:
    """Most episodes that ever end are from before the first update."""
    runs.train(Tightrope, _hyperparameters(buffer_size=4000, num_epoch=6), agents=100)
    return runs.regret(agents=100)


def boss_fight(runs: Trainings) -> Regret:
    runs.train(Boss, {"max_steps": 24_000})
    return runs.regret(agents=200, by_wins=True)


def misleading_reward(runs: Trainings) -> Regret:
    runs.train(Farm, {"score_by": "Won", "max_steps": 20_000})
    return runs.regret(by_wins=True)


def unequal_sides(runs: Trainings) -> Regret:
    self_play = {"save_steps": 1000, "team_change": 2000, "swap_steps": 500, "window": 3}
    runs.train(Hunt, {"self_play": self_play, "max_steps": 10_000})
    return runs.regret(agents=2000)


def rivals_without_team_ids(runs: Trainings) -> Regret:
    runs.train(UnmarkedHunt, {"max_steps": 10_000})
    return runs.regret(agents=2000)


def self_play_collapse(runs: Trainings) -> Regret:
    self_play = {"save_steps": 1000, "team_change": 2000, "swap_steps": 100, "window": 4}
    runs.train(Contest, {"self_play": self_play, "max_steps": 10_000}, meddle=decay(8500, 8700, 0.9, runs.seed))
    runs.others = {"Agent": runs.snapshots[len(runs.snapshots) // 2]}  # Anything beats the newest.
    return runs.regret(agents=2000)


def zero_sum_without_self_play(runs: Trainings) -> Regret:
    settings = _hyperparameters(learning_rate=0.003, num_epoch=4) | {"network_settings": {"hidden_units": 32}}
    runs.train(Duel, settings | {"max_steps": 30_000, "reward_signals": {"extrinsic": {"gamma": 0.95}}})
    return runs.regret(agents=1000)


def short_play(runs: Trainings) -> Regret:
    """A Play of a few seconds follows a whole one, and both copy their model to one folder."""
    for number, until in enumerate([None, 2000]):
        runs.train(Corridor, until=until, run_id=f"play-{number}", copy_model_to=str(runs.folder / "Assets"))
    runs.shipped = [Model(runs.folder / "Assets/Agent.onnx").player("Agent")] * 2
    return runs.regret()


def kill(runs: Trainings) -> Regret:
    """After five minutes. A resume goes on from what was on disk, and is stopped at once."""
    steps, run, left = [0], runs.folder / "results/ppo", runs.folder / "left"

    def meddle(trainer: Any) -> bool:
        steps[0] = trainer.step
        return trainer.step > 5.3 * _STEPS_IN_A_MINUTE and bool(left.exists() or shutil.copytree(run, left))

    clock = mock.Mock(monotonic=lambda: 60 * steps[0] / _STEPS_IN_A_MINUTE, time=time.time)
    with mock.patch("trainers.results.checkpoints.time", clock):
        runs.train(Corridor, {"max_steps": 20_000}, meddle=meddle, until=17_000)
    shutil.rmtree(run)
    left.rename(run)
    runs.train(Corridor, {"max_steps": 20_000}, meddle=lambda trainer: True, resume=True)
    return runs.regret()


def changed_reward(runs: Trainings) -> Regret:
    runs.train(Corridor, {"max_steps": 12_000, **_hyperparameters(learning_rate_schedule="constant")})
    runs.snapshots = runs.snapshots[-4:]
    runs.train(MovedCorridor, {"max_steps": 24_000}, resume=True)
    return runs.regret()


def endless(runs: Trainings) -> Regret:
    runs.train(Treadmill, {"max_steps": 10_000})
    return runs.regret(longest=20)


def endless_collapse(runs: Trainings) -> Regret:
    runs.train(Treadmill, {"max_steps": 12_000}, meddle=decay(9000, 10_000, 0.8, runs.seed))
    return runs.regret(longest=20)


def one_agent(runs: Trainings) -> Regret:
    runs.train(Corridor, {"max_steps": 8000}, agents=1)
    return runs.regret()


def curriculum(runs: Trainings) -> Regret:
    runs.train(FarCorridor, blocks=_lessons("progress", 0.5))
    return runs.regret()


def ramp_with_a_collapse(runs: Trainings) -> Regret:
    """The ramp goes back to a game that even the ruined weights can win."""
    ramp = {"environment_parameters": {"distance": {"ramp": {"easy": 1, "hard": 10}}}}
    runs.train(FarCorridor, {"max_steps": 30_000}, blocks=ramp, meddle=decay(20_000, 20_500, 0.9, runs.seed))
    return runs.regret()


def late_collapse(runs: Trainings) -> Regret:
    runs.train(Corridor, meddle=decay(14_500, 15_000, 0.9, runs.seed))
    return runs.regret()


def slow_decline(runs: Trainings) -> Regret:
    """With long episodes."""
    runs.train(Tightrope, {"max_steps": 24_000}, meddle=decay(16_000, 24_000, 0.6, runs.seed))
    return runs.regret(agents=100)


def stop_at_any_moment(runs: Trainings) -> Regret:
    """Of a run whose learning rate is so high that its skill comes and goes."""
    settings = _hyperparameters(learning_rate=0.1, learning_rate_schedule="constant") | {"max_steps": 500_000}
    runs.train(Corridor, settings, until=int(np.random.default_rng(runs.seed).integers(6000, 20_000)))
    return runs.regret()


def _sweep(runs: Trainings, game: Any, rates: list[float], **rest: Any) -> None:
    """Its trials are ranked as `learn sweep` ranks them. A sweep always has a build."""
    state, shipped = SweepState(seed=runs.seed, repeatable=True, wanted=len(rates), metric=None, minimize=False), []
    for number, rate in enumerate(rates):
        run = runs.train(game, _hyperparameters(learning_rate=rate) | {"max_steps": 10_000}, run_id=str(number), **rest)
        state.trials.append(Trial(number=number, values={}, state="complete", final=final_standing(run)))
        shipped.append(runs.shipped[-1])
    assert state.best
    runs.snapshots, runs.shipped = runs.snapshots[::-2], [shipped[state.best.number]] * 2


def sweep(runs: Trainings) -> Regret:
    """The better a trial, the fewer of its episodes end."""
    _sweep(runs, Tightrope, [0.0003, 0.02], agents=50)
    return runs.regret(agents=100)


def sweep_with_a_curriculum(runs: Trainings) -> Regret:
    _sweep(runs, FarCorridor, [0.0001, 0.01], blocks=_lessons("reward", 0.98))
    return runs.regret()


KINDS = {
    kind.__name__: kind
    for kind in (
        *(ball_with_100_agents, sweep, few_updates, boss_fight, unequal_sides, short_play, kill),
        *(
            sweep_with_a_curriculum,
            rivals_without_team_ids,
            self_play_collapse,
            zero_sum_without_self_play,
            changed_reward,
            misleading_reward,
        ),
        *(
            endless,
            endless_collapse,
            one_agent,
            curriculum,
            ramp_with_a_collapse,
            late_collapse,
            slow_decline,
            stop_at_any_moment,
        ),
    )
}


def measure(kind: str, seed: int) -> Regret:
    with tempfile.TemporaryDirectory() as folder:
        return KINDS[kind](Trainings(Path(folder), seed))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    print("| Kind of run | In the Editor | With a build | CPU seconds |\n|---|---|---|---|")
    everything: list[Regret] = []
    for kind in args.kinds:
        started = time.process_time()
        everything += (found := [measure(kind, seed) for seed in args.seeds])
        cells = [", ".join(f"{value:.3f}" for value in column) for column in zip(*found, strict=True)]
        print(f"| {kind} | {' | '.join(cells)} | {time.process_time() - started:.0f} |", flush=True)
    columns = list(zip(*everything, strict=True))
    print(f"| mean, and most | {' | '.join(f'{fmean(each):.3f}, {max(each):.3f}' for each in columns)} | |")
    return int(any(fmean(each) >= MOST_MEAN or max(each) > MOST_OF_ANY for each in columns))


if __name__ == "__main__":
    sys.exit(main())
