"""quantify-scheduler's own Rabi, Ramsey and T1 schedules, from gates: `ADDRESS HARDWARE_JSON DEVICE_JSON`."""

import json
import sys
from pathlib import Path

import curves
import numpy as np
from qblox_instruments import Cluster
from quantify_core.data.handling import set_datadir
from quantify_scheduler import InstrumentCoordinator, QuantumDevice, SerialCompiler
from quantify_scheduler.backends.qblox_backend import QbloxHardwareCompilationConfig
from quantify_scheduler.qblox import ClusterComponent
from quantify_scheduler.schedules import rabi_sched, ramsey_sched, t1_sched

set_datadir(".")
device = QuantumDevice.from_json_file(sys.argv[3])
device.hardware_config(json.loads(Path(sys.argv[2]).read_text()) | {"config_type": QbloxHardwareCompilationConfig})
qubit = device.get_element("q0")
coordinator = InstrumentCoordinator("coordinator")
coordinator.add_component(ClusterComponent(Cluster("cluster0", curves.loopback_address())))


def run(schedule):
    coordinator.prepare(SerialCompiler("compiler").compile(schedule, device.generate_compilation_config()))
    coordinator.start()
    coordinator.wait_done()
    return np.ravel(coordinator.retrieve_acquisition()[qubit.measure.acq_channel()].values)


believed = qubit.clock_freqs.f01()
pi = curves.pi_amplitude(run(rabi_sched(curves.AMPLITUDES, qubit.rxy.duration(), believed, "q0", repetitions=1000)))
qubit.rxy.amp180(pi)
t1_ns = curves.t1_ns(run(t1_sched(curves.T1_NS * 1e-9, "q0", repetitions=1000)))
qubit.clock_freqs.f01(believed + curves.DETUNING_HZ)
frequency = curves.qubit_frequency(believed, run(ramsey_sched(curves.RAMSEY_NS * 1e-9, "q0", repetitions=1000)))
curves.report({"pi": pi, "frequency": frequency, "t1_ns": t1_ns})
