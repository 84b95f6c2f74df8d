"""How many cores this process may keep busy."""

import math
import os
from contextlib import suppress
from pathlib import Path


def cores(system: Path = Path("/")) -> int:
    """The cores in the affinity mask, or the container's CPU quota if that is less."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min([allowed or 1, *map(math.ceil, _quotas(system))]))


def _quotas(system: Path) -> list[float]:
    """The quota, in cores, of this process's control groups and of each one above them."""
    groups = [Path()]
    with suppress(OSError):
        for line in (system / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                groups += [group, *group.parents]
    mount = system / "sys/fs/cgroup"
    quotas = []
    for group in groups:
        version_2 = [mount / group / "cpu.max"]
        version_1 = [mount / "cpu" / group / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
        for files in (version_2, version_1):
            with suppress(OSError):
                quota, period = " ".join(file.read_text() for file in files).split()
                if quota not in ("max", "-1"):
                    quotas.append(int(quota) / int(period))
    return quotas
