"""Short ways to program a virtual Cluster through the vendor's driver. `bench.yaml` is the bench behind them."""

import contextlib
from pathlib import Path

import numpy as np
import qblox_instruments

from qhil.devices.qblox.driver.cluster import unique_name

BENCH = Path(__file__).with_name("bench.yaml")
PI = "set_awg_offs 16384,0\nupd_param 100\nset_awg_offs 0,0\nupd_param 4\n"
"""This lasts 104 ns."""
REST = "wait 60000\n" * 5


def connected(served, **options):
    return contextlib.closing(qblox_instruments.Cluster(unique_name(), served.address, **options))


def measure(bin_index=0, level=3277):
    """This lasts 2 us."""
    return f"set_awg_offs {level},0\nupd_param 148\nacquire 0,{bin_index},852\nset_awg_offs 0,0\nupd_param 1000\n"


def load(sequencer, program, *connections, waveforms=(), weights=(), bins=None, **settings):
    """Its connections take the place of all that it has."""
    for name in [name for name in sequencer.parameters if name.startswith("connect_")] if connections else ():
        with contextlib.suppress(RuntimeError):
            sequencer.parameters[name]("off")
    sequencer.connect_sequencer(*connections)
    for name, value in settings.items():
        sequencer.parameters[name](value)
    waveforms, weights = (
        {f"w{n}": {"data": [float(each) for each in data], "index": n} for n, data in enumerate(table)}
        for table in (waveforms, weights)
    )
    acquisitions = {"m": {"num_bins": bins, "index": 0}} if bins else {}
    sequencer.sequence({"program": program, "waveforms": waveforms, "weights": weights, "acquisitions": acquisitions})
    return sequencer


def drive(cluster, qubit, program, **settings):
    """Qubit 5 is `memory`."""
    output, nco_hz = ("out1", 100e6) if qubit == 5 else ("out0", -400e6 + 190e6 * qubit)
    settings = {"mod_en_awg": True, "nco_freq": nco_hz, "marker_ovr_en": True, "marker_ovr_value": 3, **settings}
    return load(cluster.module4.sequencers[qubit], program, output, **settings)


def readout(cluster, qubit, program, bins=1, **settings):
    """State 0 reads as 0.1, which lies below the threshold once it is turned."""
    settings = {
        **{"mod_en_awg": True, "demod_en_acq": True, "nco_freq": -250e6 + 100e6 * qubit},
        **{"nco_prop_delay_comp_en": True, "nco_prop_delay_comp": 2, "marker_ovr_en": True, "marker_ovr_value": 2},
        **{"integration_length_acq": 1000, "thresholded_acq_rotation": 180, "thresholded_acq_threshold": -50},
        **settings,
    }
    return load(cluster.module6.sequencers[qubit], program, "io0", bins=bins, **settings)


def start(*sequencers):
    for each in sequencers:
        each.arm_sequencer()
    for each in sequencers:
        each.start_sequencer()


def play(*sequencers):
    """Return the last one's status, once all have stopped."""
    start(*sequencers)
    return [each.get_sequencer_status(timeout=1) for each in sequencers][-1]


def bins_of(sequencer):
    return sequencer.get_acquisitions(as_numpy=True)["m"]["acquisition"]["bins"]


def signal_of(sequencer):
    paths = bins_of(sequencer)["integration"]
    return np.asarray(paths["path0"]) + 1j * np.asarray(paths["path1"])


def scope_of(sequencer):
    sequencer.store_scope_acquisition("m")
    return sequencer.get_acquisitions(as_numpy=True)["m"]["acquisition"]["scope"]


def names(flags):
    return [flag.name for flag in flags]
