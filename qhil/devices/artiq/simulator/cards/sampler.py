"""Simulates a Sampler. A rising CNV asks the device model for levels, whose codes the ADC's bus then shifts out."""

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Bus, Driver, SimulatedCard
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.devices.artiq.simulator.rows import add_close, add_open
from qhil.devices.artiq.simulator.spi import SPI_END, SPI_INPUT, spi_config, transfer_bits
from qhil.devices.artiq.simulator.state import TRANSFER_END, Record, layout_of
from qhil.support.jit import jit_inner

PINS = 8
HALF_SCALE = 0x8000
CONVERT, ADC_BUS, GAIN_BUS = range(3)

_STATE = layout_of("gains next_pin owed", ("sources", "i8", (PINS,)), ("codes", "i8", (PINS,)))

_DRIVER = """
CONVERT_PULSE = 30
CONVERSION = 480


class Sampler:
    def init(self):
        self.bus_adc._configure(SPI_END | SPI_INPUT, 32, self.div, 0)
        self._configure_gains(0)

    def set_gain_mu(self, channel: TInt32, gain: TInt32):
        self.gains = self.gains & ~(3 << 2 * channel) | gain << 2 * channel
        self._shift_in_gains()

    def get_gains_mu(self):
        # The settings come out as the driver's own copy goes in.
        self._configure_gains(SPI_INPUT)
        self._shift_in_gains()
        self._configure_gains(0)
        self.gains = 0xFFFF & self.bus_pgia.read()
        return self.gains

    def _configure_gains(self, flags):
        self.bus_pgia._configure(SPI_END | flags, 16, self.div, 1)

    def _shift_in_gains(self):
        self.bus_pgia.write(self.gains << 16)

    def sample_mu(self, data: TList(TInt32)):
        if len(data) % 2 or len(data) > 8:
            raise ValueError("a Sampler gives 2, 4, 6 or 8 codes")
        start = now_mu()
        self.cnv.pulse_mu(CONVERT_PULSE)
        at_mu(start + CONVERSION)
        pairs = len(data) >> 1
        for pair in range(pairs):
            self.bus_adc.write(0)
        while pairs:  # the highest inputs come first
            pairs -= 1
            both = self.bus_adc.read()
            data[2 * pairs] = both << 16 >> 16
            data[2 * pairs + 1] = both >> 16
"""


def _driver(layout: CrateLayout, name: str) -> Driver:
    divider = layout.number(name, "div", 8)
    return Driver(
        "Sampler",
        {"div": divider, "gains": layout.number(name, "gains", 0)},
        parts={
            "bus_adc": Bus(layout.part(name, "spi_adc_device", "SPIMaster"), 32, divider),
            "bus_pgia": Bus(layout.part(name, "spi_pgia_device", "SPIMaster"), 16, divider),
            "cnv": layout.part(name, "cnv_device", *TTLS),
        },
    )


def _assemble(assembly: Assembly, name: str) -> None:
    layout, card = assembly.layout, assembly.add_card(name)
    divider, trigger = layout.number(name, "div", 8), layout.part(name, "cnv_device", *TTLS)
    assembly.wire(trigger, name, CONVERT)
    adc = assembly.wire(layout.part(name, "spi_adc_device", "SPIMaster"), name, ADC_BUS)
    gains = assembly.wire(layout.part(name, "spi_pgia_device", "SPIMaster"), name, GAIN_BUS)
    adc["config"] = spi_config(SPI_END | SPI_INPUT, 32, divider, 0)
    gains["config"] = spi_config(SPI_END, 16, divider, 1)
    card["gains"], card["sources"][:] = layout.number(name, "gains", 0), -1
    # Every conversion takes all eight pins, which disturbs none of them: only those named need a reading.
    pins = [pin for pin in range(PINS) if (name, pin) in layout.named]
    for pin in pins or range(PINS):
        card["sources"][pin] = assembly.add_sampled_input(name, pin, Source(None, reading_step=1 / HALF_SCALE), trigger)


@jit_inner
def _drive(crate: Record, ttl: Record, event: Record) -> None:
    if event.data & 1 <= ttl.level:
        return
    card = crate.sampler[ttl.card]
    card.next_pin = PINS - 1
    for pin in range(PINS):
        if card.sources[pin] >= 0:
            add_open(crate, event.time, card.sources[pin])
            add_close(crate, event.time + 1, card.sources[pin], event.time)
            card.owed += 1


@jit_inner
def _take_reading(crate: Record, ttl: Record, pin: int, level: float) -> None:
    """The level is a fraction of full scale at a gain of 1."""
    card = crate.sampler[ttl.card]
    amplified = level * 10.0 ** ((card.gains >> 2 * pin) & 3)
    card.codes[pin] = round(min(max(amplified * HALF_SCALE, -HALF_SCALE), HALF_SCALE - 1))
    card.owed -= 1


@jit_inner
def _awaits_readings(crate: Record, channel: Record, event: Record) -> int:
    return int(channel.role == ADC_BUS and event.state == TRANSFER_END and crate.sampler[channel.card].owed != 0)


@jit_inner
def _end_transfer(crate: Record, bus: Record, event: Record) -> int:
    """The ADC shifts out its last pin first."""
    card, answer = crate.sampler[bus.card], 0
    if bus.role == GAIN_BUS:
        answer, card.gains = card.gains, event.data >> 16
        return int(answer)
    for _ in range(transfer_bits(bus) // 16):
        answer = answer << 16 | (card.codes[card.next_pin] & 0xFFFF if card.next_pin >= 0 else 0)
        card.next_pin -= 1
    return answer


CARD = SimulatedCard(
    ["Sampler"],
    _assemble,
    _DRIVER,
    _driver,
    state=_STATE,
    drive=_drive,
    end_transfer=_end_transfer,
    awaits_readings=_awaits_readings,
    take_reading=_take_reading,
)
