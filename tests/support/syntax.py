"""The program's commands, options and arguments, as its help lists them."""

import os
import re
import subprocess
from dataclasses import dataclass, field
from functools import cache

from tests.support.program import DEFAULT_PROGRAM

SUMMARY_COLUMN = 30
FLAG = re.compile(r" +(?:(-\w), +)?(--[\w-]+)(?: (?!Needs:|Excludes:|REQUIRED)(\S+))?")


@dataclass(frozen=True)
class Parameter:
    name: str
    is_required: bool
    takes_value: bool = True
    takes_many: bool = False


@dataclass
class Command:
    flags: dict[str, Parameter] = field(default_factory=dict)
    positionals: list[Parameter] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)


@cache
def commands() -> dict[str, Command]:
    """By name, as in "views migrate". The program itself is ""."""
    found = {}
    unread = [""]
    while unread:
        name = unread.pop()
        found[name] = _described(name)
        unread += [f"{name} {inner}".strip() for inner in found[name].commands]
    # Its help leaves this to the commands'.
    found[""].flags["--data"] = found["status"].flags["--data"]
    return found


def _described(name: str) -> Command:
    text = subprocess.check_output(
        [os.environ.get("TAILRACE_BIN", DEFAULT_PROGRAM), *name.split(), "--help"], text=True
    )
    command = Command()
    heading = ""
    for line in text.partition("\nExamples:")[0].splitlines():
        if not line.startswith(" "):
            heading = line
        elif line[:SUMMARY_COLUMN].strip():
            words = line.split()
            if heading == "SUBCOMMANDS:":
                command.commands.append(words[0])
            elif heading == "POSITIONALS:":
                command.positionals.append(Parameter(words[0], "REQUIRED" in words, takes_many="..." in words))
            else:
                short, long, value = FLAG.match(line).groups()
                for flag in filter(None, (short, long)):
                    command.flags[flag] = Parameter(flag, "REQUIRED" in words, takes_value=bool(value))
    return command


def mistakes(words: list[str], *, is_whole: bool = True) -> list[str]:
    """What the parser would refuse in the words after `tailrace`. Unless `is_whole`, any may be missing."""
    name, flags, values, found = "", set(), [], []
    unread = iter(words)
    for word in unread:
        command = commands()[name]
        flag, equals, _ = word.partition("=")
        if re.fullmatch(r"--[\w-]+|-[a-z]", flag):
            flags.add(flag)
            if flag not in command.flags:
                found.append(f"there is no {flag}")
            elif command.flags[flag].takes_value and not equals and next(unread, None) is None and is_whole:
                found.append(f"{flag} needs a value")
        elif word in command.commands:
            name = f"{name} {word}".strip()
        else:
            values.append(word)
    command = commands()[name]
    if not any(each.takes_many for each in command.positionals):
        found += [f"{value} is not expected" for value in values[len(command.positionals) :]]
    if is_whole and "--help" not in flags:
        absent = [
            *command.positionals[len(values) :],
            *(each for each in command.flags.values() if each.name not in flags),
        ]
        found += [f"{each.name} is required" for each in absent if each.is_required]
    return found
