"""The layout of Heather's quantum types and programs, for Python. The names here are public API."""

from qhil.compile.circuits.heather.layouts import (
    LayoutCache,
    QuantumLayout,
    QuantumMember,
    TypeArena,
    TypeId,
    TypeLayout,
)
from qhil.compile.circuits.heather.module import HeatherModule, read_heather
from qhil.compile.circuits.heather.programs import QuantumInstruction, QuantumProgram, Region

__all__ = [
    "HeatherModule",
    "LayoutCache",
    "QuantumInstruction",
    "QuantumLayout",
    "QuantumMember",
    "QuantumProgram",
    "Region",
    "TypeArena",
    "TypeId",
    "TypeLayout",
    "read_heather",
]
