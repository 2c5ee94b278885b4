"""CPU time and memory of running processes, from /proc. A process that has ended counts as zero."""

import os
from pathlib import Path


def exists(pid: int) -> bool:
    return bool(_stat(pid))


def children(pid: int) -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit() and _stat(int(name))[1:2] == [str(pid)]]


def cpu_seconds(pid: int) -> float:
    """User and system time, with that of the children it has reaped."""
    return sum(int(ticks) for ticks in _stat(pid)[11:15]) / os.sysconf("SC_CLK_TCK")


def memory_bytes(pid: int, field: str) -> int:
    for line in _read(pid, "status").splitlines():
        if line.startswith(f"{field}:"):
            return int(line.split()[1]) * 1024
    return 0


def threads(pid: int) -> int:
    return sum(map(int, _stat(pid)[17:18]))


def title(pid: int) -> str:
    return _read(pid, "cmdline")


def _stat(pid: int) -> list[str]:
    """The fields after the program's name, which may itself hold spaces."""
    return _read(pid, "stat").rpartition(")")[2].split()


def _read(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""
