"""Compiles for a Zotino: the codes due at one instant are written ahead of it, and then loaded together."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.irdl import irdl_op_definition

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import CompiledCard, DacChannel, DacTiming, Startup
from qhil.compile.artiq.dialect import Call, Placement
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value
from qhil.support.errors import Location
from qhil.targets.artiq.cards.zotino import LOAD_MU, SETTLE_MU, ZotinoDac
from qhil.targets.artiq.rules import whole_cycles_mu

_CONTROL_REGISTER, _INPUT_REGISTER = 0x101 << 7, 0x008 << 7


@irdl_op_definition
class DacWriteOp(kernel.LevelOp):
    name = "kernel.dac_write"

    @property
    def tail_mu(self) -> int:
        """A load always follows."""
        return 0

    def call(self) -> Call:
        line = f"{self.driver}.write_dac_mu({{0:32}}, {self.code_text(ZotinoDac.bits)})"
        return Call((line,), (Value(self.index.data), self.code.data))

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        due, span = self.at.data, self.span.data
        start = due - SETTLE_MU - span * len(group)
        for position, write in enumerate(group):
            write.at = ValueAttr(start + span * position)
        return Placement(start, due + LOAD_MU, [*group, self.companion(DacLoadOp, due)])


@irdl_op_definition
class DacLoadOp(kernel.DeviceOp):
    name = "kernel.dac_load"
    EVENTS: ClassVar[int] = 2
    IS_RECORDABLE: ClassVar[bool] = True

    @property
    def what(self) -> str:
        return "DAC update"

    def call(self) -> Call:
        return Call((f"{self.driver}.load()",))


class ZotinoChannel(DacChannel):
    device: ZotinoDac

    prefix = "zotino"
    write_op = DacWriteOp

    @property
    def timing(self) -> DacTiming:
        return DacTiming(self.device.write_mu, SETTLE_MU, LOAD_MU, events=3)

    def ramp_step(self) -> list[tuple[int, str]]:
        ahead_mu = self.device.write_mu + whole_cycles_mu(SETTLE_MU) + LOAD_MU
        return [(ahead_mu, f"self.{self.card}.write_dac_mu(pin, code)"), (LOAD_MU, f"self.{self.card}.load()")]

    def load(self, at: Value, origin: Location) -> DacLoadOp:
        return self.op(DacLoadOp, at, origin)

    def read_back(self) -> str:
        return f"self.{self.card}.read_reg({self.device.index}, {_INPUT_REGISTER:#x})"

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        """Until a Zotino is initialised its bus is offline, and every write is lost with no error."""
        card = on_card[0].card
        if startup.initialise:
            yield f"self.{card}.init()"
        else:
            yield f"if (self.{card}.read_reg(0, {_CONTROL_REGISTER:#x}) & 0b111) != 0b010:  # as init() leaves it"
            yield f'    raise ValueError("{card} is not ready: initialise it, or set initialise: true")'


CARD = CompiledCard(ZotinoDac, ZotinoChannel, [DacWriteOp, DacLoadOp])
