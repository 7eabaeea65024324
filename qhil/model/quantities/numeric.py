"""Expressions over measured data, in floats. Their names and dimensions were checked when they were loaded."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from qhil.model.quantities.expressions import Apply, Literal, Name, Node


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    """Return a test that gives 0 or 1, and NaN where an operand is NaN: a shot that was not taken decides nothing."""

    def apply(*operands: Any) -> Any:
        unknown = reduce(np.logical_or, map(np.isnan, operands))
        return np.where(unknown, np.nan, test(*operands))

    return apply


def _mean(numbers: Any) -> Any:
    known = ~np.isnan(numbers)
    return np.sum(np.where(known, numbers, 0.0)) / np.sum(known)


_TURN = 2 * np.pi

# Angles are in turns here. `sin` and `cos` of a bare number get their factor when the expression is loaded.
OPERATIONS: Mapping[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "%": np.mod,
    "**": np.power,
    "neg": np.negative,
    "<": _truth(np.less),
    "<=": _truth(np.less_equal),
    ">": _truth(np.greater),
    ">=": _truth(np.greater_equal),
    "==": _truth(np.equal),
    "!=": _truth(np.not_equal),
    "and": _truth(np.logical_and),
    "or": _truth(np.logical_or),
    "not": _truth(np.logical_not),
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "log10": np.log10,
    "floor": np.floor,
    "round": lambda number: np.floor(number + 0.5),
    "sin": lambda turns: np.sin(_TURN * turns),
    "cos": lambda turns: np.cos(_TURN * turns),
    "atan2": lambda y, x: np.arctan2(y, x) / _TURN,
    "min": lambda *numbers: reduce(np.minimum, numbers) if len(numbers) > 1 else np.min(numbers[0]),
    "max": lambda *numbers: reduce(np.maximum, numbers) if len(numbers) > 1 else np.max(numbers[0]),
    "mean": _mean,
    "or_zero": lambda number: np.where(np.isnan(number), 0.0, number),
}


def is_reduction(node: Apply) -> bool:
    return node.operator in ("mean", "min", "max") and len(node.operands) == 1


def evaluate_arrays(node: Node, arrays: Mapping[str, Any]) -> Any:
    if isinstance(node, Literal):
        return np.float64(node.number)
    if isinstance(node, Name):
        return np.asarray(arrays[node.name], dtype=np.float64)
    with np.errstate(all="ignore"):
        return OPERATIONS[node.operator](*(evaluate_arrays(operand, arrays) for operand in node.operands))
