"""`convert-ion-to-rtio`: from the laser pulses of each gate to a graph of DDS pulses."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from xdsl.context import Context
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FloatAttr,
    IntAttr,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    UnitAttr,
    f64,
    i1,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass

from qhil.compile.circuits.classical import can_evaluate, evaluate
from qhil.compile.circuits.dialects import ion, rtio, table
from qhil.compile.circuits.dialects.quantum_runtime import RUNTIME_OPS
from qhil.compile.circuits.dialects.upstream import GlobalOp
from qhil.compile.circuits.ions.catalyst_form import to_catalyst_form
from qhil.compile.circuits.ir import (
    MAX_TURNS,
    Preamble,
    bounded_while,
    check_order,
    is_bounded_while,
    qnode_of,
    refusal,
)
from qhil.compile.circuits.qubit_map import QubitMap, is_quantum
from qhil.model.quantities.units import FREQUENCY, format_quantity
from qhil.support.errors import InputError, Location

TOGETHER = "together"
"""This marks the `rtio.sync` of one protocol's pulses, which must all start at the same instant."""

_HIGHEST_HZ = 500e6
"""This is half the fastest clock of an Urukul's DDS. The back end applies each device's own limit."""

_BOOKKEEPING = ("quantum.alloc", "quantum.dealloc", "quantum.extract", "quantum.insert", "ion.ion", "ion.mode")
_READ_OUT = re.compile(r"quantum\.(namedobs|mcmobs|hermitian|tensor|hamiltonian|expval|var|num_qubits)")
_REMOVED_DIALECTS = ("builtin", "memref", "linalg", "tensor", "math", "complex")
_READS = re.compile(r"arith\.\w+|math\.\w+|tensor\.\w+|memref\.(load|subview|cast|\w+_shape)")
"""These only read, so the kernel keeps each one that a pulse or a condition needs."""


@dataclass(frozen=True)
class ConvertIonToRtio(ModulePass):
    """The pass takes one `qnode` function of `ion` protocols on `quantum` registers, and one `ion.ion`.

    It leaves a `memref.global` for each register, which maps its places to ions, and `@__kernel__`. That is a copy of
    the function in `rtio`, `arith` and `scf`, which returns its measured bits.
    Each pulse waits for exactly the earlier work on its protocol's ions; a loop or a branch joins only the ions that
    it acts on. Tone `k` of ion `i` is channel `2 * i + k`. It takes one forward walk.
    """

    name = "convert-ion-to-rtio"

    device_db: str | None = None
    """This names a JSON file, which becomes the module's `rtio.config`."""
    raman_reference: float = 844_472_337e6
    """The light has this frequency, in hertz, with the DDS at 0."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        check_order(qnode_of(op))
        to_catalyst_form(convert_to_rtio(op, self.raman_reference))
        if self.device_db is not None:
            op.attributes["rtio.config"] = _read_config(self.device_db)


def convert_to_rtio(
    module: ModuleOp, raman_reference_hz: float, protocol_ions: dict[Operation, Sequence[int]] | None = None
) -> func.FuncOp:
    """Replace all that the module holds by the kernel function.

    `protocol_ions` is filled with the ions of the protocol that each op comes from. With it, every barrier leaves an
    `rtio.sync` of its own.
    """
    kernel = _Kernel(raman_reference_hz, qnode_of(module), _Species(module), protocol_ions)
    module.detach_region(module.body)
    module.add_region(Region(Block([*kernel.qubit_maps, kernel.function])))
    return kernel.function


def _read_config(path: str) -> rtio.ConfigAttr:
    try:
        entries = _attribute(json.loads(Path(path).read_text(encoding="utf-8-sig")))
        if not isinstance(entries, DictionaryAttr):
            raise ValueError("it is not an object")
    except (OSError, ValueError, RecursionError) as error:
        remedy = "Give `device_db` the path of a JSON object."
        raise InputError(f"the device database cannot be read: {error}", remedy, Location(path)) from None
    return rtio.ConfigAttr(entries)


def _attribute(entry: Any) -> Attribute:
    match entry:
        case dict():
            return DictionaryAttr({key: _attribute(entry[key]) for key in sorted(entry)})
        case list():
            return ArrayAttr([_attribute(element) for element in entry])
        case int():
            if entry.bit_length() > 63:
                raise ValueError(f"{entry} does not fit in 64 bits")
            return IntegerAttr(int(entry), i1 if isinstance(entry, bool) else i64)
        case float():
            return FloatAttr(entry, f64)
    return UnitAttr() if entry is None else StringAttr(entry)


class _Species:
    """This holds the levels and transitions of the module's one `ion.ion`."""

    def __init__(self, module: ModuleOp) -> None:
        found = [op for op in (*module.ops, *qnode_of(module).body.ops) if isinstance(op, ion.IonOp)]
        if len(found) != 1:
            remedy = "Give it exactly one; `gates-to-pulses` adds it to a circuit of gates."
            raise refusal(
                found[1] if found else qnode_of(module), f"the module has {len(found)} `ion.ion` operations", remedy
            )
        self._energies = {level.data.label: level.data.energy for level in found[0].levels}
        self._transitions = [transition.data for transition in found[0].transitions]
        for transition in self._transitions:
            for label in {transition.level_0, transition.level_1} - self._energies.keys():
                raise refusal(found[0], f"a transition names the unknown level '{label}'", "Add it to `levels`.")

    def transition(self, op: ion.BeamOp) -> ion.Transition:
        index, count = op.beam.data.transition_index, len(self._transitions)
        if not 0 <= index < count:
            raise refusal(op, f"there is no transition {index}; the ion has {count}", "Mend `transition_index`.")
        return self._transitions[index]

    def frequency_hz(self, op: ion.BeamOp, raman_reference_hz: float) -> float:
        transition = self.transition(op)
        energy = abs(self._energies[transition.level_1] - self._energies[transition.level_0])
        return (energy + op.beam.data.detuning - math.tau * raman_reference_hz) / math.tau


@cache
def _integer(number: int) -> Attribute:
    return IntegerAttr(number, i64)


class _Kernel:
    def __init__(
        self,
        raman_reference_hz: float,
        source: func.FuncOp,
        species: _Species,
        protocol_ions: dict[Operation, Sequence[int]] | None,
    ) -> None:
        self.qubit_maps: list[Operation] = []
        self._protocol_ions = protocol_ions
        self._raman_reference_hz = raman_reference_hz
        self._species = species
        self._ions = QubitMap(source)
        self._block = Block(arg_types=source.body.block.arg_types)
        self._preamble = Preamble(self._block)
        self._copies: dict[SSAValue, SSAValue] = dict(zip(source.args, self._block.args, strict=True))
        self._folded: dict[SSAValue, Any] = {}
        self._channels: dict[tuple[str, tuple[int, ...], int], SSAValue] = {}
        self._events: dict[int, SSAValue] = {}
        """This is each ion's last event. Ops stand in an order that their qubits allow, so they wait for no more."""
        self._detections: dict[int, tuple[SSAValue, int]] = {}
        self._kinds: dict[int, table.KindOp] = {}
        for old, new in self._copies.items():
            new.name_hint = old.name_hint

        bits = [self._copy(value) for value in self._convert(source.body.block) if value.type == i1]
        self._block.add_op(func.ReturnOp(*bits))
        _erase_unused(self._block)
        signature = self._block.arg_types, [i1] * len(bits)
        self.function = func.FuncOp("__kernel__", signature, Region(self._block))
        self.function.attributes = dict(source.attributes)
        self.function.location = source.location

    def _convert(self, block: Block) -> Sequence[SSAValue]:
        """Append the conversion of a block's ops, and return what the block yields."""
        for op in block.ops:
            if isinstance(op, ion.ParallelProtocolOp):
                self._protocol(op)
            elif isinstance(op, table.KindOp):
                self._kind(op)
            elif isinstance(op, table.PlayOp):
                self._table(op)
            elif isinstance(op, ion.ReadoutBitOp):
                self._readout(op)
            elif isinstance(op, scf.ForOp):
                self._loop(op)
            elif isinstance(op, scf.IfOp):
                self._branch(op)
            elif is_bounded_while(op):
                self._tries(op)
            elif isinstance(op, scf.YieldOp | scf.ConditionOp | func.ReturnOp):
                return op.operands
            elif op.name == "quantum.alloc":
                empty = self._emit(rtio.EmptyOp, op, [])
                self._events.update(dict.fromkeys(ions := self._ions.register(op.results[0]), empty))
                self.qubit_maps.append(GlobalOp.of_indices(f"__qubit_map_{len(self.qubit_maps)}", ions))
            else:
                self._classical(op)
        return ()

    def _classical(self, op: Operation) -> None:
        if op.name.startswith("arith.") or _READS.fullmatch(op.name):
            is_known = op.results[0].type in (f64, i1, i64) and all(each in self._folded for each in op.operands)
            if is_known and can_evaluate(op):
                self._folded[op.results[0]] = evaluate(op, [self._folded[operand] for operand in op.operands])
            elif all(operand in self._folded or operand in self._copies for operand in op.operands):
                copy = op.clone({operand: self._copy(operand) for operand in op.operands})
                self._block.add_op(copy)
                self._copies.update(zip(op.results, copy.results, strict=True))
        elif op.name.startswith(("memref.", "linalg.")) and any(each in self._copies for each in _written_by(op)):
            raise refusal(op, f"'{op.name}' writes to an argument of the function", "Give it a buffer of its own.")
        elif not _is_left_out(op):
            remedy = "Run `gates-to-pulses` first." if op.dialect_name() in ("quantum", "table") else "Remove it."
            raise refusal(op, f"'{op.name}' cannot be converted to rtio here", remedy)

    def _copy(self, value: SSAValue) -> SSAValue:
        if value in self._folded:
            return self._preamble.constant(self._folded[value], value.type)
        if value not in self._copies:
            owner = value.owner if isinstance(value.owner, Operation) else value.owner.parent_op()
            assert owner is not None
            raise refusal(owner, f"the kernel needs a value that this '{owner.name}' gives", "Compute it with `arith`.")
        return self._copies[value]

    def _emit(self, kind: type[Operation], source: Operation, operands: Sequence[SSAValue]) -> SSAValue:
        op = kind.create(operands=operands, result_types=[rtio.EVENT], location=source.location)
        self._block.add_op(op)
        return op.results[0]

    def _join(self, source: Operation, events: Iterable[SSAValue]) -> SSAValue:
        distinct = list(dict.fromkeys(events))
        return distinct[0] if len(distinct) == 1 else self._emit(rtio.SyncOp, source, distinct)

    def _join_ions(self, source: Operation, ions: Sequence[int]) -> list[SSAValue]:
        """Return one event for all of these ions, or none if there are no ions."""
        return [self._join(source, (self._events[each] for each in ions))] if ions else []

    def _channel(self, kind: str, qualifiers: tuple[int, ...], number: int) -> SSAValue:
        if (key := (kind, qualifiers, number)) not in self._channels:
            op = rtio.ChannelOp.create(result_types=[rtio.ChannelType.of(*key)])
            self._channels[key] = self._preamble.add(op).results[0]
        return self._channels[key]

    def _protocol(self, protocol: ion.ParallelProtocolOp) -> None:
        ions = [self._ions[qubit] for qubit in protocol.operands]
        if ions:
            self._events.update(dict.fromkeys(ions, self._together(protocol, ions, *self._join_ions(protocol, ions))))

    def _kind(self, kind: table.KindOp) -> None:
        outer, parameters = self._block, kind.parameters
        body = self._block = Block(arg_types=[*(each.type for each in parameters), rtio.EVENT])
        self._copies.update(zip(parameters, body.args, strict=False))
        self._together(kind, kind.ions.get_values(), body.args[-1])
        self._block = outer
        converted = table.KindOp.create(properties=kind.properties, regions=[Region(body)], location=kind.location)
        self._kinds[kind.number.data] = converted
        self._preamble.add(converted)

    def _table(self, op: table.PlayOp) -> None:
        """The rows stay as they are. Ions that end on one row get one event, as they would from a protocol."""
        taken = {number: self._events[number] for number in map(self._ions.__getitem__, op.taken)}
        uses: dict[int, tuple[Sequence[int], bool]] = {}
        for number, count in {(row.kind, len(row.numbers)) for row in op.rows.data}:
            kind = self._kinds.get(number)
            if kind is None or len(kind.parameters) != count or not taken.keys() >= set(kind.ions.get_values()):
                raise refusal(op, f"no kind {number} fits a row of this table", "Mend the row, or the kind.")
            uses[number] = kind.ions.get_values(), kind.body.block.is_empty
        ends: dict[int, SSAValue | int] = dict(taken)
        for place, row in enumerate(op.rows.data):
            ions, is_barrier = uses[row.kind]
            if not is_barrier or len({ends[each] for each in ions}) > 1:
                for each in ions:
                    ends[each] = place
        converted = table.PlayOp.of(taken, map(self._copy, op.swept), op.rows)
        converted.location = op.location
        self._block.add_op(converted)
        given: dict[int, SSAValue] = {}
        for (number, end), event in zip(ends.items(), converted.results, strict=True):
            self._events[number] = given.setdefault(end, event) if isinstance(end, int) else end

    def _together(
        self, protocol: ion.ParallelProtocolOp | table.KindOp, ions: Sequence[int], wait: SSAValue
    ) -> SSAValue:
        """Convert what a protocol holds, and return the event of its end."""
        ends: list[SSAValue] = []
        tones: list[ion.PulseOp] = []
        for op in protocol.body.block.ops:
            if isinstance(op, ion.PulseOp):
                # The other Raman beam, on transition 0, has no DDS channel.
                if op.beam.data.transition_index != 0:
                    tones.append(op)
            elif isinstance(op, ion.MeasurePulseOp | ion.ResetOp | ion.DelayOp | ion.ShiftPhaseOp):
                ends.append(self._light(op, self._ion_of(op, ions), wait))
            elif not isinstance(op, ion.YieldOp):
                self._classical(op)
        placed: Counter[int] = Counter()
        for op in tones:
            target = self._ion_of(op, ions)
            ends.append(self._pulse(op, target, placed[target], wait))
            placed[target] += 1
        if self._protocol_ions is not None:
            ends = ends or [self._emit(rtio.SyncOp, protocol, [wait])]
            self._protocol_ions.update((each.owner, ions) for each in ends if isinstance(each.owner, Operation))
        end = self._join(protocol, ends or [wait])
        if len(ends) > 1:
            assert isinstance(end.owner, Operation)
            end.owner.attributes[TOGETHER] = UnitAttr()
        return end

    def _ion_of(self, op: Operation, ions: Sequence[int]) -> int:
        target = self._ions[op.operands[-1]]
        if target not in ions:
            raise refusal(op, f"ion {target} is not one of this protocol's", "Pass it to the protocol.")
        return target

    def _pulse(self, op: ion.PulseOp, target: int, offset: int, wait: SSAValue) -> SSAValue:
        if offset > 1:
            raise refusal(op, f"ion {target} gets a third tone at once", "An ion has two tones. Use another protocol.")
        frequency_hz = self._species.frequency_hz(op, self._raman_reference_hz)
        if not 0 < frequency_hz < _HIGHEST_HZ:
            raise refusal(
                op,
                f"the tone for ion {target} would be {format_quantity(frequency_hz, FREQUENCY, 9)}, which a DDS cannot "
                f"make: its range is 0 to {format_quantity(_HIGHEST_HZ, FREQUENCY)}",
                "Check the beam's detuning and the Raman reference.",
            )
        operands = [
            self._channel("dds", (op.beam.data.transition_index,), 2 * target + offset),
            self._copy(op.operands[0]),
            self._preamble.constant(frequency_hz),
            self._phase(op),
            wait,
        ]
        event = self._emit(rtio.PulseOp, op, operands)
        assert isinstance(event.owner, Operation)
        event.owner.attributes["offset"] = _integer(offset)
        return event

    def _phase(self, op: ion.PulseOp) -> SSAValue:
        if (place := op.attributes.get(table.PHASE)) is None:
            return self._preamble.constant(op.phase.value.data)
        parameters = kind.parameters if isinstance(kind := op.parent_op(), table.KindOp) else ()
        if not isinstance(place, IntAttr) or place.data not in range(len(parameters)):
            raise refusal(op, f"this `{table.PHASE}` names no argument of a kind", "Mend it, or remove it.")
        return self._copy(parameters[place.data])

    def _light(self, op: Operation, target: int, wait: SSAValue) -> SSAValue:
        if isinstance(op, ion.ResetOp):
            return self._emit(rtio.ResetOp, op, [self._channel("reset", (), target), wait])
        if isinstance(op, ion.ShiftPhaseOp):
            return self._emit(rtio.ShiftPhaseOp, op, [self._channel("tones", (), target), self._copy(op.angle), wait])
        duration = self._copy(op.operands[0])
        if not isinstance(op, ion.MeasurePulseOp):
            return self._emit(rtio.DelayOp, op, [duration, wait])
        event = self._emit(rtio.DetectOp, op, [self._channel("detect", (), target), duration, wait])
        transition = self._species.transition(op)
        self._detections[target] = event, int("upstate" in (transition.level_0, transition.level_1))
        return event

    def _readout(self, op: ion.ReadoutBitOp) -> None:
        if self._ions[op.qubit] not in self._detections:
            raise refusal(
                op, "this readout follows no `ion.measure_pulse` on its ion", "Put one before it, in its block."
            )
        event, bright = self._detections[self._ions[op.qubit]]
        readout = rtio.ReadoutOp.create(
            operands=[event], result_types=[i1], properties={"bright": _integer(bright)}, location=op.location
        )
        self._block.add_op(readout)
        self._copies[op.bit] = readout.bit

    def _region(self, op: Operation, source: Block | None, target: Block, events: dict[int, SSAValue]) -> Region:
        """Convert a body or an arm, in which the ions of `events` start from those. It yields their join last."""
        outer = self._block, self._events, self._detections
        self._block, self._events, self._detections = target, dict(events), {}
        kept = [self._copy(value) for value in _not_quantum(self._convert(source) if source else ())]
        ending = scf.ConditionOp if isinstance(op, scf.WhileOp) else scf.YieldOp
        target.add_op(ending(*kept, *self._join_ions(op, list(events))))
        self._block, self._events, self._detections = outer
        return Region(target)

    def _loop(self, op: scf.ForOp) -> None:
        ions = self._ions.touched_by(op)
        carried = [*map(self._copy, _not_quantum(op.iter_args)), *self._join_ions(op, ions)]
        body = Block(arg_types=[op.lb.type, *(value.type for value in carried)])
        self._copies.update(zip(_not_quantum(op.body.block.args), body.args, strict=False))
        region = self._region(op, op.body.block, body, dict.fromkeys(ions, body.args[-1]))
        self._finish(op, scf.ForOp(self._copy(op.lb), self._copy(op.ub), self._copy(op.step), carried, region), ions)

    def _tries(self, op: scf.WhileOp) -> None:
        ions, source = self._ions.touched_by(op), op.before_region.block
        carried = [*map(self._copy, _not_quantum(op.arguments)), *self._join_ions(op, ions)]
        turn = Block(arg_types=[value.type for value in carried])
        self._copies.update(zip(_not_quantum(source.args), turn.args, strict=False))
        self._region(op, source, turn, dict.fromkeys(ions, turn.args[-1])).detach_block(turn)
        self._finish(op, bounded_while(carried, turn, op.attributes[MAX_TURNS]), ions)

    def _branch(self, op: scf.IfOp) -> None:
        ions = self._ions.touched_by(op)
        events = {each: self._events[each] for each in ions}
        then, otherwise = (self._region(op, region.first_block, Block(), events) for region in op.regions)
        types = [value.type for value in _not_quantum(op.results)] + [rtio.EVENT] * bool(ions)
        self._finish(op, scf.IfOp(self._copy(op.cond), types, then, otherwise), ions)

    def _finish(self, old: Operation, new: Operation, ions: Sequence[int]) -> None:
        new.location = old.location
        self._block.add_op(new)
        self._copies.update(zip(_not_quantum(old.results), new.results, strict=False))
        for each in ions:
            self._events[each] = new.results[-1]
            self._detections.pop(each, None)


def _written_by(op: Operation) -> Sequence[SSAValue]:
    if op.name in ("memref.store", "memref.copy"):
        return op.operands[1:2]
    return op.operands[-1:] if op.dialect_name() == "linalg" and not op.results else ()


def _is_left_out(op: Operation) -> bool:
    if op.name in _BOOKKEEPING or op.dialect_name() in _REMOVED_DIALECTS or isinstance(op, RUNTIME_OPS):
        return True
    return bool(_READ_OUT.fullmatch(op.name)) or (op.name == "quantum.gphase" and not op.results)


def _not_quantum(values: Iterable[SSAValue]) -> list[SSAValue]:
    return [value for value in values if not is_quantum(value)]


def _erase_unused(block: Block) -> None:
    for op in list(block.walk(reverse=True)):
        if _READS.fullmatch(op.name) and all(result.first_use is None for result in op.results):
            assert op.parent is not None
            op.parent.erase_op(op)
