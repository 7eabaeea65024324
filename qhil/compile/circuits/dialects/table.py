"""Our `table` dialect, in which a run of a long circuit's gates is one op, with a row for each gate.

The ion passes lower each `table.kind` once, as they would one gate, and hand the rows on. Rows are played in order.
They name qubits by their numbers, in the order of allocation.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from xdsl.dialects.builtin import I64, DenseArrayBase, IntAttr, f64, i64
from xdsl.ir import Dialect, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import NoTerminator
from xdsl.utils.exceptions import VerifyException

from qhil.compile.fast_ops import QuickOp
from qhil.compile.pulse.attributes import JsonAttr
from qhil.support.errors import Location

PHASE = "table.phase"
"""In a kind, an `ion.pulse` with this attribute has for its phase the kind's argument of that number."""


@dataclass(frozen=True)
class Swept:
    """This stands in a row for the table's `swept` operand at `place`."""

    place: int


Entry = float | Swept


class GateRow(NamedTuple):
    """`written` is what the source calls the statement that the gate comes from."""

    gate: str
    numbers: tuple[Entry, ...]
    qubits: tuple[int, ...]
    written: str
    location: Location


class KindRow(NamedTuple):
    """It plays the `table.kind` of this number, with these numbers for its first arguments."""

    kind: int
    numbers: tuple[Entry, ...]
    location: Location


@irdl_attr_definition
class GateRowsAttr(JsonAttr[tuple[GateRow, ...]]):
    name = "table.gate_rows"
    written_as: ClassVar[Any] = tuple[GateRow, ...]


@irdl_attr_definition
class KindRowsAttr(JsonAttr[tuple[KindRow, ...]]):
    name = "table.kind_rows"
    written_as: ClassVar[Any] = tuple[KindRow, ...]


class SweptNumbers:
    """It gathers the `swept` operands of a table that is being made."""

    def __init__(self) -> None:
        self.places: dict[SSAValue, Swept] = {}

    def entry(self, number: float | SSAValue) -> Entry:
        return number if isinstance(number, float | int) else self.places.setdefault(number, Swept(len(self.places)))


class TableOp(IRDLOperation, QuickOp):
    """It takes a value for each qubit that its rows act on, and gives one back. In `rtio` those are events."""

    taken = var_operand_def()
    swept = var_operand_def(f64)
    given = var_result_def()

    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    def check_rows(self, rows: Iterable[GateRow | KindRow]) -> None:
        places = {each.place for row in rows for each in row.numbers if isinstance(each, Swept)}
        if len(self.taken) != len(self.given) or not places <= set(range(len(self.swept))):
            raise VerifyException("a table gives back what it takes, and has each swept number that its rows name")


@irdl_op_definition
class GatesOp(TableOp):
    """Each row is a `quantum.custom`."""

    name = "table.gates"

    rows = prop_def(GateRowsAttr)

    @staticmethod
    def of(qubits: Sequence[SSAValue], swept: SweptNumbers, rows: Sequence[GateRow]) -> GatesOp:
        return GatesOp.build(
            operands=[qubits, list(swept.places)],
            result_types=[[qubit.type for qubit in qubits]],
            properties={"rows": GateRowsAttr(tuple(rows))},
        )

    def verify_(self) -> None:
        self.check_rows(self.rows.data)


@irdl_op_definition
class PlayOp(TableOp):
    """Each row plays a kind, once all of that kind's ions are free. `ions` has the ion of each value that it takes."""

    name = "table.play"

    ions = prop_def(DenseArrayBase[I64])
    rows = prop_def(KindRowsAttr)

    @staticmethod
    def of(taken: dict[int, SSAValue], swept: Iterable[SSAValue], rows: KindRowsAttr) -> PlayOp:
        return PlayOp.build(
            operands=[list(taken.values()), list(swept)],
            result_types=[[each.type for each in taken.values()]],
            properties={"ions": DenseArrayBase.from_list(i64, list(taken)), "rows": rows},
        )

    def verify_(self) -> None:
        self.check_rows(self.rows.data)
        if len(set(self.ions.get_values())) != len(self.taken):
            raise VerifyException("a table names the ion of each value that it takes")


@irdl_op_definition
class KindOp(IRDLOperation, QuickOp):
    """This is the body of a protocol on `ions`, with a row's numbers as its first arguments.

    In `ion` the qubits follow those. In `rtio` one event does, and the kind ends with its last op.
    """

    name = "table.kind"

    number = prop_def(IntAttr)
    ions = prop_def(DenseArrayBase[I64])
    body = region_def("single_block")

    traits = traits_def(NoTerminator())

    @property
    def parameters(self) -> Sequence[SSAValue]:
        return [each for each in self.body.block.args if each.type == f64]


def size_of(op: Operation) -> int:
    """Count an op and those inside it. A row counts as one."""
    return sum(len(inner.rows.data) if isinstance(inner, GatesOp | PlayOp) else 1 for inner in op.walk())


Table = Dialect("table", [GatesOp, PlayOp, KindOp], [GateRowsAttr, KindRowsAttr])
