"""A `QuantumDevice`, as the qubits and gates of a calibration. Numbers are in SI units, and angles in degrees."""

from collections.abc import Iterator
from dataclasses import dataclass

from qhil.targets.qblox.scheduler_files.entries import Entry
from qhil.targets.qblox.scheduler_files.hardware import DraftChannel, Hardware, Names

SIGMAS = 8
"""The schedulers' gates last this many standard deviations."""


@dataclass(frozen=True)
class Drive:
    channel: DraftChannel
    amplitude: float
    duration: float
    beta: float


@dataclass(frozen=True)
class Readout:
    channel: DraftChannel
    frequency: float
    amplitude: float
    duration: float
    window: float
    delay: float
    """The window opens this long after the pulse starts."""
    rotation: float
    threshold: float

    @property
    def is_classified(self) -> bool:
        """The schedulers start both at 0."""
        return bool(self.rotation or self.threshold)


@dataclass(frozen=True)
class Qubit:
    name: str
    frequency: float | None
    anharmonicity: float | None
    reset: float
    drive: Drive | None
    readout: Readout | None
    flux: DraftChannel | None


@dataclass(frozen=True)
class Cz:
    name: str
    qubits: tuple[Qubit, Qubit]
    channel: DraftChannel
    amplitude: float
    duration: float
    rz: tuple[float, float]


def unwrapped(entry: Entry) -> Entry:
    """quantify puts each object's fields under `data`, beside the name of its class."""
    return entry["data"] if entry["deserialization_type"] else entry


def clocks_of(device: Entry) -> dict[str, float]:
    suffixes = {"f01": "01", "f12": "12", "readout": "ro"}
    return {
        f"{name}.{suffix}": frequency
        for name, element in _transmons(device)
        for key, suffix in suffixes.items()
        if (frequency := element["clock_freqs"][key].peek_number()) is not None
    }


def read_device(device: Entry, hardware: Hardware, names: Names) -> tuple[list[Qubit], list[Cz]]:
    qubits = {name: _qubit(name, element, hardware, names) for name, element in _transmons(device)}
    gates = [_cz(names[name], edge, qubits) for name, edge in device["edges"].items()]
    return list(qubits.values()), [gate for gate in gates if gate]


def _class_of(entry: Entry, key: str) -> str:
    return str(entry["deserialization_type"].data or entry[key].data).rpartition(".")[2]


def _transmons(device: Entry) -> Iterator[tuple[str, Entry]]:
    """A lab's subclass may play other pulses from the same fields, so only the vendors' own class is read."""
    for name, element in device["elements"].items():
        if _class_of(element, "element_type") == "BasicTransmonElement":
            element["element_type"].use()
            yield name, unwrapped(element)


def _qubit(name: str, element: Entry, hardware: Hardware, names: Names) -> Qubit:
    def channel(key: str, suffix: str) -> DraftChannel | None:
        found = hardware.channels.get(element["ports"][key].text() or f"{name}:{suffix}")
        return found if found and found.output else None

    clocks = element["clock_freqs"]
    frequency = clocks["f01"].number()
    upper = clocks["f12"].number() if frequency else None
    readout = channel("readout", "res")
    if readout:
        hardware.listen(readout)
    return Qubit(
        name=names[name],
        frequency=frequency,
        anharmonicity=upper - frequency if upper and frequency else None,
        reset=_positive(element["reset"]["duration"], 200e-6),
        drive=_drive(element["rxy"], channel("microwave", "mw"), frequency),
        readout=_readout(element["measure"], readout, clocks["readout"]),
        flux=channel("flux", "fl"),
    )


def _positive(entry: Entry, default: float) -> float:
    """Read a time, for which the schedulers have this default."""
    if ((number := entry.number()) is not None and number < 1e-9) or entry.data == "NaN":
        entry.refuse("is not a time of a nanosecond or more", "Give a time in seconds.")
    return number or default


def _why_unplayable(channel: DraftChannel | None, frequency: float | None, amplitude: Entry) -> str | None:
    if channel is None or channel.output is None:
        return "the bench has no output for its port"
    if frequency is None or not amplitude.peek_number():
        return "its frequency or its amplitude is not set"
    return "its port has no LO" if channel.output.is_mixed and channel.lo is None else None


def _drive(rxy: Entry, channel: DraftChannel | None, frequency: float | None) -> Drive | None:
    if reason := _why_unplayable(channel, frequency, rxy["amp180"]):
        rxy.leave_out(reason)
        return None
    assert channel is not None
    duration = _positive(rxy["duration"], 20e-9)
    # qblox-scheduler's `beta` is a time. quantify's `motzoi` counts in sigmas, as qhil's `beta` does.
    beta = rxy["motzoi"].number() or (rxy["beta"].number() or 0.0) * SIGMAS / duration
    return Drive(channel, rxy["amp180"].number() or 0.0, duration, beta)


def _readout(measure: Entry, channel: DraftChannel | None, clock: Entry) -> Readout | None:
    reason = _why_unplayable(channel, clock.peek_number(), measure["pulse_amp"])
    if reason or channel is None or channel.input is None:
        measure.leave_out(reason or "the bench has no input for its port")
        return None
    # Qubits may share a port. It gets the least of their delays, and each window the rest of its own.
    delay = measure["acq_delay"].number() or 0.0
    channel.time_of_flight = delay if channel.time_of_flight is None else min(delay, channel.time_of_flight)
    # The schedulers leave this off, and the rotation was found without it.
    channel.settings["nco_prop_delay_comp_en"] = False
    # A rotation and a threshold that were found with weights do not hold for a plain window.
    is_weighted = measure["acq_weight_type"].data == "Numerical"
    rotation, threshold = (0.0 if is_weighted else measure[key].number() for key in ("acq_rotation", "acq_threshold"))
    return Readout(
        channel=channel,
        frequency=clock.number() or 0.0,
        amplitude=measure["pulse_amp"].number() or 0.0,
        duration=_positive(measure["pulse_duration"], 300e-9),
        window=_positive(measure["integration_time"], 1e-6),
        delay=delay,
        rotation=rotation or 0.0,
        threshold=threshold or 0.0,
    )


def _cz(name: str, entry: Entry, qubits: dict[str, Qubit]) -> Cz | None:
    edge = unwrapped(entry)
    if _class_of(entry, "edge_type") != "CompositeSquareEdge":
        return None
    parent, child, gate = edge["parent_element_name"].text(), edge["child_element_name"].text(), edge["cz"]
    flux = qubits[parent].flux if parent in qubits and child in qubits else None
    if flux is None:
        entry.leave_out("the bench lacks one of its qubits, or the flux line of the first")
        return None
    if not (amplitude := gate["square_amp"].number()):
        entry.leave_out("its amplitude is not set")
        return None
    entry["edge_type"].use()
    # quantify names a correction after its qubit. Both shift the qubit's clock, which rotates it the other way.
    first, second = (
        -((gate[f"{role}_phase_correction"] or gate[f"{qubit}_phase_correction"]).number() or 0.0)
        for role, qubit in (("parent", parent), ("child", child))
    )
    duration = _positive(gate["square_duration"], 20e-9)
    return Cz(name, (qubits[parent], qubits[child]), flux, amplitude, duration, (first, second))
