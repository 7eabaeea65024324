"""Which sequencer plays each channel of a bench.

Mixer corrections are settings of a sequencer. So a channel must have the same one, whatever else an experiment plays.
"""

from qhil.model.wiring import Cluster, Wiring
from qhil.targets.qblox.hardware import MODULE_TYPES, ModulePort, ModuleType, parse_port


def suited_sequencers(kind: ModuleType, port: ModulePort, acquires: bool) -> list[int]:
    """List the sequencers that could serve a port, with those that cannot acquire first."""
    readers = list(range(kind.readout_sequencers))
    indices = readers if acquires else [*range(kind.readout_sequencers, kind.sequencers), *readers]
    return [index for index in indices if port.direction != "out" or kind.reaches(index, port.numbers[0])]


def home_sequencers(wiring: Wiring, cluster: Cluster) -> dict[str, tuple[int, int]]:
    """Give each channel a slot and a sequencer, in the bench's order, for as long as its module has one left.

    Markers come last, so that adding one moves no other channel. The names of one marker share a sequencer.
    """
    wired = [each for each in wiring.channels.values() if each.output and each.instrument == cluster.name]
    ports = [(each, parse_port(each.output.name)) for each in wired if each.output]
    known = [(channel, port) for channel, port in ports if port is not None and port.slot in cluster.modules]
    homes: dict[str, tuple[int, int]] = {}
    markers: dict[ModulePort, tuple[int, int]] = {}
    for channel, port in sorted(known, key=lambda pair: pair[1].direction == "marker"):
        source = parse_port(channel.input.name) if channel.input else None
        acquires = source is not None and source.slot == port.slot
        suited = suited_sequencers(MODULE_TYPES[cluster.modules[port.slot]], port, acquires)
        unused = [(port.slot, index) for index in suited if (port.slot, index) not in homes.values()]
        if free := [markers[port]] if port in markers else unused:
            homes[channel.name] = free[0]
            markers |= {port: free[0]} if port.direction == "marker" else {}
    return homes
