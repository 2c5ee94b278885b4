"""clang-tidy, in parallel, skipping groups of files that have passed before with the same inputs.

Most of its time goes on library headers, so files are checked a group at a time. They are joined as text, not included,
since some checks look only at the main file.
"""

from __future__ import annotations

import bisect
import hashlib
import json
import re
import shlex
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Set
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Mapping, Sequence

from tools.dev import build, sources, toolchain, unity
from tools.dev.folders import ROOT, cache_dir
from tools.dev.process import cores, say


def passes(files: Sequence[Path]) -> bool:
    if not files:
        return True
    flags = {
        Path(entry["file"]): _flags(entry["command"]) for entry in json.loads(build.compile_commands().read_text())
    }
    unbuilt = [file for file in files if file not in flags]
    for file in unbuilt:
        say(f"{file} belongs to no CMake target")

    groups = _groups_with(set(files), flags)
    pending = [group for group in groups if not _mark(group, flags[group[0]]).exists()]
    say(f"clang-tidy: {len(pending)} groups of files to check, {len(groups) - len(pending)} unchanged")
    # Largest first, so that no core is left with a long one at the end.
    pending.sort(key=lambda group: -sum(file.stat().st_size for file in group))
    with ThreadPoolExecutor(cores()) as pool:
        results = list(pool.map(lambda group: _check(group, flags[group[0]]), pending))
    return all(results) and not unbuilt


def _groups_with(files: Set[Path], flags: Mapping[Path, tuple[str, ...]]) -> list[list[Path]]:
    """Made from whole folders. A file sees the includes of those before it, so its company must not vary by cache."""
    folders = {file.parent for file in files}
    alike = defaultdict(list)
    for file in flags:
        if file.parent in folders:
            alike[file.parent, flags[file]].append(file)
    return [group for each in alike.values() for group in unity.groups(each) if not files.isdisjoint(group)]


def _flags(compile_command: str) -> tuple[str, ...]:
    """The compiler and its flags, without the names of the input and the output."""
    words = shlex.split(compile_command)
    return tuple(words[: words.index("-o")])


def _check(group: Sequence[Path], flags: Sequence[str]) -> bool:
    mark = _mark(group, flags)
    findings = _findings(group, flags)
    if len(group) > 1 and "[clang-diagnostic-error]" in findings:
        # Perhaps the files only fail to compile together.
        findings = "".join(_findings([file], flags) for file in group)
    print(findings, end="", flush=True)
    unedited = _mark(group, flags) == mark
    if unedited and not findings:
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()
    return not findings


def _findings(group: Sequence[Path], flags: Sequence[str]) -> str:
    """Empty if the files pass."""
    lines, starts = _join(group)
    with tempfile.TemporaryDirectory(prefix="tailrace-tidy-") as folder:
        joined = Path(folder).resolve() / "joined.cc"
        joined.write_text("\n".join(lines), encoding="utf-8")
        entry = {"directory": folder, "file": str(joined), "arguments": [*flags, "-c", str(joined)]}
        joined.with_name("compile_commands.json").write_text(json.dumps([entry]))
        command = [
            "clang-tidy",
            "--quiet",
            f"-p={folder}",
            f"--config-file={ROOT / '.clang-tidy'}",
            f"--extra-arg=-iquote{group[0].parent}",
            f"--extra-arg=-isystem{toolchain.prefix() / 'include'}",
            # Warnings are the compiler's job, and clang reads GCC's flags differently.
            "--extra-arg=-w",
            str(joined),
        ]
        result = subprocess.run(command, env=toolchain.variables(), capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""

    def original_place(match: re.Match[str]) -> str:
        index = bisect.bisect_left(starts, int(match[1])) - 1
        return f"{group[index]}:{int(match[1]) - starts[index]}"

    output = result.stdout or result.stderr or f"clang-tidy failed with status {result.returncode}\n"
    return re.sub(rf"{re.escape(str(joined))}:(\d+)", original_place, output)


def _join(group: Sequence[Path]) -> tuple[list[str], list[int]]:
    """The lines of all, and how many come before each file. An include that an earlier file has is left blank."""
    lines: list[str] = []
    starts = []
    for file in group:
        included = {line for line in lines if line.startswith("#include")}
        starts.append(len(lines))
        for line in file.read_text(encoding="utf-8").split("\n"):
            lines.append("" if line in included else line)
            included.discard(line)  # So that a repeat within one file is still found.
    return lines, starts


def _mark(group: Sequence[Path], flags: Sequence[str]) -> Path:
    """Exists once the group has passed, in any clone. The flags name the toolchain, and so stand for its headers."""
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    inputs = dict.fromkeys(each for file in group for each in sources.with_headers(file))
    for each in [Path(__file__), ROOT / ".clang-tidy", *inputs]:
        digest.update(hashlib.sha256(each.read_bytes()).digest())
    return cache_dir() / "tidy" / digest.hexdigest()
