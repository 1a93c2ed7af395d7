"""`learn report`"""

import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.support.inline import run_inline
from tests.support.running import scalars, write_config
from tests.support.toys import ECHO, Echo
from tests.support.training import changed
from trainers.report.charts import Series, ticks
from trainers.report.runs import read_runs

NAME = '<img src=x onerror="alert(1)">&'


class Hostile(Echo):
    KEY = f"{NAME}?team=0"

    def observe(self, agents):
        return [self.shown[agents] * np.float32([1, 1000])]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)

    def handle_data(self, data):
        self.text += f"{data}|"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    criteria = {"behavior": NAME, "measure": "progress", "threshold": 0.4}
    lessons = [{"name": "a", "value": 1, "completion_criteria": criteria}, {"name": "<script>", "value": 2}]
    for run_id, seed, rate in [("a1", 1, 0.01), ("a2", 2, 0.01), ("b&c", 1, 0.002)]:
        settings = {NAME: changed(ECHO, max_steps=2100, hyperparameters__learning_rate=rate)}
        config = write_config(folder, settings, environment_parameters={"prize": {"curriculum": lessons}})
        run_inline(folder, Hostile(seed), config, seed=seed, run_id=run_id)
    return folder / "results"


def test_the_page_has_it_all_fetches_nothing_and_keeps_names_as_text(results, learn_here, tmp_path):
    learn_here("report", results)
    page = Page(tmp_path / "report.html")
    assert not {"img", "script", "link"} & set(page.tags) and not {"src", "href", "onerror"} & page.attributes
    assert "polygon" in page.tags and "a1, a2|" in page.text and "b&c|" in page.text
    differing = page.text.partition("Settings that differ|")[2].partition("Where the time went")[0]
    assert differing == f"Setting|a1, a2|b&c|behaviors.{NAME}.hyperparameters.learning_rate|0.01|0.002|"
    assert "prize had reached lesson <script>" in page.text and f"{NAME}: The observation of sensor 0" in page.text
    for tag in ("Approx KL", "Clip Fraction", "Explained Variance", "Steps Per Second"):
        assert f"/{tag}|" in page.text


def test_curves_are_tensorboards_also_after_a_resume_from_an_earlier_checkpoint(tmp_path):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 2100, "checkpoint_interval": 1200}})
    shutil.copy(next(run.glob("Echo/Echo-1???.pt")), run / "Echo/checkpoint.pt")
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 1600}}, resume=True)
    (found,) = read_runs([run])
    curve = found.curves["Echo"]["Environment/Cumulative Reward"]
    assert list(zip(curve.steps, curve.values, strict=True)) == scalars(run / "Echo")["Environment/Cumulative Reward"]
    assert curve.steps.tolist() == [500, 1000, 1500] and [event.kind for event in found.events("Echo")] == ["resume"]
    assert {"game", "policy", "update"} <= found.seconds.keys()


def test_a_run_of_mlagents_learn_and_a_damaged_one_are_reported_too(results, learn_here, tmp_path):
    for name in ("theirs", "damaged"):
        shutil.copytree(results / "a1", tmp_path / "results" / name)
    (tmp_path / "results/theirs/run_logs/journal.json").unlink()
    tree = {"children": {"env_step": {"total": 9, "children": {"communicator.exchange": {"total": 7.0}}}}}
    (tmp_path / "results/theirs/run_logs/timers.json").write_text(json.dumps(tree), encoding="utf-8")
    for file in (tmp_path / "results/damaged").rglob("*.*"):
        file.write_bytes(file.read_bytes()[: file.stat().st_size // 2] + b"\x00[")
    assert "cannot be read" in learn_here("report", "theirs", "damaged").out
    assert "theirs|7.0 s (100%)" in Page(tmp_path / "report.html").text


def test_only_a_report_is_replaced_and_a_wrong_folder_is_named(results, learn_here, tmp_path):
    (tmp_path / "mine.html").write_text("mine", encoding="utf-8")
    assert "is no report" in learn_here("report", results, "-o", "mine.html", code=1).err
    for flags in (["--force"], []):
        assert "about 1 run." in learn_here("report", results / "a1", "-o", "mine.html", *flags).out
    assert "no run with curves in 'absent'" in learn_here("report", "absent", code=1).err


def test_a_band_spans_the_runs_that_reach_each_step():
    series = Series.of("", "", [(np.array([1.0, 2]), np.array([0.0, 2])), (np.array([1.0, 3]), np.array([4.0, 8]))])
    assert np.array(series[2:]).tolist() == [[1, 2, 3], [0, 2, 8], [2, 4, 8], [4, 6, 8]]


@pytest.mark.parametrize(
    ("low", "high"), [(0, 0), (1, 1), (-3, 97), (3e-4, 3e-4), (1e-10, 3e-4), (1199.9, 1200.1), (0, 5e9)]
)
def test_ticks_enclose_any_range(low, high):
    found = ticks(low, high)
    assert 2 <= len(found) <= 9 and found[0] <= low * (1 + 1e-9) and high <= found[-1] * (1 + 1e-6)
