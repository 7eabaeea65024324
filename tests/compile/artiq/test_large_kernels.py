import pytest

from qhil import InputError
from qhil.compile.artiq import schedule
from tests.support import plan_of

BENCH = """
    instruments: {kasli: {type: artiq, device_db: KASLI}}
    channels: {a: {output: kasli.ttl4}, b: {output: kasli.ttl5}}
"""


def test_a_sweep_that_reorders_too_many_calls_is_refused_before_they_are_listed(tmp_path, monkeypatch):
    arrange, attempts = schedule._arrange, []
    monkeypatch.setattr(schedule, "_arrange", lambda *given: attempts.append(1) or arrange(*given))
    train = ", ".join(f"pulse: {{channel: a, duration: {2000 + n} ns}}, wait: 2 us" for n in range(600))
    experiment = f"""
        sweep: {{t: {{from: 0 us, to: 2500 us, step: 500 ns}}}}
        sequence: [parallel: [sequence: [{train}], sequence: [wait: t, pulse: {{channel: b, duration: 1 us}}]]]
    """
    with pytest.raises(InputError, match="more than 2,000,000 calls"):
        plan_of(tmp_path, experiment, BENCH)
    assert len(attempts) == 1


def test_an_axis_of_100_000_log_spaced_points_is_refused(tmp_path):
    experiment = "sweep: {t: {from: 1 us, to: 1 s, points: 100000, scale: log}}\nsequence: [wait: t]"
    with pytest.raises(InputError, match="limit of 20,000 points"):
        plan_of(tmp_path, experiment, BENCH)
