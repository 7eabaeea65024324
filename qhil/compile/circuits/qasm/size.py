"""Counts what an OpenQASM program comes to without building it, so that one past a limit is refused at once."""

from __future__ import annotations

from qhil.compile.circuits.gates import Platform, native_parts
from qhil.compile.circuits.qasm.gates import Gate
from qhil.compile.circuits.synthesis import PHASE
from qhil.model.limits import MAX_STEPS_PLAYED
from qhil.support.errors import InputError

_ION_STEPS = {"RX": 2, "RY": 2, "MS": 8}
"""Each tone is a pulse, and a wait before it."""
_TRANSMON_STEPS = {"RX": 1, "RY": 1, "CZ": 1}


class LeastSteps:
    """This bounds a shot's steps from below. It counts the pulses that a gate plays whatever its angles are."""

    def __init__(self, platform: Platform) -> None:
        self.turns = 1
        """The loops around the statement in hand make this many turns in all."""
        self._platform: Platform = platform
        self._total = 0
        self._known: dict[int, tuple[Gate, int]] = {}
        """Each gate is kept, so that no other takes its `id`."""

    def add(self, gate: Gate, times: int) -> None:
        self._total += self._of(gate) * times * self.turns
        if self._total > MAX_STEPS_PLAYED:
            cause = f"by here a shot has played more than the limit of {MAX_STEPS_PLAYED:,} steps"
            raise InputError(cause, "Repeat less within a shot, and take more `shots`.")

    def _of(self, gate: Gate) -> int:
        if gate.controls or gate.powers or gate.native == PHASE:
            return 0
        if id(gate) not in self._known:
            steps = _ION_STEPS if self._platform == "ions" else _TRANSMON_STEPS
            is_fixed = gate.native not in (None, "Rot")  # Any rotation may come to nothing.
            parts = native_parts(gate.native, False, self._platform) if is_fixed else ()
            own = sum(steps.get(part.gate, 0) for part in parts if part.parameter is None)
            inner = [gate.same_as] if gate.same_as else [each for each, _, _ in gate.body]
            self._known[id(gate)] = gate, own + sum(map(self._of, inner))
        return self._known[id(gate)][1]
