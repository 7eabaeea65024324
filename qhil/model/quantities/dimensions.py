"""The rules by which dimensions combine in an expression."""

from collections.abc import Sequence
from fractions import Fraction

from qhil.model.quantities.expressions import COMPARISONS, KEYWORDS
from qhil.model.quantities.numeric import OPERATIONS
from qhil.model.quantities.units import ANGLE, DBM, DECIBEL, NUMBER, Dimension, describe_dimension
from qhil.model.quantities.values import Exact
from qhil.support.errors import InputError, suggest

_ALIKE = ("+", "-", "%", "min", "max", "atan2", *COMPARISONS)
_BARE = ("exp", "log", "log10", "floor", "round", *KEYWORDS)
_ON_POWERS: dict[tuple[object, ...], Dimension] = {
    ("+", DBM, DECIBEL): DBM,
    ("+", DECIBEL, DBM): DBM,
    ("-", DBM, DECIBEL): DBM,
    ("-", DBM, DBM): DECIBEL,
}
_FUNCTIONS = [name for name in OPERATIONS if name[0].isalpha() and name not in (*KEYWORDS, "neg")]


def dimension_of(operator: str, operands: Sequence[Dimension], constants: Sequence[Exact | None]) -> Dimension:
    """Return the result's dimension. `constants` has each operand's number where it is the same at every point."""
    _check_call(operator, len(operands))
    if (on_powers := _ON_POWERS.get((operator, *operands))) is not None:
        return on_powers
    if operator in _ALIKE:
        return _common(operator, operands, constants)
    if operator in ("*", "/"):
        return operands[0].times(operands[1].power(1 if operator == "*" else -1))
    if operator in ("**", "sqrt"):
        return _power(operands, constants[1] if operator == "**" else Fraction(1, 2))
    allowed = {"sin": (ANGLE, NUMBER), "cos": (ANGLE, NUMBER)}.get(operator, (NUMBER,) if operator in _BARE else None)
    if allowed is None:
        return operands[0]
    for operand in operands:
        if operand not in allowed:
            cause = f"'{operator}' takes {describe_dimension(allowed[0])}, not {describe_dimension(operand)}"
            raise InputError(cause, "Divide by a number with that unit first.")
    return NUMBER


def _check_call(operator: str, count: int) -> None:
    if operator not in OPERATIONS:
        raise InputError(f"unknown function '{operator}'", suggest(operator, _FUNCTIONS))
    wanted = 2 if operator == "atan2" else 1
    if operator in (*_FUNCTIONS, "neg") and operator not in ("min", "max") and count != wanted:
        raise InputError(f"'{operator}' takes {wanted} value{'s' * (wanted > 1)}, not {count}", "Check its brackets.")


def _common(operator: str, operands: Sequence[Dimension], constants: Sequence[Exact | None]) -> Dimension:
    # A bare 0 is the same in every unit.
    given = [each for each, number in zip(operands, constants, strict=True) if (each, number) != (NUMBER, 0)] or [
        NUMBER
    ]
    for other in given:
        if other != given[0]:
            cause = f"'{operator}' cannot join {describe_dimension(given[0])} and {describe_dimension(other)}"
            raise InputError(cause, "Give each number its unit.")
    return NUMBER if operator in COMPARISONS else ANGLE if operator == "atan2" else given[0]


def _power(operands: Sequence[Dimension], exponent: Exact | None) -> Dimension:
    if any(operand != NUMBER for operand in operands[1:]):
        raise InputError("an exponent must be a bare number", "Divide it by a number with its unit.")
    if operands[0] == NUMBER:
        return NUMBER
    if exponent is None or any((power * exponent).denominator != 1 for power in operands[0]):
        raise InputError(f"this power of {describe_dimension(operands[0])} has no unit", "Divide by the unit first.")
    return Dimension(*(int(power * exponent) for power in operands[0]))
