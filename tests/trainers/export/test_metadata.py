"""What a model says about itself, and how its memory is fed."""

import json

import numpy as np
import onnx
import pytest

from envs.brain import BatchedStepResult, observation_spec
from tests.support.inline import run_inline
from tests.support.toys import ECHO, Echo
from trainers.export.model import checked_model
from trainers.export.unity_model import UnityModel
from trainers.policy import Policy


class NamedEcho(Echo):
    SPEC = Echo.SPEC._replace(observation_specs=[observation_spec([2], "Знак")])


@pytest.mark.slow
def test_a_model_names_its_run_step_score_sensors_and_actions_and_nothing_of_the_machine(learn_here, tmp_path):
    run, _ = run_inline(tmp_path, NamedEcho(), {"Echo": ECHO | {"max_steps": 320}}, run_id="jump-3")
    (text,) = (entry.value for entry in onnx.load(run / "Echo.onnx").metadata_props if entry.key == "playcoach")
    stored = json.loads(text)
    assert text.isascii() and tmp_path.name.encode() not in (run / "Echo.onnx").read_bytes()
    assert (stored["format_version"], stored["behavior"], stored["run"], stored["step"]) == (1, "Echo", "jump-3", 320)
    assert stored["sensors"] == [{"name": "Знак", "shape": [2]}] and stored["discrete_branches"] == [2]
    assert 0.3 < stored["score"]["mean_return"] < 0.9
    (seen,) = stored["ranges"]
    assert seen["low"] == pytest.approx([-2, -1], abs=0.05) and seen["high"] == pytest.approx([2, 1], abs=0.05)
    for file in (run / "Echo.onnx", run / "Echo/checkpoint.pt"):
        shown = " ".join(learn_here("inspect", file).out.split())
        assert all(fact in shown for fact in ("run jump-3", "step 320", "score mean return 0.", "sensors Знак 2"))


def test_memory_at_the_start_of_an_episode_is_fed_as_unity_feeds_it():
    settings = {"network_settings": {"hidden_units": 4, "memory": {"memory_size": 4, "sequence_length": 2}}}
    model = UnityModel(checked_model(Policy(Echo.SPEC, settings, 0)), "The model")

    def memory_after(*steps):
        """Each step is a list of one agent's records, as (what it sees, done)."""
        model.begin(0)
        for records in steps:
            seen, done = np.float32(records).T
            step = BatchedStepResult([np.c_[seen, seen]], 0 * done, done, 0 * done, np.zeros(len(done), int), None)
            assert len(model.act(step, Echo.SPEC.action_spec).discrete) == (done == 0).sum()
        return model.memories[0].tolist()

    afresh = memory_after([(3, False)])
    assert memory_after([(1, False)], [(2, True), (3, False)]) == afresh
    assert memory_after([(1, False)], [(2, True)], [(3, False)]) == memory_after([(2, False)], [(3, False)]) != afresh
