"""Turns the read-out that ends a Catalyst function into measurements, whose bits the function returns."""

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerAttr, i1, i64
from xdsl.ir import Operation, SSAValue

from qhil.compile.circuits.dialects import quantum
from qhil.compile.circuits.dialects.quantum_runtime import RUNTIME_OPS, BasisOp
from qhil.compile.circuits.ir import refusal
from qhil.compile.circuits.qubit_map import QubitMap, is_quantum

HOST_DIALECTS = ("memref", "linalg", "tensor")
"""Catalyst keeps its results, and reshapes them, with these."""


def measure_read_out(function: func.FuncOp) -> None:
    """The device's ops are erased too, with the buffers that nothing needs any more."""
    block = function.body.block
    bases = [op for op in function.walk() if isinstance(op, BasisOp)]
    if bases[1:] or any(op.parent is not block for op in bases):
        raise refusal(bases[-1], "only one `quantum.compbasis`, outside any loop or branch, is supported", "Keep one.")
    if bases and (end := block.last_op) is not None:
        end.operands = [_measured(qubit, bases[0], end) for qubit in _qubits(bases[0], function, end)]
    for op in reversed(list(block.ops)):
        needless = isinstance(op, RUNTIME_OPS) or op.dialect_name() in HOST_DIALECTS
        if needless and all(result.first_use is None for result in op.results):
            block.erase_op(op)


def _qubits(basis: BasisOp, function: func.FuncOp, end: Operation) -> list[SSAValue]:
    if not all(map(is_quantum, basis.operands)):
        raise refusal(basis, "`quantum.compbasis` takes qubits or a register", "Mend the operation.")
    qubits: list[SSAValue] = []
    for operand in basis.operands:
        if operand.type != quantum.REGISTER:
            qubits.append(operand)
            continue
        for place in range(len(QubitMap(function).register(operand))):
            index = {"idx_attr": IntegerAttr(place, i64)}
            op = quantum.ExtractOp.create(operands=[operand], properties=index, result_types=[quantum.QUBIT])
            function.body.block.insert_op_before(op, end)
            qubits.append(op.qubit)
    return qubits


def _measured(qubit: SSAValue, basis: BasisOp, end: Operation) -> SSAValue:
    op = quantum.MeasureOp.create(operands=[qubit], result_types=[i1, quantum.QUBIT], location=basis.location)
    assert end.parent is not None
    end.parent.insert_op_before(op, end)
    return op.bit
