"""The words of an OpenQASM program, and the expressions that they make."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from qhil.compile.circuits.qasm import tree
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_NESTING
from qhil.model.spec.files import unix_lines
from qhil.support.errors import InputError, Location

Item = TypeVar("Item")

DT_SECONDS = 1e-9
"""Both kinds of instrument count time in nanoseconds."""

_DIGITS = r"[0-9][0-9_]*"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ms": 1e-3, "s": 1.0}
_SECONDS["dt"] = DT_SECONDS
_DECIMAL = rf"(?:{_DIGITS}\.?[0-9_]*|\.{_DIGITS})(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(
    rf"""[][;(),\n]|//[^\n]*|/\*.*?\*/|0[xXbo]\w+|{_DECIMAL}(?:[ \t]*(?:{"|".join(_SECONDS)})\b)?"""
    r"|\#pragma\b[^\n]*|pragma[ \t]+[A-Za-z][^\n]*"
    r"""|\$?\w+|"[^"\n]*"|'[^'\n]*'"""
    r"|->|/\*|\*\*|&&|\|\||<<=?|>>=?|\+\+|[-+*/%=!<>|&^]=|\S",
    re.DOTALL,
)
_DURATION = re.compile(rf"({_DECIMAL})\s*({'|'.join(_SECONDS)})")
END = "the end of the file"
_MOST_TOKENS = 400

CLASSICAL_TYPES = ("int", "uint", "float", "angle", "duration", "bool")
_BINDING = {
    operator: strength
    for strength, operators in enumerate(("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"), 1)
    for operator in operators.split()
}
_PREFIX_BINDING = max(_BINDING.values()) + 1
_UNSUPPORTED = {
    **dict.fromkeys(("defcalgrammar", "defcal", "cal", "opaque"), "Pulses come from the bench's calibration."),
    "end": "Put the rest of the program in an `else`.",
    "extern": "An instrument cannot call other programs. Define it with `def`.",
    **dict.fromkeys(("stretch", "durationof"), "Use `barrier`, and `delay` with a fixed time."),
    **dict.fromkeys(("complex", "nop", "#", "@"), "Write the circuit without it."),
}


def too_many_statements(location: Location | None = None) -> InputError:
    cause = f"written out, the circuit is past the limit of {MAX_CIRCUIT_STATEMENTS:,} statements"
    return InputError(cause, "Use a `for` that neither measures nor uses its variable: it stays a loop.", location)


class ExpressionParser:
    def __init__(self, text: str, locate: Callable[[int], Location]) -> None:
        self.version = 3
        self._caret_is_power = False
        self._locate = locate
        self._tokens: list[str] = []
        self._lines: list[int] = []
        self._at = self._depth = 0
        line, ends = 1, 0
        for match in _TOKEN.finditer(unix_lines(text)):
            if (token := match[0]) == "\n":
                line += 1
            elif token[0] == "/" and token.startswith(("//", "/*")):
                if token == "/*":
                    raise InputError("this comment never ends", "Close it with `*/`.", locate(line))
                line += token.count("\n")
            else:
                self._tokens.append(token)
                self._lines.append(line)
                if token == ";" and (ends := ends + 1) > MAX_CIRCUIT_STATEMENTS:
                    raise too_many_statements(locate(line))
        self._tokens += [END, END]
        self._lines += 2 * (self._lines[-1:] or [1])

    @property
    def _next(self) -> str:
        return self._tokens[self._at]

    def _take(self) -> str:
        if (token := self._tokens[self._at]) == END:
            raise self._unexpected("more")
        self._at += 1
        return token

    def _accept(self, token: str) -> bool:
        found = self._tokens[self._at] == token
        self._at += found
        return found

    def _expect(self, token: str) -> None:
        if not self._accept(token):
            if token == ";":
                cause = f"a ';' is missing after '{self._tokens[self._at - 1]}'"
                raise InputError(cause, "End the statement with it.", self._locate(self._lines[self._at - 1]))
            raise self._unexpected(f"'{token}'")

    def _error(self, cause: str, remedy: str) -> InputError:
        return InputError(cause, remedy, self._locate(self._lines[self._at]))

    def _unexpected(self, wanted: str) -> InputError:
        found = END if self._next == END else f"'{self._next}'"
        return self._error(f"expected {wanted}, but found {found}", "Check the syntax here.")

    def _refuse_unsupported(self) -> None:
        word = self._next
        if word in _UNSUPPORTED and (self.version == 3 or word == "opaque"):
            name = word + self._tokens[self._at + 1] if word in "#@" else word
            raise self._error(f"'{name}' is not supported", _UNSUPPORTED[word])

    def _nested(self, read: Callable[[], Item]) -> Item:
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise self._error(f"this is nested deeper than {MAX_NESTING}", "Write it more flatly.")
        item = read()
        self._depth -= 1
        return item

    def _name(self) -> str:
        if not self._next.isidentifier():
            raise self._unexpected("a name")
        return self._take()

    def _list(self, read: Callable[[], Item], closing: str) -> tuple[Item, ...]:
        items = []
        while self._next != closing:
            items.append(read())
            if not self._accept(","):
                break
        self._expect(closing)
        return tuple(items)

    def _size(self) -> tree.Expression | None:
        if not self._accept("["):
            return None
        size = self._expression()
        self._expect("]")
        return size

    def _reference(self) -> tree.Reference:
        name = self._take() if re.fullmatch(r"\$[0-9]{1,9}", self._next) else self._name()
        return tree.Reference(name, self._nested(self._subscript) if self._accept("[") else None)

    def _subscript(self) -> tree.Expression | tree.Span | tree.Listed:
        if self._accept("{"):
            listed = tree.Listed(self._list(self._expression, "}"))
            self._expect("]")
            return listed
        parts = [None if self._next == ":" else self._expression()]
        while len(parts) < 3 and self._accept(":"):
            parts.append(None if self._next in (":", "]") else self._expression())
        self._expect("]")
        if len(parts) == 1 and parts[0] is not None:
            return parts[0]
        return tree.Span(parts[0], parts[1] if len(parts) == 3 else None, parts[-1])

    def _expression(self, weakest: int = 1) -> tree.Expression:
        token = self._next
        if token[0] in "0123456789." and self._tokens[self._at + 1] in (",", ")") and self._depth < MAX_NESTING:
            return self._number()  # Nearly every angle of a long circuit is a bare number.
        left = self._nested(self._operand)
        start = self._at
        while (strength := _BINDING.get(self._next, 0)) >= weakest:
            if self._at - start > _MOST_TOKENS:
                raise self._error(
                    f"this expression is longer than {_MOST_TOKENS} words", "Name parts of it with `const`."
                )
            left = tree.Apply(self._take(), (left, self._expression(strength + 1)))
        return left

    def _operand(self) -> tree.Expression:
        if self._next in ("-", "+", "!", "~"):
            sign, operand = self._take(), self._expression(_PREFIX_BINDING)
            return operand if sign == "+" else tree.Apply("neg" if sign == "-" else sign, (operand,))
        base = self._atom()
        if self._accept("**") or (self._caret_is_power and self._accept("^")):
            return tree.Apply("**", (base, self._expression(_PREFIX_BINDING)))
        return base

    def _atom(self) -> tree.Expression:
        token = self._next
        if token[0] in "0123456789.":
            return self._number()
        if self._accept("("):
            inner = self._expression()
            self._expect(")")
            return inner
        if re.fullmatch(r'"[01][01_]*"', token):
            return tree.BitString(self._take()[1:-1].replace("_", ""))
        if not token.isidentifier():
            raise self._unexpected("a number or a name")
        self._refuse_unsupported()
        if self._tokens[self._at + 1] == "(" or (self.version == 3 and token in CLASSICAL_TYPES):
            self._take()
            width = self._size()
            self._expect("(")
            return tree.Apply(token, (*self._list(self._expression, ")"), *(() if width is None else (width,))))
        return self._reference()

    def _number(self) -> tree.Expression:
        token = self._next
        number: tree.Expression
        try:
            if token.replace("_", "").isdecimal():
                number = int(token)
            elif token[:2] in ("0x", "0X", "0b", "0o"):
                number = int(token, 0)
            elif token[-1].isalpha() and (duration := _DURATION.fullmatch(token)):
                number = tree.Seconds(float(duration[1]) * _SECONDS[duration[2]])
            else:
                number = float(token)
        except ValueError:
            raise self._unexpected("a number") from None
        self._take()
        return number
