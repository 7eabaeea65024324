"""Runs a module from its entry function, working out all that is classical, and hands the rest to the `Device`.

A loop stays one when all its turns are alike. A branch stays one when a measurement or the sweep decides it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects import func, scf
from xdsl.dialects.builtin import UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.traits import IsTerminator

from qhil.compile.circuits.catalyst import arrays
from qhil.compile.circuits.catalyst.arithmetic import function_of
from qhil.compile.circuits.catalyst.buffers import Buffers, is_buffer
from qhil.compile.circuits.catalyst.device import STATISTICS, Device, undone
from qhil.compile.circuits.catalyst.functions import (
    Symbols,
    check_one_shot,
    is_one_shot_loop,
    returned_bits,
)
from qhil.compile.circuits.catalyst.program import Branch, Light, Loop, Program, Protocol, Readout, leaves_of
from qhil.compile.circuits.catalyst.values import (
    MOST_ELEMENTS,
    Unknown,
    applied,
    elementwise,
    filled,
    fixed,
    known,
    selected,
    unknown_in,
)
from qhil.compile.circuits.classical import Number, calculate, exact
from qhil.compile.circuits.dialects import ion
from qhil.compile.circuits.ir import is_qnode, location_of, refusal
from qhil.compile.circuits.qubit_map import is_quantum
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError

_MALFORMED = (ValueError, IndexError, TypeError, AttributeError, KeyError, StopIteration)
"""Nothing verifies the host's ops before they are run."""
_REMEDY = "Work the value out before the circuit, or give it as an argument."


class _OneShotDoneError(Exception):
    """The rest of the function only gathers the shots, which is the run's own job."""


def interpret(entry: func.FuncOp, arguments: Sequence[Any]) -> Program:
    interpreter = _Interpreter()
    interpreter.device.program.species += (
        [op for op in entry.parent.ops if isinstance(op, ion.IonOp)] if entry.parent else []
    )
    interpreter.call(entry, arguments)
    return interpreter.device.program


def _unknown_results(op: Operation, unknown: Unknown, types: Sequence[Any] | None = None) -> list[Any]:
    shapes = map(arrays.shape_of, op.result_types if types is None else types)
    return [unknown if shape is None else filled(shape, unknown) for shape in shapes]


def _from_results(op: Operation) -> Unknown:
    cause = "a gate or a condition depends on this result, which is known only after the run"
    return Unknown(op, cause, "Run the two circuits as two experiments.")


class _Interpreter:
    def __init__(self) -> None:
        self.device = Device()
        self._symbols = Symbols()
        self._buffers = Buffers(self._block)
        self._values: dict[SSAValue, Any] = {}
        self._functions: dict[Operation, Callable[..., Any] | None] = {}
        self._lights: list[Light] | None = None
        self._budget = MAX_CIRCUIT_STATEMENTS

    def call(self, function: func.FuncOp, arguments: Sequence[Any]) -> Sequence[Any]:
        if len(function.body.blocks) != 1:
            cause = f"the function '{function.sym_name.data}' is not a single block"
            raise refusal(function, cause, "Give it a body, and write loops and branches with `scf`.")
        outer, self._values, executions = self._values, {}, self.device.program.executions
        before = len(executions)
        try:
            results = self._block(function.body.block, arguments)
        except _OneShotDoneError:
            check_one_shot(function, arguments, executions[-1] if executions else None)
            results = _unknown_results(function, _from_results(function), function.function_type.outputs.data)
        self._values = outer
        if is_qnode(function):
            self.device.release(function)
            for execution in executions[before:][-1:]:
                execution.returned = returned_bits(function, results)
        return results

    def _block(self, block: Block | None, arguments: Sequence[Any] = ()) -> Sequence[Any]:
        """Return what the block yields."""
        values = self._values
        values.update(zip(block.args if block else (), arguments, strict=True))
        for op in block.ops if block else ():
            try:
                operands = [values[operand] for operand in op.operands]
            except KeyError:
                cause = f"'{op.name}' uses a value before it is defined"
                raise refusal(op, cause, "Put the operations in order.") from None
            if op.next_op is None and op.has_trait(IsTerminator):
                return operands
            self._spend(op, 1)
            try:
                values.update(zip(op.results, self._op(op, operands), strict=True))
            except _MALFORMED as error:
                raise refusal(op, f"this '{op.name}' cannot be read: {error}", "Mend the operation.") from None
        return ()

    def _spend(self, op: Operation, operations: int, is_forecast: bool = False) -> None:
        if operations > self._budget:
            cause = f"written out, the loops are past the limit of {MAX_CIRCUIT_STATEMENTS:,} operations"
            raise refusal(op, cause, "Use fewer turns, or make them all alike.")
        self._budget -= 0 if is_forecast else operations

    def _op(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        dialect = op.dialect_name()
        if dialect in ("quantum", "ion"):
            return self._quantum(op, operands)
        if dialect == "scf":
            return self._control(op, operands)
        if isinstance(op, UnrealizedConversionCastOp) and any(map(is_quantum, op.results)):
            return operands
        if isinstance(op, func.CallOp) or op.name == "catalyst.launch_kernel":
            return self.call(self._symbols.callee(op), operands)
        if dialect in ("gradient", "mitigation"):
            remedy = "Export the circuit alone, and sweep its arguments."
            raise refusal(op, f"'{op.name}' is not supported", remedy)
        if dialect == "rtio" or any(is_quantum(each) for inner in op.walk() for each in inner.operands):
            raise refusal(op, f"'{op.name}' is not supported in a circuit", "docs/reference/catalyst.md lists what is.")
        try:
            return self._classical(op, operands)
        except InputError as error:
            unknown = Unknown(error.location or op, error.cause, error.remedy)
        except _MALFORMED as error:
            unknown = Unknown(op, f"a gate needs what this '{op.name}' gives, but {error}", _REMEDY)
        return self._spoil(op, operands, unknown)

    def _spoil(self, op: Operation, operands: Sequence[Any], unknown: Unknown) -> list[Any]:
        """Whatever the op may have written is unknown too."""
        only_reads = op.name in arrays.ARRAY_OPS or op.dialect_name() == "builtin" or op.name == "memref.dim"
        written = [value for value, operand in zip(operands, op.operands, strict=True) if is_buffer(operand)]
        for buffer in [] if only_reads else written[-len(getattr(op, "outputs", written)) :]:
            self._buffers.write(op, buffer, unknown)
        return _unknown_results(op, unknown)

    def _classical(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        shape = arrays.shape_of(op.results[0].type) if op.results else None
        if shape and math.prod(shape) > MOST_ELEMENTS:
            raise ValueError(f"it has more than {MOST_ELEMENTS:,} elements")
        if op not in self._functions:
            self._functions[op] = function_of(op)
        if (function := self._functions[op]) is not None:
            return [elementwise(function, *operands)]
        if op.name == "memref.get_global":
            return [self._symbols.contents(op)]
        if op.name not in arrays.ARRAY_OPS:
            return self._buffers.take(op, operands)
        if "stablehlo" in op.name and (unknown := next(filter(None, map(unknown_in, operands)), None)):
            return _unknown_results(op, unknown)
        result = arrays.ARRAY_OPS[op.name](op, shape, *operands)
        if op.name.startswith("memref.alloc"):
            self._buffers.allocate(result)
        return [result if shape is None else np.asarray(result, object)]

    def _quantum(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        device = self.device
        if op.name in STATISTICS:
            device.read_out(op, operands[0])
            return self._spoil(
                op,
                operands,
                _from_results(op),
            )
        if op.name == "quantum.adjoint":
            with device.nested() as body:
                results = self._block(op.regions[0].block, operands)
            if list(results) != operands:
                raise _path_dependent(op)
            for statement in undone(body):
                device.add(op, statement)
            return results
        if isinstance(op, ion.ParallelProtocolOp):
            return self._protocol(op, operands)
        if isinstance(op, ion.BeamOp | ion.DelayOp | ion.ResetOp) and self._lights is not None:
            duration = None if isinstance(op, ion.ResetOp) else known(operands[0])
            if not isinstance(duration, Value | None):
                fixed(duration, op, "the duration")
            self._lights.append(Light(op, operands[-1], duration))
            return [None] * len(op.results)
        return device.take(op, operands)

    def _protocol(self, op: ion.ParallelProtocolOp, qubits: list[int]) -> Sequence[Any]:
        if len(set(qubits)) < len(qubits):
            raise refusal(op, f"'{op.name}' is given one qubit twice", "Give it different qubits.")
        self._lights = lights = list[Light]()
        results, self._lights = self._block(op.body.block, qubits), None
        for light in lights:
            if light.qubit not in qubits:
                raise refusal(light.op, f"ion {light.qubit} is not one of this protocol's", "Pass it to the protocol.")
        if qubits:
            self.device.add(op, Protocol(location_of(op), tuple(qubits), lights))
        return results

    def _control(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, scf.ForOp):
            return self._for(op, operands)
        if isinstance(op, scf.IfOp):
            return self._branch(op, operands[0], *(partial(self._block, arm.first_block) for arm in op.regions))
        if isinstance(op, scf.IndexSwitchOp):
            arm: Callable[[], Sequence[Any]] = partial(self._block, op.default_region.block)
            for case, region in zip(op.cases.get_values(), op.case_regions, strict=True):
                is_case = applied(op, operator.eq, bool, operands[0], case)
                arm = partial(self._branch, op, is_case, partial(self._block, region.block), arm)
            return arm()
        if not isinstance(op, scf.WhileOp):
            raise refusal(op, f"'{op.name}' is not supported", "Use `scf.for`, `scf.while` and `scf.if`.")
        while True:
            goes_on, *results = self._block(op.before_region.block, operands)
            self._spend(op, 1)
            if not fixed(goes_on, op, "the condition"):
                return results
            operands = list(self._block(op.after_region.block, results))

    def _branch(
        self, op: Operation, condition: Any, then: Callable[[], Sequence[Any]], otherwise: Callable[[], Sequence[Any]]
    ) -> Sequence[Any]:
        if isinstance(condition, bool | int):
            return then() if condition else otherwise()
        if self._lights is not None and any(isinstance(inner, ion.BeamOp) for inner in op.walk()):
            raise refusal(op, "a pulse inside a protocol has a condition", "Put the condition around the protocol.")
        arms, yielded = [], []
        for holds, arm in ((condition, then), (applied(op, operator.not_, bool, condition), otherwise)):
            with self.device.nested() as statements, self._buffers.only_where(op, holds):
                yielded.append(arm())
            arms.append(statements)
        if any(arms):
            self.device.add(op, Branch(location_of(op), known(condition), *arms))
        results = []
        for result, first, second in zip(op.results, *yielded, strict=True):
            if is_quantum(result) and first != second:
                raise _path_dependent(op)
            is_same = is_quantum(result) or first is second
            results.append(first if is_same else elementwise(partial(selected, op, condition), first, second))
        return results

    def _for(self, op: scf.ForOp, operands: list[Any]) -> Sequence[Any]:
        body, carried = op.body.block, operands[3:]
        if is_one_shot_loop(op, self._symbols):
            self._block(body, [0, *carried])
            raise _OneShotDoneError
        first, end, step = (each if isinstance(each, Value) else fixed(each, op, "a bound") for each in operands[:3])
        if exact(step).minimum < 1:
            raise refusal(op, "the step of this loop is not positive", "Count upwards.")
        span = calculate(operator.sub, end, first)
        times = calculate(lambda distance, stride: max(0, math.ceil(distance / stride)), span, step)
        done = 0
        if times != 0 and body.args[0].first_use is None and any(map(is_quantum, op.results)):
            carried, done = self._first_turn(op, times, carried)
            if not done:
                return carried
        if isinstance(times, Value):
            cause = "this loop's turns differ or measure, so their number cannot follow the sweep"
            raise refusal(op, cause, "Give it fixed bounds.")
        self._spend(op, max(int(times) - done, 0) * sum(1 for _ in op.walk()), is_forecast=True)
        for turn in range(done, int(times)):
            counter = applied(op, operator.add, int, first, applied(op, operator.mul, int, step, turn))
            carried = list(self._block(body, [counter, *carried]))
        return carried

    def _first_turn(self, op: scf.ForOp, times: Number, carried: list[Any]) -> tuple[list[Any], int]:
        """Return what the turn yields, with 0 if it stands for all the turns and 1 if the others are still to come."""
        with self.device.nested() as statements, self._buffers.watching() as changed:
            yielded = list(self._block(op.body.block, [0, *carried]))
        pairs = zip(op.results, carried, yielded, strict=True)
        is_alike = not changed and all(old == new if is_quantum(each) else old is new for each, old, new in pairs)
        if is_alike and not any(map(_measures, leaves_of(statements))):
            if statements:
                self.device.add(op, Loop(location_of(op), times, statements))
            return yielded, 0
        for statement in statements:
            self.device.add(op, statement)
        return yielded, 1


def _measures(statement: Any) -> bool:
    if isinstance(statement, Protocol):
        return any(isinstance(light.op, ion.MeasurePulseOp) for light in statement.lights)
    return isinstance(statement, source.Measure | Readout)


def _path_dependent(op: Operation) -> InputError:
    cause = f"which qubit is which after this '{op.name}' depends on the path taken"
    return refusal(op, cause, "Put each qubit back where it was taken from.")
