"""Reads the table of a `pulse.train`, in which a pulse's phase depends on the shifts in the rows before it."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, compress
from typing import NamedTuple

from qhil.compile.pulse import dialect as pulse
from qhil.model.quantities.values import Exact
from qhil.support.errors import Location
from qhil.targets.qblox.q1_isa import MIN_DURATION_NS


class Play(NamedTuple):
    op: pulse.PlayOp
    after_ns: int
    shift_turns: Exact
    """The train's shifts before it add up to this, less any whole turns."""
    origin: Location


class TrainPlays:
    """These are the rows of a train that play a pulse."""

    def __init__(self, train: pulse.TrainOp) -> None:
        self._entries, (entries, starts_ns, origins) = pulse.timed_ops(train.entries), train.rows.data
        shifts = [op.by.data.constant if isinstance(op, pulse.ShiftPhaseOp) else 0 for op in self._entries]
        self._ops = [op for op in self._entries if isinstance(op, pulse.PlayOp)]
        self._per_turn = per_turn = math.lcm(*(shift.denominator for shift in shifts))
        self._shifts: Sequence[int] = [0] * len(entries)
        """These count in whole fractions of a turn, as exact arithmetic on each row would be slow."""
        self.net_turns: Exact = 0
        if len(self._ops) < len(self._entries):
            sums = list(accumulate(map([int(shift * per_turn) for shift in shifts].__getitem__, entries)))
            plays = list(map([isinstance(op, pulse.PlayOp) for op in self._entries].__getitem__, entries))
            self._shifts = [each % per_turn for each in compress(sums, plays)]
            self.net_turns = self._turns(sums[-1] % per_turn)
            entries, starts_ns = tuple(compress(entries, plays)), tuple(compress(starts_ns, plays))
            origins = tuple(compress(origins, plays))
        self._order, self._starts_ns, self.origins = entries, starts_ns, origins

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, row: int) -> Play:
        op = self._entries[self._order[row]]
        assert isinstance(op, pulse.PlayOp)
        return Play(op, self._starts_ns[row], self._turns(self._shifts[row]), self.origins[row])

    @property
    def stand_alone(self) -> bool:
        """This says whether each pulse's instructions are the same at any time, and whatever follows it."""
        first = self._ops[0].frequency
        return all(
            op.duration.data.constant >= MIN_DURATION_NS and (op.frequency is first or op.frequency == first)
            for op in self._ops
        )

    def between_the_ends(self) -> tuple[list[Play], list[int], list[int]]:
        """Return the first of each distinct play, the time from that to the next play, and the order of them all."""
        strides_ns = map(operator.sub, self._starts_ns[2:], self._starts_ns[1:])
        keys = list(zip(self._order[1:], self._shifts[1:], strides_ns, strict=False))
        first_rows = dict(zip(reversed(keys), range(len(keys), 0, -1), strict=True))
        numbers = {key: number for number, key in enumerate(sorted(first_rows, key=first_rows.__getitem__))}
        plays = [self[first_rows[key]] for key in numbers]
        return plays, [stride_ns for _, _, stride_ns in numbers], list(map(numbers.__getitem__, keys))

    def _turns(self, fractions: int) -> Exact:
        return fractions and Fraction(fractions, self._per_turn)
