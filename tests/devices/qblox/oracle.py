"""Runs Cluster programs on our simulator, and on two tools that we did not write: q1simulator and Qblox's assembler."""

import contextlib
import io
import itertools
import os
import sys
import time
import types
from dataclasses import dataclass

import numpy as np
import pytest

from qhil.artefacts.qblox import ClusterProgram, SequencerProgram
from qhil.artefacts.trace import CLOSE, EVENT, FOREVER, OUTPUT, START, Response
from qhil.devices.qblox.assembler import find_assembler
from qhil.devices.qblox.routing import Routing
from qhil.devices.qblox.simulator.cluster import ClusterSimulator

TOLERANCE = 6 / 2**15
"""q1simulator truncates to 16 bits after the waveform, the gain and the modulator."""

_names = itertools.count()


def sequencer(text, slot=2, index=0, waveforms=(), weights=(), acquisitions=(), bins=(), origins=None, **settings):
    """Waveforms, weights and acquisitions (numbers of bins, named a0, a1, ...) are indexed in order."""
    sequence = {
        "program": text,
        "waveforms": {f"w{i}": {"data": list(data), "index": i} for i, data in enumerate(waveforms)},
        "weights": {f"w{i}": {"data": list(data), "index": i} for i, data in enumerate(weights)},
        "acquisitions": {f"a{i}": {"num_bins": count, "index": i} for i, count in enumerate(acquisitions)},
    }
    return SequencerProgram(
        f"ch{slot}_{index}", slot, index, sequence, {"sync_en": True, **settings}, bins, origins or {}
    )


def cluster(*sequencers, isa=2, **fields):
    modules = {2: "QCM", 4: "QCM-RF", 6: "QRM-RF", 8: "QRM", 10: "QRC"}
    return ClusterProgram("cluster", isa, {s.slot: modules[s.slot] for s in sequencers}, sequencers, **fields)


def drive(simulator, reading=lambda close: 0, samples=None):
    """Run a simulator to its end as the scheduler does, and return its trace. `reading` answers each CLOSE row."""
    waiting, trace, horizon_ns = np.zeros(0, EVENT), [], 0
    while horizon_ns != FOREVER:
        events = simulator.advance()
        assert (events["time_ns"] >= horizon_ns).all()
        horizon_ns = simulator.horizon_ns
        waiting = np.concatenate([waiting, events])
        waiting = waiting[np.argsort(waiting["time_ns"], kind="stable")]
        due, waiting = np.split(waiting, [np.searchsorted(waiting["time_ns"], horizon_ns)])
        response = Response(np.zeros(len(due), complex))
        for index in np.flatnonzero(due["kind"] == CLOSE):
            response.readings[index] = reading(due[index])
            if samples:
                response.samples[int(index)] = samples(due[index])
        simulator.supply(due, response)
        trace.append(due)
    return np.concatenate(trace)


def simulate(program, reading=lambda close: 0, arrivals_ns=(), samples=None):
    """Our simulator after the run, and its trace."""
    simulator = ClusterSimulator(program)
    simulator.trigger(arrivals_ns, FOREVER)
    return simulator, drive(simulator, reading, samples)


def render(trace, waves, source, start_ns, end_ns):
    """One source's output as complex samples, by the formula in `qhil.artefacts.trace`."""
    rows = trace[(trace["source"] == source) & (trace["kind"] == OUTPUT)]
    output = np.zeros(end_ns - start_ns, complex)
    for row, until_ns in zip(rows, [*rows["time_ns"][1:], end_ns], strict=False):
        t = np.arange(max(row["time_ns"], start_ns), min(until_ns, end_ns))
        envelope = np.full(len(t), row["level"])
        for wave, gain in ((row["wave_i"], row["gain_i"]), (row["wave_q"], 1j * row["gain_q"])):
            if wave >= 0:
                data = np.append(waves.samples[waves.starts[wave] : waves.starts[wave + 1]], 0)
                envelope += gain * data[np.minimum(t - row["wave_start_ns"], len(data) - 1)]
        turns = row["phase_turns"] + row["frequency_hz"] * 1e-9 * (t - row["time_ns"])
        output[t - start_ns] = envelope * np.exp(2j * np.pi * turns)
    return output


@dataclass
class OracleRun:
    """`samples` run from the end of the first `wait_sync` to `stop`, in the units of `render`."""

    samples: np.ndarray
    flags: list
    registers: list
    acquisitions: dict


def _q1simulator():
    os.environ.setdefault("MPLBACKEND", "Agg")
    browser = types.ModuleType("q1simulator.gui.program_browser")  # The real one needs Qt.
    browser.Q1ProgramBrowser = None
    sys.modules.setdefault(browser.__name__, browser)
    import q1simulator

    return q1simulator


def run_q1simulator(program, readings=None):
    """An `OracleRun` for each sequencer. `readings` maps (source, acquisition index) to its sums, in order.

    Each runs on a baseband module of its own, with both paths connected: q1simulator has no QRC, LO or switch.
    """
    routings = [Routing(program, each) for each in program.sequencers]
    kinds = {
        slot: "QRM" if r.sequencer.index < r.kind.readout_sequencers else "QCM" for slot, r in enumerate(routings, 1)
    }
    with contextlib.redirect_stdout(io.StringIO()):
        oracle = _q1simulator().Cluster(f"oracle{next(_names)}", kinds, isa_version=(program.isa, 0))
        # Its threads sort a shared list of triggers without a lock, so they may switch only where they block.
        switch_interval = sys.getswitchinterval()
        sys.setswitchinterval(60)
        try:
            units = [oracle.get_connected_modules()[slot].sequencers[0] for slot in kinds]
            for unit, routing in zip(units, routings, strict=True):
                _configure(unit, routing)
            for (source, index), sums in (readings or {}).items():
                units[source].set_acquisition_mock_data(
                    [[complex(value) for value in sums]], name=_name(routings[source], index)
                )
            for slot in kinds:
                oracle.arm_sequencer(slot, 0)
            oracle.start_sequencer()
            return [
                _collect(unit, routing, kind)
                for unit, routing, kind in zip(units, routings, kinds.values(), strict=True)
            ]
        finally:
            sys.setswitchinterval(switch_interval)
            oracle.stop_sequencer()
            oracle.close()


def _name(routing, index):
    return next(name for name, entry in routing.sequencer.sequence["acquisitions"].items() if entry["index"] == index)


def _configure(unit, routing):
    settings = {**routing.settings, "mod_en_awg": routing.modulates}
    if "thresholded_acq_rotation" in settings:  # It rotates the other way from the matrix that Qblox's driver writes.
        settings["thresholded_acq_rotation"] = -settings["thresholded_acq_rotation"] % 360
    for name, value in settings.items():
        if name in unit.parameters and not name.startswith(("connect_", "gain_awg", "offset_awg")):
            unit.parameters[name](value)
    unit.connect_out0("I")
    unit.connect_out1("Q")
    unit.config("skip_loops", ())
    unit.sequence(dict(routing.sequencer.sequence))


def _collect(unit, routing, kind):
    deadline = time.monotonic() + 120
    while (status := unit.get_sequencer_status()).state.name == "RUNNING":
        assert time.monotonic() < deadline
        time.sleep(0.002)
    output = unit.get_output()
    scale = (2**0.5 if routing.modulates else 1) / {"QCM": 2.5, "QRM": 0.5}[kind]
    return OracleRun(
        (output["I"].data + 1j * output["Q"].data) * scale,
        [flag.name for flag in status.err_flags],
        list(unit.q1core.get_registers(None).values()),
        unit.get_acquisitions() if kind == "QRM" else {},
    )


def assert_same_samples(program, reading=lambda close: 0, readings=None):
    """Both simulators play the same on every routed sequencer. Returns ours, its trace, and q1simulator's runs."""
    simulator, trace = simulate(program, reading)
    runs = run_q1simulator(program, readings)
    released_ns = int(trace["time_ns"][trace["kind"] == START][0])
    for source, run in enumerate(runs):
        assert not run.flags
        if simulator.sources[source].output:
            start_ns = released_ns + _first_sync_ns(program.sequencers[source].sequence["program"])
            ours = render(trace, simulator.waves, source, start_ns, start_ns + len(run.samples))
            np.testing.assert_allclose(ours, run.samples, rtol=0, atol=TOLERANCE)
    return simulator, trace, runs


def _first_sync_ns(text):
    return int(text.split("wait_sync", 1)[1].split()[0])


def vendor_accepts(text):
    """Whether Qblox's assembler takes a program. Skips the test where that assembler does not start."""
    assembler = find_assembler()
    if assembler.command is None:
        pytest.skip("Qblox's assembler does not start here; set QHIL_Q1_ASSEMBLER")
    return assembler.refusal(text, 2) is None
