"""Checks anyone's sequence JSON or `.q1asm` file by executing it, alone on one sequencer."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qhil.artefacts.plan import Usage
from qhil.artefacts.qblox import ClusterProgram, SequencerProgram
from qhil.artefacts.trace import FOREVER
from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.simulator.cores.realtime import SYNC_NS
from qhil.devices.qblox.simulator.cores.state import Op, Record, Records
from qhil.devices.qblox.simulator.faults import COUNTER_REMEDY, SequencerFault
from qhil.devices.qblox.simulator.machine import Machine
from qhil.devices.qblox.simulator.parser import Instruction, assemble
from qhil.devices.qblox.simulator.sequence_files import SequenceFile, read_sequence_file
from qhil.devices.qblox.simulator.upload import Upload, acquiring_lines, read_upload
from qhil.support.errors import InputError, suggest
from qhil.targets.qblox.hardware import MODULE_TYPES, TRIGGER_ADDRESSES
from qhil.targets.qblox.q1_isa import INSTRUCTIONS

MAX_INSTRUCTIONS = 300_000_000
"""A program that executes more instructions than this counts as never stopping."""


class _NeverStops(SequenceError):
    """This fault is slow to find, and so is not looked for again on the other ISA."""


@dataclass(frozen=True)
class SequenceReport:
    module_type: str
    isa: int
    instructions: int
    """Instructions are counted in words of memory."""
    executed: int
    duration_ns: int
    usage: tuple[Usage, ...]
    notes: tuple[str, ...]
    """The notes say what had to be assumed."""


def check_sequence(path: str | Path, module_type: str | None = None, isa: int | None = None) -> SequenceReport:
    """Execute a sequence file, and raise `InputError` with the line at fault.

    The module is by default a QRM if the sequence acquires, and else a QCM. The ISA is by default 2.
    """
    if module_type is not None and module_type not in MODULE_TYPES:
        raise InputError(f"unknown module type '{module_type}'", suggest(module_type, MODULE_TYPES))
    if isa is not None and isa not in INSTRUCTIONS:
        raise InputError(f"there is no ISA {isa}", "Give 1 or 2.")
    file = read_sequence_file(Path(path))
    try:
        return _check(file, module_type, isa or 2)
    except SequenceError as error:
        if isa is None and not isinstance(error, _NeverStops) and _passes_on_isa_1(file, module_type):
            error.remedy = f"{error.remedy} It passes on ISA 1: if your Cluster runs that, give `--isa 1`.".strip()
        raise file.refusal(error) from None


def _passes_on_isa_1(file: SequenceFile, module_type: str | None) -> bool:
    try:
        _check(file, module_type, 1)
    except SequenceError:
        return False
    return True


def _check(file: SequenceFile, module_type: str | None, isa: int) -> SequenceReport:
    upload = read_upload(file.sequence, isa)
    refuse_ambiguous(assemble(file.sequence["program"], isa))
    reads_out = acquiring_lines(upload) or upload.acquisitions or upload.weights
    module_type = module_type or ("QRM" if reads_out else "QCM")
    ops = set(upload.code["op"].tolist())
    outcomes = (False, True) if Op.SET_COND in ops else (False,)
    try:
        runs = [_execute(file, module_type, isa, triggered) for triggered in outcomes]
    except SequencerFault as fault:
        raise fault.error from None
    notes = {
        "A .q1asm file has no waveforms, weights or bins, so their indices are not checked.": file.is_bare,
        f"An upload ignores the keys {', '.join(file.ignored_keys)[:200]}.": bool(file.ignored_keys),
        "Conditions were run twice: with no trigger counted, and with all.": Op.SET_COND in ops,
        "The run time leaves out the waits for triggers.": Op.WAIT_TRIGGER in ops,
    }
    return SequenceReport(
        module_type,
        isa,
        len(upload.code),
        executed=max(executed for executed, _ in runs),
        duration_ns=max(duration_ns for _, duration_ns in runs),
        usage=tuple(usage for usage in upload.usage(MODULE_TYPES[module_type]) if usage.used),
        notes=tuple(note for note, applies in notes.items() if applies),
    )


def refuse_ambiguous(instructions: Sequence[Instruction]) -> None:
    for instruction in instructions:
        if instruction.mnemonic == "sub" and instruction.form.pattern == "IRR":
            raise SequenceError(
                "`sub` with the number first is ambiguous: Qblox's simulator and its FAQ subtract in opposite orders",
                "Move the number to a register, and subtract one register from the other.",
                instruction.line,
            )


def _execute(file: SequenceFile, module_type: str, isa: int, triggered: bool) -> tuple[int, int]:
    """Return the number of instructions executed, and the time that they take less the latency of `wait_sync`."""
    settings = {"sync_en": True} | {f"trigger{address}_threshold_invert": triggered for address in TRIGGER_ADDRESSES}
    sequencer = SequencerProgram("", 1, 0, file.sequence, settings)
    machine = Machine(ClusterProgram("", isa, {1: module_type}, (sequencer,)))
    state, upload = machine.sequencers[0], machine.uploads[0]
    machine.cluster["triggers_assumed"] = 1
    if file.is_bare:
        state["waveforms"][:] = state["weights"][:] = 0, 1
        state["acquisitions"][:] = 0, MODULE_TYPES[module_type].bins
    trapped = trapped_addresses(upload.code)
    while machine.cluster["horizon_ns"] != FOREVER:
        machine.run()
        if not state["stopped"] and (int(state["pc"]) in trapped or state["executed"] > MAX_INSTRUCTIONS):
            raise _never_stops(upload, state, int(state["pc"]) in trapped)
    return int(state["executed"]), int(state["time_ns"] - machine.cluster["releases"] * SYNC_NS)


def trapped_addresses(code: Records) -> set[int]:
    """Find the addresses from which no path leads out of the program."""
    sources: dict[int, list[int]] = {}
    escapes = [len(code)]
    for address, (op, last, in_registers, operands) in enumerate(
        code[["op", "last", "in_registers", "operands"]].tolist()
    ):
        is_jump = Op.JMP <= op <= Op.LOOP
        if op in (Op.STOP, Op.ILLEGAL) or (is_jump and (in_registers >> last & 1 or operands[last] > len(code))):
            escapes.append(address)
        if is_jump:
            sources.setdefault(int(operands[last]), []).append(address)
        if op != Op.JMP:
            sources.setdefault(address + 1, []).append(address)
    trapped = set(range(len(code) + 1)) - set(escapes)
    while escapes:
        reached = trapped.intersection(sources.get(escapes.pop(), ()))
        trapped -= reached
        escapes += reached
    return trapped


def _never_stops(upload: Upload, state: Record, trapped: bool) -> SequenceError:
    line = int(upload.code["line"][state["snapshot_pc"]])  # It is a backward jump from the run's later half.
    if trapped:
        return _NeverStops("this loop never ends: no path leads from it to `stop`", "Give it a way out.", line)
    return _NeverStops(
        f"this loop never ends, or not within {MAX_INSTRUCTIONS:,} instructions ({state['time_ns'] / 1e9:.3g} s)",
        COUNTER_REMEDY,
        line,
    )
