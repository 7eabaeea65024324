"""Traces that are written by hand, and played straight into a bench's device models."""

import numpy as np

from qhil.artefacts.trace import CLOSE, EVENT, OPEN, OUTPUT, Response, Waves
from qhil.devices.physics.building import build_devices
from qhil.model.resolve.loading import load_bench

GAUSSIAN = np.exp(-0.5 * ((np.arange(40) - 19.5) / 10) ** 2)
WAVES = Waves.of([GAUSSIAN, np.gradient(GAUSSIAN)])


def row(time_ns, source, kind=OUTPUT, **fields):
    event = np.zeros(1, EVENT)
    given = {"time_ns": time_ns, "source": source, "kind": kind, "wave_start_ns": time_ns, **fields}
    for name, value in {"wave_i": -1, "wave_q": -1, "attenuation_db": np.nan, **given}.items():
        event[name] = value
    return event


def pulse(start_ns, length_ns, source, **fields):
    return [row(start_ns, source, **fields), row(start_ns + length_ns, source)]


def window(start_ns, length_ns, source, kind=OPEN, **fields):
    return [row(start_ns, source, kind, **fields), row(start_ns + length_ns, source, CLOSE)]


def play(bench, sources, rows, shots=1, parts=1, seed=0, waves=WAVES, period_ns=10**6):
    """The readings of a shot that is repeated every period, the samples of its raw windows, and the devices."""
    shot = np.concatenate(rows)
    events = np.tile(shot[np.lexsort((shot["kind"], shot["time_ns"]))], shots)
    for name in ("time_ns", "wave_start_ns"):
        events[name] += np.repeat(np.arange(shots) * period_ns, len(shot))
    loaded, readings, samples = load_bench(bench), [], []
    devices = build_devices(loaded.simulated, loaded.wiring, sources, waves, np.random.SeedSequence(seed))
    for part in np.array_split(events.astype(EVENT), parts):
        response = Response(np.zeros(len(part), complex))
        for device in devices:
            device.respond(part, response)
        readings.append(response.readings[part["kind"] == CLOSE])
        samples += response.samples.values()
    return np.concatenate(readings), samples, devices
