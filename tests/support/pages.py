"""The docs' pages, and the examples in them."""

import re
import shlex
from itertools import takewhile
from pathlib import Path

from tools.dev.folders import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# At the start of a line, or after a pipe or the like, with any variables and folders.
INVOCATION = re.compile(r"(?:^ *|[|&;] +|\$\()(?:\w+=\S+ +)*(?:[\w./-]+/)?tailrace +", re.MULTILINE)


def blocks(page: Path, language: str) -> list[str]:
    return [text for kind, text in FENCED.findall(page.read_text()) if kind == language]


def prose(page: Path) -> str:
    return FENCED.sub("", page.read_text())


def commands_in(page: Path) -> list[str]:
    """What follows each `tailrace` in the page's shell examples."""
    scripts = (text.replace("\\\n", "") for text in blocks(page, "sh"))
    return [first_command(script[match.end() :]) for script in scripts for match in INVOCATION.finditer(script)]


def first_command(text: str) -> str:
    """A quoted argument may go on over several lines."""
    return re.match(r"""(?:'[^']*'|"[^"]*"|[^'"\n#])*""", text)[0]


def words_of(command: str) -> list[str]:
    """Up to the first of the shell's operators."""
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    return list(takewhile(lambda word: not re.fullmatch(r"[|&;<>)]+", word), lexer))
