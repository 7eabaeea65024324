"""Translates the expressions of one function, and holds its variables."""

import ast
from collections.abc import Callable, Mapping
from enum import EnumType
from functools import partial, reduce
from types import ModuleType
from typing import Any, Protocol

import numpy as np

from qhil.support.jit import memory
from qhil.support.jit.blocks import Blocks
from qhil.support.jit.functions import FUNCTIONS, conjugate, real_and_imaginary
from qhil.support.jit.marks import is_marked
from qhil.support.jit.operators import Operator, binary, inverted, negative, opposite, truth
from qhil.support.jit.values import (
    COMPLEX,
    INT,
    Array,
    Known,
    Record,
    Tuple,
    Type,
    UnsupportedError,
    Value,
    concrete,
    items_of,
    known,
    tuple_of,
)


class Module(Protocol):
    def function(self, function: Callable[..., Any], parameters: tuple[Type, ...]) -> tuple[str, Type]:
        """Return the symbol of a function for these parameters, and the type of its result."""

    def table(self, array: np.ndarray[Any, Any]) -> Value: ...


class Expressions:
    def __init__(self, module: Module, outer: Mapping[str, Any], local_names: tuple[str, ...]) -> None:
        self.blocks = Blocks()
        self.fixed: dict[str, Value] = {}
        """These names are never assigned to, so what is known of their values is not lost."""
        self.variables: dict[str, Value] = {}
        """Each has the type of its first assignment, and the addresses of its parts."""
        self._module, self._outer, self._local_names = module, outer, local_names

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                if name in self.fixed:
                    raise UnsupportedError(f"`{name}` cannot be assigned to in a loop over a tuple")
                if name not in self.variables:
                    kind = concrete(value).type
                    self.variables[name] = Value(kind, tuple(map(self.blocks.slot, kind.parts)))
                kind, slots = self.variables[name]
                for part, slot in zip(self.blocks.widen(value, kind).typed_parts, slots, strict=True):
                    self.blocks.do(f"store {part}, ptr {slot}")
                self.blocks.assigned |= {name}
            case ast.Tuple(targets):
                for each, item in zip(targets, items_of(value), strict=True):
                    self.assign(each, item)
            case _:
                memory.write(self.blocks, self.place(target), value)

    def place(self, node: ast.expr, owner: Value | None = None) -> memory.Place:
        match node:
            case ast.Attribute(of, name) | ast.Subscript(of, ast.Constant(str(name))):
                return memory.field(self.blocks, owner or self.value(of), name)
            case ast.Subscript(of, index):
                owner, indices = owner or self.value(of), index.elts if isinstance(index, ast.Tuple) else [index]
                return memory.element(self.blocks, owner, [self.value(each) for each in indices])
        raise UnsupportedError(f"`{ast.unparse(node)}` cannot be assigned to")

    def condition(self, node: ast.expr) -> Value:
        if isinstance(node, ast.BoolOp):
            return self._chain(isinstance(node.op, ast.And), [partial(self.condition, each) for each in node.values])
        return truth(self.blocks, self.value(node))

    def value(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name):
                return self._named(name)
            case ast.Attribute(owner, name):
                return self._attribute(self.value(owner), name)
            case ast.Constant(thing):
                return known(thing)
            case ast.BinOp(left, op, right):
                return binary(self.blocks, type(op), self.value(left), self.value(right))
            case ast.Subscript():
                return self._subscript(node)
            case ast.Call(callee, arguments, []):
                return self._call(callee, arguments)
            case ast.Compare():
                return self._comparison(node)
            case ast.Tuple(items):
                return tuple_of([self.value(each) for each in items])
            case ast.BoolOp(op, operands):
                return self._chain(isinstance(op, ast.And), [partial(self.value, each) for each in operands])
            case ast.IfExp(test, yes, no):
                return self._either(self.condition(test), partial(self.value, yes), partial(self.value, no))
            case ast.UnaryOp(ast.Not(), operand):
                return opposite(self.blocks, self.condition(operand))
            case ast.UnaryOp(ast.USub(), operand):
                return negative(self.blocks, self.value(operand))
            case ast.UnaryOp(ast.Invert(), operand):
                return inverted(self.blocks, self.value(operand))
        raise UnsupportedError(f"`{ast.unparse(node)}` is not in the subset")

    def _named(self, name: str) -> Value:
        if name in self.fixed:
            return self.fixed[name]
        if name in self.variables:
            if name not in self.blocks.assigned:
                raise UnsupportedError(f"`{name}` has no value on some path to here")
            kind, slots = self.variables[name]
            loads = (f"load {part}, ptr {slot}" for part, slot in zip(kind.parts, slots, strict=True))
            return Value(kind, tuple(map(self.blocks.make, loads)))
        if name in self._local_names or name not in self._outer:
            raise UnsupportedError(f"`{name}` has no value here")
        return self._constant(self._outer[name])

    def _constant(self, thing: object) -> Value:
        return self._module.table(thing) if isinstance(thing, np.ndarray) else known(thing)

    def _attribute(self, owner: Value, name: str) -> Value:
        match owner.type:
            case Known(ModuleType() | EnumType() as thing):
                return self._constant(getattr(thing, name))
            case Record():
                return memory.read(self.blocks, memory.field(self.blocks, owner, name))
            case Tuple(names=names) if name in names:
                return items_of(owner)[names.index(name)]
            case Array() if name == "shape":
                return memory.shape_of(owner)
            case kind if kind == COMPLEX and name in ("real", "imag"):
                return real_and_imaginary(self.blocks, owner)[name == "imag"]
        raise UnsupportedError(f"{owner.type} has no `{name}`")

    def _subscript(self, node: ast.Subscript) -> Value:
        owner = self.value(node.value)
        if isinstance(node.slice, ast.Slice) and node.slice.lower and node.slice.upper and not node.slice.step:
            return memory.rows(self.blocks, owner, self.value(node.slice.lower), self.value(node.slice.upper))
        if not isinstance(owner.type, Tuple):
            return memory.read(self.blocks, self.place(node, owner))
        index = self.value(node.slice)
        if not isinstance(index.type, Known):
            raise UnsupportedError("the index of a tuple must be a constant")
        return items_of(owner)[int(index.type.thing)]

    def _call(self, callee: ast.expr, arguments: list[ast.expr]) -> Value:
        if isinstance(callee, ast.Attribute) and callee.attr == "conjugate":
            return conjugate(self.blocks, self.value(callee.value))
        function = kind.thing if isinstance(kind := self.value(callee).type, Known) else None
        if function is bool:
            return self.condition(*arguments)
        values = [self.value(each) for each in arguments]
        if function in FUNCTIONS:
            return FUNCTIONS[function](self.blocks, *values)
        if not (callable(function) and is_marked(function)):
            raise UnsupportedError(f"`{ast.unparse(callee)}` is neither in the subset nor marked with `jit_inner`")
        symbol, returns = self._module.function(function, tuple(concrete(each).type for each in values))
        return self.blocks.call(symbol, returns, *values)

    def _comparison(self, node: ast.Compare) -> Value:
        operands = [self.value(node.left)]

        def link(op: ast.cmpop, right: ast.expr) -> Value:
            operands.append(self.value(right))
            return self._compare(type(op), *operands[-2:])

        return self._chain(True, [partial(link, *each) for each in zip(node.ops, node.comparators, strict=True)])

    def _compare(self, op: Operator, left: Value, right: Value) -> Value:
        if op in (ast.Is, ast.IsNot) and right == known(None):
            return known((left == right) == (op is ast.Is))
        if op is ast.In:
            equal = [binary(self.blocks, ast.Eq, left, each) for each in items_of(right)]
            return reduce(partial(binary, self.blocks, ast.BitOr), equal)
        return binary(self.blocks, op, left, right)

    def _chain(self, is_and: bool, operands: list[Callable[[], Value]]) -> Value:
        first = operands[0]()
        if len(operands) == 1:
            return first
        stop, go_on = (lambda: first), partial(self._chain, is_and, operands[1:])
        return self._either(truth(self.blocks, first), *((go_on, stop) if is_and else (stop, go_on)))

    def _either(self, condition: Value, yes: Callable[[], Value], no: Callable[[], Value]) -> Value:
        if isinstance(condition.type, Known):
            return yes() if condition.type.thing else no()
        endings = []
        for label, arm in zip(self.blocks.branch(condition), (yes, no), strict=True):
            self.blocks.enter(label)
            endings.append(self.blocks.leave(arm()))
        return self.blocks.join(endings)

    def whole_number(self, node: ast.expr) -> Value:
        value = self.value(node)
        widened = self.blocks.widen(value, INT)
        return value if isinstance(value.type, Known) else widened
