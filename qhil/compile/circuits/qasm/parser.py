"""Reads OpenQASM 2 and 3. What qhil does not support is refused at its first word.

The reference parser takes about a millisecond a gate at its fastest, which is all the time that a gate may take here.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.words import CLASSICAL_TYPES, END, ExpressionParser
from qhil.model.limits import MAX_NESTING
from qhil.support.errors import InputError, Location

Statements = tuple[tree.Statement, ...]

_ASSIGNING = ("=", "+=", "-=", "*=", "/=", "%=", "|=", "&=", "^=", "<<=", ">>=")
_MODIFIERS = ("ctrl", "negctrl", "inv", "pow")
_JUMPS = {"break": "a loop", "continue": "a loop", "return": "a `def`"}
_OPAQUE_DELAY = re.compile(r"delay(_\d+)?")


def parse_qasm(text: str, locate: Callable[[int], Location]) -> tuple[Statements, int]:
    """Return the statements and the version, which is 3 unless the text shows otherwise.

    `locate` gives the place of a line.
    """
    parser = _Parser(text, locate)
    return parser.program(), parser.version


class _Parser(ExpressionParser):
    def __init__(self, text: str, locate: Callable[[int], Location]) -> None:
        super().__init__(text, locate)
        self._delays: set[str] = set()
        """These `opaque` gates are Qiskit's delays."""
        self._changing = {"measure"}
        """A statement with one of these words changes bits. The subroutines that do are among them."""
        self._changes = 0
        """This counts the assignments and the jumps so far."""
        self._gives_value = False
        self._known_operands: dict[tuple[object, ...], tuple[tree.Reference, ...]] = {}
        self._in_version_3: dict[str, Callable[[Location], Statements]] = {
            "while": self._while,
            "switch": self._switch,
            "box": self._box,
            "def": self._subroutine,
            "let": self._alias,
            "return": self._return,
            "break": lambda where: self._jump(where, "break"),
            "continue": lambda where: self._jump(where, "continue"),
        }

    def program(self) -> Statements:
        if self._accept("OPENQASM"):
            if not re.fullmatch(r"[23](\.\d+)?", self._next):
                raise self._error(f"OpenQASM version '{self._next}' is not supported", "Use 2.0 or 3.")
            self.version = int(self._take()[0])
            self._expect(";")
        elif '"qelib1.inc"' in self._tokens and {"qubit", "bit", "const", "input"}.isdisjoint(self._tokens):
            self.version = 2
        # pytket's extension of version 2 has the exclusive or.
        self._caret_is_power = self.version == 2 and '"hqslib1.inc"' not in self._tokens
        statements = self._statements(END)
        _refuse_jumps(statements, set())
        return statements

    def _statements(self, closing: str) -> Statements:
        statements: list[tree.Statement] = []
        while not self._accept(closing):
            statements += self._statement()
        return tuple(statements)

    def _body(self) -> Statements:
        return self._nested(lambda: self._statements("}") if self._accept("{") else self._statement())

    def _braced(self) -> Statements:
        self._expect("{")
        return self._nested(lambda: self._statements("}"))

    def _condition(self) -> tree.Expression:
        self._expect("(")
        condition = self._expression()
        self._expect(")")
        return condition

    def _statement(self) -> Statements:
        where, word = self._locate(self._lines[self._at]), self._tokens[self._at]
        if word == "opaque" and _OPAQUE_DELAY.fullmatch(self._tokens[self._at + 1]):
            return self._opaque_delay(where)
        self._refuse_unsupported()
        if word in ("qreg", "creg") or (
            self.version == 3 and word in ("qubit", "bit", "const", "input", "output", "array", *CLASSICAL_TYPES)
        ):
            return self._declaration(where)
        if not word.isidentifier():
            if word.startswith(("#pragma", "pragma")):
                return (tree.Pragma(where, self._take().partition("pragma")[2].partition("//")[0].strip()),)
            if word == "{":
                return (tree.Block(where, "scope", self._braced()),)
            raise self._unexpected("a statement")
        if self.version == 3 and word in self._in_version_3:
            return self._in_version_3[self._take()](where)
        if (after := self._tokens[self._at + 1]) in _ASSIGNING or (after == "[" and word != "delay"):
            target = self._reference()
            if self._next not in _ASSIGNING:
                raise self._unexpected("'='")
            return (self._assignment(where, target, self._take()[:-1]),)
        return (self._keyword_or_gate(where, self._take()),)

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
            return tree.If(where, self._condition(), self._body(), self._body() if self._accept("else") else ())
        if word == "for":
            return self._for(where)
        return self._call(where, word)

    def _call(self, where: Location, word: str) -> tree.Call:
        modifiers: list[tree.Apply] = []
        while self.version == 3 and word in _MODIFIERS:
            if len(modifiers) == MAX_NESTING:
                raise self._error(f"this gate has more than {MAX_NESTING} modifiers", "Use fewer.")
            modifiers.append(tree.Apply(word, self._list(self._expression, ")") if self._accept("(") else ()))
            self._expect("@")
            word = self._name()
        opening, closing = "[]" if word == "delay" and word not in self._delays else "()"
        arguments = self._list(self._expression, closing) if self._accept(opening) else ()
        if word in self._delays:
            word, arguments = "delay", tuple(tree.Apply("*", (n, tree.Reference(tree.DELAY_UNIT))) for n in arguments)
        return tree.Call(where, word, arguments, self._operands(), tuple(modifiers))

    def _operands(self) -> tuple[tree.Reference, ...]:
        """A long circuit names the same few again and again, so each list of them is read once."""
        try:
            end = self._tokens.index(";", self._at)
        except ValueError:
            return self._list(self._reference, ";")  # It says what is missing.
        key = self._depth, *self._tokens[self._at : end + 1]
        if key in self._known_operands:
            self._at = end + 1
        else:
            self._known_operands[key] = self._list(self._reference, ";")
        return self._known_operands[key]

    def _opaque_delay(self, where: Location) -> Statements:
        is_first, _ = not self._delays, self._take()
        self._delays.add(self._take())
        self._expect("(")
        self._list(self._name, ")")
        self._list(self._name, ";")
        return (tree.Declare(where, "duration", tree.DELAY_UNIT, None, is_input=True),) if is_first else ()

    def _assignment(self, where: Location, target: tree.Reference, sign: str = "") -> tree.Statement:
        """`sign` is what stands before the `=`."""
        self._changes += 1
        statement: tree.Statement
        if not sign and self._accept("measure"):
            statement = tree.Measure(where, self._reference(), target)
        else:
            value = self._expression()
            statement = tree.Assign(where, target, tree.Apply(sign, (target, value)) if sign else value)
        self._expect(";")
        return statement

    def _typed(self, where: Location, is_named: bool = True) -> tree.Declare:
        self._refuse_unsupported()
        if self._next not in ("qreg", "creg", "qubit", "bit", *CLASSICAL_TYPES):
            raise self._unexpected("a type")
        if (kind := self._take()) in ("qreg", "creg"):
            return tree.Declare(where, "qubit" if kind == "qreg" else "bit", self._name(), self._size())
        size = self._size()
        return tree.Declare(where, kind, self._name() if is_named else "", size)

    def _declaration(self, where: Location) -> Statements:
        role = self._take() if self._next in ("input", "const", "output") else ""
        if self._accept("array"):
            return (self._array(where, role),)
        declared = self._typed(where)
        if role == "output" and declared.kind != "bit":
            cause = f"an `output {declared.kind}` is not supported"
            raise InputError(cause, "Give out bits, and work the number out under the experiment's `derive`.", where)
        has_value = self._accept("=")
        if has_value and self._next == "measure":
            return declared, self._assignment(where, tree.Reference(declared.name))
        value = self._expression() if has_value else None
        self._expect(";")
        return (declared._replace(value=value, is_input=role == "input", is_constant=role == "const"),)

    def _array(self, where: Location, role: str) -> tree.Declare:
        self._expect("[")
        item = self._typed(where, is_named=False)
        self._expect(",")
        lengths, name = self._list(self._expression, "]"), self._name()
        has_items = self._accept("=") and self._accept("{")
        if not has_items or len(lengths) != 1 or item.kind not in CLASSICAL_TYPES or role not in ("", "const"):
            remedy = "An array has one dimension and constant numbers: `array[int, 2] a = {3, 5};`."
            raise InputError("this 'array' is not supported", remedy, where)
        items = self._list(self._expression, "}")
        self._expect(";")
        if isinstance(lengths[0], int) and lengths[0] != len(items):
            raise InputError(f"this array of {lengths[0]} is given {len(items)} items", "Make them agree.", where)
        return item._replace(name=name, value=tree.Listed(items))

    def _alias(self, where: Location) -> Statements:
        name = self._name()
        self._expect("=")
        parts = [self._reference()]
        while self._accept("++"):
            parts.append(self._reference())
        self._expect(";")
        return (tree.Alias(where, name, tuple(parts)),)

    def _for(self, where: Location) -> tree.For:
        if self._next in CLASSICAL_TYPES:
            self._take()
            self._size()
        variable = self._name()
        self._expect("in")
        over: tree.Expression | tree.Span | tree.Listed
        if self._accept("{"):
            over = tree.Listed(self._list(self._expression, "}"))
        elif not self._accept("["):
            over = tree.Reference(self._name())
        elif not isinstance(over := self._subscript(), tree.Span | tree.Listed):
            raise InputError("this kind of 'for' is not supported", "Loop over `[first:last]` or `{a, b}`.", where)
        start, changes = self._at, self._changes
        body = self._body()
        # An inner loop may have a variable of the same name, as Qiskit's `_` is.
        used = {word for word, after in pairwise(self._tokens[start : self._at + 1]) if after != "in"}
        is_uniform = changes == self._changes and variable not in used and self._changing.isdisjoint(used)
        return tree.For(where, variable, over, body, is_uniform)

    def _while(self, where: Location) -> Statements:
        self._changes += 1
        return (tree.While(where, self._condition(), self._body()),)

    def _jump(self, where: Location, kind: str) -> Statements:
        self._changes += 1
        self._expect(";")
        return (tree.Jump(where, kind),)

    def _return(self, where: Location) -> Statements:
        if self._gives_value == (self._next == ";"):
            cause = "a `return` has a value exactly when its `def` declares one"
            raise InputError(cause, "Declare it as in `def f(qubit a) -> bit`, or remove it.", where)
        if not self._gives_value:
            return self._jump(where, "return")
        return self._assignment(where, tree.Reference(tree.RESULT)), tree.Jump(where, "return")

    def _switch(self, where: Location) -> Statements:
        """Each case is an `if`, in the `else` of the one before."""
        start, tested = self._at, self._condition()
        if any(word in self._changing for word in self._tokens[start : self._at]):
            raise InputError("a 'switch' on a call is not supported", "Assign its value to a variable first.", where)
        self._expect("{")
        cases: list[tuple[Location, tree.Expression, Statements]] = []
        while self._next == "case":
            at, _ = self._locate(self._lines[self._at]), self._take()
            tests: list[tree.Expression] = [tree.Apply("==", (tested, n)) for n in self._list(self._expression, "{")]
            if not tests:
                raise InputError("this 'case' has no value", "Give it one.", at)
            either = reduce(lambda *two: tree.Apply("||", two), tests)
            cases.append((at, either, self._nested(lambda: self._statements("}"))))
        statements = self._braced() if self._accept("default") else ()
        self._expect("}")
        for at, condition, body in reversed(cases):
            statements = (tree.If(at, condition, body, statements),)
        return (tree.Block(where, "scope", statements),)

    def _box(self, where: Location) -> Statements:
        if self._next == "[":
            remedy = "Remove the duration, and fill the time with `delay`."
            raise InputError("a 'box' with a duration is not supported", remedy, where)
        return (tree.Block(where, "box", self._braced()),)

    def _subroutine(self, where: Location) -> Statements:
        name = self._name()
        self._expect("(")
        parameters = self._list(lambda: self._typed(where), ")")
        result = self._typed(where, is_named=False) if self._accept("->") else None
        if len({each.name for each in parameters}) < len(parameters) or (result and result.kind == "qubit"):
            raise InputError(f"'{name}' has two arguments of one name, or gives a qubit", "Mend its first line.", where)
        self._gives_value, start, changes = result is not None, self._at, self._changes
        body = self._braced()
        self._gives_value = False
        _refuse_jumps(body, {"return"})
        if result is not None or changes != self._changes or self._changing & {*self._tokens[start : self._at]}:
            self._changing.add(name)
        return (tree.Subroutine(where, name, parameters, result, body),)


def _refuse_jumps(statements: Statements, allowed: set[str]) -> None:
    for statement in statements:
        if type(statement) is not tree.Call and (stray := tree.jumps_out(statement) - allowed):
            cause = f"'{min(stray)}' stands outside {_JUMPS[min(stray)]}"
            raise InputError(cause, "Remove it, or move it inside one.", statement.location)
