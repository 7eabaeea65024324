"""`on_batch` sees a run's data grow, and cannot spoil it."""

import pytest
import xarray

import qhil
from tests.support import write

SCAN = """
    sweep: {a: {from: 0, to: 0.5, points: 5}}
    shots: 12
    sequence: [wait: 90 ms, pulse: {use: q0.x180, amplitude: a}, measure: {use: q0.measurement, as: p1}]
"""


def shots_of(results):
    return [each.dataset["shots_done"].min().item() for each in results]


def test_each_call_keeps_the_data_of_its_time_and_the_run_is_the_same(tmp_path):
    experiment, seen = write(tmp_path, SCAN), []
    watched = qhil.run(experiment, output=tmp_path / "a.nc", on_batch=seen.append)
    assert shots_of(seen) == [3, 6, 9, 12]
    assert {each.status for each in seen} == {"incomplete"}
    xarray.testing.assert_equal(seen[-1].dataset, watched.dataset)
    xarray.testing.assert_identical(watched.dataset, qhil.run(experiment, output=tmp_path / "b.nc").dataset)


@pytest.mark.parametrize("after", [6, 12])
def test_an_exception_stops_the_run_and_a_resume_gives_the_same_data(tmp_path, after):
    def stop(result):
        if shots_of([result]) == [after]:
            raise ValueError("enough")

    experiment, seen = write(tmp_path, SCAN), []
    with pytest.raises(ValueError, match="enough") as caught:
        qhil.run(experiment, output=tmp_path / "a.nc", on_batch=stop)
    stopped = caught.value.result
    assert (stopped.status, shots_of([stopped])) == ("interrupted", [after])
    assert "`on_batch` raised ValueError('enough')" in stopped.notes
    resumed = qhil.resume(stopped.path, on_batch=seen.append)
    assert shots_of(seen) == list(range(after + 3, 13, 3))
    xarray.testing.assert_equal(resumed.dataset["p1"], qhil.run(experiment, output=tmp_path / "b.nc").dataset["p1"])


def test_what_is_no_function_is_refused_before_anything_runs(tmp_path):
    with pytest.raises(qhil.InputError, match="`on_batch` cannot be"):
        qhil.run(write(tmp_path, SCAN), output=tmp_path / "a.nc", on_batch=[])
    assert not (tmp_path / "a.nc").exists()
