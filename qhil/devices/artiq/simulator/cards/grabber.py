"""Simulates a Grabber, whose camera has no frame rate of its own.

A frame ends when the kernel waits for one, or else when the gate closes. Each region that the bench names counts what
the device models give it since the gate opened, or since the frame before. The others are dark.
"""

from qhil.artefacts.gates import RISING
from qhil.artefacts.trace import Source
from qhil.devices.artiq.simulator.assembly import Assembly
from qhil.devices.artiq.simulator.card import Driver, SimulatedCard
from qhil.devices.artiq.simulator.inputs import answer_oldest, push_word
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.rows import add_close, add_open
from qhil.devices.artiq.simulator.state import CHUNK_ROWS, FRAMES, UNANSWERED, Record, layout_of
from qhil.support.jit import jit_inner

REGIONS = 32
CORNERS, GATE = range(2)
_FIFO_DEPTH = 64
_MOST_ASKED = 4 * CHUNK_ROWS

_STATE = layout_of(
    "sentinel opened has_frame asked answered", ("sources", "i8", (REGIONS,)), ("is_wanted", "u1", (_MOST_ASKED,))
)
"""`is_wanted` says of each window that has been closed whether its count belongs to a frame."""

_DRIVER = """
class Grabber:
    def setup_roi(self, n: TInt32, x0: TInt32, y0: TInt32, x1: TInt32, y1: TInt32):
        corners = [x0, y0, x1, y1]
        for index in range(4):
            rtio_output((self.channel_base << 8) + 4 * n + index, corners[index])
            delay_mu(CYCLE)

    def gate_roi(self, mask: TInt32):
        rtio_output(self.channel_base + 1 << 8, mask)

    def input_mu(self, data: TList(TInt32)):
        if rtio_input_data(self.channel_base + 1) != self.sentinel:
            raise OutOfSyncException("the frame before has more regions than were read")
        for index in range(len(data)):
            data[index] = rtio_input_data(self.channel_base + 1)
            if data[index] == self.sentinel:
                raise OutOfSyncException("the frame has fewer regions than are read")
"""


def _sentinel(layout: CrateLayout, name: str) -> int:
    """This word begins each frame. It is the first that no count can be."""
    return 1 << min(31, 16 + 2 * layout.number(name, "res_width", 12) - layout.number(name, "count_shift", 0))


def _driver(layout: CrateLayout, name: str) -> Driver:
    sentinel = (_sentinel(layout, name) + 2**31) % 2**32 - 2**31
    return Driver("Grabber", {"channel_base": layout.number(name, "channel_base"), "sentinel": sentinel})


def _assemble(assembly: Assembly, name: str) -> None:
    """The gate's channel has the mask of the regions as its `level`."""
    layout, card = assembly.layout, assembly.add_card(name)
    first = layout.number(name, "channel_base")
    assembly.add_channel(name, number=first)["replaces"] = True
    gate = assembly.add_channel(name, _FIFO_DEPTH, number=first + 1)
    gate["role"], gate["gate"], gate["replaces"] = GATE, FRAMES, True
    card["sentinel"], card["sources"][:] = _sentinel(layout, name), -1
    for region in range(REGIONS):
        if (name, region) in layout.named:
            counts = Source(None, reading_step=1, reads="counts")
            card["sources"][region] = assembly.add_sampled_input(name, region, counts, name)


@jit_inner
def _expose(crate: Record, gate: Record, time: int, mask: int, is_frame: bool) -> None:
    """End the exposure of the regions in the gate, and begin one of those in `mask`."""
    card, fifo = crate.grabber[gate.card], crate.fifos[gate.fifo]
    if is_frame:
        push_word(fifo, time, card.sentinel)
    for region in range(REGIONS):
        source, was_gated = card.sources[region], (gate.level >> region) & 1
        if was_gated and is_frame:
            push_word(fifo, time, UNANSWERED if source >= 0 else 0)
        if was_gated and source >= 0:
            add_close(crate, time, source, card.opened)
            card.is_wanted[card.asked % _MOST_ASKED] = is_frame
            card.asked += 1
        if (mask >> region) & 1 and source >= 0:
            add_open(crate, time, source).level = RISING
    card.opened, card.has_frame, gate.level = time, is_frame, mask


@jit_inner
def _play(crate: Record, channel: Record, event: Record) -> None:
    """The models know nothing of pixels, so a region's corners change nothing."""
    if channel.role == GATE and event.data != channel.level:
        is_frame = event.data == 0 and not crate.grabber[channel.card].has_frame
        _expose(crate, channel, event.time, event.data, is_frame)


@jit_inner
def _ring(crate: Record, gate: Record, time: int) -> None:
    _expose(crate, gate, time, gate.level, True)


@jit_inner
def _reset(crate: Record, channel: Record) -> None:
    if channel.level:
        _expose(crate, channel, crate.horizon, 0, False)


@jit_inner
def _take_reading(crate: Record, gate: Record, region: int, count: float) -> None:
    card = crate.grabber[gate.card]
    if card.is_wanted[card.answered % _MOST_ASKED]:
        answer_oldest(crate.fifos[gate.fifo], max(0, round(count)) % card.sentinel)
    card.answered += 1


CARD = SimulatedCard(
    ["Grabber"],
    _assemble,
    _DRIVER,
    _driver,
    state=_STATE,
    play=_play,
    ring=_ring,
    reset=_reset,
    take_reading=_take_reading,
    is_common=False,
)
