"""Drives CMake. The optimised build is in build/, and each sanitizer's in a folder below it."""

from __future__ import annotations

import platform
import re
import shutil
from functools import lru_cache
from pathlib import Path
from typing import Sequence

from tools.dev import duckdb_header, sources, toolchain, unity
from tools.dev.folders import ROOT
from tools.dev.lock import locked
from tools.dev.process import cores, run, run_aside

SANITIZERS = ("address", "thread")
FUZZ = "fuzz"  # Built like a sanitizer, but for the targets of tests/fuzz alone.
_UNGROUPED = "ungrouped"  # The optimised build with each file on its own, as clang-tidy and editors want it.
_NINJA_ROUTINE = re.compile(r"ninja: (Entering directory|no work to do)|.*Re-checking globbed directories")


def build_dir(sanitizer: str | None = None) -> Path:
    return ROOT / "build" / (sanitizer or "")


def build(targets: Sequence[str], sanitizer: str | None = None, *, in_background: bool = False) -> None:
    """In the background it yields to all other work, and is silent unless it fails."""
    folder = build_dir(sanitizer)
    with locked(folder / ".lock", "building"):
        _configure(sanitizer)
        command = ["ninja", "-C", str(folder), f"-j{cores()}", "-k0", *targets]
        run(["nice", "-n19", *command] if in_background else command, toolchain.variables(), quiet=in_background)


def python_package() -> Path:
    """Like `program`, and builds the module too. Silent if both were up to date, and never uses standard output."""
    command = ["ninja", "-C", str(build_dir()), f"-j{cores()}", "-k0", "tailrace", "python_module"]
    with locked(build_dir() / ".lock", "building"):
        _configure(None)
        run_aside(command, toolchain.variables(), routine=_NINJA_ROUTINE)
    return build_dir() / "bin" / "tailrace"


def python_modules(older_headers: Sequence[Path]) -> list[Path]:
    """The module for the stable ABI, and one for each folder such as include/python3.11, brought up to date."""
    setting = f"TAILRACE_OLDER_PYTHONS:STRING={';'.join(map(str, older_headers))}"
    with locked(build_dir() / ".lock", "building"):
        _configure(None)
        if setting not in (build_dir() / "CMakeCache.txt").read_text().splitlines():
            run(["cmake", f"-D{setting}", build_dir()], toolchain.variables(), quiet=True)
    versions = [re.sub(r"\D", "", folder.name) for folder in older_headers]
    build(["python_module", *(f"python_module_{version}" for version in versions)])
    tags = ["abi3", *(f"cpython-{version}-{platform.machine()}-linux-gnu" for version in versions)]
    return [build_dir() / "python" / "tailrace" / f"_native.{tag}.so" for tag in tags]


def program(sanitizer: str | None = None) -> Path:
    """The path of tailrace, brought up to date."""
    build(["tailrace"], sanitizer)
    return build_dir(sanitizer) / "bin" / "tailrace"


def compile_commands() -> Path:
    """The path of the compilation database, brought up to date without compiling anything."""
    folder = build_dir(_UNGROUPED)
    with locked(folder / ".lock", "configuring"):
        _configure(_UNGROUPED)
        run(["ninja", "-C", folder, "build.ninja"], toolchain.variables(), quiet=True)
    return folder / "compile_commands.json"


def _configure(sanitizer: str | None) -> None:
    folder = build_dir(sanitizer)
    command = [
        "cmake",
        f"-S{ROOT}",
        f"-B{folder}",
        "-GNinja",
        f"-DCMAKE_CXX_COMPILER={toolchain.clang() if sanitizer == FUZZ else toolchain.compiler()}",
        f"-DCMAKE_PREFIX_PATH={toolchain.prefix()}",
        f"-DPython_EXECUTABLE={toolchain.prefix() / 'bin' / 'python'}",
        f"-DDUCKDB_INCLUDE_DIR={duckdb_header.include_dir(toolchain.variables())}",
        f"-DTAILRACE_SANITIZE={sanitizer if sanitizer in (*SANITIZERS, FUZZ) else ''}",
    ]
    if sanitizer == FUZZ:
        command.append(f"-DTAILRACE_CLANG_RUNTIME={toolchain.clang_runtime()}")
    if sanitizer != _UNGROUPED:
        _write_unity_groups(folder / "unity_groups.cmake")
    stamp = folder / ".configured"
    if stamp.exists() and stamp.read_text() == repr(command):
        return
    # CMake's cache would keep paths into another toolchain or checkout.
    stamp.unlink(missing_ok=True)
    (folder / "CMakeCache.txt").unlink(missing_ok=True)
    shutil.rmtree(folder / "CMakeFiles", ignore_errors=True)
    run(command, toolchain.variables(), quiet=True)
    stamp.write_text(repr(command))


@lru_cache(maxsize=None)
def _unity_groups() -> str:
    files = [file for file in sources.find("c++") if file.suffix == ".cc"]
    text = ""
    for folder in sorted({file.parent for file in files}):
        for group in unity.groups(file for file in files if file.parent == folder):
            members = " ".join(f'"${{PROJECT_SOURCE_DIR}}/{file.relative_to(ROOT)}"' for file in group)
            text += f"tailrace_unity_group({group[0].stem} {members})\n"
    return text


def _write_unity_groups(path: Path) -> None:
    text = _unity_groups()
    # CMake runs again whenever the file is touched.
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
