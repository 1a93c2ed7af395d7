"""The flat trainer sections of ML-Agents 0.16 and earlier, in today's layout. Every value keeps its line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from trainers.settings.behavior import MAX_BEHAVIORS, own_spelling
from trainers.settings.fields import Count, Section
from trainers.settings.hyperparameters import HYPERPARAMETERS
from trainers.settings.problems import Report
from trainers.settings.unknown_keys import looks_like_a_behavior
from trainers.settings.yaml.blocks import Block, Line, count_values
from trainers.settings.yaml.reader import MAX_DEPTH, MAX_VALUES

_HYPERPARAMETERS = {key for kind in HYPERPARAMETERS.values() for key in kind.model_fields}
_NETWORK = ("normalize", "hidden_units", "num_layers", "vis_encode_type")
_MEMORY = ("sequence_length", "memory_size")
_CURIOSITY = {"curiosity_strength": "strength", "curiosity_enc_size": "encoding_size"}
_FLAT = {*_HYPERPARAMETERS, *_NETWORK, "trainer", "use_recurrent", "max_steps", "time_horizon", "reward_signals"}
_GONE_BY_0_14 = {"gamma", "use_curiosity", *_CURIOSITY, "pretraining"}
_NOT_BEFORE_0_14 = {"self_play", "steps_per_update", "threaded", "init_path"}


class _Switches(Section):
    """The old keys whose values steer the conversion."""

    use_recurrent: bool = False
    use_curiosity: bool = False
    train_interval: Count = 1
    num_update: Count = 1
    reward_signal_num_update: Count = 1


def are_flat(sections: Mapping[str, Any]) -> bool:
    blocks = [section for section in sections.values() if isinstance(section, Mapping)]
    return any(not _FLAT.isdisjoint(block) for block in blocks) and not any(map(looks_like_a_behavior, blocks))


def remark_on_steps(sections: Mapping[str, Any]) -> str:
    """Sentences, after a space, on what `max_steps` counts; or nothing if the file is too new for that to differ.

    The number is not converted: only the game knows how many agents it has, and few files show their age for sure."""
    keys = {key for section in sections.values() if isinstance(section, Mapping) for key in section}
    if keys & _NOT_BEFORE_0_14:
        return ""
    change = "max_steps and summary_freq counted steps of the whole scene. Here they count the steps of each agent"
    remedy = "multiply both by the number of agents, or training will be that many times shorter"
    if telling := sorted(keys & _GONE_BY_0_14):
        return f" {telling[0]!r} dates it before 0.14, when {change}: {remedy}."
    return f" Before 0.14, {change}. If the file is that old, {remedy}."


def convert_sections(sections: Block, report: Report) -> Block:
    """`default_settings` and `behaviors`. Each behavior is complete, and must inherit nothing more."""
    converted, budget = Block(), MAX_VALUES
    if len(sections) > MAX_BEHAVIORS:
        report.error(min(sections.lines.values()), f"the file must hold at most {MAX_BEHAVIORS} behaviors.")
        return converted
    default = _resolve("default", sections, report) if "default" in sections else Block()
    for name, line in sections.lines.items():
        own = default if name == "default" else _resolve(name, sections, report)
        flat = Block(default)
        for key, value in own.items():
            flat.put(key, value, own.lines[key])
        if (budget := budget - count_values(flat)) < 0:
            report.error(line, f"with what its sections inherit, the file expands beyond {MAX_VALUES} values.")
            break
        settings = _convert(flat, Block() if own is default else own, report)
        if name != "default":
            converted.child("behaviors", line).put(name, settings, line)
        elif settings.get("trainer_type") != "bc" or "behavioral_cloning" in settings or len(sections) == 1:
            converted.put("default_settings", settings, line)
    return converted


def _resolve(name: str, sections: Block, report: Report) -> Block:
    """A section may be the name of another."""
    section = sections[name]
    for _ in range(MAX_DEPTH):
        if isinstance(section, Block | None):
            return section or Block()
        if not isinstance(section, str) or section not in sections:
            break
        section = sections[section]
    report.error(sections.lines[name], f"{name[:80]!r} must be a block of settings, or the name of one in this file.")
    return Block()


def _convert(flat: Block, own: Block, report: Report) -> Block:
    """Empties `flat`. `own` holds the keys that the section did not inherit."""
    new, lines, old_values = Block(), dict(flat.lines), Block()
    if isinstance(flat.get("reward_signals"), Mapping):
        signals = flat.child("reward_signals", None)
        signals.move("reward_signal_num_update", flat)
        signals.move("reward_signal_steps_per_update", flat)
    for key in _Switches.model_fields:
        flat.move(key, old_values)
    switches = report.validate(_Switches, old_values) or _Switches()
    flat.move("trainer", new, "trainer_type")
    trainer = own_spelling(new.get("trainer_type", "ppo"), {**HYPERPARAMETERS, "offline_bc": None})
    if trainer == "offline_bc":
        new["trainer_type"] = trainer = "bc"
    _move_hyperparameters(flat, own, new, str(trainer), report)
    if trainer == "sac":
        _pace(switches, old_values, new, report)
    for key in [key for key in _NETWORK if key in flat]:
        flat.move(key, new.child("network_settings", lines[key]))
    memory = Block()
    for key in _MEMORY:
        flat.move(key, memory)
    if switches.use_recurrent:
        new.child("network_settings", lines["use_recurrent"]).put("memory", memory, lines["use_recurrent"])
    _convert_rewards(flat, lines["use_curiosity"] if switches.use_curiosity else None, report)
    flat.move("pretraining", flat, "behavioral_cloning")
    if trainer == "bc":
        _convert_cloning(flat, report)
    if isinstance(flat.get("self_play"), Mapping):
        _convert_self_play(flat.child("self_play", None))
    for key in list(flat):
        flat.move(key, new)
    return new


def _move_hyperparameters(flat: Block, own: Block, new: Block, trainer: str, report: Report) -> None:
    fitting = HYPERPARAMETERS[trainer].model_fields if trainer in HYPERPARAMETERS else ()
    for key in [key for key in flat if key in _HYPERPARAMETERS]:
        if key in fitting or (key in own and (trainer == "auto" or not fitting)):
            flat.move(key, new.child("hyperparameters", flat.lines[key]))
            continue
        del flat[key]
        if key in own:  # `default` serves all types of trainer.
            report.warn(flat.lines[key], f"{key!r} does not apply to this type of trainer, and has no effect.")
    if trainer == "ppo" and "learning_rate_schedule" in (hyperparameters := new.get("hyperparameters", {})):
        for key in ("beta_schedule", "epsilon_schedule"):  # They decayed even under a constant learning rate.
            hyperparameters.setdefault(key, "linear")


def _pace(switches: _Switches, old_values: Block, new: Block, report: Report) -> None:
    """SAC made `num_update` updates every `train_interval` steps of the game, whatever the number of agents."""
    if "reward_signal_num_update" in old_values:
        pace = switches.train_interval / switches.reward_signal_num_update
        line = old_values.lines["reward_signal_num_update"]
        new.child("hyperparameters", line).setdefault("reward_signal_steps_per_update", pace)
    if key := next((key for key in ("train_interval", "num_update") if key in old_values), None):
        pace, line = switches.train_interval / switches.num_update, old_values.lines[key]
        if new.child("hyperparameters", line).setdefault("steps_per_update", pace) is pace:
            report.warn(
                line,
                f"train_interval and num_update are read as steps_per_update: {pace:g}. That holds for one agent; "
                "multiply it by the number of agents.",
            )


def _convert_rewards(flat: Block, curious: Line | None, report: Report) -> None:
    """`curious` is the line that switches curiosity on. Before 0.9 there were no reward signals, and one gamma."""
    loose, curiosity = Block(), Block()
    flat.move("gamma", loose)
    for old_key, key in _CURIOSITY.items():
        flat.move(old_key, curiosity, key)
    if not isinstance(flat.get("reward_signals"), Mapping | None):
        return
    if not flat.get("reward_signals") and not loose and not curious:
        return
    signals = flat.child("reward_signals", loose.lines.get("gamma", curious))
    if not signals:
        signals.put("extrinsic", Block(loose), loose.lines.get("gamma"))
    elif loose:
        report.warn(loose.lines["gamma"], "'gamma' has no effect beside 'reward_signals', where each has its own.")
    if curious and "curiosity" not in signals:
        curiosity.setdefault("strength", 0.01)
        loose.move("gamma", curiosity)
        signals.put("curiosity", curiosity, curious)
    for name in [name for name in ("curiosity", "gail") if isinstance(signals.get(name), Mapping)]:
        signal = signals.child(name, None)
        if name == "gail":
            signal.setdefault("encoding_size", 64)
        if "encoding_size" in signal:
            network = signal.child("network_settings", signal.lines.get("encoding_size"))
            signal.move("encoding_size", network, "hidden_units")


def _convert_cloning(flat: Block, report: Report) -> None:
    if "demo_path" in flat:
        flat.move("demo_path", flat.child("behavioral_cloning", flat.lines["demo_path"]))
    if "batches_per_epoch" in flat:
        del flat["batches_per_epoch"]
        report.warn(
            flat.lines["batches_per_epoch"],
            "'batches_per_epoch' is no longer used: offline_bc is read as trainer_type bc, whose max_steps counts "
            "samples, and so may need raising.",
        )


def _convert_self_play(self_play: Block) -> None:
    if self_play.keys().isdisjoint(("team_change", "play_against_latest_model_ratio")):  # Before 0.16.
        self_play.setdefault("swap_steps", 20000)
    self_play.move("play_against_current_self_ratio", self_play, "play_against_latest_model_ratio")
