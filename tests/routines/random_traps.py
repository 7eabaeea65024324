"""Draws traps that differ from `configs/trap`'s design, and judges a tune-up by the simulated truth."""

import json
from dataclasses import dataclass

import numpy as np
from ruamel.yaml import YAML

import qhil
from qhil.artefacts.trace import EVENT, Response, Source, Waves
from qhil.devices.physics.building import build_devices, check_devices
from qhil.model.resolve.loading import load_bench
from qhil.runners.tuning.routines import ROUTINES
from qhil.support.errors import Location
from tests.devices.physics.traces import pulse, row
from tests.support import ROOT

FLAWS = {
    "hot": lambda ion, random: ion["modes"][0].update(nbar=random.uniform(18, 40)),
    "heating": lambda ion, random: ion["modes"][0].update(heating=f"{random.uniform(500, 3000):.0f} / s"),
    "slow pump": lambda ion, random: ion["pumping"].update(time=f"{random.uniform(3, 12):.2f} us"),
    "impure pump": lambda ion, random: ion["pumping"].update(error=random.uniform(0.02, 0.1)),
    "weak coupling": lambda ion, random: ion["modes"][0].update(lamb_dicke=random.uniform(0.04, 0.065)),
    "strong coupling": lambda ion, random: ion["modes"][0].update(lamb_dicke=random.uniform(0.15, 0.22)),
    "dephasing": lambda ion, random: ion.update(t2=f"{random.uniform(50, 300):.0f} us"),
    "dim": lambda ion, random: ion.update(bright=f"{random.uniform(12, 25):.0f} kHz"),
}
"""Each of these may keep a trap from being tuned, which its tune-up must then admit."""


def copy_of(name, folder):
    """Copy a tune-up from `configs`, and return its bench to be changed and written."""
    source = ROOT / "configs" / name
    for each in ("tune.yaml", "calibration.yaml"):
        (folder / each).write_bytes((source / each).read_bytes())
    bench = YAML(typ="safe").load(source / "bench.yaml")
    bench["instruments"]["kasli"]["device_db"] = str(ROOT / "device_db" / "kasli.py")
    write_bench(folder, bench)
    return bench


def write_bench(folder, bench):
    (folder / "bench.yaml").write_text(json.dumps(bench, indent=1))


def draw_trap(folder, seed, flaw=None):
    bench, random = copy_of("trap", folder), np.random.default_rng(seed)
    ion = bench["simulate"]["ion0"]

    def hertz(low, high):
        return f"{random.uniform(low, high):.0f} Hz"

    ion.update(frequency=hertz(219.75e6, 220.25e6), rabi_rate=hertz(0.7 * 156.25e3, 1.3 * 156.25e3))
    ion.update(bright=hertz(50e3, 150e3), dark=hertz(1e3, 8e3), t2=f"{random.uniform(2, 20):.2f} ms")
    ion["pumping"] = {"time": f"{random.uniform(0.5, 1.3):.3f} us", "error": random.uniform(0, 0.005)}
    ion["modes"][0] = {"frequency": hertz(1.4e6, 1.6e6), "lamb_dicke": random.uniform(0.08, 0.12)}
    ion["modes"][0] |= {"nbar": random.uniform(4, 12), "heating": hertz(10, 200)}
    ion["modes"][1]["frequency"] = hertz(3.5e6, 4e6)
    if flaw:
        FLAWS[flaw](ion, random)
    write_bench(folder, bench)


@dataclass
class Truth:
    """Errors are of the calibration against the bench's `simulate:`, in hertz or as fractions."""

    nbar: float
    measured_nbar: float
    carrier_error: float
    pi_time_error: float
    sideband_error: float
    heating_error: float

    @property
    def is_tuned(self):
        is_found = abs(self.carrier_error) < 1e3 and abs(self.sideband_error) < 5e3
        return self.nbar < 0.1 and is_found and abs(self.pi_time_error) < 0.03 and abs(self.heating_error) < 0.4


def entry(bench, name):
    (device,) = bench.simulated.values()
    scope = device.names.scope(device.location)
    return float(scope.quantity(name, Location("the test")).value.constant)


def truth_of(folder):
    bench = load_bench(folder / "bench.yaml")
    nbar = cooled_nbar(folder / "bench.yaml")
    check_devices(bench.simulated)
    ion = bench.simulated["ion0"].read[-1]
    own, other = ion.modes
    fading = own.lamb_dicke[0] ** 2 / 2 + other.lamb_dicke[0] ** 2 * (other.nbar + 0.5)
    rabi_hz = 0.8 * ion.rabi_rate * np.exp(-fading)
    return Truth(
        nbar,
        entry(bench, "ion0.mode.nbar"),
        entry(bench, "ion0.frequency") - ion.frequency,
        2 * entry(bench, "ion0.pi_time") * rabi_hz - 1,
        entry(bench, "ion0.mode.red") + np.sqrt(own.frequency**2 - rabi_hz**2),
        entry(bench, "ion0.mode.heating") / own.heating - 1,
    )


def cooled_nbar(bench_path, histories=3000):
    """Play the routines' cooling as the emitted kernel does, and count the quanta left in the simulated mode.

    No thermometry comes into it, so the few shots that stay hot count in full.
    """
    steps = [{"call": {"block": "cool", "with": {"one": "ion0"}}}]
    sheet = qhil.show(
        qhil.Experiment(bench=bench_path, include=[str(ROUTINES / "ion" / "_ion_blocks.yaml")], sequence=steps)
    )
    bench = load_bench(bench_path)
    channels = bench.wiring.channels
    sources = [Source(None, str(each.output), str(each.input), reads="counts") for each in channels.values()]
    rows = [row(sheet.duration_ns, -1)]
    for each in sheet.pulses:
        fields = {"level": each.amplitude or 1, "frequency_hz": each.frequency_hz or 0}
        rows += pulse(each.start_ns, each.duration_ns, list(channels).index(each.channel), **fields)
    events = np.concatenate(rows).astype(EVENT)
    events = events[np.lexsort((events["level"].real, events["time_ns"]))]
    (listener,) = build_devices(bench.simulated, bench.wiring, sources, Waves(), np.random.SeedSequence(1))
    state, total = listener.state, 0.0
    for _ in range(histories):
        listener.respond(events, Response(np.zeros(len(events), complex)))
        events["time_ns"] += sheet.duration_ns + 1000
        (trap,) = state.traps
        assert trap["active"] == 0
        quanta = np.arange(trap["low"], trap["high"] + 1)
        total += quanta @ (abs(state.amplitudes[(quanta - trap["base"]) % len(state.amplitudes)]) ** 2).sum(axis=1)
    return total / histories
