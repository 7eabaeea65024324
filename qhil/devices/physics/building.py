"""Models of what a bench's `simulate:` section wires to the instruments. They hear ports, and see only the trace.

A model is one module: a `build` function that lays `Tap`s on ports, and one jitted loop over `spans.next_step`.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from qhil.artefacts.trace import Listener, Source, Waves
from qhil.devices.physics.compiled.listener import Connections
from qhil.devices.physics.models import cable, coupled_transmons, ion, ion_chain, transmon
from qhil.model.simulated import Cable, CoupledTransmons, Ion, IonChain, SimulatedDevice, Transmon
from qhil.model.wiring import Wiring


def build_devices(
    simulated: Mapping[str, SimulatedDevice],
    wiring: Wiring,
    sources: Sequence[Source],
    waves: Waves,
    seed: np.random.SeedSequence,
) -> list[Listener]:
    """Fresh devices for one batch, without those that no input listens to.

    Each draws from a stream of its own, picked by its name, so adding a device leaves the others' data as it was.
    """
    devices: list[Listener] = []
    for name, model in simulated.items():
        stream = np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, *name.encode()))
        connections = Connections(wiring, sources, waves, int(stream.generate_state(1, np.uint64)[0]))
        match model:
            case Transmon():
                device = transmon.build(model, connections, simulated.values())
            case Ion():
                device = ion.build(model, connections)
            case IonChain():
                device = ion_chain.build(model, connections)
            case CoupledTransmons():
                device = coupled_transmons.build(model, connections, simulated.values())
            case Cable():
                device = cable.build(model, connections)
        if device is not None:
            devices.append(device)
    return devices
