"""Makes the backend of a Cluster."""

from qhil.artefacts.plan import Batch
from qhil.devices.protocol import Backend, Simulator, Trial
from qhil.devices.qblox.programs import program_for
from qhil.devices.qblox.simulator.backend import SimulatedCluster
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, Cluster


def open_backend(scan: Scan, cluster: Cluster, backend_name: BackendName) -> Backend:
    """Nothing is connected until `connect`. Only `dummy` and `hardware` import QCoDeS, which is slow."""
    if backend_name == "sim":
        return SimulatedCluster(scan, cluster)
    from qhil.devices.qblox.driver.cluster import ClusterDriver
    from qhil.devices.qblox.dummy import DummyCluster

    return {"dummy": DummyCluster, "hardware": ClusterDriver}[backend_name](scan, cluster)


def simulator_of(scan: Scan, cluster: Cluster, batch: Batch, trial: Trial) -> Simulator:
    return ClusterSimulator(program_for(batch, cluster), duration_ns=batch.duration_ns)
