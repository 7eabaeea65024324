import pytest

from qhil.runners.virtual_cluster import ClusterRequest
from qhil.testing.cluster import ServedCluster
from tests.devices.qblox.virtual.clients import BENCH, connected


@pytest.fixture(scope="session")
def _shared():
    """The driver takes a second to connect, so the tests share a Cluster."""
    served = ServedCluster(ClusterRequest(BENCH))
    try:
        with connected(served) as cluster:
            yield served, cluster
    finally:
        served.close()


@pytest.fixture
def served(_shared):
    """It is reset, its qubits have relaxed by the first start, and it must end with no fault left to take."""
    served, cluster = _shared
    for slot in (2, 4, 6, 8):
        cluster._scpi._run_in_loop(cluster._scpi.clear_slot_error_queue_async(slot))
    cluster.clear_error_queue()
    cluster.reset()
    served.clear_trace()
    served.take_faults()
    yield served
    assert not served.take_faults()


@pytest.fixture
def cluster(served, _shared):
    return _shared[1]
