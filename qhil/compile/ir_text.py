"""Prints IR as text and reads it back, with errors that name the line."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Sequence
from io import StringIO

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Dialect, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, MultipleSpansParseError, ParseError

from qhil.compile.locations import location_attribute, refusal
from qhil.support.errors import InputError, Location


def mlir_text(op: Operation, generic: bool = False) -> str:
    stream = StringIO()
    _UnicodePrinter(stream, print_generic_format=generic).print_op(op)
    return stream.getvalue() + "\n"


def quoted(text: str) -> str:
    """Return a string literal that keeps the letters of any alphabet, where xDSL would write their bytes."""
    return f'"{"".join(map(_escaped, text))}"'


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if character.isprintable():
        return character
    return "".join(f"\\{byte:02X}" for byte in character.encode(errors="surrogateescape"))


class _UnicodePrinter(Printer):
    def print_string_literal(self, string: str) -> None:
        self.print_string(quoted(string))


def new_context(dialects: Sequence[Dialect], kind: type[Context] = Context) -> Context:
    """Return a context with these dialects, and with those of xDSL's that have other names."""
    context = kind()
    for name, factory in get_all_dialects().items():
        if all(dialect.name != name for dialect in dialects):
            context.register_dialect(name, factory)
    for dialect in dialects:
        context.load_dialect(dialect)
    return context


def parse_module(context: Context, text: str, file: str) -> ModuleOp:
    """Each op that names no location of its own gets its place in the text."""
    parser = _LocatingParser(context, text, file)
    try:
        return parser.parse_module()
    except ParseError as error:
        span = error.refs[0][0] if isinstance(error, MultipleSpansParseError) and error.refs else error.span
        unknown = "is not registered" in error.msg
        remedy = (
            "docs/reference/catalyst.md lists the operations that a circuit may hold."
            if unknown
            else "Check the syntax here."
        )
        raise InputError(error.msg, remedy, parser.locate(span.start)) from None
    except KeyError as error:
        # xDSL's way of finding that a block's name was taken.
        raise InputError(f"{error} is defined twice", location=parser.locate(parser.pos)) from None
    except (DiagnosticException, ValueError, OverflowError) as error:
        raise InputError(str(error), location=parser.locate(parser.pos)) from None


_COMMENT_OR_STRING = re.compile(r'//[^\n]*|"(?:[^"\\\n\v\f]|\\["nt\\]|\\[0-9a-fA-F]{2})*+"|"')


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file = file
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        # xDSL's lexer takes exponential time over a string that it cannot close.
        for match in _COMMENT_OR_STRING.finditer(text):
            if match[0] == '"':
                cause = "this string does not end on its line, or has an unknown escape"
                raise InputError(cause, "Close it with a quote.", self.locate(match.start()))
        # The first token is read as the parser is made.
        try:
            super().__init__(context, text, file)
        except ParseError as error:
            raise InputError(error.msg, location=self.locate(error.span.start)) from None

    def locate(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        return Location(self._file, line, offset - self._line_starts[line - 1] + 1)

    def parse_optional_str_literal(self) -> str | None:
        """xDSL takes a literal for bytes if it has both an escape and a letter outside ASCII."""
        if (text := super().parse_optional_str_literal()) is not None:
            return text
        data = self.parse_optional_bytes_literal()
        return None if data is None else data.decode(errors="surrogateescape")

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = location_attribute(self.locate(start))
        return op


def verify(module: ModuleOp) -> None:
    try:
        module.verify()
    except DiagnosticException:
        # xDSL does not say which op failed.
        for op in module.walk(region_first=True):
            try:
                op.verify(verify_nested_ops=False)
            except DiagnosticException as error:
                raise refusal(op, f"{op.name}: {error}") from None
        raise
