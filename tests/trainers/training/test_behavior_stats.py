"""What stats writers get."""

from tests.support.toys import ECHO, Echo
from tests.support.training import new_trainer
from trainers.cli.progress import SummaryLines
from trainers.results.best_model.score import Score
from trainers.results.run_folder import RunFolder
from trainers.results.stats import StatsWriter
from trainers.settings import load_options
from trainers.training.behavior_stats import BehaviorStats


def test_writers_get_every_evaluation_also_the_one_after_the_last_summary(tmp_path):
    calls = []

    class Writer(StatsWriter):
        def write_stats(self, category, values, step):
            score = values.get("Evaluation/Cumulative Reward")
            calls.append((step, values["Step"].mean, score and score.mean))

    trainer = new_trainer(Echo.SPEC, ECHO)
    with RunFolder(load_options(None, {"checkpoint_settings": {"results_dir": str(tmp_path)}})) as run:
        run.diagnostics.add_behavior("Echo", trainer)
        stats = BehaviorStats("Echo", trainer, run, [Writer(), SummaryLines()])
        stats.add_evaluation(0, Score(9, 1.0, 0.1, 1))
        trainer.step = 1000
        stats.summarise()
        stats.add_evaluation(500, Score(9, 2.0, 0.1, 1))
        stats.add_evaluation(1000, Score(9, 3.0, 0.1, 1))
    assert calls == [(0, 0, 1), (1000, 1000, None), (1000, 500, 2), (1000, 1000, 3)]
