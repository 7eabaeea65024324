"""Writes the methods with which a kernel tunes an Urukul's chips, and takes the card over as it finds it."""

from collections.abc import Iterator, Sequence

from qhil.compile.artiq.card import (
    REGAIN_SLACK,
    Startup,
    ToneChannel,
)
from qhil.targets.artiq import rules
from qhil.targets.artiq.cards.urukul import (
    AD9910_CFR1_MU,
    AD9910_UPDATE_MU,
    SWITCH_WRITE_MU,
    Dds,
)

_POW_SHIFT = rules.PHASE_BITS - 16
_FTW_SHIFT = rules.PHASE_BITS - 32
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


def tuning_methods(name: str, dds: Dds, has_steps: bool) -> str:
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


def ad9912_write_method(name: str, card: str, dds: Dds) -> str:
    bus, lines = (
        f"self.{card}.bus",
        ['"""Write a tuning word as `set_mu` does, and leave IO_UPDATE to another chip."""'],
    )
    words = (0, 16, f"{_AD9912_WORDS:#x} << 16"), (0, 32, "int32(ftw >> 32) & 0xFFFF"), (_END_FLAG, 32, "int32(ftw)")
    for flags, bits, word in words:
        config = f"{_WRITE_FLAGS | flags:#04x}, {bits}, {_WRITE_DIVIDER}, {_SELECT_DDS0 + dds.index}"
        lines += [f"{bus}.set_config_mu({config})", f"{bus}.write({word})"]
    return f"@kernel\ndef write_{name}(self, ftw: TInt64):\n" + "".join(f"    {line}\n" for line in lines)


def needs_pad(chips: Sequence[Dds]) -> bool:
    return any(dds.switch is None and dds.card.revision is None for dds in chips)


def take_over(on_card: Sequence[ToneChannel], chips: Sequence[Dds], startup: Startup) -> Iterator[str]:
    """The CPLD's register cannot be read, but its status shows the switches. Asking the driver would rewrite them."""
    card = on_card[0].card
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
    if needs_pad(chips):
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
