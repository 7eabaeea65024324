"""Ramps and indexed repeats as a user meets them: in files, in Python, on the sheet, and in mistakes."""

import json

import numpy as np
import pytest

import qhil as api
from qhil.model.quantities.values import TurnCount, Value
from qhil.runners.sheets import stored_sheet
from qhil.support.errors import InputError
from tests.support import BENCHES, EXPERIMENTS, checked, run, scan_of


def test_show_gives_each_step_of_a_ramp_as_a_pulse(qhil):
    shown = json.loads(qhil("show", EXPERIMENTS / "ramps.yaml", "--json").out)["pulses"]
    shim, probe = ([each for each in shown if each["channel"] == name] for name in ("shim", "probe"))
    assert [(each["start_ns"], each["duration_ns"]) for each in shim] == [
        *((200_000 * step, 200_000) for step in range(100)),
        (20_000_000, 1_000_000),
    ]
    assert [each["amplitude"] for each in shim] == pytest.approx([*np.linspace(0, 0.4, 100), 0.4], abs=2**-16)
    assert [each["amplitude"] for each in probe] == pytest.approx(np.geomspace(0.8, 0.1, 50), abs=2**-15 + 1e-8)
    assert [each["frequency_hz"] for each in probe] == pytest.approx(np.linspace(210e6, 200e6, 50), abs=0.12)


def test_show_gives_each_turn_its_own_length(qhil):
    shown = json.loads(qhil("show", EXPERIMENTS / "lengthening_train.yaml", "--json").out)["pulses"]
    lengths_ns = [each["duration_ns"] for each in shown if each["channel"] == "probe"]
    assert lengths_ns == [round(40_000 / (20 - turn) ** 0.5) for turn in range(20)]


def test_each_turn_of_a_loop_gives_its_own_result(tmp_path):
    experiment = """
        sweep: {top: {values: [0.2, 0.4]}}
        sequence:
          - repeat:
              times: 3
              index: n
              do:
                - parallel:
                    - ramp: {channel: shim, duration: 1 ms, steps: 2, amplitude: {from: 0, to: top * n}}
                    - sequence: [wait: 750 us, sample: {channel: monitor, as: v}]
                - wait: 100 us
    """
    result = run(tmp_path, experiment, "trap")
    assert result.dataset["v"].values == pytest.approx(np.outer([0.2, 0.4], range(3)) / 2 / 1.024, abs=1e-4)
    assert len(stored_sheet(result.path).on("shim")) == 6


def test_blocks_and_targets_take_ramps_and_indices(tmp_path):
    experiment = """
        for_each: {q: [q0]}
        blocks:
          stairs:
            params: [top, how]
            do:
              - repeat:
                  times: 2
                  index: n
                  do:
                    - ramp:
                        {channel: q.flux, duration: 3 us, steps: 3, amplitude: {from: 0, to: top + n / 100, curve: how}}
        sequence:
          - repeat: {times: 2, index: n, do: [call: {block: stairs, with: {top: (n + 1) / 10, how: smooth}}]}
    """
    checked(tmp_path, experiment)
    ends = [pulse.amplitude for pulse in api.show(tmp_path / "experiment.yaml").on("q0.flux")][2::3]
    assert ends == pytest.approx([0.1, 0.11, 0.2, 0.21], abs=2**-15)


def test_typed_steps_make_a_ramp():
    from qhil import steps
    from qhil.units import us

    ramp = steps.ramp(channel="q0.flux", duration=4 * us, steps=4, amplitude={"from": 0, "to": 0.3})
    sheet = api.show(api.Experiment(bench=str(BENCHES / "transmon.yaml"), sequence=[ramp]))
    assert [pulse.amplitude for pulse in sheet.on("q0.flux")] == pytest.approx([0, 0.1, 0.2, 0.3], abs=2**-15)


def test_a_circuits_prepare_may_ramp_if_no_gate_can_touch_it(tmp_path):
    text = (BENCHES / "two_transmons.yaml").read_text().replace("two_transmons_c", f"{BENCHES}/two_transmons_c")
    chirp = "- ramp: {channel: q0.drive, duration: 4 us, steps: 8, frequency: {from: 5 GHz, to: 5.01 GHz}}"
    wait, experiment = "- wait: 600 us", f"circuit: {EXPERIMENTS.parent / 'circuits' / 'bell.qasm'}"
    with pytest.raises(InputError, match="End `prepare` with a `wait`"):
        checked(tmp_path, experiment, text.replace(wait, f"{wait}\n    {chirp}"))
    checked(tmp_path, experiment, text.replace(wait, f"{chirp}\n    {wait}"))


def _ramp(fields, duration="3 us", steps=3):
    return f"ramp: {{channel: q0.flux, duration: {duration}, steps: {steps}, {fields}}}"


def _loop(step, index="n", times=3):
    return f"repeat: {{times: {times}, index: {index}, do: [{{{step}}}]}}"


UP = "amplitude: {from: 0, to: 0.3}"


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (_ramp(""), "nothing to move"),
        (_ramp("amplitude: {from: 0}"), "'to' is missing"),
        (_ramp("amplitude: [0, 0.3]"), "keys and values"),
        (_ramp("amplitude: null, frequency: 1 MHz"), "has no value"),
        (_ramp("amplitude: {from: 0, to: 0.3, curve: smoth}"), "Did you mean 'smooth'"),
        (_ramp("amplitude: {from: 0, to: 0.3, curve: exponential}"), "never reaches or passes 0"),
        (_ramp("amplitude: {from: 0, to: 1.3}"), "past full scale"),
        (_ramp("frequency: {from: 1 MHz, to: 2}"), "unit is missing"),
        (_ramp(UP, steps=1), "2 or more"),
        (_ramp(UP, "1 us"), "Write `duration: 999 ns`"),
        (_ramp(UP, "tau"), "Write `duration: round((tau) / 3 ns) * 3 ns`"),
        (_ramp(UP, "3 s", 3_000_000), "Use fewer `steps`"),
        (_loop(_ramp(UP, steps="n + 2")), "`steps` cannot follow an index"),
        (_loop("wait: tau", "tau"), "names the index of a `repeat`, and also an axis"),
        (_loop(_loop("wait: n * 1 us")), "and also the index of a `repeat`"),
        (_loop("wait: 1 us", "2x"), "cannot name an index"),
        (_loop("wait: (1 - n) * 1 us"), "is -1 us at tau = 1 us where the index is 2"),
        (_loop("wait: 1 us / (2 - n)"), "divides by zero"),
        (_loop("wait: 1 us", times="n"), "unknown name 'n'"),
        (_loop("wait: sqrt(n) * 1 us", times=10**12), "limit of 2,000,000 steps"),
        (_loop("measure: {use: q0.measurement, as: n}"), "names a result, and also an index"),
        (_loop("measure: {use: q0.measurement, as: m, threshold: n / 9}"), "`threshold` of a `measure` cannot follow"),
    ],
)
def test_a_mistake_is_named_at_its_line(tmp_path, step, said):
    with pytest.raises(InputError) as caught:
        scan_of(tmp_path, f"sweep: {{tau: {{values: [1 us, 3 us]}}}}\nsequence:\n  - wait: tau\n  - {step}")
    assert said in str(caught.value)
    assert caught.value.location.line == 4


def test_the_remedy_for_a_swept_duration_works(tmp_path):
    checked(
        tmp_path, f"sweep: {{tau: {{values: [1 us, 2 us]}}}}\nsequence: [{_ramp(UP, 'round((tau) / 3 ns) * 3 ns')}]"
    )


def test_a_value_combines_with_those_from_outside_its_loop():
    point, turn = Value.index(0, (3,)), Value.index(1, (3, TurnCount(4)))
    both = point * turn + turn * turn
    wanted = np.outer(range(3), range(4)) + np.arange(4) ** 2
    assert both.grid().tolist() == wanted.tolist()
    assert both.total(1, 3).grid().tolist() == wanted[:, :3].sum(axis=1).tolist()
    assert both.most(1) == point * 3 + 9
    assert both.in_turns(1, range(1, 4, 2)).grid().tolist() == wanted[:, 1::2].tolist()
    assert (point + turn) - turn == point
