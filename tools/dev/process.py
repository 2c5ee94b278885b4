"""Running programs, and telling the developer about it."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path
from typing import Mapping, NoReturn, Pattern, Sequence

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
    if result.returncode != 0 and quiet:
        sys.stderr.write(result.stdout.decode(errors="replace"))
    _require_success(command, result.returncode)


def output_of(command: Sequence[str | Path], env: Mapping[str, str]) -> str:
    """For a command that runs beside another. If it fails, its output is shown at once."""
    result = subprocess.run(command, cwd=ROOT, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    output = result.stdout.decode(errors="replace")
    if result.returncode != 0:
        sys.stderr.write(output)
    _require_success(command, result.returncode)
    return output


def run_aside(command: Sequence[str], env: Mapping[str, str], *, routine: Pattern[str]) -> None:
    """Leaves standard input and output alone. What the command prints goes to standard error, but for routine lines."""
    with subprocess.Popen(
        command, cwd=ROOT, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, errors="replace"
    ) as process:
        sys.stderr.writelines(line for line in process.stdout or () if not routine.match(line))
    _require_success(command, process.returncode)


def _require_success(command: Sequence[str | Path], status: int) -> None:
    if status != 0:
        raise DevError(f"{Path(command[0]).name} failed with status {status}")


def become(command: Sequence[str | Path], env: Mapping[str, str], folder: Path = ROOT) -> NoReturn:
    """Replaces this process, so that signals reach the program that has cleaning up to do."""
    os.chdir(folder)
    os.execvpe(command[0], tuple(command), env)
