"""Run a command in this clone's own virtual environment, which is set up at first use.

python run.py learn --env=builtin:ball --run-id=first
python run.py test          all tests
python run.py test-quick    those that start no process and train nothing
python run.py generate      the tables of settings and the JSON Schema
python run.py tensorboard --logdir=results
"""

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

from trainers.system.platforms import require_supported

ROOT = Path(__file__).resolve().parent
# 2.13.0 is the release that the tests and the figures in the docs are from. Older Macs need an older one, and a newer
# Python a newer one.
TORCH = "torch<=2.13.0" if sys.version_info < (3, 15) else "torch"
LONGEST_PATH_IN_TORCH, LONGEST_PATH_ON_WINDOWS = 167, 259
SHORTCUTS = {
    "test": ["pytest", "--numprocesses=3", "--dist=loadgroup"],
    "test-quick": ["pytest", "--numprocesses=2", "-m", "not slow", "--durations=5"],
    "generate": ["python", str(ROOT / "docs" / "generate.py")],
}


def environment_folder(root: Path, system: str = sys.platform) -> Path:
    """`.venv`, or a folder in the user's home if torch's paths would be too long for Windows in there."""
    longest = len(str(root / ".venv" / "Lib" / "site-packages")) + 1 + LONGEST_PATH_IN_TORCH
    if system != "win32" or longest <= LONGEST_PATH_ON_WINDOWS or (root / ".venv" / "installed").exists():
        return root / ".venv"
    return Path.home() / ".playcoach" / hashlib.sha256(os.fsencode(root)).hexdigest()[:8]


def scripts_folder(home: Path) -> Path:
    return home / ("Scripts" if os.name == "nt" else "bin")


def install_command(home: Path) -> list[str]:
    # A torch that is there already stays: it may be the build that the user chose for a GPU. One before 2.10 is unsafe.
    found = [each for lib in ("Lib", "lib/python*") for each in home.glob(f"{lib}/site-packages/torch-*.dist-info")]
    has_torch = any(not each.match("torch-2.?.*") for each in found)
    pip = [str(scripts_folder(home) / "python"), "-m", "pip", "install", "--quiet", "--prefer-binary"]
    return [*pip, *([] if has_torch else [TORCH]), "--editable", f"{ROOT}[dev]"]


def set_up(home: Path) -> None:
    stamp = home / "installed"
    wanted = hashlib.sha256(b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "setup.py", "run.py")))
    if stamp.exists() and stamp.read_text(encoding="utf-8") == wanted.hexdigest():
        return
    require_supported()
    print(f"Setting up {home}; this takes a few minutes, once.", flush=True)
    venv.create(home, with_pip=True, symlinks=os.name != "nt")
    result = subprocess.run(install_command(home), capture_output=True, encoding="locale", errors="replace")
    if result.returncode:
        sys.exit(f"{result.stdout}{result.stderr}\nThe set-up failed; pip's messages are above.")
    stamp.write_text(wanted.hexdigest(), encoding="utf-8")


def hand_over(command: list[str]) -> int:
    if sys.platform == "win32":
        # Ctrl+C and Ctrl+Break are for the command, which needs time to save.
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, lambda *_: None)
        return subprocess.call(command)
    os.execv(command[0], command)


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this file is what an older Python would run
        sys.exit("PlayCoach needs Python 3.11 or newer.")
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    home = environment_folder(ROOT)
    set_up(home)
    program, *arguments = SHORTCUTS.get(sys.argv[1], sys.argv[1:2]) + sys.argv[2:]
    try:
        return hand_over([str(scripts_folder(home) / program), *arguments])
    except FileNotFoundError:
        sys.exit(f"There is no command {program!r} in {scripts_folder(home)}.\n\n{__doc__}")


if __name__ == "__main__":
    sys.exit(main())
