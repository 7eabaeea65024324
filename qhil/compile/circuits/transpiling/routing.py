"""Runs Qiskit's transpiler on one block of a circuit. All but gates with constant angles pass through whole."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import rustworkx
from qiskit.circuit import Barrier, Gate, Instruction, QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import generate_preset_pass_manager

from qhil.compile.circuits.synthesis import Part
from qhil.compile.circuits.transpiling.target import couplings_of, gate_target
from qhil.model.circuit import GateCalibration
from qhil.support.errors import InputError

What = TypeVar("What")

QISKIT_NAMES = {"CNOT": "cx", "CZ": "cz", "SWAP": "swap", "IsingZZ": "rzz", "IsingYY": "ryy", "MS": "rxx"}
QISKIT_NAMES |= {"RX": "rx", "RY": "ry", "RZ": "rz", "SX": "sx", "PauliX": "x"}
"""Qiskit is given these gates of the `quantum` dialect, and gives back no others."""
_OUR_NAMES = {theirs: ours for ours, theirs in QISKIT_NAMES.items()}
_CLASSES = {name: gate.base_class for name, gate in get_standard_gate_name_mapping().items()}
_EDGES = "first", "last"


class Kept(NamedTuple, Generic[What]):
    """Nothing is moved past this on its qubits.

    `kind` is `measure` for what keeps its order with others of that kind, `gate` for what needs its qubits coupled,
    and `barrier` for the rest.
    """

    kind: str
    qubits: tuple[int, ...]
    what: What


class Routed(NamedTuple):
    """The state that came in on qubit n starts on `first[n]`, and ends on `last[n]`."""

    items: list[Part | Kept[Any]]
    first: tuple[int, ...]
    last: tuple[int, ...]


class Router:
    """This takes some of the bench's `qubits`, and numbers them by their places in that list."""

    def __init__(self, calibration: GateCalibration, used: Sequence[int], pairs: set[tuple[int, ...]], is_placed: bool):
        """The circuit acts on the qubits `used`, and has gates on their `pairs`."""
        couplings, count = couplings_of(calibration), len(calibration.qubits)
        self.stays = is_placed or (used[-1] < count and pairs <= couplings)
        """The circuit's qubits start on the bench's qubits of the same numbers."""
        graph: Any = rustworkx.PyGraph()
        graph.add_nodes_from(range(count))
        graph.add_edges_from_no_data(sorted((pair[0], pair[1]) for pair in couplings if pair[0] < pair[1]))
        if used[-1] < count and pairs <= couplings:
            self.qubits = list(used)
        else:
            groups = rustworkx.connected_components(graph)
            self.qubits = sorted(max(groups, key=lambda group: (is_placed and used[0] in group, len(group))))
            if not (set(used) <= set(self.qubits) if is_placed else len(used) <= len(self.qubits)):
                needs = f"the qubits {', '.join(map(str, used))}" if is_placed else f"{len(used)} qubits"
                cause = f"the circuit needs {needs}, and the bench couples only {', '.join(map(str, self.qubits))}"
                raise InputError(cause, "Use fewer qubits, or another bench.")
        self._graph = graph.subgraph(self.qubits)
        self._target = gate_target(calibration, self.qubits)
        singles = [(place,) for place in range(len(self.qubits))]
        for name, bits in (("ordered", 1), ("swept", 0)):
            self._target.add_instruction(Instruction(name, 1, bits, []), dict.fromkeys(singles))
        if edges := [each for pair in self._graph.edge_list() for each in (pair, pair[::-1])]:
            self._target.add_instruction(Gate("swept_pair", 2, []), dict.fromkeys(edges))
        self._managers: dict[bool, Any] = {}

    def route(self, items: Sequence[Part | Kept[Any]], may_place: bool) -> Routed:
        """With `may_place`, Qiskit also chooses the qubits on which the states start."""
        everything = range(len(self.qubits))
        circuit = QuantumCircuit(len(everything), 1)
        circuit.barrier(label=_EDGES[0])
        for number, item in enumerate(items):
            if isinstance(item, Part):
                circuit.append(_CLASSES[QISKIT_NAMES[item.gate]](*item.parameters), item.qubits, copy=False)
            else:
                stand_in = _stand_in(item, f"kept{number}")
                circuit.append(stand_in, item.qubits, range(stand_in.num_clbits), copy=False)
        circuit.barrier(label=_EDGES[1])
        routed = self._manager(may_place).run(circuit)
        places = {qubit: place for place, qubit in enumerate(routed.qubits)}
        made: list[Part | Kept[Any]] = []
        edges: dict[str, tuple[int, ...]] = {}
        for each in routed.data:
            qubits, label = tuple([places[qubit] for qubit in each.qubits]), each.label or ""
            if label in _EDGES:
                edges[label] = qubits
            elif label.startswith("kept"):
                made.append(items[int(label.removeprefix("kept"))]._replace(qubits=qubits))
            else:
                made.append(Part(_OUR_NAMES[each.name], tuple(map(float, each.params)), qubits))
        return Routed(made, edges["first"], edges["last"])

    def _manager(self, may_place: bool) -> Any:
        if may_place not in self._managers:
            self._managers[may_place] = generate_preset_pass_manager(
                3,
                target=self._target,
                initial_layout=None if may_place else list(range(len(self.qubits))),
                routing_method=None if rustworkx.is_connected(self._graph) else "none",
                seed_transpiler=0,
                qubits_initially_zero=False,
            )
        return self._managers[may_place]

    def swaps_back(self, routed: Routed) -> Iterator[Part]:
        """Return the gates that bring each state back to where it started."""
        homes = dict(zip(routed.last, routed.first, strict=True))
        if routed.first != routed.last:
            for pair in rustworkx.graph_token_swapper(self._graph, homes, seed=0):
                yield Part("SWAP", (), tuple(pair))


def _stand_in(kept: Kept[Any], label: str) -> Instruction:
    """Measurements all write one bit, and so keep their order."""
    if kept.kind == "measure":
        return Instruction("ordered", 1, 1, [], label=label)
    if kept.kind == "barrier":
        return Barrier(len(kept.qubits), label=label)
    return Gate("swept_pair", 2, [], label=label) if kept.qubits[1:] else Instruction("swept", 1, 0, [], label=label)
