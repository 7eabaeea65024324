"""The edges of an output whose gateware knows no time finer than the coarse cycle."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import Placement
from qhil.compile.artiq.refusals import require_grid
from qhil.compile.artiq.sweep_region import SweepRegion


class CoarseEdgeOp(kernel.FixedOp):
    """Its bus is its own RTIO channel, which it holds for one cycle."""

    NEEDS_GRID: ClassVar[bool] = True
    STARTS_EARLY: ClassVar[bool] = False
    IS_RECORDABLE: ClassVar[bool] = True

    level = prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "start" if self.level.data else "end"

    @property
    def ends_pulse(self) -> bool:
        return not self.level.data

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        """Where one pulse ends as the next begins, the output stays on."""
        require_grid(self, "starts and stops", sweep)
        edge = max(reversed(group), key=lambda each: each.level.data)
        return Placement(self.at.data, self.at.data + self.span.data, [edge])
