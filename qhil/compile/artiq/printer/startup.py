"""What a kernel does first: it learns the state of the cards that it shares with others."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from qhil.compile.artiq.binding import BoundChannel, CrateBinding
from qhil.model.quantities.values import ZERO, Value
from qhil.model.steps import Pulse, walk
from qhil.targets.artiq import rules
from qhil.targets.artiq.devices import Adc, Dac, Dds, Ttl

_SLACK = "self.core.break_realtime()"
_READ_FLAGS = 0x0C
"""An active-high chip select and a read. Without the flag that ends a transaction, the CPLD latches nothing."""
_WRITE_FLAGS, _END_FLAG = 0x08, 0x02
_CLOCK_BITS = {8: 17, 9: 40}
"""Where each revision's register has its clock's source, sync source and divider, with two reset bits among them."""
_READ_DIVIDER, _SELECT_CONFIG = 16, 1
_DAC_CONTROL_REGISTER, _DAC_INPUT_REGISTER = 0x101 << 7, 0x008 << 7
_ATTENUATOR_ENABLE_BIT = 47
"""Set by the driver of revision 9. That of revision 8 has a register of 24 bits."""


def cards_of(rig: CrateBinding, kind: type[Dds | Dac | Adc]) -> dict[str, list[BoundChannel]]:
    cards: dict[str, list[BoundChannel]] = {}
    for line in [*rig.driven, *rig.inputs.values()]:
        if isinstance(line.device, kind):
            cards.setdefault(line.card, []).append(line)
    return cards


def startup_state(rig: CrateBinding) -> Iterator[str]:
    for card, lines in cards_of(rig, Dds).items():
        yield from (f"self.{line.driver}_found_att = int32(0)" for line in lines if _restores_attenuation(line))
        if _needs_pad(lines):
            yield f"self.{card}_pad_mu = int64(0)"
    yield from (f"{line.found_code} = int32(0)" for line in rig.driven if line.output.idle.as_found)
    yield from (f"{line.resting_code} = int32(0)" for line in rig.driven if line.is_slewed)


def startup_methods(rig: CrateBinding) -> Iterator[str]:
    """One for each card, and then `take_over`, which calls them."""
    methods = {card: list(_urukul(card, lines, rig)) for card, lines in cards_of(rig, Dds).items()}
    methods |= {card: list(_sampler(card, lines)) for card, lines in cards_of(rig, Adc).items()}
    methods |= {card: list(_zotino(card, lines, rig)) for card, lines in cards_of(rig, Dac).items()}
    whole = []
    for card, statements in methods.items():
        yield _method(f"take_over_{card}", statements)
        whole += [f"self.take_over_{card}()", _SLACK]
    for line in [*rig.driven, *rig.inputs.values()]:
        if isinstance(line.device, Ttl) and line.device.bidirectional:
            # The level comes first, so that an output never drives the wrong one.
            level = "on" if line.stands_on != line.inverted else "off"
            for call in (level, "output") if line in rig.driven else ("input",):
                whole += [f"self.{line.driver}.{call}()", "delay_mu(2000)"]
    yield _method("take_over", ["self.core.reset()  # also drops what an earlier kernel left unread", *whole])


def _method(name: str, statements: Sequence[str]) -> str:
    return "\n    ".join([f"@kernel\ndef {name}(self):", *statements]) + "\n"


def _restores_attenuation(line: BoundChannel) -> bool:
    return line.changes_attenuation and line.standing_attenuation_db is None


def _needs_pad(lines: Sequence[BoundChannel]) -> bool:
    return any(isinstance(d := line.device, Dds) and d.switch is None and d.card.revision is None for line in lines)


def _urukul(card: str, lines: Sequence[BoundChannel], rig: CrateBinding) -> Iterator[str]:
    """The CPLD's register cannot be read, but its status shows the switches. Asking the driver would rewrite them."""
    cpld, chips = f"self.{card}", [line.device for line in lines if isinstance(line.device, Dds)]
    stay_on = sum(1 << dds.index for dds, line in zip(chips, lines, strict=True) if line.stands_on)
    named = sum(1 << dds.index for dds in chips)
    kept = 15 & ~chips[0].card.ttl_switches & ~(named & ~stay_on)

    def shift(bits: int) -> Iterator[str]:
        yield f"{cpld}.bus.set_config_mu({_READ_FLAGS:#04x}, {bits}, {_READ_DIVIDER}, {_SELECT_CONFIG})"
        yield "delay_mu(1000)"
        yield f"{cpld}.bus.write(0)"
        yield f"status = {cpld}.bus.read()"
        yield _SLACK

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
    if _needs_pad(lines):
        yield "if revision == 8:"
        yield f"    {cpld}_pad_mu = int64({rules.SWITCH_WRITE_MU[9] - rules.SWITCH_WRITE_MU[8]})"
    if rig.core.initialise:
        for device in (cpld, *(f"self.{line.driver}" for line in lines)):
            yield from (_SLACK, f"{device}.init()")
    elif locks := sum(1 << dds.index for dds in chips if dds.chip == "AD9910" and dds.has_pll):
        yield f"if ((status >> 8) & {locks:#06b}) != {locks:#06b}:"
        yield f'    raise ValueError("a PLL of {card} is not locked: initialise it, or set initialise: true")'
    for dds, line in zip(chips, lines, strict=True):
        if dds.sync_in_eeprom and not rig.core.initialise:
            yield f"self.{line.driver}.sync_data.init()  # only reads the EEPROM; until then io_update_delay is 0"
    if any(line.changes_attenuation or line.standing_attenuation_db for line in lines):
        # `get_att_mu` leaves itself 10 us to write the word back.
        yield from (_SLACK, f"found = {cpld}.get_att_mu()")
        for dds, line in zip(chips, lines, strict=True):
            if _restores_attenuation(line):
                word = f"(found >> {8 * dds.index}) & 0xFF"
                yield f"self.{line.driver}_found_att = {_first_found(line, word, rig)}"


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


def _first_found(line: BoundChannel, word: str, rig: CrateBinding) -> str:
    return f"self.first_found({rig.driven.index(line)}, {word})"


def _zotino(card: str, lines: Sequence[BoundChannel], rig: CrateBinding) -> Iterator[str]:
    """Until a Zotino is initialised its bus is offline, and every write is lost with no error."""
    if rig.core.initialise:
        yield f"self.{card}.init()"
    else:
        yield f"if (self.{card}.read_reg(0, {_DAC_CONTROL_REGISTER:#x}) & 0b111) != 0b010:  # as init() leaves it"
        yield f'    raise ValueError("{card} is not ready: initialise it, or set initialise: true")'
    for line in lines:
        assert isinstance(line.device, Dac)
        read = f"self.{card}.read_reg({line.device.index}, {_DAC_INPUT_REGISTER:#x})"
        if line.is_slewed:
            yield from (_SLACK, f"{line.resting_code} = {read}")
        if line.output.idle.as_found:
            yield from (_SLACK, f"{line.found_code} = {_first_found(line, read, rig)}")
        if line.level.kept:
            yield from _guard_kept_level(line, rig)


def _guard_kept_level(line: BoundChannel, rig: CrateBinding) -> Iterator[str]:
    """Only the kernel knows a kept level, so it checks that all on top of it stays within the output's limit."""
    assert isinstance(line.device, Dac)
    offset, found = line.level.value, line.found_code
    pulses = (step for step in walk(rig.scan.steps) if isinstance(step, Pulse) and step.channel == line.channel.name)
    added = [offset + amplitude for amplitude in {pulse.amplitude for pulse in pulses}] + [offset] * (offset != ZERO)
    if added:
        limits = [each.max_amplitude for each in line.output.channels if each.max_amplitude is not None]
        limit = min(limits, default=Fraction(1))
        lowest = _code(Value(-limit)) - _code(Value(min(each.minimum for each in added))) + _code(ZERO)
        highest = _code(Value(limit)) - _code(Value(max(each.maximum for each in added))) + _code(ZERO)
        yield f"if {found} < {lowest} or {found} > {highest}:"
        cause = f"pulses would take the level kept on output {line.device.index} of {line.card} past its limit"
        yield f'    raise ValueError("{cause}: lower them, or give the channel an offset")'


def _code(level: Value) -> int:
    return int(rules.dac_word(level).constant)


def _sampler(card: str, lines: Sequence[BoundChannel]) -> Iterator[str]:
    yield '"""Set the gain of the inputs in use to 1, and keep the others."""'
    yield f"self.{card}.cnv.off()  # a fault can leave it high, and the next conversion would be lost"
    yield from (f"self.{card}.init()  # configures its SPI buses and nothing else", f"self.{card}.get_gains_mu()")
    for line in lines:
        assert isinstance(line.device, Adc)
        yield from (_SLACK, f"self.{card}.set_gain_mu({line.device.index}, 0)")
