import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.support.brains import KINDS, behavior, network, stirred
from tests.support.games import CountingConnector
from tests.support.playing import onnx_player
from trainers.connectors import ActionConnector
from trainers.errors import ExportError
from trainers.policy import Policy, export_onnx
from trainers.testing import create_batchedstep_from_brainparams

SAFE = (
    "Add Sub Mul Div Gemm Sigmoid Concat Slice Clip Constant Identity Exp RandomNormalLike Softmax Log Multinomial "
    "ArgMax Conv LeakyRelu Relu Reshape LSTM Transpose Squeeze MatMul Pow Sqrt ReduceSum ReduceMean Less Cast "
    "Unsqueeze Tanh MaxPool"
)


def interface(path):
    """{name: (type, shape after the first axis)}"""
    graph = onnx.load(path).graph
    return {
        value.name: (value.type.tensor_type.elem_type, [d.dim_value for d in value.type.tensor_type.shape.dim[1:]])
        for value in [*graph.input, *graph.output]
    }


@pytest.mark.parametrize("trainer_type", ["ppo", "sac"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_keeps_to_unitys_rules_and_acts_like_its_policy(tmp_path, kind, trainer_type):
    brain, config = KINDS[kind]
    policy, rng = stirred(Policy(brain, {"trainer_type": trainer_type} | config, seed=0)), np.random.default_rng(0)
    export_onnx(policy, tmp_path / "m.onnx")
    model = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert ([(o.domain, o.version) for o in model.opset_import], model.ir_version) == ([("", 9)], 6)
    assert {node.op_type for node in model.graph.node} <= set(SAFE.split())
    stored = {array.name: onnx.numpy_helper.to_array(array) for array in model.graph.initializer}
    constants = {
        n.output[0]: stored[n.input[0]].tolist()
        for n in model.graph.node
        if n.op_type == "Identity" and n.input[0] in stored
    }
    spec = policy.network.spec
    assert constants == {
        "version_number": [3],
        "memory_size": [spec.state_size],
        **({"continuous_action_output_shape": [spec.continuous]} if spec.continuous else {}),
        **({"discrete_action_output_shape": [list(spec.branches)]} if spec.branches else {}),
    }
    policy.deterministic, unity = True, onnx_player(tmp_path / "m.onnx", "deterministic_")
    for _ in range(3):
        step = create_batchedstep_from_brainparams(KINDS[kind][0], 4)
        step.obs = [
            rng.integers(256, size=o.shape, dtype=np.uint8) if o.ndim == 4 else rng.normal(2, 1, o.shape).astype("f")
            for o in step.obs
        ]
        found, expected = unity(step), policy.act(step).actions
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=1e-4)
        np.testing.assert_array_equal(found.discrete, expected.discrete)


def test_a_model_samples_like_its_policy_and_respects_masks(tmp_path):
    brain = behavior([3], continuous=2, branches=[4])
    policy = stirred(Policy(brain, network(), 0))
    export_onnx(policy, tmp_path / "m.onnx")
    step = create_batchedstep_from_brainparams(brain, 20_000)
    step.action_mask[0][:, 1] = True
    figures = [
        [*a.continuous.mean(0), *a.continuous.std(0), *np.bincount(a.discrete[:, 0], minlength=4) / 20_000]
        for a in (onnx_player(tmp_path / "m.onnx")(step), policy.act(step).actions)
    ]
    np.testing.assert_allclose(*figures, atol=0.02)
    assert figures[0][5] == 0


@pytest.mark.parametrize(
    ("official", "brain", "settings"),
    [
        ("continuous-3DBall", behavior([8], continuous=2), {}),
        ("discrete-Basic", behavior([20], branches=[3]), {}),
        ("visual-3DBall", behavior([84, 84, 12], continuous=2), {}),
        ("attention-Sorter", behavior([20, 23], [10], [8], branches=[3, 3, 3]), {}),
        ("lstm-Hallway", behavior([105], [3], branches=[5]), {"memory": {}}),
        ("hybrid-lstm", behavior([8], continuous=2, branches=[2, 3]), {"memory": {}}),
    ],
)
def test_the_interface_is_that_of_the_official_models(tmp_path, shared_data, official, brain, settings):
    export_onnx(Policy(brain, network(**settings)), tmp_path / "m.onnx")
    ours, theirs = interface(tmp_path / "m.onnx"), interface(shared_data / "onnx" / f"{official}.onnx")
    # The oldest official models predate the deterministic outputs.
    assert {name: kind for name, kind in ours.items() if name in theirs or "deterministic" not in name} == theirs


def test_a_users_connector_is_built_in_and_checked(tmp_path):
    config = {"connectors": [{"tests.support.games:CountingConnector": {"scale": 5}}], **network()}
    policy = stirred(Policy(behavior([3], continuous=1), config, 0))
    export_onnx(policy, tmp_path / "good.onnx")
    assert onnxruntime.InferenceSession(tmp_path / "good.onnx").get_inputs()[0].shape == ["batch", 3]
    assert policy.agent_connectors.connectors[0].calls == 0

    class Wrong(CountingConnector):
        def to_onnx(self, graph, tensors):
            return tensors

    policy.agent_connectors.prepend(Wrong(None, 5))
    with pytest.raises(ExportError, match="differ from the policy"):
        export_onnx(policy, tmp_path / "bad.onnx")
    assert [path.name for path in tmp_path.iterdir()] == ["good.onnx"]


def test_what_unity_cannot_reproduce_is_named(tmp_path):
    class Swap(ActionConnector):
        def transform(self, ac_data):
            return ac_data

    with pytest.raises(ExportError, match="FrameStackAgentConnector"):
        export_onnx(
            Policy(behavior([3], continuous=1), {"connectors": ["FrameStackAgentConnector"]}), tmp_path / "m.onnx"
        )
    policy = Policy(behavior([3], branches=[2]))
    policy.action_connectors.append(Swap(None))
    with pytest.raises(ExportError, match="Swap"):
        export_onnx(policy, tmp_path / "m.onnx")


def test_broken_weights_are_never_exported(tmp_path):
    policy = Policy(behavior([3], continuous=1))
    policy.set_weights(policy.get_weights() | {"log_std": np.float32([[np.nan]])})
    with pytest.raises(ExportError, match="NaN"):
        export_onnx(policy, tmp_path / "m.onnx")


@pytest.mark.parametrize("first", ["onnx", "trainers.networks.graph"])
@pytest.mark.slow
def test_models_are_written_without_importing_onnx_and_it_still_loads_beside_them(first):
    code = f"import sys, {first}, trainers.networks.graph as g; print('onnx' in sys.modules); import onnx; "
    code += "graph = g.Graph(); graph.output('y', graph.input('x', [2]) * 2); "
    code += "onnx.checker.check_model(onnx.load_from_string(graph.to_bytes({})), full_check=True)"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8", check=True)
    assert result.stdout.strip() == str(first == "onnx")
