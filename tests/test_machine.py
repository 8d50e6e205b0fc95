from pathlib import Path

import pytest

from atari_dqn import machine

VERSION_2 = {"job/cpu.max": "100000 100000", "job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}
VERSION_2 |= {"job/memory.max": "1000", "job/memory.stat": "anon 300\nfile 600\nshmem 50"}
VERSION_1 = {"cpu,cpuacct/cpu.cfs_quota_us": "50000", "cpu,cpuacct/cpu.cfs_period_us": "100000"}
VERSION_1 |= {"memory/memory.limit_in_bytes": "1000", "memory/memory.stat": "total_rss 350\ntotal_cache 600"}


@pytest.mark.parametrize(("own", "files"), [("0::/job/step", VERSION_2), ("4:memory:/a\n2:cpu,cpuacct:/a", VERSION_1)])
def test_a_containers_limits_are_respected(own, files, monkeypatch):
    for name, content in (files | {"own": own}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    monkeypatch.setattr(machine, "CGROUPS", Path())
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("own"))
    assert (machine.usable_cores(), machine.usable_cores(8), machine.available_memory()) == (1, 1, 650)
