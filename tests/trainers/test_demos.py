"""`--demo`: which behavior gets a recording, and what it learns from it."""

import contextlib
import logging
import shutil

import numpy as np
import pytest
import yaml
from mlagents_envs.base_env import ActionTuple

from envs.game import survey
from envs.games.archery import Archery
from envs.games.maze import Maze
from envs.unity.channels import EngineConfigurationChannel
from envs.unity.demos import DemonstrationError
from tests.support.demos import ChangedArchery, archer, maze_demo, maze_expert, recorded
from tests.support.games import Noise
from tests.support.inline import Summaries, playing, run_inline
from tests.support.wire import ScriptedPlayer, brain, demo_file, info, step
from tests.trainers.live.test_plays import ScriptedEditor
from trainers.cli.parser import parse_arguments
from trainers.cli.train import options_from
from trainers.demos.assignment import DemoAssigner
from trainers.hub.privacy import shared_yaml
from trainers.live.plays import Plays
from trainers.policy.checkpoint import read_checkpoint
from trainers.run import train
from trainers.settings import RunOptions
from trainers.workers.launch import open_game

REWARD = "Environment/Cumulative Reward"
SMALL = {"hyperparameters": {"buffer_size": 128, "batch_size": 128}, "network_settings": {"hidden_units": 16}}


@pytest.fixture
def folder(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "Demos").mkdir()
    recorded(tmp_path / "Demos/archer.demo", Archery(), archer, 10)
    return tmp_path / "Demos"


def assigned(path, listed=(), **specs):
    assigner = DemoAssigner(RunOptions(demos=[str(path)], behaviors=dict.fromkeys(listed, {})))  # noqa: RUF024
    found = assigner.assign(survey(Noise(specs)))
    return {name: [each.path.name for each in recordings] for name, recordings in found.items()}


def test_each_file_goes_to_the_behavior_that_it_fits(folder, caplog):
    maze_demo(folder)
    shutil.copy(folder / "maze.demo", folder / "maze_0.demo")
    demo_file(folder / "aborted.demo", [(info(0), {"continuous": [0]})])
    (folder / "maze.demo.meta").write_text("Unity's", encoding="utf-8")
    both = assigned(folder, Archery=ChangedArchery.SPEC, Twin=Archery.SPEC, Renamed=Maze.SPEC)
    assert both == {"Archery": ["archer.demo"], "Renamed": ["maze_0.demo"]} and "aborted.demo" in caplog.text
    assert assigned(folder, Maze=Maze.SPEC) == {"Maze": ["maze_0.demo"]}
    assert "recorded for 'Archery', and is for no behavior of the game. It is left out" in caplog.text
    assert assigned(folder / "maze.demo", listed=["Maze"], Twin=Maze.SPEC) == {}  # It may appear later.


def test_a_path_that_teaches_nothing_stops_the_run(folder):
    with pytest.raises(DemonstrationError, match=r"no demonstration at '.*typo'"):
        assigned(folder / "typo", Archery=Archery.SPEC)
    with pytest.raises(DemonstrationError, match=r"is for no behavior of the game.\nFix: record 'Maze'"):
        assigned(folder, Maze=Maze.SPEC)
    with pytest.raises(DemonstrationError, match="fits 'A' and 'B' alike"):
        assigned(folder, A=Archery.SPEC, B=Archery.SPEC)


@pytest.mark.slow
@pytest.mark.parametrize("trainer", ["auto", "ppo", "poca", "sac"])
def test_a_clumsy_teacher_shows_the_way_through_the_maze(tmp_path, trainer):
    def clumsy(game, obs, rng=np.random.default_rng(0)):  # noqa: B008
        right = maze_expert(game).discrete
        return ActionTuple(discrete=np.where(rng.random(right.shape) < 0.3, rng.integers(4, size=right.shape), right))

    own = {"auto": {"updates_per_step": 0.1}, "sac": {"steps_per_update": 32}}.get(trainer, {"buffer_size": 2048})
    settings = {"trainer_type": trainer, "hyperparameters": own, "max_steps": 7000, "summary_freq": 1500}
    options = RunOptions(default_settings=settings, demos=[recorded(tmp_path / "a.demo", Maze(), clumsy, 10)])
    assert run_inline(tmp_path, Maze(), options)[1]["Maze", REWARD][-1] > 0.25  # Alone, none ever arrives.


@pytest.mark.slow
def test_auto_follows_the_teacher_of_an_earlier_game_in_states_that_it_never_showed(folder):
    class Unrewarded(ChangedArchery):
        def _records(self, agents, done):
            earned.extend(self._owed[agents][self._shots[agents] > 0])
            self._owed[agents] = 0
            return super()._records(agents, done)

    earned, settings = [], {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.5}, "max_steps": 2200}
    run_inline(folder, Unrewarded(), RunOptions(default_settings=settings, demos=[str(folder)]))
    assert np.mean(earned[:500]) < 0.06 < 0.09 < np.mean(earned[-300:])  # The teacher earns 0.2 a shot.


@pytest.mark.slow
def test_a_resume_in_a_changed_folder_keeps_the_flag_and_a_push_does_not_show_it(folder, monkeypatch, caplog):
    def learn(*flags):
        with playing(ChangedArchery()):
            return train(options_from(parse_arguments(["--env=builtin:archery", *flags])), [Summaries()])

    monkeypatch.chdir(folder.parent)
    (folder / "c.yaml").write_text(yaml.safe_dump({"default_settings": SMALL}), encoding="utf-8")
    run = learn("Demos/c.yaml", "--demo", "Demos", "--demo=Demos/archer.demo", "--max-steps=200").absolute()
    assert "Archery learns from 50 demonstrated steps, in archer.demo" in caplog.text and "is fitted" in caplog.text
    stored = yaml.safe_load((run / "configuration.yaml").read_text(encoding="utf-8"))
    assert (
        stored["demos"] == ["Demos", "Demos/archer.demo"] and not stored["behaviors"]["Archery"]["behavioral_cloning"]
    )
    assert b"Demos" not in shared_yaml(run / "configuration.yaml") + (run / "Archery/checkpoint.pt").read_bytes()
    monkeypatch.chdir(folder)
    learn("--resume", f"--results-dir={run.parent}", "--max-steps=300")
    saved = read_checkpoint(run / "Archery/checkpoint.pt")
    assert saved["demos"]["steps"] == saved["step"] >= 300
    learn("--resume", f"--results-dir={run.parent}", "--max-steps=400", "--demo=")
    assert "demos" not in read_checkpoint(run / "Archery/checkpoint.pt")


def test_learn_live_picks_up_a_new_recording_and_only_that_starts_cloning_anew(tmp_path, caplog):
    class Editor(ScriptedEditor):
        def wait_for_play(self, should_stop):
            if len(self.games) in (3, 1):
                recorded(tmp_path / f"{len(self.games)}.demo", Archery(len(self.games)), archer, 2)
            return super().wait_for_play(should_stop)

    mode = {"results_dir": str(tmp_path / "results"), "run_id": "a", "carry_on": True}
    options = RunOptions(default_settings=SMALL | {"max_steps": 150}, demos=[str(tmp_path)], checkpoint_settings=mode)
    editor = Editor([Archery() for _ in range(4)])
    with contextlib.closing(Plays(options, lambda: options.model_copy(deep=True), Summaries)) as plays:
        plays.run(editor, lambda: editor.is_closed)
    first, *later = (read_checkpoint(tmp_path / f"results/a-{play}/Archery/checkpoint.pt") for play in range(1, 5))
    assert "demos" not in first and "This Play goes on without it" in caplog.text
    assert [len(each["demos"]["checksums"]) for each in later] == [1, 1, 2]


def test_a_recorder_that_was_left_on_is_pointed_out(folder, caplog):
    assigner = DemoAssigner(RunOptions(demos=[str(folder)]))
    maze_demo(folder)
    assigner.warn_of_own_play()
    assert "perhaps the agent's own play: maze.demo." in caplog.text


def test_the_editor_keeps_its_own_speed_until_an_agent_asks_for_a_decision(free_port):
    player = ScriptedPlayer(free_port, [step({"B": [info(0)]}, [brain("B", 1)])] * 2)
    game = open_game(RunOptions(demos=["Demos"], env_settings={"editor_port": free_port}), 0, None)
    game.reset()
    game.step({})
    game.close()
    engine = EngineConfigurationChannel().channel_id.bytes_le
    assert [engine in reply.unity_input.rl_input.side_channel for reply in player.replies[1:3]] == [False, True]
