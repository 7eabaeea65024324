"""The simulator's faults in words. Those that a Cluster would flag carry the flag's name."""

from collections.abc import Sequence

from qhil.artefacts.faults import ProgramFault
from qhil.devices.qblox.programs import SequenceError
from qhil.devices.qblox.routing import Routing
from qhil.devices.qblox.simulator.cores.state import Fault
from qhil.devices.qblox.simulator.parser import DURATION_REMEDY
from qhil.targets.qblox.hardware import (
    ACQUISITION_BURST,
    FEEDBACK_LATENCY_NS,
    NCO_RANGE_HZ,
    TRIGGER_SPACING_NS,
    TRIGGER_TRAVEL_NS,
)
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

COUNTER_REMEDY = "Check its counter: `loop` on a register that holds 0 runs 4,294,967,296 times."
_ILLEGAL = "SEQUENCE_PROCESSOR_Q1_ILLEGAL_INSTRUCTION"
_ARRIVAL = f"A state arrives {TRIGGER_TRAVEL_NS} to {FEEDBACK_LATENCY_NS} ns after its window ends."
_WORDS = {
    Fault.HAZARD: (
        "hazard: R{register} is read straight after the instruction that writes it",
        "Put a `nop` between them.",
    ),
    Fault.UNDERFLOW: (
        "the real-time queue underflows: this instruction comes {value} ns late "
        "(SEQUENCE_PROCESSOR_RT_EXEC_COMMAND_UNDERFLOW)",
        "Lengthen the waits before it, or do less work between them.",
    ),
    Fault.ILLEGAL: (
        f"the program reaches `illegal` ({_ILLEGAL})",
        "Check the jumps that lead here, or put `stop` in its place.",
    ),
    Fault.NO_INSTRUCTION: (
        f"the program runs past its end, to address {{value}}, with no `stop` ({_ILLEGAL})",
        "End it with `stop`.",
    ),
    Fault.ENDLESS: ("this loop never ends", "Give it a way out to `stop`."),
    Fault.EXIT_CODE: (
        "the program stops with exit code {value}",
        "Check the jumps that lead here. A clean end is a plain `stop`.",
    ),
    Fault.DURATION: (
        f"the duration is {{value}} ns; it must be {MIN_DURATION_NS} to {MAX_DURATION_NS} ns",
        DURATION_REMEDY,
    ),
    Fault.FREQUENCY: (
        f"the frequency word is {{value}}; the NCO takes up to {4 * NCO_RANGE_HZ:,} either way",
        f"A step is 0.25 Hz. Past {NCO_RANGE_HZ // 10**6} MHz, move the LO.",
    ),
    Fault.PHASE: ("the phase word is {value}; it must be 0 to 1,000,000,000", "Wrap it into one turn."),
    Fault.OPERATOR: (
        "the condition's operator is {value}; operators run from 0 to 5",
        "Give 0 for OR, 1 NOR, 2 AND, 3 NAND, 4 XOR or 5 XNOR.",
    ),
    Fault.WAVEFORM: (
        "there is no waveform with index {value} (AWG_WAVE_PLAYBACK_INDEX_INVALID)",
        "Add it to 'waveforms'.",
    ),
    Fault.WEIGHT: (
        "there is no weight with index {value} (ACQ_WEIGHT_PLAYBACK_INDEX_INVALID)",
        "Add it to 'weights'.",
    ),
    Fault.ACQUISITION: ("there is no acquisition with index {value} (ACQ_INDEX_INVALID)", "Add it to 'acquisitions'."),
    Fault.BIN: ("the acquisition has no bin {value} (ACQ_BIN_INDEX_INVALID)", "Raise its 'num_bins'."),
    Fault.BINNING_FIFO: (
        f"more than {ACQUISITION_BURST} acquisitions wait to be binned (ACQ_BINNING_FIFO_ERROR)",
        "Leave {value} ns between acquisitions on average.",
    ),
    Fault.SYNC_DISABLED: ("`wait_sync` needs sync_en, which is not set", "Set it, or leave out `wait_sync`."),
    Fault.SYNC_BLOCKED: (
        "`wait_sync` waits for ever for {sequencer}, which has sync_en set and never gets there",
        "Clear its sync_en.",
    ),
    Fault.NO_TRIGGER: (
        "it waits for a trigger that never comes",
        "A trigger that arrives before `wait_trigger` is missed. Check the link and its latency.",
    ),
    Fault.TRIGGER_CONFLICT: (
        "its trigger comes {value} ns after another (TRIGGER_NETWORK_CONFLICT)",
        f"The network carries one trigger in {TRIGGER_SPACING_NS} ns. End the measurements further apart.",
    ),
    Fault.CONDITION_RACE: (
        "its condition depends on just when the state on trigger address {value} arrives",
        f"{_ARRIVAL} Put `latch_rst` and `set_latch_en` before that span, and conditional instructions after it.",
    ),
    Fault.WAIT_RACE: (
        "the state on trigger address {value} may arrive before this wait begins, and be missed",
        f"{_ARRIVAL} Begin the wait before that span.",
    ),
}


def explain(fault: Fault, value: int, names: Sequence[str]) -> tuple[str, str]:
    """Return the cause and the remedy."""
    sequencer = names[value] if fault == Fault.SYNC_BLOCKED else ""
    register = (value & -value).bit_length() - 1
    cause, remedy = (words.format(value=value, sequencer=sequencer, register=register) for words in _WORDS[fault])
    return cause, remedy


def quote_line(program: str, line: int) -> str:
    statement = " ".join(program.split("\n")[line - 1].split("#")[0].split())
    return f"Q1ASM line {line} `{statement[:60]}`"


class SequencerFault(ProgramFault):
    """Its message names the sequencer, its Q1ASM line, and the user's step where `origins` has it."""

    def __init__(self, routing: Routing, error: SequenceError, time_ns: int | None = None) -> None:
        sequencer = routing.sequencer
        where = f", {quote_line(sequencer.sequence['program'], error.line)}" if error.line else ""
        location = sequencer.origins.get(error.line)
        super().__init__(f"{routing.name}{where}: {error.cause}", error.remedy, location, sequencer.channel, time_ns)
        self.error = error
