"""The bench of `crate.py` on the example database with a Fastino, a SUServo, a Mirny and a clock."""

import copy
from functools import cache

from qhil.targets.artiq.device_db import read_device_db
from tests import support

SERVO = "servo: {adc: 3, kp: -0.1, ki: -3000 / s}"
PORTS = {
    **{f"f{i}": f"output: kasli.fastino0.{pin}" for i, pin in enumerate((0, 1, 2, 31))},
    **{f"s{i}": f"output: kasli.suservo0_ch{i}, frequency: {100 + i} MHz" for i in range(5)},
    **{f"m{i}": f"output: kasli.mirny0_ch{i}, frequency: {i + 1}.07 GHz" for i in range(2)},
    "clk": "output: kasli.clock0, frequency: 1 MHz",
}


@cache
def _devices():
    return read_device_db(support.ROOT / "device_db" / "kasli_servo.py")


def devices(release=9, **arguments):
    changed = copy.deepcopy(_devices())
    for name in ("urukul2_dds", "urukul3_dds") if release == 8 else ():
        changed[name] |= {"module": "artiq.coredevice.ad9910", "class": "AD9910"}
        changed[name]["arguments"]["chip_select"] = 3
    for name, more in arguments.items():
        changed[name]["arguments"].update(more)
    return changed


def crate(device_db=None, instrument="", **settings):
    """The keywords for `checked` and `refused`. Each keyword here adds settings to a channel, or is a new channel."""
    channels = PORTS | {name: ", ".join(filter(None, [PORTS.get(name), more])) for name, more in settings.items()}
    return {"device_db": device_db or _devices(), "instrument": instrument, **channels}
