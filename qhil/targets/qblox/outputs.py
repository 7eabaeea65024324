"""What lies behind each port of a Cluster, and where that Cluster is."""

import math
from collections.abc import Mapping
from fractions import Fraction

from qhil.model.bench_state import Connector, Output, group_outputs
from qhil.model.wiring import Channel, Cluster, FullScale, Wiring
from qhil.targets.qblox import hardware
from qhil.targets.qblox.words import LEVEL_STEPS


def address_of(cluster: Cluster) -> str | None:
    return cluster.address


def full_scale(cluster: Cluster, name: str) -> FullScale | None:
    """The modulator scales a tone by 1/sqrt(2)."""
    port = hardware.parse_port(name)
    if port is None or port.direction != "out" or port.slot not in cluster.modules:
        return None
    volts = hardware.MODULE_TYPES[cluster.modules[port.slot]].full_scale_volts
    return None if volts is None else (volts, volts / math.sqrt(2))


def bench_outputs(wiring: Wiring, cluster: Cluster, named: Mapping[str, Channel]) -> tuple[Output, ...]:
    return group_outputs(wiring, cluster.name, named, lambda _, port: _connector(cluster, port))


def _connector(cluster: Cluster, name: str) -> Connector | None:
    slot, _, rest = name.partition(".")
    if rest.startswith("marker"):
        return Connector((f"{cluster.name}.{name}",), "digital", host_holds=True)
    port = hardware.parse_port(name)
    if port is None or port.slot not in cluster.modules:
        return None
    module = hardware.MODULE_TYPES[cluster.modules[port.slot]]
    if port not in hardware.connectors(module, port.slot, "out"):
        return None
    return Connector(
        tuple(f"{cluster.name}.{slot}.out{number}" for number in port.numbers),
        "tone" if module.is_rf or len(port.numbers) > 1 else "level",
        Fraction(1, LEVEL_STEPS),
        Fraction(module.attenuation_range_db.step) if module.attenuation_range_db else None,
        adds_channels=True,
        host_holds=True,
        ends_silent=True,
    )
