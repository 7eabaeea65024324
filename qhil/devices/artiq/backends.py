"""Makes the backend of a core device."""

from importlib.util import find_spec

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.plan import Batch
from qhil.devices.protocol import Backend, Simulator, Trial
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, CoreDevice
from qhil.support.errors import InputError
from qhil.targets.outputs import outputs_of


def open_backend(scan: Scan, core: CoreDevice, backend_name: BackendName) -> Backend:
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


def simulator_of(scan: Scan, core: CoreDevice, batch: Batch, trial: Trial) -> Simulator:
    from qhil.devices.artiq.simulator.kernel import KernelSimulator

    program = batch.programs[core.name]
    assert isinstance(program, KernelProgram)
    return KernelSimulator(program, core, batch, outputs=outputs_of(scan), **vars(trial))


def require_emulator() -> None:
    if missing := [module for module in ("unicorn", "elftools") if find_spec(module) is None]:
        cause = f"the virtual core device needs {' and '.join(missing)}"
        raise InputError(cause, "Run `pip install '.[core]'` in qhil's clone. The runner `sim` needs no extra.")
