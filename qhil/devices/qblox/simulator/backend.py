"""The `sim` backend of a Cluster."""

from collections.abc import Mapping, Set

from qhil.artefacts.data import BatchData
from qhil.artefacts.plan import Batch
from qhil.artefacts.qblox import ClusterProgram
from qhil.artefacts.trace import FOREVER
from qhil.devices.qblox.programs import program_for
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.devices.qblox.status import check_triggers
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster
from qhil.support.errors import InstrumentError
from qhil.targets.qblox.settings import describe_given, given_parameters


def finished(simulator: ClusterSimulator | None, cluster: Cluster) -> ClusterSimulator:
    if simulator is None or simulator.horizon_ns != FOREVER:
        raise InstrumentError(f"the simulation of {cluster.name} has not run to its end")
    return simulator


class SimulatedCluster:
    """Nothing outlives a batch, so it has nothing to connect to, start or leave idle."""

    def __init__(self, scan: Scan, cluster: Cluster) -> None:
        self._settings = describe_given(given_parameters(scan.wiring, cluster))
        self._cluster = cluster
        self._program = ClusterProgram(cluster.name, cluster.isa, cluster.modules, ())
        self._simulator: ClusterSimulator | None = None

    def connect(self) -> None:
        pass

    def upload(self, batch: Batch) -> None:
        self._program, self._simulator = program_for(batch, self._cluster), None

    def arm(self) -> None:
        self._simulator = ClusterSimulator(self._program, at_connector=True)

    def simulator(self) -> ClusterSimulator | None:
        return self._simulator

    def start(self) -> None:
        pass

    def wait(self) -> None:
        finished(self._simulator, self._cluster)

    def fetch(self) -> BatchData:
        simulator = finished(self._simulator, self._cluster)
        check_triggers(self._program, simulator.external_triggers)
        return simulator.data()

    def unconfirmed(self) -> Set[int]:
        return frozenset()

    def stand(self) -> None:
        pass

    def idle(self) -> None:
        pass

    def close(self) -> None:
        self._simulator = None

    def describe(self) -> Mapping[str, str]:
        return {"backend": "sim", **self._settings}
