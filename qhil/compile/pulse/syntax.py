"""The syntax that the `pulse` and `kernel` dialects share: `dialect.op(name = value, ...)`, and then its regions."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Self

from xdsl.dialects.builtin import ArrayAttr, IntAttr
from xdsl.ir import Attribute, Block, Data, Operation, Region
from xdsl.irdl import IRDLOperation
from xdsl.parser import Parser
from xdsl.printer import Printer

from qhil.compile.fast_ops import QuickOp
from qhil.compile.pulse.attributes import (
    AxesAttr,
    ConditionAttr,
    EnvelopeAttr,
    OriginAttr,
    RowsAttr,
    ValueAttr,
    WindowAttr,
)
from qhil.compile.pulse.notation import BARE, Reader, Sweep, Unit, Writer
from qhil.support.errors import Location, suggest

NOWHERE = OriginAttr(Location("<IR>"))
"""An op gets this origin where its text gives none."""

_NOTATIONS: dict[type[Data[Any]], tuple[Callable[[Writer, Any], str], Callable[[Reader], Any]]] = {
    AxesAttr: (Writer.axes, Reader.axes),
    ConditionAttr: (Writer.condition, Reader.condition),
    EnvelopeAttr: (Writer.envelope, Reader.envelope),
    OriginAttr: (Writer.origin, Reader.origin),
    RowsAttr: (Writer.rows, Reader.rows),
    WindowAttr: (Writer.window, Reader.window),
}
_PLACES = {"axes": -4, "turns": -4, "channel": -3, "start": -2, "duration": -1, "origin": 1}
"""Properties are printed in this order. The others stand at 0, in the order in which they were set."""

_sweep_being_read: ContextVar[Sweep | None] = ContextVar("sweep", default=None)
"""xDSL parses a region before its op exists, so the ops inside cannot ask their parent for the axes."""


class ReadableOp(IRDLOperation, QuickOp):
    @classmethod
    def unit_of(cls, name: str) -> Unit:
        return BARE

    @classmethod
    def implied(cls) -> Mapping[str, Attribute]:
        """Return what each of the op's properties is where the text leaves it out."""
        return {"origin": NOWHERE}

    @classmethod
    def sweep_in(cls, properties: Mapping[str, Attribute]) -> Sweep | None:
        """Return the axes that this op sets for its own values and for those inside it, if it sets any."""
        return None

    @classmethod
    def turns_in(cls, properties: Mapping[str, Attribute]) -> Sweep:
        """Return the axis that a loop adds to those around it."""
        return {}

    def print(self, printer: Printer) -> None:
        writer, implied = Writer(_sweep_around(self)), self.implied()

        def print_property(name: str) -> None:
            content = self.properties[name]
            printer.print_string(f"{name} = ")
            if (text := _text_of(content, self.unit_of(name), writer)) is None:
                printer.print_attribute(content)
            else:
                printer.print_string(text)

        names = [name for name, content in self.properties.items() if content != implied.get(name)]
        with printer.in_parens():
            printer.print_list(sorted(names, key=lambda name: _PLACES.get(name, 0)), print_property)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region, print_entry_block_args=False, print_empty_block=False)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        definitions, properties = cls.get_irdl_definition().properties, dict[str, Attribute]()

        def sweep() -> Sweep:
            return (cls.sweep_in(properties) or _sweep_being_read.get() or {}) | cls.turns_in(properties)

        def parse_property() -> None:
            start, name = parser.pos, parser.parse_identifier()
            if name not in definitions:
                parser.raise_error(f"{cls.name} has no '{name}'. {suggest(name, definitions)}", start)
            if name in properties:
                parser.raise_error(f"'{name}' is given twice", start)
            parser.parse_punctuation("=")
            kind = next(iter(definitions[name].constr.get_bases() or ()), None)
            properties[name] = _parse_content(parser, kind, cls.unit_of(name), Reader(parser, sweep()))

        parser.parse_comma_separated_list(parser.Delimiter.PAREN, parse_property)
        for name, content in cls.implied().items():
            if name in definitions:
                properties.setdefault(name, content)
        regions, token = [], _sweep_being_read.set(sweep())
        try:
            while (region := parser.parse_optional_region()) is not None:
                regions.append(region if region.blocks else Region(Block()))
        finally:
            _sweep_being_read.reset(token)
        return cls.create(properties=properties, regions=regions)


def _sweep_around(op: Operation | None) -> Sweep:
    turns: Sweep = {}
    while op is not None:
        if isinstance(op, ReadableOp):
            if sweep := op.sweep_in(op.properties):
                return sweep | turns
            turns = op.turns_in(op.properties) | turns
        op = op.parent_op()
    return turns


def _text_of(content: Attribute, unit: Unit, writer: Writer) -> str | None:
    """Return None for an attribute that xDSL's own syntax serves."""
    if isinstance(content, ValueAttr):
        return writer.value(content.data, unit)
    if isinstance(content, IntAttr):
        return str(content.data)
    if isinstance(content, ArrayAttr):
        return str([number.data for number in content])
    for kind, (write, _) in _NOTATIONS.items():
        if isinstance(content, kind):
            return write(writer, content.data)
    return None


def _parse_content(parser: Parser, kind: type[Attribute] | None, unit: Unit, reader: Reader) -> Attribute:
    if reader.is_at_attribute():
        return parser.parse_attribute()
    if kind is ValueAttr:
        return ValueAttr(reader.value(unit))
    if kind is IntAttr:
        return IntAttr(int(parser.parse_integer()))
    if kind is ArrayAttr:
        numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        return ArrayAttr([IntAttr(int(number)) for number in numbers])
    for known, (_, read) in _NOTATIONS.items():
        if kind is known:
            return known(read(reader))
    return parser.parse_attribute()
