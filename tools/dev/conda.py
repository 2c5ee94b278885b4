"""Environments of conda-forge packages, each made once and named after what it holds."""

from __future__ import annotations

import hashlib
import os
import shutil
from pathlib import Path
from typing import Sequence

from tools.dev import rattler_fallback
from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.dev.process import run, say

CHANNEL = "conda-forge"


def environment(name: str, specs: Sequence[str], cache: Path | None = None) -> Path:
    """The prefix of an environment holding `specs`, installed now if need be."""
    digest = hashlib.sha256("\n".join(sorted(specs)).encode()).hexdigest()[:12]
    prefix = (cache or cache_dir()) / "envs" / f"{name}-{digest}"
    # Packages embed their prefix, so an environment cannot be made elsewhere and renamed. A mark says it is whole.
    mark = prefix / ".complete"
    if mark.exists():
        return prefix
    with locked(prefix.parent / f"{prefix.name}.lock", f"installing {name}"):
        if not mark.exists():
            say(f"installing {name} in {prefix} (first use only)")
            shutil.rmtree(prefix, ignore_errors=True)
            _install(prefix, specs)
            mark.touch()
    return prefix


def _install(prefix: Path, specs: Sequence[str]) -> None:
    for name in ("micromamba", "mamba", "conda"):
        installer = shutil.which(name)
        if installer:
            command = [installer, "create", "--yes", "--prefix", str(prefix), "--override-channels", "-c", CHANNEL]
            run([*command, *specs], os.environ, quiet=True)
            return
    rattler_fallback.install(prefix, CHANNEL, specs)
