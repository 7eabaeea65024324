"""Compiles for a Mirny. The kernel works out a synthesiser's registers in whole numbers, from a frequency in hertz.

They are those that ARTIQ 9's `set_frequency` chooses, but for the second modulus, which is the same at every frequency.
"""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Self

from xdsl.irdl import irdl_op_definition, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import (
    ONE,
    REGAIN_SLACK,
    CompiledCard,
    DriverNames,
    Startup,
    Tone,
    ToneChannel,
    ToneTiming,
)
from qhil.compile.artiq.cards.ttl import TtlOp
from qhil.compile.artiq.dialect import Call, Work
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value
from qhil.support.errors import Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.mirny import (
    ATTENUATOR_MU,
    FRACTION_BITS,
    HIGHEST_HZ,
    LOCK_MU,
    LOWEST_HZ,
    LOWEST_VCO_HZ,
    REGISTER_MU,
    Synthesiser,
)
from qhil.targets.artiq.cards.urukul import MAX_ATTENUATION_DB, attenuation_word
from qhil.targets.artiq.costs import CpuCosts

_REGISTERS = 19
_TUNING_STATEMENTS = 70
_HEAD_START_MU = 100_000
"""The CPU is slower than the bus, so the registers wait this long for it."""
_BEFORE_CALIBRATION_MU = 200_000
_TUNE_MU = _HEAD_START_MU + _BEFORE_CALIBRATION_MU + _REGISTERS * REGISTER_MU
_TRIAL_HZ = 10**9


class _Transfer(kernel.MovableOp):
    LONGEST_MU: ClassVar[int] = _TUNE_MU


@irdl_op_definition
class TuneOp(_Transfer):
    name = "kernel.mirny_tune"
    SETTLE_MU: ClassVar[int] = LOCK_MU

    hertz = prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "retune"

    @property
    def tail_mu(self) -> int:
        return _TUNE_MU

    def call(self) -> Call:
        return Call((f"self.tune_{self.device.data}({{0:64}})",), (self.hertz.data,))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(4 * _REGISTERS, costs, _TUNING_STATEMENTS)._replace(reach_mu=_TUNE_MU)


@irdl_op_definition
class AttenuateOp(_Transfer):
    name = "kernel.mirny_attenuate"
    EVENTS: ClassVar[int] = 2

    code = prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "attenuator write"

    def call(self) -> Call:
        return Call((self.driver + ".set_att_mu({0:32})",), (self.code.data,))


class MirnyChannel(ToneChannel):
    device: Synthesiser

    prefix = "pll"
    most_attenuation_db = MAX_ATTENUATION_DB

    @classmethod
    def name_drivers(cls, device: Synthesiser, names: DriverNames) -> tuple[str, str]:
        driver, card = names.attribute(device.name, cls.prefix), names.attribute(device.card, "mirny")
        names.attributes[device.switch.name] = f"{driver}_switch"
        return driver, card

    @property
    def timing(self) -> ToneTiming:
        return ToneTiming(_TUNE_MU, _TUNE_MU, ATTENUATOR_MU, 0, LOCK_MU)

    def tone(self, frequency_hz: Value, amplitude: Value, origin: Location, sweep: SweepRegion) -> Tone:
        self.require_frequency(frequency_hz, LOWEST_HZ, HIGHEST_HZ, origin, sweep)
        if amplitude != ONE:
            raise self.lacks("has no amplitude control", "Remove `amplitude`, and set the `attenuation`.", origin)
        return Tone(rules.rounded_if_constant(frequency_hz), ONE, ZERO)

    def encodes_to(self, tone: Tone, frequency_hz: Value, amplitude: Value) -> bool:
        return rules.rounded_if_constant(frequency_hz) == tone.ftw

    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> TtlOp:
        return self.op(TtlOp, at, origin, device=f"{self.driver}_switch", level=on)

    def set_frequency(self, tone: Tone, at: Value, origin: Location, free: Value | None = None) -> TuneOp:
        return self.op(TuneOp, at, origin, span=_TUNE_MU, hertz=tone.ftw, free=free)

    def attenuate(self, attenuation_db: Value | None, at: Value, free: Value | None = None) -> AttenuateOp:
        where = self.channel.location
        if attenuation_db is None:
            remedy = "Give the channel an `attenuation` in the bench too, which it then gets back after each batch."
            raise self.lacks("cannot read back the attenuation that this experiment replaces", remedy, where)
        return self.op(AttenuateOp, at, where, span=ATTENUATOR_MU, code=attenuation_word(attenuation_db), free=free)

    def methods(self, ops: Sequence[kernel.DeviceOp]) -> Iterator[str]:
        yield "\n    ".join([f"@kernel\ndef tune_{self.driver}(self, hertz: TInt64):", *_tuning(self)]) + "\n"

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        card, (code, old_code) = on_card[0].card, on_card[0].device.clock_codes
        yield '"""With the wrong reference every frequency would be wrong, and with none the card is mute."""'
        if startup.initialise:
            yield from (f"self.{card}.init()", REGAIN_SLACK)
        yield from (f"version = self.{card}.read_reg(0) & 15", REGAIN_SLACK)
        wanted = f"({old_code << 4:#x} if version == 3 else {code << 4:#x})"
        yield f"if version > 3 or (self.{card}.read_reg(1) & 0xFFF) != {wanted}:"
        yield f'    raise ValueError("{card} is not ready: initialise it, or set initialise: true")'
        for bound in on_card:
            pll = f"self.{bound.driver}"
            yield from (REGAIN_SLACK, f"if not {pll}.read_muxout():")
            trial = [REGAIN_SLACK, f"{pll}_switch.off()", f"self.tune_{bound.driver}(int64({_TRIAL_HZ}))"]
            yield from (f"    {line}" for line in [*trial, f"delay_mu({LOCK_MU})", f"if not {pll}.read_muxout():"])
            yield f'        raise ValueError("channel {bound.device.index} of {card} cannot lock: check its clock")'


def _tuning(bound: MirnyChannel) -> Iterator[str]:
    pll, counted = bound.device, f"int64({bound.device.counted_hz})"
    modulus, halving = pll.modulus, 1 + pll.halves
    # It has the lock detector on MUXOUT at 3.3 V, 0.94 mA, a positive detector, and the path of the reference.
    path = 0x30000984 | pll.doubles << 26 | pll.halves << 25 | (pll.reference_hz > 250e6) << 9

    def divide(count: str) -> Iterator[str]:
        yield f"scaled = vco * {count} * {halving}"
        yield f"whole = int32(scaled // {counted})"
        yield f"scaled = scaled % {counted} << {FRACTION_BITS}"
        yield f"coarse = int32(scaled // {counted})"
        yield f"fine = int32(scaled % {counted} // {pll.counted_hz // modulus})"

    def write(count: str, *registers: int) -> Iterator[str]:
        words = {
            13: f"fine >> 14 << 18 | {modulus >> 14 << 4 | 13:#x}",
            12: "0x15FC",
            11: "0x61200B",
            10: "0xC0003A | min((detector + 199999) // 400000, 255) << 6",
            9: "0x3ED9 | (detector + 1599999) // 1600000 << 24 | (detector // 620000 + 1) << 14",
            8: "0x15596568",
            7: "0x6000067",
            6: "0x15000876 | bleeds << 29 | halvings << 21 | detector // 2560000 << 13",
            5: "0x800025",
            4: f"{path:#x} | {count} << 15",
            3: "3",
            2: f"fine << 18 | {(modulus & 0x3FFF) << 4 | 2:#x}",
            1: "coarse << 4 | 1",
        }
        yield from (f"self.{bound.driver}.write({words[register]})" for register in registers)

    yield '"""The VCO is calibrated with its phase detector at 75 MHz or less, and then locked at the full rate."""'
    yield "halvings = 0"
    yield f"while hertz << halvings < int64({LOWEST_VCO_HZ}):"
    yield "    halvings += 1"
    yield "vco = hertz << halvings"
    yield "is_high = 1 if vco > int64(6000000000) else 0  # its prescaler then divides by 75 or more"
    yield f"count = {pll.least_count}"
    yield f"while is_high == 1 and vco * count * {halving} < 75 * {counted}:"
    yield "    count += 1"
    yield f"detector = int32({counted} // (count * {halving}))"
    yield f"bleeds = 1 if vco * count * {halving} % {counted} == 0 and detector <= 100000000 else 0"
    yield "first = 2 * count if detector > 75000000 else count"
    yield from divide("first")
    yield f"delay_mu({_HEAD_START_MU})"
    yield from write("first", *range(13, 0, -1))
    yield f"delay_mu({_BEFORE_CALIBRATION_MU})"
    yield f"self.{bound.driver}.write(0x200000 | is_high << 20 | whole << 4)"
    yield "if first != count:"
    relock = [*divide("count"), *write("count", 13, 4, 2, 1), f"self.{bound.driver}.write(is_high << 20 | whole << 4)"]
    yield from (f"    {line}" for line in relock)


CARD = CompiledCard(Synthesiser, MirnyChannel, [TuneOp, AttenuateOp])
