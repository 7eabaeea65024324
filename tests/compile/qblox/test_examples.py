"""The example experiments compile to programs that play what they ask."""

import pytest

from qhil.runners import preparing
from tests.support import EXPERIMENTS


@pytest.mark.parametrize(
    ("name", "way"),
    [
        ("rabi", "a real-time loop"),
        ("ramsey", "a real-time loop"),
        ("resonator", "a real-time loop"),
        ("t1", "a table"),
        ("active_reset", None),
    ],
)
def test_an_example_is_proved_from_one_upload_with_next_to_no_set_up(name, way):
    plan = preparing.prepare(preparing.load(EXPERIMENTS / f"{name}.yaml")).plan
    assert [text[: len(way)] for text in plan.axes.values()] == ([way] if way else [])
    assert plan.uploads == 1
    assert plan.batches[0].timing.setup_ns <= 4
