"""What an upload holds: a run's own files, and the model card, curves and config.json that are made from them."""

from __future__ import annotations

import json
import logging
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from trainers.errors import PlayCoachError
from trainers.hub.card import BehaviorSummary, curve_name, curve_svg, model_card
from trainers.hub.files import behavior_folders, shared_files
from trainers.hub.privacy import shared_settings
from trainers.policy.checkpoint import LATEST
from trainers.report.runs import read_runs
from trainers.results.best_model.stored import best_model
from trainers.results.stats import ELO, GROUP_REWARD, REWARD

logger = logging.getLogger(__name__)


def contents(run: Path, repo_id: str, config_name: str) -> dict[str, bytes]:
    """By path in the repository. The run's folder is only read."""
    files = shared_files(run, config_name)
    folders = {unquote(each.name): each for each in behavior_folders(run) if f"{each.name}/{LATEST}" in files}
    if not folders:
        raise PlayCoachError(
            f"'{run}' is not the folder of a run, as no folder in it has a {LATEST}.\n"
            "Fix: give a run's folder, such as results/first."
        )
    settings, without_demos = shared_settings(run / config_name)
    config = _trained_first(settings, list(folders))
    if without_demos:
        logger.info("Demonstrations are not uploaded, so a pulled run trains on without them.")
    curves = read_runs([run])[0].curves if any("tfevents" in name for name in files) else {}
    summaries = []
    for name in filter(folders.__contains__, config["behaviors"]):
        own, stem = curves.get(name, {}), folders[name].name
        best = best_model(folders[name])
        summary = BehaviorSummary(
            name=name,
            stem=stem,
            trainer_type=str(config["behaviors"][name].get("trainer_type", "ppo")),
            model=best.model.name if best.model and best.model.name in files else "",
            reward=own.get(REWARD),
            group_reward=own.get(GROUP_REWARD),
            elo=own.get(ELO),
            without_demos=name in without_demos,
            best=best.summary,
        )
        summaries.append(summary)
        for label, curve in summary.curves().items():
            files[curve_name(stem, label)] = curve_svg(curve).encode("utf-8")
    files["config.json"] = json.dumps(config, default=str).encode("utf-8")
    files["README.md"] = model_card(repo_id, Path(config_name).name, summaries).encode("utf-8")
    return files


def _trained_first(config: dict[str, Any], trained: list[str]) -> dict[str, Any]:
    """The course's tools take the first behavior's name for the game's."""
    listed = config.get("behaviors") or {}
    names = [*(name for name in listed if name in trained), *trained, *listed]
    config["behaviors"] = {name: listed.get(name) or config.get("default_settings") or {} for name in names}
    return config
