"""A virtual environment with tailrace in it, used as on a machine that never built it."""

import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from tools.dev import toolchain
from tools.dev.folders import ROOT
from tools.package.wheel import python_prefix

BUILD_FOLDERS = (toolchain.prefix(), ROOT / "build", ROOT / "python")
# An install from source compiles whatever the compiler's cache lacks.
DEADLINE_SECONDS = 1800


def succeed(command: Sequence[str | Path], folder: Path) -> str:
    """Runs in the developer's environment without what ./dev has added, and returns the output."""
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "CCACHE_", "TAILRACE_"))}
    env["PATH"] = env["PATH"].removeprefix(f"{toolchain.prefix() / 'bin'}{os.pathsep}")
    result = subprocess.run(
        command, cwd=folder, env=env, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False
    )
    assert result.returncode == 0, f"{command} gave status {result.returncode}:\n{result.stdout}{result.stderr}"
    return result.stdout


@cache
def private_mounts() -> list[str]:
    """A prefix that gives a command mounts of its own. Empty where that is refused, as in most containers."""
    for prefix in (["unshare", "--mount"], ["unshare", "--mount", "--map-root-user"]):
        probe = shlex.join([*prefix, "mount", "-t", "tmpfs", "none", str(ROOT / "build")])
        if subprocess.run(probe, shell=True, capture_output=True, check=False).returncode == 0:
            return prefix
    return []


class Installation:
    def __init__(self, folder: Path, python_version: str, *requirements: str | Path) -> None:
        self.folder = folder
        self.venv = folder / "venv"
        succeed([python_prefix(python_version) / "bin" / "python", "-m", "venv", self.venv], folder)
        succeed([self.venv / "bin" / "pip", "install", "--no-compile", *requirements], folder)
        self.package = self.venv / "lib" / f"python{python_version}" / "site-packages" / "tailrace"

    def launcher(self, name: str, mounts: Mapping[Path, Path] | None = None) -> Path:
        """A script that becomes the environment's program `name`, with the build's folders empty if that can be done.

        `mounts` gives folders to show in the place of others.
        """
        steps = [["mount", "-t", "tmpfs", "none", str(folder)] for folder in BUILD_FOLDERS]
        steps += [["mount", "--bind", str(shown), str(place)] for place, shown in (mounts or {}).items()]
        inner = " && ".join([*map(shlex.join, steps), 'exec "$@"'])
        hide = [*private_mounts(), "sh", "-c", inner, "sh"] if private_mounts() else []
        command = [*hide, "env", "-i", f"PATH={os.defpath}", f"HOME={self.folder}", str(self.venv / "bin" / name)]
        script = self.folder / name
        script.write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n')
        script.chmod(0o755)
        return script

    def python(self, *arguments: str | Path) -> str:
        return succeed([self.launcher("python"), *arguments], self.folder)
