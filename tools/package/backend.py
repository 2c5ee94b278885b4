"""The build backend (PEP 517) that pip and uv call. It installs its own toolchain, as ./dev does."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

from tools.dev.folders import ROOT
from tools.package import metadata, sdist, wheel

# These isolate this build, or steer the user's own install. They would break the conda and pip that set-up runs.
_INSTALLER_VARIABLES = {
    "PIP_BUILD_TRACKER",
    "PIP_CONSTRAINT",
    "PIP_PREFIX",
    "PIP_PYTHON",
    "PIP_REQ_TRACKER",
    "PIP_REQUIRE_VIRTUALENV",
    "PIP_TARGET",
    "PIP_USER",
    "PYTHONNOUSERSITE",
    "PYTHONSAFEPATH",
}


def prepare_metadata_for_build_wheel(metadata_directory: str, config_settings: object = None) -> str:
    """Lets an installer refuse a Python, or a clash of versions, before the long build."""
    folder = Path(metadata_directory) / f"{metadata.stem()}.dist-info"
    folder.mkdir()
    for name, text in metadata.files().items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder.name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None) -> str:
    # In a new Python, since isolation has hidden this one's own pip, which set-up may need.
    env = {name: value for name, value in os.environ.items() if name not in _INSTALLER_VARIABLES}
    env["PYTHONPATH"] = str(ROOT)
    status = subprocess.call([sys.executable, "-m", "tools.package", os.path.abspath(wheel_directory)], env=env)
    if status != 0:
        sys.exit(status)  # It has said why, and a traceback would bury that.
    return wheel.file_name()


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    return sdist.make(Path(sdist_directory)).name
