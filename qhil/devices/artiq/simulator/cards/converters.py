"""The Zotino's 32 DACs and the Sampler's 8 ADCs. Levels are fractions of full scale, at a gain of 1."""

from qhil.devices.artiq.simulator.rows import add_close, add_open, add_output, mark_programming
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.state import ADC_PINS, DAC_PINS, Kind, Record
from qhil.support.jit import jit_inner

HALF_SCALE = 0x8000

# A DAC word has 2 bits of mode, 6 of address and 16 of value.
SELECT_DAC = 1
MODE_DATA = 3
FIRST_PIN_ADDRESS = 8
NO_OPERATION, CONTROL, OFFSET0, OFFSET1, READ = 0, 1, 2, 3, 5
READ_CONTROL = 0x101 << 7
READ_ADDRESS_SHIFT = 7
CENTRED_OFFSET = 0x2000


@jit_inner
def _dac_pin(event: Record) -> int:
    pin = ((event.data >> 24) & 0x3F) - FIRST_PIN_ADDRESS
    return int(pin) if event.data >> 30 == MODE_DATA and 0 <= pin < DAC_PINS else -1


@jit_inner
def _load_dacs(crate: Record, card: Record, time: int) -> None:
    for pin in range(DAC_PINS):
        code = card.buffered[pin]
        if (card.written >> pin) & 1 and code != card.shown[pin]:
            card.shown[pin] = code
            add_output(crate, time, card.sources[pin], (code - HALF_SCALE) / HALF_SCALE)
    card.written = 0


@jit_inner
def drive_ldac(crate: Record, card: Record, event: Record) -> None:
    """The outputs follow what is written for as long as LDAC is low."""
    card.loading = 1 - (event.data & 1)
    if card.loading:
        _load_dacs(crate, card, event.time)


@jit_inner
def begin_dac_transfer(crate: Record, card: Record, select: int, event: Record, duration: int) -> None:
    if select == SELECT_DAC and _dac_pin(event) >= 0:
        mark_programming(crate, event.time, card.sources[_dac_pin(event)], duration)


@jit_inner
def end_dac_transfer(crate: Record, card: Record, select: int, event: Record) -> int:
    """Act on one word, and return the answer to the one before."""
    if select != SELECT_DAC:
        return 0
    answer, card.answer = card.answer, 0
    pin, command, value = _dac_pin(event), event.data >> 24, (event.data >> 8) & 0xFFFF
    read_pin = (value >> READ_ADDRESS_SHIFT) - FIRST_PIN_ADDRESS
    if pin >= 0:
        card.buffered[pin] = value
        card.written |= 1 << pin
        if card.loading:
            _load_dacs(crate, card, event.time)
    elif command == CONTROL:
        card.control = value
    elif command == READ and value == READ_CONTROL:
        card.answer = card.control
    elif command == READ and 0 <= read_pin < DAC_PINS:
        card.answer = card.buffered[read_pin]
    elif command != NO_OPERATION and not (OFFSET0 <= command <= OFFSET1 and value == CENTRED_OFFSET):
        note(crate, Kind.UNSUPPORTED, event, event.data)
    return int(answer)


@jit_inner
def convert(crate: Record, card: Record, time: int) -> None:
    card.next_pin = ADC_PINS - 1
    for pin in range(ADC_PINS):
        if card.sources[pin] >= 0:
            add_open(crate, time, card.sources[pin])
            add_close(crate, time + 1, card.sources[pin], time)
            card.owed += 1


@jit_inner
def take_level(card: Record, pin: int, level: float) -> None:
    amplified = level * 10.0 ** ((card.gains >> 2 * pin) & 3)
    card.codes[pin] = round(min(max(amplified * HALF_SCALE, -HALF_SCALE), HALF_SCALE - 1))
    card.owed -= 1


@jit_inner
def shift_out_codes(card: Record, bits: int) -> int:
    """The last pin comes first."""
    answer = 0
    for _ in range(bits // 16):
        answer = answer << 16 | (card.codes[card.next_pin] & 0xFFFF if card.next_pin >= 0 else 0)
        card.next_pin -= 1
    return answer
