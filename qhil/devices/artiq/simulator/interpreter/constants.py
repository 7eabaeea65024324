"""Constants as the host works them out, before the kernel starts: exact integers, and flat lists of them."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from qhil.devices.artiq.simulator.interpreter.code import MAX_LIST_LENGTH, Builder, Type

_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: operator.index(base ** min(power, 128)),
    ast.LShift: lambda number, bits: number << min(bits, 128),
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}


@dataclass(frozen=True)
class Number:
    value: int
    type: Type


@dataclass(frozen=True, eq=False)
class Table:
    items: list[int]
    item_type: Type


Constant = Number | Table


def describe(node: ast.AST) -> str:
    text = ast.unparse(node).splitlines()[0]
    return f"`{text if len(text) <= 60 else text[:57] + '...'}`"


def widest(*types: Type) -> Type:
    return Type.INT64 if Type.INT64 in types else Type.INT32


@dataclass(frozen=True)
class Folder:
    code: Builder
    known: Mapping[str, Constant]

    def fold(self, node: ast.expr) -> Constant:
        match node:
            case ast.Constant(value=int(value)):
                return self._sized(int(value))
            case ast.Name(id=name) if name in self.known:
                return self.known[name]
            case ast.UnaryOp(op=ast.USub() | ast.Invert() as op, operand=operand):
                number = self.number(operand)
                value = -number.value if isinstance(op, ast.USub) else ~number.value
                return self._sized(value, *([] if isinstance(operand, ast.Constant) else [number.type]))
            case ast.BinOp(left=ast.List() as items, op=ast.Mult(), right=times):
                table = self._table(items)
                return Table(table.items * self.length(times, len(table.items)), table.item_type)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
                return self._combine(node, self.number(left), self.number(right))
            case ast.Call(func=ast.Name(id="int32" | "int64" as name), args=[argument], keywords=[]):
                return Number(self._cast([self.number(argument).value], Type(name)).items[0], Type(name))
            case ast.Call(func=ast.Name(id="len"), args=[argument], keywords=[]):
                return self._sized(len(self._table(argument).items))
            case ast.List(elts=elements):
                numbers = [self.number(element) for element in elements]
                return Table([number.value for number in numbers], widest(*{number.type for number in numbers}))
            case ast.ListComp(
                elt=ast.Call(func=ast.Name(id="int32" | "int64" as name), args=[ast.Name(id=item)]),
                generators=[ast.comprehension(target=ast.Name(id=target), iter=source, ifs=[])],
            ) if item == target:
                return self._cast(self._table(source).items, Type(name))
        raise self.code.refuse(f"{describe(node)} is not a constant integer or a flat list of them")

    def number(self, node: ast.expr) -> Number:
        if not isinstance(number := self.fold(node), Number):
            raise self.code.refuse(f"{describe(node)} is a list, where an integer belongs")
        return number

    def length(self, node: ast.expr, items_each: int = 1) -> int:
        times = self.number(node).value
        if times * items_each > MAX_LIST_LENGTH:
            raise self.code.refuse(f"a list of {times * items_each} items is more than a core device holds")
        return max(times, 0)

    def _table(self, node: ast.expr) -> Table:
        if not isinstance(table := self.fold(node), Table):
            raise self.code.refuse(f"{describe(node)} is not a list")
        return table

    def _sized(self, value: int, *at_least: Type) -> Number:
        return Number(value, widest(self.code.width_of(value), *at_least))

    def _combine(self, node: ast.BinOp, left: Number, right: Number) -> Number:
        try:
            return self._sized(_OPERATORS[type(node.op)](left.value, right.value), left.type, right.type)
        except (ZeroDivisionError, ValueError, TypeError):
            raise self.code.refuse(f"{describe(node)} has no 64-bit integer value") from None

    def _cast(self, items: list[int], kind: Type) -> Table:
        """On the host, numpy raises where a kernel would wrap."""
        for item in (min(items, default=0), max(items, default=0)):
            if widest(self.code.width_of(item), kind) is not kind:
                raise self.code.refuse(f"{item} does not fit int32", "Write a 32-bit word as a signed number.")
        return Table(list(items), kind)
