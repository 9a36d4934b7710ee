"""The time left, as the progress line gives it."""

import pytest

from dlconform._model.target import Cost
from dlconform._pytest.progress import Pace

COSTS = {"eager": Cost.LOW, "compiled": Cost.HIGH}


def after(checks, planned):
    pace = Pace(COSTS, [name for name, count in planned.items() for _ in range(count)])
    for name, count, seconds in checks:
        for _ in range(count):
            pace.add(name, seconds)
    return pace


def test_a_few_checks_say_nothing():
    assert after([("eager", 5, 0.01)], {"eager": 1000}).seconds_left(1) is None


def test_two_workers_take_half_the_checks_own_time():
    assert after([("eager", 1000, 0.006)], {"eager": 3000}).seconds_left(3) == pytest.approx(6)
    assert after([("eager", 1000, 0.01)], {"eager": 3000}).seconds_left(5) == pytest.approx(10, rel=0.05)


def test_a_slow_start_says_little_about_the_other_targets():
    pace = after([("eager", 100, 0.1)], {"eager": 100, "compiled": 1000})
    assert pace.seconds_left(10) < 2 * 1000 * 0.15


def test_a_slow_target_that_is_still_to_come_counts_as_slow():
    assert after([("eager", 1000, 0.01)], {"eager": 1000, "compiled": 1000}).seconds_left(10) > 100


def test_a_targets_own_checks_outweigh_its_cost():
    pace = after([("eager", 5000, 0.01), ("compiled", 5000, 0.01)], {"eager": 5000, "compiled": 6000})
    assert pace.seconds_left(100) == pytest.approx(10, rel=0.05)
