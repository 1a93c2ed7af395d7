"""A whole run in this process: the real loop, trainers and run folder, with workers that are plain objects."""

import contextlib
import pickle
from pathlib import Path
from unittest import mock

import cloudpickle

from envs.unity.channels import EnvironmentParametersChannel
from tests.support.running import write_config
from trainers.results.stats import StatsWriter
from trainers.run import train
from trainers.settings import load_options
from trainers.workers import RolloutWorker


def _through_a_pipe(value):
    return pickle.loads(cloudpickle.dumps(value))


class InlineWorkers:
    def __init__(self, workers):
        self.workers, self._calls = workers, {}

    def __len__(self):
        return len(self.workers)

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        pass

    def share(self, value):
        return value

    def submit(self, index, fn, patience):
        self._calls[index] = _through_a_pipe(fn)

    def wait(self, timeout):
        return list(self._calls)

    def result(self, index):
        return _through_a_pipe(self._calls.pop(index)(self.workers[index]))


class Summaries(StatsWriter):
    """`logged[behavior, tag]` is a list of its values."""

    def __init__(self):
        self.logged = {}

    def write_stats(self, category, values, step):
        for tag, summary in values.items():
            self.logged.setdefault((category, tag), []).append(summary.aggregated_value)


def run_inline(folder, games, config, should_stop=lambda: False, seed=1, summaries=None, **checkpoint_settings):
    """`config` is a YAML file, RunOptions or settings by behavior. Gives (the run's folder, what it logged)."""
    options = write_config(folder, config) if isinstance(config, dict) else config
    options = load_options(options, strict=True) if isinstance(options, Path) else options
    options.env_settings.seed = seed
    changes = {"results_dir": str(folder / "results"), **checkpoint_settings}
    options.checkpoint_settings = options.checkpoint_settings.model_copy(update=changes)
    summaries = summaries or Summaries()
    with playing(*games if isinstance(games, list) else [games]):
        return train(options, [summaries], should_stop), summaries.logged


@contextlib.contextmanager
def playing(*games):
    """Training plays these games, whichever it is told to start. Gives a list of the settings that it started with."""
    started = []

    def start(options, logs):
        started.append(options)
        return InlineWorkers(
            [
                RolloutWorker(g, None, i, getattr(g, "stats", None), EnvironmentParametersChannel())
                for i, g in enumerate(games)
            ]
        )

    with mock.patch("trainers.run.start_workers", start):
        yield started
