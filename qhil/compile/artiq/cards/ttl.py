"""Compiles for a TTL: one event for each edge, and a gate whose edges the CPU reads one by one."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.artefacts.artiq import TIMED_OUT
from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import CompiledCard, CountingChannel, DigitalChannel, Gate, LineChannel, Wait
from qhil.compile.artiq.dialect import Call, Reading
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.ttl import Ttl

_LAST_EDGES = 8
"""This many edges may still be unread when a gate closes."""

_BOUNCES = 2
"""The CPU has time to drop this many further edges of a wait."""
_WAIT_STATEMENTS = 10
_RISING, _FALLING = 1, 2
_STAMP_LATENCY_MU = 88
"""The gateware stamps an edge this much later than the gate that just sees it."""


@irdl_op_definition
class TtlOp(kernel.EdgeOp):
    """A `level` of 1 is active, which is low if it is `inverted`."""

    name = "kernel.ttl"

    inverted = opt_prop_def(IntAttr)

    @property
    def is_high(self) -> bool:
        return bool(self.level.data) == (self.inverted is None)

    @property
    def what(self) -> str:
        return "rising edge" if self.is_high else "falling edge"

    def call(self) -> Call:
        return Call((f"{self.driver}.{'on' if self.is_high else 'off'}()",))


@irdl_op_definition
class TtlGateOp(kernel.GateOp):
    name = "kernel.ttl_gate"

    def call(self) -> Call:
        return Call((f"{self.driver}._set_sensitivity({self.level.data})",))


@irdl_op_definition
class ReadEdgesOp(kernel.ReadOp):
    """It counts a TTLInOut's edges, at most `most` of them, and stores the first `stamps` from `stamp_word`."""

    name = "kernel.read_edges"
    NEEDS_SLACK: ClassVar[bool] = True

    gate = prop_def(ValueAttr)
    gate_latency = prop_def(IntAttr)
    most = prop_def(IntAttr)
    stamps = prop_def(IntAttr)
    stamp_word = prop_def(IntAttr)

    @property
    def could_overflow(self) -> bool:
        return bool(self.most.data >= rules.INPUT_DEPTH)

    @property
    def reading(self) -> Reading:
        most, statements = self.most.data, 6 if self.stamps.data else 1
        return Reading(most + 1, min(most, _LAST_EDGES) + 1, statements, self.gate_latency.data)

    def call(self) -> Call:
        word = Value(self.word.data)
        if not self.stamps.data:
            return Call((f"words[word + {{0:32}}] = {self.driver}.count(now_mu())",), (word,))
        stamps = Value(self.stamp_word.data), Value(self.stamps.data), self.gate.data
        stamping = f"self.stamp_{self.device.data}" + "(words, word + {1:32}, {2:32}, {3:64})"
        return Call(("words[word + {0:32}] = " + stamping,), (word, *stamps))


@irdl_op_definition
class SampleLevelOp(kernel.DeviceOp):
    name = "kernel.sample_level"

    @property
    def what(self) -> str:
        return "sampling"

    def call(self) -> Call:
        return Call((f"{self.driver}.sample_input()",))

    def reads_due(self, unread: Sequence[kernel.ReadOp]) -> Sequence[kernel.ReadOp]:
        """A gate that is read later would count the sample as an edge."""
        are_levels = all(isinstance(read, ReadLevelOp) for read in unread)
        return unread[: -kernel.MOST_UNREAD_COUNTS] if are_levels else unread


@irdl_op_definition
class ReadLevelOp(kernel.ReadOp):
    name = "kernel.read_level"

    def call(self) -> Call:
        return Call((f"words[word + {{0:32}}] = {self.driver}.sample_get()",), (Value(self.word.data),), is_timed=False)


@irdl_op_definition
class WaitForEdgeOp(kernel.WaitOp):
    name = "kernel.wait_for_edge"

    timeout = prop_def(IntAttr)
    grid = prop_def(IntAttr)
    gate_latency = prop_def(IntAttr)

    @property
    def reading(self) -> Reading:
        return Reading(statements_each=_WAIT_STATEMENTS, latency_mu=self.gate_latency.data)

    def call(self) -> Call:
        waiting = f"self.wait_{self.device.data}" + "({1:64}, {2:64})"
        arguments = Value(self.word.data), Value(self.timeout.data), Value(self.grid.data)
        if self.word.data == kernel.NO_WORD:
            return Call((f"if {waiting} != 0:", f'    raise RuntimeError("{TIMED_OUT}")'), arguments)
        return Call(("words[word + {0:32}] = " + waiting,), arguments)


@irdl_op_definition
class DropEdgesOp(kernel.ReadOp):
    """It empties the FIFO of the edges that came between an awaited one and the closing of its gate."""

    name = "kernel.drop_edges"

    gate_latency = prop_def(IntAttr)

    @property
    def reading(self) -> Reading:
        return Reading(_BOUNCES + 1, _BOUNCES + 1, 1, self.gate_latency.data)

    def call(self) -> Call:
        return Call((f"{self.driver}.count(now_mu())",))


class TtlChannel(DigitalChannel, CountingChannel, LineChannel):
    device: Ttl

    prefix = "ttl"
    has_timestamps = True

    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> TtlOp:
        at = at - lag_ns if lag_ns else at
        return self.op(TtlOp, at, origin, level=on, inverted=self.output.inverted or None, lag=lag_ns or None)

    def count(self, gate: Gate, origin: Location) -> list[kernel.KernelOp]:
        timing = {"gate": gate.closes - gate.opens, "gate_latency": self.device.gate_latency_mu}
        stamps = {"most": gate.most_edges, "stamps": gate.stamps, "stamp_word": gate.stamp_word}
        return [
            self.op(TtlGateOp, gate.opens, origin, level=True),
            self.op(TtlGateOp, gate.closes, origin, level=False),
            self.op(ReadEdgesOp, gate.closes, origin, word=gate.word, **timing, **stamps),
        ]

    def read_level(self, at: Value, word: int, origin: Location) -> list[kernel.KernelOp]:
        return [self.op(SampleLevelOp, at, origin), self.op(ReadLevelOp, at, origin, word=word)]

    def wait(self, wait: Wait, origin: Location) -> list[kernel.KernelOp]:
        latency = {"gate_latency": self.device.gate_latency_mu}
        timing = {"timeout": wait.timeout_mu, "grid": wait.grid_mu, "reaction": wait.reaction_mu}
        return [
            self.op(TtlGateOp, wait.opens, origin, level=_RISING if wait.is_rising else _FALLING),
            self.op(WaitForEdgeOp, wait.opens, origin, word=wait.word, **timing, **latency),
            self.op(TtlGateOp, wait.closes, origin, level=False),
            self.op(DropEdgesOp, wait.closes, origin, word=kernel.NO_WORD, **latency),
        ]

    def take_over(self, is_driven: bool) -> Iterator[str]:
        if self.device.bidirectional:
            # The level comes first, so that an output never drives the wrong one.
            level = "on" if self.stands_on != self.output.inverted else "off"
            for call in (level, "output") if is_driven else ("input",):
                yield from (f"self.{self.driver}.{call}()", "delay_mu(2000)")

    def methods(self, ops: Sequence[kernel.DeviceOp]) -> Iterator[str]:
        if any(isinstance(op, WaitForEdgeOp) for op in ops):
            yield f'''\
@kernel
def wait_{self.driver}(self, timeout_mu: TInt64, grid_mu: TInt64) -> TInt32:
    """Wait for an edge in the gate that opens at the cursor. Return 1 if none comes in time."""
    arrival = self.{self.driver}.timestamp_mu(now_mu() + timeout_mu)
    waited = timeout_mu
    if arrival >= 0:
        waited = min(max(arrival - now_mu() - {_STAMP_LATENCY_MU}, int64(0)), timeout_mu)
    {kernel.WAITED} += (waited + grid_mu - 1) & -grid_mu
    return 1 if waited == timeout_mu else 0
'''
        if any(isinstance(op, ReadEdgesOp) and op.stamps.data for op in ops):
            yield f'''\
@kernel
def stamp_{self.driver}(self, words: TList(TInt32), first: TInt32, room: TInt32, gate_mu: TInt64) -> TInt32:
    """Count the edges of the gate that closes at the cursor, and keep the times of the first few."""
    edges = 0
    arrival = self.{self.driver}.timestamp_mu(now_mu())
    while arrival >= 0:
        if edges < room:
            words[first + edges] = max(0, int32(arrival - now_mu() + gate_mu) - {_STAMP_LATENCY_MU})
        edges += 1
        arrival = self.{self.driver}.timestamp_mu(now_mu())
    return edges
'''


CARD = CompiledCard(
    Ttl, TtlChannel, [TtlOp, TtlGateOp, ReadEdgesOp, SampleLevelOp, ReadLevelOp, WaitForEdgeOp, DropEdgesOp]
)
