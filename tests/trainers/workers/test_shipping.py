import os
import shutil

import pytest

from trainers.workers.backends.shipping import executable_here, pack

UNITY = ["Game.x86_64", "Game_Data/Managed/A.dll", "Game_Data/level0", "UnityPlayer.so"]
APP = ["Game.app/Contents/MacOS/Game", "Game.app/Contents/Resources/Data/level0"]
OTHERS = ["Other.x86_64", "Other_Data/level0", "Game_BurstDebugInformation_DoNotShip/a.txt", "results/ppo/a.pt"]
SECRETS = [".env", ".git/config", "Game.env", "Game_keys.txt", "Game_Data/.git/config", "Game.app/Contents/.env"]


def folder_of(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name, encoding="utf-8")
    (root / names[0]).chmod(0o755)
    return root / names[0]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.mark.parametrize("build", [UNITY, APP])
def test_only_the_build_is_shipped_and_it_can_be_run(tmp_path, monkeypatch, build):
    monkeypatch.setattr("tarfile.TarFile.extractall", lambda self, path: None)  # As in Python 3.11.2: no filter.
    shipment = pack(folder_of(tmp_path / "Builds ü", build + OTHERS + SECRETS), bytes)
    shutil.rmtree(tmp_path / "Builds ü")
    executable = executable_here(shipment, bytes)
    root = executable.parents[build[0].count("/")]
    assert {path.read_text(encoding="utf-8") for path in root.rglob("*") if path.is_file()} == set(build)
    assert os.access(executable, os.X_OK) and executable_here(shipment, None) == executable


def test_a_node_uses_its_own_copy_only_if_that_is_the_same(tmp_path):
    shipment = pack(original := folder_of(tmp_path / "Builds", UNITY), bytes)
    assert executable_here(shipment, None) == original
    (tmp_path / "Builds" / UNITY[1]).write_text(UNITY[1].upper(), encoding="utf-8")
    assert (executable_here(shipment, bytes).parent / UNITY[1]).read_text(encoding="utf-8") == UNITY[1]


def test_another_kind_of_game_brings_only_its_data_folder(tmp_path):
    executable = folder_of(tmp_path, ["Game.sh", "notes.txt", *OTHERS, ".env", "Game.env"])
    assert pack(executable, bytes).files == ["Game.sh"]
    folder_of(tmp_path, ["Game_Data/level"])
    assert pack(executable, bytes).files == ["Game.sh", "Game_Data/level"]
