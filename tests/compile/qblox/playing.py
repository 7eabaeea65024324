"""A bench with every kind of module, and ways to read what its programs play."""

import numpy as np

from qhil.artefacts.trace import OPEN
from tests.devices.qblox.oracle import assert_same_samples, render
from tests.support import trace_of


def bench(isa=2):
    readouts = "".join(
        f"  r{n}: {{output: cluster.6.out0, input: cluster.6.in0, lo: 7 GHz, frequency: {7050 + 20 * n} MHz,"
        " amplitude: 0.1, time_of_flight: 148 ns}\n"
        for n in range(5)
    )
    return f"""
qhil: 1
name: everything
instruments:
  cluster: {{type: qblox, isa: {isa}, modules: {{2: QCM, 4: QCM-RF, 6: QRM-RF, 8: QRM, 10: QRC}}}}
channels:
  d0: {{output: cluster.4.out0, lo: 6.5 GHz, frequency: 6.6 GHz}}
  d1: {{output: cluster.4.out1, lo: 5 GHz, frequency: 4.9 GHz, latency: 13 ns}}
  flux: {{output: cluster.2.out0}}
  bias: {{output: cluster.2.out1}}
  iq: {{output: cluster.2.out2_3, lo: 4 GHz, frequency: 4.1 GHz}}
  base: {{output: cluster.8.out0_1, input: cluster.8.in0_1, frequency: 50 MHz, amplitude: 0.1}}
  qrc.drive: {{output: cluster.10.out4, lo: 5 GHz, frequency: 5.2 GHz, attenuation: 3.5 dB}}
  qrc.read: {{output: cluster.10.out0, input: cluster.10.in0, lo: 7 GHz, frequency: 7.3 GHz, time_of_flight: 200 ns}}
{readouts}"""


def sequencers(prepared, channel, batch=0):
    return [each for each in prepared.plan.batches[batch].programs["cluster"].sequencers if each.channel == channel]


def instructions(prepared, channel, batch=0):
    lines = sequencers(prepared, channel, batch)[0].sequence["program"].splitlines()
    return [line for line in lines if not line.endswith(":")]


def used(prepared, what):
    return max(usage.used for usage in prepared.plan.usage if usage.what.endswith(what))


def _executed(prepared, channel, reading):
    batch = prepared.plan.batches[0]
    trace, cosimulator = trace_of(prepared.scan, batch, reading)
    trace["time_ns"] -= cosimulator.start_ns + batch.timing.lead_ns
    trace["wave_start_ns"] -= cosimulator.start_ns + batch.timing.lead_ns
    return (
        trace,
        cosimulator,
        [number for number, source in enumerate(cosimulator.sources) if source.channel == channel],
    )


def samples(prepared, channel, reading=0):
    """A channel's output through the first batch, from the beginning of its first shot."""
    trace, cosimulator, (source, *_) = _executed(prepared, channel, reading)
    batch = prepared.plan.batches[0]
    return render(trace, cosimulator.waves, source, 0, batch.duration_ns - batch.timing.lead_ns)


def pulses(prepared, channel, reading=0):
    """The start and the length of each stretch in which a channel is not silent."""
    edges = np.flatnonzero(np.diff(samples(prepared, channel, reading) != 0, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - edges[::2]).tolist(), strict=True))


def windows(prepared, channel, reading=0):
    """When each opens."""
    trace, _, sources = _executed(prepared, channel, reading)
    return trace["time_ns"][(trace["kind"] == OPEN) & np.isin(trace["source"], sources)].tolist()


def played(prepared, name):
    """A swept field at each point of the first batch, as the check decoded it from the trace."""
    return prepared.report.played[prepared.plan.batches[0].box][name].values


def compare_with_q1simulator(program, state):
    """Every window reads this state."""
    reading = 0.3 if state else -0.3
    sums = {
        (source, entry["index"]): [reading * each.settings["integration_length_acq"]] * 4000
        for source, each in enumerate(program.sequencers)
        for entry in each.sequence["acquisitions"].values()
    }
    assert_same_samples(program, lambda close: reading, sums)
