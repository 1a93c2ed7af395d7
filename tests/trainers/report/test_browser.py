"""The page in a real browser: live, saved, on a phone and on paper."""

import contextlib
import logging
import shutil
from types import SimpleNamespace

import pytest

from envs.games.car import Car
from tests.support.browser import browser_tab, chromium
from tests.support.hostile_runs import LINK, hostile_runs
from tests.support.inline import run_inline
from tests.support.toys import ECHO
from trainers.cli.console import start_logging
from trainers.report.live_view import LiveView
from trainers.report.page import page
from trainers.report.runs import read_runs
from trainers.report.server import serving
from trainers.results.best_model.stored import best_models

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("browser")]
LABELS = {
    "sensors": {"RayPerceptionSensor": ["<i>wall</i>"], "VectorSensor": ["speed"]},
    "actions": ["steering", "pedals"],
    "choices": {"steering": ["right", "straight", "left"]},
}
WARNING = "Something is <b>odd</b>."


class RichCar(Car):
    def advance(self, actions):
        reward, ended = super().advance(actions)
        return 10 * reward, ended


@contextlib.contextmanager
def terminal():
    with pytest.MonkeyPatch.context() as patch:
        for logger in map(logging.getLogger, ("envs", "trainers")):
            for name in ("handlers", "propagate", "level"):
                patch.setattr(logger, name, getattr(logger, name))
        start_logging()
        yield


@pytest.fixture(scope="module")
def browser():
    with chromium() as found:
        yield found


@pytest.fixture(scope="module")
def plays(tmp_path_factory):
    """a-2 was stopped at once, a-3 has ten times the rewards, and a-4 has only just begun."""
    folder = tmp_path_factory.mktemp("plays")

    def play(run_id, game, steps):
        settings = ECHO | {"max_steps": steps, "summary_freq": 1000, "labels": LABELS}
        return run_inline(folder, game(agents=30), {"Car": settings}, run_id=run_id)[0]

    with terminal():
        runs = [play("a-1", Car, 8000), play("a-2", Car, 300)]
        logging.getLogger("envs.game").warning(WARNING)
        runs += [play("a-3", RichCar, 8000), shutil.copytree(runs[1], runs[1].with_name("a-4"))]
    (runs[-1] / "run_logs/agent.json").unlink()
    (folder / "report.html").write_text(page(read_runs(runs[:3])), encoding="utf-8")
    return SimpleNamespace(runs=runs, saved=(folder / "report.html").as_uri())


@pytest.fixture(scope="module")
def saved(browser, plays):
    with browser_tab(browser, color_scheme="dark") as tab:
        tab.goto(plays.saved)
        yield tab
        assert tab.problems == []


def test_other_rewards_are_named_and_any_earlier_run_can_be_chosen(saved):
    answer, aside = saved.locator(".comparison .answer:visible"), saved.locator("aside")
    assert "Changed since a-1" in aside.inner_text() and "has changed from 0.05 to 0.5" in aside.inner_text()
    assert "has changed" in answer.inner_text() and "good" not in answer.get_attribute("class")
    saved.get_by_label("Compare with").select_option("a-2")
    assert "Too early" in answer.inner_text() and "Changed since a-2" in aside.inner_text()
    saved.get_by_label("Compare with").select_option("a-1")


def test_the_terminals_warnings_are_shown_with_their_run(saved):
    assert WARNING in saved.locator(".warnings:visible").inner_text()
    assert saved.locator("main").text_content().count(WARNING) == 1


def test_the_model_to_ship_is_the_one_that_the_run_named(saved, plays):
    best = best_models(plays.runs[2])["Car"]
    assert f"{best.model.name}, {best.summary}" in saved.locator(".model").inner_text()


def test_rays_are_shown_as_rays(saved):
    names = saved.locator(".rays td:first-child").all_inner_texts()
    assert names == ["left 3", "left 2", "left 1", "ahead", "right 1", "right 2", "right 3"]
    assert saved.locator(".rays svg line.reach").count() == 7


def test_the_settings_name_tags_elements_and_actions(saved):
    assert saved.locator(".tags > span").all_inner_texts() == ["<i>wall</i>", "untagged"]
    for caption, tick in (("VectorSensor", "speed"), ("steering", "straight")):
        card = saved.locator("figure", has=saved.locator("figcaption", has_text=caption))
        card.scroll_into_view_if_needed()
        card.locator(".xtick", has_text=tick).wait_for()


def test_on_paper_every_chart_is_drawn_and_fits(saved, tmp_path):
    measure = """() => matchMedia("print").addEventListener("change", ({matches}) => matches && (window.printed = {
        charts: [...document.querySelectorAll(".chart")]
            .map((chart) => [chart.clientWidth, chart.querySelector("svg")?.clientWidth]),
        tooWide: [document.body, ...document.querySelectorAll(".card")]
            .some((part) => part.scrollWidth > part.clientWidth),
        card: getComputedStyle(document.querySelector(".card")).backgroundColor,
    }))"""
    saved.evaluate(measure)
    saved.pdf(path=tmp_path / "page.pdf", format="A4")
    printed = saved.evaluate("window.printed")
    assert len(printed["charts"]) > 15 and all(0 < space == drawn for space, drawn in printed["charts"])
    assert not printed["tooWide"] and printed["card"] == "rgb(255, 255, 255)"
    assert saved.locator("details[open]").count() == 0 and saved.get_by_label("minutes").is_visible()


def test_on_a_phone_a_swipe_over_a_chart_scrolls(browser, plays):
    with browser_tab(browser, viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True) as tab:
        tab.goto(plays.saved)
        chart = tab.locator(".headline .chart")
        chart.evaluate("chart => chart.scrollIntoView({block: 'center'})")
        chart.locator(".scatterlayer").wait_for()
        ranges = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
        before, place, devtools = chart.evaluate(ranges), tab.evaluate("scrollY"), tab.context.new_cdp_session(tab)
        for kind, y in [("touchStart", 420), *(("touchMove", y) for y in range(400, 240, -20)), ("touchEnd", None)]:
            devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}] * bool(y)})
        tab.wait_for_function("place => scrollY > place + 100", arg=place)
        assert chart.evaluate(ranges) == before and tab.evaluate("document.documentElement.scrollWidth") == 375


def test_a_new_play_moves_nothing_and_changes_no_colour(browser, plays, monkeypatch):
    monkeypatch.setattr("trainers.report.live_view.MOST_RUNS", 3)  # So that the oldest run leaves.
    folders = plays.runs[:3]
    view = LiveView(lambda: folders)
    with serving(view, 0, open_browser=False) as address, browser_tab(browser) as tab:
        tab.goto(address)
        tab.get_by_label("Compare with").select_option("a-2")
        rays = tab.locator(".rays")
        rays.evaluate("rays => rays.scrollIntoView({block: 'center'})")

        def state():
            keys = [tab.locator("[data-key=runs] td", has_text=name).first.locator(".key") for name in ("a-2", "a-3")]
            return pytest.approx(rays.bounding_box()["y"], abs=1), [key.get_attribute("style") for key in keys]

        place, colours = state()
        folders.append(plays.runs[3])
        tab.locator("h2", has_text="in a-4").wait_for()
        assert rays.bounding_box()["y"] == place and state()[1] == colours and len(set(colours)) == 2
        assert tab.get_by_label("Compare with").input_value() == "a-2" and tab.problems == []
        view.wait_until_seen = lambda: None


def test_a_saved_page_works_in_a_browser_with_nothing_beside_it(browser, learn_here, tmp_path, tmp_path_factory):
    learn_here("report", hostile_runs(tmp_path_factory.getbasetemp()))
    with browser_tab(browser, offline=True, color_scheme="dark") as tab:
        fetched = []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto((tmp_path / "report.html").as_uri())
        chart = tab.locator(".headline .chart")
        chart.locator(".point").first.hover(force=True)
        chart.locator(".hoverlayer", has_text=LINK).wait_for()  # The lesson's mark shows its name as it is.
        assert tab.locator("main a, main img").count() == 0 and "b&c" in chart.locator(".infolayer").text_content()
        dark = tab.evaluate("getComputedStyle(document.body).backgroundColor")
        tab.emulate_media(color_scheme="light")
        assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != dark
        tab.get_by_label("minutes").check()
        chart.locator(".xtitle", has_text="minutes").wait_for()
        assert tab.problems == [] and len(fetched) == 1
