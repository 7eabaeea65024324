"""Compiles the expressions of one method."""

import ast
from collections.abc import Callable, Mapping, Sequence

from qhil.devices.artiq.simulator.interpreter import code as op
from qhil.devices.artiq.simulator.interpreter.code import ITEM_OF, LIST_OF, Builder, Type, Value
from qhil.devices.artiq.simulator.interpreter.constants import Folder, describe, widest
from qhil.devices.artiq.simulator.interpreter.scope import Instance
from qhil.support.errors import suggest

ARITHMETIC: Mapping[type[ast.operator], int] = {
    ast.Add: op.ADD,
    ast.Sub: op.SUBTRACT,
    ast.Mult: op.MULTIPLY,
    ast.FloorDiv: op.DIVIDE,
    ast.Mod: op.MODULO,
    ast.LShift: op.SHIFT_LEFT,
    ast.RShift: op.SHIFT_RIGHT,
    ast.BitAnd: op.AND,
    ast.BitOr: op.OR,
    ast.BitXor: op.XOR,
}
_COMPARISONS: Mapping[type[ast.cmpop], int] = {
    ast.Lt: op.LESS,
    ast.Gt: op.LESS,
    ast.LtE: op.AT_MOST,
    ast.GtE: op.AT_MOST,
    ast.Eq: op.EQUAL,
    ast.NotEq: op.UNEQUAL,
}
_FIRMWARE = {
    "rtio_output": (op.OUTPUT, Type.NONE),
    "rtio_input_data": (op.READ_DATA, Type.INT32),
    "rtio_input_timestamp": (op.READ_TIME, Type.INT64),
    "rtio_get_counter": (op.READ_COUNTER, Type.INT64),
    "rtio_init": (op.RESET, Type.NONE),
    "wait_until": (op.WAIT, Type.NONE),
    "text_number": (op.MOVE, Type.INT32),
    "spend": (op.SPEND, Type.NONE),
    "mark_start": (op.START, Type.NONE),
    "dma_record_start": (op.DMA_RECORD, Type.NONE),
    "dma_record_stop": (op.DMA_STOP, Type.NONE),
    "dma_duration": (op.DMA_DURATION, Type.INT64),
    "dma_playback": (op.DMA_PLAY, Type.NONE),
}
"""Only the drivers may call these."""
NOTHING = Value(0, Type.NONE)

Invoke = Callable[[Instance, str, Sequence[Value], Mapping[str, Value]], Value]


class Expressions:
    def __init__(self, code: Builder, owner: Instance, variables: dict[str, Value], invoke: Invoke) -> None:
        self._code, self._owner, self._variables, self._invoke = code, owner, variables, invoke

    def value(self, node: ast.expr) -> Value:
        code = self._code
        match node:
            case ast.Constant(value=int(number)):
                return code.constant(int(number))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(number))):
                return code.constant(-number)
            case ast.Constant(value=str(text)):
                return code.text(text)
            case ast.Name(id=name):
                return self._name(name)
            case ast.Attribute():
                # A call later in the same expression may assign to it.
                attribute = self.attribute(node)
                return attribute if self._owner.is_driver else code.compute(op.MOVE, attribute.type, attribute)
            case ast.Subscript(value=whole, slice=index):
                items = self.items(whole)
                return code.compute(op.LOAD, ITEM_OF[items.type], items, self.integer(index))
            case ast.BinOp(left=ast.List(elts=[item]), op=ast.Mult(), right=times):
                return self._buffer(self.integer(item), times)
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in ARITHMETIC:
                return self.arithmetic(ARITHMETIC[type(operator)], self.integer(left), self.integer(right))
            case ast.UnaryOp(op=operator, operand=operand):
                return self._unary(operator, self.integer(operand))
            case ast.Compare(ops=operators) if all(type(operator) in _COMPARISONS for operator in operators):
                return self._compare(node)
            case ast.BoolOp():
                return self._short_circuit(node)
            case ast.IfExp():
                return self._choose(node)
            case ast.List(elts=[_, *_] as elements):
                return self._list([self.integer(element) for element in elements])
            case ast.Call(func=ast.Attribute(value=owner, attr=name)):
                return self._call_method(self.instance(owner), name, node)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self._call_function(name, arguments, node)
        raise code.refuse(f"{describe(node)} is not supported in a kernel")

    def integer(self, node: ast.expr) -> Value:
        value = self.value(node)
        if value.type not in LIST_OF:
            raise self._code.refuse(f"{describe(node)} is of type {value.type.value}, where an integer belongs")
        return value

    def items(self, node: ast.expr) -> Value:
        value = self.value(node)
        if value.type not in ITEM_OF:
            raise self._code.refuse(f"{describe(node)} is of type {value.type.value}, where a list belongs")
        return value

    def arithmetic(self, operation: int, left: Value, right: Value) -> Value:
        return self._code.compute(operation, widest(left.type, right.type), left, right)

    def attribute(self, node: ast.Attribute) -> Value:
        if not isinstance(member := self._member(node), Value):
            raise self._code.refuse(f"{describe(node)} is a device, which can only be called")
        return member

    def instance(self, node: ast.expr) -> Instance:
        if isinstance(node, ast.Name) and node.id == "self":
            return self._owner
        if isinstance(node, ast.Attribute) and isinstance(member := self._member(node), Instance):
            return member
        raise self._code.refuse(f"{describe(node)} is not a device")

    def _member(self, node: ast.Attribute) -> Value | Instance:
        owner = self.instance(node.value)
        visible = [name for name in owner.attributes if self._may_use(owner, name)]
        if node.attr not in visible:
            raise self._code.refuse(f"{owner.title} has no attribute '{node.attr}'", suggest(node.attr, visible))
        return owner.attributes[node.attr]

    def _may_use(self, owner: Instance, name: str) -> bool:
        """The drivers' private names are not ARTIQ's, but for one."""
        return self._owner.is_driver or not owner.is_driver or name[0] != "_" or name == "_set_sensitivity"

    def _name(self, name: str) -> Value:
        module = self._owner.module
        if name in self._variables:
            return self._variables[name]
        if name in module.constants:
            return module.place(module.constants[name])
        raise self._code.refuse(f"'{name}' is not defined", suggest(name, [*self._variables, *module.constants]))

    def _buffer(self, item: Value, times: ast.expr) -> Value:
        constants = self._owner.module.constants
        unshadowed = {name: constant for name, constant in constants.items() if name not in self._variables}
        items = self._code.table([0] * Folder(self._code, unshadowed).length(times), item.type)
        self._code.emit(op.FILL, item.address, items.address)
        return items

    def _list(self, values: Sequence[Value]) -> Value:
        items = self._code.table([0] * len(values), widest(*(value.type for value in values)))
        for index, value in enumerate(values):
            self._code.emit(op.STORE, value.address, items.address, self._code.constant(index).address)
        return items

    def _unary(self, operator: ast.unaryop, operand: Value) -> Value:
        zero = self._code.constant(0)
        match operator:
            case ast.USub():
                return self.arithmetic(op.SUBTRACT, zero, operand)
            case ast.Invert():
                return self.arithmetic(op.XOR, operand, self._code.constant(-1))
            case ast.Not():
                return self._code.compute(op.EQUAL, Type.INT32, operand, zero)
        return operand

    def _compare(self, node: ast.Compare) -> Value:
        code, left = self._code, self.integer(node.left)
        result, exits = code.variable(Type.INT32), []
        for operator, comparator in zip(node.ops, node.comparators, strict=True):
            right = self.integer(comparator)
            first, second = (right, left) if isinstance(operator, ast.Gt | ast.GtE) else (left, right)
            code.emit(_COMPARISONS[type(operator)], result.address, first.address, second.address)
            if comparator is not node.comparators[-1]:
                exits.append(code.emit(op.JUMP_UNLESS, b=result.address))
            left = right
        code.land(*exits)
        return result

    def _short_circuit(self, node: ast.BoolOp) -> Value:
        code, exits, types = self._code, [], []
        result = code.variable(Type.INT64)
        for operand in node.values:
            value = self.integer(operand)
            types.append(value.type)
            code.emit(op.MOVE, result.address, value.address)
            exits.append(code.emit(op.JUMP_IF if isinstance(node.op, ast.Or) else op.JUMP_UNLESS, b=result.address))
        code.land(*exits)
        return Value(result.address, widest(*types))

    def _choose(self, node: ast.IfExp) -> Value:
        code = self._code
        result = code.variable(Type.INT64)
        otherwise = code.emit(op.JUMP_UNLESS, b=self.integer(node.test).address)
        first = self.integer(node.body)
        code.emit(op.MOVE, result.address, first.address)
        done = code.emit(op.JUMP)
        code.land(otherwise)
        second = self.integer(node.orelse)
        code.emit(op.MOVE, result.address, second.address)
        code.land(done)
        return Value(result.address, widest(first.type, second.type))

    def _call_method(self, owner: Instance, name: str, node: ast.Call) -> Value:
        if name in owner.host_methods:
            return self._call_host(name, node)
        if name not in owner.methods or not self._may_use(owner, name):
            visible = [method for method in owner.methods if self._may_use(owner, method)]
            raise self._code.refuse(f"the simulator has no method '{name}' for {owner.title}", suggest(name, visible))
        arguments = [self.value(argument) for argument in node.args]
        keywords = {keyword.arg or "**": self.value(keyword.value) for keyword in node.keywords}
        return self._invoke(owner, name, arguments, keywords)

    def _call_host(self, name: str, node: ast.Call) -> Value:
        match name, node.args, node.keywords:
            case "next_batch", [], []:
                return self._code.compute(op.NEXT_BATCH, Type.INT32)
            case "report", [argument], []:
                words = self.items(argument)
                self._code.check_fits(Type.LIST32, words, "what is reported")
                return self._code.compute(op.REPORT, Type.NONE, words)
            case "first_found", [slot, word], []:  # A simulated kernel is never started again.
                self.integer(slot)
                found = self._code.compute(op.MOVE, Type.INT32, self.integer(word))
                self._code.compute(op.SPEND, Type.NONE, self._code.constant(self._code.rpc_cost_ns))
                return found
        remedy = "A kernel may call only `next_batch()`, `report(words)` and `first_found(slot, word)` on the host."
        raise self._code.refuse(f"{describe(node)} is a call to the host", remedy)

    def _call_function(self, name: str, arguments: Sequence[ast.expr], node: ast.Call) -> Value:
        code = self._code
        match name, arguments:
            case "now_mu", []:
                return code.compute(op.MOVE, Type.INT64, Value(op.CURSOR, Type.INT64))
            case "at_mu", [time]:
                code.emit(op.MOVE, op.CURSOR, self.integer(time).address)
                return NOTHING
            case "delay_mu", [duration]:
                code.emit(op.ADD, op.CURSOR, op.CURSOR, self.integer(duration).address)
                return NOTHING
            case "int32" | "int64", [number]:
                return code.compute(op.MOVE, Type(name), self.integer(number))
            case "len", [items]:
                return code.compute(op.LENGTH, Type.INT32, self.items(items))
            case "min" | "max", [left, right]:
                operation = op.LEAST if name == "min" else op.GREATEST
                return self.arithmetic(operation, self.integer(left), self.integer(right))
            case "abs", [number]:
                value = self.integer(number)
                return self.arithmetic(op.GREATEST, value, self._unary(ast.USub(), value))
            case "charge_each_event", [cost] if self._owner.is_driver:
                code.emit(op.MOVE, op.EVENT_COST, self.integer(cost).address)
                return NOTHING
            case _ if self._owner.is_driver and name in _FIRMWARE:
                return code.compute(*_FIRMWARE[name], *(self.value(argument) for argument in arguments))
        raise code.refuse(f"{describe(node)} is not supported in a kernel")
