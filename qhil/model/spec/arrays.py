"""Lets an array from Python stand for an axis."""

from typing import Any

_NOISE = 1e-12
"""Floats that are even to this share of their size were meant to be even."""


def is_array(data: object) -> bool:
    return isinstance(data, range) or (hasattr(data, "tolist") and getattr(data, "ndim", 0) > 0)


def axis_of_array(array: Any) -> dict[str, Any]:
    """Even numbers become `from`, `to` and `points`, so that they can be a loop on the instrument."""
    import numpy as np

    values = list(array) if isinstance(array, range) else array.tolist()
    numbers = np.asarray(getattr(array, "numbers", array))
    if numbers.ndim == 1 and numbers.dtype.kind in "iuf" and len(numbers) > 2 and np.isfinite(numbers).all():
        even = np.linspace(numbers[0], numbers[-1], len(numbers))
        if np.abs(numbers - even).max() <= _NOISE * np.abs(numbers).max():
            ends = (f"{end:.15g}" if isinstance(end, float) else end for end in (values[0], values[-1]))
            return dict(zip(("from", "to"), ends, strict=True)) | {"points": len(values)}
    return {"values": values}
