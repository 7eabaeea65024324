"""Equal pulses are read and resolved once, and nothing shows it but the speed."""

import json

import numpy as np
import pytest

from qhil import Experiment
from qhil.model.spec.json_text import as_json
from qhil.runners import preparing
from qhil.support.errors import InputError
from tests.support import BENCHES, scan_of


def from_python(sequence, **keys):
    return Experiment(bench=BENCHES / "transmon.yaml", sequence=sequence, **keys)


def test_each_step_of_a_file_keeps_its_line(tmp_path):
    text = "sequence:\n- pulse: q0.x90\n- pulse: q0.x90\n- repeat:\n    times: 2\n    do:\n    - pulse: q0.x90"
    first, second, repeat = scan_of(tmp_path, text).steps
    assert [pulse.location.line for pulse in (first, second, *repeat.body)] == [2, 3, 7]
    assert first.amplitude is second.amplitude is repeat.body[0].amplitude


def test_pulses_that_only_look_equal_stay_apart():
    with pytest.raises(InputError, match="amplitude"):
        from_python([{"pulse": {"use": "q0.x90", "amplitude": each}} for each in (1, True)])
    flat = np.zeros(2000)
    dented = np.where(np.arange(2000) == 1000, 0.5, 0)
    pulses = [{"pulse": {"channel": "q0.flux", "amplitude": 0.1, "samples": each}} for each in (flat, dented, flat)]
    steps = preparing.load(from_python(pulses)).steps
    assert [step.envelope.shape.samples[1000] for step in steps] == [0, 0.5, 0]
    assert steps[0].envelope is steps[2].envelope


def test_equal_pulses_after_swept_shifts_each_record_their_own_phase():
    shifts = [{"shift_phase": {"channel": "q0.drive", "by": by}} for by in ("p", "2 * p")]
    x90 = {"pulse": {"use": "q0.x90"}}
    experiment = from_python([x90, shifts[0], x90, shifts[1], x90], sweep={"p": {"values": ["10 deg", "20 deg"]}})
    (played,) = preparing.prepare(preparing.load(experiment)).report.played.values()
    degrees = np.degrees([played[name].values for name in ("played_q0_drive_phase", "played_q0_drive_phase_2")])
    assert degrees == pytest.approx(np.array([[10, 20], [30, 60]]), abs=0.01)


def test_equal_waits_and_shifts_follow_the_index_of_their_own_loop(tmp_path):
    body = "[wait: n * 4 ns, shift_phase: {channel: q0.drive, by: n * 1 deg}, pulse: q0.x90]"
    text = "sequence:\n" + "".join(f"- repeat: {{times: {times}, index: n, do: {body}}}\n" for times in (3, 5))
    loops = scan_of(tmp_path, text).steps
    assert [loop.body[0].duration_ns.maximum for loop in loops] == [8, 16]
    assert [loop.body[1].by_turns.maximum * 360 for loop in loops] == [2, 4]
    assert [step.location.line for loop in loops for step in loop.body] == [2, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(
    "step", ["shift_phase: {channel: q0.drive, by: n * 1 deg}", "pulse: {use: q0.x90, amplitude: n / 9}"]
)
@pytest.mark.parametrize(
    "right",
    [
        "blocks: {{b: {{params: [n], do: [{step}]}}}}\nsequence:",
        "sequence:\n- repeat: {{times: 3, index: n, do: [{step}]}}",
    ],
)
def test_a_step_that_is_wrong_only_outside_a_block_or_a_loop_names_its_own_line(tmp_path, step, right):
    with pytest.raises(InputError, match="unknown name 'n'") as caught:
        scan_of(tmp_path, f"{right.format(step=step)}\n- pulse: q0.x90\n- {step}")
    assert caught.value.location.line == 4


def test_an_experiment_from_python_is_stored_as_pydantic_would_write_it():
    gates = [{"pulse": "q0.x90"}, {"wait": "4 ns"}, {"pulse": {"use": "q0.x90", "amplitude": 0.5}}] * 3
    branch = {"if": {"condition": "é", "then": gates, "else": []}}
    nested = [{"repeat": {"times": 2, "do": [*gates, branch]}}, {"choose": {"index": 0, "cases": [gates, []]}}]
    experiment = from_python([*gates, *nested], shots=3)
    written = experiment.model_dump(mode="json", by_alias=True, exclude_unset=True)
    assert as_json(experiment) == json.dumps(written, ensure_ascii=False)
