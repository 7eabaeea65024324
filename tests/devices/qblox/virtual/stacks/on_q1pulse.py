"""q1pulse, with its loops in registers: `ADDRESS`."""

import curves
import numpy as np
from q1pulse.instrument import Q1Instrument
from qblox_instruments import Cluster

BELIEVED_HZ, LO_HZ = 5.12e9, 5e9

cluster = Cluster("cluster", curves.loopback_address())
cluster.module4.out0_lo_freq(LO_HZ)
cluster.module6.out0_in0_lo_freq(7.1e9)
bench = Q1Instrument(add_traceback=False)
bench.add_qcm(cluster.module4)
bench.add_qrm(cluster.module6)
bench.add_control("drive", cluster.module4.name, [0, 1], nco_frequency=BELIEVED_HZ - LO_HZ)
bench.add_control("detuned", cluster.module4.name, [0, 1], nco_frequency=BELIEVED_HZ + curves.DETUNING_HZ - LO_HZ)
bench.add_readout("line", cluster.module6.name, [0, 1], nco_frequency=110e6)


def scan(name, values, play):
    program = bench.new_program(name)
    program.repetitions = 1000
    for drive in (program.drive, program.detuned):
        drive.add_wave("bell", np.exp(-(((np.arange(40) - 19.5) / 10) ** 2) / 2))
        drive.set_markers(1)
    line = program.line
    line.add_acquisition_bins("m", len(values))
    line.integration_length_acq = 1000
    line.reset_bin_counter("m")
    line.set_markers(2)
    program.wait(100)
    if values.dtype.kind == "f":
        loop = program.loop_linspace(float(values[0]), float(values[-1]), len(values))
    else:
        loop = program.loop_range(int(values[0]), int(values[-1]) + 1, int(values[1] - values[0]))
    with loop as value:
        program.wait(100_000)
        play(program, value)
        line.set_offset(0.1)
        program.wait(148)
        line.acquire("m", "increment")
        program.wait(852)
        line.set_offset(0.0)
        program.wait(1000)
    program.compile()
    bench.run_program(program)
    sums = bench.get_acquisition_bins("line", "m")["integration"]
    return np.array(sums["path0"]) + 1j * np.array(sums["path1"])


def ramsey(program, wait):
    program.detuned.shaped_pulse("bell", pi / 2)
    program.wait(wait)
    program.detuned.shaped_pulse("bell", pi / 2)


def relax(program, wait):
    program.drive.shaped_pulse("bell", pi)
    program.wait(wait)


rabi = scan("rabi", curves.AMPLITUDES, lambda program, amplitude: program.drive.shaped_pulse("bell", amplitude))
pi = curves.pi_amplitude(rabi)
frequency = curves.qubit_frequency(BELIEVED_HZ, scan("ramsey", curves.RAMSEY_NS, ramsey))
curves.report({"pi": pi, "frequency": frequency, "t1_ns": curves.t1_ns(scan("t1", curves.T1_NS, relax))})
