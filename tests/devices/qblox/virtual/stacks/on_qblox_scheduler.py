"""qblox-scheduler, at the level of pulses: `ADDRESS HARDWARE_JSON DEVICE_JSON [gates]`."""

import json
import sys
from pathlib import Path

import curves
import numpy as np
import qblox_scheduler as qs

hardware, device = (json.loads(Path(name).read_text()) for name in sys.argv[2:4])
hardware["hardware_description"]["cluster0"]["ip"] = curves.loopback_address()
agent = qs.HardwareAgent(hardware, output_dir=".")


def begin(name, shots, detuning_hz=0.0):
    schedule, clocks = qs.Schedule(name, repetitions=shots), device["elements"][name]["clock_freqs"]
    schedule.add_resource(qs.ClockResource(f"{name}.01", clocks["f01"] + detuning_hz))
    schedule.add_resource(qs.ClockResource(f"{name}.ro", clocks["readout"]))
    return schedule


def shot(schedule, steps, **coords):
    """Reset, play each amplitude or idle for each whole number of nanoseconds, and classify."""
    name = schedule.name
    reset, rxy, measure = (device["elements"][name][key] for key in ("reset", "rxy", "measure"))
    line = {"port": f"{name}:res", "clock": f"{name}.ro"}
    schedule.add(qs.IdlePulse(reset["duration"]))
    for step in steps:
        if isinstance(step, np.integer):
            schedule.add(qs.IdlePulse(step * 1e-9))
        else:
            schedule.add(qs.DRAGPulse(step, rxy["beta"], rxy["duration"], port=f"{name}:mw", clock=f"{name}.01"))
    schedule.add(qs.SquarePulse(measure["pulse_amp"], measure["pulse_duration"], **line))
    threshold = {key: measure[key] for key in ("acq_rotation", "acq_threshold")}
    window = qs.ThresholdedIQIntegration(
        duration=measure["integration_time"], acq_label="m", coords=coords, **line, **threshold
    )
    schedule.add(window, ref_pt="start", rel_time=measure["acq_delay"])
    schedule.add(qs.IdlePulse(1e-6))


def run(schedule):
    return np.ravel(agent.run(schedule, save_to_experiment=False, save_snapshot=False)["m"].values)


def scan(sequences, detuning_hz=0.0):
    schedule = begin("q0", 1000, detuning_hz)
    for index, steps in enumerate(sequences):
        shot(schedule, steps, index=index)
    return run(schedule)


def calibrate():
    rabi = begin("q0", 1000)
    with rabi.loop(qs.linspace(*curves.AMPLITUDES[[0, -1]], len(curves.AMPLITUDES), qs.DType.AMPLITUDE)) as amplitude:
        shot(rabi, [amplitude], amplitude=amplitude)
    pi = curves.pi_amplitude(run(rabi))
    fringe = scan(([pi / 2, wait, pi / 2] for wait in curves.RAMSEY_NS), curves.DETUNING_HZ)
    frequency = curves.qubit_frequency(device["elements"]["q0"]["clock_freqs"]["f01"], fringe)
    return {"pi": pi, "frequency": frequency, "t1_ns": curves.t1_ns(scan([pi, wait] for wait in curves.T1_NS))}


def flip_each_qubit():
    found = {}
    for name, element in device["elements"].items():
        schedule = begin(name, 200)
        shot(schedule, [element["rxy"]["amp180"]], index=0)
        shot(schedule, [], index=1)
        found[name] = run(schedule).tolist()
    run(markers_and_phase_correction())
    return found


def markers_and_phase_correction():
    """The Nth marker is high for 100 N ns. Then q1's clock is shifted between two gates, as a CZ gate shifts it."""
    schedule, rxy = begin("q1", 1), device["elements"]["q1"]["rxy"]
    ports = [port for connector, port in hardware["connectivity"]["graph"] if "digital" in connector]
    for number, port in enumerate(ports, 1):
        schedule.add(qs.MarkerPulse(number * 1e-7, port=port))
    schedule.add(qs.DRAGPulse(rxy["amp180"] / 2, rxy["beta"], rxy["duration"], port="q1:mw", clock="q1.01"))
    schedule.add(qs.ShiftClockPhase(device["edges"]["q1_q0"]["cz"]["parent_phase_correction"], "q1.01"))
    shot(schedule, [rxy["amp180"] / 2], index=0)
    return schedule


curves.report(flip_each_qubit() if "gates" in sys.argv[4:] else calibrate())
