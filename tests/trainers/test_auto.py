"""`trainer_type: auto`: what it picks, what it says, and that what it picks learns."""

from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from gymnasium.spaces import Box, Discrete

from envs.game import Behavior
from envs.games import game_class
from envs.spaces import BehaviorSpaces
from tests.support.brains import KINDS, behavior
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.running import learn, mean_rewards
from tests.support.toys import Echo
from tests.support.training import new_trainer, recent, train
from trainers.algorithms import trainer_class
from trainers.auto.choice import choose, explain
from trainers.auto.games import games_to_start
from trainers.auto.starter_file import starter_file
from trainers.errors import SettingsError
from trainers.policy import export_onnx, load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint
from trainers.settings import TrainerSettings, load_options, preset_path
from trainers.settings.loading import Sources, load_sources
from trainers.sweep.loop import SweepLoop
from trainers.testing import simulate_trajectory

VECTOR = behavior([8], continuous=2)


def seen(spec, agents=10, in_groups=False):
    return Behavior(spec, BehaviorSpaces.of(spec), ["A?team=0"], agents, in_groups)


def auto(updates_per_step=None, **settings):
    return {"trainer_type": "auto", "hyperparameters": {"updates_per_step": updates_per_step}} | settings


@pytest.mark.parametrize(("actions", "rate"), [(0, 1e-3), (3, 1e-3), (6, 5e-4), (39, 3.3e-4)])
def test_many_continuous_actions_get_a_lower_learning_rate(actions, rate):
    choice = choose(seen(behavior([5], continuous=actions, branches=[2])), TrainerSettings.of(auto()))
    assert choice.settings.hyperparameters.learning_rate == rate


@pytest.mark.parametrize(
    ("found", "task", "expected"),
    [
        (seen(VECTOR), {}, "fast_sac"),
        (seen(behavior([5], [2], continuous=1, branches=[3], goal=1), agents=2000), {}, "fast_sac"),
        (seen(behavior([5], continuous=40, branches=[3, 3])), {}, "fast_sac"),
        (seen(VECTOR, in_groups=True), {"self_play": {}}, "fast_poca"),
        (seen(VECTOR), {"self_play": {}}, "fast_sac"),
        (seen(VECTOR, agents=1), {"network_settings": {"memory": {"sequence_length": 2000}}}, "fast_sac"),
        (seen(behavior([9, 9, 2], branches=[2])), {"network_settings": {"memory": {}}}, "fast_ppo"),
        (seen(VECTOR), {"reward_signals": {"extrinsic": {}, "rnd": {}}}, "fast_sac"),
        (seen(VECTOR), {"reward_signals": {"rnd": {}}}, "fast_ppo"),
        (seen(VECTOR), {"behavioral_cloning": {"demo_path": "a.demo"}}, "fast_sac"),
        (seen(behavior([84, 84, 3], branches=[2])), {}, "fast_ppo"),
        (seen(behavior([32, 32, 3], branches=[2])), {}, "fast_sac"),
        (seen(behavior([6, 4], branches=[2])), {}, "fast_sac"),
    ],
)
def test_it_picks_by_the_kind_of_game_and_keeps_the_task(found, task, expected):
    given = TrainerSettings.of(auto(max_steps=1234, **task))
    chosen = choose(found, given)
    assert (chosen.settings.trainer_type, chosen.settings.max_steps, chosen.ignored) == (expected, 1234, [])
    for key in ("self_play", "behavioral_cloning"):
        assert getattr(chosen.settings, key) == getattr(given, key)
    signals = given.model_dump()["reward_signals"]
    if expected == "fast_sac":
        signals["extrinsic"]["gamma"] = 0.995
    assert chosen.settings.model_dump()["reward_signals"] == signals
    remembers = chosen.settings.network_settings.memory or getattr(
        chosen.settings.hyperparameters, "always_remember", 0
    )
    assert bool(remembers) == bool(given.network_settings.memory)


@pytest.mark.parametrize(
    "spec", [*(spec for spec, _ in KINDS.values()), behavior([3, 3, 2], [64, 64, 1], branches=[2])]
)
@pytest.mark.parametrize("in_groups", [False, True])
def test_every_kind_of_behavior_gets_a_trainer_that_updates_and_exports(spec, in_groups, tmp_path):
    settings = choose(seen(spec, in_groups=in_groups), TrainerSettings.of(auto(0.01))).settings.model_dump()
    settings["hyperparameters"] |= {"buffer_size": 20, "batch_size": 8}
    if settings["trainer_type"] == "fast_sac":
        settings["hyperparameters"] |= {"buffer_init_steps": 0, "steps_per_update": 5}
    trainer = new_trainer(spec, settings)
    before = trainer.policy.get_weights()
    trainer.process_trajectory(simulate_trajectory(24, spec))
    assert np.isfinite(list(trainer.update().values())).all()
    assert any((weights != before[name]).any() for name, weights in trainer.policy.get_weights().items())
    export_onnx(trainer.policy, tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("space", "trainer_type", "history"),
    [
        (Box(0, 255, (3, 84, 84), np.uint8), "fast_ppo", 0),
        (Box(0, 255, (40, 40), np.uint8), "fast_sac", 0),
        (Box(-1, 1, (4, 5)), "fast_sac", 3),
        (Discrete(1000), "fast_sac", 1),
    ],
)
def test_a_space_of_gymnasium_counts_as_the_network_will_see_it(space, trainer_type, history):
    spaces = BehaviorSpaces(space, Discrete(2))
    chosen = choose(Behavior(spaces.to_behavior_spec(), spaces, ["A"]), TrainerSettings.of(auto())).settings
    assert (chosen.trainer_type, chosen.network_settings.history) == (trainer_type, history)


@pytest.mark.parametrize(
    ("spec", "megabytes"), [(behavior([8], branches=[5000]), 256), (behavior([900], [30, 30, 3], continuous=300), 512)]
)
def test_the_replay_buffer_keeps_to_its_budget_with_all_of_its_columns(spec, megabytes):
    trainer = new_trainer(spec, choose(seen(spec), TrainerSettings.of(auto())).settings.model_dump())
    trainer.process_trajectory(simulate_trajectory(3, spec))
    assert 0.99 * megabytes < trainer.buffer.nbytes / 2**20 <= megabytes


@pytest.mark.parametrize(
    ("updates_per_step", "memory", "passes"),
    [(None, None, 10), (None, {}, 4), (1, None, 10), (1, {}, 4), (0.01, {}, 2)],
)
def test_an_lstm_gets_fewer_passes_over_a_buffer(updates_per_step, memory, passes):
    given = TrainerSettings.of(auto(updates_per_step, network_settings={"memory": memory}))
    assert choose(seen(VECTOR, in_groups=True), given).settings.hyperparameters.num_epoch == passes


@pytest.mark.parametrize(("shape", "target_kl"), [([84, 84, 3], 0.05), ([6, 4], 0.02)])
def test_an_update_on_images_moves_the_policy_further(shape, target_kl):
    chosen = choose(seen(behavior(shape, branches=[2]), in_groups=True), TrainerSettings.of(auto()))
    assert chosen.settings.hyperparameters.target_kl == target_kl


def test_changing_the_type_in_a_tuned_file_is_enough_and_it_names_what_it_ignores(tmp_path):
    path = tmp_path / "c.yaml"
    path.write_text(preset_path("memory").read_text(encoding="utf-8").replace(": ppo", ": auto"), encoding="utf-8")
    chosen = choose(seen(VECTOR), load_options(path, strict=True).behaviors["Memory"])
    assert sorted(chosen.ignored) == [
        "batch_size",
        "buffer_size",
        "hidden_units",
        "learning_rate",
        "num_epoch",
        "num_layers",
    ]
    said = explain("Memory", seen(VECTOR), chosen)
    assert "vector of 8" in said and "2 continuous" in said and "auto picks fast_sac" in said
    assert "ignores these settings: batch_size" in said and len(said.splitlines()) <= 6


@pytest.mark.parametrize("name", ["Ball", "a: b # c", "Bäll\n😀", "null"])
@pytest.mark.parametrize(
    "task",
    [
        {},
        {
            "self_play": {},
            "network_settings": {"memory": {}},
            "connectors": [{"ClipRewardAgentConnector": {"limit": 2}}],
        },
        {"reward_signals": {"extrinsic": {}, "gail": {"demo_path": "my: demos", "strength": 1e-5}}, "max_steps": 7},
    ],
)
def test_the_starter_file_loads_to_the_very_choices(name, task, tmp_path):
    options = load_options(None, {"default_settings": auto(**task), "environment_parameters": {"mass": 2}})
    chosen, path = choose(seen(VECTOR), options.settings_for(name)), tmp_path / "c.yaml"
    path.write_text(starter_file(options, {name: seen(VECTOR)}, {name: chosen}), encoding="utf-8")
    loaded = load_options(path, strict=True)
    assert loaded.behaviors[name].model_dump() == chosen.settings.model_dump()
    assert loaded.environment_parameters == options.environment_parameters
    assert "max_steps: " in path.read_text(encoding="utf-8") and "# Small enough" in path.read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("cores", "gigabytes", "env", "settings", "games"),
    [
        (2, 16, {}, auto(), 1),
        (8, 16, {}, auto(), 3),
        (64, 64, {}, auto(), 8),
        (16, 3, {}, auto(), 2),
        (16, 16, {"num_envs": 1}, auto(), 1),
        (16, 16, {"env_path": None}, auto(), 1),
        (16, 16, {}, auto(0.5), 1),
        (16, 16, {}, {"trainer_type": "ppo"}, 1),
    ],
)
def test_it_starts_as_many_builds_as_the_machine_pays_for(cores, gigabytes, env, settings, games, monkeypatch):
    monkeypatch.setattr("psutil.cpu_count", lambda: 256)  # The host's, of which the process may use fewer.
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda process: range(cores), raising=False)
    monkeypatch.setattr("trainers.system.cgroups._groups", lambda controller: [])
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=gigabytes * 2**30))
    options = load_options(None, {"default_settings": settings, "env_settings": {"env_path": "Game.exe"} | env})
    assert games_to_start(options) == games


class Untidy(Echo):
    prize = 1.0

    def pay(self, right):
        return self.prize * right

    def observe(self, agents):
        return [1000 + 5 * self.shown[agents]]


@pytest.mark.parametrize("prize", [1e-6, 1e6])
@pytest.mark.parametrize("task", [{}, {"network_settings": {"memory": {"sequence_length": 1, "memory_size": 16}}}])
@pytest.mark.slow
def test_huge_observations_and_tiny_or_huge_rewards_are_learned_from(prize, task):
    game = Untidy(0)
    game.prize = prize
    _, episodes, _ = train(game, auto(0.1, max_steps=8000, **task), lambda done: recent(done) > 0.93 * prize)
    assert recent(episodes) > 0.93 * prize


@pytest.mark.slow
def test_a_fixed_ratio_repeats_and_the_run_holds_the_choices_and_resumes_with_its_buffer(tmp_path, caplog):
    def run(name, steps, **mode):
        settings = {"Archery": auto(0.05, max_steps=steps)}
        folder, _ = run_inline(tmp_path, game_class("archery")(0), settings, run_id=name, **mode)
        return folder, load_policies_from_checkpoint(folder)["Archery"].get_weights()

    (folder, first), (_, second) = run("a", 1500), run("b", 1500)
    np.testing.assert_equal(first, second)
    stored = load_options(folder / "configuration.yaml", strict=True).behaviors["Archery"]
    assert (stored.trainer_type, stored.hyperparameters.steps_per_update, stored.threaded) == ("fast_sac", 20, False)
    with caplog.at_level("INFO", "trainers"):
        _, resumed = run("a", 1600, resume=True)
    assert "steps of experience from" in caplog.text
    assert any((weights != first[name]).any() for name, weights in resumed.items())


@pytest.mark.slow
def test_with_only_default_settings_the_stored_file_lists_the_behaviors(tmp_path):
    folder, _ = run_inline(tmp_path, Echo(0), load_options(None, {"default_settings": {"max_steps": 50}}))
    stored = yaml.safe_load((folder / "configuration.yaml").read_text(encoding="utf-8"))
    assert list(stored["behaviors"]) == ["Echo"] and stored["behaviors"]["Echo"]["max_steps"] == 50


@pytest.mark.slow
def test_the_flag_learns_hybrid_actions_while_the_game_plays_and_init_writes_its_choices(tmp_path):
    (tmp_path / "task.yaml").write_text("behaviors: {Archery: {max_steps: 30000, time_horizon: 9}}", encoding="utf-8")
    output = learn(tmp_path, "task.yaml", "--auto", "--env=builtin:archery", "--seed=1")
    assert "auto picks fast_sac" in output and "ignores these settings: time_horizon" in output
    assert mean_rewards(output)[-1] > 0.9
    assert mean_return(game_class("archery")(9), onnx_player(tmp_path / "results/ppo/Archery.onnx"), 200) > 0.9
    learn(tmp_path, "init", "task.yaml", "--env=builtin:archery")
    written, stored = (load_options(tmp_path / name) for name in ("config.yaml", "results/ppo/configuration.yaml"))
    assert written.behaviors["Archery"].model_dump() == stored.behaviors["Archery"].model_dump()
    assert "already exists" in learn(tmp_path, "init", "--env=builtin:archery", code=1)


class Grouped(Echo):
    """Echo with fewer agents, who are in a group from their first step."""

    AGENTS = 4

    def reset(self):
        steps = super().reset()
        steps[self.KEY].group_id[:] = 1
        return steps


@pytest.mark.slow
def test_a_run_goes_on_with_its_first_choices_whatever_the_game_or_the_command_says_now(tmp_path, caplog):
    def run(game, settings, **mode):
        folder, _ = run_inline(tmp_path, game, {"Echo": settings}, **mode)
        return read_checkpoint(folder / "Echo/checkpoint.pt")

    first = run(Echo(0), auto(0.02, max_steps=1200))
    regrouped = run(Grouped(0), auto(0.02, max_steps=1400), resume=True)
    assert regrouped["policy"]["settings"] == first["policy"]["settings"] | {"max_steps": 1400}
    forgotten = run(Echo(0), {"max_steps": 1500}, resume=True)
    assert "goes on with fast_sac and its stored settings, not with ppo" in caplog.text
    assert first["gradient_steps"] < regrouped["gradient_steps"] < forgotten["gradient_steps"]

    caplog.clear()
    run_inline(tmp_path, Echo(0), tmp_path / "results/ppo/configuration.yaml", resume=True)
    assert "goes on with fast_sac" not in caplog.text
    run(Echo(0), {}, inference=True, should_stop=lambda: "goes on with fast_sac" in caplog.text)
    assert run(Grouped(0), auto(0.02, max_steps=20), force=True)["policy"]["settings"]["trainer_type"] == "fast_poca"


@pytest.mark.parametrize("task", [{}, {"network_settings": {"memory": {"sequence_length": 1, "memory_size": 4}}}])
@pytest.mark.slow
def test_another_task_gets_the_weights_but_not_the_scale_of_the_rewards(task, tmp_path):
    def run(name, prize, steps, **mode):
        game = Untidy(0)
        game.prize = prize
        folder, _ = run_inline(tmp_path, game, {"Echo": auto(0.02, max_steps=steps, **task)}, run_id=name, **mode)
        return read_checkpoint(folder / "Echo/checkpoint.pt")

    old, new = run("a", 1e6, 1200), run("b", 1, 700, initialize_from="a")
    assert old["returns"]["largest"] == 1e6 and new["returns"]["largest"] == 1
    assert new["policy"]["version"] >= old["policy"]["version"] > 0


def test_the_starter_file_keeps_a_behavior_that_comes_late(tmp_path):
    late = auto(max_steps=77, reward_signals={"extrinsic": {}, "curiosity": {"strength": 0.5}})
    options, path = load_options(None, {"behaviors": {"A": auto(), "Boss": late}}), tmp_path / "c.yaml"
    chosen = choose(seen(VECTOR), options.behaviors["A"])
    path.write_text(starter_file(options, {"A": seen(VECTOR)}, {"A": chosen}), encoding="utf-8")
    assert load_options(path, strict=True).behaviors["Boss"].model_dump() == options.behaviors["Boss"].model_dump()


def test_under_the_flag_a_behavior_of_another_type_inherits_updates_per_step():
    written = {"default_settings": auto(0.5), "behaviors": {"A": {"trainer_type": "ppo"}}}
    options = load_sources(Sources(None, written, each_behavior={"trainer_type": "auto"}))
    assert options.behaviors["A"].hyperparameters.updates_per_step == 0.5


def test_the_library_says_that_auto_is_no_class():
    with pytest.raises(SettingsError, match="name fast_sac"):
        trainer_class("auto")


class Stacked(Echo):
    SPEC = behavior([2, 6, 6, 3], branches=[2])

    def observe(self, agents):
        return [self.rng.random((len(agents), 2, 6, 6, 3), np.float32)]


@pytest.mark.slow
def test_a_stack_of_frames_is_learned_from_as_an_image():
    trainer, _, _ = train(Stacked(0), auto(0.01, max_steps=1300))
    assert trainer.actor.spec.sensors == ((6, 6, 6),) and trainer.policy.version


@pytest.mark.slow
def test_a_sweep_refuses_what_auto_ignores_and_gives_each_trial_one_game(learn_here, monkeypatch):
    def sweep(varied):
        return learn_here("sweep", "c.yaml", "--auto", "--env=builtin:ball", config=f"sweep: {varied}", code=1)

    def stop_at_the_first_trial(trial):
        raise SettingsError(f"num_envs counts as given: {'num_envs' in trial.env_settings.model_fields_set}")

    for varied in ("{learning_rate: [0.1, 0.2]}", "{hidden_units: [8, 16]}"):
        said = sweep(varied)
        assert "which auto ignores" in said.out + said.err
    monkeypatch.setattr("trainers.sweep.run.SweepLoop", lambda *given: SweepLoop(*given[:-1], stop_at_the_first_trial))
    said = sweep("{updates_per_step: [0.1, 0.2]}")
    assert "counts as given: True" in said.out + said.err
