"""Writes exact `Value`s as integer expressions of the kernel, in the sweep's indices `i0`, `i1` and so on.

A loop's turn has the next such name after those of the sweep and of the loops around it.

A straight line stays a formula, whatever its length. Its fractions are carried in fixed point, so that each point is
rounded by itself and no error builds up along an axis. Anything else is looked up in a table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor, prod
from textwrap import wrap

from qhil.model.quantities.values import Box, Exact, Value, round_half_up

_FRACTION_BITS = 44
_LOW_INDEX_BITS = 12
"""A longer axis is counted in two digits, which keeps the fixed-point error below 2**-28 of a step."""
_NARROW = 2**31 - 1
"""ARTIQ gives 32 bits to a number whose size is below this."""

_WHOLE, _FRACTION, _ENTRY = "", "fraction", "entry"
_Terms = dict[tuple[str, str], int]
"""It maps a part of the sum and an index (empty for the constant term) to a coefficient, which is never 0."""


@dataclass(frozen=True)
class Expression:
    """Format it with `:32` or `:64` where ARTIQ demands that width."""

    text: str
    is_wide: bool = False

    def __format__(self, bits: str) -> str:
        if not bits or self.is_wide == (bits == "64"):
            return self.text
        return f"int{bits}({self.text})"


class Tables:
    """The kernel's lists are attributes, as ARTIQ would rebuild a global list each time that it is read."""

    def __init__(self) -> None:
        self._lists: dict[str, tuple[Sequence[int], bool]] = {}
        self._listed = [0]
        self._offsets: dict[tuple[int, ...], int] = {}

    def add(self, name: str, numbers: Sequence[int], is_wide: bool = False) -> Expression:
        is_wide = is_wide or max(max(numbers), -min(numbers)) >= _NARROW
        self._lists[name] = numbers, is_wide
        return Expression(f"self.{name}", is_wide)

    def offset_of(self, numbers: tuple[int, ...]) -> int:
        """Return where these stand in `self.listed`."""
        if numbers not in self._offsets:
            self._offsets[numbers] = len(self._listed)
            self._listed += numbers
            self._lists["listed"] = self._listed, True
        return self._offsets[numbers]

    @property
    def names(self) -> list[str]:
        return list(self._lists)

    @property
    def size(self) -> int:
        return sum(len(numbers) for numbers, _ in self._lists.values())

    def definitions(self) -> Iterator[str]:
        for name, (numbers, is_wide) in self._lists.items():
            opening = f"{name.upper()} = {'[int64(x) for x in [' if is_wide else '['}"
            closing = "]]" if is_wide else "]"
            if len(numbers) <= 4:
                yield f"{opening}{', '.join(map(str, numbers))}{closing}"
                continue
            width = max(1, 112 // (2 + max(len(str(min(numbers))), len(str(max(numbers))))))
            full, rest = divmod(len(numbers), width)
            lines = ["   " + " %d," * width] * full + ["   " + " %d," * rest] * bool(rest)
            yield opening
            yield from ("\n".join(lines) % tuple(numbers)).split("\n")
            yield closing

    def invariants(self, others: Sequence[str]) -> list[str]:
        names = ", ".join(f'"{name}"' for name in [*others, *self._lists])
        return ["kernel_invariants = {", *(f"    {line}" for line in wrap(names, 108)), "}"]


def formula(value: Value, box: Box, tables: Tables) -> Expression:
    """Write a value, which is over the indices of `box`, rounded to a whole number."""
    terms = _terms(value, box, tables)
    reach = max((part.stop for part in _with_turns(box, value)), default=1)
    is_wide = sum(abs(n) * (reach if index else 1) for (part, index), n in terms.items() if part == _WHOLE) >= _NARROW
    texts = {
        (part, index): f"int64({number})" if part == _FRACTION or (is_wide and part == _WHOLE) else str(number)
        for (part, index), number in terms.items()
    }
    return _sum(texts, is_wide)


def column(
    name: str, values: Sequence[Value], boxes: Sequence[Box], tables: Tables, picks: Sequence[int] | None = None
) -> Expression:
    """Write an expression for the value of `row`. With `picks`, each row has the value at its place in those."""
    plain = [
        value.constant if not value.shape and type(value.constant) is int and abs(value.constant) < 2**63 else None
        for value in values
    ]
    others = {at: _terms(values[at], boxes[at], tables) for at, number in enumerate(plain) if number is None}
    terms = {term for each in others.values() for term in each} | ({(_WHOLE, "")} if any(plain) else set())
    texts, is_wide = {}, False
    for number, (part, index) in enumerate(sorted(terms)):
        numbers = [each or 0 for each in plain] if (part, index) == (_WHOLE, "") else [0] * len(plain)
        for at, each in others.items():
            numbers[at] = each.get((part, index), 0)
        numbers = numbers if picks is None else list(map(numbers.__getitem__, picks))
        must_be_wide = part == _FRACTION or (part == _WHOLE and bool(index))
        table = tables.add(f"{name}_{number}" if number else name, numbers, must_be_wide)
        texts[part, index], is_wide = f"{table}[row]", is_wide or table.is_wide
    return _sum(texts, is_wide)


def _sum(texts: dict[tuple[str, str], str], is_wide: bool) -> Expression:
    def part_of(wanted: str) -> str:
        own = [(index, text) for (part, index), text in texts.items() if part == wanted]
        products = [index if text == "1" and index else f"{text} * {index}" if index else text for index, text in own]
        return " + ".join(products).replace("+ -", "- ")

    whole, fraction, entry = map(part_of, (_WHOLE, _FRACTION, _ENTRY))
    parts = [whole, fraction and f"(({fraction}) >> {_FRACTION_BITS})", entry and f"self.listed[{entry}]"]
    return Expression(" + ".join(filter(None, parts)) or "0", is_wide or bool(fraction or entry))


def _with_turns(box: Box, value: Value) -> Box:
    return (*box, *map(range, value.shape[len(box) :]))


def _terms(value: Value, box: Box, tables: Tables) -> _Terms:
    if value.is_constant:
        number = round_half_up(value.constant)
        return {(_WHOLE, ""): _wrapped(number)} if number else {}
    terms: _Terms = {}
    box = _with_turns(box, value)
    if value.table is not None and any(slope.denominator > 1 for slope in value.slopes):
        value = value.rounded()
    constant = value.constant
    if value.table is not None:
        numbers = tuple(_wrapped(round_half_up(constant + number)) for number in value.table.ravel().tolist())
        strides = {axis: prod(value.table.shape[axis + 1 :]) for axis in value.table_axes}
        terms[_ENTRY, ""] = tables.offset_of(numbers) - sum(box[axis].start * n for axis, n in strides.items())
        terms |= {(_ENTRY, f"i{axis}"): stride for axis, stride in strides.items()}
        constant = 0
    constant += Fraction(1, 2) - sum(slope * part.start for slope, part in zip(value.slopes, box, strict=False))
    lines: dict[str, Exact] = {"": constant}
    for axis, slope in enumerate(value.slopes):
        if slope.denominator > 1 and box[axis].stop > 1 << _LOW_INDEX_BITS:
            lines[f"(i{axis} >> {_LOW_INDEX_BITS})"] = slope * (1 << _LOW_INDEX_BITS)
            lines[f"(i{axis} & {(1 << _LOW_INDEX_BITS) - 1})"] = slope
        else:
            lines[f"i{axis}"] = slope
    terms |= {(_WHOLE, index): _wrapped(floor(number)) for index, number in lines.items()}
    if any(slope.denominator > 1 for slope in value.slopes):
        # Fractions are rounded up, so that an exact tie still goes up.
        terms |= {(_FRACTION, index): ceil(number % 1 * 2**_FRACTION_BITS) for index, number in lines.items()}
    return {term: number for term, number in terms.items() if number}


def _wrapped(number: int) -> int:
    """The kernel's arithmetic is modulo 2**64, so a sum that fits comes out right even if its terms do not."""
    return (number + 2**63) % 2**64 - 2**63
