"""Simulates a TTL. Its RTIO channel has one address each for the level, the direction, the gate and a sample."""

from qhil.artefacts.gates import BOTH, FALLING, RISING
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Driver, SimulatedCard
from qhil.devices.artiq.simulator.inputs import PROBES, SAMPLES, close_gate, open_gate, take_level
from qhil.devices.artiq.simulator.layout import TTLS, CrateLayout
from qhil.devices.artiq.simulator.rows import add_output
from qhil.devices.artiq.simulator.rtio import note
from qhil.devices.artiq.simulator.state import EDGES, ErrorKind, Record
from qhil.support.jit import jit_inner

LEVEL, DIRECTION, SENSITIVITY, SAMPLE = range(4)
PROBE = 256
"""A monitor asks for the level at this address, which no kernel can write."""
_FIFO_DEPTH = 64
_GATE_LATENCY_CYCLES = 13

_DRIVER = """
class TTLOut:
    def output(self):
        pass

    def set_o(self, o):
        rtio_output(self.channel << 8, o != 0)

    def on(self):
        rtio_output(self.channel << 8, 1)

    def off(self):
        rtio_output(self.channel << 8, 0)

    def pulse_mu(self, duration: TInt64):
        self.on()
        delay_mu(duration)
        self.off()


class TTLInOut(TTLOut):
    def output(self):
        rtio_output(self.channel << 8 | 1, 1)

    def input(self):
        rtio_output(self.channel << 8 | 1, 0)

    def _set_sensitivity(self, value: TInt32):
        rtio_output(self.channel << 8 | 2, value)

    def _gate(self, edges, duration):
        self._set_sensitivity(edges)
        delay_mu(duration)
        self._set_sensitivity(0)
        return now_mu()

    def gate_rising_mu(self, duration: TInt64):
        return self._gate(1, duration)

    def gate_falling_mu(self, duration: TInt64):
        return self._gate(2, duration)

    def gate_both_mu(self, duration: TInt64):
        return self._gate(3, duration)

    def timestamp_mu(self, up_to_timestamp_mu: TInt64):
        return rtio_input_timestamp(self.channel, up_to_timestamp_mu + self.gate_latency_mu)

    def count(self, up_to_timestamp_mu: TInt64):
        edges = 0
        while self.timestamp_mu(up_to_timestamp_mu) >= 0:
            edges += 1
        return edges

    def sample_input(self):
        rtio_output(self.channel << 8 | 3, 0)

    def sample_get(self):
        return rtio_input_data(self.channel)

    def watch_stay_on(self):
        rtio_output(self.channel << 8 | 3, 2)
        return self.sample_get() == 1

    def watch_stay_off(self):
        rtio_output(self.channel << 8 | 3, 1)
        return self.sample_get() == 0

    def watch_done(self):
        self._set_sensitivity(0)
        return self.count(now_mu()) == 0
"""


def _driver(layout: CrateLayout, name: str) -> Driver:
    kind, channel = layout.driver(name), {"channel": layout.number(name, "channel")}
    if kind == "TTLOut":
        return Driver(kind, channel)
    latency_mu = layout.number(name, "gate_latency_mu", _GATE_LATENCY_CYCLES * layout.cycle_ns)
    return Driver(kind, channel, {"gate_latency_mu": latency_mu})


def _assemble(assembly: Assembly, name: str) -> None:
    has_input, is_on = assembly.layout.driver(name) == "TTLInOut", name in assembly.on
    channel = assembly.add_channel(name, _FIFO_DEPTH if has_input else 0)
    channel["replaces"], channel["level"] = True, is_on
    channel["driven"] = not has_input or (is_on and name not in assembly.prior.released)
    if has_input:
        channel["gate"], channel["gate_address"] = EDGES, SENSITIVITY
    assembly.add_digital_port(name, drives=True)


def _describe(address: int, data: int) -> str | None:
    if address == LEVEL:
        return "rising edge" if data else "falling edge"
    if address == SENSITIVITY:
        return "gate's opening" if data & 3 else "gate's closing"
    return "sampling" if address == SAMPLE else None


@jit_inner
def _sense(crate: Record, channel: Record, event: Record) -> None:
    """A sample sets the gate too, which is how a level is watched from that very instant."""
    edges = event.data & BOTH
    if event.address == SAMPLE or edges != channel.edges:
        close_gate(crate, channel, event.time, False)
    if event.address == SAMPLE:
        take_level(crate, channel, event.time, SAMPLES)
    if edges and channel.gate_opened < 0:
        open_gate(crate, channel, event.time, edges)


@jit_inner
def _set_level(crate: Record, channel: Record, event: Record) -> None:
    """The gate of a pin that drives its line sees the pin's own edges."""
    before, channel.level = channel.level, event.data & 1
    edge = 0 if before == channel.level else RISING if channel.level else FALLING
    if channel.gate_opened >= 0 and channel.driven and channel.edges & edge:
        close_gate(crate, channel, event.time, False)
        take_level(crate, channel, event.time, SAMPLES)
        open_gate(crate, channel, event.time, channel.edges)


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    if event.address == LEVEL:
        _set_level(crate, channel, event)
    elif event.address == DIRECTION:
        channel.driven = event.data & 1
    elif event.address == PROBE:
        if channel.gate_opened < 0:
            take_level(crate, channel, event.time, PROBES)
    elif event.address > SAMPLE or channel.fifo < 0 or channel.source < 0:
        note(crate, ErrorKind.UNSUPPORTED, event, event.data)
    else:
        _sense(crate, channel, event)
    if event.address <= DIRECTION and channel.source >= 0 and channel.level & channel.driven != channel.shown:
        channel.shown = channel.level & channel.driven
        add_output(crate, event.time, channel.source, float(channel.shown))


CARD = SimulatedCard(TTLS, _assemble, _DRIVER, _driver, describe=_describe, play=_play)
