"""The state that the simulated crate starts from, and the batches that it plays before the one that is heard."""

from dataclasses import replace

import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.artefacts.trace import OPEN, START
from tests import support
from tests.compile.artiq.crate import Playback, compiled, count, pulse, steps, together

LEFT_ON = {
    "t5": "idle: enabled",
    "t6": "inverted: true",
    "d1": "idle: enabled, amplitude: 0.25, attenuation: 7 dB",
    "wide1": "idle: enabled",
    "bare1": "idle: enabled",
}


def test_outputs_that_a_run_does_not_name_are_found_idle_and_stay_so(tmp_path):
    played = Playback(compiled(tmp_path, steps(pulse("[d0, bare0]", "8 us")), **LEFT_ON))
    assert played.at("urukul0_ch1", 0) == pytest.approx((0.25, 81e6, 7), rel=1e-4)
    assert played.at("urukul2_ch1", 0)[:2] == pytest.approx((1, 110e6))
    ports = ["ttl8", "ttl9", "ttl10", "urukul0_ch1", "urukul2_ch1", "urukul3_ch1", "zotino0.2"]
    assert [len(played.rows(port)) for port in ports] == [0, 1, 1, 1, 1, 1, 0]


def test_astray_every_output_of_a_card_in_use_is_on_and_the_driven_ones_are_wrong(tmp_path):
    text = steps(pulse("[t0, t5, d1, bare0]", "8 us"), pulse("dac0", "8 us", "amplitude: 0.5"))
    played = Playback(compiled(tmp_path, text, **LEFT_ON), astray=True)
    found = {source.output.removeprefix("kasli."): source.found_level for source in played.sources if source.output}
    assert [found[port] for port in ("ttl4", "ttl9", "urukul0_ch1", "zotino0.0")] == [1, 0, 0, 328 / 2**15]
    for port in ["urukul0_ch0", "urukul0_ch3", "urukul3_ch1", "urukul3_ch3", "zotino0.1", "zotino0.31"]:
        assert found[port] > 0
        assert len(played.rows(port)) == 1
    for wait_ns in played.waits_ns:
        assert played.at("d1", wait_ns) == pytest.approx((0.25, 81e6, 7), rel=1e-4)
        assert [played.at(name, wait_ns)[0] for name in ("t0", "t5", "bare0", "dac0")] == [0, 1, 0, 0]


def test_batches_before_are_played_and_not_heard(tmp_path):
    prepared = compiled(tmp_path, steps(together(pulse("t0", "10 us"), count(), count("e", channel="edges")), shots=2))
    played = Playback(prepared, reading=3, before=prepared.plan.batches * 2)
    assert played.submitted("ttl4")[:, 1].sum() == 6
    assert [level for _, level in played.levels("t0")] == [1, 0, 1, 0]
    assert [(played.trace["kind"] == kind).sum() for kind in (START, OPEN)] == [1, 4]
    assert played.waits_ns[1] < played.levels("t0")[0][0] == 0 < played.waits_ns[2]
    assert played.simulator.data()["c"].values.tolist() == [[3], [3]]


def test_a_kernel_that_stops_after_its_first_batch_is_found_out(tmp_path):
    prepared = compiled(tmp_path, steps(pulse("t0", "1 us")))
    hasty = "self.play_batch(batch); break"
    prepared.plan = support.with_programs(
        prepared.plan, lambda kernel: replace(kernel, source=kernel.source.replace("self.play_batch(batch)", hasty))
    )
    with pytest.raises(ProgramFault, match="ends after 1 of the 2 batches"):
        Playback(prepared, before=prepared.plan.batches)
