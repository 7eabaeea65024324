"""Reads IR, runs passes on it and prints the result: xDSL's opt driver, with qhil's dialects and errors."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from io import StringIO
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.dialects.builtin import ModuleOp, UnknownLoc
from xdsl.ir import Dialect, Operation
from xdsl.parser import Parser
from xdsl.passes import ModulePass
from xdsl.printer import Printer
from xdsl.transforms import get_all_passes
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, MultipleSpansParseError, ParseError

from qhil.compile.artiq.dialect import Kernel
from qhil.compile.artiq.passes.registry import DelayReadsPass, MarkBurstsPass, OrderCallsPass, PlaceTransfersPass
from qhil.compile.circuits.dialects.ion import Ion
from qhil.compile.circuits.dialects.quantum import Quantum
from qhil.compile.circuits.dialects.rtio import Rtio
from qhil.compile.circuits.dialects.upstream import Arith, MemRef
from qhil.compile.circuits.ions.convert_ion_to_rtio import ConvertIonToRtio
from qhil.compile.circuits.ions.gates_to_pulses import GatesToPulses
from qhil.compile.pulse.dialect import Pulse
from qhil.compile.q1.dialects.attributes import located, refusal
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
    Quantum,
    Ion,
    Rtio,
    Arith,
    MemRef,
)
PASSES: tuple[type[ModulePass], ...] = (
    AllocateQ1RegistersPass,
    LowerQ1ScfToQ1CfPass,
    LineariseQ1CfToQ1Pass,
    RewriteQ1ForIsa1Pass,
    RewriteQ1ForIsa2Pass,
    PadQ1HazardsPass,
    PlaceTransfersPass,
    OrderCallsPass,
    DelayReadsPass,
    MarkBurstsPass,
    GatesToPulses,
    ConvertIonToRtio,
)


def _mlir(module: ModuleOp, generic: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_generic_format=generic).print_op(module)
    return stream.getvalue() + "\n"


def _q1asm(module: ModuleOp) -> str:
    programs = [(sequence.attributes.get("sym_name"), print_q1asm(sequence).text) for sequence in sequences(module)]
    if not programs:
        raise refusal(module, "there is no q1_sequence.sequence to print as Q1ASM", "Choose another target.")
    return programs[0][1] if len(programs) == 1 else "\n".join(f"# {name}\n{text}" for name, text in programs)


TARGETS: dict[str, Callable[[ModuleOp], str]] = {
    "mlir": _mlir,
    "generic": lambda module: _mlir(module, generic=True),
    "q1asm": _q1asm,
}


def optimise(path: Path, pipeline: str = "", target: str = "mlir") -> str:
    if target not in TARGETS:
        raise InputError(f"there is no target '{target}'", suggest(target, TARGETS))
    passes, context = _parse_passes(pipeline), new_context()
    try:
        module = parse_module(context, _read(path), str(path))
        _verify(module)
        for step in passes:
            step.apply(context, module)
            _verify(module)
        return TARGETS[target](module)
    except DiagnosticException as error:
        raise InputError(str(error), location=Location(str(path))) from None
    except RecursionError:
        raise InputError("its regions or attributes are nested too deeply", location=Location(str(path))) from None


def parse_verified(text: str, file: str) -> ModuleOp:
    module = parse_module(new_context(), text, file)
    _verify(module)
    return module


def new_context() -> Context:
    context = Context()
    for name, factory in get_all_dialects().items():
        if all(dialect.name != name for dialect in DIALECTS):
            context.register_dialect(name, factory)
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return context


def parse_module(context: Context, text: str, file: str) -> ModuleOp:
    """Each op that names no location of its own gets its place in the text."""
    parser = _LocatingParser(context, text, file)
    try:
        return parser.parse_module()
    except ParseError as error:
        span = error.refs[0][0] if isinstance(error, MultipleSpansParseError) and error.refs else error.span
        unknown = "is not registered" in error.msg
        remedy = (
            "docs/reference/circuits.md lists the operations that a circuit may hold."
            if unknown
            else "Check the syntax here."
        )
        raise InputError(error.msg, remedy, parser.locate(span.start)) from None
    except KeyError as error:
        # xDSL's way of finding that a block's name was taken.
        raise InputError(f"{error} is defined twice", location=parser.locate(parser.pos)) from None
    except (DiagnosticException, ValueError) as error:
        raise InputError(str(error), location=parser.locate(parser.pos)) from None


_COMMENT_OR_STRING = re.compile(r'//[^\n]*|"(?:[^"\\\n\v\f]|\\["nt\\]|\\[0-9a-fA-F]{2})*+"|"')


class _LocatingParser(Parser):
    def __init__(self, context: Context, text: str, file: str) -> None:
        self._file = file
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        # xDSL's lexer takes exponential time over a string that it cannot close.
        for match in _COMMENT_OR_STRING.finditer(text):
            if match[0] == '"':
                cause = "this string does not end on its line, or has an unknown escape"
                raise InputError(cause, "Close it with a quote.", self.locate(match.start()))
        # The first token is read as the parser is made.
        try:
            super().__init__(context, text, file)
        except ParseError as error:
            raise InputError(error.msg, location=self.locate(error.span.start)) from None

    def locate(self, offset: int) -> Location:
        line = bisect_right(self._line_starts, offset)
        return Location(self._file, line, offset - self._line_starts[line - 1] + 1)

    def parse_operation(self) -> Operation:
        start = self.pos
        op = super().parse_operation()
        if isinstance(op.location, UnknownLoc):
            op.location = located(self.locate(start))
        return op


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", "Check the path.", Location(str(path))) from None
    except UnicodeDecodeError:
        raise InputError("is not UTF-8 text", "Give MLIR as text, not as bytecode.", Location(str(path))) from None


_BARE_PATH = re.compile(r'=((?=[^\s"{},]*(?:/|\.[A-Za-z]{2}))[^\s"{},\\]+)(?=[\s}])(?=(?:[^"]*"[^"]*")*[^"]*$)')
"""An option's path outside quotes, which MLIR's tools take and xDSL's parser does not."""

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


def _verify(module: ModuleOp) -> None:
    try:
        module.verify()
    except DiagnosticException:
        # xDSL does not say which op failed.
        for op in module.walk(region_first=True):
            try:
                op.verify(verify_nested_ops=False)
            except DiagnosticException as error:
                raise refusal(op, f"{op.name}: {error}") from None
        raise
