"""Runs the libFuzzer targets of tests/fuzz."""

from __future__ import annotations

from typing import Sequence

from tools.dev import build, testing, toolchain
from tools.dev.folders import ROOT
from tools.dev.process import DevError, run, say

_SUFFIX = "_fuzz"


def names() -> list[str]:
    return sorted(file.stem[: -len(_SUFFIX)] for file in ROOT.glob(f"tests/fuzz/*{_SUFFIX}.cc"))


def fuzz(chosen: Sequence[str], seconds: int, flags: Sequence[str]) -> None:
    """Each target's corpus, and each input that it fails on, is kept for the next run in build/fuzz/NAME."""
    build.build([name + _SUFFIX for name in chosen], build.FUZZ)
    for name in chosen:
        folder = build.build_dir(build.FUZZ) / name
        corpus = folder / "corpus"
        corpus.mkdir(parents=True, exist_ok=True)
        program = build.build_dir(build.FUZZ) / "bin" / (name + _SUFFIX)
        limits = [f"-max_total_time={seconds}", "-max_len=4096", "-timeout=10"]
        output = [f"-artifact_prefix={folder}/", "-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
        env = {**toolchain.runtime_variables(), "TAILRACE_FUZZ_CORPUS": str(corpus)}
        say(f"fuzzing {name} for {seconds} s")
        try:
            with testing.address_space_for(build.FUZZ):
                run([program, *limits, *output, *flags, corpus], env)
        except DevError:
            raise DevError(f"{name} has a finding; repeat it with {program} FILE, and make it a unit test") from None
    say("no findings")
