"""The project's files, by language."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Iterator, Sequence

from tools.dev.folders import ROOT
from tools.dev.process import DevError

_PLACES = ("dev", ".ci", "bench", "examples", "python", "src", "tests", "tools")
_SUFFIXES = {".cc": "c++", ".h": "c++", ".py": "python", ".pyi": "python", ".sh": "shell"}


def find(language: str, within: Sequence[str] = ()) -> list[Path]:
    """The files in `language` among or below the paths `within`; by default, all of the project's."""
    places = [Path(os.path.abspath(name)) for name in within]
    for place in places:
        if not place.exists():
            raise DevError(f"{place} does not exist")
    return [file for file in _files(places or [ROOT / name for name in _PLACES]) if _language(file) == language]


def _files(places: Sequence[Path]) -> Iterator[Path]:
    for place in places:
        yield from (path for path in [place, *sorted(place.rglob("*"))] if path.is_file())


def _language(file: Path) -> str | None:
    if file.suffix:
        return _SUFFIXES.get(file.suffix)
    with file.open("rb") as stream:
        first_line = stream.readline()
    if not first_line.startswith(b"#!"):
        return None
    return "python" if b"python" in first_line else "shell"
