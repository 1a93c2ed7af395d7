"""Which trainer and settings suit a behavior, and why."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gymnasium.spaces import flatdim

from envs.description import describe_behavior
from envs.game import Behavior
from envs.spaces import leaf_spaces
from trainers.connectors.agent import image_axes
from trainers.networks.spec import SMALLEST_SIDE
from trainers.settings import TrainerSettings
from trainers.settings.fields import WITH_ADDITIONS
from trainers.settings.hyperparameters import (
    AutoHyperparameters,
    FastPPOHyperparameters,
    FastSACHyperparameters,
    caution_for,
)
from trainers.settings.network import Encoder

AUTO = "auto"
# How to learn, which auto decides. All other settings describe the task or the run, and are kept.
_DECIDED = (
    "network_settings.normalize",
    "network_settings.hidden_units",
    "network_settings.num_layers",
    "network_settings.vis_encode_type",
    "network_settings.goal_conditioning_type",
    "network_settings.entity_encode_type",
    "network_settings.normalize_entities",
    "network_settings.history",
    "network_settings.memory",
    "reward_signals.extrinsic.gamma",
    "time_horizon",
    "threaded",
)
_REPLAY_MEGABYTES, _REPLAY_MEGABYTES_WITH_IMAGES, _LARGEST_REPLAYED_IMAGE = 256, 512, 48 * 48 * 3
_FEW_NUMBERS, _MOST_NUMBERS_TO_REMEMBER = 32, 1024
_SUMMARY_FREQ = 5000
_MOST_EPOCHS_WITH_MEMORY = 4


class Choice(NamedTuple):
    """What auto made of a behavior. `reasons` explain the settings that it chose, by their dotted keys."""

    settings: TrainerSettings
    reasons: dict[str, str]
    ignored: list[str]


def choose(behavior: Behavior, requested: TrainerSettings, earlier: TrainerSettings | None = None) -> Choice:
    """The same game and file always give the same choice, on any machine, so that a run can be resumed anywhere.

    `earlier` are the settings of weights that it is to start from. It keeps their network, as their skill needs it.
    """
    assert isinstance(requested.hyperparameters, AutoHyperparameters)
    trainer_type, why = _trainer_for(behavior, requested, earlier)
    chosen: dict[str, tuple[Any, str]] = {
        "trainer_type": (trainer_type, why),
        "network_settings.normalize": (True, "observations of any size are standardised"),
        "network_settings.hidden_units": (128, "small enough for a game's frame"),
        "network_settings.num_layers": (2, ""),
        "network_settings.vis_encode_type": _image_encoder(behavior),
        "network_settings.goal_conditioning_type": ("none", "a goal is one more observation"),
        "network_settings.entity_encode_type": ("pooling", ""),
        "network_settings.normalize_entities": (True, ""),
        "network_settings.history": (0, ""),
    }
    if "extrinsic" in requested.reward_signals:
        gamma = 0.995 if trainer_type == "fast_sac" else 0.99
        chosen["reward_signals.extrinsic.gamma"] = gamma, "the highest; it is lower while episodes or the run are short"
    if requested.summary_freq == TrainerSettings().summary_freq:
        chosen["summary_freq"] = _SUMMARY_FREQ, ""
    chosen |= (
        _off_policy(behavior, requested)
        if trainer_type == "fast_sac"
        else _on_policy(behavior, requested, trainer_type)
    )
    if earlier:
        network = earlier.network_settings.model_dump(context=WITH_ADDITIONS)
        network["vis_encode_type"] = fitting_encoder(behavior, earlier.network_settings.vis_encode_type)
        network["history"] = network["history"] or _history(behavior)
        if trainer_type == "fast_sac" or requested.network_settings.memory:
            del network["memory"]
        chosen |= {key: (each, "") for name, each in network.items() if is_ignored(key := f"network_settings.{name}")}
        if trainer_type != "fast_sac":
            chosen["network_settings.history"] = 0, ""
    if requested.hyperparameters.updates_per_step:
        chosen["threaded"] = False, "updates_per_step is fixed, so the game waits for updates and a seed repeats"
    else:
        chosen["threaded"] = True, "it learns while the game plays, as much as there is time for"

    data: dict[str, Any] = requested.model_dump(context=WITH_ADDITIONS) | {"hyperparameters": {}}
    for key, (value, _) in chosen.items():
        *parents, last = key.split(".")
        _at(data, parents)[last] = value
    reasons = {key: why for key, (_, why) in chosen.items() if why}
    return Choice(TrainerSettings.of(data), reasons, list(_ignored(requested)))


def explain(name: str, behavior: Behavior, choice: Choice) -> str:
    why, agents = choice.reasons, f"{behavior.agents} agent{'s' if behavior.agents != 1 else ''}"
    title, *found = describe_behavior(name, behavior)
    lines = [f"{title}, {agents} so far", *found]
    lines.append(f"    auto picks {choice.settings.trainer_type}: {why['trainer_type']}.")
    lines.append(f"    Observations and rewards are scaled for you, and {why['threaded']}.")
    if choice.ignored:
        lines.append(f"    It ignores these settings: {', '.join(choice.ignored)}.")
    return "\n".join(lines)


def is_ignored(key: str) -> bool:
    """Whether auto decides the setting of this dotted key, whatever a file says."""
    return key in _DECIDED or (key.startswith("hyperparameters.") and key != "hyperparameters.updates_per_step")


def _shapes(behavior: Behavior) -> list[tuple[int, ...]]:
    """Those of its sensors, as they reach the network."""
    if not behavior.spaces.are_sensors:
        return [_shape_of(space) for space in leaf_spaces(behavior.spaces.observation)]
    shapes = [sensor.shape for sensor in behavior.spec.observation_specs]
    # A stack of frames is one image.
    return [(*shape[1:3], shape[0] * shape[3]) if len(shape) == 4 else shape for shape in shapes]


def _shape_of(space: Any) -> tuple[int, ...]:
    """Of Gymnasium's spaces, images are kept and all else becomes a vector."""
    if axes := image_axes(space):
        return (*(space.shape[axis] for axis in axes), 1)[:3]
    return (flatdim(space),)


def _trainer_for(behavior: Behavior, requested: TrainerSettings, earlier: TrainerSettings | None) -> tuple[str, str]:
    if behavior.in_groups:
        return "fast_poca", "its agents are in groups, and this one credits each for what the group earns"
    network = requested.network_settings
    if network.body:
        return "fast_ppo", "it has a network of your own, which this one can train"
    if earlier and "extrinsic" in requested.reward_signals:
        replays = earlier.trainer_type in ("sac", "fast_sac") and not earlier.network_settings.memory
        return (
            "fast_sac" if replays else "fast_ppo",
            f"it starts from weights of {earlier.trainer_type}, and keeps their network",
        )
    if sum(math.prod(shape) for shape in _shapes(behavior) if len(shape) == 3) > _LARGEST_REPLAYED_IMAGE:
        return "fast_ppo", "its images are large, so that there is no time to replay them often"
    if network.memory and not _history(behavior):
        return "fast_ppo", "it is to remember more than a few vectors, which takes an LSTM"
    if "extrinsic" not in requested.reward_signals:
        return "fast_ppo", "its rewards are all learned, so that those of old steps go out of date"
    return "fast_sac", "replaying old steps many times saves new ones"


def _history(behavior: Behavior) -> int:
    """The past observations that it may remember. More of them cost time, and help only where there are few."""
    numbers = sum(shape[0] for shape in _shapes(behavior) if len(shape) == 1)
    return 0 if not 0 < numbers <= _MOST_NUMBERS_TO_REMEMBER else 3 if numbers <= _FEW_NUMBERS else 1


def fitting_encoder(behavior: Behavior, encoder: Encoder) -> Encoder:
    """This one, unless the game has got an image that is too small for it."""
    fits = all(min(shape[:2]) >= SMALLEST_SIDE[encoder] for shape in _shapes(behavior) if len(shape) == 3)
    return encoder if fits else _image_encoder(behavior)[0]


def _image_encoder(behavior: Behavior) -> tuple[Encoder, str]:
    sides = [min(shape[:2]) for shape in _shapes(behavior) if len(shape) == 3]
    largest = max(map(math.prod, _shapes(behavior)), default=0)
    if sides and (min(sides) < 20 or (min(sides) < 36 and largest <= 8192)):
        return "fully_connected", "an image is too small for convolutions"
    return "simple", "the cheapest convolutions" if sides else ""


def _time_horizon(behavior: Behavior, longest: int) -> int:
    """Many agents hand in shorter trajectories, so that learning does not wait long for them."""
    return max(min(2048 // max(behavior.agents, 1), longest), 8)


def _off_policy(behavior: Behavior, requested: TrainerSettings) -> dict[str, tuple[Any, str]]:
    has_images = any(len(shape) == 3 for shape in _shapes(behavior))
    megabytes = _REPLAY_MEGABYTES_WITH_IMAGES if has_images else _REPLAY_MEGABYTES
    chosen: dict[str, tuple[Any, str]] = {
        "time_horizon": (_time_horizon(behavior, 32), "steps reach the trainer soon"),
        "network_settings.history": (_history(behavior), "it remembers if the game turns out to need that"),
        "network_settings.memory": (None, ""),
        "hyperparameters.buffer_megabytes": (megabytes, "so that a laptop has room for the Editor too"),
        "hyperparameters.exploration": (1.0, "it searches while rewards are rare"),
        "hyperparameters.save_replay_buffer": (True, "--resume forgets nothing"),
    }
    if requested.network_settings.memory:
        chosen["hyperparameters.always_remember"] = True, "in place of an LSTM"
    if len(requested.reward_signals) > 1:
        chosen["hyperparameters.reward_signal_steps_per_update"] = 32, ""
    if (caution := caution_for(behavior.spec.action_spec.continuous_size)) > 1:
        rate = round(FastSACHyperparameters().learning_rate / caution, 5)
        chosen["hyperparameters.learning_rate"] = rate, "among many actions, what each one does is hard to see"
    if not behavior.spec.action_spec.continuous_size:
        chosen["hyperparameters.n_step"] = 8, "one choice changes little, so its effect takes more steps to show"
        chosen["hyperparameters.n_step_without_ends"] = 8, ""
    if fixed := getattr(requested.hyperparameters, "updates_per_step", None):
        return chosen | {"hyperparameters.steps_per_update": (1 / fixed, "from updates_per_step")}
    return chosen | {
        "hyperparameters.steps_per_update": (0.5, "a slow game gets up to two updates for each step"),
        "hyperparameters.max_steps_per_update": (32, "a fast game gets fewer, and waits only beyond this"),
    }


def _on_policy(behavior: Behavior, requested: TrainerSettings, trainer_type: str) -> dict[str, tuple[Any, str]]:
    is_costly = any(len(shape) > 1 for shape in _shapes(behavior))
    sequence = requested.network_settings.sequence_length
    horizon = max(_time_horizon(behavior, 64), sequence)
    buffer_size = max(512 if is_costly else 1024, behavior.agents * horizon // 2, 16 * sequence)
    batch_size = max(min(buffer_size // 8, 512), sequence)
    chosen: dict[str, tuple[Any, str]] = {
        "time_horizon": (horizon, "steps reach the trainer soon"),
        "hyperparameters.buffer_size": (buffer_size, "small buffers make many updates"),
        "hyperparameters.batch_size": (batch_size, ""),
    }
    if is_costly and trainer_type == "fast_ppo":
        chosen["hyperparameters.shared_critic"] = True, "images and entities are encoded only once"
    if any(len(shape) == 3 for shape in _shapes(behavior)):
        chosen["hyperparameters.target_kl"] = 0.05, "images leave time for few passes, so each must move further"
    most = FastPPOHyperparameters().num_epoch
    if requested.network_settings.memory:
        most = _MOST_EPOCHS_WITH_MEMORY
        chosen["hyperparameters.num_epoch"] = most, "more passes over a buffer can make an LSTM forget what it knew"
    if fixed := getattr(requested.hyperparameters, "updates_per_step", None):
        epochs = min(math.ceil(fixed * batch_size), most)
        chosen["hyperparameters.num_epoch"] = epochs, f"from updates_per_step, up to {most}"
    return chosen


def _ignored(requested: TrainerSettings) -> Iterator[str]:
    """The keys that were set to something, and that auto decides itself."""
    defaults = AutoHyperparameters().model_dump()
    for key, value in requested.hyperparameters.model_dump().items():
        if is_ignored(f"hyperparameters.{key}") and (key not in defaults or value != defaults[key]):
            yield key
    written, plain = requested.model_dump(), TrainerSettings().model_dump()
    for key in _DECIDED:
        *parents, last = key.split(".")
        if last != "memory" and _at(written, parents).get(last) not in (None, _at(plain, parents).get(last)):
            yield last


def _at(data: Mapping[str, Any], keys: list[str]) -> Any:
    for key in keys:
        data = data.get(key, {})
    return data
