"""clang-tidy, in parallel, skipping files that have passed before with the same inputs.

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

    marks = {file: cache_dir() / "tidy" / _fingerprint(file, flags[file]) for file in files if file in flags}
    pending = [file for file, mark in marks.items() if not mark.exists()]
    say(f"clang-tidy: {len(pending)} files to check, {len(marks) - len(pending)} unchanged")
    alike = defaultdict(list)
    for file in pending:
        alike[file.parent, flags[file]].append(file)
    groups = [group for each in alike.values() for group in unity.groups(each)]
    # Largest first, so that no core is left with a long one at the end.
    groups.sort(key=lambda group: -sum(file.stat().st_size for file in group))
    with ThreadPoolExecutor(cores()) as pool:
        results = list(pool.map(lambda group: _check(group, flags[group[0]], marks), groups))
    return all(results) and not unbuilt


def _flags(compile_command: str) -> tuple[str, ...]:
    """The compiler and its flags, without the names of the input and the output."""
    words = shlex.split(compile_command)
    return tuple(words[: words.index("-o")])


def _check(group: Sequence[Path], flags: Sequence[str], marks: Mapping[Path, Path]) -> bool:
    findings = _findings(group, flags)
    if len(group) > 1 and "[clang-diagnostic-error]" in findings:
        # Perhaps the files only fail to compile together.
        results = [_check([file], flags, marks) for file in group]
        return all(results)
    print(findings, end="", flush=True)
    blamed = {Path(name) for name in re.findall(r"^(/.*?):\d+:\d+: error: ", findings, re.MULTILINE)}
    if findings and not blamed:
        return False
    for file in group:
        unedited = _fingerprint(file, flags) == marks[file].name
        if unedited and blamed.isdisjoint(sources.with_headers(file)) and all(ROOT in each.parents for each in blamed):
            marks[file].parent.mkdir(parents=True, exist_ok=True)
            marks[file].touch()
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


def _fingerprint(file: Path, flags: Sequence[str]) -> str:
    """The same in every clone. The flags name the toolchain, and so stand for the libraries' headers."""
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for each in [Path(__file__), ROOT / ".clang-tidy", *sources.with_headers(file)]:
        digest.update(hashlib.sha256(each.read_bytes()).digest())
    return digest.hexdigest()
