"""What a circuit means: its statements, and what a bench's `circuits:` section says that its pulses do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from qhil.model import steps
from qhil.model.circuit_source import SourceCircuit
from qhil.model.quantities.values import Value
from qhil.support.errors import Location


class CalibratedTransmon(NamedTuple):
    x90: steps.Pulse
    x180: steps.Pulse | None
    measure: steps.Measure


class Cz(NamedTuple):
    qubits: tuple[int, ...]
    pulses: tuple[steps.Pulse, ...]
    rz_turns: tuple[Value, ...]


@dataclass(frozen=True)
class TransmonGateCalibration:
    prepare: steps.Steps
    qubits: tuple[CalibratedTransmon, ...]
    cz: tuple[Cz, ...]


class Drive(NamedTuple):
    """A drive has the frequencies of one tone, or of the blue and the red, and how fast they turn the state."""

    tones_hz: tuple[float, ...]
    rad_per_ns: float


class CalibratedIon(NamedTuple):
    """The pulses of `tones` and `detect` have no duration."""

    tones: tuple[steps.Pulse, ...]
    reset: tuple[steps.Pulse, ...]
    detect: tuple[steps.Pulse, ...]
    counter: str
    threshold: int


@dataclass(frozen=True)
class IonGateCalibration:
    prepare: steps.Steps
    qubits: tuple[CalibratedIon, ...]
    drives: Mapping[tuple[int, ...], Drive]
    """There is one for each ion, and one for each pair with its lower ion first."""
    raman_hz: float
    detection_s: float
    bright_bit: int


GateCalibration = TransmonGateCalibration | IonGateCalibration


class Transpiled(NamedTuple):
    """This is what Qiskit made of a circuit, on the bench's qubits. The check trusts none of it.

    Each of the circuit's qubits starts on the bench's qubit in `first`, and ends on that in `last`.
    """

    source: SourceCircuit
    first: Mapping[int, int]
    last: Mapping[int, int]


class BoundedLoop(NamedTuple):
    """The derived result `name` is 1 in a shot whose `while` still held after `max_turns`."""

    name: str
    max_turns: int
    location: Location
    written_out: str = ""
    """This says why it is no loop on the instrument, if it is none."""


def written_out_note(location: Location, reason: str) -> str:
    return f"{location}: this `while` is written out, and so grows with `max_turns`, because {reason}"


@dataclass(frozen=True)
class CircuitRecord:
    """The check holds a circuit's steps to this: the circuit as it was parsed, and what the bench's pulses do."""

    source: SourceCircuit
    calibration: GateCalibration
    bounded_loops: tuple[BoundedLoop, ...] = ()
    notes: tuple[str, ...] = ()
    """A run reports these."""
    transpiled: Transpiled | None = None

    @property
    def has_loop(self) -> bool:
        """Say whether a `while` is a loop on the instrument."""
        return not all(loop.written_out for loop in self.bounded_loops)
