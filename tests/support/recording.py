"""A diagnostics recorder that is shown an untrained policy's play, without the cost of a run."""

from envs.brain import behavior_name
from envs.game import survey
from tests.support.training import changed, new_trainer
from trainers.results.diagnostics.agent_view.format import read_agent_view
from trainers.results.diagnostics.recorder import DiagnosticsRecorder
from trainers.results.timers import Timers
from trainers.settings import load_options
from trainers.workers import RolloutWorker

TINY = {"network_settings": {"hidden_units": 8, "num_layers": 1}}


class Recording:
    """`changes` are to the settings, as `changed` takes them."""

    def __init__(self, folder, game, **changes):
        self.name, self.folder, self.step = behavior_name(game.KEY), folder, 0
        behavior = survey(type(game)(agents=2))[self.name]
        self.trainer = new_trainer(behavior.spec, changed(TINY, **changes))
        self.recorder = DiagnosticsRecorder(folder, load_options(None), Timers())
        self.recorder.describe(self.name, behavior)
        self.recorder.add_behavior(self.name, self.trainer)
        self.recorder.on_start(self.name, {}, 0, None)
        self.worker = RolloutWorker(game)

    def play(self, steps):
        """Gives the trajectories. Each round counts as an update."""
        policy, played, last_step = self.trainer.policy, [], self.step + steps
        for key in self.worker.game.behavior_specs.keys() - self.worker.policies.keys():
            self.worker.add_policy(key, policy.acting_copy(seed=1))
        while self.step < last_step:
            rollout = self.worker.sample(min(500, last_step - self.step))
            for trajectory in rollout.trajectories:
                self.recorder.add_trajectory(self.name, trajectory)
            self.step += rollout.count
            policy.version += 1
            self.recorder.on_progress(self.name, self.step, None)
            played += rollout.trajectories
        return played

    def view(self):
        self.recorder.conclude()
        return read_agent_view(self.folder / "agent.json").behaviors[self.name]
