"""The model file for Unity."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from envs.nested import leaves
from envs.spaces import is_continuous, leaf_spaces
from envs.unity.images import version_numbers
from trainers.buffers import SampleBatch
from trainers.connectors import ObsPreprocessorConnector
from trainers.connectors.actions import SquashActionsConnector, TanhActionsConnector
from trainers.connectors.feel import feel_of
from trainers.errors import ExportError, PlayCoachError, UnsupportedPartError
from trainers.export.feel import FeelGraph
from trainers.export.legacy import add_legacy_inputs, add_legacy_outputs
from trainers.export.metadata import METADATA_KEY, ModelMetadata
from trainers.export.mistakes import Errors, Mistakes
from trainers.export.packages import BARRACUDA, LAST_LEGACY_PACKAGE, LEGACY, PACKAGE_KEY
from trainers.networks.graph import INT64, Graph, Value
from trainers.networks.onnx_messages import ModelProto
from trainers.networks.spec import Heads, Weights, mask_logits
from trainers.system.files import write_atomically

if TYPE_CHECKING:
    from trainers.export.unity_model import UnityModel
    from trainers.policy.policy import Policy

logger = logging.getLogger(__name__)

_OFFICIAL_OPERATORS = """
    Add ArgMax Cast Clip Concat Constant Conv Div Exp Gemm Identity LSTM LeakyRelu Less Log MatMul MaxPool Mul
    Multinomial Pow RandomNormalLike ReduceMean ReduceSum Relu Reshape Sigmoid Slice Softmax Sqrt Squeeze Sub Tanh
    Transpose Unsqueeze
"""


def export_onnx(policy: Policy, path: str | Path, *, legacy: bool = False, unity_package: str | None = None) -> None:
    """Write the model for that version of Unity's package; by default, for the one that the policy was trained with.

    `legacy` stands for the packages 1.x. The file is written only after onnxruntime has shown that the model acts
    like `policy`.
    """
    write_atomically(Path(path), checked_model(policy, package_for(policy, legacy, unity_package), warn=True))


def package_for(policy: Policy, legacy: bool, unity_package: str | None) -> str:
    package = unity_package or policy.unity_package
    if unity_package and not version_numbers(unity_package):
        raise ExportError(f"unity_package is {unity_package!r}.\nFix: give a version such as '2.0.1'.")
    if legacy and not LEGACY.include(package):
        if unity_package:
            raise ExportError(f"legacy is for the packages 1.x, and not for {package}.\nFix: leave out one of the two.")
        return LAST_LEGACY_PACKAGE
    return package


def checked_model(
    policy: Policy,
    package: str | None = None,
    warn: bool = False,
    checkpoint: Mapping[str, Any] | None = None,
    mistakes: Mistakes | None = None,
) -> bytes:
    """For `package`, or else the policy's own. With `warn`, what may yet go wrong in Unity is logged.

    `checkpoint` is the state that holds the policy. The model takes its run, step and score from there.
    With `mistakes`, they are added to the model that has been checked.
    """
    # These load onnxruntime and torch, so only on demand.
    from trainers.export.check import check_model
    from trainers.export.flatten import flatten_as_reshape
    from trainers.export.unity_model import UnityModel
    from trainers.networks.actor import blank_actor, without_unused_history

    package = package or policy.unity_package
    spec, weights = without_unused_history(policy.network.spec, policy.get_weights())
    if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
        raise ExportError(f"The weights {broken[0]} hold NaN or infinity, so no model is written.")
    # A copy on the CPU: a GPU may round convolutions and LSTMs to TF32, which is more than the check allows.
    live = policy.with_network(blank_actor(spec))
    live.set_weights(weights)
    live.deterministic = True
    live.freeze_filters()
    sensors = _game_sensors(live)
    metadata = ModelMetadata.of(policy.spaces, checkpoint or {})
    metadata.skill = mistakes.skill if mistakes else None
    metadata.feel = feel_of(dict(policy.config)) or None

    def built(mistakes: Mistakes | None) -> tuple[bytes, UnityModel]:
        data = _build(live, weights, [sensor.shape[1:] for sensor in sensors], package, mistakes)
        data = _described(flatten_as_reshape(data), package, metadata)
        model = UnityModel(data, "The exported model", deterministic=True)
        _require_no_fault(model, package)
        return data, model

    try:
        data, model = built(None)
        check_model(model, live, sensors)
        if mistakes:
            data, model = built(mistakes)
    except ExportError:
        raise
    except Exception as error:  # A user's body or connector can raise anything, and so can onnxruntime.
        cause = str(error).partition("\nFix:")[0] if isinstance(error, PlayCoachError) else repr(error)
        raise ExportError(
            f"The exported model does not run, so it is not written: {cause}\n"
            "Fix: if you have a body or a to_onnx method of your own, make it work for any number of agents."
        ) from error
    if warn:
        _warn_of_doubts(model, live.network.spec.body)
    return data


def _require_no_fault(model: UnityModel, package: str) -> None:
    from trainers.export.importers import faults_in

    if faults := faults_in(model, package):
        raise UnsupportedPartError(
            f"Unity package {package} cannot run this model: {'; '.join(map(str, faults))}. So no .onnx file is "
            f"written; the checkpoints run from Python.\nFix: {'; '.join(fault.remedy for fault in faults)}."
        )


def _warn_of_doubts(model: UnityModel, body: str | None) -> None:
    from trainers.export.importers import operator_faults

    if model.buffer_inputs and not version_numbers(model.package):
        logger.warning(
            "The game's Unity package is not known, so the model is for 3.0 and later. An older package would read "
            "its Buffer Sensor in the wrong order.\nFix: for one of those, give its version: --unity-package=2.0.1."
        )
    for fault in operator_faults(model):
        logger.warning("The model does not suit every Unity package: %s.\nFix: for those, %s.", fault, fault.remedy)
    if body and (untried := model.operators.difference(_OFFICIAL_OPERATORS.split())):
        logger.warning(
            "The body %s needs the ONNX operators %s, which ML-Agents' own models do not use. "
            "Try the first exported model in Unity.",
            *(body, ", ".join(sorted(untried))),
        )


def _game_sensors(live: Policy) -> list[np.ndarray]:
    """Blank inputs of the model. For Gymnasium's spaces they are the preprocessor's output, and it is removed."""
    record = live.blank_record()
    connectors = live.agent_connectors.connectors
    if not live.spaces.are_sensors and connectors and isinstance(connectors[0], ObsPreprocessorConnector):
        (record,) = connectors.pop(0)(record)
    return leaves(record.data[SampleBatch.NEXT_OBS])


def _build(
    policy: Policy, weights: Weights, shapes: list[tuple[int, ...]], package: str, mistakes: Mistakes | None
) -> bytes:
    actor: Any = policy.network
    graph, spec, legacy = Graph(actor.named_parameters()), actor.spec, LEGACY.include(package)
    if legacy and policy.feel:
        raise UnsupportedPartError(
            "A model with reaction_time or action_change_cost keeps them in its memory, which the packages 1.x cannot "
            "give it, so no .onnx file is written.\nFix: upgrade the game to package 2.0 or later and export with "
            "--unity-package, or train without those settings."
        )
    if legacy and mistakes:
        raise UnsupportedPartError(
            "A model with --skill keeps its mistakes in its memory, which the packages 1.x cannot give it.\n"
            "Fix: upgrade the game to package 2.0 or later, or train with difficulty_levels."
        )
    if legacy:
        sensors = add_legacy_inputs(graph, spec, shapes)
    else:
        sensors = [graph.input(f"obs_{i}", (s[2], *s[:2]) if len(s) == 3 else s) for i, s in enumerate(shapes)]
    if BARRACUDA.include(package):
        sensors = [_unscrambled(graph, s) if len(s.shape) == 2 and min(s.shape) else s for s in sensors]
    masks = graph.input("action_masks", [sum(spec.branches)]) if spec.branches else None
    sampled = not policy.config.network_settings.deterministic
    feel = FeelGraph(graph, policy, sampled) if policy.feel else None
    memory_size = feel.memory_size if feel else spec.state_size
    if errors := Errors(graph, spec, memory_size) if mistakes else None:
        memory, memory_size = errors.own_memory, errors.memory_size
    else:
        memory = graph.input("recurrent_in", [1, memory_size]) if memory_size else None
    forbidden = None if masks is None else masks * -1 + 1
    if feel and memory:
        heads = feel.run(sensors, memory)
    else:
        heads = [actor.to_onnx(graph, policy.agent_connectors.to_onnx(graph, sensors), memory)]
    if mistakes and errors:
        heads = [mistakes.added_to(each, errors.values, spec, forbidden) for each in heads]
    graph.constant_output("version_number", [2 if legacy else 3])  # Of the format, for Unity.
    graph.constant_output("memory_size", [memory_size])
    continuous = _add_continuous_outputs(graph, policy, heads, weights, sampled, feel) if spec.continuous else []
    if not continuous:
        # A connector that changes discrete actions cannot be exported either, so each is asked all the same.
        scratch = Graph()
        policy.action_connectors.to_onnx(scratch, scratch.input("none", [0]))
    logits = [] if masks is None else [mask_logits(each.logits, forbidden) for each in heads]
    discrete = _add_discrete_outputs(graph, policy, logits, sampled) if logits and not legacy else []
    if legacy:
        add_legacy_outputs(graph, spec, continuous[-1] if continuous else None, logits[0] if logits else None)
    if memory_size:
        after = feel.memory_after(heads, continuous, discrete) if feel else heads[0].memory
        graph.output("recurrent_out", errors.memory_after(after) if errors else after)
    return graph.to_bytes(weights)


def _described(data: bytes, package: str, metadata: ModelMetadata) -> bytes:
    model = ModelProto.FromString(data)
    if package:
        model.metadata_props.add(key=PACKAGE_KEY, value=package)
    model.metadata_props.add(key=METADATA_KEY, value=metadata.to_json())
    return bytes(model.SerializeToString())


def _unscrambled(graph: Graph, rows: Value) -> Value:
    """Undoes `packages.scrambled`."""
    return graph.reshape(graph.transpose(rows, 2, 1), rows.shape)


def _add_continuous_outputs(
    graph: Graph, policy: Policy, heads: list[Heads], weights: Weights, sampled: bool, feel: FeelGraph | None
) -> list[Value]:
    """Gives the deterministic actions, of the first heads, and the sampled ones, of the last."""

    def for_the_game(samples: Value, run: int) -> Value:
        actions: Value = policy.action_connectors.to_onnx(graph, samples)
        return feel.smoothed(actions, run) if feel else actions

    best = for_the_game(heads[0].mean, 0)
    if sampled:
        mean, log_std, *_ = heads[-1]
        std = graph.op("Exp", log_std) if log_std else np.exp(weights["log_std"])
        drawn = mean + graph.op("RandomNormalLike", mean, dtype=1) * std
        actions = for_the_game(drawn, -1)
    else:
        # This changes nothing, but Sentis 2.1.0 refuses equal outputs. Only the limit 1 has been seen to work there.
        limit = 1 if _acts_within_one(policy) else np.inf
        actions = graph.clip(best, -limit, limit)
    graph.output("continuous_actions", actions)
    graph.constant_output("continuous_action_output_shape", [policy.network.spec.continuous])
    graph.output("deterministic_continuous_actions", best)
    return [best, actions]


def _acts_within_one(policy: Policy) -> bool:
    """True for every Unity game, unless the settings list action connectors."""
    kinds = [type(connector) for connector in policy.action_connectors.connectors]
    boxes = filter(is_continuous, leaf_spaces(policy.action_space))
    is_squashed_last = kinds[-1:] in ([SquashActionsConnector], [TanhActionsConnector])
    return is_squashed_last and all(np.all(box.low == -1) and np.all(box.high == 1) for box in boxes)


def _add_discrete_outputs(graph: Graph, policy: Policy, logits: list[Value], sampled: bool) -> list[Value]:
    """Gives the deterministic actions, of the first logits, and the sampled ones, of the last."""
    spec = policy.network.spec
    best, drawn = [], []
    for branch in spec.branch_slices:
        own_logits = [graph.slice(each, branch.start, branch.stop) for each in logits]
        probabilities = [graph.op("Softmax", each, axis=1) for each in own_logits]
        best.append(graph.op("ArgMax", probabilities[0], axis=1, keepdims=1, shape=[1]))
        if sampled:
            log_p = graph.op("Log", probabilities[-1])
            drawn.append(graph.op("Multinomial", log_p, dtype=INT64, sample_size=1, shape=[1]))
        else:  # The same choice by another way, since Sentis 2.1.0 refuses equal outputs.
            drawn.append(graph.op("ArgMax", own_logits[0], axis=1, keepdims=1, shape=[1]))
    actions = [graph.concat(best), graph.concat(drawn)]
    graph.output("discrete_actions", actions[1], INT64)
    graph.constant_output("discrete_action_output_shape", [spec.branches])
    graph.output("deterministic_discrete_actions", actions[0], INT64)
    return actions
