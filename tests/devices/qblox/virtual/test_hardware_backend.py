"""qhil's own `hardware` backend, through real sockets, and what it does when the Cluster lets it down."""

import json

import pytest
from pytest import approx

import qhil as api
from qhil.support.errors import InstrumentError
from tests.support import BENCHES, EXPERIMENTS


@pytest.fixture
def lab(qhil_cluster, tmp_path):
    """This gives the example bench's virtual Cluster, and a way to run an example on it as hardware."""
    served, text = qhil_cluster(BENCHES / "transmon.yaml"), (BENCHES / "transmon.yaml").read_text()
    assert "cluster.invalid" in text and "idle: keep" in text
    text = text.replace("cluster.invalid", served.address).replace("idle: keep", "offset: 0.2")
    bench = tmp_path / "bench.yaml"
    bench.write_text(text.replace("transmon_calibration.yaml", json.dumps(str(BENCHES / "transmon_calibration.yaml"))))

    def run(example):
        return api.run(
            EXPERIMENTS / example, "hardware", bench=bench, overrides={"shots": 200}, output=tmp_path / "result.h5"
        )

    return served, run


def assert_idle(served):
    trace = served.trace
    for channel in ("q0.drive", "q0.readout"):
        assert all(pulse.duration_ns is not None for pulse in trace.pulses(channel))
    (bias,) = trace.pulses("q0.flux")
    assert (bias.amplitude, bias.duration_ns) == (approx(0.2, abs=1e-4), None)


def test_active_reset_passes(lab):
    served, run = lab
    result = run("active_reset.yaml")
    assert_idle(served)
    assert (result.status, result.backends) == ("passed", {"cluster": "hardware"})


def test_a_loop_ends_on_an_inverted_trigger(lab):
    _, run = lab
    data = run("heralded_reset.yaml").dataset
    assert float(data["tries"]) == approx(1.5, abs=0.15)
    assert float(data["after"]) < 0.05


def test_a_forced_stop_is_taken_again(lab, caplog):
    served, run = lab
    served.inject("forced_stop")
    assert run("rabi.yaml").status == "passed" and "FORCED_STOP" in caplog.text


@pytest.mark.parametrize(("mishap", "words"), [("lost_connection", "cluster"), ("system_fault", "PLL_UNLOCKED")])
def test_a_mishap_ends_the_run_with_no_data_and_the_bench_idle(lab, mishap, words):
    served, run = lab
    served.inject(mishap)
    with pytest.raises(InstrumentError, match=words) as caught:
        run("rabi.yaml")
    assert caught.value.result.status != "passed"
    assert_idle(served)
