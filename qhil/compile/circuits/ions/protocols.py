"""Writes what `gates-to-pulses` makes of gates: as `ion` protocols, or as rows that call one of each kind."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Literal

from xdsl.dialects.builtin import DenseArrayBase, IntAttr, LocationAttr, UnrealizedConversionCastOp, f64, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from qhil.compile.circuits.dialects import ion, table
from qhil.compile.circuits.ions.calibration import IonCalibration
from qhil.compile.circuits.ir import Preamble, location_of
from qhil.compile.fast_ops import float_attribute
from qhil.compile.locations import location_attribute
from qhil.support.errors import Location

Action = Literal["Pulses", "Measure", "Shift", "Delay", "Reset", "Barrier"]
"""`Pulses` take a duration, and a phase for each ion. `Shift` takes an angle, and `Measure` and `Delay` a duration."""
Numbers = tuple[float | SSAValue, ...]

_PLAIN_OPS = {"Shift": ion.ShiftPhaseOp, "Delay": ion.DelayOp, "Reset": ion.ResetOp}
_phase = lru_cache(maxsize=64)(float_attribute)


def beams_for(calibration: IonCalibration, ions: Sequence[int]) -> Sequence[ion.Beam]:
    """Return the beams of a rotation of one ion, or of an MS gate on two. A pair may have none."""
    return calibration.carriers[ions[0]] if len(ions) == 1 else calibration.pairs.get((min(ions), max(ions)), ())


class ProtocolWriter:
    """It puts ops ahead of the `source` that they replace. `qubits` has the latest value of each ion of that op."""

    def __init__(self, calibration: IonCalibration, preamble: Preamble, source: Operation) -> None:
        self.source = source
        self.qubits: dict[int, SSAValue] = {}
        self.row: table.GateRow | None = None
        """While a row of the source is lowered, protocols become rows too, until `end_table`."""
        self._calibration = calibration
        self._preamble = preamble
        self._beam = cache(ion.BeamAttr)
        self._kinds: dict[tuple[Action, tuple[int, ...]], int] = {}
        self._rows: list[table.KindRow] = []
        self._swept = table.SweptNumbers()

    @property
    def location(self) -> Location:
        return self.row.location if self.row else location_of(self.source)

    @property
    def _place(self) -> LocationAttr:
        return location_attribute(self.row.location) if self.row else self.source.location

    def add(self, op: Operation) -> Sequence[SSAValue]:
        assert self.source.parent is not None
        op.location = self._place
        self.source.parent.insert_op_before(op, self.source)
        return op.results

    def cast(self, qubit: SSAValue, kind: Attribute) -> SSAValue:
        return self.add(UnrealizedConversionCastOp.create(operands=[qubit], result_types=[kind]))[0]

    def play(self, action: Action, ions: tuple[int, ...], numbers: Numbers = ()) -> None:
        """Only the first number may be an SSA value."""
        if self.row:
            if (kind := self._kinds.get((action, ions))) is None:
                kind = self._new_kind(action, ions, len(numbers))
            if numbers and type(numbers[0]) is not float:
                numbers = tuple(map(self._swept.entry, numbers))  # type: ignore[arg-type]
            self._rows.append(table.KindRow(kind, numbers, self.row.location))  # type: ignore[arg-type]
            return
        operands = [each if isinstance(each, SSAValue) else self._preamble.constant(each) for each in numbers[:1]]
        body = Block(arg_types=[ion.ION_QUBIT] * len(ions))
        body.add_ops(self._ops(action, ions, body.args, operands, numbers[1:]))
        body.add_op(ion.YieldOp.create(operands=body.args))
        taken = [self.qubits[number] for number in ions]
        op = ion.ParallelProtocolOp.create(operands=taken, result_types=body.arg_types, regions=[Region(body)])
        self.qubits.update(zip(ions, self.add(op), strict=True))

    def end_table(self) -> None:
        self.row = None
        if self._rows:
            kinds = {row.kind for row in self._rows}
            used = {number for (_, ions), kind in self._kinds.items() if kind in kinds for number in ions}
            taken = {number: qubit for number, qubit in self.qubits.items() if number in used}
            op = table.PlayOp.of(taken, self._swept.places, table.KindRowsAttr(tuple(self._rows)))
            self.qubits.update(zip(taken, self.add(op), strict=True))
            self._rows, self._swept = [], table.SweptNumbers()

    def _new_kind(self, action: Action, ions: tuple[int, ...], count: int) -> int:
        number = self._kinds[action, ions] = len(self._kinds)
        body = Block(arg_types=[f64] * count + [ion.ION_QUBIT] * len(ions))
        numbers, qubits = body.args[:count], body.args[count:]
        body.add_ops(self._ops(action, ions, qubits, numbers[:1], numbers[1:]))
        properties = {"number": IntAttr(number), "ions": DenseArrayBase.from_list(i64, ions)}
        self._preamble.add(table.KindOp.create(properties=properties, regions=[Region(body)], location=self._place))
        return number

    def _ops(
        self,
        action: Action,
        ions: Sequence[int],
        qubits: Sequence[SSAValue],
        operands: Sequence[SSAValue],
        phases: Sequence[float | SSAValue],
    ) -> list[Operation]:
        """Return what a protocol holds. In a kind, the `phases` are its arguments from 1 on."""
        if action == "Barrier":
            return []
        if action in _PLAIN_OPS:
            return [_PLAIN_OPS[action].create(operands=[*operands, qubits[0]], location=self._place)]
        if action == "Measure":
            assert self._calibration.detection is not None
            return [self._shine(ion.MeasurePulseOp, [*operands, qubits[0]], self._calibration.detection, 0.0)]
        ops = []
        for place, (qubit, phase) in enumerate(zip(qubits, phases, strict=True), 1):
            for beam in beams_for(self._calibration, ions):
                op = self._shine(ion.PulseOp, [*operands, qubit], beam, 0.0 if isinstance(phase, SSAValue) else phase)
                op.attributes |= {table.PHASE: IntAttr(place)} if isinstance(phase, SSAValue) else {}
                ops.append(op)
        return ops

    def _shine(self, kind: type[ion.BeamOp], operands: Sequence[SSAValue], beam: ion.Beam, phase: float) -> Operation:
        properties = {"beam": self._beam(beam), "phase": _phase(phase)}
        return kind.create(operands=operands, result_types=[ion.PULSE], properties=properties, location=self._place)
