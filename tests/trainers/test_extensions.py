"""The examples of docs/extending.md, and extensions that go wrong."""

import dataclasses
import json
import logging
import re
import sys

import numpy as np
import pytest
import torch
import yaml

from envs.games.archery import Archery
from envs.games.ball import Ball
from tests.support.brains import KINDS, LSTM, stirred
from tests.support.inline import run_inline
from tests.support.playing import mean_return, onnx_player
from tests.support.running import ROOT, learn, scalars, write_config
from tests.support.toys import ECHO, Echo
from tests.support.training import changed, new_trainer, recent, train
from trainers.algorithms import PPOTrainer, Trainer
from trainers.errors import SettingsError
from trainers.networks.actor import Actor
from trainers.networks.critics import Critic
from trainers.policy import Policy, export_onnx, load_policies_from_checkpoint
from trainers.policy.checkpoint import read_checkpoint
from trainers.policy.custom_body import NetworkBody
from trainers.results.stats import StatsWriter
from trainers.testing import simulate_trajectory

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
MODULES = dict(re.findall(r"```python\n# (\w+)\.py\n(.*?)```", PAGE, re.S))
FILES = [yaml.safe_load(text) for text in re.findall(r"```yaml\n(.*?)```", PAGE, re.S) if "Connector" not in text]
WANDB = """
import dataclasses
import json

class init:
    def __init__(self, **given):
        self.calls = [given]

    def define_metric(self, name, step_metric):
        self.calls.append([name, step_metric])

    def log(self, values):
        self.calls.append(values)

    def finish(self):
        with open("wandb.json", "w", encoding="utf-8") as file:
            json.dump(self.calls, file)
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the examples' modules and a stand-in for wandb."""
    for name, code in (MODULES | {"wandb": WANDB}).items():
        (tmp_path / f"{name}.py").write_text(code, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in [*MODULES, "wandb"]:
        sys.modules.pop(name, None)


def all_examples():
    """The first four are released: they must keep working as they stand."""
    settings = {key: value for file in FILES[:4] for key, value in file["default_settings"].items()}
    return {"stats_writers": FILES[0]["stats_writers"], "default_settings": settings | {"max_steps": 1600}}


def check_all_took_effect(folder):
    logged, state = scalars(folder / "results/ppo/3DBall"), read_checkpoint(folder / "results/ppo/3DBall/checkpoint.pt")
    (_, first), *_, (_, last) = logged["Losses/Weight Size"]
    assert last < first and logged["Policy/Calm Reward"][-1][1] > 0 and "Policy/Calm Value Estimate" in logged
    assert "body.custom.blocks.1.weight" in state["policy"]["weights"] and (folder / "results/ppo/3DBall.onnx").exists()
    started, defined, *summaries = json.loads((folder / "wandb.json").read_text(encoding="utf-8"))
    assert started["name"] == "ppo" and all(defined[1] in values for values in summaries)
    sent = [values["3DBall/Policy/Entropy"] for values in summaries]
    assert sent == pytest.approx([value for _, value in logged["Policy/Entropy"]]) and len(sent) == 4


def test_the_examples_work_together_by_import_path_and_a_checkpoint_imports_none(folder):
    assert len(MODULES) == len(FILES) == 5
    output = learn(folder, write_config(folder, **all_examples()), "--env=builtin:ball", "--strict")
    assert output.count("WARNING") == output.count("learned little or nothing") == 1  # The run is that short.
    check_all_took_effect(folder)
    with pytest.raises(SettingsError, match=r"a checkpoint imports nothing.\nFix: import residual first"):
        load_policies_from_checkpoint("results/ppo")
    __import__("residual")
    assert list(load_policies_from_checkpoint("results/ppo")) == ["3DBall"]
    assert not {"calm", "decayed"} & sys.modules.keys()


def test_they_work_through_entry_points(folder):
    paths = {"trainer_type": "decayed:DecayedPPO", "network_body": "residual:Residual", "reward_signal": "calm:Calm"}
    groups = paths | {"stats_writer": "wandb_writer:WandbWriter"}
    (info := folder / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n", encoding="utf-8")
    listed = "".join(f"[playcoach.{group}]\n{path.partition(':')[0]} = {path}\n" for group, path in groups.items())
    (info / "entry_points.txt").write_text(listed, encoding="utf-8")
    text = json.dumps(all_examples()["default_settings"])
    for path in paths.values():
        text = text.replace(path, path.partition(":")[0])
    for resume in (False, True):
        run_inline(folder, Ball(), {"3DBall": json.loads(text)}, resume=resume)
        if not resume:
            check_all_took_effect(folder)


def test_a_users_body_and_signal_are_learned_with(folder):
    config = {
        "hyperparameters": {"batch_size": 128, "buffer_size": 512, "learning_rate": 0.005},
        "network_settings": {"body": "residual:Residual", "hidden_units": 16, "num_layers": 1},
        "reward_signals": {"calm.Calm": {"gamma": 0, "limit": 0.5}},
        "max_steps": 6000,
    }
    # The third action is the arrow, of which only the first is calm.
    _, episodes, stats = train(Archery(), config)
    assert stats["Policy/Calm Reward"] > 4.5 and recent(episodes) < 0.6


class Flat(NetworkBody):
    def __init__(self, spec):
        super().__init__(spec)
        self.sizes = [int(np.prod(shape)) for shape in spec.sensors]
        self.layers = torch.nn.Sequential(torch.nn.Linear(sum(self.sizes), 7), torch.nn.Dropout(), torch.nn.Tanh())
        self.layers[0].bias.requires_grad_(False)

    def forward(self, sensors):
        return self.layers(torch.cat([s.reshape(-1, size) for s, size in zip(sensors, self.sizes, strict=True)], 1))


class Fancy(Flat):
    def forward(self, sensors):
        return super().forward(sensors).sin()


class Unexportable(Flat):
    def forward(self, sensors):
        return super().forward(sensors).cumsum(1)


class Broken(NetworkBody, StatsWriter):
    def write_stats(self, category, values, step):
        raise ConnectionError("the server is away")


@pytest.fixture
def named(monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", sys.modules[__name__])
    return lambda cls: f"mine:{cls.__name__}"


@pytest.mark.parametrize("trainer_type", ["ppo", "sac", "poca"])
@pytest.mark.parametrize("kind", ["goal", "entities"])
def test_a_body_fits_every_trainer_and_sensor(tmp_path, named, trainer_type, kind):
    brain, settings = KINDS[kind][0], {"body": named(Flat), "normalize": True, **LSTM}
    trainer = new_trainer(
        brain, {"trainer_type": trainer_type, "hyperparameters": {"batch_size": 8}, "network_settings": settings}
    )
    before = trainer.policy.get_weights()
    trainer.process_trajectory(simulate_trajectory(9, brain, group_size=2))
    trainer.update()
    after = trainer.policy.get_weights()
    assert [np.array_equal(after[name], before[name]) for name in before if "custom" in name] == [False, True]
    export_onnx(stirred(trainer.policy), tmp_path / "checked.onnx")


@pytest.mark.parametrize(
    ("body", "words", "exports"), [(Fancy, "operators Sin", True), (Unexportable, "cannot be written", False)]
)
def test_what_unity_may_not_run_is_said_before_training(tmp_path, named, caplog, body, words, exports):
    with caplog.at_level(logging.WARNING):
        run, _ = run_inline(tmp_path, Ball(), {"3DBall": {"network_settings": {"body": named(body)}, "max_steps": 50}})
    assert caplog.text.count(words) == 1 and (run / "3DBall.onnx").exists() == exports


@pytest.mark.parametrize(
    ("body", "words"), [("os:getcwd", "is not a NetworkBody"), ("mine:Broken", "NotImplementedError")]
)
def test_a_body_that_is_none_is_named(named, body, words):
    with pytest.raises(SettingsError, match=f"{body}.*{words}"):
        Policy(Ball.SPEC, {"network_settings": {"body": body}})


def test_a_failing_writer_is_reported_once_and_loses_nothing(tmp_path, named, caplog):
    settings = {"3DBall": {"max_steps": 300, "summary_freq": 100}}
    _, logged = run_inline(tmp_path, Ball(), write_config(tmp_path, settings, stats_writers=[named(Broken)]))
    assert caplog.text.count("Broken failed (ConnectionError: the server is away)") == 1
    assert len(logged["3DBall", "Step"]) == 3


class LateEcho(Echo):
    """Pays a step after the choice, so only a value that is carried back can teach it."""

    STEP_LIMIT = 2

    def restart(self, agents):
        super().restart(agents)
        self.shown[agents, 1] = 0

    def advance(self, actions):
        has_chosen, sign = self.shown[:, 1] == 1, self.shown[:, 0] > 0
        self.shown[:, 0] = np.where(actions.discrete[:, 0] == sign, 1, -1)
        self.shown[:, 1] = 1
        return 1.0 * (has_chosen & sign), has_chosen


def test_the_dqn_learns_resumes_and_exports(folder):
    assert MODULES["dqn"].count("\n") < 100
    config = changed(FILES[4]["default_settings"], max_steps=2500, network_settings__hidden_units=16)
    run, _ = run_inline(folder, LateEcho(), {"Echo": config})
    assert mean_return(LateEcho(), onnx_player(run / "Echo.onnx", "deterministic_"), 200) == 1
    before = read_checkpoint(run / "Echo/checkpoint.pt")
    _, logged = run_inline(folder, LateEcho(), {"Echo": config | {"max_steps": 5600, "summary_freq": 200}}, resume=True)
    assert min(logged["Echo", "Environment/Cumulative Reward"]) > 0.9 and max(logged["Echo", "Losses/Q Loss"]) < 0.01
    steps = [state["optimizers"]["actor"]["steps"] for state in (before, read_checkpoint(run / "Echo/checkpoint.pt"))]
    assert 250 < steps[0] < steps[1] < steps[0] + 100  # It refilled its buffer, and then Adam counted on.


class Forgetful(Trainer):
    """Sets the right weights for Echo, and leaves `policy.version` alone."""

    updated_at = 0

    def process_trajectory(self, trajectory):
        self.step += len(trajectory)

    def rows_until_update(self):
        return max(self.updated_at + 200 - self.step, 0)

    def update(self):
        self.updated_at = self.step
        self.actor.body.dense[0].weight.data[:] = torch.tensor([1.0, 0])
        self.actor.logits.weight.data[:] = torch.tensor([[-50.0], [50.0]])
        return {}


@pytest.mark.parametrize("threaded", [False, True])
def test_weights_reach_the_games_though_a_trainer_does_not_count_its_updates(tmp_path, threaded):
    config = {"trainer_type": f"{__name__}:Forgetful", "max_steps": 2000, "summary_freq": 500, "threaded": threaded}
    _, logged = run_inline(tmp_path, Echo(), {"Echo": config | {"network_settings": {"num_layers": 1}}})
    assert logged["Echo", "Environment/Cumulative Reward"][-1] == 1


class OwnShapes(PPOTrainer):
    TANH_ACTIONS = True

    @classmethod
    def make_actor(cls, spec):
        return Actor(dataclasses.replace(spec, hidden_units=8))

    def make_critic(self, signals):
        return Critic(dataclasses.replace(self.actor.spec, hidden_units=24), signals)


def test_a_trainer_chooses_its_actor_its_distribution_and_its_critic_also_for_inference(tmp_path):
    trainer = OwnShapes(Ball.SPEC)
    assert (trainer.actor.body.size, trainer.critic.body.size) == (8, 24)
    assert "Tanh" in str(trainer.policy.action_connectors) and "Tanh" not in str(
        PPOTrainer(Ball.SPEC).policy.action_connectors
    )
    config = {"3DBall": ECHO | {"trainer_type": f"{__name__}:OwnShapes", "max_steps": 600}}
    run, _ = run_inline(tmp_path, Ball(), config)
    assert load_policies_from_checkpoint(run)["3DBall"].network.spec.tanh
    stops = iter([False] * 10)
    run_inline(tmp_path, Ball(), config, lambda: next(stops, True), resume=True, inference=True)
