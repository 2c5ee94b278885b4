"""A minute of the chaos soak."""

from tests.soak import chaos


def test_a_minute_of_chaos(tmp_path, version):
    chaos.soak(tmp_path, seed=1, seconds=60, version=version, report=print)
