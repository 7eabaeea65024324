import math
from fractions import Fraction

import pytest

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import format_quantity
from qhil.model.resolve.loading import reload_bench, reload_scan
from qhil.support.errors import InputError, Location
from tests.support import ROOT, checked, run, scan_of

CLUSTER = """
    instruments: {c: {type: qblox, modules: {2: QCM, 4: QRM, 6: QCM-RF}}}
    channels:
      qcm: {output: c.2.out0, amplitude: 1 V}
      bias: {output: c.2.out1, offset: -500 mV, max_amplitude: 1 V, slew: 1 V / ms}
      qrm: {output: c.4.out0}
      rf: {output: c.6.out0, lo: 5 GHz}
      marker: {output: c.2.marker0}
"""


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("1 h + 30 min", "5400 s"),
        ("min(2 min, 1 h) / min", "2"),
        ("-10 dBm + 3 dB", "-7 dBm"),
        ("10 dBm - 4 dBm", "6 dB"),
        ("1 A - 999.5 mA + 1 \N{MICRO SIGN}A", "501 uA"),
        ("0.02 K", "20 mK"),
        ("1 V - 1000 mV", "0 V"),
    ],
)
def test_units(text, shown):
    quantity = Scope().quantity(text, Location("x"))
    assert format_quantity(quantity.value.constant, quantity.dimension) == shown


@pytest.mark.parametrize(
    ("keys", "fraction"),
    [
        ("channel: qcm, amplitude: 1.25 V", 0.5),
        ("channel: qrm, amplitude: -100 mV", -0.2),
        ("channel: qcm", 0.4),
        ("channel: qcm, frequency: 50 MHz", 0.4 * math.sqrt(2)),
        ("channel: qcm, frequency: 50 MHz, amplitude: 884 mV", 0.5),
    ],
)
def test_volts_on_a_cluster(tmp_path, keys, fraction):
    (pulse,) = scan_of(tmp_path, f"sequence: [pulse: {{duration: 1 us, {keys}}}]", CLUSTER).steps
    assert float(pulse.amplitude.constant) == pytest.approx(fraction, rel=2e-4)


def test_volts_in_a_bench(qhil, tmp_path):
    scan = scan_of(tmp_path, "sequence: [pulse: {channel: qrm, duration: 1 us}]", CLUSTER)
    for wiring in (scan.wiring, reload_bench(scan.request, scan.inputs).wiring):
        bias = wiring.channels["bias"]
        assert (bias.offset.constant, bias.max_amplitude, bias.slew_per_s) == (Fraction(-1, 5), Fraction(2, 5), 400)
    assert qhil("idle", "bench.yaml").code == 0


@pytest.mark.parametrize(
    ("bench", "keys", "message"),
    [
        (CLUSTER, "channel: rf, frequency: 5.1 GHz, amplitude: 1 V", r"full scale of 'rf' \(c.6.out0\) is not known"),
        (CLUSTER, "channel: marker, amplitude: 1 V", "full scale of 'marker'"),
        ("trap", "channel: probe, amplitude: 1 V", "full scale of 'probe'"),
        (CLUSTER, "channel: qrm, amplitude: -0.6 V", "reaches -0.6 V, past the full scale of 'qrm'\n.* within 0.5 V"),
        (CLUSTER, "channel: qrm, amplitude: 1 mA", "is a current"),
    ],
    ids=lambda each: each[:20],
)
def test_volts_are_refused_by_name(tmp_path, bench, keys, message):
    with pytest.raises(InputError, match=message):
        scan_of(tmp_path, f"sequence: [pulse: {{duration: 1 us, {keys}}}]", bench)


def test_a_zotino_plays_volts_and_a_stored_run_executes_no_database(tmp_path):
    experiment = """
        sweep: {v: {values: [-4 V, 2 V]}}
        channels: {shim: {offset: 1 V}}
        sequence:
          - parallel:
              - pulse: {channel: shim, duration: 40 us, amplitude: v}
              - sequence: [wait: 20 us, sample: {channel: monitor, as: seen}]
    """
    data = run(tmp_path, experiment, "trap").dataset
    assert (data.v.units, data.v.values.tolist()) == ("V", [-4, 2])
    assert data.seen.values == pytest.approx([-0.15, 0.15], abs=0.005)
    source = f"import sys\nsys.path.append({str(ROOT / 'device_db')!r})\nfrom kasli_analog import device_db"
    (tmp_path / "db.py").write_text(f"{source}\ndevice_db['zotino0']['arguments']['vref'] = 2.5\n")
    bench = "instruments: {k: {type: artiq, device_db: db.py}}\nchannels: {shim: {output: k.zotino0.0}}"
    scan = scan_of(tmp_path, "sequence: [pulse: {channel: shim, duration: 1 ms, amplitude: 4 V}]", bench)
    (tmp_path / "db.py").unlink()
    assert reload_scan(scan.request, scan.inputs).steps[0].amplitude.constant == Fraction(4, 5)


@pytest.mark.parametrize(("volts", "code"), [(4, 58982), (-1.234, 24681)])
def test_a_zotino_with_another_vref_gets_the_code_that_artiq_would_write(tmp_path, volts, code):
    """The codes are what ARTIQ 9's `voltage_to_mu` gives with `vref=2.5`."""
    source = f"import sys\nsys.path.append({str(ROOT / 'device_db')!r})\nfrom kasli_analog import device_db"
    (tmp_path / "db.py").write_text(f"{source}\ndevice_db['zotino0']['arguments']['vref'] = 2.5\n")
    bench = "instruments: {k: {type: artiq, device_db: db.py}}\nchannels: {shim: {output: k.zotino0.0}}"
    prepared = checked(tmp_path, f"sequence: [pulse: {{channel: shim, duration: 1 ms, amplitude: {volts} V}}]", bench)
    assert f"write_dac_mu(0, {code})" in prepared.plan.batches[0].programs["k"].source
