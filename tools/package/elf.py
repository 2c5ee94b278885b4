"""Reads and rewrites programs and shared libraries, with the toolchain's binutils and patchelf."""

from __future__ import annotations

import platform
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping

from tools.dev import toolchain
from tools.dev.process import DevError, run

# A row of `readelf --dyn-syms`. Those in the section ABS only name versions.
_SYMBOL = re.compile(r"^ *\d+: .* (?P<section>UND|\d+) (?P<name>[^@\s]+)@*(?P<version>\S*)(?: \(\d+\))?$", re.MULTILINE)


@dataclass(frozen=True)
class Linkage:
    needed: list[str]  # Sonames.
    defined: set[str]
    undefined: dict[str, str]  # The version that each symbol must have, or "".
    static_tls: bool


def read(file: Path) -> Linkage:
    command = [_binutil("readelf"), "--wide", "--dynamic", "--dyn-syms", str(file)]
    result = subprocess.run(command, env={"LC_ALL": "C"}, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise DevError(f"cannot read {file}: {result.stderr}")
    symbols = _SYMBOL.findall(result.stdout)
    return Linkage(
        needed=re.findall(r"\(NEEDED\).*\[(.+)\]", result.stdout),
        defined={name for section, name, _ in symbols if section != "UND"},
        undefined={name: version for section, name, version in symbols if section == "UND"},
        static_tls=bool(re.search(r"\(FLAGS\).*STATIC_TLS", result.stdout)),
    )


def copy_stripped(source: Path, target: Path) -> None:
    """Comes before `relink`, since strip can damage what patchelf has written."""
    target.parent.mkdir(parents=True, exist_ok=True)
    run([_binutil("strip"), "--strip-unneeded", "-o", target, source], quiet=True)
    target.chmod(0o755)


def relink(
    file: Path, *, soname: str | None, rpath: str, needed: Mapping[str, str], symbols: Mapping[str, str]
) -> None:
    """`needed` and `symbols` map old names to new."""
    # An RPATH, unlike a RUNPATH, outranks LD_LIBRARY_PATH.
    options = ["--force-rpath", "--set-rpath", rpath]
    if soname:
        options += ["--set-soname", soname]
    for old, new in needed.items():
        options += ["--replace-needed", old, new]
    patchelf = toolchain.prefix() / "bin" / "patchelf"
    run([patchelf, *options, file], quiet=True)
    if symbols:
        with tempfile.NamedTemporaryFile("w") as names:
            names.writelines(f"{old} {new}\n" for old, new in sorted(symbols.items()))
            names.flush()
            run([patchelf, "--rename-dynamic-symbols", names.name, file], quiet=True)


def _binutil(name: str) -> str:
    return str(toolchain.prefix() / "bin" / f"{platform.machine()}-conda-linux-gnu-{name}")
