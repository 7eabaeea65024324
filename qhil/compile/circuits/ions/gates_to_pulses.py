"""`gates-to-pulses`: from gates to the laser pulses that Catalyst's calibration files give for RX, RY and MS."""

from __future__ import annotations

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    FloatAttr,
    ModuleOp,
    StringAttr,
    UnrealizedConversionCastOp,
    f64,
    i1,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.circuits.dialects import ion, quantum
from qhil.compile.circuits.dialects.upstream import RemfOp
from qhil.compile.circuits.gates import GateSet, SubGate, native_parts, read_gate
from qhil.compile.circuits.ions.calibration import IonCalibration, read_calibration
from qhil.compile.circuits.ir import Preamble, check_order, constant_of, qnode_of, refusal, written_name
from qhil.compile.circuits.qubit_map import QubitMap, is_quantum
from qhil.compile.fast_ops import float_attribute
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.rules import COARSE_MU

_PERIOD = 4 * math.pi
_NEGLIGIBLE_RAD = 1e-12
_SHORTEST_S = COARSE_MU * 1e-9
_ROUNDS_TO_NOTHING_S = 0.4e-9
_GATES = (quantum.CustomOp, quantum.MeasureOp)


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
    gates = [op for op in ops if isinstance(op, _GATES)]
    has_frames = virtual_z and not any(isinstance(op, ion.PulseOp) for op in ops)
    lowering = _Lowering(function, calibration, shortest, gates if has_frames else None)
    for op in gates:
        lowering.replace(op)
    for op in reversed(gates):
        assert op.parent is not None
        op.parent.erase_op(op)


_phase = lru_cache(maxsize=64)(float_attribute)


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
        self._beam = cache(ion.BeamAttr)
        self._held: dict[SSAValue, SSAValue] = {}
        """Results of gates that only other gates use are held as `ion.qubit`s, and are never cast back."""
        self._casts: dict[SSAValue, int] = {}
        self._source: Operation = function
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

    def replace(self, op: quantum.CustomOp | quantum.MeasureOp) -> None:
        self._source = op
        gate, parameters, taken = read_gate(op) if isinstance(op, quantum.CustomOp) else ("measure", [], [op.qubit])
        ions = [self._casts[qubit] if qubit in self._casts else self._ions[qubit] for qubit in taken]
        if max(ions) >= len(self._calibration.carriers):
            name, count = written_name(op, gate), len(self._calibration.carriers)
            cause = f"'{name}' acts on qubit {max(ions)}, but there are {count} calibrated ions"
            raise refusal(op, cause, "Use fewer qubits, or calibrate more.")
        qubits = [self._held.get(qubit) or self._cast(qubit, ion.ION_QUBIT) for qubit in taken]
        if isinstance(op, quantum.MeasureOp):
            qubits = self._measure(op, qubits)
        elif gate in ("Barrier", "Delay", "Reset"):
            qubits = self._idle(gate, parameters, qubits)
        else:
            for part in self._parts(gate, parameters, op.is_adjoint):
                angle = part.angle if part.parameter is None else parameters[part.parameter]
                if part.gate == "RZ":
                    (place,) = part.qubits
                    qubits[place] = self._rotate_frame(angle, part.inverse, ions[place], qubits[place])
                    continue
                pulsed = self._pulses(
                    gate, part, angle, [ions[i] for i in part.qubits], [qubits[i] for i in part.qubits]
                )
                for place, qubit in zip(part.qubits, pulsed, strict=True):
                    qubits[place] = qubit
        for result, qubit, number in zip(op.results[-len(qubits) :], qubits, ions, strict=True):
            if shift := self._frames.hand_on(op, number):
                qubit = self._shift(self._preamble.constant(shift), qubit)
            if all(isinstance(use.operation, _GATES) for use in result.uses):
                self._held[result] = qubit
            else:
                result.replace_all_uses_with(cast := self._cast(qubit, quantum.QUBIT))
                self._casts[cast] = number

    def _parts(self, gate: str, parameters: Sequence[SSAValue], inverse: bool) -> Sequence[SubGate]:
        angles = [angle for parameter in parameters if (angle := constant_of(parameter)) is not None]
        if not all(map(math.isfinite, angles)):
            raise refusal(self._source, f"an angle of '{gate}' is not finite", "Mend the gate.")
        if gate == "Rot" and len(angles) == 3 and self._gate_set != "ions":
            return xyx_parts(*([-angle for angle in angles[::-1]] if inverse else angles))
        return native_parts(gate, inverse, self._gate_set)

    def _rotate_frame(self, angle: float | SSAValue, inverse: bool, number: int, qubit: SSAValue) -> SSAValue:
        if (known := constant_of(angle) if isinstance(angle, SSAValue) else angle) is not None:
            self._frames.rotate(self._source, number, -known if inverse else known)
            return qubit
        assert isinstance(angle, SSAValue)
        return self._shift(angle if inverse else self._add(arith.NegfOp(angle))[0], qubit)

    def _shift(self, angle: SSAValue, qubit: SSAValue) -> SSAValue:
        body = Block(arg_types=[ion.ION_QUBIT])
        body.add_op(ion.ShiftPhaseOp.create(operands=[angle, body.args[0]], location=self._source.location))
        return self._protocol([qubit], body)[0]

    def _add(self, op: Operation) -> Sequence[SSAValue]:
        assert self._source.parent is not None
        op.location = self._source.location
        self._source.parent.insert_op_before(op, self._source)
        return op.results

    def _cast(self, qubit: SSAValue, kind: Attribute) -> SSAValue:
        return self._add(UnrealizedConversionCastOp.create(operands=[qubit], result_types=[kind]))[0]

    def _protocol(self, qubits: Sequence[SSAValue], body: Block) -> list[SSAValue]:
        body.add_op(ion.YieldOp.create(operands=body.args))
        types = [ion.ION_QUBIT] * len(qubits)
        return list(
            self._add(ion.ParallelProtocolOp.create(operands=qubits, result_types=types, regions=[Region(body)]))
        )

    def _shine(
        self, kind: type[ion.BeamOp], duration: SSAValue, qubit: SSAValue, beam: ion.Beam, phase: float
    ) -> Operation:
        properties = {"beam": self._beam(beam), "phase": _phase(phase)}
        return kind.create(
            operands=[duration, qubit], result_types=[ion.PULSE], properties=properties, location=self._source.location
        )

    def _pulses(
        self, gate: str, part: SubGate, angle: float | SSAValue, ions: Sequence[int], qubits: Sequence[SSAValue]
    ) -> list[SSAValue]:
        beams = self._calibration.carriers[ions[0]]
        if part.gate == "MS":
            beams = self._calibration.pairs.get((min(ions), max(ions)), ())
        if not beams:
            name = written_name(self._source, gate)
            cause = f"'{name}' needs an MS gate on ions {ions[0]} and {ions[1]}, which the calibration lacks"
            raise refusal(self._source, cause, "Add `beams2` to the gate file.")
        if beams[0].detuning <= 0:
            cause = f"'{gate}' would last no time, or less: its beam's detuning is {beams[0].detuning:g}"
            raise refusal(self._source, cause, "Give the beam a positive detuning.")
        known, inverse = constant_of(angle) if isinstance(angle, SSAValue) else angle, part.inverse
        if known is not None and self._shortest:
            known = math.remainder(known, math.tau)
            known, inverse = abs(known), inverse != (known < 0)
        duration = self._duration(angle if known is None else known, beams[0])
        body = Block(arg_types=[ion.ION_QUBIT] * len(qubits))
        for number, qubit in zip(ions, body.args, strict=True):
            # Turning one ion's phase is enough to reverse an MS gate.
            phase = math.pi / 2 * (part.gate == "RY") + math.pi * (inverse and qubit is body.args[0])
            phase += self._frames.phases[number]
            body.add_ops(self._shine(ion.PulseOp, duration, qubit, beam, phase) for beam in beams)
        return self._protocol(qubits, body)

    def _duration(self, angle: float | SSAValue, beam: ion.Beam) -> SSAValue:
        """A pulse that is too short for ARTIQ's switches gets a whole turn more."""
        constant, seconds_per_rad = self._preamble.constant, 2 * beam.detuning / (beam.rabi * beam.rabi)
        period = math.tau if self._shortest else _PERIOD
        if not isinstance(angle, SSAValue):
            seconds = angle % period * (2 * beam.detuning) / (beam.rabi * beam.rabi)
            too_short = self._shortest and _ROUNDS_TO_NOTHING_S <= seconds < _SHORTEST_S
            return constant(seconds + math.tau * seconds_per_rad if too_short else seconds)
        (rest,) = self._add(RemfOp(angle, constant(period)))
        wrapped = self._raised(rest, period, -period, 0.0)
        if self._shortest:
            wrapped = self._raised(
                wrapped, period, _ROUNDS_TO_NOTHING_S / seconds_per_rad, _SHORTEST_S / seconds_per_rad
            )
        return self._add(arith.MulfOp(wrapped, constant(seconds_per_rad)))[0]

    def _raised(self, angle: SSAValue, by: float, lowest: float, below: float) -> SSAValue:
        """Return the angle, with `by` added where it lies from `lowest` to `below`."""
        constant = self._preamble.constant
        (under,) = self._add(arith.CmpfOp(angle, constant(lowest), "olt"))
        (within,) = self._add(arith.CmpfOp(angle, constant(below), "olt"))
        (raised,) = self._add(arith.AddfOp(angle, constant(by)))
        (chosen,) = self._add(arith.SelectOp(within, raised, angle))
        return self._add(arith.SelectOp(under, angle, chosen))[0]

    def _idle(self, gate: str, parameters: Sequence[SSAValue], qubits: Sequence[SSAValue]) -> list[SSAValue]:
        body = Block(arg_types=[ion.ION_QUBIT] * len(qubits))
        if gate != "Barrier":
            kind = ion.DelayOp if gate == "Delay" else ion.ResetOp
            body.add_op(kind.create(operands=[*parameters, body.args[0]], location=self._source.location))
        return self._protocol(qubits, body)

    def _measure(self, op: quantum.MeasureOp, qubits: Sequence[SSAValue]) -> list[SSAValue]:
        if self._calibration.detection is None:
            raise refusal(op, "the calibration has no beam to measure with", "Add `detection_beam` to the gate file.")
        duration = self._preamble.constant(self._calibration.detection_s)
        body = Block(arg_types=[ion.ION_QUBIT])
        body.add_op(self._shine(ion.MeasurePulseOp, duration, body.args[0], self._calibration.detection, 0.0))
        readout = ion.ReadoutBitOp.create(operands=self._protocol(qubits, body), result_types=[i1, ion.ION_QUBIT])
        bit, qubit = self._add(readout)
        op.bit.replace_all_uses_with(bit)
        return [qubit]
