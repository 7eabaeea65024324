"""The example benches for circuits, with their noise off or with more ions."""

import json
import math
from itertools import combinations

from ruamel.yaml import YAML

from tests.support import BENCHES

TRANSITION_AT_80_MHZ = 208576366948483.0
"""The detuning, in rad/s, that the example's levels and Raman reference turn into a tone of 80 MHz."""


def _read(name):
    return YAML(typ="safe").load(BENCHES / f"{name}.yaml")


def _write(folder, bench, change):
    change(bench)
    path = folder / f"{bench['name']}.yaml"
    path.write_text(json.dumps(bench, indent=1), encoding="utf-8")
    return path


def transmon_bench(folder, noise=False, change=lambda bench: None):
    """`two_transmons.yaml`. With no noise nothing relaxes, so each shot begins with an active reset."""
    bench = _read("two_transmons")
    bench["calibration"] = str(BENCHES / bench["calibration"])
    if not noise:
        bench["circuits"]["prepare"] = []
        for number, qubit in enumerate(bench["simulate"]["chip"]["qubits"]):
            del qubit["t1"], qubit["t2"], qubit["thermal_population"], qubit["resonator"]["noise"]
            bench["circuits"]["prepare"] += [
                {"measure": {"use": f"q{number}.measurement", "as": f"start{number}"}},
                {"wait": "1 us"},
                {"if": {"condition": f"start{number}", "then": [{"pulse": f"q{number}.x180"}]}},
            ]
    return _write(folder, bench, change)


def couple_more(bench, qubits=5):
    """For `transmon_bench`: this many qubits, each coupled to every other. Its circuits are checked but not run."""
    del bench["simulate"], bench["calibration"]
    bench["instruments"]["cluster"]["modules"] = {}
    bench["channels"], gates = {}, bench["circuits"]
    gates.update(prepare=[{"wait": "100 us"}], qubits=[], cz=[])
    for i in range(qubits):
        for slot, kind, line in (
            (1 + i // 4, "QCM", "flux"),
            (5 + i // 2, "QCM-RF", "drive"),
            (13 + i // 2, "QRM-RF", ""),
        ):
            bench["instruments"]["cluster"]["modules"][slot] = kind
            ports = {"output": f"cluster.{slot}.out{i % (4 if line == 'flux' else 2 if line else 1)}"}
            ports |= {} if line else {"input": f"cluster.{slot}.in0", "time_of_flight": "148 ns"}
            bench["channels"][f"q{i}.{line or 'readout'}"] = ports | ({} if line == "flux" else {"lo": "5 GHz"})
        x90 = {
            "channel": f"q{i}.drive",
            "duration": "20 ns",
            "amplitude": 0.1,
            "frequency": "5.1 GHz",
            "phase": "9 deg",
        }
        read = {"channel": f"q{i}.readout", "duration": "400 ns", "amplitude": 0.1, "frequency": f"{5100 + i} MHz"}
        x180 = {"x180": x90 | {"amplitude": 0.2}} if i % 2 else {}
        gates["qubits"].append({"x90": x90, **x180, "measure": read | {"threshold": 0}})
    for first, second in combinations(range(qubits), 2):
        pulse = {"channel": f"q{second}.flux", "duration": "32 ns", "amplitude": 0.1 + first / 100}
        gates["cz"].append({"qubits": [second, first], "pulse": pulse, "rz": [f"{7 * first} deg", "37.3 deg"]})


def in_a_line(bench, qubits=3):
    """For `transmon_bench` with no noise: this many qubits like the example's, each coupled to the next."""
    del bench["calibration"]
    gates, chip, modules = bench["circuits"], bench["simulate"]["chip"], bench["instruments"]["cluster"]["modules"]
    calibration, examples, coupling = _read("two_transmons_calibration"), chip["qubits"], chip["couplings"][0]
    modules.clear()
    bench["channels"], chip["qubits"], chip["couplings"] = {}, [], []
    gates.update(prepare=[], qubits=[], cz=[])
    for i in range(qubits):
        like, drive, readout, flux = examples[i % 2], f"q{i}.drive", f"q{i}.readout", f"q{i}.flux"
        modules |= {1 + i // 4: "QCM", 3 + i // 2: "QCM-RF", 10 + i: "QRM-RF"}
        line = {"output": f"cluster.{10 + i}.out0", "input": f"cluster.{10 + i}.in0", "time_of_flight": "148 ns"}
        bench["channels"] |= {
            drive: {"output": f"cluster.{3 + i // 2}.out{i % 2}", "lo": ("5 GHz", "5.9 GHz")[i % 2]},
            readout: line | {"lo": "7.1 GHz"},
            flux: {"output": f"cluster.{1 + i // 4}.out{i % 4}"},
        }
        x90 = calibration[f"q{i % 2}"]["x90"] | {"channel": drive, "frequency": like["frequency"]}
        x180 = x90 | {"amplitude": 2 * x90["amplitude"]}
        measure = calibration["q0"]["measurement"] | {"channel": readout, "frequency": like["resonator"]["frequency"]}
        gates["qubits"].append({"x90": x90, "x180": x180, "measure": measure})
        gates["prepare"] += [
            {"measure": measure | {"as": f"start{i}"}},
            {"wait": "1 us"},
            {"if": {"condition": f"start{i}", "then": [{"pulse": x180}]}},
        ]
        chip["qubits"].append(like | {"drive": drive, "readout": readout})
        if i:
            # The coupling is a tenth of the example's, so that an excited neighbour hardly turns a gate's phase.
            pulse = calibration["cz"]["pulse"] | {"channel": flux, "duration": "400 ns"}
            gates["cz"].append({"qubits": [i - 1, i], "pulse": pulse})
            chip["couplings"].append(coupling | {"qubits": [i - 1, i], "flux": flux, "rate": "2.5 MHz"})


def share_light(bench):
    """For `ion_bench`: one beam resets all ions, and one detects them."""
    for qubit, ion in zip(bench["circuits"]["qubits"], bench["simulate"]["chain"]["ions"], strict=True):
        qubit.update(detect="ion0.detect", reset="ion0.reset")
        ion.update(detect="ion0.detect", reset="ion0.pump")


def ion_bench(folder, ions=4, noise=False, change=lambda bench: None):
    """`ion_chain.yaml`; for another number of ions, the same design on a crate with enough cards."""
    bench = _read("ion_chain")
    gates, chain = bench["circuits"], bench["simulate"]["chain"]
    bench["calibration"] = str(BENCHES / bench["calibration"])
    gates["qubit_toml"], gates["gate_toml"] = (str(BENCHES / gates[key]) for key in ("qubit_toml", "gate_toml"))
    (folder / "device_db.json").write_text(json.dumps(crate(ions)), encoding="utf-8")
    bench["instruments"]["kasli"]["device_db"] = "device_db.json"
    if ions != len(gates["qubits"]):
        _resize(folder, bench, ions)
    if not noise:
        del chain["t2"], chain["dark"], chain["fluorescence"], chain["pumping"]
        chain["bright"] = "120 kHz"
    return _write(folder, bench, change)


def _resize(folder, bench, ions):
    gates, chain = bench["circuits"], bench["simulate"]["chain"]
    del bench["calibration"]
    bench["channels"] = {"cool": {"output": f"kasli.ttl{ions}"}}
    gates["gate_toml"], gates["qubits"], chain["ions"], chain["pairs"] = "gate.toml", [], [], []
    toml = "measurement_duration = 2.5e-4\n" + _beam("detection_beam", 80, 1) + 'transition = "upstate_estate"\n'
    for i in range(ions):
        blue, red, pump, detect, pmt = (f"ion{i}.{line}" for line in ("blue", "red", "pump", "detect", "pmt"))
        bench["channels"] |= {
            blue: {"output": f"kasli.urukul{i // 2}_ch{2 * (i % 2)}"},
            red: {"output": f"kasli.urukul{i // 2}_ch{2 * (i % 2) + 1}"},
            pump: {"output": f"kasli.ttl{2 * ions + i}"},
            detect: {"output": f"kasli.ttl{3 * ions + i}"},
            pmt: {"input": f"kasli.ttl{i}_counter"},
        }
        lines = {"tones": [blue, red], "detect": detect, "counter": pmt}
        gates["qubits"].append({**lines, "reset": {"channel": pump, "duration": "20 us"}, "threshold": 4})
        chain["ions"].append({**lines, "reset": pump, "frequency": f"{80 + i} MHz", "rabi_rate": f"{60 + 5 * i} kHz"})
        toml += _beam("beams1", 80 + i, 60 + 5 * i)
    for place, pair in enumerate(combinations(range(ions), 2)):
        detuning_mhz = 2 + place / 20
        chain["pairs"].append({"ions": pair, "detuning": f"{detuning_mhz} MHz", "rate": "12 kHz"})
        toml += "".join(_beam("beams2", 90 + side * detuning_mhz, 12) for side in (0, -1, 1))
    (folder / "gate.toml").write_text(toml, encoding="utf-8")


def _beam(table, tone_mhz, rate_khz):
    detuning = TRANSITION_AT_80_MHZ + math.tau * 1e6 * (tone_mhz - 80)
    rabi = math.sqrt(2 * detuning * math.tau * 1e3 * rate_khz)
    return f"[[{table}]]\nrabi = {rabi}\ndetuning = {detuning}\npolarization = [0, 0, 1]\nwavevector = [1, 0, 0]\n"


def crate(ions):
    """As `device_db/kasli.py`, with as many cards as these ions need."""

    def local(module, cls, **arguments):
        return {"type": "local", "module": f"artiq.coredevice.{module}", "class": cls, "arguments": arguments}

    devices = {"core": local("core", "Core", host="kasli.invalid", ref_period=1e-9, target="rv32g")}
    for i in range(4 * ions):
        devices[f"ttl{i}"] = local("ttl", "TTLInOut" if i < ions else "TTLOut", channel=i)
    for i in range(ions):
        devices[f"ttl{i}_counter"] = local("edge_counter", "EdgeCounter", channel=4 * ions + i)
    for card in range((ions + 1) // 2):
        name, first = f"urukul{card}", 5 * ions + 6 * card
        devices[f"spi_{name}"] = local("spi2", "SPIMaster", channel=first)
        devices[f"{name}_update"] = local("ttl", "TTLOut", channel=first + 1)
        links = {"spi_device": f"spi_{name}", "io_update_device": f"{name}_update"}
        devices[f"{name}_cpld"] = local("urukul", "CPLD", **links, refclk=125e6, clk_sel=2)
        for i in range(4):
            devices[f"{name}_sw{i}"] = local("ttl", "TTLOut", channel=first + 2 + i)
            links = {"cpld_device": f"{name}_cpld", "sw_device": f"{name}_sw{i}"}
            devices[f"{name}_ch{i}"] = local("ad9910", "AD9910", pll_n=32, chip_select=4 + i, **links)
    return devices
