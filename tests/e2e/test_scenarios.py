"""Plays every file under tests/scenarios."""

from pathlib import Path

import pytest

from tests.support.postgres import VERSIONS
from tests.support.scenario_file import play_for_duckdb, plays
from tests.support.scenario_runner import Runner

FILES = sorted((Path(__file__).parents[1] / "scenarios").glob("*/*.scenario"))
PLAYS = [pytest.param(play, play.version, id=str(play)) for path in FILES for play in plays(path, VERSIONS)]
DUCKDB_PLAYS = [
    pytest.param(play, play.version, id=str(play)) for path in FILES if (play := play_for_duckdb(path, VERSIONS))
]


@pytest.mark.parametrize(("play", "version"), PLAYS)
def test_scenario(play, version, pipeline, new_target):
    Runner(play, pipeline, new_target).play()


@pytest.mark.parametrize(("play", "version"), DUCKDB_PLAYS)
def test_scenario_into_duckdb(play, version, to_duckdb, new_file):
    Runner(play, to_duckdb, new_file).play()
