"""What the benchmarks share: running either trainer on a built-in game, and scoring its exported models."""

from __future__ import annotations

import argparse
import contextlib
import os
import pkgutil
import re
import shutil
import signal
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import yaml
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult, behavior_name
from envs.game import idle_actions
from envs.games import game_class
from envs.unity import UnityGame
from trainers.evaluation.players import Model
from trainers.evaluation.recording import Actor

ROOT = Path(__file__).parents[1]
# So that a player process finds the games that are not built in.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(ROOT / "benchmarks")]))
PEER, OURS = "mlagents-learn", "learn"
# The settings of Unity's ppo/3DBall.yaml that are not defaults.
OFFICIAL_BALL = {
    "hyperparameters": {"batch_size": 64, "buffer_size": 12000, "beta": 0.001, "lambd": 0.99},
    "network_settings": {"normalize": True},
    "time_horizon": 1000,
}


class Run(NamedTuple):
    folder: Path
    behavior: str
    megabytes: float  # The peak resident memory of the trainer and its workers, without the game.
    seconds: float
    launched_at: float  # As `time.time()`.
    own_megabytes: float  # The same peak with each shared page counted once, if it was asked for.

    @property
    def game_log(self) -> str:
        return (self.folder / "run_logs/Player-0.log").read_text(encoding="utf-8")

    @property
    def rate(self) -> float:
        """Decisions per second as the game counts them, from its first answered step to its last."""
        ((decisions, seconds),) = re.findall(r"Answered: (\d+) decisions in ([\d.]+) s", self.game_log)
        return int(decisions) / float(seconds)

    @property
    def model(self) -> Path:
        return self.folder / f"{self.behavior}.onnx"

    @property
    def shipped_model(self) -> Path:
        """The one that our trainer tells its user to put into the game."""
        output = (self.folder.parents[1] / "output").read_text(encoding="utf-8", errors="replace")
        return self.folder / str(re.findall(r"The model to ship .*?([^/\\]+\.onnx)", output, re.DOTALL)[-1])

    @property
    def checkpoints(self) -> dict[int, Path]:
        """The models by step, oldest first."""
        found = {int(path.stem.rpartition("-")[2]): path for path in (self.folder / self.behavior).glob("*.onnx")}
        return dict(sorted(found.items()))


def script(name: str) -> str:
    return shutil.which(name, path=sysconfig.get_path("scripts")) or sys.exit(f"{name} is not installed.")


def parser_for(description: str | None, with_peer: bool = True) -> argparse.ArgumentParser:
    def command(text: str) -> str:
        if found := shutil.which(text):
            return str(Path(found).absolute())
        raise argparse.ArgumentTypeError(f"{text} was not found; docs/performance.md says how to install it")

    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    if with_peer:
        parser.add_argument("--peer", type=command, required=True, help="the mlagents-learn 1.1.0 command")
    parser.add_argument("--base-port", type=int, default=5305)
    return parser


def shipped_file(path: str) -> dict[str, Any]:
    return dict(yaml.safe_load((ROOT / "config" / path).read_text(encoding="utf-8")))


def shipped(path: str) -> dict[str, Any]:
    """The one behavior's settings in a file of config/."""
    (settings,) = shipped_file(path)["behaviors"].values()
    return dict(settings)


@contextlib.contextmanager
def training(
    command: str,
    game: str,
    settings: dict[str, Any],
    seed: int,
    port: int,
    game_args: Sequence[str] = (),
    *,
    top_level: dict[str, Any] | None = None,
    games: int = 1,
    until: Callable[[str], bool] | None = None,
    count_shared_once: bool = False,
) -> Iterator[Run]:
    """Gives the finished run, whose folder is deleted afterwards. It gets Ctrl+C once `until(its output)`."""
    find = pkgutil.resolve_name if ":" in game else game_class
    name = game.removeprefix("gym:") if game.startswith("gym:") else behavior_name(find(game).KEY)
    with tempfile.TemporaryDirectory() as temporary:
        folder, output = Path(temporary), Path(temporary, "output")
        config = yaml.safe_dump((top_level or {}) | {"behaviors": {name: settings}})
        (folder / "config.yaml").write_text(config, encoding="utf-8")
        flags = [f"--env={script('playcoach-game')}", f"--seed={seed}", f"--base-port={port}", "--torch-device=cpu"]
        arguments = [command, "config.yaml", *flags, f"--num-envs={games}", "--env-args", game, *game_args]
        started, peak, has_interrupted = time.time(), np.zeros(2), False
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job would pass on "ignore".
        with output.open("wb") as log:
            environment = os.environ | {"PYTHONUNBUFFERED": "1"}
            process = psutil.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
            while process.poll() is None:
                peak = np.maximum(peak, _megabytes(process, count_shared_once))
                if until and not has_interrupted and until(output.read_text(encoding="utf-8", errors="replace")):
                    process.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
                    has_interrupted = True
                with contextlib.suppress(psutil.TimeoutExpired):
                    process.wait(0.5)
        if process.returncode and not has_interrupted:
            sys.exit(f"{command} failed:\n{output.read_text(encoding='utf-8', errors='replace')}")
        yield Run(folder / "results/ppo", name, float(peak[0]), time.time() - started, started, float(peak[1]))


def _megabytes(process: psutil.Process, count_shared_once: bool) -> np.ndarray:
    """(resident, proportional). The second is slow to get, and where there is none it is the unshared part."""
    total = np.zeros(2)
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            if "--mlagents-port" not in member.cmdline():
                held = member.memory_full_info() if count_shared_once else member.memory_info()
                total += held.rss, getattr(held, "pss", getattr(held, "uss", 0))
    return total / 2**20


def rate_without_learning(name: str, game_args: Sequence[str], seconds: float = 3) -> float:
    """Decisions a second, with a client that decodes every step and answers with zeros."""
    with contextlib.closing(UnityGame(script("playcoach-game"), additional_args=[name, *game_args])) as game:
        steps, started, decisions = game.reset(), time.perf_counter(), 0
        while time.perf_counter() - started < seconds:
            actions = idle_actions(game, steps)
            steps, decisions = game.step(actions), decisions + sum(len(a.continuous) for a in actions.values())
        return decisions / (time.perf_counter() - started)


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def actor_of(model: Path, seed: int = 0) -> Actor:
    loaded = Model(model)
    player = loaded.player(loaded.names[0])
    player.begin(seed)
    return player.act


def scripted_rival(step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
    """For the duel: heads for the flag at half its strength."""
    to_flag = step.obs[0][~step.done, 2:4]
    return ActionTuple(0.5 * to_flag / np.linalg.norm(to_flag, axis=1, keepdims=True))


def score(model: Path, name: str, agents: int = 500, rival: Actor = scripted_rival) -> float:
    """The mean return of a model, sampling its actions, over one episode of each of many agents.

    In a game of groups it is the groups' return. `rival` plays the other team, if there is one. The seed of the
    game and of the actions comes from the model's bytes, so that no two models share their luck.
    """
    seed = zlib.crc32(model.read_bytes()) % 2**31
    return mean_return(game_class(name)(seed, agents), actor_of(model, seed), rival)


def mean_return(game: Any, own: Actor, rival: Actor) -> float:
    """Over one episode of each agent of a built-in game."""
    steps = game.reset()
    first = steps[game.KEY]
    playing, returns = np.zeros(first.agent_id.max() + 1, bool), np.zeros(first.agent_id.max() + 1)
    playing[first.agent_id], in_groups = True, first.group_id.any()
    while playing.any():
        steps = game.step(
            {key: (own if key == game.KEY else rival)(s, game.SPEC.action_spec) for key, s in steps.items()}
        )
        step = steps[game.KEY]
        np.add.at(returns, step.agent_id, (step.group_reward if in_groups else step.reward) * playing[step.agent_id])
        playing[step.agent_id[step.done]] = False
    earned = returns[first.agent_id]
    if in_groups:
        return statistics.fmean(earned[first.group_id == group].max() for group in set(first.group_id))
    return float(earned.mean())


@contextlib.contextmanager
def maze_demonstration(port: int) -> Iterator[str]:
    """The path of ten episodes, recorded from an agent that curiosity has trained."""
    with training(script(OURS), "maze", shipped("ppo/maze.yaml"), 0, port) as run:
        path = run.folder / "maze.demo"
        recording = ["record", str(run.folder), "--env=builtin:maze", "-o", str(path), "--episodes=10", "--seed=0"]
        subprocess.run([script(OURS), *recording, "--deterministic"], check=True, stdout=subprocess.DEVNULL)
        yield str(path)


def spread(values: Sequence[float], digits: int) -> str:
    low, middle, high = (f"{value:,.{digits}f}" for value in (min(values), statistics.median(values), max(values)))
    return middle if len(values) == 1 else f"{middle} ({low} to {high})"


def difference(ours: Sequence[float], theirs: Sequence[float]) -> tuple[float, float, float]:
    """(low, middle, high): the difference of the means over seeds, with its 95% interval by Student's t."""
    freedom = len(ours) + len(theirs) - 2
    pooled = sum((len(each) - 1) * statistics.variance(each) for each in (ours, theirs)) / freedom
    t = 1.96 + 2.37 / freedom + 2.82 / freedom**2 + 3.5 / freedom**3  # Within 2% of the table from 2 degrees on.
    middle, margin = (
        statistics.fmean(ours) - statistics.fmean(theirs),
        t * (pooled * (1 / len(ours) + 1 / len(theirs))) ** 0.5,
    )
    return middle - margin, middle, middle + margin
