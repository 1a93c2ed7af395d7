"""Flags, the console, the Editor, and mistakes."""

import os
import re
import socket
import subprocess
import sys

import pytest

from tests.support.running import ROOT, Launch, fake_build, learn, write_config
from tests.support.wire import ScriptedPlayer, brain, info, step
from trainers.cli import train
from trainers.cli.flags import overrides_of
from trainers.cli.parser import COMMANDS, parse_arguments


def options_from(arguments):
    return train.options_from(parse_arguments(arguments))


def test_the_help_lists_every_command_and_the_flags_of_training(capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments(["--help"])
    text = capsys.readouterr().out
    assert re.findall(r"^    (\w+) +[A-Z]", text, re.MULTILINE) == list(COMMANDS)
    assert re.search(r"--num-envs N +Games to run side by side \(1\)", text)


@pytest.mark.parametrize("command", [[], ["train"], ["check"], ["eval", "model"], ["record", "model", "-o", "a.demo"]])
@pytest.mark.parametrize("flag", ["--env-args", "--env-a"])
@pytest.mark.parametrize("for_game", [["--max", "5"], ["-h", "--", "--env-args", "--seed=1", "check"], []])
def test_all_that_follows_env_args_is_for_the_game(command, flag, for_game):
    args = parse_arguments([*command, "--seed=3", flag, *for_game])
    assert overrides_of(args) == {"env_settings": {"seed": "3", "env_args": for_game}}


def test_switches_set_their_keys():
    args = parse_arguments(["sweep", "--no-prune", "--minimize", "--debug"])
    assert overrides_of(args) == {"sweep": {"prune": False, "minimize": True}, "debug": True}


def test_a_typed_flag_wins_over_the_file_even_with_its_default_value(tmp_path):
    path = write_config(
        tmp_path, {"A": {}}, env_settings={"num_envs": 4, "seed": 5}, engine_settings={"no_graphics": True}
    )
    options = options_from(
        [
            str(path),
            "--num-envs",
            "1",
            "--run",
            "x",
            "--time-scale=2.5",
            "--deterministic",
            "--env",
            "g",
            "--env-args",
            "--seed",
            "9",
        ]
    )
    env = options.env_settings
    assert (env.num_envs, env.seed, env.env_path, env.env_args) == (1, 5, "g", ["--seed", "9"])
    assert (
        options.checkpoint_settings.run_id,
        options.engine_settings.time_scale,
        options.engine_settings.no_graphics,
    ) == ("x", 2.5, True)
    assert options.settings_for("A").network_settings.deterministic and options.default_settings is None
    assert options_from(["--deterministic"]).settings_for("Any").network_settings.deterministic


@pytest.mark.parametrize(
    ("in_file", "flags", "resumes"),
    [
        ({"resume": True}, ["--initialize-from=a"], False),
        ({"initialize_from": "a"}, ["--resume"], True),
        ({}, ["--resume", "--initialize-from=a"], True),
    ],
)
def test_of_resume_and_initialize_from_the_typed_one_wins(tmp_path, caplog, in_file, flags, resumes):
    options = options_from([str(write_config(tmp_path, checkpoint_settings=in_file)), *flags, "--train"])
    assert (
        options.checkpoint_settings.resume == resumes
        and "Both resume" in caplog.text
        and "--train has no effect" in caplog.text
    )


@pytest.mark.parametrize("argument", ["--help", "bad.yaml"])
@pytest.mark.slow
def test_help_and_a_bad_file_load_nothing_heavy(tmp_path, argument):
    (tmp_path / "bad.yaml").write_text("behaviors:\n  A:\n    max_steps: lots\n", encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "trainers.cli", argument],
        cwd=tmp_path,
        capture_output=True,
        encoding="utf-8",
    )
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "trainers" in imported and not imported & {"torch", "numpy", "grpc", "onnx", "gymnasium", "rich"}
    assert "--num-envs" in result.stdout if argument == "--help" else "bad.yaml, line 3" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--env=Builds/Missing"], "No game was found at 'Builds/Missing'"),
        (["--env=builtin:bal"], "Did you mean ball"),
        (["missing.yaml"], "missing.yaml"),
        (["--num-envs=2"], "--num-envs must be 1"),
        (["--env=builtin:ball", "--torch-device=cuda:99"], "cuda:99"),
        (["config.yaml", "--env=builtin:ball"], "behavior '3DBall', but config.yaml names only 'Other'"),
        (["--env=gym:Nothing-v0"], "Nothing"),
        (["record", "nothing", "--env=builtin:ball", "-o", "a.demo"], "nothing"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_its_cause_and_a_remedy(tmp_path, arguments, words):
    write_config(tmp_path, {"Other": {}})
    error = learn(tmp_path, *arguments, code=1).partition("[ERROR]")[2]
    assert words in error and "Fix:" in error and len(error.splitlines()) <= 4


@pytest.mark.parametrize(
    ("connector", "words"),
    [
        ("clip_reward", "Did you mean ClipRewardAgentConnector"),
        ("nowhere:Mine", "'nowhere' cannot be imported"),
        ({"FrameStackAgentConnector": {"count": 2}}, "count"),
    ],
)
@pytest.mark.slow
def test_a_bad_connector_is_named_before_any_game_starts(tmp_path, connector, words):
    output = learn(
        tmp_path, write_config(tmp_path, {"3DBall": {"connectors": [connector]}}), "--env=builtin:ball", code=1
    )
    assert words in output and not (tmp_path / "results").exists()


@pytest.mark.slow
def test_a_build_that_cannot_run_or_exits_at_start_does_not_use_up_the_run_id(tmp_path):
    build = fake_build(tmp_path, "open(sys.argv[-1], 'w').write('libGL is missing'); sys.exit(3)")
    assert re.search(
        r"exited with code 3 before its first step(.|\n)*libGL is missing\nFix:",
        learn(tmp_path, f"--env={build}", code=1),
    )
    assert "libGL" in learn(tmp_path, f"--env={build}", "--num-envs=2", code=1)
    build.chmod(0o644)
    assert "chmod +x" in learn(tmp_path, f"--env={build}", code=1)


@pytest.mark.slow
def test_a_taken_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert re.search(
            f"Port {port} is already in use.*\nFix:",
            learn(tmp_path, "--env=builtin:ball", f"--base-port={port}", code=1),
        )


@pytest.mark.slow
def test_without_env_the_editor_trains_until_play_is_stopped(tmp_path):
    launch = Launch(tmp_path, "--time-scale=7", "--base-port=6000")
    launch.wait_for("Listening on port 5004. Press Play")
    first = step({"Cube?team=0": [info(0)]}, [brain("Cube?team=0", 1, [3])])
    later = [step({"Cube?team=0": [info(0, done=True, reward=1), info(0)]})] * 20
    editor = ScriptedPlayer(5004, [first, *later], then_quit=True)
    output = launch.finish()
    assert "PPO defaults" in output and (tmp_path / "results/ppo/Cube/Cube-20.onnx").exists()
    assert b"\x02\x00\x00\x00\x00\x00\xe0\x40" in editor.replies[1].unity_input.rl_input.side_channel
    assert all(len(editor.actions(reply)["Cube?team=0"]) == 1 for reply in range(2, 23))


@pytest.mark.slow
def test_a_terminal_gets_a_live_bar(tmp_path):
    pty = pytest.importorskip("pty", reason="needs a POSIX terminal")
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "trainers.cli",
        write_config(tmp_path, {"3DBall": {"max_steps": 10_000}}),
        "--env=builtin:ball",
    ]
    environment = {**os.environ, "TERM": "xterm", "COLUMNS": "100", "PYTHONPATH": str(ROOT)}
    with (
        subprocess.Popen(command, cwd=tmp_path, stdout=theirs, stderr=theirs, env=environment) as process,
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        while b"Copied" not in shown:
            shown += screen.read(4096)
    assert (
        re.search(r"3DBall .* steps  reward -?[\d.]+  [\d,]+ steps/s .*\d:\d\d", shown.decode(errors="replace"))
        and process.returncode is not None
    )
