"""The exact value of each step of a ramp."""

from collections.abc import Callable
from fractions import Fraction

from qhil.model.quantities.values import Exact, Value, pointwise


def step_on(curve: str, steps: int) -> Callable[[Exact, Exact, Exact], Exact]:
    """Return a function of the first value, the last value and a step's number."""
    top = steps - 1

    def linear(first: Exact, last: Exact, step: Exact) -> Exact:
        return first + (last - first) * Fraction(step, top)

    def smooth(first: Exact, last: Exact, step: Exact) -> Exact:
        return first + (last - first) * Fraction(step * step * (3 * top - 2 * step), top**3)

    def exponential(first: Exact, last: Exact, step: Exact) -> Exact:
        if step in (0, top) or first == last:
            return last if step else first
        return Fraction(float(first) * (float(last) / float(first)) ** (int(step) / top))

    return {"linear": linear, "smooth": smooth, "exponential": exponential}[curve]


def along(curve: str, first: Value, last: Value, step: Value, steps: int) -> Value:
    """`step` counts the steps, along an axis of its own."""
    if curve == "linear":
        return first + (last - first) * Fraction(1, steps - 1) * step
    return pointwise(step_on(curve, steps), first, last, step)
