"""Compiles for an edge counter, whose gates each leave one count in a FIFO."""

from typing import ClassVar

from xdsl.irdl import irdl_op_definition

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import CompiledCard, CountingChannel, Gate
from qhil.compile.artiq.dialect import Call
from qhil.model.quantities.values import Value
from qhil.support.errors import Location
from qhil.targets.artiq.cards.edge_counter import EdgeCounter


@irdl_op_definition
class CounterGateOp(kernel.GateOp):
    name = "kernel.counter_gate"
    MOST_UNREAD: ClassVar[int] = kernel.MOST_UNREAD_COUNTS

    def call(self) -> Call:
        opens = bool(self.level.data)
        return Call((f"{self.driver}.set_config({opens}, False, {not opens}, {opens})",))


@irdl_op_definition
class ReadCounterOp(kernel.PostponableReadOp):
    name = "kernel.read_counter"

    def call(self) -> Call:
        line = f"words[word + {{0:32}}] = {self.driver}.fetch_count()"
        return Call((line,), (Value(self.word.data),), is_timed=False)


class CounterChannel(CountingChannel):
    prefix = "counter"

    def count(self, gate: Gate, origin: Location) -> list[kernel.KernelOp]:
        return [
            self.op(CounterGateOp, gate.opens, origin, level=True),
            self.op(CounterGateOp, gate.closes, origin, level=False),
            self.op(ReadCounterOp, gate.closes, origin, word=gate.word),
        ]


CARD = CompiledCard(EdgeCounter, CounterChannel, [CounterGateOp, ReadCounterOp])
