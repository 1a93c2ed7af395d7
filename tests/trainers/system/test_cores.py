"""Cores and memory, as a process in a container or a job may use them."""

from types import SimpleNamespace

import pytest

from trainers.system import cgroups
from trainers.system.cores import usable_cores
from trainers.system.memory import free_memory, total_memory

VERSION_1 = "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        (None, {}, 16, 9000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, 16, 9000),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "500"}, 2, 500),
        ("0::/", {"cpu.max": "10000 100000"}, 1, 9000),
        ("0::/", {"cpu.max": "6400000 100000"}, 16, 9000),
        ("0::/job/step", {"job/cpu.max": "300 100", "job/step/cpu.max": "800 100", "job/memory.max": "700"}, 3, 700),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 16, 9000),
        (VERSION_1, {"cpu,cpuacct/cpu.cfs_quota_us": "400", "cpu,cpuacct/cpu.cfs_period_us": "100"}, 4, 9000),
        (VERSION_1, {"memory/memory.limit_in_bytes": "600"}, 16, 600),
    ],
)
def test_the_tightest_limit_counts(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, text in (files | ({"own": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(cgroups, "MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr("psutil.Process.cpu_affinity", lambda process: range(16), raising=False)
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(total=9000, available=9000))
    assert (usable_cores(), total_memory(), free_memory()) == (cores, memory, memory)
