"""Reads OpenQASM 2 and 3. What qhil does not support is refused at its first word.

The reference parser takes about a millisecond a gate at its fastest, which is all the time that a gate may take here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import pairwise
from typing import TypeVar

from qhil.compile.circuits.qasm import tree
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_NESTING
from qhil.model.spec.files import unix_lines
from qhil.support.errors import InputError, Location

Item = TypeVar("Item")

_DIGITS = r"[0-9][0-9_]*"
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ms": 1e-3, "s": 1.0}
_DECIMAL = rf"(?:{_DIGITS}\.?[0-9_]*|\.{_DIGITS})(?:[eE][+-]?[0-9]+)?"
_TOKEN = re.compile(
    rf"""\n|//[^\n]*|/\*.*?\*/|0[xXbo]\w+|{_DECIMAL}(?:[ \t]*(?:{"|".join(_SECONDS)}|dt)\b)?"""
    r"""|\$?\w+|"[^"\n]*"|'[^'\n]*'"""
    r"|->|/\*|\*\*|&&|\|\||<<|>>|\+\+|[-+*/=!<>|&^]=|\S",
    re.DOTALL,
)
_DURATION = re.compile(rf"({_DECIMAL})\s*({'|'.join(_SECONDS)})")
_END = "the end of the file"
_MOST_TOKENS = 400

_CLASSICAL_TYPES = ("int", "uint", "float", "angle", "duration", "bool")
_BINDING = {
    operator: strength
    for strength, operators in enumerate(("||", "&&", "|", "^", "&", "== !=", "< <= > >=", "<< >>", "+ -", "* / %"), 1)
    for operator in operators.split()
}
_PREFIX_BINDING = max(_BINDING.values()) + 1
_UNSUPPORTED = {
    **dict.fromkeys(("defcalgrammar", "defcal", "cal", "opaque"), "Pulses come from the bench's calibration."),
    **dict.fromkeys(("ctrl", "negctrl", "inv", "pow"), "Use a standard gate, or define one with `gate`."),
    **dict.fromkeys(("while", "break", "continue", "switch", "end"), "Use `for` and `if`."),
    **dict.fromkeys(("def", "extern", "return"), "Write the statements out, or define a `gate`."),
    **dict.fromkeys(("box", "stretch", "durationof"), "Use `barrier`, and `delay` with a fixed time."),
    **dict.fromkeys(("let", "array", "complex", "pragma", "nop", "#", "@"), "Write the circuit without it."),
}


def too_many_statements(location: Location | None = None) -> InputError:
    cause = f"written out, the circuit is past the limit of {MAX_CIRCUIT_STATEMENTS:,} statements"
    return InputError(cause, "Use a `for` that neither measures nor uses its variable: it stays a loop.", location)


def parse_qasm(text: str, locate: Callable[[int], Location]) -> tuple[tuple[tree.Statement, ...], int]:
    """Return the statements and the version, which is 3 unless the text shows otherwise.

    `locate` gives the place of a line.
    """
    parser = _Parser(text, locate)
    return parser.program(), parser.version


class _Parser:
    def __init__(self, text: str, locate: Callable[[int], Location]) -> None:
        self.version = 3
        self._locate = locate
        self._tokens: list[str] = []
        self._lines: list[int] = []
        self._at = self._depth = 0
        line, ends = 1, 0
        for match in _TOKEN.finditer(unix_lines(text)):
            if (token := match[0]) == "/*":
                raise InputError("this comment never ends", "Close it with `*/`.", locate(line))
            if token == "\n" or token.startswith(("//", "/*")):
                line += token.count("\n")
            else:
                self._tokens.append(token)
                self._lines.append(line)
                if token == ";" and (ends := ends + 1) > MAX_CIRCUIT_STATEMENTS:
                    raise too_many_statements(locate(line))
        self._tokens += [_END, _END]
        self._lines += 2 * (self._lines[-1:] or [1])

    def program(self) -> tuple[tree.Statement, ...]:
        if self._accept("OPENQASM"):
            if not re.fullmatch(r"[23](\.\d+)?", self._next):
                raise self._error(f"OpenQASM version '{self._next}' is not supported", "Use 2.0 or 3.")
            self.version = int(self._take()[0])
            self._expect(";")
        elif '"qelib1.inc"' in self._tokens and {"qubit", "bit", "const", "input"}.isdisjoint(self._tokens):
            self.version = 2
        return self._statements(_END)

    @property
    def _next(self) -> str:
        return self._tokens[self._at]

    def _take(self) -> str:
        if self._next == _END:
            raise self._unexpected("more")
        self._at += 1
        return self._tokens[self._at - 1]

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
        found = _END if self._next == _END else f"'{self._next}'"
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

    def _statements(self, closing: str) -> tuple[tree.Statement, ...]:
        statements: list[tree.Statement] = []
        while not self._accept(closing):
            statements += self._statement()
        return tuple(statements)

    def _body(self) -> tuple[tree.Statement, ...]:
        return self._nested(lambda: self._statements("}") if self._accept("{") else self._statement())

    def _statement(self) -> tuple[tree.Statement, ...]:
        where = self._locate(self._lines[self._at])
        self._refuse_unsupported()
        word = self._next
        if word in ("qreg", "creg") or (
            self.version == 3 and word in ("qubit", "bit", "const", "input", "output", *_CLASSICAL_TYPES)
        ):
            return self._declaration(where)
        if not word.isidentifier():
            raise self._unexpected("a statement")
        if self._tokens[self._at + 1] in ("=", "[", "+=", "-=", "*=", "/=", "|=", "&=", "^=") and word != "delay":
            return (self._assignment(where, self._reference()),)
        self._take()
        return (self._keyword_or_gate(where, word),)

    def _keyword_or_gate(self, where: Location, word: str) -> tree.Statement:
        if word == "include":
            if self._next[0] not in "\"'":
                raise self._unexpected("a file name in quotes")
            include = tree.Include(where, self._take()[1:-1])
            self._expect(";")
            return include
        if word == "gate":
            name = self._name()
            parameters = self._list(self._name, ")") if self._accept("(") else ()
            return tree.Define(
                where, name, parameters, self._list(self._name, "{"), self._nested(lambda: self._statements("}"))
            )
        if word == "measure":
            measure = tree.Measure(where, self._reference(), self._reference() if self._accept("->") else None)
            self._expect(";")
            return measure
        if word == "if":
            self._expect("(")
            condition = self._expression()
            self._expect(")")
            return tree.If(where, condition, self._body(), self._body() if self._accept("else") else ())
        if word == "for":
            return self._for(where)
        opening, closing = "[]" if word == "delay" else "()"
        arguments = self._list(self._expression, closing) if self._accept(opening) else ()
        return tree.Call(where, word, arguments, self._list(self._reference, ";"))

    def _assignment(self, where: Location, target: tree.Reference) -> tree.Measure:
        if not (self._accept("=") and self._accept("measure")):
            if target.name.startswith("switch_dummy"):  # Qiskit begins a `switch` so.
                raise InputError("'switch' is not supported", _UNSUPPORTED["switch"], where)
            cause = f"an assignment to '{target.name}' is not supported"
            raise InputError(cause, "Only `measure` can set a variable.", where)
        measure = tree.Measure(where, self._reference(), target)
        self._expect(";")
        return measure

    def _size(self) -> tree.Expression | None:
        if not self._accept("["):
            return None
        size = self._expression()
        self._expect("]")
        return size

    def _declaration(self, where: Location) -> tuple[tree.Statement, ...]:
        is_input = self._accept("input")
        _ = is_input or self._accept("const") or self._accept("output")
        self._refuse_unsupported()
        if self._next not in ("qreg", "creg", "qubit", "bit", *_CLASSICAL_TYPES):
            raise self._unexpected("a type")
        kind = self._take()
        if kind in ("qreg", "creg"):
            kind, name, size = "qubit" if kind == "qreg" else "bit", self._name(), self._size()
        else:
            size, name = self._size(), self._name()
        if self._next == "=" and self._tokens[self._at + 1] == "measure":
            return tree.Declare(where, kind, name, size), self._assignment(where, tree.Reference(name))
        value = self._expression() if self._accept("=") else None
        self._expect(";")
        return (tree.Declare(where, kind, name, size, value, is_input),)

    def _for(self, where: Location) -> tree.For:
        if self._next in _CLASSICAL_TYPES:
            self._take()
            self._size()
        variable = self._name()
        self._expect("in")
        over: tree.Expression | tree.Span | tree.Listed | None = None
        if self._accept("{"):
            over = tree.Listed(self._list(self._expression, "}"))
        elif self._accept("["):
            over = self._subscript()
        if not isinstance(over, tree.Span | tree.Listed):
            raise InputError("this kind of 'for' is not supported", "Loop over `[first:last]` or `{a, b}`.", where)
        start = self._at
        body = self._body()
        # An inner loop may have a variable of the same name, as Qiskit's `_` is.
        used = (word for word, after in pairwise(self._tokens[start : self._at + 1]) if after != "in")
        return tree.For(where, variable, over, body, {variable, "measure"}.isdisjoint(used))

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
        if self._accept("**") or (self.version == 2 and self._accept("^")):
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
        if token != "pow":
            self._refuse_unsupported()
        if self._tokens[self._at + 1] == "(" or (self.version == 3 and token in _CLASSICAL_TYPES):
            self._take()
            width = self._size()
            self._expect("(")
            return tree.Apply(token, (*self._list(self._expression, ")"), *(() if width is None else (width,))))
        return self._reference()

    def _number(self) -> tree.Expression:
        token = self._next
        if token.endswith("dt"):
            raise self._error("the unit 'dt' is not supported", "Give the time in ns or us.")
        number: tree.Expression
        try:
            if token.replace("_", "").isdecimal():
                number = int(token)
            elif token[:2] in ("0x", "0X", "0b", "0o"):
                number = int(token, 0)
            elif duration := _DURATION.fullmatch(token):
                number = tree.Seconds(float(duration[1]) * _SECONDS[duration[2]])
            else:
                number = float(token)
        except ValueError:
            raise self._unexpected("a number") from None
        self._take()
        return number
