"""Installs conda packages on a machine that has no conda, with py-rattler from PyPI."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
from pathlib import Path
from typing import Sequence

from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.dev.process import DevError, run

# A range, because the newest releases have dropped the oldest Pythons that ./dev runs on.
REQUIREMENT = "py-rattler>=0.9,<1"


def install(prefix: Path, channel: str, specs: Sequence[str]) -> None:
    env = {**os.environ, "PYTHONPATH": str(_library())}
    command = [sys.executable, "-m", "tools.dev.rattler_install", str(prefix), str(cache_dir() / "rattler"), channel]
    run([*command, *specs], env, quiet=True)


def _library() -> Path:
    """A plain folder and not a virtual environment, which needs a package that Debian leaves out."""
    folder = cache_dir() / f"py-rattler-{sys.implementation.cache_tag}"
    with locked(cache_dir() / "py-rattler.lock", "installing py-rattler"):
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            run([*_pip_install(), "--only-binary", ":all:", "--target", str(partial), REQUIREMENT], quiet=True)
            partial.rename(folder)
    return folder


def _pip_install() -> list[str]:
    if importlib.util.find_spec("pip"):
        return [sys.executable, "-m", "pip", "install"]
    # pip runs straight from its wheel, and Python or the distribution usually has one.
    wheel_folders = [Path(os.__file__).parent / "ensurepip" / "_bundled", *Path("/usr/share").glob("python*-wheels")]
    for folder in wheel_folders:
        for wheel in folder.glob("pip-*.whl"):
            return [sys.executable, str(wheel / "pip"), "install"]
    uv = shutil.which("uv")
    if uv:
        return [uv, "pip", "install", "--python", sys.executable]
    raise DevError(
        "found nothing to install packages with (micromamba, mamba, conda, pip or uv)\n"
        "  fix: install any one of them, such as your distribution's python3-pip"
    )
