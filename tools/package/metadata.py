"""What the distribution says about itself. It is not in pyproject.toml because Python 3.10 cannot read TOML."""

from __future__ import annotations

import re

from tools.dev.folders import ROOT
from tools.dev.process import DevError

# Each has a module of its own. Later ones share the module for the stable ABI.
OLDER_PYTHONS = ("3.10", "3.11")
NOTICES = "THIRD-PARTY.txt"


def version() -> str:
    match = re.search(r"^project\(tailrace VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)
    if not match:
        raise DevError("CMakeLists.txt does not give the project's version")
    return match[1]


def stem() -> str:
    return f"tailrace-{version()}"


def description() -> str:
    headers = [
        "Metadata-Version: 2.1",
        "Name: tailrace",
        f"Version: {version()}",
        "Summary: Change data capture and durable topics, as a command and a module",
        f"License: Apache-2.0; the bundled libraries have their own, in {NOTICES}",
        "Classifier: License :: OSI Approved :: Apache Software License",
        "Classifier: Operating System :: POSIX :: Linux",
        "Classifier: Programming Language :: Python :: Implementation :: CPython",
        "Classifier: Topic :: Database",
        "Classifier: Typing :: Typed",
        f"Requires-Python: >={OLDER_PYTHONS[0]}",
        # The first to read a stream through the PyCapsule interface.
        "Requires-Dist: pyarrow>=15",
        "Description-Content-Type: text/markdown",
    ]
    return "\n".join([*headers, "", (ROOT / "README.md").read_text(encoding="utf-8")])


def files() -> dict[str, str]:
    """The files of the .dist-info folder that need no build."""
    return {"METADATA": description(), "entry_points.txt": "[console_scripts]\ntailrace = _tailrace_command:main\n"}
