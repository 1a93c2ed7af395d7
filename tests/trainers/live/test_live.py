"""`learn live`, with a built-in game in the Editor's part and the page in a real browser."""

import http.client
import re
import signal
import socket
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np
import pytest
import yaml

from tests.support.browser import OTHER_SITE, browser_tab
from tests.support.editor import play, playing
from tests.support.running import Launch
from trainers.cli.parser import parse_arguments
from trainers.errors import PlayCoachError
from trainers.live.series import numbered_runs
from trainers.policy.checkpoint import read_checkpoint
from trainers.report.live_view import LiveView
from trainers.report.server import serving
from trainers.settings.run import CheckpointSettings

pytestmark = pytest.mark.xdist_group("live")


def write_settings(folder, learning_rate):
    hyperparameters = {"batch_size": 256, "buffer_size": 1024, "learning_rate": learning_rate}
    settings = {"hyperparameters": hyperparameters, "network_settings": {"hidden_units": 16}, "max_steps": 10**9}
    (folder / "c.yaml").write_text(yaml.safe_dump({"default_settings": settings}), encoding="utf-8")


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """One `learn live`, which the tests take through its Plays. Each uses a run id of its own."""
    folder = tmp_path_factory.mktemp("live")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    write_settings(folder, 0.01)
    flags = ["--carry-on", "--seed=1", f"--editor-port={port}", "--page-port=0", "--no-browser"]
    launch = Launch(folder, "live", "c.yaml", *flags)

    def use(run_id, learning_rate=0.01):
        write_settings(folder, learning_rate)
        with (folder / "c.yaml").open("a", encoding="utf-8") as file:
            file.write(f"checkpoint_settings: {{run_id: {run_id}}}\n")

    try:
        launch.wait_for("Press Play")
        address = re.search(r"The live page is at (\S+)", launch.output)[1]
        yield SimpleNamespace(launch=launch, folder=folder, port=port, address=address, use=use)
    finally:
        launch.process.send_signal(signal.SIGINT)
        launch.finish()


@pytest.mark.slow
def test_three_plays_with_a_change_a_mistake_and_a_crash(live):
    live.use("a")
    play(live.port, "roller", "--agents=32", "--pause-at=50", "--pause-seconds=2", "--stop-at=400")
    # The next Play comes at once, while the first is still being saved, and with a file that was changed after it.
    live.use("a", learning_rate=1e-9)
    play(live.port, "roller", "--agents=32", "--noise-sensor=3", "--stop-at=200")
    live.launch.wait_for("to start a-3")
    first, second = live.launch.output.partition("run a-1")[2].split("run a-2")
    assert "RollerBall: did it learn? Yes" in first and "changed since" not in first
    assert "Sensor Noise is new, of size 3" in second and "learning_rate: 0.01 -> 1e-09" in second
    assert re.search(r"better than last time\? .* in a-2 at [\d,]+ steps\. a-1 ended with", second)
    old, new = (read_checkpoint(live.folder / f"results/a-{n}/RollerBall/checkpoint.pt")["policy"] for n in (1, 2))
    kept = [np.allclose(old["weights"][name], array, atol=1e-5) for name, array in new["weights"].items()
            if old["weights"][name].shape == array.shape]  # fmt: skip
    assert all(kept) and 0 < len(kept) < len(new["weights"])

    live.use("a", learning_rate="fast")
    play(live.port, "roller")  # It never stops by itself, so it was told to.
    live.launch.wait_for("it must be a number")

    live.use("a")
    with playing(live.port, "ball") as editor:
        live.launch.wait_for("3DBall is new since a-2")
        editor.kill()
    live.launch.wait_for("to start a-4")
    assert "The Unity Editor has gone" in live.launch.output
    assert sorted(file.parent.name for file in live.folder.glob("results/a-*/*.onnx") if "best" not in file.name) == [
        "a-1",
        "a-2",
        "a-3",
    ]


@pytest.mark.slow
def test_the_page_follows_the_plays_by_itself(live):
    with browser_tab() as tab:
        fetched = []
        tab.on("request", lambda request: fetched.append(request.url))
        tab.goto(live.address)
        tab.evaluate("window.notReloaded = true")
        live.use("b")
        play(live.port, "roller", "--agents=32", "--stop-at=400")
        tab.get_by_text("to start b-2").wait_for()
        assert tab.locator(".answer strong").first.inner_text().startswith("Yes")
        tab.get_by_text("more curves").click()

        live.use("b", learning_rate="<b>fast</b>")
        play(live.port, "roller")
        assert "<b>fast</b>" in tab.get_by_role("alert").inner_text()

        live.use("b")
        with playing(live.port, "roller", "--agents=32", "--frame-ms=30", "--reward-scale=0.1"):
            tab.locator(".changes", has_text="has changed from 1 to 0.1").wait_for()
            assert tab.get_by_role("status").inner_text().startswith("Running b-2")
        tab.get_by_text("to start b-3").wait_for()
        assert tab.locator("details[data-key=curves]").get_attribute("open") is not None
        assert "VectorSensor_size8" in tab.locator("[data-key=sensors]").inner_text()

        chart = tab.locator(".headline .chart")
        chart.hover(position={"x": 0.5 * chart.bounding_box()["width"], "y": 150})
        tab.locator(".hoverlayer .legendtext", has_text=re.compile(r"b-1 : [\d.]+")).wait_for()
        assert tab.evaluate("window.notReloaded") and tab.problems == []
        assert all(url.startswith((live.address, "data:")) for url in fetched)

        # A page of another origin cannot read ours, nor can one whose name has been pointed at this machine.
        assert tab.goto(live.address.replace("127.0.0.1", OTHER_SITE)).status == 400
        assert tab.evaluate("url => fetch(url).then(() => 'read', () => 'refused')", live.address) == "refused"


def test_the_page_is_only_for_this_machine(free_port):
    def get(host):
        connection = http.client.HTTPConnection("127.0.0.1", free_port, timeout=120)
        connection.request("GET", "/content", headers={"Host": f"{host}:{free_port}", "Origin": "http://a.test"})
        return connection.getresponse()

    with serving(LiveView(list), free_port, open_browser=False) as address:
        assert urlsplit(address).hostname == "127.0.0.1"
        assert [get(host).status for host in ("localhost", OTHER_SITE, "localhost.a.test")] == [200, 400, 400]
        assert get("127.0.0.1").getheader("Access-Control-Allow-Origin") is None
        with pytest.raises(PlayCoachError, match="--page-port"), serving(LiveView(list), free_port, False):
            pass


@pytest.mark.slow
def test_training_serves_the_page_on_request(tmp_path):
    launch = Launch(tmp_path, "--env=builtin:ball", "--page-port=0", "--no-browser", "--env-args", "--frame-ms=50")
    try:
        launch.wait_for("The live page is at")
        address = urlsplit(re.search(r"is at (\S+)", launch.output)[1])

        def content():
            connection = http.client.HTTPConnection(address.netloc, timeout=120)
            connection.request("GET", "/content")
            return connection.getresponse().read().decode()

        launch.wait_until(lambda: "Is it learning?" in content(), pause=0.5)
    finally:
        launch.process.send_signal(signal.SIGINT)
        launch.finish()


def test_numbers_go_on_from_the_runs_that_exist(tmp_path):
    for name in ("a+-2/A", "a+-10/A", "a+-11/run_logs", "a+-x/A", "a+-1-3/A", "aa-12/A"):
        (tmp_path / name).mkdir(parents=True)
    assert list(numbered_runs(CheckpointSettings(results_dir=str(tmp_path), run_id="a+"))) == [2, 10]


@pytest.mark.parametrize("flag", ["--resume", "--force", "--inference", "--num-envs=2"])
@pytest.mark.slow
def test_flags_that_do_not_fit_a_play_are_explained(flag, capsys):
    args = parse_arguments(["live", flag])
    with pytest.raises(SystemExit):
        args.run(args)
    assert f"does not take {flag.partition('=')[0]}" in capsys.readouterr().err
