"""Compiles for a TTLClockGen: one event starts the clock at a frequency, and another stops it."""

from xdsl.irdl import irdl_op_definition, prop_def

from qhil.compile.artiq.card import ClockChannel, CompiledCard
from qhil.compile.artiq.cards.coarse_edges import CoarseEdgeOp
from qhil.compile.artiq.dialect import Call
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.clock_generator import FASTEST_HZ, ClockGenerator


@irdl_op_definition
class ClockOp(CoarseEdgeOp):
    name = "kernel.clock"

    ftw = prop_def(ValueAttr)

    def call(self) -> Call:
        return Call((self.driver + ".set_mu({0:32})",), (self.ftw.data,))


class ClockGeneratorChannel(ClockChannel):
    device: ClockGenerator

    prefix = "clock"

    @property
    def grid_mu(self) -> int:
        return rules.COARSE_MU

    def word(self, frequency_hz: Value, origin: Location, sweep: SweepRegion) -> Value:
        self.require_frequency(frequency_hz, self.device.step_hz, FASTEST_HZ, origin, sweep)
        return rules.rounded_if_constant(frequency_hz * (1 / self.device.step_hz))

    def run(self, word: Value, at: Value, origin: Location) -> ClockOp:
        return self.op(ClockOp, at, origin, span=rules.COARSE_MU, level=word != ZERO, ftw=word)


CARD = CompiledCard(ClockGenerator, ClockGeneratorChannel, [ClockOp])
