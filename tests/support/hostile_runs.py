"""Three runs of a game whose names look like markup."""

import functools

import numpy as np

from envs.brain import observation_spec
from tests.support.inline import run_inline
from tests.support.running import write_config
from tests.support.toys import ECHO, Echo
from tests.support.training import changed

NAME = '<img src=x onerror="alert(1)">&'
LINK = "'></div></script><a href='https://a.test'>a</a><b>%{x}"


class Hostile(Echo):
    KEY = f"{NAME}?team=0"
    SPEC = Echo.SPEC._replace(observation_specs=[observation_spec([2], LINK)])

    def observe(self, agents):
        return [self.shown[agents] * np.float32([1, 1000])]


@functools.cache
def hostile_runs(base):
    """`base` is the session's temporary folder, so they are made once."""
    folder = base / "hostile"
    folder.mkdir()
    criteria = {"behavior": NAME, "measure": "progress", "threshold": 0.4}
    lessons = [{"name": "a", "value": 1, "completion_criteria": criteria}, {"name": LINK, "value": 2}]
    for run_id, seed, rate in [("a1", 1, 0.01), ("a2", 2, 0.01), ("b&c", 1, 0.002)]:
        settings = {NAME: changed(ECHO, max_steps=2100, hyperparameters__learning_rate=rate)}
        parameters, env = {"prize": {"curriculum": lessons}}, {"env_path": "builtin:ball"}
        config = write_config(folder, settings, environment_parameters=parameters, env_settings=env)
        run_inline(folder, Hostile(seed), config, seed=seed, run_id=run_id)
    return folder / "results"
