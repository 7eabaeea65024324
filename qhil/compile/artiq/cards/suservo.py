"""Compiles for a SUServo's channels, which play their profile 0. With a `servo`, an amplitude is its set point.

The attenuators are written straight on their Urukul's bus. ARTIQ cannot compile a kernel that holds the driver of such
an Urukul together with that of an ordinary one.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.card import (
    REGAIN_SLACK,
    CompiledCard,
    DriverNames,
    DriverTrait,
    Startup,
    Tone,
    ToneChannel,
    ToneTiming,
)
from qhil.compile.artiq.cards.coarse_edges import CoarseEdgeOp
from qhil.compile.artiq.cards.urukul import initialised_alike
from qhil.compile.artiq.dialect import Call, Work
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.pulse.attributes import ValueAttr
from qhil.model.quantities.values import ZERO, Value, round_half_up
from qhil.model.wiring import CoreDevice, Servo
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.suservo import (
    CHANNELS_PER_URUKUL,
    CYCLE_MU,
    MOST_SET_POINT,
    SET_POINT_FULL_SCALE,
    SETTLE_MU,
    ServoDds,
)
from qhil.targets.artiq.cards.urukul import ATTENUATOR_MU, MAX_ATTENUATION_DB, amplitude_word, attenuation_word
from qhil.targets.artiq.costs import CpuCosts

_TUNE_MU = 5 * rules.COARSE_MU
_ADCS, _GAINS = 8, (1, 10, 100, 1000)
_INTEGRATOR, _UNIT_GAIN, _MOST_COEFFICIENT = 2**11, 2**12, 2**17 - 1
_READ, _END, _ACTIVE_HIGH = 0x04, 0x02, 0x08
_SELECT_GAINS, _SELECT_ATTENUATORS = 1, 2


@irdl_op_definition
class SwitchOp(CoarseEdgeOp):
    """If it `regulates`, the loop runs for as long as the switch is on."""

    name = "kernel.servo_switch"

    regulates = prop_def(IntAttr)

    def call(self) -> Call:
        return Call((f"{self.driver}.set({self.level.data}, {self.level.data & self.regulates.data})",))


class _Transfer(kernel.MovableOp):
    LONGEST_MU: ClassVar[int] = ATTENUATOR_MU


@irdl_op_definition
class TuneOp(_Transfer):
    """It gives profile 0 a tuning word, and either an amplitude word or a set point."""

    name = "kernel.servo_tune"
    IS_RECORDABLE: ClassVar[bool] = True
    SETTLE_MU: ClassVar[int] = SETTLE_MU

    ftw = prop_def(ValueAttr)
    level = prop_def(ValueAttr)
    regulates = prop_def(IntAttr)

    @property
    def what(self) -> str:
        return "retune"

    def call(self) -> Call:
        lines: tuple[str, ...] = (self.driver + ".set_dds_mu(0, {0:32}, -({1:32}))",)
        if not self.regulates.data:
            lines = self.driver + ".set_dds_mu(0, {0:32}, 0)", self.driver + ".set_y_mu(0, ({1:32}) << 3)"
        return Call(lines, (self.ftw.data, self.level.data))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(5 - self.regulates.data, costs, statements=1)


@irdl_op_definition
class AttenuateOp(_Transfer):
    """Without a `code`, it restores the one that the kernel read when it started."""

    name = "kernel.servo_attenuate"

    bus = prop_def(StringAttr)
    pin = prop_def(IntAttr)
    code = opt_prop_def(ValueAttr)

    @property
    def what(self) -> str:
        return "attenuator write"

    def call(self) -> Call:
        method = f"self.attenuate_{self.bus.data}"
        if self.code:
            return Call((f"{method}({self.pin.data}, {{0:32}})",), (self.code.data,))
        return Call((f"{method}({self.pin.data}, {self.driver}_found_att)",))

    def work(self, costs: CpuCosts) -> Work:
        return Work.of(2, costs, statements=3)


class ServoChannel(ToneChannel):
    device: ServoDds

    prefix = "servoed"
    most_attenuation_db = MAX_ATTENUATION_DB

    @classmethod
    def name_drivers(cls, device: ServoDds, names: DriverNames) -> tuple[str, str]:
        driver, card = names.attribute(device.name, cls.prefix), names.attribute(device.servo, "suservo")
        names.attributes[device.gain_bus] = f"{card}_gains"
        names.attributes[device.urukul_bus] = f"{card}_bus{device.index // CHANNELS_PER_URUKUL}"
        return driver, card

    def traits(self, core: CoreDevice) -> Iterator[DriverTrait]:
        if core.initialise:
            dds = self.device
            yield from initialised_alike(dds.urukul, dds.has_sync, under_servo=True)
            remedy = "Remove `initialise`, and initialise each SUServo in a kernel of its own."
            yield DriverTrait("their `proto_rev`", dds.urukul, not dds.is_readable, remedy)

    @property
    def bus(self) -> str:
        return f"{self.card}_bus{self.device.index // CHANNELS_PER_URUKUL}"

    @property
    def timing(self) -> ToneTiming:
        return ToneTiming(_TUNE_MU, _TUNE_MU, ATTENUATOR_MU, 0, SETTLE_MU)

    @property
    def grid_mu(self) -> int:
        return rules.COARSE_MU

    @property
    def is_regulated(self) -> bool:
        return self.output.servo is not None

    @property
    def attenuates(self) -> bool:
        return self.changes_attenuation or self.standing_attenuation_db is not None

    def tone(self, frequency_hz: Value, amplitude: Value, origin: Location, sweep: SweepRegion) -> Tone:
        clock_hz = self.device.sysclk_hz
        self.require_frequency(frequency_hz, 0, clock_hz / 2 - 1, origin, sweep)
        if amplitude.minimum < 0:
            raise self.lacks("cannot set a phase, and so no negative amplitude", "Keep it from 0 to 1.", origin)
        if self.is_regulated and amplitude.maximum > MOST_SET_POINT:
            raise InputError(
                f"'{self.channel.name}' has a `servo`, so its amplitude is a set point, and its ADC could not tell "
                f"{float(amplitude.maximum):g} of full scale from more",
                f"Give it an `amplitude` from 0 to {float(MOST_SET_POINT):g}.",
                origin,
            )
        if amplitude.maximum > 1:
            raise self.lacks(f"cannot play {float(amplitude.maximum):g} of full scale", "Keep it from 0 to 1.", origin)
        return self._words(frequency_hz, amplitude)

    def _words(self, frequency_hz: Value, amplitude: Value) -> Tone:
        ftw = rules.rounded_if_constant(frequency_hz * (2**32 / self.device.sysclk_hz))
        set_point = rules.rounded_if_constant(amplitude * SET_POINT_FULL_SCALE)
        return Tone(ftw, set_point if self.is_regulated else amplitude_word(amplitude), ZERO)

    def encodes_to(self, tone: Tone, frequency_hz: Value, amplitude: Value) -> bool:
        return self._words(frequency_hz, amplitude).equals(tone)

    def edge(self, on: bool, at: Value, origin: Location, lag_ns: int = 0) -> SwitchOp:
        return self.op(
            SwitchOp, at, origin, card=self.driver, span=rules.COARSE_MU, level=on, regulates=self.is_regulated
        )

    def set_frequency(self, tone: Tone, at: Value, origin: Location, free: Value | None = None) -> TuneOp:
        words = {"ftw": tone.ftw, "level": tone.asf, "regulates": self.is_regulated}
        return self.op(TuneOp, at, origin, span=_TUNE_MU, free=free, **words)

    def attenuate(self, attenuation_db: Value | None, at: Value, free: Value | None = None) -> AttenuateOp:
        code = None if attenuation_db is None else attenuation_word(attenuation_db)
        place = {"bus": self.bus, "pin": self.device.pin}
        return self.op(AttenuateOp, at, self.channel.location, span=ATTENUATOR_MU, code=code, free=free, **place)

    def card_methods(self) -> Iterator[str]:
        if self.attenuates:
            bus = f"self.{self.bus}"
            yield f"""\
@kernel
def attenuate_{self.bus}(self, pin: TInt32, code: TInt32):
    {bus}_codes = {bus}_codes & ~(0xFF << 8 * pin) | code << 8 * pin
    {bus}.set_config_mu({_ACTIVE_HIGH | _END:#04x}, 32, 6, {_SELECT_ATTENUATORS})
    {bus}.write({bus}_codes)
"""

    @classmethod
    def card_variables(cls, on_card: Sequence[Self]) -> Iterator[str]:
        yield from dict.fromkeys(f"self.{bound.bus}_codes = int32(0)" for bound in on_card if bound.attenuates)
        yield from (f"self.{bound.driver}_found_att = int32(0)" for bound in on_card if bound.restores_attenuation)

    @classmethod
    def take_over_card(cls, on_card: Sequence[Self], startup: Startup) -> Iterator[str]:
        card = on_card[0].card
        yield '"""Each channel is off while it changes to profile 0. A loop starts from darkness."""'
        if not startup.initialise:
            yield f"if (self.{card}.get_status() & 1) == 0:"
            yield f'    raise ValueError("{card} is not running: initialise and enable it, or set initialise: true")'
        for bound in on_card:
            yield from (REGAIN_SLACK, f"self.{bound.driver}.set(0, 0)", f"delay_mu({SETTLE_MU})")
        if startup.initialise:
            yield from (REGAIN_SLACK, f"self.{card}.init()", REGAIN_SLACK, f"self.{card}.set_config(1)")
        for bound in on_card:
            if servo := bound.output.servo:
                yield REGAIN_SLACK
                yield f"self.{bound.driver}.set_y_mu(0, 0)"
                yield f"self.{bound.driver}.set_iir_mu(0, {servo.adc}, {_INTEGRATOR}, {_coefficients(bound, servo)})"
        yield from _set_gains(on_card)
        for bus in dict.fromkeys(bound.bus for bound in on_card if bound.attenuates):
            yield from _learn_attenuators([bound for bound in on_card if bound.bus == bus], startup)
        yield f"delay_mu({SETTLE_MU})"


def _coefficients(bound: ServoChannel, servo: Servo) -> str:
    """Return the weights of the latest error and of the one before, as ARTIQ's `set_iir` works them out."""
    name, where = bound.channel.name, servo.location
    if servo.adc >= _ADCS or servo.gain not in _GAINS:
        cause = f"the `servo` of '{name}' has `adc: {servo.adc}` and `gain: {servo.gain}`"
        raise InputError(cause, "A Sampler has the inputs 0 to 7, and the gains 1, 10, 100 and 1000.", where)
    if servo.kp > 0 or servo.ki_per_s >= 0:
        cause = f"the `servo` of '{name}' would not hold its set point, as more light must make it lower the amplitude"
        raise InputError(cause, "Make `ki` negative, and `kp` negative or 0, as for ARTIQ's `set_iir`.", where)
    integral = servo.ki_per_s * Fraction(CYCLE_MU, 2 * 10**9)
    latest, earlier = (round_half_up((integral + sign * servo.kp) * _UNIT_GAIN) for sign in (1, -1))
    if latest + earlier == 0:
        raise InputError(f"the `ki` of '{name}' rounds to 0", "Make it -420 / s, or more negative.", where)
    if latest < -_MOST_COEFFICIENT:
        cause = f"the gains of the `servo` of '{name}' are more than its filter can hold"
        raise InputError(cause, "Keep `kp` plus `ki` times 584 ns above -32.", where)
    return f"{latest}, {earlier}"


def _read_and_rewrite(bus: str, flags: int, bits: int, select: int, word: str) -> Iterator[str]:
    """Read a shift register into `found`. Its chip select is held, so nothing latches until `word` has gone in."""
    yield from (REGAIN_SLACK, f"self.{bus}.set_config_mu({flags | _READ:#04x}, {bits}, 16, {select})")
    yield from (f"self.{bus}.write(0)", f"found = self.{bus}.read()", REGAIN_SLACK)
    yield from (f"self.{bus}.set_config_mu({flags | _END:#04x}, {bits}, 6, {select})", f"self.{bus}.write({word})")


def _set_gains(on_card: Sequence[ServoChannel]) -> Iterator[str]:
    gains: dict[int, int] = {}
    for bound in on_card:
        if (servo := bound.output.servo) and gains.setdefault(servo.adc, servo.gain) != servo.gain:
            cause = f"'{bound.channel.name}' shares input {servo.adc} with a `servo` of another `gain`"
            raise InputError(cause, "Give both the same.", servo.location)
    if gains:
        kept = 0xFFFF - sum(3 << 2 * adc for adc in gains)
        codes = sum(_GAINS.index(gain) << 2 * adc for adc, gain in gains.items())
        word = f"(found & {kept:#06x} | {codes:#06x}) << 16"
        yield from _read_and_rewrite(f"{on_card[0].card}_gains", 0, 16, _SELECT_GAINS, word)
        # The driver's `set_pgia_mu` relies on the configuration that its `init` left.
        yield f"self.{on_card[0].card}_gains.set_config_mu({_END:#04x}, 16, 4, {_SELECT_GAINS})"


def _learn_attenuators(on_urukul: Sequence[ServoChannel], startup: Startup) -> Iterator[str]:
    """One write sets all four, so the kernel must know those that it is to leave as they are."""
    first = next(bound for bound in on_urukul if bound.attenuates)
    if not first.device.is_readable:
        word = sum(_bench_code(first, pin, startup) << 8 * pin for pin in range(CHANNELS_PER_URUKUL))
        yield f"self.{first.bus}_codes = int32({(word + 2**31) % 2**32 - 2**31})"
        return
    yield from _read_and_rewrite(first.bus, _ACTIVE_HIGH, 32, _SELECT_ATTENUATORS, "found")
    yield f"self.{first.bus}_codes = found"
    for bound in on_urukul:
        if bound.restores_attenuation:
            code = f"(found >> {8 * bound.device.pin}) & 0xFF"
            yield f"self.{bound.driver}_found_att = {startup.first_found(bound, code)}"


def _bench_code(bound: ServoChannel, pin: int, startup: Startup) -> int:
    dds = bound.device.neighbour(pin)
    connector = dds.connector(bound.output.port.instrument)
    for output in startup.outputs:
        attenuation_db = output.attenuation_db if output.connector == connector else None
        if attenuation_db is not None and 0 <= attenuation_db <= MAX_ATTENUATION_DB:
            return int(attenuation_word(Value(attenuation_db)).constant)
    raise InputError(
        f"setting the attenuation of '{bound.channel.name}' sets all four of '{dds.urukul}', which cannot be read "
        f"back, and the bench gives channel {dds.index} of '{dds.servo}' none from 0 to 31.5 dB",
        "Give all four channels of that Urukul an `attenuation` in the bench, or give none of them one.",
        bound.channel.location,
    )


CARD = CompiledCard(ServoDds, ServoChannel, [SwitchOp, TuneOp, AttenuateOp])
