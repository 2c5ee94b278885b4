"""Run by rattler_fallback with py-rattler importable. Arguments: PREFIX CACHE CHANNEL SPEC..."""

from __future__ import annotations

import asyncio
import os
import re
import sys
from pathlib import Path

import rattler


def with_spaces(spec: str) -> str:
    """rattler refuses conda's NAME=VERSION=BUILD."""
    return re.sub(r"^([\w.-]+)=([^=]+)=([^=]+)$", r"\1 \2.* \3", spec)


async def install(prefix: Path, cache: Path, channel: str, specs: list[str]) -> None:
    records = await rattler.solve(
        [channel],
        [with_spaces(spec) for spec in specs],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, target_prefix=prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], sys.argv[4:]))
    # Its threads can crash the interpreter's shutdown, which would make a finished install look failed.
    os._exit(0)
