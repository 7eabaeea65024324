"""What differs between ARTIQ's releases, on the stand-in. `test_real_artiq.py` has the same on the releases."""

import copy
import json

import pytest

from qhil.artefacts.trace import OUTPUT
from qhil.support.errors import InputError, InstrumentError
from qhil.targets.artiq.devices import dds_clock
from tests import support
from tests.compile.artiq.crate import Playback
from tests.devices.artiq.test_driver import directly

EXPERIMENT = "sequence: [pulse: {channel: rf, duration: 10 us, frequency: 100 MHz, amplitude: 0.5}]"


def with_clock(device_db, refclk, **arguments):
    devices = copy.deepcopy(device_db)
    devices["urukul0_cpld"]["arguments"]["refclk"] = refclk
    devices["urukul0_ch0"]["arguments"] |= arguments
    return devices


def bench_of(folder, devices, settings=""):
    (folder / "devices.json").write_text(json.dumps(devices))
    return f"""
        instruments: {{kasli: {{type: artiq, device_db: devices.json, {settings}}}}}
        channels: {{rf: {{output: kasli.urukul0_ch0}}}}
    """


@pytest.fixture
def run(lab, tmp_path):
    def run(version, devices):
        (lab.bin / "version").write_text(version)
        lab.wire(devices)
        settings = f"bin: {lab.bin}" + (f", master: '{lab.master}'" if lab.master else "")
        return support.run(tmp_path, EXPERIMENT, bench_of(tmp_path, devices, settings), runner="hardware")

    return run


@pytest.mark.parametrize(
    ("chip", "refclk", "arguments", "clock_mhz", "is_ambiguous"),
    [
        ("AD9910", 125e6, {}, 1000, False),
        ("AD9910", 100e6, {}, 1000, False),
        ("AD9910", 85e6, {}, 998.75, True),
        ("AD9910", 80e6, {}, 1000, False),  # ARTIQ 8's 800 MHz is below the range of the default VCO
        ("AD9910", 80e6, {"pll_vco": 4}, 800, False),  # and 1 GHz is above this one's
        ("AD9910", 90e6, {"pll_n": 40}, 900, False),
        ("AD9910", 1e9, {"pll_en": 0}, 250, False),
        ("AD9912", 125e6, {}, 1000, False),
        ("AD9912", 10e6, {}, 1000, True),
        ("AD9912", 80e6, {}, 960, True),
        ("AD9912", 90e6, {}, 900, False),  # ARTIQ 9 would need an odd multiplier
    ],
)
def test_the_clock_of_a_dds(device_db, chip, refclk, arguments, clock_mhz, is_ambiguous):
    devices = with_clock(device_db, refclk, **arguments)
    devices["urukul0_ch0"] |= {"class": chip, "module": f"artiq.coredevice.{chip.lower()}"}
    clock = dds_clock(devices, "urukul0_ch0")
    assert (clock.hz, clock.is_ambiguous) == (clock_mhz * 10**6, is_ambiguous)


def test_an_ad9912_has_no_odd_multiplier(device_db):
    devices = with_clock(device_db, 100e6, pll_n=9)
    devices["urukul0_ch0"] |= {"class": "AD9912", "module": "artiq.coredevice.ad9912"}
    with pytest.raises(InputError, match="an even number"):
        dds_clock(devices, "urukul0_ch0")


@pytest.mark.parametrize("refclk", [125e6, 80e6])
def test_without_pll_n_the_tuning_word_is_that_of_a_1_ghz_clock(tmp_path, device_db, refclk):
    played = Playback(support.checked(tmp_path, EXPERIMENT, bench_of(tmp_path, with_clock(device_db, refclk))))
    rows = played.rows("rf")
    assert rows[(rows["kind"] == OUTPUT) & (rows["level"] != 0)]["frequency_hz"] == pytest.approx(100e6, abs=0.2)
    assert 0x1999999A in played.raw[:, 2]


@directly
@pytest.mark.parametrize(
    ("version", "refclk", "given", "message", "mended"),
    [
        ("8.1", 90e6, {}, r"at 900 MHz, and the kernel was compiled for 990 MHz.*`pll_n` of 40", {"pll_n": 40}),
        ("8.1", 125e6, {}, r"default of ARTIQ 8.1 does not suit.*`pll_n` of 32", {"pll_n": 32}),
        ("9.0", 125e6, {"pll_n": 32}, r"refuses the `pll_n` of 'urukul0_ch0'.*Remove `pll_n`", {}),
    ],
)
def test_another_clock_plays_nothing_until_the_remedy_is_followed(
    lab, run, device_db, version, refclk, given, message, mended
):
    with pytest.raises(InstrumentError, match=f"(?s){message}"):
        run(version, with_clock(device_db, refclk, **given))
    assert lab.played == ""
    assert run(version, with_clock(device_db, refclk, **mended)).status == "passed"


@pytest.mark.parametrize("version", ["7.8", "10.0+unknown"])
def test_another_version_plays_nothing_though_it_cannot_even_load_the_kernel(lab, run, device_db, version):
    with pytest.raises(InstrumentError, match=f"has ARTIQ {version[:3]}.*kernels for ARTIQ 8 and 9"):
        run(version, device_db)
    assert lab.played == ""


@directly
def test_a_name_that_is_no_identifier_is_explained(run, device_db):
    with pytest.raises(InstrumentError, match=r"(?s)not every name.*rename '397-nm'"):
        run("9.0", device_db | {"397-nm": "ttl4"})
