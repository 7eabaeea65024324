"""Reads IR, runs passes on it and prints the result: xDSL's opt driver, with qhil's dialects and errors."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Dialect
from xdsl.passes import ModulePass
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException

from qhil.compile.artiq.catalogue import Kernel
from qhil.compile.artiq.passes.registry import (
    DelayReadsPass,
    MarkBurstsPass,
    OrderCallsPass,
    PlaceTransfersPass,
    WeaveRampsPass,
)
from qhil.compile.circuits.dialects.host import CatalystContext
from qhil.compile.circuits.dialects.parsing import CIRCUIT_DIALECTS
from qhil.compile.circuits.ions.convert_ion_to_rtio import ConvertIonToRtio
from qhil.compile.circuits.ions.gates_to_pulses import GatesToPulses
from qhil.compile.circuits.ions.write_out_tables import WriteOutTables
from qhil.compile.ir_text import mlir_text, new_context, parse_module, verify
from qhil.compile.locations import refusal
from qhil.compile.pulse.dialect import Pulse
from qhil.compile.pulse.passes import PULSE_PASSES
from qhil.compile.q1.dialects.q1 import Q1
from qhil.compile.q1.dialects.q1_cf import Q1Cf
from qhil.compile.q1.dialects.q1_scf import Q1Scf
from qhil.compile.q1.dialects.q1_sequence import Q1Sequence, sequences
from qhil.compile.q1.passes.allocate import AllocateQ1RegistersPass
from qhil.compile.q1.passes.hazards import PadQ1HazardsPass
from qhil.compile.q1.passes.isa1 import RewriteQ1ForIsa1Pass
from qhil.compile.q1.passes.isa2 import RewriteQ1ForIsa2Pass
from qhil.compile.q1.passes.linearise import LineariseQ1CfToQ1Pass
from qhil.compile.q1.passes.lower_structure import LowerQ1ScfToQ1CfPass
from qhil.compile.q1.printer import print_q1asm
from qhil.support.errors import InputError, Location, suggest

DIALECTS: tuple[Dialect, ...] = (
    Pulse,
    Kernel,
    Q1,
    Q1Cf,
    Q1Scf,
    Q1Sequence,
    *CIRCUIT_DIALECTS,
)
PASSES: tuple[type[ModulePass], ...] = (
    *PULSE_PASSES.values(),
    AllocateQ1RegistersPass,
    LowerQ1ScfToQ1CfPass,
    LineariseQ1CfToQ1Pass,
    RewriteQ1ForIsa1Pass,
    RewriteQ1ForIsa2Pass,
    PadQ1HazardsPass,
    WeaveRampsPass,
    PlaceTransfersPass,
    OrderCallsPass,
    DelayReadsPass,
    MarkBurstsPass,
    GatesToPulses,
    ConvertIonToRtio,
    WriteOutTables,
)


def _q1asm(module: ModuleOp) -> str:
    programs = [(sequence.attributes.get("sym_name"), print_q1asm(sequence).text) for sequence in sequences(module)]
    if not programs:
        raise refusal(module, "there is no q1_sequence.sequence to print as Q1ASM", "Choose another target.")
    return programs[0][1] if len(programs) == 1 else "\n".join(f"# {name}\n{text}" for name, text in programs)


TARGETS: dict[str, Callable[[ModuleOp], str]] = {
    "mlir": mlir_text,
    "generic": lambda module: mlir_text(module, generic=True),
    "q1asm": _q1asm,
}


def optimise(path: Path, pipeline: str = "", target: str = "mlir") -> str:
    if target not in TARGETS:
        raise InputError(f"there is no target '{target}'", suggest(target, TARGETS))
    passes, context = _parse_passes(pipeline), new_context(DIALECTS, CatalystContext)
    try:
        module = parse_module(context, _read(path), str(path))
        verify(module)
        for step in passes:
            step.apply(context, module)
            verify(module)
        return TARGETS[target](module)
    except DiagnosticException as error:
        raise InputError(str(error), location=Location(str(path))) from None
    except RecursionError:
        raise InputError("its regions or attributes are nested too deeply", location=Location(str(path))) from None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", "Check the path.", Location(str(path))) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", "Give MLIR as text, not as bytecode.", Location(str(path))) from None


_BARE_PATH = re.compile(r'=((?=[^\s"{},]*(?:/|\.[A-Za-z]{2}))[^\s"{},\\]+)(?=[\s}])(?=(?:[^"]*"[^"]*")*[^"]*$)')
"""This matches an option's path outside quotes, which MLIR's tools take and xDSL's parser does not."""

_ANCHOR = re.compile(r'("[^"]*")|\b(?:builtin\.module|func\.func)\(|\)|\s+(?![^{}]*\})')
"""MLIR's tools nest passes as `builtin.module(func.func(first), second)`. Each of ours finds its own function."""


def _parse_passes(pipeline: str) -> list[ModulePass]:
    ours, xdsls = {kind.name: kind for kind in PASSES}, get_all_passes()
    passes = []
    try:
        for spec in parse_pipeline(_ANCHOR.sub(r"\1", _BARE_PATH.sub(r'="\1"', pipeline))):
            if spec.name not in ours and spec.name not in xdsls:
                raise InputError(f"there is no pass '{spec.name}'", suggest(spec.name, ours))
            passes.append((ours.get(spec.name) or xdsls[spec.name]()).from_pass_spec(spec))
    except (ArgSpecParseError, ValueError) as error:
        raise InputError(str(error).rstrip(), "Write passes as -p 'first,second{option=value}'.") from None
    return passes
