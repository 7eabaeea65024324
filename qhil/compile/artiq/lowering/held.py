"""What the lowering knows of each channel as it goes through a block of steps."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import BoundChannel, Tone
from qhil.compile.pulse.attributes import OriginAttr
from qhil.model.quantities.values import ZERO, Value


class Opening(NamedTuple):
    """This is the first tone that a block needs of a DDS, and when."""

    tone: Tone
    start: Value
    origin: OriginAttr
    is_joined: bool = False
    """If so, the DDS steps to it from a tone that is still playing, so it cannot be tuned ahead."""

    def in_turn(self, axis: int, turn: int) -> Opening:
        return self._replace(tone=tone_in_turn(self.tone, axis, turn), start=self.start.in_turn(axis, turn))


class Run(Enum):
    """This says what has played since the last gap, on a DDS that has ramps."""

    NOTHING = 0
    PULSES = 1
    A_RAMP = 2
    DEPENDS_ON_THE_PATH = 3


class Held(NamedTuple):
    """This is what is known of a channel, on every path to some step."""

    end: Value | None = None
    """Its last pulse or gate ended then."""
    closing: kernel.KernelOp | None = None
    """This op ended its last pulse, and a pulse that touches that one could still take it back."""
    free: Value | None = None
    """It may be retuned from then on."""
    tone: Tone | None = None
    cleared: bool = False
    shift_turns: Value = ZERO
    """These are the shifts so far, less those that the kernel adds up as it runs."""
    opening: Opening | None = None
    is_ragged: bool = False
    """It is true if the last pulse ended earlier on some paths."""
    run: Run = Run.NOTHING
    is_carried: bool = False
    """If so, its frequency has changed while it played, so its phase no longer counts from the shot's beginning."""

    @property
    def times(self) -> tuple[Value | None, Value | None]:
        return self.end, self.free

    def tuned(self, wanted: Opening) -> Held:
        end, closing, free, _, _, shift_turns, opening, is_ragged, run, _ = self
        return Held(end, closing, free, wanted.tone, True, shift_turns, opening or wanted, is_ragged, run, False)

    def closed(self, end: Value, closing: kernel.KernelOp) -> Held:
        _, _, _, tone, cleared, shift_turns, opening, _, run, is_carried = self
        return Held(end, closing, end, tone, cleared, shift_turns, opening, False, run, is_carried)

    def moved(self, by: Value) -> Held:
        return self._replace(end=self.end and self.end + by, free=self.free and self.free + by)

    def in_turn(self, axis: int, turn: int) -> Held:
        end, free = (time and time.in_turn(axis, turn) for time in (self.end, self.free))
        return self._replace(end=end, free=free, tone=self.tone and tone_in_turn(self.tone, axis, turn))

    def in_any_turn(self, axis: int) -> Held:
        """Return what holds whichever turn of a loop it was."""
        end, free = (time and time.most(axis) for time in (self.end, self.free))
        tone = self.tone if self.tone and self.tone == tone_in_turn(self.tone, axis, 0) else None
        return self._replace(end=end, free=free, tone=tone, is_ragged=self.is_ragged or end != self.end)


def tone_in_turn(tone: Tone, axis: int, turn: int) -> Tone:
    ftw, asf, phase_turns = (word.in_turn(axis, turn) for word in (tone.ftw, tone.asf, tone.phase_turns))
    return replace(tone, ftw=ftw, asf=asf, phase_turns=phase_turns)


@dataclass
class OpenBlock:
    held: dict[BoundChannel, Held] = field(default_factory=dict)
    ops: dict[kernel.KernelOp, None] = field(default_factory=dict)
    """The ops are in order. They are kept in a dict, so that one can be taken back quickly."""
    shot_start: Value = ZERO
    """It is given in this block's own time, which for the body of a loop is that of its first turn."""
    arm_start: Value | None = None
    """The innermost `if` around the block starts then."""

    def of(self, bound: BoundChannel) -> Held:
        return self.held.get(bound) or Held()

    def update(self, bound: BoundChannel, **changes: object) -> None:
        self.held[bound] = self.of(bound)._replace(**changes)  # type: ignore[arg-type]

    def add(self, *ops: kernel.KernelOp) -> None:
        for op in ops:
            self.ops[op] = None

    def inner(self, shift: Value = ZERO) -> OpenBlock:
        held = {bound: each.moved(shift)._replace(closing=None, opening=None) for bound, each in self.held.items()}
        return OpenBlock(held, shot_start=self.shot_start + shift, arm_start=self.arm_start and self.arm_start + shift)
