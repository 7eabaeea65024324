"""Makes the backend of a core device."""

from importlib.util import find_spec

from qhil.devices.protocol import Backend
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, CoreDevice
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of


def open_core(scan: Scan, core: CoreDevice, backend_name: BackendName) -> Backend:
    """Nothing is connected until `connect`. Each backend imports only what it needs."""
    if backend_name == "sim":
        from qhil.devices.artiq.simulator.backend import SimulatedCore

        return SimulatedCore(core, outputs_of(scan, core))
    from qhil.devices.artiq.driver.core_device import ArtiqDriver, LabSite

    if backend_name == "hardware":
        return ArtiqDriver(core, LabSite(core))
    require_emulator()
    from qhil.devices.artiq.virtual.site import VirtualSite

    return ArtiqDriver(core, VirtualSite(core, outputs_of(scan, core)))


def require_emulator() -> None:
    if missing := [module for module in ("unicorn", "elftools") if find_spec(module) is None]:
        cause = f"the virtual core device needs {' and '.join(missing)}"
        raise InputError(cause, "Run `pip install '.[core]'` in qhil's clone. The runner `sim` needs no extra.")
