"""A simulated crate that lives on from kernel to kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from qhil.devices.artiq.simulator.crate import Crate
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.devices.artiq.simulator.playback import play_through
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.targets.artiq.clocks import PLL_N_OF_ARTIQ_8
from qhil.targets.artiq.costs import FASTER_IN_ARTIQ_9


class LiveCrate(Crate):
    def __init__(
        self,
        core: CoreDevice,
        device_db: Mapping[str, Any],
        ports: Mapping[str, str | None],
        major_version: int,
        outputs: Sequence[Output] = (),
    ) -> None:
        layout = CrateLayout(with_old_urukuls(device_db) if major_version == 8 else device_db, ports)
        if major_version == 9:
            faster = FASTER_IN_ARTIQ_9.get(layout.setting("core", "target", "rv32g"), {})
            core = replace(core, cpu_costs_ns={**faster, **core.cpu_costs_ns})
        super().__init__(layout, core, outputs=outputs)

    def reaches(self, destination: int) -> bool:
        return 0 <= destination < 256 and bool(self.states[0]["destinations"][destination]["margin_cycles"])

    def catch_up(self) -> bool:
        """Fire the events that the wall clock has passed. Return False if the trace must be taken first."""
        return play_through(self.states, self.counter())


def with_old_urukuls(device_db: Mapping[str, Any]) -> dict[str, Any]:
    """ARTIQ 8 drives only the CPLD's revision 8, so its databases do not name one."""
    return _with_defaults(with_old_pll_n(device_db), "proto_rev", {"CPLD": 8})


def with_old_pll_n(device_db: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in `pll_n` as ARTIQ did up to the release of 9."""
    return _with_defaults(device_db, "pll_n", PLL_N_OF_ARTIQ_8)


def _with_defaults(device_db: Mapping[str, Any], argument: str, by_class: Mapping[str, int]) -> dict[str, Any]:
    return {
        name: entry | {"arguments": {argument: by_class[entry["class"]], **entry.get("arguments", {})}}
        if isinstance(entry, dict) and str(entry.get("class")) in by_class
        else entry
        for name, entry in device_db.items()
    }
