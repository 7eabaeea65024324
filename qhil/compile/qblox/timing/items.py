"""What a sequencer's timeline is made of. Times count from the shot's beginning."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qhil.compile.qblox.affine import (
    LoopCounter,
    Number,
)
from qhil.compile.qblox.allocation.conditions import TruthTable
from qhil.model import steps
from qhil.support.errors import Location


class Carrier(NamedTuple):
    """A carrier is the NCO's frequency, and the phase to add to that frequency times the time since the shot began."""

    frequency_hz: Number
    phase_turns: Number
    runs_on: bool = False
    """If so, the NCO's phase goes on unbroken from the pulse before, and `phase_turns` adds to that."""


@dataclass(slots=True)
class TimedPulse:
    start_ns: Number
    duration_ns: Number
    amplitude: Number
    carrier: Carrier | None
    envelope: steps.Envelope
    parameters: Sequence[tuple[str, Number]]
    measured: bool
    origin: Location
    is_held: bool = False
    """If so, it is a step of a ramp, and plays until the next one."""


@dataclass(slots=True)
class Train:
    """These are pulses of one frequency, each long enough for an instruction. A plain one stands before and after.

    Each distinct pulse is in `pulses` as it first plays, and the next one starts `strides_ns` after it.
    """

    pulses: list[TimedPulse]
    strides_ns: list[int]
    order: list[int]
    origins: Sequence[Location]


@dataclass(slots=True)
class TimedWindow:
    start_ns: Number
    acquisition: int
    turn: Number
    """This counts through the enclosing repeats."""
    carrier: Carrier | None
    origin: Location
    after_ns: Number
    """It opens this long after its pulse begins."""


@dataclass(slots=True)
class Repeated:
    """This is a loop, with the times of its first turn. One more turn always follows it, written out.

    Where the times follow `counter`, they count from the first turn's beginning as if each turn were the first.
    """

    counter: LoopCounter
    turns: Number
    stride_ns: Number
    body: list[Item]
    origin: Location
    duration_ns: Number


@dataclass(eq=False)
class SentState:
    """This is the end of a window whose state goes on the trigger network, on the listener's clock."""

    result: str
    time_ns: Number
    origin: Location
    earlier: SentState | None
    """This is the sending before it on its address."""
    is_read: bool
    silent_state: int


@dataclass(frozen=True, eq=False)
class Guard:
    """A guard is an arm's condition, together with those of the arms around it."""

    truth: TruthTable
    reads: tuple[SentState, ...]
    origin: Location

    def is_opposite(self, other: Guard) -> bool:
        """Return whether exactly one of the two holds."""
        rows, others = self.truth.rows, other.truth.rows
        return self.reads == other.reads and not rows & others and len(rows | others) == 2 ** len(self.reads)


@dataclass(slots=True)
class Branch:
    """`turn` is the phase shift that the first arm leaves behind and the second does not."""

    start_ns: Number
    arms: tuple[tuple[Guard, list[Item]], tuple[Guard, list[Item]]]
    turn: Number


@dataclass(frozen=True)
class Retry:
    """These `items` are the first turn of a `repeat` with `until`, whose further turns are played while `guard` holds.

    The turns of their windows follow `counter`, and each turn sends the states `sent`.
    """

    items: range
    start_ns: Number
    turn_ns: Number
    counter: LoopCounter
    guard: Guard
    sent: Sequence[SentState]
    net_turns: Number
    """Each turn shifts the phase by this."""


Item = TimedPulse | Train | TimedWindow | Repeated | Branch
