"""Reads a circuit's MLIR text with the dialects that it may use."""

from xdsl.dialects.builtin import ModuleOp

from qhil.compile.circuits.dialects.host import CatalystContext
from qhil.compile.circuits.dialects.ion import Ion
from qhil.compile.circuits.dialects.quantum import Quantum
from qhil.compile.circuits.dialects.rtio import Rtio
from qhil.compile.circuits.dialects.table import Table
from qhil.compile.circuits.dialects.upstream import Arith, MemRef
from qhil.compile.ir_text import new_context, parse_module, verify

CIRCUIT_DIALECTS = (Quantum, Ion, Rtio, Table, Arith, MemRef)


def parse_verified(text: str, file: str) -> ModuleOp:
    module = parse_module(new_context(CIRCUIT_DIALECTS, CatalystContext), text, file)
    verify(module)
    return module
