"""Makes the backend of a Cluster."""

from qhil.devices.protocol import Backend
from qhil.devices.qblox.simulator.backend import SimulatedCluster
from qhil.model.scan import Scan
from qhil.model.wiring import BackendName, Cluster


def open_cluster(scan: Scan, cluster: Cluster, backend_name: BackendName) -> Backend:
    """Nothing is connected until `connect`. Only `dummy` and `hardware` import QCoDeS, which is slow."""
    if backend_name == "sim":
        return SimulatedCluster(scan, cluster)
    from qhil.devices.qblox.driver.cluster import ClusterDriver
    from qhil.devices.qblox.dummy import DummyCluster

    return {"dummy": DummyCluster, "hardware": ClusterDriver}[backend_name](scan, cluster)
