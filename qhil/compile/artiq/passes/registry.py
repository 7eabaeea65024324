"""The steps of scheduling as passes over `kernel.variant` ops, so that `qhil opt` can show each by itself.

The compiler calls the same functions in this order. Where one finds that a variant must be split or a loop written out,
the compiler starts again from the pulses; a pass has none to go back to, and says so.
"""

from collections.abc import Callable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.passes import bursts
from qhil.compile.artiq.passes.buses import place_transfers
from qhil.compile.artiq.passes.ordering import in_time_order
from qhil.compile.artiq.passes.ramp_loops import weave_ramps
from qhil.compile.artiq.passes.reads import delay_reads
from qhil.compile.artiq.refusals import Unroll
from qhil.compile.artiq.sweep_region import Split, SweepRegion
from qhil.compile.artiq.unrolling import Unrolling
from qhil.support.errors import InputError
from qhil.targets.artiq.costs import CpuCosts

_Step = Callable[[list[kernel.KernelOp], SweepRegion], list[kernel.KernelOp]]


def _rewrite(module: ModuleOp, step: _Step) -> None:
    for variant in [op for op in module.walk() if isinstance(op, kernel.VariantOp)]:
        sweep = SweepRegion(variant.box, lambda point: f" at point {list(point)}")
        try:
            kernel.put(variant.body, step(kernel.take(variant.body), sweep))
        except Split as split:
            parts = " and ".join(str([(part.start, part.stop) for part in box]) for box in split.boxes[:2])
            raise InputError("the points of a variant differ in their order", f"Split it into {parts}.") from None
        except Unroll as unroll:
            raise InputError("this loop's turns mingle with other calls", "Write it out.", unroll.origin) from None


@dataclass(frozen=True)
class WeaveRampsPass(ModulePass):
    """Before, each ramp is a loop of its own. Afterwards those that run together share one."""

    name = "kernel-weave-ramps"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rewrite(op, lambda ops, sweep: weave_ramps(ops, sweep, Unrolling()))


@dataclass(frozen=True)
class PlaceTransfersPass(ModulePass):
    """Before, an op on an SPI bus stands at the time of its effect. Afterwards it stands where its transfer begins."""

    name = "kernel-place-transfers"

    lanes: int = 8

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rewrite(op, lambda ops, sweep: place_transfers(ops, sweep, self.lanes))


@dataclass(frozen=True)
class OrderCallsPass(ModulePass):
    """Afterwards the ops are in time order at every point, and each arm of an `if` has all that happens during it."""

    name = "kernel-order-calls"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rewrite(op, in_time_order)


@dataclass(frozen=True)
class DelayReadsPass(ModulePass):
    """Afterwards a read comes only where an `if` needs it, where its FIFO must be emptied, or at the end."""

    name = "kernel-delay-reads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _rewrite(op, lambda ops, sweep: delay_reads(ops))


@dataclass(frozen=True)
class MarkBurstsPass(ModulePass):
    """Afterwards each run that would drain the lanes, at a Kasli's CPU costs, is in a `kernel.burst`."""

    name = "kernel-mark-bursts"

    swept: bool = False
    retunes: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        def mark(ops: list[kernel.KernelOp], sweep: SweepRegion) -> list[kernel.KernelOp]:
            variant = kernel.VariantOp.of(sweep.box, ops)
            return kernel.take(bursts.marked(variant, sweep, CpuCosts(), self.swept, self.retunes).body)

        _rewrite(op, mark)
