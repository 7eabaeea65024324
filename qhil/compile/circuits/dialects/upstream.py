"""xDSL's `arith` and `memref`, with the two things that Catalyst prints and they cannot read."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IndexType, MemRefType, StringAttr, TensorType, UnitAttr
from xdsl.ir import Attribute, Dialect
from xdsl.irdl import irdl_op_definition, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from qhil.compile.fast_ops import extended


@irdl_op_definition
class RemfOp(arith.FloatingPointLikeBinaryOperation):
    """Catalyst uses this to wrap the angles that are known only at run time."""

    name = "arith.remf"

    traits = traits_def(Pure())


class GlobalOp(memref.GlobalOp):
    """This also has the custom form, in which Catalyst leaves its constants and its qubit map."""

    @classmethod
    def of_indices(cls, name: str, numbers: Sequence[int]) -> Self:
        kind, shape = IndexType(), [len(numbers)]
        properties: dict[str, Attribute] = {
            "sym_name": StringAttr(name),
            "sym_visibility": StringAttr("private"),
            "constant": UnitAttr(),
            "type": MemRefType(kind, shape),
            "initial_value": DenseIntOrFPElementsAttr.from_list(TensorType(kind, shape), numbers),
        }
        return cls.create(properties=properties)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.sym_visibility} {'constant ' * ('constant' in self.properties)}")
        printer.print_symbol_name(self.sym_name.data)
        printer.print_string(f" : {self.type} = {str(self.initial_value).rpartition(' : ')[0]}")
        printer.print_op_attributes({key: value for key, value in self.properties.items() if key == "alignment"})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        properties: dict[str, Attribute] = {"sym_visibility": StringAttr(parser.parse_str_literal())}
        if parser.parse_optional_keyword("constant"):
            properties["constant"] = UnitAttr()
        properties["sym_name"] = parser.parse_symbol_name()
        parser.parse_punctuation(":")
        properties["type"] = kind = parser.parse_type()
        if not isinstance(kind, MemRefType):
            parser.raise_error("expected a memref type")
        parser.parse_punctuation("=")
        parser.parse_keyword("dense")
        contents = TensorType(kind.element_type, kind.shape)
        properties["initial_value"] = parser.parse_dense_int_or_fp_elements_attr(contents)
        return cls.create(properties=properties | parser.parse_optional_attr_dict())


Arith = extended(arith.Arith, RemfOp)
MemRef = Dialect(
    "memref",
    [GlobalOp if op is memref.GlobalOp else op for op in memref.MemRef.operations],
    list(memref.MemRef.attributes),
)
