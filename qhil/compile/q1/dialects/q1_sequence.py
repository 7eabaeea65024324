"""The `q1_sequence` dialect: the program of one sequencer, with its tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, ModuleOp, StringAttr
from xdsl.ir import Attribute, Block, Dialect, Operation, ParametrizedAttribute, Region
from xdsl.irdl import irdl_attr_definition, traits_def
from xdsl.traits import IsolatedFromAbove

from qhil.compile.fast_ops import create, region_of
from qhil.compile.locations import refusal
from qhil.compile.q1.dialects.attributes import immediate_kind
from qhil.compile.q1.dialects.verifier import verify_body

_EMPTY_TABLES: dict[str, Attribute] = dict.fromkeys(("waveforms", "weights", "acquisitions"), ArrayAttr(()))


@irdl_attr_definition
class WaveformAttr(ParametrizedAttribute):
    name = "q1_sequence.waveform"

    waveform_name: StringAttr
    index: Attribute
    samples: Attribute


@irdl_attr_definition
class WeightAttr(ParametrizedAttribute):
    name = "q1_sequence.weight"

    weight_name: StringAttr
    index: Attribute
    samples: Attribute


@irdl_attr_definition
class AcquisitionAttr(ParametrizedAttribute):
    name = "q1_sequence.acquisition"

    acquisition_name: StringAttr
    index: Attribute
    bin_count: Attribute


class SequenceOp(Operation):
    """Its body is structured, a graph or flat. The passes carry the tables along and never read them."""

    name = "q1_sequence.sequence"
    traits = traits_def(IsolatedFromAbove())

    @classmethod
    def around(cls, block: Block, name: str) -> Self:
        named = {"sym_name": StringAttr(name)}
        return create(cls, properties=_EMPTY_TABLES, attributes=named, regions=[region_of(block)])

    @property
    def body(self) -> Region:
        return self.regions[0]

    @property
    def is_graph(self) -> bool:
        entry = self.body.first_block
        return entry is not self.body.last_block or (entry is not None and entry.first_use is not None)

    def verify(self, verify_nested_ops: bool = True) -> None:
        """This stands in for xDSL's walk, which counts a region's blocks once for each block."""
        if len(self.regions) != 1 or self.body.first_block is None or self.operands or self.results:
            raise refusal(self, "a sequence takes one region that is not empty, and has no operands or results")
        if verify_nested_ops:
            verify_body(self)


def sequences(module: ModuleOp) -> Iterator[SequenceOp]:
    for op in module.ops:
        if isinstance(op, SequenceOp):
            yield op
        elif isinstance(op, ModuleOp):
            yield from sequences(op)


Q1Sequence = Dialect(
    "q1_sequence",
    [SequenceOp],
    [
        WaveformAttr,
        WeightAttr,
        AcquisitionAttr,
        immediate_kind("q1_sequence.waveform_table_index", 0, 1023),
        immediate_kind("q1_sequence.weight_table_index", 0, 31),
        immediate_kind("q1_sequence.acq_table_index", 0, 31),
        immediate_kind("q1_sequence.bin_count_imm", 0, 7_000_000),
    ],
)
