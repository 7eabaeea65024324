"""Two channels that make one signal between them."""

import pytest

from qhil import InputError
from tests.support import checked


def crate(beam, switch):
    return f"""
        instruments: {{kasli: {{type: artiq, device_db: KASLI}}}}
        channels:
          beam: {{output: kasli.urukul0_ch0, frequency: 200 MHz, {beam}}}
          switch: {{output: kasli.ttl_urukul0_sw0, {switch}}}
          other: {{output: kasli.ttl4}}
    """


def pulse(channel):
    return f"sequence: [pulse: {{channel: {channel}, duration: 10 us}}]"


@pytest.mark.parametrize(
    ("played", "beam", "switch"),
    [
        ("switch", "idle: enabled", ""),
        ("switch", "max_amplitude: 0.5", ""),
        ("beam", "", "idle: enabled"),
        ("beam", "", "inverted: true"),
    ],
)
def test_a_dds_and_its_rf_switch_cannot_undo_each_others_state(tmp_path, played, beam, switch):
    with pytest.raises(InputError, match=r"bench\.yaml:4: 'switch' is the RF switch of 'beam'"):
        checked(tmp_path, pulse(played), crate(beam, switch))
    checked(tmp_path, pulse("other"), crate(beam, switch))


@pytest.mark.parametrize("played", ["beam", "switch"])
def test_a_dds_and_its_rf_switch_that_both_rest_off_can_each_be_played(tmp_path, played):
    checked(tmp_path, pulse(played), crate("", ""))


@pytest.mark.parametrize(
    ("port", "words", "mended"),
    [
        ("2.out0", "second channel", "}, bias: {output: cluster.2.out0, offset: 0.1"),
        ("2.out0_1", "remove the `offset`", ""),
    ],
)
def test_the_remedy_for_a_tone_on_an_offset_works(tmp_path, port, words, mended):
    wiring = f"""
        instruments: {{cluster: {{type: qblox, modules: {{2: QCM}}}}}}
        channels: {{tone: {{output: cluster.{port}, frequency: 10 MHz, amplitude: 0.2, offset: 0.1}}}}
    """
    with pytest.raises(InputError, match=words):
        checked(tmp_path, pulse("tone"), wiring)
    checked(tmp_path, pulse("tone"), wiring.replace(", offset: 0.1", mended))
