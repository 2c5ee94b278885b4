"""The wheel: the command, the module for each Python, and their libraries."""

from __future__ import annotations

import base64
import hashlib
import platform
import shutil
import stat
import tempfile
import zipfile
from pathlib import Path

from tools.dev import build, conda, toolchain
from tools.dev.folders import ROOT
from tools.dev.process import say
from tools.package import bundle, metadata, notices

# libmariadb loads these from the folder `plugin` beside its own file.
_LOGIN_PLUGINS = ("caching_sha2_password.so", "sha256_password.so", "client_ed25519.so")


def file_name() -> str:
    return f"{metadata.stem()}-{_tag()}.whl"


def python_prefix(version: str) -> Path:
    return conda.environment(f"python{version}", [f"python={version}"])


def build_modules() -> list[Path]:
    return build.python_modules([python_prefix(each) / "include" / f"python{each}" for each in metadata.OLDER_PYTHONS])


def make(folder: Path) -> Path:
    program = build.program()
    modules = build_modules()
    say("bundling the libraries")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="tailrace-wheel-") as temporary:
        tree = Path(temporary)
        package = tree / "tailrace"
        shutil.copytree(ROOT / "python" / "tailrace", package, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "python" / "_tailrace_command.py", tree)
        binaries = {program: package / "bin" / "tailrace", **{module: package / module.name for module in modules}}
        plugins = toolchain.prefix() / "lib" / "mariadb" / "plugin"
        binaries |= {plugins / name: package / "lib" / "plugin" / name for name in _LOGIN_PLUGINS}
        libraries = bundle.copy(binaries, package / "lib")
        _describe(tree / f"{metadata.stem()}.dist-info", notices.text(libraries))
        partial = folder / f"{file_name()}.partial"
        _zip(tree, partial)
    return partial.replace(folder / file_name())


def _tag() -> str:
    """`abi3` says that every later CPython will do. The older ones prefer the module that is named for them."""
    oldest = metadata.OLDER_PYTHONS[0].replace(".", "")
    return f"cp{oldest}-abi3-manylinux_{bundle.GLIBC[0]}_{bundle.GLIBC[1]}_{platform.machine()}"


def _describe(folder: Path, third_party: str) -> None:
    files = {
        **metadata.files(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: tailrace\nRoot-Is-Purelib: false\nTag: {_tag()}\n",
        "licenses/LICENSE": (ROOT / "LICENSE").read_text(encoding="utf-8"),
        f"licenses/{metadata.NOTICES}": third_party,
    }
    (folder / "licenses").mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")


def _zip(tree: Path, path: Path) -> None:
    record_name = f"{metadata.stem()}.dist-info/RECORD"
    record = []
    with zipfile.ZipFile(path, "w") as archive:

        def add(name: str, content: bytes, executable: bool) -> None:
            member = zipfile.ZipInfo(name)
            member.external_attr = (stat.S_IFREG | (0o755 if executable else 0o644)) << 16
            archive.writestr(member, content, zipfile.ZIP_DEFLATED)

        for file in sorted(file for file in tree.rglob("*") if file.is_file()):
            name, content = str(file.relative_to(tree)), file.read_bytes()
            add(name, content, bool(file.stat().st_mode & stat.S_IXUSR))
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
            record.append(f"{name},sha256={digest},{len(content)}\n")
        add(record_name, "".join([*record, f"{record_name},,\n"]).encode(), False)
