"""Independent clients from PyPI, through which tests read what tailrace has written."""

from __future__ import annotations

import hashlib
import shutil
from pathlib import Path
from typing import Mapping

from tools.dev.folders import cache_dir
from tools.dev.lock import locked
from tools.dev.process import run, say

_PACKAGES = ("duckdb==1.5.1",)


def folder(env: Mapping[str, str]) -> Path:
    """For PYTHONPATH. `env` must lead to the toolchain's Python."""
    digest = hashlib.sha256(" ".join((*_PACKAGES, str(shutil.which("python", path=env["PATH"])))).encode())
    target = cache_dir() / f"clients-{digest.hexdigest()[:12]}"
    whole = target / ".complete"
    with locked(target.with_suffix(".lock"), "installing the clients"):
        if not whole.exists():
            say(f"installing {', '.join(_PACKAGES)} (first use only)")
            shutil.rmtree(target, ignore_errors=True)
            run(["python", "-m", "pip", "install", "--no-deps", "--target", target, *_PACKAGES], env, quiet=True)
            whole.touch()
    return target
