"""The SUServo: gateware that reads a Sampler, filters each reading, and sends the results to Urukuls as amplitudes.

While it runs, it gives every DDS the words of its channel's profile once in each cycle. Each channel has an RTIO
channel for its RF switch, and they share one for the profiles. The attenuators stay on their Urukuls' own buses.
"""

from dataclasses import dataclass, replace
from fractions import Fraction

from qhil.model.bench_state import Connector
from qhil.support.errors import InputError
from qhil.targets.artiq.card import CardFacts, Device
from qhil.targets.artiq.cards.urukul import ASF_FULL_SCALE, clock_of
from qhil.targets.artiq.entries import Entry

CYCLE_MU = 1168
SETTLE_MU = 3 * CYCLE_MU
"""A profile's words reach the DDS within two cycles. The third is for the chip, and for a servo of many channels."""
SET_POINT_FULL_SCALE = 2**17
MOST_SET_POINT = Fraction(99, 100)
"""A loop that asks for more than its ADC can read would drive the DDS to full scale."""
CHANNELS_PER_URUKUL = 4


@dataclass(frozen=True)
class ServoDds(Device):
    servo: str
    index: int
    gain_bus: str
    urukul: str
    urukul_bus: str
    is_readable: bool
    """Only an Urukul of revision 9, under ARTIQ 9, has a line on which to answer while a SUServo drives it."""
    has_sync: bool
    sysclk_hz: Fraction

    @property
    def title(self) -> str:
        return "a SUServo"

    @property
    def remark(self) -> str:
        return "of a SUServo; `servo` closes its loop"

    @property
    def pin(self) -> int:
        return self.index % CHANNELS_PER_URUKUL

    def connector(self, core: str) -> Connector:
        steps = Fraction(1, ASF_FULL_SCALE), Fraction(1, 8)
        return Connector((f"{core}.{self.rtio_channel}",), "tone", *steps, restarts=True, has_servo=True)

    def neighbour(self, pin: int) -> "ServoDds":
        """Return the channel on this pin of the same Urukul, but for its name."""
        return replace(self, rtio_channel=self.rtio_channel - self.pin + pin, index=self.index - self.pin + pin)


def _channel(entry: Entry, pin: int) -> ServoDds:
    servo = entry.linked("servo_device", "SUServo")
    cplds, chips = servo.all_linked("cpld_devices", "CPLD"), servo.all_linked("dds_devices", "SharedDDS", "AD9910")
    if len(chips) != len(cplds):
        raise servo.wrong("dds_devices", "one name for each of `cpld_devices`")
    # The channels' RTIO channels come just before the servo's.
    first = servo.whole("channel") - CHANNELS_PER_URUKUL * len(cplds)
    index = entry.whole("channel", within=range(first, servo.whole("channel"))) - first
    cpld, dds = cplds[index // CHANNELS_PER_URUKUL], chips[index // CHANNELS_PER_URUKUL]
    if dds.linked("cpld_device", "CPLD").name != cpld.name:
        cause = f"'{servo.name}' lists its `cpld_devices` and its `dds_devices` in different orders"
        raise InputError(cause, "Correct the device database.", entry.location)
    return ServoDds(
        entry.name,
        first + index,
        servo.name,
        index,
        servo.linked("pgia_device", "SPIMaster").name,
        cpld.name,
        cpld.linked("spi_device", "SPIMaster").name,
        dds.kind == "SharedDDS" and cpld.whole("proto_rev", 9, range(8, 10)) == 9,
        bool(cpld.arguments.get("sync_device")),
        clock_of(dds, "AD9910").hz,
    )


CARD = CardFacts(
    {"SUServo": "suservo", "Channel": "suservo", "SharedDDS": "suservo"}, _channel, parts=("SUServo", "SharedDDS")
)
