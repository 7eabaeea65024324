"""Simulates an edge counter. Each event sets which edges count, and may report the count and clear it."""

from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Driver, SimulatedCard
from qhil.devices.artiq.simulator.inputs import close_gate, open_gate
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.state import COUNTS, Record
from qhil.support.jit import jit_inner

COUNT_EDGES, COUNT_REPORT, COUNT_CLEAR = 3, 4, 8
_FIFO_DEPTH = 64

_DRIVER = """
class EdgeCounter:
    def set_config(self, count_rising, count_falling, send_count_event, reset_to_zero):
        edges = (count_rising != 0) | (count_falling != 0) << 1
        rtio_output(self.channel << 8, edges | (send_count_event != 0) << 2 | (reset_to_zero != 0) << 3)

    def _gate(self, edges, duration):
        rtio_output(self.channel << 8, 8 | edges)
        delay_mu(duration)
        rtio_output(self.channel << 8, 4)
        return now_mu()

    def gate_rising_mu(self, duration_mu: TInt64):
        return self._gate(1, duration_mu)

    def gate_falling_mu(self, duration_mu: TInt64):
        return self._gate(2, duration_mu)

    def gate_both_mu(self, duration_mu: TInt64):
        return self._gate(3, duration_mu)

    def fetch_count(self):
        return rtio_input_data(self.channel)
"""


def _driver(layout: CrateLayout, name: str) -> Driver:
    return Driver("EdgeCounter", {"channel": layout.number(name, "channel")})


def _assemble(assembly: Assembly, name: str) -> None:
    # ARTIQ's driver takes this count for an overflow, though the gateware has one more bit.
    limit = 2 ** (min(assembly.layout.number(name, "gateware_width", 31), 31) - 1) - 1
    channel = assembly.add_channel(name, _FIFO_DEPTH)
    channel["gate"], channel["count_limit"] = COUNTS, limit
    assembly.add_digital_port(name, drives=False)


def _describe(address: int, data: int) -> str:
    return "gate's opening" if data & COUNT_EDGES else "gate's closing"


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    close_gate(crate, channel, event.time, event.data & COUNT_REPORT != 0)
    channel.clears_next |= event.data & COUNT_CLEAR != 0
    if event.data & COUNT_EDGES:
        open_gate(crate, channel, event.time, event.data & COUNT_EDGES)


CARD = SimulatedCard(["EdgeCounter"], _assemble, _DRIVER, _driver, describe=_describe, play=_play)
