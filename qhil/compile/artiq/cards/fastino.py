"""Compiles for a Fastino. Codes that are due at one instant are held back, so that they go out in one frame."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import CompiledCard, DacChannel, DacTiming, Level, Startup
from qhil.compile.artiq.dialect import Call, Placement, Work
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location
from qhil.targets.artiq.cards.fastino import FRAME_MU, PINS, FastinoDac, GroupedFastinoDac
from qhil.targets.artiq.costs import CpuCosts
from qhil.targets.artiq.rules import COARSE_MU

_HOLDING_MU = 3 * COARSE_MU
"""A hold, an update and a release take this long."""


def _mask(pins: Sequence[int]) -> int:
    """A kernel's 32-bit numbers are signed."""
    return (sum(1 << pin for pin in set(pins)) + 2**31) % 2**32 - 2**31


class _MaskOp(kernel.DeviceOp):
    IS_RECORDABLE: ClassVar[bool] = True
    METHOD: ClassVar[str]

    mask = prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "DAC update"

    @property
    def tail_mu(self) -> int:
        return FRAME_MU

    def call(self) -> Call:
        return Call((f"{self.driver}.{self.METHOD}({{0:32}})",), (Value(self.mask.data),))


@irdl_op_definition
class HoldOp(_MaskOp):
    name = "kernel.fastino_hold"
    METHOD: ClassVar[str] = "set_hold"


@irdl_op_definition
class UpdateOp(_MaskOp):
    name = "kernel.fastino_update"
    METHOD: ClassVar[str] = "update"


class _WriteOp(kernel.LevelOp):
    def held_together(self, group: Sequence[Self], hold: int) -> Placement:
        """The hold is lifted at once, so that a lab's own kernels never find one."""
        due, mask = self.at.data, _mask([write.index.data for write in group])
        start = due - COARSE_MU * (len(group) + 1)
        for position, write in enumerate(group, 1):
            write.at = ValueAttr(start + COARSE_MU * position)
        ending = self.companion(UpdateOp, due, mask=mask), self.companion(HoldOp, due + COARSE_MU, mask=0)
        return Placement(start, due + FRAME_MU, [self.companion(HoldOp, start, mask=hold), *group, *ending])


@irdl_op_definition
class WriteOp(_WriteOp):
    name = "kernel.fastino_write"
    STARTS_EARLY: ClassVar[bool] = False

    def call(self) -> Call:
        line = f"{self.driver}.set_dac_mu({{0:32}}, {self.code_text(FastinoDac.bits)})"
        return Call((line,), (Value(self.index.data), self.code.data))

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        if len(group) == 1:
            return Placement(self.at.data, self.at.data + FRAME_MU, group)
        return self.held_together(group, _mask([write.index.data for write in group]))


@irdl_op_definition
class GroupWriteOp(_WriteOp):
    """It writes the codes that the kernel keeps for `width` DACs. Unless it is `held`, it does its own holding."""

    name = "kernel.fastino_group_write"
    IS_RECORDABLE: ClassVar[bool] = False

    width = opt_prop_def(IntAttr)
    held = opt_prop_def(IntAttr)

    def call(self) -> Call:
        method = f"self.{'stage' if self.held else 'show'}_{self.device.data}"
        return Call(
            (f"{method}({{0:32}}, {self.code_text(FastinoDac.bits)})",), (Value(self.index.data), self.code.data)
        )

    def work(self, costs: CpuCosts) -> Work:
        pairs = self.width.data // 2 if self.width else 1
        work = Work.of(1 if self.held else 4, costs, statements=2 * pairs + (6 if self.held else 14))
        return work._replace(cpu_ns=work.cpu_ns + costs.wide_word * (pairs - 1))

    def place(self, group: Sequence[Self], sweep: SweepRegion) -> Placement:
        for write in group:
            write.held = IntAttr(1)
        return self.held_together(group, _mask(range(PINS)))


class FastinoChannel(DacChannel):
    device: FastinoDac

    prefix = "fastino"
    write_op: ClassVar[type[kernel.LevelOp]] = WriteOp

    @property
    def timing(self) -> DacTiming:
        return DacTiming(FRAME_MU, _HOLDING_MU)

    def ramp_step(self) -> list[tuple[int, str]]:
        return [(FRAME_MU, f"self.{self.card}.set_dac_mu(pin, code)")]

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        card = f"self.{on_card[0].card}"
        yield f"{card}.init()" if startup.initialise else f"{card}.set_hold(0)  # a held output would ignore its writes"
        yield f"delay_mu({4 * FRAME_MU})  # after init(), the interpolators ignore three frames"


class GroupedFastinoChannel(FastinoChannel):
    device: GroupedFastinoDac

    write_op = GroupWriteOp

    @property
    def timing(self) -> DacTiming:
        """Packing a group's codes is counted as an event for each."""
        return super().timing._replace(events=4 + self.device.width)

    def ramp_step(self) -> list[tuple[int, str]]:
        return [(FRAME_MU + _HOLDING_MU, f"self.show_{self.card}(pin, code)")]

    def write(self, level: Level, at: Value, origin: Location, sweep: SweepRegion) -> kernel.LevelOp:
        write = super().write(level, at, origin, sweep)
        assert isinstance(write, GroupWriteOp)
        write.width = IntAttr(self.device.width)
        return write

    @classmethod
    def card_variables(cls, on_card: Sequence[Self]) -> Iterator[str]:
        codes = {bound.device.index: bound.code(Level.of(bound.output.standing)).constant for bound in on_card}
        card, top = on_card[0].card, on_card[0].device.top_code
        yield f"self.{card}_codes = {[int(min(codes.get(pin, 0), top)) for pin in range(PINS)]}"

    def card_methods(self) -> Iterator[str]:
        card, width = f"self.{self.card}", self.device.width
        yield f"""\
@kernel
def stage_{self.card}(self, pin: TInt32, code: TInt32):
    {card}_codes[pin] = code
    first = pin & {-width}
    pairs = [0] * {width // 2}
    for pair in range({width // 2}):
        pairs[pair] = {card}_codes[first + 2 * pair] | {card}_codes[first + 2 * pair + 1] << 16
    {card}.set_group_mu(first, pairs)

@kernel
def show_{self.card}(self, pin: TInt32, code: TInt32):
    {card}.set_hold(-1)
    delay_mu({COARSE_MU})
    self.stage_{self.card}(pin, code)
    delay_mu({COARSE_MU})
    {card}.update(1 << pin)
    delay_mu({COARSE_MU})
    {card}.set_hold(0)
"""

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        driven = {bound.device.index for bound in on_card}
        for bound in on_card:
            if missing := [pin for pin in bound.device.group if pin not in driven]:
                _refuse_unknown_neighbour(bound, missing[0])
        return super().take_over_card(on_card, startup)


def _refuse_unknown_neighbour(bound: GroupedFastinoChannel, pin: int) -> None:
    dac, port = bound.device, bound.output.port
    other = replace(port, name=f"{port.name.rpartition('.')[0]}.{pin}")
    raise InputError(
        f"'{bound.channel.name}' is on a Fastino whose `log2_width` makes each write set outputs {dac.group[0]} to "
        f"{dac.group[-1]}, and the level of {other} can neither be read back nor is it in the bench",
        "Give each of those outputs a channel with an `offset` in the bench.",
        bound.channel.location,
    )


CARD = CompiledCard(
    FastinoDac,
    FastinoChannel,
    [WriteOp, GroupWriteOp, HoldOp, UpdateOp],
    variants={GroupedFastinoDac: GroupedFastinoChannel},
)
