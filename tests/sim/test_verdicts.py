"""A run that cannot be believed fails, in the same words wherever it is looked at."""

import json
from pathlib import Path

import pytest

from tests.support import run, write

DETECT = """
  - parallel:
      - pulse: {channel: [cool, repump], duration: 300 us}
      - count: {channel: pmt, duration: 300 us, as: NAME}"""
NO_DECAY = """
qhil: 1
sweep:
  tau: {from: 0 us, to: 200 us, points: 21}
shots: 100
sequence:
  - wait: 600 us + tau
  - measure: {use: q0.measurement, as: p1}
fit:
  t1: {model: exponential, x: tau, y: p1_i, required: REQUIRED}
"""


def probing(name, pulse):
    return f"""
  - pulse: {{channel: pump, duration: 20 us}}
  - pulse: {{channel: probe, {pulse}}}{DETECT.replace("NAME", name)}
"""


@pytest.mark.parametrize(("required", "code"), [("true", 1), ("false", 0)])
def test_a_failed_fit_fails_the_command_the_report_and_pytest(qhil, run_pytest, tmp_path, required, code):
    path, words = write(tmp_path, NO_DECAY.replace("REQUIRED", required)), "experiment.yaml:9: the fit 't1' failed"
    status = "failed" if code else "passed"
    plain, as_json = qhil("run", path, "-o", "r.nc", "--report"), qhil("run", path, "--json")
    assert (plain.code, as_json.code, words in plain.out) == (code, code, bool(code))
    assert ("but is not required" in plain.out) != code
    summary = json.loads(as_json.out)
    assert (summary["status"], [words in each for each in summary["failures"]]) == (status, [True] * code)
    page = Path("r.html").read_text().replace("&#x27;", "'")
    assert (f"experiment.yaml: {status}</title>" in page, words in page) == (True, bool(code))
    tested = run_pytest(path)
    assert (tested.ret, words in tested.stdout.str()) == (code, bool(code))


def test_a_lock_signal_is_a_ratio_of_averages(tmp_path):
    """The two pulses leave the ion dark in a fifth and in three fifths of the shots."""
    steps = probing("left", "duration: 2362 ns, amplitude: 0.5, frequency: ion.carrier + 3 kHz")
    steps += probing("right", "duration: 4512 ns, amplitude: 0.5, frequency: ion.carrier + 3 kHz")
    text = f"shots: 2000\nsequence:{steps}expect: {{error: {{min: 0}}}}\n"
    text += "derive:\n  L: left < ion.threshold\n  R: right < ion.threshold\n"
    by_shot = run(tmp_path, text + "  error: (R - L) / (R + L)", "ion")
    assert (by_shot.status, "`compute`" in by_shot.verdicts[0].reason) == ("failed", True)
    error = run(tmp_path, text + "compute:\n  error: (R - L) / (R + L)", "ion").computed["error"]
    assert abs(error.value - 0.5) < 3 * error.stderr < 0.06


@pytest.mark.parametrize(("first", "last"), [(20, 100), (10, 60), (30, 70), (-90, -15), (-30, 40)])
def test_a_sweep_beside_the_line_fails(tmp_path, first, last):
    steps = probing("counts", "duration: 50 us, amplitude: 0.08, frequency: ion.carrier + delta")
    text = f"sweep: {{delta: {{from: {first} kHz, to: {last} kHz, points: 41}}}}\nshots: 100\nsequence:{steps}"
    text += "derive: {dark: counts < ion.threshold}\nfit: {line: {model: rabi_line, x: delta, y: dark}}"
    result = run(tmp_path, text, "ion")
    assert result.status == ("passed" if first < 3 < last else "failed")
    if result.status == "passed":
        assert result.fits["line"]["center"].value == pytest.approx(3e3, abs=600)
