"""The functions of Catalyst's module: the one that is entered, those that are called, and what a qnode returns."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue

from qhil.compile.circuits.catalyst.arithmetic import number_type
from qhil.compile.circuits.catalyst.arrays import constant, shape_of
from qhil.compile.circuits.catalyst.device import POSTSELECTION
from qhil.compile.circuits.catalyst.program import Execution
from qhil.compile.circuits.catalyst.values import MOST_ELEMENTS, Decision, Unknown, applied, filled, known, outcomes_of
from qhil.compile.circuits.classical import Number
from qhil.compile.circuits.dialects.host import HostOp
from qhil.compile.circuits.ir import is_qnode, qnode_of, refusal
from qhil.compile.circuits.qubit_map import is_quantum
from qhil.support.errors import InputError

_KINDS = {float: "f64", int: "int", bool: "bool"}


def entry_of(module: ModuleOp) -> func.FuncOp:
    """Return the function that `qjit` calls, or else the one qnode."""
    functions = (op for op in module.ops if isinstance(op, func.FuncOp))
    if (entry := next((op for op in functions if "llvm.emit_c_interface" in op.attributes), None)) is None:
        entry = qnode_of(module)
    if entry.sym_name.data == "__kernel__" or any(op.name == "rtio.pulse" for op in module.walk()):
        cause = "this is the output of `convert-ion-to-rtio`, which is for Catalyst's channels and not the bench's"
        raise refusal(entry, cause, "Name the circuit, or its `ion` form.")
    return entry


def argument(read_input: Callable[[str, str], Number], value: SSAValue, place: int) -> Any:
    """Return an argument of the entry function. Each element of an array is an input, named as `weights_0_2` is."""
    function, kind, shape = value.owner.parent_op(), number_type(value.type), shape_of(value.type)
    assert function is not None
    if is_quantum(value):
        raise refusal(function, "the `qnode` function takes qubits as arguments", "Allocate them inside it.")
    if kind is complex or np.prod(shape or ()) > MOST_ELEMENTS or "?" in str(value.type):
        cause = f"an argument of type `{value.type}` is not supported"
        raise refusal(function, cause, "Pass real numbers in arrays of fixed size, or make it a constant.")

    def read(index: Sequence[int]) -> Any:
        name = "_".join([value.name_hint or f"arg{place}", *map(str, index)])
        try:
            return read_input(name, _KINDS[kind])
        except InputError as error:
            return Unknown(function, error.cause, error.remedy)

    if shape is None:
        return read(())
    array = filled(shape, None)
    for index in np.ndindex(shape):
        array[index] = read(index)
    return array


class Symbols:
    def __init__(self) -> None:
        self._tables: dict[Operation, dict[str, Operation]] = {}
        self._contents: dict[Operation, Any] = {}

    def _table(self, module: Operation) -> dict[str, Operation]:
        if module not in self._tables:
            names = ((op.get_attr_or_prop("sym_name"), op) for op in module.regions[0].ops)
            self._tables[module] = {name.data: op for name, op in names if isinstance(name, StringAttr)}
        return self._tables[module]

    def _named_by(self, op: Operation) -> Operation:
        text = op.text if isinstance(op, HostOp) else " ".join(map(str, op.properties.values()))
        found = op
        while not isinstance(found, ModuleOp):
            parent = found.parent_op()
            assert parent is not None
            found = parent
        for quoted, bare in re.findall(r'@(?:"([^"]*)"|([\w$.]+))', text):
            if (inner := self._table(found).get(quoted or bare)) is None:
                raise refusal(op, f"the module has no '{quoted or bare}'", "Give the whole module.")
            found = inner
        return found

    def callee(self, op: Operation) -> func.FuncOp:
        if not isinstance(found := self._named_by(op), func.FuncOp):
            raise refusal(op, f"'{op.name}' names no function", "Mend the operation.")
        return found

    def contents(self, op: Operation) -> Any:
        if (found := self._named_by(op)) not in self._contents:
            self._contents[found] = constant(found.properties.get("initial_value"), op.results[0].type)
        return self._contents[found]


def is_one_shot_loop(loop: scf.ForOp, symbols: Symbols) -> bool:
    """For mid-circuit measurements, Catalyst takes the shots in a loop of its own around the qnode."""
    function = loop.parent_op()
    calls = [op for op in loop.body.ops if op.name in ("func.call", "catalyst.launch_kernel")]
    if not calls or not isinstance(function, func.FuncOp):
        return False
    qnodes = [callee.sym_name.data for callee in map(symbols.callee, calls) if is_qnode(callee)]
    return any("one_shot_wrapper" in function.sym_name.data or "one_shot_kernel" in name for name in qnodes)


def check_one_shot(wrapper: func.FuncOp, arguments: Sequence[Any], execution: Execution | None) -> None:
    """Refuse what only the rest of the function, which is not run, would have done."""
    for mask in (each for each in arguments if isinstance(each, np.ndarray) and each.ndim == 2 and len(each) == 1):
        if any(each is True for each in mask.flat):
            raise refusal(wrapper, *POSTSELECTION)
    types = wrapper.function_type.outputs
    wanted = Counter(len(shape_of(each) or ()) for each in types if number_type(each) is float)
    made = Counter(each.kind for each in execution.statistics) if execution else Counter[str]()
    for kind, rank in (("expval", 0), ("probs", 1)):
        if 0 < made[kind] < wanted[rank]:
            cause = (
                f"`{kind}` is returned both of qubits and of measured bits, so the results' numbers would be unclear"
            )
            raise refusal(wrapper, cause, "Return it of the qubits alone. The bits come back as `mid.0` and so on.")


def returned_bits(qnode: func.FuncOp, results: Sequence[Any]) -> list[Any]:
    bits: list[Any] = []
    for kind, result in zip(qnode.function_type.outputs, results, strict=True):
        if number_type(kind) is bool:
            bits += map(known, np.asarray(result, object).flat)
            continue
        is_short = isinstance(result, np.ndarray) and result.size <= MOST_ELEMENTS
        for each in (each for each in (result.flat if is_short else [result]) if isinstance(each, Decision)):
            if number_type(kind) is float or any(outcome not in (0, 1) for outcome in outcomes_of(each)):
                cause = "the circuit returns a number that it works out from measured bits"
                raise refusal(qnode, cause, "Return the bits and use `derive`, or give the module as `qjit` writes it.")
            bits.append(applied(qnode, bool, bool, each))
    return bits
