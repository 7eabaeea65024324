"""The ops that make, cut and reshape tensors and buffers. A buffer's parts are views of it, as they are in MLIR."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, FloatAttr, IntegerAttr, ShapedType
from xdsl.ir import Attribute, Operation

from qhil.compile.circuits.catalyst.arithmetic import function_of, number_type
from qhil.compile.circuits.catalyst.values import Array, Unknown, applied, elementwise, filled, fixed
from qhil.compile.circuits.dialects.host import HostOp

_DYNAMIC = -(2**63)


def shape_of(kind: Attribute) -> tuple[int, ...] | None:
    """Return None for a lone number. A length that is not stated is taken as 1."""
    return tuple(1 if size < 0 else size for size in kind.get_shape()) if isinstance(kind, ShapedType) else None


def constant(attribute: Attribute | None, kind: Attribute) -> Any:
    convert = number_type(kind)
    if isinstance(attribute, FloatAttr | IntegerAttr):
        return convert(attribute.value.data)
    if not isinstance(attribute, DenseIntOrFPElementsAttr):
        raise ValueError("its value is not written out")
    numbers = [complex(*each) if isinstance(each, tuple) else convert(each) for each in attribute.get_values()]
    return np.array(numbers, object).reshape(shape_of(kind) or ())


def indices(op: Operation, values: Sequence[Any]) -> tuple[int, ...]:
    numbers = (each.item() if isinstance(each, np.ndarray) else each for each in values)
    return tuple(int(fixed(number, op, "an index")) for number in numbers)


def _view(array: Any, places: Sequence[int | slice]) -> Array:
    """The ellipsis keeps even one element an array."""
    view: Array = array[(*places, ...)]
    return view


def element(op: Operation, array: Array, places: Sequence[Any]) -> Array:
    """Return a view of one element."""
    if min(index := indices(op, places), default=0) < 0:
        raise IndexError(f"index {min(index)} is negative")
    return _view(array, index)


def part(op: HostOp, array: Array, given: Sequence[Any]) -> Array:
    """Return the view that an op's offsets, sizes and strides pick. `given` has those that are operands."""
    dynamic = iter(indices(op, given))
    lists = [re.findall(r"%|-?\d+", text) for text in re.findall(r"\[([^\]]*)\]", op.text)[:3]]
    if "static_offsets" in op.text:
        lists = [list(map(str, op.numbers(f"static_{key}"))) for key in ("offsets", "sizes", "strides")]
    numbers = [[next(dynamic) if each in ("%", str(_DYNAMIC)) else int(each) for each in row] for row in lists]
    cuts = [slice(first, first + size * step, step) for first, size, step in zip(*numbers, strict=True)]
    return _view(array, cuts)


def _window(array: Array, starts: Sequence[int], sizes: Sequence[int]) -> Array:
    """StableHLO moves a window back inside its array."""
    cuts = []
    for start, size, length in zip(starts, sizes, array.shape, strict=True):
        cuts.append(slice(first := min(max(start, 0), length - size), first + size))
    return _view(array, cuts)


def _broadcast(op: HostOp, shape: tuple[int, ...], array: Array) -> Array:
    dims = op.numbers("dims", "broadcast_dimensions")
    spread = [array.shape[dims.index(dim)] if dim in dims else 1 for dim in range(len(shape))]
    return np.broadcast_to(array.transpose(np.argsort(dims)).reshape(spread), shape)


def _slice(op: HostOp, shape: tuple[int, ...], array: Array) -> Array:
    if "start_indices" in op.text:
        ranges = zip(*map(op.numbers, ("start_indices", "limit_indices", "strides")), strict=True)
    else:
        ranges = (map(int, each.split(":")) for each in re.findall(r"\d+:\d+(?::\d+)?", op.text))  # type: ignore[assignment]
    return _view(array, [slice(*each) for each in ranges])


def _updated(array: Array, view_of: Callable[[Array], Array], update: Any) -> Array:
    view = view_of(copy := array.copy())
    view[...] = np.reshape(update, view.shape)
    return copy


def _gather(op: HostOp, shape: tuple[int, ...], array: Array, starts: Array) -> Array:
    if "batching_dims" in op.text:
        raise ValueError("it has batching dimensions")
    offset_dims, mapped, sizes = map(op.numbers, ("offset_dims", "start_index_map", "slice_sizes"))
    (vector_dim,) = op.numbers("index_vector_dim") or [0]
    vectors = np.moveaxis(starts, vector_dim, -1) if vector_dim < starts.ndim else starts[..., None]
    result = filled(shape, None)
    by_vector = np.moveaxis(result, offset_dims, range(-len(offset_dims), 0))
    for batch in np.ndindex(vectors.shape[:-1]):
        corner = dict(zip(mapped, indices(op, list(vectors[batch])), strict=True))
        view = by_vector[(*batch, ...)]
        view[...] = _window(array, [corner.get(dim, 0) for dim in range(array.ndim)], sizes).reshape(view.shape)
    return result


def _scatter(op: HostOp, shape: tuple[int, ...], array: Array, starts: Array, update: Array) -> Array:
    """This is JAX's `array.at[index]` with `set`, `add` or the like, for one index."""
    body, mapped = op.regions[0].block, op.numbers("scatter_dims_to_operand_dims")
    *inner, end = body.ops
    combine = function_of(inner[0]) if len(inner) == 1 and tuple(inner[0].operands) == body.args else None
    if starts.shape != (len(mapped),) or not (combine or end.operands[0] is body.args[1]):
        raise ValueError("it has several indices, or its own rule to combine")
    corner, lengths = dict(zip(mapped, indices(op, list(starts)), strict=True)), iter(update.shape)
    sizes = [1 if dim in op.numbers("inserted_window_dims") else next(lengths) for dim in range(array.ndim)]
    firsts = [corner.get(dim, 0) for dim in range(array.ndim)]
    if any(not 0 <= first <= length - size for first, size, length in zip(firsts, sizes, array.shape, strict=True)):
        return array
    if combine:
        update = elementwise(combine, _window(array, firsts, sizes).reshape(update.shape), update)
    return _updated(array, lambda copy: _window(copy, firsts, sizes), update)


def _named(op: Operation, name: str) -> Callable[..., Any]:
    if (function := function_of(op, name)) is None:
        raise ValueError(f"it applies '{name}'")
    return partial(elementwise, function)


def _reduce(op: HostOp, shape: tuple[int, ...], array: Array, first: Array) -> Any:
    dims, applies = op.numbers("dimensions"), re.search(r"applies (\S+)", op.text)
    rows = np.moveaxis(array, dims, range(len(dims))).reshape(-1, *shape)
    name = applies[1] if applies else next(iter(op.regions[0].ops)).name
    return reduce(_named(op, name), (rows[row, ...] for row in range(len(rows))), np.broadcast_to(first, shape))


def contracted(
    op: Operation, kind: type, first: Array, second: Array, ours: Sequence[int], theirs: Sequence[int]
) -> Array:
    """Return the sum of products over these dimensions of the two arrays."""
    left, right = np.moveaxis(first, ours, range(len(ours))), np.moveaxis(second, theirs, range(len(theirs)))
    outer = (..., *[None] * (right.ndim - len(theirs)))
    multiply, add = (partial(elementwise, partial(applied, op, each, kind)) for each in (operator.mul, operator.add))
    places = np.ndindex(left.shape[: len(ours)])
    total: Array = reduce(add, (multiply(left[(*place, *outer)], right[(*place, ...)]) for place in places))
    return total


def _dot(op: HostOp, shape: tuple[int, ...], first: Array, second: Array) -> Array:
    if "batching_dim" in op.text:
        raise ValueError("it has batching dimensions")
    ours, theirs = (
        op.numbers("contracting_dims", "lhs_contracting_dimensions"),
        op.numbers("rhs_contracting_dimensions"),
    )
    if found := re.search(r" x \[([^\]]*)", op.text):
        theirs = [int(dim) for dim in re.findall(r"\d+", found[1])]
    return contracted(op, number_type(op.results[0].type), first, second, ours, theirs)


def _iota(op: HostOp, shape: tuple[int, ...]) -> Array:
    (dim,) = op.numbers("dim", "iota_dimension")
    return np.asarray(np.indices(shape)[dim].astype(number_type(op.results[0].type)), object)


def _empty(op: Operation, shape: tuple[int, ...], *dynamic: Any) -> Array:
    given, kind = iter(indices(op, dynamic)), op.results[0].type
    assert isinstance(kind, ShapedType)
    sizes = [next(given) if size < 0 else size for size in kind.get_shape()]
    return filled(sizes, Unknown(op, "a gate needs a number that was never stored here", "Store it first."))


_DEFINITIONS: dict[str, Callable[..., Any]] = {
    "arith.constant stablehlo.constant": lambda op, _: constant(op.properties.get("value"), op.results[0].type),
    "index.constant": lambda op, _: int(re.findall(r"-?\d+", op.text)[0]),
    "tensor.empty memref.alloc memref.alloca": _empty,
    "tensor.from_elements": lambda _, shape, *numbers: np.fromiter(numbers, object, math.prod(shape)).reshape(shape),
    "tensor.splat": lambda _, shape, number: filled(shape, number),
    "tensor.extract memref.load": lambda op, _, array, *places: element(op, array, places).item(),
    "tensor.insert": lambda op, _, number, array, *places: _updated(
        array, lambda copy: element(op, copy, places), np.array(number, object)
    ),
    "tensor.extract_slice memref.subview": lambda op, shape, array, *given: part(op, array, given).reshape(shape),
    "tensor.insert_slice": lambda op, _, update, array, *given: _updated(
        array, lambda copy: part(op, copy, given), update
    ),
    "tensor.cast memref.cast": lambda _, __, array: array,
    "bufferization.clone": lambda _, __, array: array.copy(),
    "stablehlo.reshape tensor.collapse_shape tensor.expand_shape memref.collapse_shape memref.expand_shape": (
        lambda _, shape, array: array.reshape(shape)
    ),
    "stablehlo.concatenate tensor.concat": lambda op, _, *arrays: np.concatenate(
        arrays, int(re.findall(r"dim\w*\W+(\d+)", op.text)[0])
    ),
    "stablehlo.broadcast_in_dim": _broadcast,
    "stablehlo.transpose": lambda op, _, array: array.transpose(op.numbers("dims", "permutation")),
    "stablehlo.reverse": lambda op, _, array: np.flip(array, op.numbers("dims", "dimensions")),
    "stablehlo.slice": _slice,
    "stablehlo.dynamic_slice": lambda op, shape, array, *starts: _window(array, indices(op, starts), shape),
    "stablehlo.dynamic_update_slice": lambda op, _, array, update, *starts: _updated(
        array, lambda copy: _window(copy, indices(op, starts), update.shape), update
    ),
    "stablehlo.gather": _gather,
    "stablehlo.scatter": _scatter,
    "stablehlo.reduce": _reduce,
    "stablehlo.dot_general": _dot,
    "stablehlo.iota": _iota,
}
ARRAY_OPS = {name: function for names, function in _DEFINITIONS.items() for name in names.split()}
"""Each takes the op, the shape of its result, and its operands' values."""
