import os

import pytest

from fogsieve.service.cores import cores
from tests.pictures import write_folder


@pytest.mark.parametrize(
    ("group", "files", "expected"),
    [
        ("0::/", {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("3:cpu,cpuacct:/a", {"cpu/cpu.cfs_quota_us": "400", "cpu/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu,cpuacct:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 16),
    ],
)
def test_the_quota_bounds_the_affinity(tmp_path, monkeypatch, group, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    system = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    system["proc/self/cgroup"] = group
    write_folder(tmp_path, {name: f"{text}\n".encode() for name, text in system.items()})
    assert cores(tmp_path) == expected
