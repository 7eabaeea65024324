"""The kernel ops of an Urukul: retunes, changes of a tone that is playing, and attenuator and switch writes."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import Call, Placement, Work
from qhil.compile.artiq.refusals import off_the_grid
from qhil.compile.artiq.sweep_region import SweepRegion, off_grid
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import (
    AD9910_RESTART_MU,
    AD9910_SET_MU,
    DDS_SETTLE_MU,
    RETUNE_STATEMENTS,
)
from qhil.targets.artiq.costs import CpuCosts

_RESTART_REACH_MU = 2128
UPDATE_PULSE_MU = 2 * rules.COARSE_MU


class _Transfer(kernel.MovableOp):
    SETTLE_MU: ClassVar[int] = DDS_SETTLE_MU
    LONGEST_MU: ClassVar[int] = AD9910_RESTART_MU

    @property
    def what(self) -> str:
        return "retune"


@irdl_op_definition
class RetuneOp(_Transfer):
    """It gives an AD9910 new words. `phase` is relative to a carrier that began at `carrier`, even inside a loop.

    With `clear` it restarts the phase accumulator, which the kernel follows from then on.
    """

    name = "kernel.retune"
    IS_RECORDABLE: ClassVar[bool] = True
    FOLLOWS_PHASE: ClassVar[bool] = True

    ftw = prop_def(ValueAttr)
    asf = prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    carrier = prop_def(ValueAttr)
    clear = prop_def(IntAttr)

    def call(self) -> Call:
        method = f"self.{'restart' if self.clear.data else 'retune'}_{self.device.data}"
        arguments = self.ftw.data, self.asf.data, self.phase.data, self.carrier.data
        return Call((method + "({0:32}, {1:32}, {2:64}, start + {3})",), arguments)

    def work(self, costs: CpuCosts) -> Work:
        statements = RETUNE_STATEMENTS + self.clear.data + kernel.CALL_STATEMENTS
        cpu_ns = costs.dds_set * (1 + self.clear.data) + statements * costs.statement
        return Work(16, _RESTART_REACH_MU, cpu_ns) if self.clear.data else Work(8, AD9910_SET_MU, cpu_ns)

    def record_from(self, start: Value) -> None:
        self.carrier = ValueAttr(self.carrier.data - start)


@irdl_op_definition
class SetFrequencyOp(_Transfer):
    """It gives a tuning word to an AD9912, or to an AD9910 whose phase does not matter, which takes an `asf` too."""

    name = "kernel.set_frequency"
    IS_RECORDABLE: ClassVar[bool] = True

    ftw = prop_def(ValueAttr)
    asf = opt_prop_def(ValueAttr)

    def call(self) -> Call:
        if not self.asf:
            return Call((self.driver + ".set_mu({0:64}, 0)",), (self.ftw.data,))
        line = self.driver + ".set_mu({0:32}, 0, {1:32}, PHASE_MODE_CONTINUOUS)"
        return Call((line,), (self.ftw.data, self.asf.data))

    def work(self, costs: CpuCosts) -> Work:
        return Work(8, AD9910_SET_MU, costs.dds_set + kernel.CALL_STATEMENTS * costs.statement)


class StepOp(kernel.FixedOp):
    """It changes a tone that is playing. Chips that are due together are all written, and the last `updates` them."""

    IS_RECORDABLE: ClassVar[bool] = True
    NEEDS_GRID: ClassVar[bool] = True

    ftw = prop_def(ValueAttr)
    updates = opt_prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "change of tone"

    @property
    def tail_mu(self) -> int:
        return int(self.span.data) + UPDATE_PULSE_MU

    def work(self, costs: CpuCosts) -> Work:
        statements = RETUNE_STATEMENTS + 2 * kernel.CALL_STATEMENTS
        return Work(8 if self.updates else 6, self.span.data, costs.dds_set + statements * costs.statement)

    def joins(self, group: Sequence[kernel.FixedOp]) -> bool:
        return isinstance(group[0], StepOp)

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        due = at = self.at.data
        if off_grid(due) is not None:
            what = f"'{self.label.data}' changes its tone while it is on"
            raise off_the_grid(what, due, rules.COARSE_MU, self.origin.data, sweep)
        for step in reversed(group):
            if isinstance(step, StepAd9910Op):
                step.carrier = ValueAttr(step.carrier.data - (due - at))
            at -= step.span.data
            step.at = ValueAttr(at)
        group[-1].updates = IntAttr(1)
        return Placement(at, due + UPDATE_PULSE_MU, group)


@irdl_op_definition
class StepAd9910Op(StepOp):
    """`carrier` is as a retune's, but earlier by the time that later writes keep this one from its update."""

    name = "kernel.step_ad9910"
    FOLLOWS_PHASE: ClassVar[bool] = True

    asf = prop_def(ValueAttr)
    phase = prop_def(ValueAttr)
    carrier = prop_def(ValueAttr)

    @property
    def variable(self) -> str:
        return f"{self.driver}_tuned_lag = int64(0)"

    def call(self) -> Call:
        line = f"self.step_{self.device.data}" + "({0:32}, {1:32}, {2:64}, start + {3}, {4:32})"
        words = self.ftw.data, self.asf.data, self.phase.data
        return Call((line,), (*words, self.carrier.data, Value(int(self.updates is not None))))

    def record_from(self, start: Value) -> None:
        self.carrier = ValueAttr(self.carrier.data - start)


@irdl_op_definition
class StepAd9912Op(StepOp):
    name = "kernel.step_ad9912"

    def call(self) -> Call:
        line = self.driver + ".set_mu({0:64}, 0)" if self.updates else f"self.write_{self.device.data}" + "({0:64})"
        return Call((line,), (self.ftw.data,))


@irdl_op_definition
class ShiftOp(kernel.DeviceOp):
    """It adds to the phase of an AD9910's later retunes in this shot."""

    name = "kernel.shift"
    EVENTS: ClassVar[int] = 0
    IS_RECORDABLE: ClassVar[bool] = True
    FOLLOWS_PHASE: ClassVar[bool] = True

    by = prop_def(ValueAttr)

    @property
    def preamble(self) -> str:
        return f"{self.driver}_shift = int64(0)"

    def call(self) -> Call:
        return Call((self.driver + "_shift += {0:64}",), (self.by.data,), is_timed=False)


@irdl_op_definition
class AttenuateOp(_Transfer):
    """Without a `code`, it restores the one that the kernel read when it started."""

    name = "kernel.attenuate"
    EVENTS: ClassVar[int] = 2

    code = opt_prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "attenuator write"

    def call(self) -> Call:
        if self.code:
            return Call((self.driver + ".set_att_mu({0:32})",), (self.code.data,))
        return Call((f"{self.driver}.set_att_mu({self.driver}_found_att)",))


@irdl_op_definition
class SwitchOp(kernel.FixedOp):
    """It sets and clears RF switch bits in the CPLD. They change as its `span` ends."""

    name = "kernel.switch"
    NEEDS_GRID: ClassVar[bool] = True

    on = prop_def(IntAttr)
    off = prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "switch write"

    @property
    def ends_pulse(self) -> bool:
        return bool(self.off.data)

    def call(self) -> Call:
        line = f"self.switch_{self.card.data}" + "({0:32}, {1:32})"
        return Call((line,), (Value(self.on.data), Value(self.off.data)))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(4, costs, statements=kernel.CALL_STATEMENTS)

    def joins(self, group: Sequence[kernel.FixedOp]) -> bool:
        return isinstance(group[0], SwitchOp)

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        due, span = self.at.data, self.span.data
        if (point := off_grid(due)) is not None:
            raise InputError(
                f"'{self.label.data}' is switched through its Urukul's CPLD, which acts only on whole coarse cycles, "
                f"and this edge is {due.at(point) % rules.COARSE_MU} ns after one{sweep.describe(point)}",
                "Make the times up to it, and any `latency`, multiples of 8 ns, or give the DDS a `sw_device`.",
                self.origin.data,
            )
        on = off = 0
        for switch in group:
            on, off = on | switch.on.data, off | switch.off.data
        write = self.companion(SwitchOp, due - span, card=self.card, span=span, on=on, off=off & ~on)
        return Placement(due - span, due, [write])
