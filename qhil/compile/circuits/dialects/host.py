"""Reads the ops that Catalyst prints and no dialect here defines: StableHLO, buffers, observables and the like.

MLIR prints each op on one line, with its results' types last. So such an op keeps that line as its text, and is
printed back from it.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any, ClassVar, Self

from xdsl.context import Context
from xdsl.dialects.builtin import IndexType, StringAttr, UnregisteredAttr, i1
from xdsl.ir import Attribute, Operation, TypeAttribute
from xdsl.irdl import traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator, NoTerminator

from qhil.compile.fast_ops import create, defined_operand, move_to

_TEXT = "qhil.text"
_WHOLE = ("stablehlo", "chlo", "llvm", "transform", "catalyst", "gradient", "mitigation", "index", "bufferization")
_PARTLY_DEFINED = ("quantum", "arith", "math", "complex", "tensor", "memref", "linalg")
_OTHER_SYNTAX = re.compile(
    r"(memref|tensor)\.(subview|copy|cast|concat|insert|\w+_shape|\w+_slice)|linalg\.(?!generic|yield)\w+"
)
"""xDSL has these ops, but does not read all that MLIR prints of them."""

_OPERAND = re.compile(r'"[^"]*"|(%[\w$.-]+(?:#\d+)?)')
_RESULT = re.compile(r"%[\w$.-]+(?::(\d+))?")
_LINE_END = re.compile(r"\s*(?: loc\(.*\))?\s*(?://.*)?$", re.MULTILINE)
_BEFORE_RESULTS = re.compile(r"(?:.* : )?.*(?: -> | to | into )(?!.* : )|.* : ")


class HostOp(Operation):
    """It is in generic form, and has its details as properties."""

    traits = traits_def(NoTerminator())
    in_generic_form: ClassVar[type[HostOp]]

    def verify_(self) -> None:
        """The interpreter refuses what it cannot make sense of."""

    @property
    def text(self) -> str:
        """This is all that follows the op's name, with `%` for each operand."""
        if isinstance(text := self.attributes.get(_TEXT), StringAttr):
            return text.data
        return ", ".join(f"{name} = {value}" for name, value in (self.properties | self.attributes).items())

    def numbers(self, *keys: str) -> list[int]:
        """Return the numbers that the op gives under any of these names, or none."""
        found = re.search(rf"\b(?:{'|'.join(keys)}) = (?:\[([^\]]*)|array<i64([^>]*)|(-?\d+))", self.text)
        return [int(number) for number in re.findall(r"-?\d+", "".join(found.groups("")))] if found else []


class _CustomForm(HostOp):
    @classmethod
    def create(cls, **parts: Any) -> Self:
        kind = cls if _TEXT in parts.get("attributes", ()) else cls.in_generic_form
        return create(kind, **parts)  # type: ignore[return-value]

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        content = parser.lexer.input.content
        start = content.rindex(cls.name, 0, parser.pos) + len(cls.name)
        if cls.name == "transform.named_sequence":
            move_to(parser, end := _closing_brace(content, start))
            return cls.create(attributes={_TEXT: StringAttr(content[start:end].replace("%", "%%"))})
        if cls.name == "stablehlo.while":
            parser.raise_error("'stablehlo.while' is not supported: use Catalyst's `for_loop` in place of JAX's")
        line_end = _LINE_END.search(content, start)
        assert line_end is not None
        line = content[start : line_end.start()]
        has_region, line = line.endswith(" {"), line.removesuffix(" {")
        operands = []
        for found in _OPERAND.finditer(line):
            if found[1]:
                move_to(parser, start + found.start())
                operands.append(defined_operand(parser))
        bound = _RESULT.findall(content, content.rfind("\n", 0, start) + 1, start)
        count, properties = sum(int(size or 1) for size in bound), {}
        if cls.name == "stablehlo.constant":
            move_to(parser, start + max(line.find("dense"), 0))
            properties["value"] = parser.parse_attribute()
        types = cls._result_types(parser, start, line)[-count:] if count else []
        move_to(parser, start + len(line))
        text = _OPERAND.sub(lambda found: "%" if found[1] else found[0].replace("%", "%%"), line)
        return cls.create(
            operands=operands,
            result_types=types * count if len(types) == 1 else types,
            properties=properties,
            attributes={_TEXT: StringAttr(text)},
            regions=[parser.parse_region()] if has_region else [],
        )

    @classmethod
    def _result_types(cls, parser: Parser, start: int, line: str) -> list[Attribute]:
        if cls.name == "llvm.icmp":
            return [i1]
        if (before := _BEFORE_RESULTS.match(line)) is None:
            return [IndexType()]  # The `index` dialect alone states no type.
        move_to(parser, start + before.end())
        types: list[Attribute] = []
        while parser.pos < start + len(line):
            if not (any(map(parser.parse_optional_punctuation, "(,)<>")) or parser.parse_optional_keyword("ctrls")):  # type: ignore[arg-type]
                types.append(parser.parse_type())
        return types

    def print(self, printer: Printer) -> None:
        operands = iter(self.operands)
        for piece in re.split("(%%?)", self.text):
            if piece == "%":
                printer.print_operand(next(operands))
            else:
                printer.print_string(piece.replace("%%", "%"), indent=0)
        for region in self.regions:
            printer.print_string(" ")
            printer.print_region(region)


def _closing_brace(content: str, start: int) -> int:
    depth = 0
    for found in re.compile(r'"[^"\n]*"|\{\s*\n|^\s*\}', re.MULTILINE).finditer(content, start):
        if not found[0].startswith('"') and not (depth := depth + (1 if "{" in found[0] else -1)):
            return found.end()
    return len(content)


@cache
def _host_op(name: str) -> type[Operation]:
    members: dict[str, Any] = {"name": name}
    if name.endswith((".yield", ".return")):
        members["traits"] = traits_def(IsTerminator())
    return type("HostOp", (_CustomForm,), members | {"in_generic_form": type("HostOp", (HostOp,), members)})


_host_attribute = cache(UnregisteredAttr.with_name_and_type)


class CatalystContext(Context):
    """It knows the host's ops, types and attributes too."""

    def get_optional_op(self, name: str, *, dialect_stack: Any = ()) -> type[Operation] | None:
        dialect = name.partition(".")[0]
        if dialect in _WHOLE or _OTHER_SYNTAX.fullmatch(name):
            return _host_op(name)
        known = super().get_optional_op(name, dialect_stack=dialect_stack)
        return known or (_host_op(name) if dialect in _PARTLY_DEFINED else None)

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        is_host = name.partition(".")[0] in _WHOLE
        return _host_attribute(name, True) if is_host else super().get_optional_type(name)  # type: ignore[return-value]

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        is_host = name.partition(".")[0] in (*_WHOLE, "quantum")
        return _host_attribute(name, False) if is_host else super().get_optional_attr(name)
