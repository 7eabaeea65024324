"""Which entries of a device database make up a SUServo."""

from contextlib import suppress
from typing import NamedTuple

from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.support.errors import InputError

MOST_URUKULS = 5


class ServoUrukul(NamedTuple):
    """`dds` is the one entry for its four chips, and `channels` names the `Channel` on each pin that has one."""

    cpld: str
    dds: str
    channels: dict[int, str]
    can_answer: bool


def urukuls_of(layout: CrateLayout, servo: str) -> list[ServoUrukul]:
    cplds, chips = (layout.setting(servo, each, []) for each in ("cpld_devices", "dds_devices"))
    if not (isinstance(cplds, list) and isinstance(chips, list) and 0 < len(cplds) == len(chips) <= MOST_URUKULS):
        cause = f"'{servo}' needs 1 to {MOST_URUKULS} `cpld_devices`, and as many `dds_devices`"
        raise InputError(cause, "Correct the device database.")
    urukuls = []
    for cpld, dds in zip(map(layout.resolve, cplds), map(layout.resolve, chips), strict=True):
        layout.require_driver(servo, "cpld_devices", cpld, "CPLD")
        layout.require_driver(servo, "dds_devices", dds, "SharedDDS", "AD9910")
        can_answer = layout.driver(dds) == "SharedDDS" and layout.number(cpld, "proto_rev", 9) == 9
        urukuls.append(ServoUrukul(cpld, dds, {}, can_answer))
    # Of two entries for one channel, the one that the program or the bench names wins.
    for name in sorted(layout.devices_of("Channel"), key=lambda name: (name, None) in layout.shown):
        with suppress(InputError):
            if servo_of(layout, name) == servo and 0 <= (index := index_of(layout, name)) < 4 * len(urukuls):
                urukuls[index // 4].channels[index % 4] = name
    return urukuls


def servo_of(layout: CrateLayout, channel: str) -> str:
    return layout.part(channel, "servo_device", "SUServo")


def index_of(layout: CrateLayout, channel: str) -> int:
    servo = servo_of(layout, channel)
    count = 4 * len(layout.setting(servo, "cpld_devices", []))
    return count - (layout.number(servo, "channel") - layout.number(channel, "channel"))


def under_servo(layout: CrateLayout, cpld: str) -> ServoUrukul | None:
    for servo in layout.devices_of("SUServo"):
        with suppress(InputError):
            for urukul in urukuls_of(layout, servo):
                if urukul.cpld == cpld:
                    return urukul
    return None


def is_of_artiq_8(layout: CrateLayout, servo: str) -> bool:
    """The released ARTIQ 9 rearranged the servo's memory, and brought the class `SharedDDS` with that."""
    return layout.driver(urukuls_of(layout, servo)[0].dds) != "SharedDDS"


def address_bits(layout: CrateLayout, servo: str) -> int:
    """So many bits pick a coefficient. The bits above them pick another memory, or ask for a write."""
    return 11 if is_of_artiq_8(layout, servo) else 10 + (len(urukuls_of(layout, servo)) - 1).bit_length()


def first_reading(layout: CrateLayout, servo: str) -> int:
    """The ADC's readings follow the filters' outputs, from this address of the memory of states."""
    return 32 * (8 if is_of_artiq_8(layout, servo) else 4 * len(urukuls_of(layout, servo)))
