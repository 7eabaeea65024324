"""Which of the bench's qubits each quantum value stands for, found in one forward walk."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.dialects import func, scf
from xdsl.dialects.builtin import IntegerAttr, UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue

from qhil.compile.circuits.dialects import ion, quantum, table
from qhil.compile.circuits.ir import constant_of, is_bounded_while, refusal
from qhil.model.limits import MAX_QUBITS

_QUANTUM_TYPES = (quantum.QubitType, quantum.RegisterType, ion.IonQubitType)
_ACTIONS = (quantum.CustomOp, quantum.MeasureOp, ion.ParallelProtocolOp, table.TableOp)
_GIVING_BACK = (quantum.CustomOp, quantum.MeasureOp, ion.ReadoutBitOp, table.TableOp, UnrealizedConversionCastOp)


def is_quantum(value: SSAValue) -> bool:
    return isinstance(value.type, _QUANTUM_TYPES)


class QubitMap:
    """Qubits are numbered in the order of their allocation. A register maps to one number for each of its places."""

    def __init__(self, function: func.FuncOp) -> None:
        self.size = 0
        self._qubits: dict[SSAValue, tuple[int, ...]] = {}
        if any(map(is_quantum, function.args)):
            raise refusal(function, "the `qnode` function takes qubits as arguments", "Allocate them inside it.")
        self._walk(function.body.block)

    def __getitem__(self, qubit: SSAValue) -> int:
        return self._qubits[qubit][0]

    def register(self, register: SSAValue) -> tuple[int, ...]:
        return self._qubits[register]

    def touched_by(self, op: Operation) -> list[int]:
        """Return the qubits that anything inside a loop or a branch acts on."""
        actions = (inner for inner in op.walk() if isinstance(inner, _ACTIONS))
        return sorted({self[operand] for inner in actions for operand in inner.operands if operand in self._qubits})

    def _walk(self, block: Block) -> None:
        for op in block.ops:
            if isinstance(op, ion.ParallelProtocolOp):
                self._check_distinct(op, op.operands)
                self._pass_on(op.operands, op.body.block.args)
                self._pass_on(_yielded(op.body.block), op.results)
            elif isinstance(op, _GIVING_BACK):
                self._through(op)
            elif isinstance(op, table.KindOp):
                qubits, ions = list(filter(is_quantum, op.body.block.args)), op.ions.get_values()
                if not len(qubits) == len(set(ions)) == len(ions):
                    raise refusal(op, "a kind must take one qubit for each of its ions", "Mend the operation.")
                self._qubits.update((qubit, (number,)) for qubit, number in zip(qubits, ions, strict=True))
            elif isinstance(op, quantum.AllocOp):
                self._allocate(op)
            elif isinstance(op, quantum.ExtractOp):
                self._qubits[op.qubit] = (self._qubits[op.register][self._index(op)],)
            elif isinstance(op, quantum.InsertOp):
                places = list(self._qubits[op.register])
                places[self._index(op)] = self[op.qubit]
                self._qubits[op.updated] = tuple(places)
            elif isinstance(op, scf.ForOp):
                self._pass_on(op.iter_args, op.body.block.args[1:])
                self._walk(op.body.block)
                self._merge(op, op.iter_args, _yielded(op.body.block))
            elif is_bounded_while(op):
                self._pass_on(op.arguments, op.before_region.block.args)
                self._walk(op.before_region.block)
                self._merge(op, op.arguments, _yielded(op.before_region.block)[1:])
            elif isinstance(op, scf.IfOp):
                arms = [arm for region in op.regions for arm in region.blocks]
                for arm in arms:
                    self._walk(arm)
                self._merge(op, _yielded(arms[0]), _yielded(arms[-1]))
            elif any(map(is_quantum, op.results)):
                raise refusal(
                    op, f"'{op.name}' on qubits is not supported", "Use `scf.for` and `scf.if`, with no calls."
                )

    def _through(self, op: Operation) -> None:
        if "postselect" in op.properties or "postselect" in op.attributes:
            raise refusal(op, "`postselect` is not supported", "Remove it, and pick the shots by their bits.")
        taken, given = list(filter(is_quantum, op.operands)), list(filter(is_quantum, op.results))
        if [isinstance(each.type, quantum.RegisterType) for each in (*taken, *given)] != [False] * 2 * len(taken):
            raise refusal(op, f"'{op.name}' must give back one qubit for each that it takes", "Mend the operation.")
        self._check_distinct(op, taken)
        self._pass_on(taken, given)

    def _check_distinct(self, op: Operation, qubits: Sequence[SSAValue]) -> None:
        if len(qubits) > 1 and len({self[qubit] for qubit in qubits}) < len(qubits):
            raise refusal(op, f"'{op.name}' is given one qubit twice", "Give it different qubits.")

    def _pass_on(self, sources: Sequence[SSAValue], targets: Sequence[SSAValue]) -> None:
        for source, target in zip(sources, targets, strict=True):
            if source in self._qubits:
                self._qubits[target] = self._qubits[source]

    def _merge(self, op: Operation, first: Sequence[SSAValue], second: Sequence[SSAValue]) -> None:
        if [self._qubits.get(value) for value in first] != [self._qubits.get(value) for value in second]:
            cause = f"which qubit is which after this '{op.name}' depends on the path taken"
            raise refusal(op, cause, "Put each qubit back where it was taken from.")
        self._pass_on(first, op.results)

    def _allocate(self, op: quantum.AllocOp) -> None:
        size = _static(op, op.nqubits, op.nqubits_attr)
        if not isinstance(op.parent_op(), func.FuncOp):
            raise refusal(op, "qubits are allocated inside a loop or a branch", "Allocate them before it.")
        if not 0 <= size <= MAX_QUBITS - self.size:
            raise refusal(op, f"a register of {size:,} qubits cannot be made", f"Use 0 to {MAX_QUBITS} in all.")
        self._qubits[op.register] = tuple(range(self.size, self.size + size))
        self.size += size

    def _index(self, op: quantum.ExtractOp | quantum.InsertOp) -> int:
        index, size = _static(op, op.idx, op.idx_attr), len(self._qubits[op.register])
        if not 0 <= index < size:
            raise refusal(op, f"index {index} is outside a register of {size}", "Allocate more, or mend the index.")
        return index


def _yielded(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if block.last_op else ()


def _static(op: Operation, operand: SSAValue | None, literal: IntegerAttr | None) -> int:
    number = constant_of(operand) if operand is not None else None if literal is None else literal.value.data
    if number is None:
        raise refusal(op, f"the number in this '{op.name}' is not a constant", "Unroll the loop that varies it.")
    return int(number)
