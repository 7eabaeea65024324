"""Compiles for an Urukul, whose four channels take turns on its bus for their words and their attenuators.

The kernel follows each AD9910's phase accumulator in variables of its own, so that a retune keeps the carrier's phase.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Self

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import (
    ONE,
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
from qhil.compile.artiq.cards.urukul_methods import ad9912_write_method, needs_pad, take_over, tuning_methods
from qhil.compile.artiq.cards.urukul_ops import (
    UPDATE_PULSE_MU,
    AttenuateOp,
    RetuneOp,
    SetFrequencyOp,
    ShiftOp,
    StepAd9910Op,
    StepAd9912Op,
    StepOp,
    SwitchOp,
)
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.dialect import PlayOp
from qhil.model.quantities.units import FREQUENCY, format_quantity
from qhil.model.quantities.values import ZERO, Box, Value
from qhil.model.wiring import CoreDevice
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import (
    AD9910_CFR1_MU,
    AD9910_RESTART_MU,
    AD9910_SET_MU,
    AD9910_UPDATE_MU,
    ATTENUATOR_MU,
    DDS_SETTLE_MU,
    MAX_ATTENUATION_DB,
    Dds,
    amplitude_word,
    attenuation_word,
)
from qhil.targets.artiq.clocks import FASTEST_HZ, TUNING_BITS
from qhil.targets.artiq.costs import CpuCosts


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

    @cached_property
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
        return StepTiming(self._write_mu + UPDATE_PULSE_MU, rules.COARSE_MU)

    @property
    def _write_mu(self) -> int:
        return AD9910_UPDATE_MU if self.has_phase else self.device.set_mu - UPDATE_PULSE_MU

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
        steps = [op for op in ops if isinstance(op, StepOp)]
        if self.has_phase:
            return [tuning_methods(self.driver, self.device, bool(steps))]
        return [ad9912_write_method(self.driver, self.card, self.device)] if not all(op.updates for op in steps) else []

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
        if needs_pad([bound.device for bound in on_card]):
            yield f"self.{on_card[0].card}_pad_mu = int64(0)"

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        return take_over(on_card, [bound.device for bound in on_card], startup)


CARD = CompiledCard(
    Dds,
    DdsChannel,
    [RetuneOp, SetFrequencyOp, StepAd9910Op, StepAd9912Op, ShiftOp, AttenuateOp, SwitchOp, *urukul_ram.OPS],
)
