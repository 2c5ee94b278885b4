"""Running programs, and telling the developer about it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Mapping, NoReturn, Sequence

from tools.dev.folders import ROOT


class DevError(Exception):
    """A failure whose message is all that the developer needs."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def cores() -> int:
    return len(os.sched_getaffinity(0))


def run(command: Sequence[str | Path], env: Mapping[str, str] | None = None, *, quiet: bool = False) -> None:
    """Runs in the repository's root. A quiet command's output is shown only if it fails."""
    output = subprocess.PIPE if quiet else None
    errors = subprocess.STDOUT if quiet else None
    result = subprocess.run(command, cwd=ROOT, env=env, stdout=output, stderr=errors, check=False)
    if result.returncode != 0:
        if quiet:
            sys.stderr.write(result.stdout.decode(errors="replace"))
        raise DevError(f"{Path(command[0]).name} failed with status {result.returncode}")


def become(command: Sequence[str | Path], env: Mapping[str, str]) -> NoReturn:
    """Replaces this process, so that signals reach the program that has cleaning up to do."""
    os.chdir(ROOT)
    os.execvpe(command[0], tuple(command), env)
