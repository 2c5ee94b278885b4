"""Runs the unit tests, the end-to-end tests and the soaks."""

from __future__ import annotations

import ctypes
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Iterator, Sequence

from tools.dev import arrow_dataset, build, toolchain
from tools.dev.folders import ROOT
from tools.dev.process import DevError, become, cores, output_of, run, say
from tools.package import wheel
from tools.servers import folders, installs, mysql_install, postgres_install

_THREADED_FOLDERS = ("base", "log", "pipeline")
_PYTEST_IN_PARALLEL = ("python", "-m", "pytest", "-n", "4")
_PYTEST_OF_PACKAGE = ("python", "-m", "pytest", "-o", "cache_dir=build/pytest-package", "tests/package")
_ADDR_NO_RANDOMIZE = 0x0040000


def unit(sanitizer: str | None, arguments: Sequence[str]) -> None:
    """Under `sanitizer`, or under each in turn. `arguments` are folder names and GoogleTest flags."""
    flags = [argument for argument in arguments if argument.startswith("-")]
    named = [argument for argument in arguments if argument not in flags]
    known = _unit_folders()
    for folder in named:
        if folder not in known:
            raise DevError(f"there are no unit tests named '{folder}'; choose from {', '.join(known)}")
    for each in [sanitizer] if sanitizer else build.SANITIZERS:
        folders = named or known
        if each == "thread" and not (sanitizer and named):
            folders = [folder for folder in folders if folder in _THREADED_FOLDERS]
        if folders:
            _unit_under(each, [f"{folder}_test" for folder in folders], flags)


def _unit_folders() -> list[str]:
    return sorted({file.parent.name for file in ROOT.glob("tests/unit/*/*.cc")})


def _unit_under(sanitizer: str, targets: Sequence[str], flags: Sequence[str]) -> None:
    build.build(targets, sanitizer)

    def run_one(target: str) -> None:
        say(f"{target}, under the {sanitizer} sanitizer")
        program = build.build_dir(sanitizer) / "bin" / target
        with address_space_for(sanitizer):
            run([program, "--gtest_brief=1", *flags], toolchain.runtime_variables())

    with ThreadPoolExecutor(cores()) as pool:
        # The last by name takes longest, and would leave a core idle.
        list(pool.map(run_one, reversed(targets)))


def everything() -> None:
    """The end-to-end tests often wait. Beside them run the package's tests, and then the unit tests."""
    env = _pytest_variables(None)
    # Now, since CMake lays out anew the package that the end-to-end tests import.
    wheel.build_modules()
    with ThreadPoolExecutor(1) as compiling, ThreadPoolExecutor(1) as testing:
        builds = [
            compiling.submit(build.build, [f"{folder}_test" for folder in folders], sanitizer, in_background=True)
            for sanitizer, folders in (("address", _unit_folders()), ("thread", list(_THREADED_FOLDERS)))
        ]

        def unit_once_built() -> None:
            for each in builds:
                each.result()
            unit(None, [])

        packaged = testing.submit(output_of, _PYTEST_OF_PACKAGE, env)
        units = testing.submit(unit_once_built)
        try:
            run(_PYTEST_IN_PARALLEL, env)
        except BaseException:
            for each in (units, *builds):
                each.cancel()
            raise
        print(packaged.result(), end="", flush=True)
        units.result()


def end_to_end(sanitizer: str | None, pytest_arguments: Sequence[str]) -> None:
    env = _pytest_variables(sanitizer)
    with address_space_for(sanitizer):
        become([*_PYTEST_IN_PARALLEL, *pytest_arguments], env)


def package(pytest_arguments: Sequence[str]) -> None:
    """In one process, since each worker would make the installations again."""
    become([*_PYTEST_OF_PACKAGE, *pytest_arguments], _pytest_variables(None))


def _pytest_variables(sanitizer: str | None) -> dict[str, str]:
    # The module is always the optimised one: a sanitised one would need a sanitised Python.
    build.python_package()
    build.build(["brokered_test"])
    env = {**toolchain.runtime_variables(build.program(sanitizer)), **folders.in_memory()}
    # Up front, so that no test's deadline includes a download.
    for version in (postgres_install.OLDEST, postgres_install.NEWEST):
        postgres_install.bin_dir(version)
    for name in (mysql_install.USUAL, mysql_install.MARIADB):
        mysql_install.base_dir(name)
    installs.minio()
    installs.prometheus()
    installs.catalog_jars()
    installs.kafka_jars()
    installs.debezium_jars()
    installs.debezium_mysql_jars()
    installs.debezium_sink_jars()
    installs.cassandra_java()
    installs.cassandra_jars("5.0")
    installs.nats_server()
    installs.chromium()
    arrow_dataset.install(toolchain.prefix())
    return env


def soak(name: str | None, arguments: Sequence[str]) -> None:
    """A soak is a module in tests/soak that can be run as a program."""
    known = sorted(file.stem for file in ROOT.glob("tests/soak/*.py") if '"__main__"' in file.read_text())
    if name and name not in known:
        raise DevError(f"there is no soak named '{name}'; choose from {', '.join(known)}")
    env = toolchain.runtime_variables(build.python_package())
    if name:
        become(["python", "-m", f"tests.soak.{name}", *arguments], env)
    for each in known:
        say(f"soak {each}")
        run(["python", "-m", f"tests.soak.{each}", *arguments], env)


@contextmanager
def address_space_for(sanitizer: str | None) -> Iterator[None]:
    """Starts children without address randomisation, whose widest setting overlaps a sanitizer's shadow memory.

    A container may refuse this, which matters only on kernels with that setting.
    """
    personality = ctypes.CDLL(None).personality
    before = personality(0xFFFFFFFF)
    if sanitizer:
        personality(before | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        personality(before)
