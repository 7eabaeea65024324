"""Simulates a TTLClockGen. The trace has it as a tone of level 1, whose phase is 0 at each rising edge."""

from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Driver, SimulatedCard
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.rows import add_output
from qhil.devices.artiq.simulator.state import Record
from qhil.support.jit import jit_inner

_ASTRAY_HZ = 1e6

_DRIVER = """
class TTLClockGen:
    def set_mu(self, frequency):
        rtio_output(self.channel << 8, frequency)

    def stop(self):
        self.set_mu(0)
"""


def _driver(layout: CrateLayout, name: str) -> Driver:
    return Driver("TTLClockGen", {"channel": layout.number(name, "channel")})


def _assemble(assembly: Assembly, name: str) -> None:
    """The channel's `config` is the accumulator's range, and its `level` the tuning word."""
    layout, channel = assembly.layout, assembly.add_channel(name)
    channel["replaces"], channel["config"] = True, 1 << layout.number(name, "acc_width", 24)
    step_hz = 1e9 / layout.cycle_ns / int(channel["config"])
    word = round(assembly.prior.tones.get(name, (_ASTRAY_HZ, 1))[0] / step_hz) * (name in assembly.on)
    steps = Source(
        None, frequency_step_hz=step_hz, found_level=float(word > 0), found_frequency_hz=word * step_hz, is_clock=True
    )
    channel["level"], channel["source"] = word, assembly.add_output(name, None, steps)


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    """A word above half the range is a negative one, and runs the accumulator backwards."""
    word = event.data % channel.config
    if word or channel.level:
        row = add_output(crate, event.time - event.time % crate.cycle, channel.source, 1.0 if word else 0.0)
        row.frequency_hz = min(word, channel.config - word) / channel.config * 1e9 / crate.cycle
    channel.level = word


@jit_inner
def _reset(crate: Record, channel: Record) -> None:
    """The gateware keeps the tuning word in the part that `core.reset()` clears."""
    if channel.level:
        channel.level = 0
        add_output(crate, crate.horizon, channel.source, 0.0)


CARD = SimulatedCard(
    ["TTLClockGen"],
    _assemble,
    _DRIVER,
    _driver,
    describe=lambda address, data: "clock's start" if data else "clock's end",
    play=_play,
    reset=_reset,
)
