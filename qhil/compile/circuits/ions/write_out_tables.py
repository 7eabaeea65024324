"""`write-out-tables`: from a table's rows back to an op for each, which is what Catalyst and the interpreter read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import IntAttr, ModuleOp, StringAttr
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from qhil.compile.circuits.dialects import ion, quantum, table
from qhil.compile.circuits.ir import WRITTEN, Preamble, check_order, qnode_of, refusal
from qhil.compile.circuits.qubit_map import QubitMap
from qhil.compile.fast_ops import float_attribute, walk
from qhil.compile.ir_text import verify


@dataclass(frozen=True)
class WriteOutTables(ModulePass):
    """It takes the `quantum` or the `ion` form of a circuit."""

    name = "write-out-tables"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        write_out_tables(op)


def write_out_tables(module: ModuleOp) -> None:
    if not any(isinstance(op, table.TableOp) for op in walk(module)):
        return
    check_order(function := qnode_of(module))
    ops, numbers, preamble = walk(function), QubitMap(function), Preamble(function.body.block)
    kinds = [op for op in ops if isinstance(op, table.KindOp)]
    tables = [(op, [numbers[each] for each in op.taken]) for op in ops if isinstance(op, table.TableOp)]
    for op, ions in tables:
        rows = _Rows(op, dict(zip(ions, op.taken, strict=True)), preamble)
        written = list(rows.ops({kind.number.data: kind for kind in kinds}))
        Rewriter.replace_op(op, written, list(rows.qubits.values()))
    for kind in kinds:
        Rewriter.erase_op(kind)
    verify(module)


@dataclass
class _Rows:
    """`qubits` has the latest value of each of the table's."""

    source: table.TableOp
    qubits: dict[int, SSAValue]
    preamble: Preamble

    def ops(self, kinds: Mapping[int, table.KindOp]) -> Iterator[Operation]:
        assert isinstance(self.source, table.GatesOp | table.PlayOp)
        for row in self.source.rows.data:
            if isinstance(row, table.GateRow):
                ions: Sequence[int] = row.qubits
                parameters = list(map(self._value, row.numbers))
                op: Operation = quantum.CustomOp.of(
                    row.gate, parameters, self._taken(ions), False, self.source.location
                )
                op.attributes[WRITTEN] = StringAttr(row.written)
            elif row.kind in kinds and len(kinds[row.kind].parameters) == len(row.numbers):
                ions = kinds[row.kind].ions.get_values()
                op = self._protocol(kinds[row.kind], row.numbers, self._taken(ions))
            else:
                raise refusal(self.source, f"no kind {row.kind} fits a row of this table", "Mend the row, or the kind.")
            self.qubits.update(zip(ions, op.results, strict=True))
            yield op

    def _value(self, entry: table.Entry) -> SSAValue:
        return self.source.swept[entry.place] if isinstance(entry, table.Swept) else self.preamble.constant(entry)

    def _taken(self, ions: Sequence[int]) -> list[SSAValue]:
        if len(self.qubits.keys() & ions) < len(ions):
            raise refusal(self.source, "a row needs different qubits of its table", "Mend the row.")
        return [self.qubits[number] for number in ions]

    def _protocol(self, kind: table.KindOp, entries: Sequence[table.Entry], taken: list[SSAValue]) -> Operation:
        body = Block(arg_types=[each.type for each in taken])
        given = {
            each: self._value(entry) for each, entry in zip(kind.parameters, entries, strict=True) if each.first_use
        }
        given.update(zip(kind.body.block.args[len(entries) :], body.args, strict=False))
        for inner in kind.body.ops:
            body.add_op(op := inner.clone(given))
            if (place := op.attributes.pop(table.PHASE, None)) is not None:
                phase = dict(enumerate(entries)).get(place.data) if isinstance(place, IntAttr) else None
                if not isinstance(phase, float):
                    raise refusal(inner, f"this `{table.PHASE}` names no constant of its row", "Mend it, or remove it.")
                op.properties["phase"] = float_attribute(phase)
        body.add_op(ion.YieldOp.create(operands=body.args))
        return ion.ParallelProtocolOp.create(
            operands=taken, result_types=body.arg_types, regions=[Region(body)], location=self.source.location
        )
