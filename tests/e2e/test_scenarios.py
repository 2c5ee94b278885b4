"""Plays every file under tests/scenarios."""

from pathlib import Path

import pytest

from tests.support.postgres import VERSIONS
from tests.support.scenario_file import plays
from tests.support.scenario_runner import Runner

FILES = sorted((Path(__file__).parents[1] / "scenarios").glob("*/*.scenario"))
PLAYS = [pytest.param(play, play.version, id=str(play)) for path in FILES for play in plays(path, VERSIONS)]


@pytest.mark.parametrize(("play", "version"), PLAYS)
def test_scenario(play, version, pipeline, new_target):
    Runner(play, pipeline, new_target).play()
