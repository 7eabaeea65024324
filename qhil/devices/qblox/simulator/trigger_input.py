"""When the edges at a Cluster's trigger input reach its sequencers."""

from qhil.artefacts.gates import RISING
from qhil.artefacts.trace import FOREVER, Foreteller
from qhil.targets.qblox.hardware import EXTERNAL_LATENCY_NS, TRIGGER_GRID_NS, TRIGGER_TRAVEL_NS


def first_arrival_ns(edges: Foreteller, port: str, from_ns: int, grid_origin_ns: int | None) -> int | None:
    """Return the first arrival from this time on, `FOREVER` if there is none, or None if the devices cannot tell.

    The network takes an edge at the next point of its grid. With no `grid_origin_ns`, each takes the longest time.
    """
    after_ns = from_ns - EXTERNAL_LATENCY_NS
    while (edge_ns := edges.next_edge_ns(port, after_ns, RISING)) is not None and edge_ns != FOREVER:
        arrival_ns = edge_ns + EXTERNAL_LATENCY_NS
        if grid_origin_ns is not None:
            arrival_ns -= (arrival_ns - TRIGGER_TRAVEL_NS - grid_origin_ns) % TRIGGER_GRID_NS
        if arrival_ns >= from_ns:
            return arrival_ns
        after_ns = edge_ns + 1
    return edge_ns
