import pytest

from qhil.artefacts.trace import OPEN
from tests.devices.artiq.simulator.crates import fault_of, play


def test_dac_codes_appear_together_on_load():
    body = """
        self.dac.write_dac_mu(0, 0xC000)
        self.dac.write_dac_mu(31, 0)
        delay_mu(2000)
        self.dac.load()
        self.dac.write_dac_mu(0, 0xFFFF)
    """
    played = play(body, "dac.0", "dac.31")
    assert list(played.raw[:2, 3]) == [0xC8C00000, 0xE7000000]
    assert (played.levels("dac.0"), played.levels("dac.31")) == ([(3616, 0.5)], [(3616, -1)])


def test_set_dac_writes_ahead_and_loads_at_the_cursor():
    played = play("self.dac.set_dac_mu([0xFFFF, 0x8000], [3, 4])\nself.ttl0.pulse_mu(80)", "dac.3", "dac.4")
    assert list(played.raw[:, 0]) == [-1500 - 2 * 808, -1500 - 808, 0, 16, 0, 80]
    assert (played.levels("dac.3"), played.levels("dac.4")) == ([(0, 1 - 2**-15)], [(0, 0)])


def test_dac_writes_that_overlap_are_refused():
    body = "self.dac.set_dac_mu([1], [0])\ndelay_mu(400)\nself.dac.set_dac_mu([2], [0])"
    assert "busy error" in fault_of(body, "dac.0").cause


def test_initialising_a_zotino_passes_its_readback():
    played = play("self.dac.init()\nself.dac.write_dac_mu(1, 0x4000)\nself.dac.load()", "dac.1")
    assert [level for _, level in played.levels("dac.1")] == [-0.5]


PINS = [f"adc.{pin}" for pin in range(8)]


def by_pin(events):
    return (events["source"] - 4) / 8


@pytest.mark.parametrize("count", [2, 8])
def test_a_sampler_gives_its_last_inputs_as_signed_codes(count):
    body = f"self.adc.init()\ndelay_mu(84)\ncodes = [0] * {count}\nself.adc.sample_mu(codes)\nself.report(codes)"
    played = play(body, *PINS, reading=by_pin, words=count)
    assert played.words == [(pin - 4) * 4096 for pin in range(8 - count, 8)]
    assert list(played.rows("adc.7", OPEN)["time_ns"]) == [100]


def test_a_samplers_gain_amplifies_until_it_clips():
    body = """
        self.adc.set_gain_mu(6, 1)
        self.adc.set_gain_mu(7, 2)
        codes = [0] * 2
        self.adc.sample_mu(codes)
        self.report(codes)
    """
    assert play(body, "adc.6", "adc.7", reading=1 / 64, words=2).words == [5120, 32767]


def test_each_conversion_has_its_own_levels():
    body = """
        codes = [0] * 2
        for i in range(3):
            delay_mu(200000)
            start = now_mu()
            self.adc.sample_mu(codes)
            self.report(codes)
            at_mu(start + 62144)
    """
    played = play(body, "adc.7", reading=lambda events: events["time_ns"] // 2**18 / 8, words=6)
    assert played.words == [0, 4096, 0, 8192, 0, 12288]


def test_a_samplers_gains_can_be_read_back():
    assert play("self.adc.set_gain_mu(1, 3)\nself.report([self.adc.get_gains_mu()])", "adc.7", words=1).words == [12]
