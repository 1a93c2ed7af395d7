"""`learn report`"""

import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.support.hostile_runs import LINK, NAME, hostile_runs
from tests.support.inline import run_inline
from tests.support.running import scalars
from tests.support.toys import ECHO, Echo
from trainers.report.charts import Series
from trainers.report.curves import Curve, CurveReader
from trainers.report.runs import RunReader, read_runs

pytestmark = pytest.mark.slow


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text, self.figures = [], set(), "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attrs)
        self.figures += [json.loads(value) for name, value in attrs if name == "data-figure"]

    def handle_data(self, data):
        if data.strip() and self.lasttag not in ("script", "style"):
            self.text += f"{data.strip()}|"


@pytest.fixture
def results(tmp_path_factory):
    return hostile_runs(tmp_path_factory.getbasetemp())


def test_the_page_has_it_all_fetches_nothing_and_keeps_names_as_text(results, learn_here, tmp_path):
    learn_here("report", results)
    page = Page(tmp_path / "report.html")
    assert not {"img", "a"} & set(page.tags) and not {"src", "onerror"} & page.attributes
    assert page.tags.count("script") == 2 and "a1, a2|" in page.text and "b&c|" in page.text
    assert {trace["name"] for trace in page.figures[0]["data"] if "fill" in trace} == {"a1, a2"}
    differing = page.text.partition("Settings that differ|")[2].partition("Where the time went")[0]
    assert differing == f"Setting|b&c|a1, a2|behaviors.{NAME}.hyperparameters.learning_rate|0.002|0.01|"
    assert f"prize had reached lesson {LINK}" in page.text and f"{NAME}: The observation of" in page.text
    for tag in ("Approx KL", "Clip Fraction", "Explained Variance", "Steps Per Second"):
        assert f"/{tag}|" in page.text


def test_runs_in_the_editor_are_never_merged_as_the_game_may_have_changed(learn_here, tmp_path):
    for run_id in ("e1", "e2"):
        run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 600}}, run_id=run_id)
    learn_here("report", "results")
    page = Page(tmp_path / "report.html")
    assert [trace["name"] for trace in page.figures[0]["data"]] == ["e1", "e2"]
    assert "Changed since e1|Nothing in" in page.text and "Settings that differ" not in page.text


def test_a_growing_run_is_read_on_from_where_it_was(results, tmp_path):
    shutil.copytree(results / "a1", tmp_path / "run")
    (events,) = (tmp_path / "run").glob("*/events.*")
    whole, reader = events.read_bytes(), RunReader(tmp_path / "run", "run")
    expected = CurveReader(events.parent).read()
    events.write_bytes(whole[: len(whole) // 2])  # In the middle of a record.
    half = reader.read()
    assert reader.read() is half
    with events.open("ab") as file:
        file.write(whole[len(whole) // 2 :])
    found, tag = reader.read().curves[NAME], "Policy/Entropy"
    assert len(half.curves[NAME][tag].steps) < len(found[tag].steps) and found.keys() == expected.keys()
    assert all(np.array_equal(found[tag][:3], expected[tag][:3]) for tag in expected)


def test_curves_are_tensorboards_also_after_a_resume_from_an_earlier_checkpoint(tmp_path):
    run, _ = run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 2100, "checkpoint_interval": 1200}})
    shutil.copy(next(run.glob("Echo/Echo-1???.pt")), run / "Echo/checkpoint.pt")
    run_inline(tmp_path, Echo(), {"Echo": ECHO | {"max_steps": 1600}}, resume=True)
    (found,) = read_runs([run])
    curve = found.curves["Echo"]["Environment/Cumulative Reward"]
    assert list(zip(curve.steps, curve.values, strict=True)) == scalars(run / "Echo")["Environment/Cumulative Reward"]
    assert curve.steps.tolist() == [500, 1000, 1500, 1600]
    assert [event.kind for event in found.events("Echo")] == ["resume"]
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
    curves = [Curve(*np.array([[1.0, 2], [1, 2], [0, 2]])), Curve(*np.array([[1.0, 3], [3, 5], [4, 8]]))]
    assert np.array(Series.of("", "", curves)[2:]).tolist() == [[1, 2, 3], [2, 3, 5], [0, 2, 8], [2, 4, 8], [4, 6, 8]]
