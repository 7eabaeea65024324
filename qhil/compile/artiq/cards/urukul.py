"""Compiles for an Urukul, whose four channels take turns on its bus for their words and their attenuators.

The kernel follows each AD9910's phase accumulator in variables of its own, so that a retune keeps the carrier's phase.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import (
    ONE,
    REGAIN_SLACK,
    CompiledCard,
    DriverNames,
    DriverTrait,
    Startup,
    StepTiming,
    Tone,
    ToneChannel,
    ToneTiming,
)
from qhil.compile.artiq.cards import urukul_ram
from qhil.compile.artiq.cards.ttl import TtlOp
from qhil.compile.artiq.dialect import Call, Placement, Work
from qhil.compile.artiq.refusals import off_the_grid
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.sweep_region import SweepRegion, off_grid
from qhil.compile.pulse.attributes import ValueAttr
from qhil.compile.pulse.dialect import PlayOp
from qhil.model.quantities.units import FREQUENCY, format_quantity
from qhil.model.quantities.values import ZERO, Box, Value
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import (
    AD9910_CFR1_MU,
    AD9910_RESTART_MU,
    AD9910_SET_MU,
    AD9910_UPDATE_MU,
    ATTENUATOR_MU,
    DDS_SETTLE_MU,
    MAX_ATTENUATION_DB,
    RETUNE_STATEMENTS,
    SWITCH_WRITE_MU,
    Dds,
    amplitude_word,
    attenuation_word,
)
from qhil.targets.artiq.clocks import FASTEST_HZ, TUNING_BITS
from qhil.targets.artiq.costs import CpuCosts

_POW_SHIFT = rules.PHASE_BITS - 16
_FTW_SHIFT = rules.PHASE_BITS - 32
_RESTART_REACH_MU = 2128
_UPDATE_PULSE_MU = 2 * rules.COARSE_MU
_PROFILE_REGISTER = 0x15
"""This is an AD9910's profile 7, which its driver selects."""
_CFR2, _CFR2_RAMP, _CFR2_AMPLITUDE, _CFR2_KEPT = 1, 1 << 19, 1 << 24, 0x100A0
"""The last has the settings of this register that leave a tone as it is: read-back, matched latency and sync checks."""
_AD9912_WORDS, _WRITE_DIVIDER, _SELECT_DDS0 = 0x61AD, 2, 4
"""The first of these is the instruction that streams an AD9912's phase and tuning words."""
_READ_FLAGS = 0x0C
"""These ask for an active-high chip select and a read. Without the flag that ends a transaction, nothing latches."""
_WRITE_FLAGS, _END_FLAG = 0x08, 0x02
_CLOCK_BITS = {8: 17, 9: 40}
"""Each revision's register has its clock's source, sync source and divider here, with two reset bits among them."""
_READ_DIVIDER, _SELECT_CONFIG = 16, 1
_ATTENUATOR_ENABLE_BIT = 47
"""The driver of revision 9 sets it. That of revision 8 has a register of 24 bits."""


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


class _StepOp(kernel.FixedOp):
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
        return int(self.span.data) + _UPDATE_PULSE_MU

    def work(self, costs: CpuCosts) -> Work:
        statements = RETUNE_STATEMENTS + 2 * kernel.CALL_STATEMENTS
        return Work(8 if self.updates else 6, self.span.data, costs.dds_set + statements * costs.statement)

    def joins(self, group: Sequence[kernel.FixedOp]) -> bool:
        return isinstance(group[0], _StepOp)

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
        return Placement(at, due + _UPDATE_PULSE_MU, group)


@irdl_op_definition
class StepAd9910Op(_StepOp):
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
class StepAd9912Op(_StepOp):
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


def initialised_alike(card: str, has_sync: bool, under_servo: bool) -> Iterator[DriverTrait]:
    """Give the traits that all the Urukuls which one kernel initialises must share."""
    remedy = "Remove `initialise`, and initialise each card in a kernel of its own."
    yield DriverTrait("whether a SUServo drives them", card, under_servo, remedy)
    yield DriverTrait("whether they have a `sync_device`", card, has_sync, remedy)


class DdsChannel(ToneChannel):
    device: Dds

    prefix = "dds"
    most_attenuation_db = MAX_ATTENUATION_DB

    @classmethod
    def name_drivers(cls, device: Dds, names: DriverNames) -> tuple[str, str]:
        """A switch's TTL gets an attribute too, as ARTIQ refuses `dds.sw` if any DDS in the kernel lacks one."""
        driver, card = names.attribute(device.name, cls.prefix), names.attribute(device.card.name, "urukul")
        if device.switch:
            names.attributes[device.switch.name] = f"{driver}_switch"
        return driver, card

    def traits(self, core: CoreDevice) -> Iterator[DriverTrait]:
        """ARTIQ's compiler wants an attribute to have one type in all drivers of a class, and these change it."""
        dds, card = self.device, self.device.card
        remedy = "Use cards of one revision in an experiment, or update the older card's CPLD."
        yield DriverTrait("their `proto_rev`", card.name, card.revision == 8, remedy)
        if dds.chip == "AD9910":
            remedy = "In the device database, give both numbers, or both a place in their card's EEPROM."
            what = "whether `sync_delay_seed` and `io_update_delay` come from an EEPROM"
            yield DriverTrait(what, dds.name, dds.sync_in_eeprom, remedy)
        if core.initialise:
            yield from initialised_alike(card.name, card.has_sync, under_servo=False)

    @cached_property
    def timing(self) -> ToneTiming:
        dds = self.device
        switch_mu = 0 if dds.switch else dds.card.switch_write_mu
        return ToneTiming(dds.set_mu, dds.set_mu + 2 * AD9910_CFR1_MU, ATTENUATOR_MU, switch_mu, dds.settle_mu)

    @property
    def has_phase(self) -> bool:
        return self.device.chip == "AD9910"

    @property
    def head_start_mu(self) -> int:
        return AD9910_RESTART_MU + DDS_SETTLE_MU if self.has_phase else 0

    @property
    def grid_mu(self) -> int:
        return 1 if self.device.switch else rules.COARSE_MU

    @property
    def step_timing(self) -> StepTiming:
        return StepTiming(self._write_mu + _UPDATE_PULSE_MU, rules.COARSE_MU)

    @property
    def _write_mu(self) -> int:
        return AD9910_UPDATE_MU if self.has_phase else self.device.set_mu - _UPDATE_PULSE_MU

    def shape_memory(self, plays: Sequence[PlayOp], box: Box, costs: CpuCosts) -> ShapeMemory:
        dds, origin = self.device, plays[0].origin.data
        if dds.chip != "AD9910":
            return super().shape_memory(plays, box, costs)
        if not dds.switch:
            remedy = f"Give '{dds.name}' a `sw_device` in the device database, or use a square pulse."
            raise self.lacks("is switched over the bus that a shaped pulse needs", remedy, origin)
        if dds.sysclk_hz != FASTEST_HZ:
            clock = format_quantity(dds.sysclk_hz, FREQUENCY)
            raise self.lacks(f"runs at {clock}, and plays shapes only at 1 GHz", "Use a square pulse.", origin)
        return urukul_ram.Ram(self, plays, box, costs)

    def tone(self, frequency_hz: Value, amplitude: Value, origin: Location, sweep: SweepRegion) -> Tone:
        dds = self.device
        ftw = dds.tuning_word(frequency_hz)
        for margin in (frequency_hz, -ftw + (2 ** (TUNING_BITS[dds.chip] - 1) - 1)):
            if margin.minimum < 0:
                point = margin.lowest_point()
                asked = f"{format_quantity(frequency_hz.at(point), FREQUENCY)}{sweep.describe(point)}"
                remedy = f"Keep it from 0 to below {format_quantity(dds.sysclk_hz / 2, FREQUENCY)}, half its clock."
                raise self.lacks(f"cannot play {asked}", remedy, origin)
        if dds.chip == "AD9912":
            if amplitude != ONE:
                raise self.lacks("has no amplitude control", "Remove `amplitude`, and set the `attenuation`.", origin)
            return Tone(ftw, ONE, ZERO)
        phase_turns = ZERO
        if amplitude.maximum <= 0 > amplitude.minimum or not sweep.not_negative(amplitude):
            amplitude, phase_turns = -amplitude, Value(Fraction(1, 2))
        if amplitude.maximum > 1:
            raise self.lacks(f"cannot play {float(amplitude.maximum):g} of full scale", "Keep it from -1 to 1.", origin)
        return Tone(ftw, amplitude_word(amplitude), phase_turns)

    def encodes_to(self, tone: Tone, frequency_hz: Value, amplitude: Value) -> bool:
        return self.device.tuning_word(frequency_hz) == tone.ftw and (
            self.device.chip == "AD9912" or tone.asf in (amplitude_word(amplitude), amplitude_word(-amplitude))
        )

    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> kernel.KernelOp:
        dds, at = self.device, at - lag_ns if lag_ns else at
        if dds.switch:
            return self.op(TtlOp, at, origin, device=f"{self.driver}_switch", level=on)
        bit = 1 << dds.index
        return self.op(SwitchOp, at, origin, span=dds.card.switch_write_mu, on=bit * on, off=bit * (not on))

    def set_frequency(self, tone: Tone, at: Value, origin: Location, free: Value | None = None) -> SetFrequencyOp:
        asf = tone.asf if self.device.chip == "AD9910" else None
        return self.op(SetFrequencyOp, at, origin, span=self.timing.tune_mu, ftw=tone.ftw, asf=asf, free=free)

    def attenuate(self, attenuation_db: Value | None, at: Value, free: Value | None = None) -> AttenuateOp:
        code = None if attenuation_db is None else attenuation_word(attenuation_db)
        return self.op(AttenuateOp, at, self.channel.location, span=ATTENUATOR_MU, code=code, free=free)

    def retune(self, tone: Tone, at: Value, origin: Location, free: Value | None, restarts: bool) -> RetuneOp:
        words = {"ftw": tone.ftw, "asf": tone.asf, "phase": rules.phase_word(tone.phase_turns)}
        carrier, span = Value(-self.channel.latency_ns), AD9910_RESTART_MU if restarts else AD9910_SET_MU
        return self.op(RetuneOp, at, origin, carrier=carrier, **words, span=span, free=free, clear=restarts)

    def step_to(self, tone: Tone, at: Value, origin: Location) -> kernel.FixedOp:
        if not self.has_phase:
            return self.op(StepAd9912Op, at, origin, span=self._write_mu, ftw=tone.ftw)
        words = {"ftw": tone.ftw, "asf": tone.asf, "phase": rules.phase_word(tone.phase_turns)}
        return self.op(StepAd9910Op, at, origin, span=self._write_mu, carrier=Value(-self.channel.latency_ns), **words)

    def shift(self, turns: Value, at: Value, origin: Location) -> ShiftOp:
        return self.op(ShiftOp, at, origin, by=rules.phase_word(turns))

    def variables(self) -> Iterator[str]:
        if self.has_phase:
            yield f"self.{self.driver}_ftw = int32(0)"
            yield f"self.{self.driver}_lag = int64(0)"
            yield f"self.{self.driver}_shift = int64(0)"

    def methods(self, ops: Sequence[kernel.DeviceOp]) -> list[str]:
        steps = [op for op in ops if isinstance(op, _StepOp)]
        if self.has_phase:
            return [_tuning_methods(self.driver, self.device, bool(steps))]
        return (
            [_ad9912_write_method(self.driver, self.card, self.device)] if not all(op.updates for op in steps) else []
        )

    def card_methods(self) -> Iterator[str]:
        if not self.device.switch:
            card = f"self.{self.card}"
            pad = f"delay_mu({card}_pad_mu)\n    " if self.device.card.revision is None else ""
            yield f"""\
@kernel
def switch_{self.card}(self, on: TInt32, off: TInt32):
    {pad}{card}.cfg_switches((int32({card}.cfg_reg) & 15 & ~off) | on)
"""

    @classmethod
    def card_variables(cls, on_card: Sequence[Self]) -> Iterator[str]:
        yield from (f"self.{bound.driver}_found_att = int32(0)" for bound in on_card if bound.restores_attenuation)
        if _needs_pad(on_card):
            yield f"self.{on_card[0].card}_pad_mu = int64(0)"

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        return _take_over(on_card, startup)


def _tuning_methods(name: str, dds: Dds, has_steps: bool) -> str:
    device, clock = f"self.{name}", dds.sysclk_hz / 10**9

    def gathered(ftw: str, update_mu: int) -> str:
        """Write the statements for the phase that a tuning word gathers from the carrier's beginning to IO_UPDATE."""
        elapsed = f"elapsed = (now_mu() & -8) + {update_mu} - carrier"
        if clock == 1:
            return f"{elapsed}\n    {device}_lag += ({ftw} * elapsed) << {_FTW_SHIFT}"
        over, under = f"int64({clock.numerator})", f"int64({clock.denominator})"
        turns = f"{ftw} * cycles + {ftw} * (elapsed * {over} - cycles * {under}) // {under}"
        return f"{elapsed}\n    cycles = elapsed * {over} // {under}\n    {device}_lag += ({turns}) << {_FTW_SHIFT}"

    def offset(lag: str) -> str:
        return (
            f"int32((phase + {device}_shift + {device}_{lag} + int64({1 << _POW_SHIFT - 1})) >> {_POW_SHIFT}) & 0xFFFF"
        )

    tuned = f"{device}_ftw = ftw" + f"\n    {device}_tuned_lag = {device}_lag" * has_steps
    parameters = "self, ftw: TInt32, asf: TInt32, phase: TInt64, carrier: TInt64"
    step = f'''
@kernel
def step_{name}({parameters}, updates: TInt32):
    """The phase word makes up only for the lag at the last retune, so that the phase runs on unbroken."""
    {gathered(f"(ftw - {device}_ftw)", AD9910_UPDATE_MU)}
    {device}_ftw = ftw
    offset = {offset("tuned_lag")}
    if updates != 0:
        {device}.set_mu(ftw, offset, asf, PHASE_MODE_CONTINUOUS)
    else:
        {device}.write64({_PROFILE_REGISTER:#04x}, asf << 16 | offset, ftw)
'''
    return f'''\
@kernel
def restart_{name}({parameters}):
    """Clear the accumulator. `phase`, in 2**-{rules.PHASE_BITS} turn, is that of the tone at `carrier`."""
    {device}_lag = int64(0)
    {gathered("ftw", AD9910_CFR1_MU + AD9910_UPDATE_MU)}
    {tuned}
    {device}.set_mu(ftw, {offset("lag")}, asf, PHASE_MODE_ABSOLUTE)

@kernel
def retune_{name}({parameters}):
    """The accumulator runs on, and the phase word makes up for how far it lags the new carrier."""
    {gathered(f"(ftw - {device}_ftw)", AD9910_UPDATE_MU)}
    {tuned}
    {device}.set_mu(ftw, {offset("lag")}, asf, PHASE_MODE_CONTINUOUS)
{step * has_steps}'''


def _ad9912_write_method(name: str, card: str, dds: Dds) -> str:
    bus, lines = (
        f"self.{card}.bus",
        ['"""Write a tuning word as `set_mu` does, and leave IO_UPDATE to another chip."""'],
    )
    words = (0, 16, f"{_AD9912_WORDS:#x} << 16"), (0, 32, "int32(ftw >> 32) & 0xFFFF"), (_END_FLAG, 32, "int32(ftw)")
    for flags, bits, word in words:
        config = f"{_WRITE_FLAGS | flags:#04x}, {bits}, {_WRITE_DIVIDER}, {_SELECT_DDS0 + dds.index}"
        lines += [f"{bus}.set_config_mu({config})", f"{bus}.write({word})"]
    return f"@kernel\ndef write_{name}(self, ftw: TInt64):\n" + "".join(f"    {line}\n" for line in lines)


def _needs_pad(on_card: Sequence[DdsChannel]) -> bool:
    return any(bound.device.switch is None and bound.device.card.revision is None for bound in on_card)


def _take_over(on_card: Sequence[DdsChannel], startup: Startup) -> Iterator[str]:
    """The CPLD's register cannot be read, but its status shows the switches. Asking the driver would rewrite them."""
    card, chips = on_card[0].card, [bound.device for bound in on_card]
    cpld = f"self.{card}"
    stay_on = sum(1 << dds.index for dds, bound in zip(chips, on_card, strict=True) if bound.stands_on)
    named = sum(1 << dds.index for dds in chips)
    kept = 15 & ~chips[0].card.ttl_switches & ~(named & ~stay_on)

    def shift(bits: int) -> Iterator[str]:
        yield f"{cpld}.bus.set_config_mu({_READ_FLAGS:#04x}, {bits}, {_READ_DIVIDER}, {_SELECT_CONFIG})"
        yield "delay_mu(1000)"
        yield f"{cpld}.bus.write(0)"
        yield f"status = {cpld}.bus.read()"
        yield REGAIN_SLACK

    yield '"""Keep the switches and the attenuators of the channels that this experiment does not name."""'
    yield f"revision = 9 if (int64({cpld}.cfg_reg) >> {_ATTENUATOR_ENABLE_BIT}) != 0 else 8  # the driver's"
    yield from shift(24)
    yield "short = status  # all that revision 8 has"
    yield "if revision == 9 or ((short >> 16) & 0x7F) != 8:"
    yield from (f"    {statement}" for statement in shift(28))
    yield "if ((short >> 12) & 0x7FF) == 9:  # a fault cut a write in half, so the status came out 24 bits early"
    yield "    status = short << 4 | (status >> 24) & 15"
    yield "if ((status >> 16) & 0x7F) != revision:"
    yield from (f"    {statement}" for statement in _release(cpld, 15 & ~chips[0].card.ttl_switches))
    yield f'    raise ValueError("{card} does not answer with the device database\'s proto_rev")'
    yield f"{cpld}.cfg_switches(status & {kept:#06b})  # on revision 9 this also enables the attenuators"
    yield f"{cpld}.io_rst()  # a fault can leave a chip in the middle of a word,"
    yield f"{cpld}.io_update.off()  # or this line high, and the next update would be lost"
    if _needs_pad(on_card):
        yield "if revision == 8:"
        yield f"    {cpld}_pad_mu = int64({SWITCH_WRITE_MU[9] - SWITCH_WRITE_MU[8]})"
    if startup.initialise:
        for device in (cpld, *(f"self.{bound.driver}" for bound in on_card)):
            yield from (REGAIN_SLACK, f"{device}.init()")
    elif locks := sum(1 << dds.index for dds in chips if dds.chip == "AD9910" and dds.has_pll):
        yield f"if ((status >> 8) & {locks:#06b}) != {locks:#06b}:"
        yield f'    raise ValueError("a PLL of {card} is not locked: initialise it, or set initialise: true")'
    for dds, bound in zip(chips, on_card, strict=True):
        if dds.sync_in_eeprom and not startup.initialise:
            yield f"self.{bound.driver}.sync_data.init()  # only reads the EEPROM; until then io_update_delay is 0"
        if dds.chip == "AD9910" and not startup.initialise:
            yield from _to_single_tone(f"self.{bound.driver}")
    if any(bound.changes_attenuation or bound.standing_attenuation_db for bound in on_card):
        # `get_att_mu` leaves itself 10 us to write the word back.
        yield from (REGAIN_SLACK, f"found = {cpld}.get_att_mu()")
        for dds, bound in zip(chips, on_card, strict=True):
            if bound.restores_attenuation:
                word = f"(found >> {8 * dds.index}) & 0xFF"
                yield f"self.{bound.driver}_found_att = {startup.first_found(bound, word)}"


def _to_single_tone(dds: str) -> Iterator[str]:
    """A lab's kernel or a fault can leave the RAM, the ramp or keying on, and those would override every tone."""
    yield from (REGAIN_SLACK, f"modes = {dds}.read32({_CFR2})", REGAIN_SLACK)
    yield f"if (modes & {_CFR2_RAMP | _CFR2_AMPLITUDE:#x}) != {_CFR2_AMPLITUDE:#x}:  # it ramps, or ignores amplitudes"
    yield f"    {dds}.write32({_CFR2}, modes & {_CFR2_KEPT:#x} | {_CFR2_AMPLITUDE:#x})"
    yield f"{dds}.set_cfr1()  # with its first tone, it leaves its RAM"


def _release(cpld: str, switches: int) -> Iterator[str]:
    """End the read of a card of the other revision. That latches its register, so it gets a word of its own kind."""

    def write(flags: int, bits: int, word: str) -> Iterator[str]:
        yield f"    {cpld}.bus.set_config_mu({flags:#04x}, {bits}, {_READ_DIVIDER}, {_SELECT_CONFIG})"
        yield f"    {cpld}.bus.write(({word}) << {32 - bits})"

    yield f"clock = int32(int64({cpld}.cfg_reg) >> ({_CLOCK_BITS[9]} if revision == 9 else {_CLOCK_BITS[8]})) & 0x73"
    yield "if ((short >> 16) & 0x7F) == 8:"
    yield from write(_WRITE_FLAGS | _END_FLAG, 24, f"clock << {_CLOCK_BITS[8]} | 0x700 | short & {switches:#06b}")
    yield "elif ((status >> 16) & 0x7F) == 9:"
    yield from write(_WRITE_FLAGS, 24, f"clock << {_CLOCK_BITS[9] - 28} | 15 << {_ATTENUATOR_ENABLE_BIT - 28}")
    yield from write(_WRITE_FLAGS | _END_FLAG, 28, f"0xFFF00 | status & {switches:#06b}")
    yield "self.core.wait_until_mu(now_mu())"


CARD = CompiledCard(
    Dds,
    DdsChannel,
    [RetuneOp, SetFrequencyOp, StepAd9910Op, StepAd9912Op, ShiftOp, AttenuateOp, SwitchOp, *urukul_ram.OPS],
)
