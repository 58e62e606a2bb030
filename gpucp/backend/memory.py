"""How much memory this process may still take: the machine's, within the limits of its container."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

OWN_GROUPS = Path("/proc/self/cgroup")
MOUNT = Path("/sys/fs/cgroup")
# By the controller in OWN_GROUPS, for versions 2 and 1 of Linux's control groups:
# the folder, the limit, the usage, and the entry of memory.stat that counts file pages which can be dropped.
VERSIONS = {
    "": ("", "memory.max", "memory.current", "inactive_file"),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}


def available_memory() -> int:
    import psutil

    return max(min([int(psutil.virtual_memory().available), *_room_in_groups()]), 0)


def _room_in_groups() -> Iterator[int]:
    """A group's parents limit it too, and a container may have its own group mounted as the root."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controllers, path = line.split(":", 2)
        for controller in VERSIONS.keys() & controllers.split(","):
            folder, limit_file, usage_file, droppable = VERSIONS[controller]
            own = PurePosixPath(path.lstrip("/"))
            for group in (MOUNT / folder / each for each in (own, *own.parents)):
                try:
                    room = int((group / limit_file).read_text()) - int((group / usage_file).read_text())
                    statistics = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                except (OSError, ValueError):  # no such group here, or a limit of "max"
                    continue
                yield room + int(statistics.get(droppable, 0))
