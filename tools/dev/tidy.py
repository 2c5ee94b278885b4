"""clang-tidy, in parallel, skipping files that have passed before with the same inputs."""

from __future__ import annotations

import hashlib
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Sequence

from tools.dev import build, toolchain
from tools.dev.folders import ROOT, cache_dir
from tools.dev.process import cores, say

_INCLUDE = re.compile(r'^\s*#\s*include\s*"([^"]+)"', re.MULTILINE)
_INCLUDE_ROOTS = (ROOT / "src", ROOT / "python", ROOT / "tests" / "unit")


def passes(files: Sequence[Path]) -> bool:
    if not files:
        return True
    commands = {Path(entry["file"]): entry["command"] for entry in json.loads(build.compile_commands().read_text())}
    unbuilt = [file for file in files if file not in commands]
    for file in unbuilt:
        say(f"{file} belongs to no CMake target")

    marks = {file: cache_dir() / "tidy" / _fingerprint(file, commands[file]) for file in files if file in commands}
    # Largest first, so that no core is left with a long file at the end.
    pending = sorted((file for file, mark in marks.items() if not mark.exists()), key=lambda file: -file.stat().st_size)
    say(f"clang-tidy: {len(pending)} files to check, {len(marks) - len(pending)} unchanged")
    with ThreadPoolExecutor(cores()) as pool:
        results = list(pool.map(lambda file: _check(file, commands[file], marks[file]), pending))
    return all(results) and not unbuilt


def _check(file: Path, compile_command: str, mark: Path) -> bool:
    command = [
        "clang-tidy",
        "--quiet",
        f"-p={build.build_dir()}",
        f"--extra-arg=-isystem{toolchain.prefix() / 'include'}",
        # Warnings are the compiler's job, and clang reads GCC's flags differently.
        "--extra-arg=-w",
        str(file),
    ]
    result = subprocess.run(command, env=toolchain.variables(), capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    if _fingerprint(file, compile_command) == mark.name:  # Not edited meanwhile.
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return True


def _fingerprint(file: Path, compile_command: str) -> str:
    """The same in every clone. The command names the toolchain, and so stands for the libraries' headers."""
    digest = hashlib.sha256(compile_command.replace(str(ROOT), "").encode())
    settings = [folder / ".clang-tidy" for folder in file.parents if (folder / ".clang-tidy").exists()]
    for each in [Path(__file__), *settings, *_with_headers(file)]:
        digest.update(hashlib.sha256(each.read_bytes()).digest())
    return digest.hexdigest()


def _with_headers(file: Path) -> list[Path]:
    found = [file]
    for current in found:
        for name in _INCLUDE.findall(current.read_text(encoding="utf-8")):
            candidates = ((folder / name).resolve() for folder in (current.parent, *_INCLUDE_ROOTS))
            found += [header for header in candidates if header.is_file() and header not in found]
    return found
