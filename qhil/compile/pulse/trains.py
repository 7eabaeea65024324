"""Finds the long runs of steps whose times are fixed, and makes one `pulse.train` of each channel's part in a run.

The work for each distinct step is done once. What is left for each play is a row of a table.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Region

from qhil.compile.fast_ops import block_of
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.attributes import OriginAttr, Rows, RowsAttr, ValueAttr
from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.support.errors import Location

FEWEST_ROWS = 16
"""A shorter run is easier to read written out, and no slower."""

Entry = steps.Pulse | steps.ShiftPhase
_Row = tuple[int, int, Location]


class _Fixed(NamedTuple):
    """This is a step whose times are all fixed: its length, and each row that it adds to a channel."""

    duration_ns: int
    rows: list[tuple[str, int, int, Location]]


class Run(NamedTuple):
    duration_ns: int
    rows: dict[str, list[_Row]]


class Trains:
    """Only `channels` get trains. `within` gives a value on the block of points, and `op_of` makes an entry's op."""

    def __init__(
        self, channels: Collection[str], within: Callable[[Value], Value], op_of: Callable[[Entry], pulse.TimedOp]
    ) -> None:
        self._channels, self._within, self._op_of = channels, within, op_of
        self._entries: list[pulse.TimedOp] = []
        self._numbers: dict[object, int] = {}
        """This has each entry's number, by its values and by their identities, which are quicker to look up."""
        self._lengths_ns: list[int] = []
        self._fixed: dict[int, _Fixed | None] = {}
        """These are kept by the identity of their steps, which the scan keeps alive."""

    def parts(self, block: steps.Steps) -> Iterator[Run | steps.Steps]:
        """Cut a list of steps into long runs, and the steps between those."""
        if not self._channels or (len(block) < FEWEST_ROWS and not any(map(steps.blocks_of, block))):
            yield block
            return
        first = 0
        for is_fixed, group in groupby(self._all_fixed(block), bool):
            part = list(group)
            run = _joined(part) if is_fixed else None  # type: ignore[arg-type]
            is_long = run and max(map(len, run.rows.values()), default=0) >= FEWEST_ROWS
            yield run if run and is_long else block[first : first + len(part)]
            first += len(part)

    def ops(self, run: Run, start: Value) -> Iterator[pulse.TimedOp]:
        for channel, rows in run.rows.items():
            train = self._train(channel, Rows.of(rows), start)
            yield from (train,) if len(rows) >= FEWEST_ROWS else train.written_out()

    def _train(self, channel: str, rows: Rows, start: Value) -> pulse.TrainOp:
        numbers, starts_ns, origins = rows
        own = {number: place for place, number in enumerate(dict.fromkeys(numbers))}
        first_origins = dict(zip(reversed(numbers), reversed(origins), strict=True))
        entries = [
            (op := self._entries[number]).create(
                properties=op.properties | {"origin": OriginAttr(first_origins[number])}
            )
            for number in own
        ]
        first_ns, end_ns = starts_ns[0], starts_ns[-1] + self._lengths_ns[numbers[-1]]
        rows = Rows(tuple(map(own.__getitem__, numbers)), tuple([each - first_ns for each in starts_ns]), origins)
        properties = {
            "channel": StringAttr(channel),
            "start": ValueAttr(start + first_ns),
            "duration": ValueAttr(Value(end_ns - first_ns)),
            "rows": RowsAttr(rows),
            "origin": OriginAttr(origins[0]),
        }
        return pulse.TrainOp.create(properties=properties, regions=[Region(block_of(entries))])

    def _all_fixed(self, block: steps.Steps) -> list[_Fixed | None]:
        known = self._fixed
        for key, step in dict(zip(map(id, block), block, strict=True)).items():
            if key not in known:
                known[key] = self._as_fixed(step)
        return list(map(known.__getitem__, map(id, block)))

    def _as_fixed(self, step: steps.Step) -> _Fixed | None:
        if isinstance(step, Entry):
            number = self._number_of(step) if step.channel in self._channels else None
            return (
                None if number is None else _Fixed(self._lengths_ns[number], [(step.channel, number, 0, step.location)])
            )
        if isinstance(step, steps.Wait):
            duration = self._within(step.duration_ns)
            return _Fixed(int(duration.constant), []) if duration.is_constant else None
        return self._side_by_side(step) if isinstance(step, steps.Parallel) else None

    def _side_by_side(self, step: steps.Parallel) -> _Fixed | None:
        """Branches that share a channel are left to the builder, which orders them and refuses an overlap."""
        branches = [self._all_fixed(branch) for branch in step.branches]
        if not all(map(all, branches)):
            return None
        runs = [_joined(branch) for branch in branches]  # type: ignore[arg-type]
        channels = [channel for run in runs for channel in run.rows]
        if len(set(channels)) < len(channels):
            return None
        rows = [(channel, *row) for run in runs for channel, own in run.rows.items() for row in own]
        return _Fixed(max(map(itemgetter(0), runs), default=0), rows)

    def _number_of(self, step: Entry) -> int | None:
        identity = steps.identity_of(step) if isinstance(step, steps.Pulse) else (step.channel, id(step.by_turns))
        if (number := self._numbers.get(identity)) is None:
            if not self._within(step.duration_ns if isinstance(step, steps.Pulse) else step.by_turns).is_constant:
                return None
            op = self._op_of(step)
            content = tuple(each for name, each in op.properties.items() if name != "origin")
            number = self._numbers[identity] = self._numbers.setdefault(content, len(self._entries))
            if number == len(self._entries):
                self._entries.append(op)
                self._lengths_ns.append(int(op.duration.data.constant))
        return number


def _joined(fixed: list[_Fixed]) -> Run:
    now_ns, by_channel = 0, defaultdict[str, list[_Row]](list)
    for duration_ns, rows in fixed:
        for channel, number, after_ns, origin in rows:
            by_channel[channel].append((number, now_ns + after_ns, origin))
        now_ns += duration_ns
    return Run(now_ns, by_channel)
