"""The `sim` backend of a core device."""

from collections.abc import Mapping, Sequence, Set

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.artefacts.trace import FOREVER
from qhil.devices.artiq.simulator.kernel import KernelSimulator
from qhil.model.bench_state import Output
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InstrumentError


class SimulatedCore:
    """Nothing outlives a batch, so it has nothing to connect to, start or leave idle."""

    def __init__(self, core: CoreDevice, outputs: Sequence[Output] = ()) -> None:
        self._core = core
        self._outputs = outputs
        self._simulator: KernelSimulator | None = None

    def connect(self) -> None:
        pass

    def upload(self, batch: Batch) -> None:
        program = batch.programs.get(self._core.name)
        if not isinstance(program, KernelProgram):
            raise InstrumentError(f"batch {batch.index} has no kernel for {self._core.name}")
        self._simulator = KernelSimulator(program, self._core, batch, outputs=self._outputs)

    def arm(self) -> None:
        pass

    def simulator(self) -> KernelSimulator | None:
        return self._simulator

    def start(self) -> None:
        pass

    def wait(self) -> None:
        self._finished()

    def fetch(self) -> BatchData:
        return self._finished().data()

    def unconfirmed(self) -> Set[int]:
        return frozenset()

    def stand(self) -> None:
        pass

    def idle(self) -> None:
        pass

    def close(self) -> None:
        self._simulator = None

    def describe(self) -> Mapping[str, str]:
        return {"backend": "sim"}

    def _finished(self) -> KernelSimulator:
        if self._simulator is None or self._simulator.horizon_ns != FOREVER:
            raise InstrumentError(f"the simulation of {self._core.name} has not run to its end")
        return self._simulator
