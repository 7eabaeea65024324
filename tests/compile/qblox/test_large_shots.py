"""What no Cluster can hold is refused before it has been written out."""

import pytest

from qhil import InputError
from qhil.compile.qblox.timing.timeline import SequencerTimeline
from tests.support import plan_of


@pytest.mark.parametrize("times", [20_000, 100_000])
def test_too_many_rounds_of_feedback_are_refused_after_the_first(tmp_path, monkeypatch, times):
    branch, calls = SequencerTimeline._branch, []
    monkeypatch.setattr(SequencerTimeline, "_branch", lambda *given: calls.append(branch(*given)))
    body = "measure: {use: q0.measurement, as: m}, wait: 1 us, if: {condition: m, then: [pulse: q0.x180]}, wait: 1 us"
    with pytest.raises(InputError, match=r"yaml:1: one shot needs .* instructions"):
        plan_of(tmp_path, f"sequence: [repeat: {{times: {times}, do: [{body}]}}]")
    assert len(calls) < 10


def test_a_condition_on_more_states_than_there_are_addresses_is_refused(tmp_path):
    names = [f"m{index}" for index in range(30)]
    measures = "".join(f"measure: {{use: q0.measurement, as: {name}}}, wait: 1 us, " for name in names)
    with pytest.raises(InputError, match=r"yaml:1: .* reads 30 states, and a Cluster holds 15"):
        plan_of(tmp_path, f"sequence: [{measures}if: {{condition: {' and '.join(names)}, then: [pulse: q0.x180]}}]")
