"""Transmons with one state between them, each driven and read out as in `transmon`, and coupled in pairs."""

import math
from typing import Literal

from qhil.devices.physics.chip.assembly import connect_chip
from qhil.devices.physics.chip.keys import Coupling, TransmonKeys
from qhil.devices.physics.chip.records import MOST_AMPLITUDES, MOST_COUPLINGS
from qhil.devices.physics.compiled.listener import CompiledListener
from qhil.devices.physics.compiled.state_vector import check_size
from qhil.devices.physics.connections import Connections
from qhil.devices.physics.device_model import DeviceModel
from qhil.model.resolve.qubit_pairs import check_qubit_pair


class ChipQubit(TransmonKeys):
    """A chip's qubit has a transmon's keys, and may repeat its `model`."""

    model: Literal["transmon"] = "transmon"


class CoupledTransmons(DeviceModel):
    """Transmons share one state, and flux pulses entangle them."""

    qubits: tuple[ChipQubit, ...]
    couplings: tuple[Coupling, ...] = ()

    def check_keys(self) -> None:
        check_size(self, "qubits", len(self.qubits))
        if (states := math.prod(qubit.levels for qubit in self.qubits)) > MOST_AMPLITUDES:
            cause = f"these qubits have {states:,} states together, and one model holds {MOST_AMPLITUDES:,}"
            self.refuse("qubits", cause, "Give fewer of them an `anharmonicity`, or split them between two models.")
        if len(self.couplings) > MOST_COUPLINGS:
            self.refuse("couplings", f"`couplings` lists {len(self.couplings)}", f"Give at most {MOST_COUPLINGS}.")
        for coupling in self.couplings:
            check_qubit_pair("qubits", coupling.qubits, len(self.qubits), coupling.location)
            self._check_crossing(coupling)

    def _check_crossing(self, coupling: Coupling) -> None:
        pair = [self.qubits[number] for number in coupling.qubits]
        if coupling.flux is not None and pair[1].flux is not None:
            cause = f"qubit {coupling.qubits[1]} has a `flux` of its own"
            coupling.refuse("flux", cause, "Leave `flux`, `amplitude` and `detuning` out of the coupling.")
        higher = sorted(coupling.qubits, key=lambda number: self.qubits[number].frequency)[1]
        if coupling.flux is None and coupling.rate and self.qubits[higher].anharmonicity is None:
            cause = f"qubit {higher}, the higher of the two, has no state 2 for 11 to meet"
            remedy = "Give it an `anharmonicity`, or give the coupling a `flux`, an `amplitude` and a `detuning`."
            coupling.refuse("rate", cause, remedy)

    def connect(self, connections: Connections) -> CompiledListener | None:
        return connect_chip(self.qubits, self.couplings, connections, self.location)
