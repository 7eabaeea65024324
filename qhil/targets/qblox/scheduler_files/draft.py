"""Writes the bench, the calibration and a first experiment that a lab's scheduler files stand for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from qhil.model.quantities.units import FREQUENCY, format_ns, format_quantity
from qhil.support.errors import InputError, Location
from qhil.targets.qblox.scheduler_files import matching
from qhil.targets.qblox.scheduler_files.device import SIGMAS, Cz, Qubit, clocks_of, read_device, unwrapped
from qhil.targets.qblox.scheduler_files.entries import SAVE_AGAIN, Entry, read_json
from qhil.targets.qblox.scheduler_files.hardware import DraftChannel, Hardware, Names

_Keys = dict[str, Any]

_BENCH = "Drafted from a scheduler's files. Give each channel the `max_amplitude` that its line can take."
_SIMULATE = f"""\
These qubits are made up to fit the calibration: its pi pulses are right for them, and its thresholds tell their
states apart. T1 and T2 are the reset time over {matching.RESETS_IN_T1}. Linewidths, shifts and noise are guesses.
No flux line moves them, and they are not coupled. The compiler never reads this."""
_CZ = """\
The simulated qubits are not coupled, so these gates are not offered yet. To use them, remove each `#` below."""
_RABI = "A Rabi oscillation. `qhil run experiment.yaml` simulates it; `--runner hardware` plays it on the bench."
_SILENCE = """\
The files gave no qubit with a pi pulse and a measurement, so this pulse has an amplitude of 0.
Give `qhil init` the device file too, or write your own pulses here."""


@dataclass(frozen=True)
class LabDraft:
    files: dict[str, str]
    left_out: list[str]
    """Between them, these lines name every setting of the lab's files that the draft does not have."""


def draft_lab(paths: Sequence[Path]) -> LabDraft:
    documents = [read_json(path) for path in paths]
    config, device = _sorted_out(documents)
    names = Names()
    hardware = Hardware(config, clocks_of(device), names)
    qubits, gates = read_device(device, hardware, names)
    experiment = _experiment(qubits, hardware, device["cfg_sched_repetitions"].number(), config)
    left_out = [" ".join(line.split()) for document in documents for line in document.left_out()]
    bench = [_comment(_BENCH), _dump({"qhil": 1} | ({"calibration": "calibration.yaml"} if qubits else {}))]
    channels = {channel.name: _channel(channel) for channel in hardware.channels.values()}
    bench += ["\n", _dump({"instruments": hardware.instruments}), "\n", _dump({"channels": channels})]
    bench += _circuits(qubits, gates)
    if simulated := {qubit.name: _simulated(qubit) for qubit in qubits if qubit.frequency and qubit.readout}:
        bench += ["\n", _comment(_SIMULATE), _dump({"simulate": simulated})]
    if left_out:
        bench += ["\n", _comment("\n  ".join(["Left out:", *map(_one_line, left_out)]))]
    files = {"bench.yaml": "".join(bench), "experiment.yaml": experiment}
    if qubits:
        entries = {qubit.name: _calibration(qubit) for qubit in qubits} | {gate.name: _gate(gate) for gate in gates}
        files["calibration.yaml"] = _dump(entries)
    return LabDraft(files, left_out)


def _one_line(text: str) -> str:
    """No character of a lab's name may end the comment that holds it."""
    return text.encode("unicode_escape").decode()


def _sorted_out(documents: list[Entry]) -> tuple[Entry, Entry]:
    """Return the hardware configuration and the device. A configuration of its own replaces the device's."""
    found: dict[str, Entry] = {}
    for document in documents:
        kind = "hardware" if document["hardware_description"] else "device"
        if kind == "device" and unwrapped(document)["elements"].data is None:
            cause = "this has neither a `hardware_description` nor a device's `elements`"
            raise InputError(cause, SAVE_AGAIN, document.location)
        if found.setdefault(kind, document) is not document:
            cause = f"this is a second {kind} file, after {found[kind].location.file}"
            raise InputError(cause, "Give one of each.", document.location)
    device = unwrapped(found.get("device", Entry(None, Location(""))))
    if not (config := found.get("hardware") or device["hardware_config"]):
        remedy = "Give its hardware configuration too, with another --from."
        raise InputError("this device does not say what it is wired to", remedy, device.location)
    return config, device


def _dump(keys: _Keys) -> str:
    """A table of plain values takes one line, as in the manual, unless it is the whole file."""
    is_flat = not any(isinstance(value, dict | list) for value in keys.values())
    return str(yaml.safe_dump(keys, sort_keys=False, default_flow_style=False if is_flat else None, width=120))


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in text.splitlines())


def _given(**keys: Any) -> _Keys:
    return {key: value for key, value in keys.items() if value is not None}


def _hertz(frequency: float | None, digits: int = 12) -> str | None:
    return None if frequency is None else format_quantity(round(frequency), FREQUENCY, digits)


def _time(seconds: float | None) -> str | None:
    return None if seconds is None else format_ns(round(seconds * 1e9))


def _degrees(angle: float) -> str:
    return f"{angle + 0.0:.9g} deg"


def _rounded(number: float, digits: int = 6) -> float:
    return float(f"{number:.{digits}g}")


def _channel(channel: DraftChannel) -> _Keys:
    return _given(
        output=channel.output and str(channel.output),
        input=channel.input and str(channel.input),
        lo=_hertz(channel.lo),
        attenuation=None if channel.attenuation is None else f"{channel.attenuation:g} dB",
        time_of_flight=_time(channel.time_of_flight),
        latency=_time(channel.latency),
        settings=channel.settings or None,
    )


def _calibration(qubit: Qubit) -> _Keys:
    keys = _given(
        frequency=_hertz(qubit.frequency), anharmonicity=_hertz(qubit.anharmonicity), reset=_time(qubit.reset)
    )
    if drive := qubit.drive:
        keys["x180"] = {
            "channel": drive.channel.name,
            "frequency": f"{qubit.name}.frequency",
            "amplitude": drive.amplitude,
            "duration": _time(drive.duration),
            "shape": "drag",
            "sigma": f"{round(drive.duration * 1e9) / SIGMAS:g} ns",
            "lifted": True,
            "beta": _rounded(drive.beta, 12),
        }
        keys["x90"] = {"use": f"{qubit.name}.x180", "amplitude": f"{qubit.name}.x180.amplitude / 2"}
    if readout := qubit.readout:
        late_ns = round(readout.delay * 1e9) - round((readout.channel.time_of_flight or 0) * 1e9)
        keys["measurement"] = _given(
            channel=readout.channel.name,
            frequency=_hertz(readout.frequency),
            amplitude=readout.amplitude,
            duration=_time(readout.duration),
            window=_given(delay=format_ns(late_ns) if late_ns else None, duration=_time(readout.window)),
            rotation=_degrees(readout.rotation) if readout.is_classified else None,
            threshold=readout.threshold if readout.is_classified else None,
        )
    return keys


def _gate(gate: Cz) -> _Keys:
    pulse = {"channel": gate.channel.name, "duration": _time(gate.duration), "amplitude": gate.amplitude}
    return {"pulse": pulse, "rz0": _degrees(gate.rz[0]), "rz1": _degrees(gate.rz[1])}


def _circuits(qubits: list[Qubit], gates: list[Cz]) -> Iterator[str]:
    """Circuits count their qubits, so they are offered only if all can be driven and classified."""
    if not qubits or not all(qubit.drive and qubit.readout and qubit.readout.is_classified for qubit in qubits):
        return
    roles = {"x90": "x90", "x180": "x180", "measure": "measurement"}
    circuits = {
        "type": "transmons",
        "prepare": [{"wait": f"{max(qubits, key=lambda qubit: qubit.reset).name}.reset"}],
        "qubits": [{role: f"{qubit.name}.{entry}" for role, entry in roles.items()} for qubit in qubits],
    }
    yield from ("\n", _dump({"circuits": circuits}))
    if gates:
        yield f"  # {_CZ}\n  #cz:\n"
    for gate in gates:
        first, second = map(qubits.index, gate.qubits)
        name = gate.name
        yield f"  #- {{qubits: [{first}, {second}], pulse: {name}.pulse, rz: [{name}.rz0, {name}.rz1]}}\n"


def _simulated(qubit: Qubit) -> _Keys:
    assert qubit.readout is not None
    resonator = matching.resonator(qubit.readout)
    return _given(
        model="transmon",
        drive=qubit.drive and qubit.drive.channel.name,
        readout=qubit.readout.channel.name,
        frequency=_hertz(qubit.frequency),
        anharmonicity=_hertz(qubit.anharmonicity) if (qubit.anharmonicity or 0) < 0 else None,
        rabi_rate=_hertz(matching.rabi_rate(qubit.drive) if qubit.drive else 0, 6),
        t1=_time(qubit.reset / matching.RESETS_IN_T1),
        t2=_time(qubit.reset / matching.RESETS_IN_T1),
        resonator={
            "frequency": _hertz(resonator.frequency),
            "linewidth": _hertz(matching.LINEWIDTH_HZ),
            "shift": _hertz(matching.SHIFT_HZ),
            "shape": resonator.shape,
            "gain": _rounded(resonator.gain),
            "phase": _degrees(round(resonator.phase_degrees, 2)),
            "noise": _rounded(resonator.noise, 3),
            "delay": _time(qubit.readout.delay),
        },
    )


def _experiment(qubits: list[Qubit], hardware: Hardware, shots: float | None, config: Entry) -> str:
    header = {"qhil": 1, "bench": "bench.yaml"}
    for qubit in qubits:
        if (drive := qubit.drive) and (readout := qubit.readout) and qubit.frequency:
            name, amplitude = qubit.name, abs(drive.amplitude)
            steps = [
                {"wait": f"{name}.reset"},
                {"pulse": {"use": f"{name}.x180", "amplitude": "amp"}},
                {"measure": {"use": f"{name}.measurement", "as": "m"}},
            ]
            top = _rounded(min(1.25 * amplitude, 1 / max(1, abs(drive.beta))), 3)
            keys = {
                "sweep": {"amp": {"from": -top, "to": top, "points": 41}},
                "shots": round(shots or 1024),
                "sequence": steps,
                "fit": {"rabi": {"model": "cosine", "x": "amp", "y": "m" if readout.is_classified else "m_i"}},
                "expect": {"rabi.period": {"near": _rounded(2 * amplitude), "within": _rounded(amplitude / 10, 2)}},
            }
            return _comment(_RABI) + _dump(header | keys)
    for channel in hardware.channels.values():
        if (output := channel.output) and (channel.lo or not output.is_mixed):
            frequency = _hertz(channel.lo) if output.is_mixed else None
            pulse = _given(channel=channel.name, duration="100 ns", frequency=frequency, amplitude=0)
            return _comment(_SILENCE) + _dump(header | {"sequence": [{"pulse": pulse}, {"wait": "1 us"}]})
    remedy = "Give the device file too, if the LOs follow from its frequencies."
    config["connectivity"].refuse("has no output that qhil can play on", remedy)
