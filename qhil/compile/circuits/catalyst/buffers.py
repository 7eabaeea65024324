"""The ops that write to buffers, and `linalg`'s, which give a new tensor where they have no buffer to write to."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Block, Operation, SSAValue

from qhil.compile.circuits.catalyst.arithmetic import number_type
from qhil.compile.circuits.catalyst.arrays import contracted, element, indices
from qhil.compile.circuits.catalyst.values import (
    Array,
    Unknown,
    applied,
    elementwise,
    filled,
    fixed,
    selected,
    unknown_in,
)
from qhil.compile.circuits.dialects.host import HostOp

_PRODUCTS = ("linalg.dot", "linalg.matvec", "linalg.vecmat", "linalg.matmul")
_MOST_TURNS = 4_096
"""A longer `linalg.generic` is left unworked. Those that Catalyst writes are over the shots."""


def is_buffer(value: SSAValue) -> bool:
    return isinstance(value.type, MemRefType)


@dataclass(frozen=True, eq=False)
class _Pushed:
    """For an adjoint, Catalyst pushes the angles on a list and pops them in reverse."""

    value: Any
    earlier: Any


def _boxed(value: Any) -> Array:
    box = np.empty((), object)
    box[()] = value
    return box


class Buffers:
    """`run` gives what a block yields for some arguments."""

    def __init__(self, run: Callable[[Block, Sequence[Any]], Sequence[Any]]) -> None:
        self._run = run
        self._path: Any = True
        """This is the condition under which the op in hand is reached."""
        self._births: dict[int, tuple[Array, Any, int]] = {}
        """Each allocated buffer is here by its `id`, with the path to it and its place in order."""
        self._watchers: list[tuple[int, list[Operation]]] = []
        self._index: tuple[int, ...] = ()

    def allocate(self, buffer: Array) -> None:
        self._births[id(buffer)] = buffer, self._path, len(self._births)

    @contextmanager
    def only_where(self, op: Operation, condition: Any) -> Iterator[None]:
        outer, self._path = self._path, selected(op, self._path, condition, False)
        yield
        self._path = outer

    @contextmanager
    def watching(self) -> Iterator[list[Operation]]:
        """Collect the ops that write to a buffer which exists already."""
        self._watchers.append((len(self._births), []))
        yield self._watchers[-1][1]
        self._watchers.pop()

    def write(self, op: Operation, view: Array, contents: Any) -> None:
        if not view.flags.writeable:
            return  # It is too large to hold, and so it is unknown throughout.
        _, path, place = self._births.get(id(view if view.base is None else view.base), (view, True, -1))
        for born, writers in self._watchers:
            writers += [op] * (place < born)
        view[...] = contents if path is self._path else elementwise(partial(selected, op, self._path), contents, view)

    def take(self, op: Operation, values: list[Any]) -> Sequence[Any]:
        """Return the op's results."""
        match op.name:
            case "memref.dealloc" | "catalyst.list_dealloc" | "catalyst.print":
                return ()
            case "memref.store":
                self.write(op, element(op, values[1], values[2:]), _boxed(values[0]))
                return ()
            case "memref.realloc":
                self.allocate(longer := filled(indices(op, values[1:]), values[0][0]))
                longer[: len(values[0])] = values[0]
                return [longer]
            case "catalyst.list_init":
                self.allocate(stack := _boxed(None))
                return [stack]
            case "catalyst.list_push":
                self.write(op, values[1], _boxed(_Pushed(values[0], values[1].item())))
                return ()
            case "catalyst.list_pop":
                last = fixed(values[0].item(), op, "the list")
                self.write(op, values[0], _boxed(last.earlier))
                return [last.value]
            case "linalg.index":
                assert isinstance(op, HostOp)
                return [self._index[(op.numbers("dim") or [int(op.text.split()[0])])[0]]]
            case "memref.copy" | "linalg.copy" | "linalg.fill":
                made = [np.broadcast_to(np.asarray(values[0], object), values[1].shape)]
            case "linalg.generic":
                made = self._generic(op, values)
            case name if name in _PRODUCTS:
                kind = number_type(op.operands[2].type)
                product = contracted(op, kind, values[0], values[1], [-1], [0])
                made = [elementwise(partial(applied, op, operator.add, kind), values[2], product)]
            case _:
                raise ValueError("it is not supported")
        for buffer, contents in () if op.results else zip(values[-len(made) :], made, strict=True):
            self.write(op, buffer, contents)
        return made if op.results else ()

    def _generic(self, op: Any, values: list[Any]) -> list[Array]:
        maps, inputs = [each.data for each in op.indexing_maps], len(op.inputs)
        ranges = op.get_static_loop_ranges()
        unknown = next(filter(None, map(unknown_in, values[:inputs])), None)
        if unknown is None and np.prod(ranges) > _MOST_TURNS:
            unknown = Unknown(op, f"this '{op.name}' has more than {_MOST_TURNS:,} turns", "Use smaller arrays.")
        if unknown is not None:
            return [np.broadcast_to(np.array(unknown), each.shape) for each in values[inputs:]]
        operands = [np.asarray(each, object) for each in values[:inputs]] + [each.copy() for each in values[inputs:]]
        for self._index in np.ndindex(*ranges):
            places = [each.eval(self._index, ()) for each in maps]
            yielded = self._run(op.body.block, [array[place] for array, place in zip(operands, places, strict=True)])
            for array, place, number in zip(operands[inputs:], places[inputs:], yielded, strict=True):
                array[place] = number
        return operands[inputs:]
