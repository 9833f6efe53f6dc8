"""How many processors there are to work with."""

import contextlib
import functools
import math
import os


def available_processors() -> int:
    """Those that this process may run on, but no more than its container's quota keeps busy."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(count, read_quota() or count)


@functools.cache
def read_quota(root: str = "/") -> int | None:
    """The tightest CPU quota of this process's control groups and their parents, in whole processors."""
    quotas = []
    for line in _read(root, "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 names no controllers. In a container, only the top of the tree may be there.
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        steps = group.split("/")
        for depth in range(1, len(steps) + 1):
            folder = os.path.join(root, "sys/fs/cgroup", controllers, *steps[:depth])
            words = " ".join(_read(folder, name) for name in names).split()
            if len(words) == 2 and words[0].isdecimal():  # no limit is "max", or -1
                quotas.append(math.ceil(int(words[0]) / int(words[1])))
    return min(quotas, default=None)


def _read(folder: str, name: str) -> str:
    with contextlib.suppress(OSError), open(os.path.join(folder, name)) as file:
        return file.read()
    return ""
