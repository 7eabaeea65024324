"""The syntax of expressions. They are parsed to a tree, and never handed to Python."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache
from typing import NamedTuple

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args

from qhil.model.limits import MAX_EXPRESSION_CHARACTERS, MAX_NESTING
from qhil.model.quantities.units import NUMBER, UNITS, Dimension
from qhil.support.errors import InputError, suggest


class Literal(NamedTuple):
    """This is a number in base units."""

    number: Fraction
    dimension: Dimension = NUMBER


@dataclass(frozen=True, slots=True)
class Name:
    name: str
    unit: Literal | None = None
    """A unit directly after `/` stands for 1 of it, as in `0.1 / ms`, unless the user has defined that name."""


@dataclass(frozen=True, slots=True)
class Apply:
    """This applies an operator or a function. A leading minus is `neg`."""

    operator: str
    operands: tuple[Node, ...]


Node = Literal | Name | Apply

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
KEYWORDS = ("and", "or", "not")
NAME_PATTERN = r"[^\W\d]\w*(\.\w+)*"

DIGITS_PATTERN = r"(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_LONE_NUMBER = re.compile(rf"(-?{DIGITS_PATTERN})(?: ({'|'.join(UNITS)}))?")
"""Most expressions are a lone number, and a list of samples has thousands of them."""
_LONE_NAME = re.compile(NAME_PATTERN)

_GRAMMAR = rf"""
?start: either
?either: both | either OR both -> binary
?both: negated | both AND negated -> binary
?negated: compared | NOT negated -> prefix
?compared: sum | sum COMPARISON sum -> binary
?sum: product | sum (PLUS | MINUS) product -> binary
?product: signed | product (TIMES | OVER) signed -> binary
?signed: power | (PLUS | MINUS) signed -> prefix
?power: atom | atom POWER signed -> binary
?atom: DIGITS [NAME | DEGREE] -> literal
    | NAME -> name
    | NAME "(" either ("," either)* ")" -> call
    | "(" either ")"

DIGITS: /{DIGITS_PATTERN}/
NAME: /{NAME_PATTERN}/
DEGREE: /\u00b0/
COMPARISON: /<=|>=|==|!=|<|>/
POWER: "**"
TIMES: "*"
OVER: /[\/%]/
PLUS: "+"
MINUS: /[-\u2212]/
AND: "and"
OR: "or"
NOT: "not"
%ignore /\s+/
"""

_LARGEST_EXPONENT = 300

_TYPOS = (
    (r"\d,\d", "a comma stands inside a number", "Write a decimal point, and no thousands separator: 1.5, 1000."),
    (r"[\w.]\s*:\s*[-\d.]", "a range cannot be written with colons", "Write an axis as {from: 10, to: 50, step: 5}."),
    (r"\^", "'^' is not an operator", "Write a power as '**'."),
    (r"(?<![<>=!])=(?!=)", "'=' is not an operator", "Compare with '=='."),
    (r"\d\s+\d", "a space stands inside a number", "Write it with no separator: 1000."),
)


class UnknownUnitError(InputError):
    def __init__(self, unit: str) -> None:
        super().__init__(f"'{unit}' is not a unit", suggest(unit, UNITS))


def _literal(digits: str, unit: str | None) -> Literal:
    mantissa, _, exponent = digits.lower().replace("_", "").partition("e")
    if abs(power := int(exponent or 0)) > _LARGEST_EXPONENT:
        raise InputError(f"the exponent of {digits} is beyond {_LARGEST_EXPONENT}", "Check the number.")
    if unit is not None and unit not in UNITS:
        raise UnknownUnitError(unit)
    size, dimension = UNITS[unit] if unit else (1, NUMBER)
    whole, _, decimals = mantissa.partition(".")
    power -= len(decimals)
    numerator = int(whole + decimals) * size.numerator * 10 ** max(power, 0)
    return Literal(Fraction(numerator, size.denominator * 10 ** max(-power, 0)), dimension)


def _as_divisor(node: Node) -> Node:
    if isinstance(node, Apply) and node.operator == "**":
        return Apply("**", (_as_divisor(node.operands[0]), node.operands[1]))
    return Name(node.name, Literal(*UNITS[node.name])) if isinstance(node, Name) and node.name in UNITS else node


@v_args(inline=True)
class _Nodes(Transformer[Token, Node]):
    def literal(self, digits: Token, unit: Token | None) -> Node:
        return _literal(digits, unit)

    def name(self, name: Token) -> Node:
        return Name(str(name))

    def call(self, function: Token, *arguments: Node) -> Node:
        return Apply(str(function), arguments)

    def binary(self, left: Node, operator: Token, right: Node) -> Node:
        if operator == "/":
            right = _as_divisor(right)
        return Apply("-" if operator.type == "MINUS" else str(operator), (left, right))

    def prefix(self, operator: Token, operand: Node) -> Node:
        if operator.type == "PLUS":
            return operand
        if operator.type == "MINUS" and isinstance(operand, Literal):
            return Literal(-operand.number, operand.dimension)
        return Apply("neg" if operator.type == "MINUS" else "not", (operand,))


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Nodes())


@lru_cache(maxsize=4096)
def parse(text: str) -> Node:
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise InputError(
            f"an expression of {len(text):,} characters is past the limit of {MAX_EXPRESSION_CHARACTERS:,}",
            "Give its parts names under `params`.",
        )
    if number := _LONE_NUMBER.fullmatch(text):
        return _literal(number[1], number[2])
    if _LONE_NAME.fullmatch(text) and text not in KEYWORDS:
        return Name(str(text))
    try:
        node: Node = _parser().parse(text)  # type: ignore[assignment]
    except UnexpectedInput as error:
        raise _explain(text, error) from None
    if _depth(node) > MAX_NESTING:
        raise InputError(f"an expression is nested deeper than {MAX_NESTING}", "Give its parts names under `params`.")
    return node


def names_in(node: Node) -> Iterator[str]:
    return (mention.name for mention in mentions_in(node))


def mentions_in(node: Node) -> Iterator[Name]:
    if isinstance(node, Name):
        yield node
    elif isinstance(node, Apply):
        for operand in node.operands:
            yield from mentions_in(operand)


def _depth(root: Node) -> int:
    depth, level = 0, [root]
    while level:
        depth += 1
        level = [operand for node in level if isinstance(node, Apply) for operand in node.operands]
    return depth


def _explain(text: str, error: UnexpectedInput) -> InputError:
    for pattern, cause, remedy in _TYPOS:
        if re.search(pattern, text):
            return InputError(f"'{text}': {cause}", remedy)
    found = error.char if isinstance(error, UnexpectedCharacters) else ""
    if isinstance(error, UnexpectedToken):
        found = str(error.token)
    if found in UNITS:
        return InputError(
            f"'{text}': the unit '{found}' may only follow a number or '/'", f"Multiply: `... * 1 {found}`."
        )
    problem = f"'{found}' is not expected there" if found else "it ends too early"
    return InputError(f"'{text}' cannot be read: {problem}", "Write a number with its unit, a name, or sums of them.")
