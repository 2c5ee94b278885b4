"""The command line of ./dev."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import Sequence

from tools.dev import build, fuzz, lint, sources, testing, toolchain
from tools.dev.folders import ROOT
from tools.dev.process import DevError, become, say
from tools.package import wheel

USAGE = """\
usage: ./dev COMMAND

  demo [--stay]            replicate a live shop with the console open, and check the copy; --stay runs until Ctrl-C
  build [TARGET..]         build an optimised build/bin/tailrace, or the CMake targets named
  python [ARG..]           run Python with the built tailrace module importable
  package                  build a wheel in dist/ with the command, the module and their libraries
  test                     run every test that CI runs
  test unit [FOLDER..]     only the unit tests; GoogleTest flags may follow
  test e2e [ARG..]         only the end-to-end tests and the module's; the arguments go to pytest
  test package [ARG..]     only the tests of the wheel and of an install from git
  lint [PATH..]            clang-format, clang-tidy, ruff, mypy, shellcheck, Biome and tsc
  lint --since REVISION    the same, on the files that differ from that revision
  fmt [PATH..]             format C++, Python and the console in place
  bench [NAME] [ARG..]     measure tailrace beside its peers (see ./dev bench --help)
  soak [NAME] [ARG..]      run one of the long tests in tests/soak, or all
  record interface         list the commands, settings, routes and Python calls that later versions must keep
  record data VERSION      keep a data directory and targets that later versions must go on from
  fuzz [NAME] [ARG..]      run a libFuzzer target, or each, for --seconds (120); libFuzzer's flags may follow

build and test take --sanitize address|thread. `test --sanitize S [ARG..]` runs pytest against a sanitised program.
Each command installs what it needs in $XDG_CACHE_HOME/tailrace (by default ~/.cache/tailrace).
"""


def main(arguments: Sequence[str]) -> int:
    commands = {
        "bench": _bench,
        "build": _build,
        "demo": _demo,
        "fmt": lint.fmt,
        "fuzz": _fuzz,
        "lint": _lint,
        "package": _package,
        "python": _python,
        "record": _record,
        "soak": _soak,
        "test": _test,
    }
    name, *rest = arguments or ["--help"]
    wants_help = name in ("-h", "--help", "help") or (rest in (["-h"], ["--help"]) and name not in ("bench", "python"))
    if wants_help:
        print(USAGE, end="")
        return 0
    if name not in commands:
        say(f"unknown command '{name}'; choose from {', '.join(commands)}")
        return 2
    try:
        commands[name](rest)
    except DevError as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _take_sanitizer(arguments: Sequence[str]) -> tuple[str | None, list[str]]:
    parser = argparse.ArgumentParser(prog="./dev", add_help=False, allow_abbrev=False)
    parser.add_argument("--sanitize", choices=build.SANITIZERS)
    options, rest = parser.parse_known_args(arguments)
    return options.sanitize, rest


def _build(arguments: Sequence[str]) -> None:
    sanitizer, targets = _take_sanitizer(arguments)
    build.build(targets or ["tailrace"], sanitizer)


def _lint(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev lint", add_help=False, allow_abbrev=False)
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--since", metavar="REVISION")
    choice.add_argument("paths", nargs="*", default=[])
    options = parser.parse_args(arguments)
    if not options.since:
        lint.lint(options.paths)
    elif changed := sources.changed_since(options.since):
        lint.lint(changed)
    else:
        say(f"nothing to lint has changed since {options.since}")


def _test(arguments: Sequence[str]) -> None:
    sanitizer, rest = _take_sanitizer(arguments)
    if not arguments:
        testing.everything()
    elif rest[:1] == ["unit"]:
        testing.unit(sanitizer, rest[1:])
    elif rest[:1] == ["package"]:
        testing.package(rest[1:])
    else:
        testing.end_to_end(sanitizer, rest[1:] if rest[:1] == ["e2e"] else rest)


def _soak(arguments: Sequence[str]) -> None:
    if arguments and not arguments[0].startswith("-"):
        testing.soak(arguments[0], arguments[1:])
    else:
        testing.soak(None, arguments)


def _fuzz(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev fuzz", add_help=False, allow_abbrev=False)
    parser.add_argument("name", nargs="?", choices=fuzz.names())
    parser.add_argument("--seconds", type=int, default=120)
    options, flags = parser.parse_known_args(arguments)
    fuzz.fuzz([options.name] if options.name else fuzz.names(), options.seconds, flags)


def _demo(arguments: Sequence[str]) -> None:
    become(["python", "-m", "tools.demo", *arguments], toolchain.runtime_variables(build.program()))


def _bench(arguments: Sequence[str]) -> None:
    become(["python", "-m", "bench", *arguments], toolchain.runtime_variables(build.python_package()))


def _record(arguments: Sequence[str]) -> None:
    become(["python", "-m", "tests.compatibility", *arguments], toolchain.runtime_variables(build.python_package()))


def _package(arguments: Sequence[str]) -> None:
    if arguments:
        raise DevError("package takes no arguments")
    print(wheel.make(ROOT / "dist"))


def _python(arguments: Sequence[str]) -> None:
    # Unlike a test, this is meant to reach the developer's own databases and data directory.
    env = {**toolchain.variables(), "TAILRACE_BIN": str(build.python_package())}
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [env["PYTHONPATH"], os.environ.get("PYTHONPATH")]))
    become(["python", *arguments], env, Path.cwd())
