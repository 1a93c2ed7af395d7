"""What a checkpoint, a model or a demonstration holds, in words. None of a user's code is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envs.spaces import BehaviorSpaces
from envs.unity.demos import read_demonstration
from trainers.compat.policy import stored_policy, trainer_type_of
from trainers.connectors.feel import feel_of
from trainers.errors import CheckpointError
from trainers.export.importers import operator_faults, output_faults
from trainers.export.metadata import ModelMetadata
from trainers.export.unity_model import UnityModel
from trainers.networks.spec import NetworkSpec, uses_history
from trainers.results.best_model.score import Measure, Score
from trainers.results.best_model.stored import BEST, best_checkpoints

Facts = dict[str, str]


def describe(path: Path) -> list[Facts]:
    """The facts of a file or, for a run folder, of each of its behaviors."""
    kind = ".pt" if path.is_dir() else path.suffix.lower()
    if not path.exists() or kind not in (".pt", ".onnx", ".demo"):
        cause = f"'{path}' is of no kind that is known here" if path.exists() else f"There is no file '{path}'"
        raise CheckpointError(f"{cause}.\nFix: give a .pt, .onnx or .demo file, or a run's folder.")
    if kind == ".pt":
        return [_checkpoint(state) for state in best_checkpoints(path).values()]
    return [_model(path) if kind == ".onnx" else _demonstration(path)]


def _checkpoint(state: Mapping[str, Any]) -> Facts:
    is_ours = "policy" in state
    origin = (
        f"PlayCoach {state['playcoach_version']}, format {state['format_version']}" if is_ours else "mlagents-learn"
    )
    facts = {"checkpoint of": origin, "behavior": state["behavior"], "step": str(state["step"])}
    try:
        policy = stored_policy(state)
    except CheckpointError as error:
        return facts | {"trainer": trainer_type_of(state), "network": str(error)}
    spec = NetworkSpec.from_config(policy["network"])
    parts = {
        f"the body {spec.body}" if spec.body else f"{spec.num_layers} x {spec.hidden_units} units": True,
        f"{spec.vis_encode_type} encoder": spec.of_rank(3) and not spec.body,
        "attention": spec.of_rank(2) and not spec.body,
        "goal conditioning": spec.goals,
        f"memory of {spec.memory_size}": spec.memory_size,
        "remembers what it saw": uses_history(policy["weights"]),
        "normalized": policy["filters"],
    }
    network = [part for part, present in parts.items() if present]
    facts |= {
        "trainer": policy["settings"]["trainer_type"],
        "sensors": _shapes(spec.sensors),
        "feel": _feel(feel_of(policy["settings"])),
        "actions": _actions(spec.continuous, spec.branches),
        "network": f"{', '.join(network)}; {sum(w.size for w in policy['weights'].values()):,} weights",
    }
    if is_ours:
        facts |= _origin(ModelMetadata.of(BehaviorSpaces.from_config(policy["spaces"]), state))
        facts["for Unity package"] = policy.get("unity_package") or "not recorded"
        facts["connectors"] = ", ".join(name for _, each in policy["connectors"].values() for name, _ in each)
        facts["reward signals"] = ", ".join(policy["settings"]["reward_signals"])
        facts["lessons"] = ", ".join(f"{name} {number}" for name, number in state.get("lessons", {}).items())
        facts["ELO"] = f"{state['self_play']['elo']:.1f}" if "self_play" in state else ""
        if score := (best := state.get(BEST, {})).get("score"):
            facts["best, by its"] = Measure(*best.get("measure", ())).describe(Score(*score))
    return facts


def _model(path: Path) -> Facts:
    model = UnityModel.read(path)
    stored, sizes, version = model.stored, model.constants, model.format_version
    continuous = sum(sizes.get("continuous_action_output_shape", ()))
    branches = sizes.get("discrete_action_output_shape", [])
    return {
        "model of": f"{stored.producer_name} {stored.producer_version}, opset {stored.opset_import[0].version}",
        **_origin(model.metadata),
        "feel": _feel(model.metadata.feel or {}),
        "for Unity package": _packages(model),
        "but": "; ".join(map(str, [*operator_faults(model), *output_faults(model)])),
        "inputs": ", ".join(f"{name} {_shapes([shape])}" for name, shape in model.inputs.items()),
        "outputs": ", ".join(model.outputs),
        "actions": _actions(continuous, branches, "choices in all:" if version == 2 else "branches of sizes"),
        "memory": str(sum(sizes.get("memory_size", ())) or ""),
        "weights": f"{sum(int(np.prod(array.dims)) for array in stored.graph.initializer):,}",
        "operators": ", ".join(sorted(model.operators)),
    }


def _origin(metadata: ModelMetadata) -> Facts:
    score, sensors = metadata.score, metadata.sensors
    facts = {
        "behavior": metadata.behavior,
        "run": metadata.run,
        "step": "" if metadata.step is None else str(metadata.step),
        "score": f"mean return {score.mean_return:.3f} over {score.episodes} episodes in training" if score else "",
        "parameters": ", ".join(f"{name}={value.brief()}" for name, value in (metadata.parameters or {}).items()),
        "skill": "" if metadata.skill is None else f"{metadata.skill:g} of the way from random play to that model",
    }
    if metadata.sensor_names:
        facts["sensors"] = ", ".join(f"{sensor.name} {_shapes([sensor.shape])}" for sensor in sensors)
    return facts


def _feel(feel: Mapping[str, float]) -> str:
    return ", ".join(f"{key} {value:g}" for key, value in feel.items())


def _packages(model: UnityModel) -> str:
    if model.format_version not in (2, 3):
        return "unknown"
    if model.buffer_inputs and model.takes_scrambled_buffers:
        suited = f"{'1.9' if model.format_version == 2 else '2.0'} to 2.3 only, as it has a Buffer Sensor"
    elif model.buffer_inputs:
        suited = "3.0 and later only, as it has a Buffer Sensor"
    else:
        suited = "1.x, and later ones without memory" if model.format_version == 2 else "2.0 and later"
    return f"{model.package}; it suits {suited}" if model.package else suited


def _demonstration(path: Path) -> Facts:
    demo = read_demonstration(path)
    ends = np.flatnonzero(demo.steps.done)
    mean = f", with a mean return of {demo.steps.reward[: ends[-1] + 1].sum() / len(ends):.3f}" if len(ends) else ""
    return {
        "demonstration": demo.name or path.stem,
        "behavior": demo.behavior_key,
        "sensors": _shapes([sensor.shape for sensor in demo.spec.observation_specs]),
        "actions": _actions(*demo.spec.action_spec),
        "records": f"{len(demo.steps)}, of which {int(demo.acted.sum())} are decisions to learn from",
        "whole episodes": f"{len(ends)}{mean}",
    }


def _shapes(shapes: Sequence[Sequence[int]]) -> str:
    return ", ".join("x".join(map(str, shape)) for shape in shapes)


def _actions(continuous: int, branches: Sequence[int], label: str = "branches of sizes") -> str:
    kinds = [f"{continuous} continuous"] if continuous else []
    if any(branches):
        kinds.append(f"discrete {label} {list(branches)}")
    return " and ".join(kinds)
