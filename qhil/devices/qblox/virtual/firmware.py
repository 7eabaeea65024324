"""The firmwares that the virtual Cluster can pass for. Each release of the driver insists on its own."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qhil.support.errors import InputError
from qhil.targets.qblox.hardware import MODULE_TYPES

DEFAULT_FIRMWARE = "2.1"


@dataclass(frozen=True)
class Firmware:
    version: tuple[int, int]
    drivers: str
    builds: str
    """This is the last field of the answer to `*IDN?`. Drivers before 1.1 compare it letter for letter."""
    full_scale: int = 2048
    """The driver divides a sample by this."""

    @property
    def is_early(self) -> bool:
        """An early firmware has only ISA 1, and no real mode."""
        return self.version < (1, 0)

    def identity(self, model: str = "MM") -> str:
        return f"Qblox,Cluster {model},qhil_virtual,{self.builds}"

    def description(self, modules: Mapping[int, str]) -> dict[str, Any]:
        """It claims no `features`, so the driver sends floats and asks for the plain format of bins."""
        parts = {
            str(slot): self._part(name.removesuffix("-RF"), slot) | {"is_rf": MODULE_TYPES[name].is_rf}
            for slot, name in modules.items()
        }
        return self._part("MM", 0) | {"modules": parts}

    def _part(self, model: str, slot: int) -> dict[str, Any]:
        build = {"version": [*self.version, 0], "build": 1_750_000_000, "hash": "00000001", "dirty": False}
        return {
            "manufacturer": "Qblox",
            "model": f"cluster_{model.lower()}",
            "name": f"virtual-{model.lower()}",
            "ser": f"qhil_virtual_{slot}",
            "is_extended_instrument": False,
            "is_rf": False,
            **dict.fromkeys(("sw", "fw", "kmod", "cfg_man"), build),
        }


def _builds(gateware: tuple[str, str, str], software: tuple[str, str, str]) -> str:
    """Each has a version, a date and a hash. The configuration manager has the gateware's version."""
    parts = {"fw": gateware, "kmod": software, "sw": software, "cfgMan": (gateware[0], *software[1:])}
    return " ".join(f"{p}Version={v} {p}Build={date} {p}Hash=0x{h} {p}Dirty=0" for p, (v, date, h) in parts.items())


_CURRENT = ("2.1.0", "01/01/2026-00:00:00", "00000001")

FIRMWARES: Mapping[str, Firmware] = {
    "0.12": Firmware(
        (0, 12),
        "0.17.1",
        _builds(("0.12.0", "16/05/2025-09:29:37", "74FB36E6"), ("0.12.1", "04/08/2025-13:07:02", "3AF6FD85")),
        full_scale=2047,
    ),
    "0.13": Firmware(
        (0, 13),
        "1.0",
        _builds(("0.12.0", "26/09/2025-09:02:05", "0C12F6CC"), ("0.13.0", "22/10/2025-12:58:39", "28A9548B")),
    ),
    DEFAULT_FIRMWARE: Firmware((2, 1), "1.1 and later", f"{_builds(_CURRENT, _CURRENT)} swSCPIVersion=1.2"),
}


def find_firmware(version: str) -> Firmware:
    if version not in FIRMWARES:
        choices = ", ".join(f"{name} for qblox-instruments {each.drivers}" for name, each in FIRMWARES.items())
        raise InputError(f"the virtual Cluster has no firmware '{version}'", f"Give {choices}.")
    return FIRMWARES[version]
