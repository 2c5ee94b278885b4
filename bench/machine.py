"""Describes what the figures were measured on."""

import os
import platform
import re
import subprocess
import tempfile
from pathlib import Path

from tools.servers import postgres_install


def describe() -> str:
    models = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    # Worth knowing, because fsync costs nothing on tmpfs. TMPDIR chooses the disk.
    file_system = _output("df", "--output=fstype", tempfile.gettempdir()).split()[-1]
    postgres = _output(postgres_install.bin_dir(postgres_install.NEWEST) / "postgres", "--version").split()[-1]
    return (
        f"{len(os.sched_getaffinity(0))} cores of {models[0] if models else platform.machine()}, {memory_gib:.0f} GiB,"
        f" {file_system}, Linux {platform.release()}, PostgreSQL {postgres}"
    )


def _output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)
