"""Moves each read as late as it can go.

A read blocks the CPU until its gate has closed, and so uses up all slack. It therefore waits until an `if` needs it,
its FIFO could overflow, or the shot ends.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import takewhile

from xdsl.dialects.builtin import IntAttr

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import KernelOp, ReadOp
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value
from qhil.model.steps import comparisons

_MOST_OPS_BEFORE_BUSY_GATE = 16
"""This many calls may come between the close of a gate that could overflow its FIFO and the read that drains it."""


def delay_reads(ops: list[KernelOp]) -> list[KernelOp]:
    block = _Block([])
    block.run(ops)
    block.flush(lambda read: True)
    return block.ops


def postpone_last_counts(variants: Sequence[tuple[kernel.VariantOp, Value]]) -> None:
    """Leave the counts that end a shot in their counters until the next shot has been submitted.

    The CPU then never waits between shots. Each variant comes with its length, and all must end with the same reads.
    """
    endings = [_last_counts(variant) for variant, _ in variants]
    if len({tuple((read.device, read.word) for read in reads) for reads in endings}) > 1:
        return
    latest = [
        (read.at.data - length).maximum for reads, (_, length) in zip(endings, variants, strict=True) for read in reads
    ]
    ready = ValueAttr(Value(max(latest, default=0)))
    for reads, (variant, _) in zip(endings, variants, strict=True):
        for read in reads:
            read.at, read.postponed = ready, IntAttr(1)
            variant.body.block.add_op(variant.body.block.detach_op(read))


def _last_counts(variant: kernel.VariantOp) -> list[kernel.PostponableReadOp]:
    """Return the last reads of the counters that nothing reads earlier, and whose FIFOs have room for two shots."""
    last = set(takewhile(lambda op: isinstance(op, ReadOp), reversed(variant.body.block.ops)))
    if not last:
        return []
    reads = [op for op in variant.walk() if isinstance(op, kernel.PostponableReadOp)]
    barred = {read.device for read in reads if read not in last or read.guarded}
    barred |= {
        device for device, count in Counter(read.device for read in reads).items() if count > kernel.MOST_UNREAD_COUNTS
    }
    return [read for read in reads if read.device not in barred]


class _Block:
    def __init__(self, unread: list[ReadOp]) -> None:
        self.unread = list(unread)
        self.ops: list[KernelOp] = []

    def run(self, ops: list[KernelOp]) -> None:
        since_busy_gate = 0
        for op in ops:
            if op.pattern and not self.unread:
                self.ops.append(op)
                continue
            if isinstance(op, ReadOp):
                self.unread.append(op)
                since_busy_gate = since_busy_gate if sum(map(_could_overflow, self.unread)) > 1 else 0
                continue
            since_busy_gate += 1
            if self.unread:
                if op.regions or since_busy_gate > _MOST_OPS_BEFORE_BUSY_GATE:
                    self.flush(_could_overflow)
                self._make_room(op)
            if op.regions and isinstance(op, kernel.IfOp):
                self._if(op)
            self.ops.append(op)

    def flush(self, is_due: Callable[[ReadOp], bool]) -> None:
        """Read those that are due, and what stands before them in the same FIFOs."""
        last_due = {read.device: index for index, read in enumerate(self.unread) if is_due(read)}
        if not last_due:
            return
        due = [read for index, read in enumerate(self.unread) if index <= last_due.get(read.device, -1)]
        self.ops += [read.clone() for read in due]
        self.unread = [read for read in self.unread if read not in due]

    def _make_room(self, op: KernelOp) -> None:
        if op.regions and isinstance(op, kernel.IfOp | kernel.LoopOp):
            tests = (
                [op] if isinstance(op, kernel.IfOp) else [test for test in op.walk() if isinstance(test, kernel.IfOp)]
            )
            words = {int(term.result) for test in tests for term in comparisons(test.condition.data)}
            self.flush(lambda read: read.word.data in words)
        elif isinstance(op, kernel.DeviceOp) and (
            due := op.reads_due([read for read in self.unread if read.device == op.device])
        ):
            self.flush(due.__contains__)

    def _if(self, op: kernel.IfOp) -> None:
        """Both arms must leave the same reads to do. One that only an arm gave rise to is marked there, and guarded."""
        arms = [_Block(self.unread), _Block(self.unread)]
        for region, arm in zip(op.regions, arms, strict=True):
            arm.run(kernel.take(region))
        done = {read.word for arm in arms for top in arm.ops for read in top.walk() if isinstance(read, ReadOp)}

        def is_done(read: ReadOp) -> bool:
            return read.word in done

        while True:
            for arm in arms:
                arm.flush(is_done)
            more = {read.word for arm in arms for read in arm.ops if isinstance(read, ReadOp)} - done
            if not more:
                break
            done |= more
        left = [{read.word: read for read in arm.unread} for arm in arms]
        for region, arm, other in zip(op.regions, arms, reversed(left), strict=True):
            for read in arm.unread:
                if read.word not in other and read.guarded is None:
                    read.guarded = IntAttr(1)
                    arm.ops.append(kernel.make(kernel.StoreOp, at=read.at, origin=read.origin, word=read.word))
            kernel.put(region, arm.ops)
        self.unread = sorted({**left[0], **left[1]}.values(), key=lambda read: read.at.data.constant)


def _could_overflow(read: ReadOp) -> bool:
    return read.could_overflow
