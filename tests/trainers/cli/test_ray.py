"""`learn --ray-address`, on real clusters whose nodes are all on this machine's loopback."""

import contextlib
import ipaddress
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.running import ROOT, Launch, fake_build, learn, mean_rewards, until, write_config
from tests.support.training import shipped
from trainers.errors import NodeLostError
from trainers.workers.backends.cluster import import_ray, on_loopback_only
from trainers.workers.backends.ray_actors import RayBackend

pytestmark = [pytest.mark.xdist_group("cluster"), pytest.mark.skipif(os.name == "nt", reason="sends POSIX signals")]

ENDLESS = shipped("ppo/archery.yaml", max_steps=10**9, summary_freq=2000)
# It holds still, with much left to learn, until there is a file of this name.
WAITING_ARCHERY = """
import os, time
from envs.games.archery import Archery
from envs.games.player import main

step, frames = Archery.step, iter(range(300))

def step_or_wait(game, actions):
    while next(frames, None) is None and not os.path.exists({!r}):
        time.sleep(0.05)
    return step(game, actions)

Archery.step = step_or_wait
main(["archery", *sys.argv[1:]])
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    """It starts with one node of one CPU."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with on_loopback_only():
        from ray.cluster_utils import Cluster

        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        nodes = Cluster(
            True, head_node_args={"include_dashboard": False, "_system_config": quick}, shutdown_at_exit=False
        )
        try:
            yield nodes
        finally:
            nodes.shutdown()


def games_on(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [p for p in raylet.children(recursive=True) if p.status() != "zombie" and "--mlagents-port" in p.cmdline()]


@pytest.mark.slow
def test_training_outlives_a_node_and_its_worker_returns_on_one_that_lacks_the_build(tmp_path, cluster):
    (tmp_path / "Build").mkdir()
    go_on = tmp_path / "go-on"
    build, second = fake_build(tmp_path / "Build", WAITING_ARCHERY.format(str(go_on))), cluster.add_node()
    flags = [f"--env={build}", f"--ray-address={cluster.address}", "--num-envs=2", "--max-lifetime-restarts=0"]
    launch = Launch(tmp_path, write_config(tmp_path, {"Archery": ENDLESS}), *flags, "--seed=1", "--timeout-wait=600")
    launch.wait_for("Step: 2000")
    launch.wait_until(lambda: launch.output.count("Connected to a game") == 2)
    (kept,), (lost,) = games_on(cluster.head_node), games_on(second)
    cluster.remove_node(second, allow_graceful=False)
    launch.wait_for("was lost with its node")
    assert max(mean_rewards(launch.output)) < 0.95
    go_on.touch()
    launch.wait_until(lambda: max(mean_rewards(launch.output)) > 0.95)
    build.unlink()
    third = cluster.add_node()
    launch.wait_for("The build has been copied")
    (returned,) = games_on(third)
    assert games_on(cluster.head_node) == [kept] and list(tmp_path.glob("cache/playcoach/builds/*/game.x86_64"))
    os.killpg(launch.process.pid, signal.SIGINT)
    assert launch.finish().count("Connected to a game") == 3 and (tmp_path / "results/ppo/Archery.onnx").exists()
    assert not psutil.wait_procs([kept, lost, returned], 20)[1]
    for index in range(2):
        log = (tmp_path / f"results/ppo/run_logs/Player-{index}.log").read_text(encoding="utf-8")
        assert f"seed {1 + index}" in log and "Answered:" in log


def test_a_worker_that_is_sent_to_a_node_whose_death_is_not_yet_known_counts_as_lost_with_it(cluster):
    with contextlib.closing(RayBackend(cluster.address)) as backend:
        backend.require_cpus([on_the_head := backend.start(dict, "Worker 0")])
        second = cluster.add_node()
        until(lambda: import_ray().available_resources().get("CPU") == 1)
        second.kill_raylet()
        worker = backend.start(dict, "Worker 1")
        worker.submit(len)
        until(worker.poll)
        with pytest.raises(NodeLostError, match="Worker 1 was lost with its node"):
            worker.result()
        on_the_head.stop()


@pytest.mark.slow
def test_a_cluster_that_is_too_small_and_a_game_that_fails_on_a_node_are_reported(tmp_path, cluster):
    build = fake_build(tmp_path, "print('No display')\nsys.exit(3)")
    flags = [f"--env={build}", f"--ray-address={cluster.address}"]
    output = learn(tmp_path, *flags, "--num-envs=3", "--timeout-wait=5", code=1)
    assert "has 1 CPUs, and 3 workers need one each" in output and "Fix: add nodes or lower --num-envs" in output
    output = learn(tmp_path, *flags, code=1)
    assert "exited with code 3" in output and "No display" in output


@pytest.mark.slow
def test_a_cluster_refuses_a_run_that_has_no_token_or_another(tmp_path, cluster, monkeypatch):
    for variable, value in [("HOME", str(tmp_path)), ("RAY_AUTH_TOKEN", "another")]:
        monkeypatch.setenv(variable, value)
        output = learn(tmp_path, "--env=builtin:ball", f"--ray-address={cluster.address}", code=1)
        assert "AuthenticationError" in output and "the cluster's token" in output


@pytest.mark.slow
def test_an_address_with_no_cluster_is_reported_at_once(tmp_path, free_port):
    for address, words in [(f"127.0.0.1:{free_port}", "No Ray cluster answers"), ("ray://x", "is not a Ray address")]:
        assert words in learn(tmp_path, "--env=builtin:ball", f"--ray-address={address}", code=1)
    assert "The Editor cannot run on a cluster" in learn(tmp_path, "--ray-address=local", code=1)


@pytest.mark.slow
def test_a_private_ray_serves_auto_stays_on_loopback_and_dies_with_the_trainer(tmp_path):
    (tmp_path / "envs").mkdir()
    (tmp_path / "envs/__init__.py").write_text("raise SystemExit('wrong package')", encoding="utf-8")
    config = write_config(tmp_path, {"Archery": ENDLESS})
    launch = Launch(tmp_path, config, "--auto", "--env=builtin:archery", "--ray-address=local")
    launch.wait_for("auto picks fast_sac")
    launch.wait_until(lambda: max(mean_rewards(launch.output), default=0) > 0.8)
    family = [trainer := psutil.Process(launch.process.pid), *trainer.children(recursive=True)]
    ends = [end for process in family for held in process.net_connections() for end in (held.laddr, held.raddr) if end]
    assert len(ends) > 10 and all(ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback for end in ends)
    assert not any("dashboard.py" in part for process in family for part in process.cmdline())
    assert all(
        process.environ()["ORT_DISABLE_TELEMETRY"] for process in family if "--mlagents-port" in process.cmdline()
    )
    trainer.kill()
    launch.finish(-9)
    until(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family), 30)


@pytest.mark.slow
def test_the_trials_of_a_sweep_play_on_ray(tmp_path):
    settings = shipped("ppo/archery.yaml", max_steps=600, summary_freq=100)
    config = write_config(tmp_path, {"Archery": settings}, sweep={"hidden_units": [8, 16]})
    learn(tmp_path, "sweep", config, "--env=builtin:archery", "--ray-address=local", "--trials=2", "--parallel=1")
    used = [path.read_text(encoding="utf-8") for path in tmp_path.glob("results/sweep/*/configuration.yaml")]
    assert len(used) == 2 and all("ray_address: 127.0.0.1:" in text for text in used)
    assert "ray_address: local" in (tmp_path / "results/sweep/best.yaml").read_text(encoding="utf-8")


@pytest.mark.slow
def test_without_ray_the_flag_says_what_to_install_and_nothing_else_needs_it(tmp_path):
    code = (
        "import sys; sys.modules['ray'] = None\n"
        "import trainers.run, trainers.testing, trainers.cli\n"
        "sys.exit(trainers.cli.main(['--env=builtin:ball', '--ray-address=local']))"
    )
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1 and 'pip install ".[ray]"' in result.stderr and "Traceback" not in result.stderr
