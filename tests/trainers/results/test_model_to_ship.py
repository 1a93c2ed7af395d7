"""The model that goes into the game: which one it is, its copy, and the difficulty levels."""

import logging
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.toys import ECHO, Echo
from tests.support.training import changed
from trainers.errors import ExportError, PlayCoachError
from trainers.export.unity_model import UnityModel
from trainers.policy.checkpoint import read_checkpoint
from trainers.results.best_model.levels import spread
from trainers.settings import load_options
from trainers.training import play_off

pytestmark = pytest.mark.slow


class Collapsing(Echo):
    def pay(self, right):
        return right if self.frames < 64 else -right


class Reversed(Echo):
    def pay(self, right):
        return 0.5 * (1 - right)


def earns(model, game=Echo):
    return mean_return(game(9), onnx_player(model), 300)


def test_the_best_model_is_copied_during_the_run_and_named_at_its_end(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    folder, game, seen = tmp_path / "Assets/Models", Collapsing(), []
    folder.mkdir(parents=True)
    copy, meta = folder / "Echo.onnx", folder / "Echo.onnx.meta"
    meta.write_text("guid: 1", encoding="utf-8")
    settings = {"Echo": ECHO | {"max_steps": 4000, "checkpoint_interval": 1000}}
    run, _ = run_inline(tmp_path, game, settings, lambda: seen.append(copy.exists()), copy_model_to=str(folder))
    best = (run / "Echo-best.onnx").read_bytes()
    assert any(seen) and copy.read_bytes() == best != (run / "Echo.onnx").read_bytes()
    assert set(folder.iterdir()) == {copy, meta} and meta.read_text(encoding="utf-8") == "guid: 1"
    assert re.findall("model to ship for Echo is (.*?),", caplog.text) == [str(copy)]

    # Stopped before any update, a run must not replace a trained model.
    brief = tmp_path / "results/brief/Echo"
    run_inline(tmp_path, Echo(), settings, brief.exists, copy_model_to=str(folder), run_id="brief")
    assert copy.read_bytes() == best


class Halved(Echo):
    def pay(self, right):
        return 0.5 * right


def test_the_model_in_the_game_stays_until_one_is_no_worse_or_the_game_has_changed(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    copy = tmp_path / "Assets/Echo.onnx"

    def replaces(game, steps, run_id, **mode):
        before, settings = copy.exists() and copy.read_bytes(), {"Echo": ECHO | {"max_steps": steps}}
        caplog.clear()
        run_inline(tmp_path, game, settings, seed=steps, run_id=run_id, copy_model_to=str(copy.parent), **mode)
        if before and before != copy.read_bytes():
            assert Path(re.search(r"was there is kept as (.*)\.\n", caplog.text)[1]).read_bytes() == before
        return before != copy.read_bytes()

    assert replaces(Echo(), 1500, "a")
    assert not replaces(Echo(), 300, "a", force=True) and "stays as it is" in caplog.text
    assert replaces(Echo(), 2500, "b")
    assert replaces(Halved(), 1000, "c") and "has changed from 1 to 0.5" in caplog.text
    shutil.rmtree(tmp_path / "results")  # The model still says what it has earned.
    assert not replaces(Halved(), 300, "d")


def test_a_model_of_another_feel_is_wanted_although_it_earns_less(learn_here, tmp_path):
    copy, settings = tmp_path / "Assets/Echo.onnx", ECHO | {"max_steps": 1500}
    run_inline(tmp_path, Echo(), {"Echo": settings}, copy_model_to=str(copy.parent))
    slow = settings | {"max_steps": 300, "reaction_time": 1}
    run_inline(tmp_path, Echo(), {"Echo": slow}, run_id="slow", copy_model_to=str(copy.parent))
    assert "feel reaction_time 1" in " ".join(learn_here("inspect", copy).out.split())


def test_after_a_resume_with_another_feel_the_old_best_does_not_compete(tmp_path):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 700, "action_change_cost": 1}})
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 740, "action_change_cost": 2}}, resume=True)
    assert len(list(run.glob("Echo-best-*-earlier.onnx"))) == 1


def test_the_score_of_a_model_whose_run_is_gone_does_not_count_under_other_parameters(tmp_path):
    copy = tmp_path / "Assets/Echo.onnx"
    for game, size in [(Echo(), 1), (Halved(), 2)]:
        settings = {"behaviors": {"Echo": ECHO | {"max_steps": 600}}, "environment_parameters": {"size": size}}
        run_inline(tmp_path, game, load_options(None, settings), copy_model_to=str(copy.parent))
        shutil.rmtree(tmp_path / "results")
    assert UnityModel.read(copy).metadata.parameters["size"].brief() == "2"


def test_with_a_build_a_play_off_decides_whether_a_model_of_unknown_origin_stays(tmp_path):
    def train(game, steps):
        settings = {"behaviors": {"Echo": ECHO | {"max_steps": steps}}, "env_settings": {"env_path": "builtin:ball"}}
        run_inline(tmp_path, game, load_options(None, settings), copy_model_to=str(tmp_path / "Assets"))
        shutil.rmtree(tmp_path / "results")

    train(Echo(), 1000)
    train(Reversed(), 5000)  # It earns less than the first did, but more than that does now.
    assert earns(tmp_path / "Assets/Echo.onnx", Reversed) > 0.4


def test_what_a_worker_runs_in_a_play_off_does_not_load_torch():
    code = f"import sys, {play_off.play_in_time.__module__}; sys.exit('torch' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", code]) == 0


def test_a_model_from_before_a_refused_export_is_never_shipped(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 500}})
    outdated = {(run / name).read_bytes() for name in ("Echo.onnx", "Echo-best.onnx")}
    settings, copy = {"Echo": ECHO | {"max_steps": 2000}}, tmp_path / "Models/Echo.onnx"
    caplog.clear()
    with mock.patch("trainers.export.check.check_model", side_effect=ExportError("Refused.")):
        run_inline(tmp_path, Echo(), settings, resume=True, copy_model_to=str(copy.parent))
    assert "no model to ship" in caplog.text and "model to ship for" not in caplog.text and not copy.exists()
    assert not (run / "Echo-best.onnx").exists() and next(run.glob("*-earlier.onnx")).read_bytes() in outdated
    run_inline(tmp_path, Echo(), settings, resume=True, copy_model_to=str(copy.parent))
    assert outdated.isdisjoint([copy.read_bytes(), (run / "Echo-best.onnx").read_bytes()])


def test_a_resume_for_another_package_exports_the_levels_for_it(tmp_path):
    for package, steps in [("3.0.0", 1000), ("2.0.1", 1100)]:
        settings = ECHO | {"difficulty_levels": 2, "max_steps": steps}
        options = load_options(None, {"behaviors": {"Echo": settings}, "env_settings": {"unity_package": package}})
        run, _ = run_inline(tmp_path, Echo(), options, resume=steps > 1000)
        assert [UnityModel.read(model).package for model in run.glob("Echo/levels/*.onnx")] == [package] * 2


def test_a_folder_that_cannot_take_the_copy(tmp_path):
    (tmp_path / "file").touch()
    settings = {"Echo": ECHO | {"max_steps": 600}}
    with pytest.raises(PlayCoachError, match="of --copy-model-to cannot be made"):
        run_inline(tmp_path, Echo(), settings, copy_model_to=str(tmp_path / "file"))
    assert not (tmp_path / "results").exists()
    (tmp_path / "Models/Echo.onnx").mkdir(parents=True)
    with pytest.raises(PlayCoachError, match="could not be copied to"):
        run_inline(tmp_path, Echo(), settings, copy_model_to=str(tmp_path / "Models"))
    assert (tmp_path / "results/ppo/Echo-best.onnx").exists()


def test_after_a_resume_on_a_game_that_pays_otherwise_the_old_best_loses_its_title(tmp_path, caplog):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 1000}})
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 1300}}, resume=True)
    assert "seems to have changed" not in caplog.text and not list(run.glob("*earlier*"))
    old = (run / "Echo-best.onnx").read_bytes()
    run_inline(tmp_path, Reversed(), {"Echo": ECHO | {"max_steps": 8000}}, resume=True)
    (earlier,) = run.glob("Echo-best-*-earlier.onnx")
    assert caplog.text.count("seems to have changed") == 1 and earlier.read_bytes() == old
    assert earns(run / "Echo-best.onnx", Reversed) > 0.35 > 0.15 > earns(earlier, Reversed)


def test_difficulty_levels_are_spread_by_score_and_outlive_a_resume_but_not_force(tmp_path):
    settings = changed(ECHO, difficulty_levels=3, max_steps=2000, best_episodes=200)
    settings["hyperparameters"]["learning_rate"] = 3e-3
    run, _ = run_inline(tmp_path, Echo(), {"Echo": settings})
    first = read_checkpoint(run / "Echo/levels/Echo-level1.pt")["step"]
    run_inline(tmp_path, Echo(), {"Echo": settings | {"max_steps": 5000}}, resume=True)
    returns = [earns(run / f"Echo/levels/Echo-level{number}.onnx") for number in (1, 2, 3)]
    assert min(np.diff(returns)) > 0.1 and returns[-1] > 0.9
    assert read_checkpoint(run / "Echo/levels/Echo-level1.pt")["step"] == first
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 20}}, force=True)
    assert not list(run.glob("Echo/levels/*"))


def test_spread():
    assert spread([0, 1, 2, 3, 48, 97, 99, 100], 3) == [0, 4, 7]
    assert spread([0, 90, 100], 5) == [0, 1, 2] and spread([7], 3) == [0] and spread([1, 2, 3], 2) == [0, 2]
