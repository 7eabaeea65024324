"""The ion routines, judged by the simulated truth. `benchmarks/random_traps.py` does the same for random traps."""

import pytest
from ruamel.yaml import YAML

import qhil as api
from qhil.runners.tuning.routines import ROUTINES
from tests.routines.random_traps import cooled_nbar, copy_of, truth_of, write_bench


def calibrate(folder, **ions):
    """Write the values that a tune-up would find."""
    calibration = YAML().load(path := folder / "calibration.yaml")
    for name, (own, mode) in ions.items():
        calibration[name].update(own)
        calibration[name]["mode"].update(mode)
    YAML().dump(calibration, path)


def run(folder, routine, **overrides):
    path = ROUTINES / "ion" / f"{routine}.yaml"
    return api.run(path, bench=folder / "bench.yaml", overrides=overrides, output=folder / f"{routine}.nc")


def failed(result):
    return [verdict.expression for verdict in result.verdicts if not verdict.passed]


@pytest.mark.slow
def test_the_example_is_tuned_from_its_design_values_to_the_ground_state(qhil, tmp_path):
    copy_of("trap", tmp_path)
    finished = qhil("tune", tmp_path / "tune.yaml", "--allow-simulated", "-o", tmp_path / "out")
    assert finished.code == 0, finished.out + finished.err
    truth = truth_of(tmp_path)
    assert truth.is_tuned, truth
    assert truth.measured_nbar == pytest.approx(truth.nbar, abs=0.02)


def test_a_few_hot_shots_fool_the_ratio_of_sidebands_but_not_the_routine(tmp_path):
    """Doppler cooling leaves far more quanta than the calibration says."""
    bench = copy_of("trap", tmp_path)
    bench["simulate"]["ion0"]["modes"][0]["nbar"] = 14
    write_bench(tmp_path, bench)
    mode = {"red": "-1.459 MHz", "blue": "1.459 MHz", "lamb_dicke": 0.093, "doppler_nbar": 3}
    calibrate(tmp_path, ion0=({"frequency": "220.083 MHz", "pi_time": "4.68 us"}, mode))
    result = run(tmp_path, "cooling", shots=100)
    assert result.computed["ion0.nbar"].value < 0.07
    assert cooled_nbar(tmp_path / "bench.yaml", 1000) > 0.3
    assert failed(result) == ["ion0.warmth"]


@pytest.fixture
def pair(tmp_path):
    copy_of("ion_pair", tmp_path)
    modes = [
        {"frequency": "1.528 MHz", "lamb_dicke": 0.072, "red": f"-{hz}", "blue": hz}
        for hz in ("1.522 MHz", "1.5237 MHz")
    ]
    first, second = (
        {"frequency": "220.041 MHz", "pi_time": "3.735 us"},
        {"frequency": "219.972 MHz", "pi_time": "4.38 us"},
    )
    calibrate(tmp_path, ion0=(first, modes[0]), ion1=(second, modes[1]))
    return tmp_path


def test_the_mode_is_found_without_its_light_shift(pair):
    result = run(pair, "mode", **{"ion0.mode.frequency": "1.5 MHz"})
    (change,) = api.calibrate(result, allow_simulated=True)
    assert float(change.new.removesuffix(" MHz")) == pytest.approx(1.528, abs=4e-4)


def test_the_parity_shows_a_bell_state_only_if_the_motion_closes(pair):
    result = run(pair, "ms_parity", shots=25)
    assert (result.status, result.computed["ion0_ion1.fidelity"].value > 0.94) == ("passed", True)
    (pair / "ms_parity.nc").unlink()
    assert run(pair, "ms_parity", shots=10, **{"ion0.mode.frequency": "1.524 MHz"}).status == "failed"
