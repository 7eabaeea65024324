"""Flips and reads the qubit of `configs/benches/transmon.yaml`, with any release of the driver, at `argv[1]`."""

import ipaddress
import sys

import numpy as np
from qblox_instruments import Cluster

SHOTS = "wait_sync 4\nmove 200,R0\nshot: {0}{1}{0}{2}loop R0,@shot\nstop".format
REST = "wait 60000\n" * 5
MEASURE = "wait 100\nset_awg_offs 3277,0\nupd_param 148\nacquire 0,{},1852\nset_awg_offs 0,0\nupd_param 1000\n".format

cluster = Cluster("cluster", str(ipaddress.ip_address(sys.argv[1])))  # The driver would broadcast for anything else.
cluster.reset()
cluster.module4.out0_lo_freq(5e9), cluster.module6.out0_in0_lo_freq(7.1e9)
drive, readout = cluster.module4.sequencer0, cluster.module6.sequencer0
for sequencer, frequency in ((drive, 120e6), (readout, 110e6)):
    sequencer.sync_en(True), sequencer.mod_en_awg(True), sequencer.nco_freq(frequency)
    sequencer.marker_ovr_en(True), sequencer.marker_ovr_value(3)
readout.demod_en_acq(True), readout.integration_length_acq(2000)
waveforms = {"pi": {"data": [1 / 16] * 100, "index": 0}, "none": {"data": [0.0] * 100, "index": 1}}
drive.sequence({"program": SHOTS(REST, "wait 3100\n", "play 0,1,3100\n"), "waveforms": waveforms})
tables = {"waveforms": {}, "weights": {}, "acquisitions": {"m": {"num_bins": 2, "index": 0}}}
readout.sequence({"program": SHOTS(REST, MEASURE(0), MEASURE(1)), **tables})
cluster.arm_sequencer(), cluster.start_sequencer()
assert readout.get_acquisition_status(timeout=1)
readout.store_scope_acquisition("m")
acquired = readout.get_acquisitions()["m"]["acquisition"]
ground, excited = np.hypot(*acquired["bins"]["integration"].values()) / 2000
print(f"ground {ground:.4f}, excited {excited:.4f}")
assert 0.08 < ground < 0.102 and excited < 0.04 and len(acquired["scope"]["path0"]["data"]) == 16384
assert np.allclose(drive.get_waveforms()["pi"]["data"], 1 / 16)
cluster.snapshot(update=True)
cluster.close()
