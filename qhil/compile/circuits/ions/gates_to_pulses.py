"""`gates-to-pulses`: from gates to the laser pulses that Catalyst's calibration files give for RX, RY and MS."""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    ModuleOp,
    StringAttr,
    f64,
    i1,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.circuits.dialects import ion, quantum, table
from qhil.compile.circuits.dialects.upstream import RemfOp
from qhil.compile.circuits.gates import GateSet, SubGate, check_signature, native_parts, read_gate
from qhil.compile.circuits.ions.calibration import IonCalibration, read_calibration
from qhil.compile.circuits.ions.protocols import Action, ProtocolWriter, beams_for
from qhil.compile.circuits.ir import Preamble, check_order, constant_of, qnode_of, refusal, written_name
from qhil.compile.circuits.qubit_map import QubitMap, is_quantum
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.rules import COARSE_MU

_PERIOD = 4 * math.pi
_NEGLIGIBLE_RAD = 1e-12
_SHORTEST_S = COARSE_MU * 1e-9
_ROUNDS_TO_NOTHING_S = 0.4e-9
_KNOWN = (float, int)
_IDLING: dict[str, Action] = {"Barrier": "Barrier", "Delay": "Delay", "Reset": "Reset"}
GATES = (quantum.CustomOp, quantum.MeasureOp, table.GatesOp)


@dataclass(frozen=True)
class GatesToPulses(ModulePass):
    """The pass turns each `quantum` gate of one `qnode` function into `ion` protocols, and declares the species.

    A pulse lasts `(angle mod 4 pi) * 2 * detuning / rabi**2`. An adjoint turns its phase by pi.
    """

    name = "gates-to-pulses"

    qubit_toml_loc: str
    gate_to_pulse_toml_loc: str
    device_toml_loc: str | None = None
    """Catalyst's pass takes it, and uses nothing in it."""
    fewest_pulses: bool = False
    """Each Z rotation turns the phase of later pulses, and each other rotation is the shortest equal one."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        qubits, gates = self.qubit_toml_loc, self.gate_to_pulse_toml_loc
        check_order(qnode_of(op))
        lower_gates(
            op, read_calibration(_read(qubits), qubits, _read(gates), gates), self.fewest_pulses, self.fewest_pulses
        )


def _read(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"the file cannot be read: {error}", "Check the path.", Location(path)) from None


def lower_gates(module: ModuleOp, calibration: IonCalibration, shortest: bool, virtual_z: bool) -> None:
    """With `shortest`, each rotation is the shortest pulse that ARTIQ can play for it, up to a global phase.

    `virtual_z` has no effect on a function with pulses of its own, whose phases must stay as they are written.
    """
    function = qnode_of(module)
    ops = list(function.walk())
    gates = [op for op in ops if isinstance(op, GATES)]
    has_frames = virtual_z and not any(isinstance(op, ion.PulseOp) for op in ops)
    lowering = _Lowering(function, calibration, shortest, gates if has_frames else None)
    for op in gates:
        lowering.replace(op)
    for op in reversed(gates):
        assert op.parent is not None
        op.parent.erase_op(op)


def xyx_parts(first_z: float, y: float, last_z: float) -> list[SubGate]:
    """Return RZ, RY, RZ as at most three pulses, where the plain recipe takes seven."""
    diagonal = cmath.rect(math.cos(y / 2), (first_z + last_z) / 2)
    lower = cmath.rect(math.sin(y / 2), (last_z - first_z) / 2)
    # This is the same quaternion with x as its pole.
    along, across = complex(diagonal.real, -lower.imag), complex(lower.real, diagonal.imag)
    middle = 2 * math.atan2(abs(across), abs(along))
    total = cmath.phase(along) if abs(along) > _NEGLIGIBLE_RAD else cmath.phase(across)
    difference = cmath.phase(across) if abs(across) > _NEGLIGIBLE_RAD else total
    angles = (math.remainder(angle, math.tau) for angle in (total - difference, middle, total + difference))
    parts = zip(("RX", "RY", "RX"), angles, strict=True)
    return [SubGate(gate, angle=abs(angle), inverse=angle < 0) for gate, angle in parts if abs(angle) > _NEGLIGIBLE_RAD]


class _Frames:
    """Constant Z rotations add `phases` to each ion's later pulses.

    Those in a loop or an arm count only as often as that is played, so its last gate on the ion hands them on.
    """

    def __init__(self, function: func.FuncOp, gates: Sequence[Operation], ions: QubitMap) -> None:
        self.phases: dict[int, float] = defaultdict(float)
        self._on_entry: dict[tuple[Block | None, int], float] = {}
        self._last = {
            (op.parent, ions[qubit]): op
            for op in gates
            if op.parent is not function.body.block
            for qubit in filter(is_quantum, op.operands)
        }

    def rotate(self, op: Operation, number: int, angle: float) -> None:
        self._on_entry.setdefault((op.parent, number), self.phases[number])
        # `remainder` is exact, so a small phase is not lost beside a huge angle.
        self.phases[number] = (self.phases[number] - math.remainder(angle, math.tau)) % math.tau

    def hand_on(self, op: Operation, number: int) -> float:
        """Return the shift that must follow this gate, which `phases` no longer holds."""
        if self._last.get(key := (op.parent, number)) is not op or key not in self._on_entry:
            return 0.0
        shift = math.remainder(self.phases[number] - self._on_entry[key], math.tau)
        self.phases[number] = self._on_entry[key]
        return shift if abs(shift) > _NEGLIGIBLE_RAD else 0.0


class _Lowering:
    def __init__(
        self, function: func.FuncOp, calibration: IonCalibration, shortest: bool, framed: Sequence[Operation] | None
    ) -> None:
        """`framed` has all the gates if Z rotations are virtual."""
        self._calibration = calibration
        self._shortest = shortest
        self._ions = QubitMap(function)
        self._frames = _Frames(function, framed or (), self._ions)
        self._gate_set: GateSet = "ions without RZ" if framed is None else "ions"
        self._preamble = Preamble(function.body.block)
        self._writer = ProtocolWriter(calibration, self._preamble, function)
        self._held: dict[SSAValue, SSAValue] = {}
        """Results of gates that only other gates use are held as `ion.qubit`s, and are never cast back."""
        self._casts: dict[SSAValue, int] = {}
        if not any(isinstance(op, ion.IonOp) for op in function.body.ops):
            self._declare_species()

    def _declare_species(self) -> None:
        species = self._calibration.species
        properties = {
            "name": StringAttr(self._calibration.name),
            "mass": FloatAttr(species.mass, f64),
            "charge": FloatAttr(species.charge, f64),
            "position": DenseArrayBase.from_list(f64, species.position),
            "levels": ArrayAttr(map(ion.LevelAttr, species.levels.values())),
            "transitions": ArrayAttr(map(ion.TransitionAttr, self._calibration.transitions)),
        }
        self._preamble.add(ion.IonOp.create(properties=properties, result_types=[ion.IonType()]))
        self._preamble.add(
            ion.ModeOp.create(properties={"modes": ArrayAttr(map(ion.PhononAttr, self._calibration.modes))})
        )

    def replace(self, op: quantum.CustomOp | quantum.MeasureOp | table.GatesOp) -> None:
        writer = self._writer
        writer.source = op
        gate, parameters, taken = read_gate(op) if isinstance(op, quantum.CustomOp) else ("measure", [], None)
        taken = taken or list(filter(is_quantum, op.operands))
        ions = tuple(self._casts[qubit] if qubit in self._casts else self._ions[qubit] for qubit in taken)
        if not isinstance(op, table.GatesOp):
            self._check_ions(gate, ions)
        held = [self._held.get(qubit) or writer.cast(qubit, ion.ION_QUBIT) for qubit in taken]
        writer.qubits = dict(zip(ions, held, strict=True))
        if isinstance(op, table.GatesOp):
            self._table(op)
        elif isinstance(op, quantum.MeasureOp):
            self._measure(op, ions)
        else:
            numbers = [
                each if gate == "Delay" or (known := constant_of(each)) is None else known for each in parameters
            ]
            self._gate(gate, numbers, ions, op.is_adjoint)
        for result, number in zip(op.results[len(op.results) - len(ions) :], ions, strict=True):
            if shift := self._frames.hand_on(op, number):
                writer.play("Shift", (number,), (shift,))
            if all(isinstance(use.operation, GATES) for use in result.uses):
                self._held[result] = writer.qubits[number]
            else:
                result.replace_all_uses_with(cast := writer.cast(writer.qubits[number], quantum.QUBIT))
                self._casts[cast] = number

    def _table(self, op: table.GatesOp) -> None:
        writer, swept, checked = self._writer, list(op.swept), set()
        for row in op.rows.data:
            writer.row = row
            gate, entries, ions, _, _ = row
            if (shape := (gate, len(entries), ions)) not in checked:
                checked.add(shape)
                check_signature(op, gate, len(entries), len(ions))
                if len(writer.qubits.keys() & ions) < len(ions):
                    raise self._refusal(f"'{gate}' needs different qubits of its table", "Mend the row.")
                self._check_ions(gate, ions)
            numbers = [swept[each.place] if isinstance(each, table.Swept) else each for each in entries]
            self._gate(gate, numbers, ions, False)
        writer.end_table()

    def _refusal(self, cause: str, remedy: str) -> InputError:
        return InputError(cause, remedy, self._writer.location)

    def _written(self, gate: str) -> str:
        return self._writer.row.written if self._writer.row else written_name(self._writer.source, gate)

    def _check_ions(self, gate: str, ions: Sequence[int]) -> None:
        if max(ions) >= (count := len(self._calibration.carriers)):
            cause = f"'{self._written(gate)}' acts on qubit {max(ions)}, but there are {count} calibrated ions"
            raise self._refusal(cause, "Use fewer qubits, or calibrate more.")

    def _gate(self, gate: str, numbers: Sequence[float | SSAValue], ions: tuple[int, ...], inverse: bool) -> None:
        """A number that is not known yet is an SSA value."""
        if gate in _IDLING:
            self._writer.play(_IDLING[gate], ions, tuple(numbers))
            return
        for part in self._parts(gate, numbers, inverse):
            angle = part.angle if part.parameter is None else numbers[part.parameter]
            if part.gate == "RZ":
                self._rotate_frame(angle, part.inverse, ions[part.qubits[0]])
            else:
                self._pulses(gate, part, angle, tuple([ions[place] for place in part.qubits]))

    def _parts(self, gate: str, numbers: Sequence[float | SSAValue], inverse: bool) -> Sequence[SubGate]:
        angles = [each for each in numbers if isinstance(each, _KNOWN)]
        if not all(map(math.isfinite, angles)):
            raise self._refusal(f"an angle of '{gate}' is not finite", "Mend the gate.")
        if gate == "Rot" and len(angles) == 3 and self._gate_set != "ions":
            return xyx_parts(*([-angle for angle in angles[::-1]] if inverse else angles))
        return native_parts(gate, inverse, self._gate_set)

    def _rotate_frame(self, angle: float | SSAValue, inverse: bool, number: int) -> None:
        writer = self._writer
        if isinstance(angle, _KNOWN):
            self._frames.rotate(writer.source, number, -angle if inverse else angle)
        else:
            writer.play("Shift", (number,), (angle if inverse else writer.add(arith.NegfOp(angle))[0],))

    def _pulses(self, gate: str, part: SubGate, angle: float | SSAValue, ions: tuple[int, ...]) -> None:
        if not (beams := beams_for(self._calibration, ions)):
            cause = (
                f"'{self._written(gate)}' needs an MS gate on ions {ions[0]} and {ions[1]}, which the calibration lacks"
            )
            raise self._refusal(cause, "Add `beams2` to the gate file.")
        if beams[0].detuning <= 0:
            cause = f"'{gate}' would last no time, or less: its beam's detuning is {beams[0].detuning:g}"
            raise self._refusal(cause, "Give the beam a positive detuning.")
        inverse, axis = part.inverse, math.pi / 2 * (part.gate == "RY")
        if self._shortest and isinstance(angle, _KNOWN):
            angle = math.remainder(angle, math.tau)
            angle, inverse = abs(angle), inverse != (angle < 0)
        # Turning one ion's phase is enough to reverse an MS gate.
        numbers = self._duration(angle, beams[0]), axis + math.pi * inverse + self._frames.phases[ions[0]]
        self._writer.play("Pulses", ions, numbers if len(ions) == 1 else (*numbers, self._frames.phases[ions[1]]))

    def _duration(self, angle: float | SSAValue, beam: ion.Beam) -> float | SSAValue:
        """A pulse that is too short for ARTIQ's switches gets a whole turn more."""
        constant, seconds_per_rad = self._preamble.constant, 2 * beam.detuning / (beam.rabi * beam.rabi)
        period = math.tau if self._shortest else _PERIOD
        if isinstance(angle, _KNOWN):
            seconds = angle % period * (2 * beam.detuning) / (beam.rabi * beam.rabi)
            too_short = self._shortest and _ROUNDS_TO_NOTHING_S <= seconds < _SHORTEST_S
            return seconds + math.tau * seconds_per_rad if too_short else seconds
        (rest,) = self._writer.add(RemfOp(angle, constant(period)))
        wrapped = self._raised(rest, period, -period, 0.0)
        if self._shortest:
            wrapped = self._raised(
                wrapped, period, _ROUNDS_TO_NOTHING_S / seconds_per_rad, _SHORTEST_S / seconds_per_rad
            )
        return self._writer.add(arith.MulfOp(wrapped, constant(seconds_per_rad)))[0]

    def _raised(self, angle: SSAValue, by: float, lowest: float, below: float) -> SSAValue:
        """Return the angle, with `by` added where it lies from `lowest` to `below`."""
        constant = self._preamble.constant
        (under,) = self._writer.add(arith.CmpfOp(angle, constant(lowest), "olt"))
        (within,) = self._writer.add(arith.CmpfOp(angle, constant(below), "olt"))
        (raised,) = self._writer.add(arith.AddfOp(angle, constant(by)))
        (chosen,) = self._writer.add(arith.SelectOp(within, raised, angle))
        return self._writer.add(arith.SelectOp(under, angle, chosen))[0]

    def _measure(self, op: quantum.MeasureOp, ions: tuple[int, ...]) -> None:
        if self._calibration.detection is None:
            raise refusal(op, "the calibration has no beam to measure with", "Add `detection_beam` to the gate file.")
        writer = self._writer
        writer.play("Measure", ions, (self._calibration.detection_s,))
        readout = ion.ReadoutBitOp.create(operands=[writer.qubits[ions[0]]], result_types=[i1, ion.ION_QUBIT])
        bit, writer.qubits[ions[0]] = writer.add(readout)
        op.bit.replace_all_uses_with(bit)
