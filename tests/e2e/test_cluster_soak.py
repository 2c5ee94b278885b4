"""A short run of the cluster soak, and proof that its check of the log can fail."""

from contextlib import ExitStack

import pytest

from tests.soak.cluster import CUT_FROM_ALL, FROZEN, KILLED, Soak, expect_each_once


def test_nothing_is_lost_or_repeated_through_failovers(servers, version, tmp_path):
    with ExitStack() as stack:
        soak = Soak(stack, [servers(side, version) for side in ("source", "target")], tmp_path, seed=1)
        with soak.in_business():
            soak.strike(KILLED, "views")
            soak.strike(FROZEN, "shop/mirror")
            soak.strike(CUT_FROM_ALL, "shop")
            soak.restart_broker(seconds_down=2)


@pytest.mark.parametrize(
    ("logged", "word"), [([3, 5], "lacks"), ([3, 4, 4, 5], "repeats"), ([4, 3, 5], "reorders"), ([3, 4, 5, 6], "never")]
)
def test_a_wrong_log_is_noticed(logged, word):
    written = [1, 2, 3, 4, 5]
    expect_each_once([3, 4, 5], written, copied_up_to=2)
    with pytest.raises(AssertionError, match=word):
        expect_each_once(logged, written, copied_up_to=2)
