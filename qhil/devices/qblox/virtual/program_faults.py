"""The faults of a program in words, each with its kind and the flag that the client is shown."""

from collections.abc import Iterator, Sequence

import numpy as np

from qhil.devices.qblox.simulator.cores.state import Fault, Op, Record
from qhil.devices.qblox.simulator.faults import COUNTER_REMEDY, explain
from qhil.devices.qblox.virtual.faults import ClusterFault, Kind, unmodelled
from qhil.devices.qblox.virtual.front_panel import FrontPanel, continuous_waves, loop_refusal
from qhil.devices.qblox.virtual.memories import Program
from qhil.devices.qblox.virtual.modules import Sequencer
from qhil.targets.qblox.hardware import INTEGRATION_GRID_NS

ILLEGAL = "SEQUENCE_PROCESSOR_Q1_ILLEGAL_INSTRUCTION"
"""A fault that a Cluster would pass over in silence is given this flag, so that the client too can see it."""
_UNDERFLOW = "SEQUENCE_PROCESSOR_RT_EXEC_COMMAND_UNDERFLOW"

_KINDS = {
    Fault.HAZARD: (Kind.HAZARD, ILLEGAL),
    Fault.UNDERFLOW: (Kind.UNDERFLOW, _UNDERFLOW),
    Fault.ILLEGAL: (Kind.ILLEGAL, ILLEGAL),
    Fault.NO_INSTRUCTION: (Kind.ILLEGAL, ILLEGAL),
    Fault.EXIT_CODE: (Kind.EXIT_CODE, ILLEGAL),
    Fault.DURATION: (Kind.DURATION, ILLEGAL),
    Fault.FREQUENCY: (Kind.RANGE, ILLEGAL),
    Fault.PHASE: (Kind.RANGE, ILLEGAL),
    Fault.OPERATOR: (Kind.ILLEGAL, ILLEGAL),
    Fault.WAVEFORM: (Kind.INDEX, "AWG_WAVE_PLAYBACK_INDEX_INVALID_PATH_0"),
    Fault.WEIGHT: (Kind.INDEX, "ACQ_WEIGHT_PLAYBACK_INDEX_INVALID_PATH_0"),
    Fault.ACQUISITION: (Kind.INDEX, "ACQ_INDEX_INVALID"),
    Fault.BIN: (Kind.INDEX, "ACQ_BIN_INDEX_INVALID"),
    Fault.BINNING_FIFO: (Kind.BINNING, "ACQ_BINNING_FIFO_ERROR"),
    Fault.SYNC_DISABLED: (Kind.SYNC, ILLEGAL),
    Fault.NO_TRIGGER: (Kind.TRIGGER, "FORCED_STOP"),
    Fault.TRIGGER_CONFLICT: (Kind.TRIGGER, "TRIGGER_NETWORK_CONFLICT"),
    Fault.CONDITION_RACE: (Kind.RACE, ILLEGAL),
    Fault.WAIT_RACE: (Kind.RACE, ILLEGAL),
}
FLAGGED_WHILE_RUNNING = (Fault.BINNING_FIFO, Fault.TRIGGER_CONFLICT)
_SILENT = (
    Fault.HAZARD,
    Fault.DURATION,
    Fault.FREQUENCY,
    Fault.PHASE,
    Fault.SYNC_DISABLED,
    Fault.CONDITION_RACE,
    Fault.WAIT_RACE,
)


def waived_mask(allowed: frozenset[Kind]) -> int:
    """Where a fault is allowed and would not stop a Cluster, it stops nothing here."""
    waived = [fault for fault in (*_SILENT, *FLAGGED_WHILE_RUNNING) if _KINDS[fault][0] in allowed]
    return sum(1 << fault for fault in (*waived, Fault.ENDLESS, Fault.EXIT_CODE))


def in_words(sequencer: Sequencer, fault: Fault, address: int, value: int) -> tuple[ClusterFault, str]:
    (kind, flag), program = _KINDS[fault], sequencer.program
    if fault in (Fault.WAVEFORM, Fault.WEIGHT) and program is not None:
        word, first = program.code[address], 0 if fault == Fault.WAVEFORM else 2
        is_second = not word["in_registers"] and word["operands"][first] != value
        flag = flag.replace("PATH_0", f"PATH_{int(is_second)}")
    line = 0 if fault == Fault.TRIGGER_CONFLICT else _line(sequencer, address)
    return sequencer.fault(kind, *explain(fault, int(value), ()), line), flag


def starved(sequencer: Sequencer, address: int) -> tuple[ClusterFault, str]:
    cause = f"this loop goes on and on without a real-time instruction ({_UNDERFLOW})"
    remedy = f"Put a `wait` into it. {COUNTER_REMEDY}"
    return sequencer.fault(Kind.UNDERFLOW, cause, remedy, _line(sequencer, address)), _UNDERFLOW


def stuck(sequencer: Sequencer, record: Record, absent: Sequence[Sequencer]) -> ClusterFault:
    """`absent` have not come to the `wait_sync` at which it stands, if it stands at one."""
    line = _line(sequencer, record["pc"])
    if sequencer.program and sequencer.program.code["op"][record["pc"]] == Op.WAIT_SYNC:
        cause = f"`wait_sync` waits for ever for {' and '.join(map(str, absent))}, where sync_en is set"
        return sequencer.fault(Kind.SYNC, cause, "Clear sync_en there, or start a program that has `wait_sync`.", line)
    remedy = "Start whatever sends it, and start this sequencer first. A test sends external ones with `trigger()`."
    return sequencer.fault(Kind.TRIGGER, "it waits for a trigger that never comes", remedy, line)


def before_start(sequencer: Sequencer, program: Program) -> Iterator[ClusterFault]:
    """Yield what is wrong with a program under the settings that it is started with."""
    waves, refusals = continuous_waves(sequencer), [(loop_refusal(sequencer), Op.NOP)]
    if Op.ACQUIRE_TTL in program.ops:
        refusals.append((unmodelled("`acquire_ttl`", "Leave out this part of the test."), Op.ACQUIRE_TTL))
    if len(waves) == 1 and Op.PLAY in program.ops:
        what = "`play` while only one path is in continuous mode"
        refusals.append((unmodelled(what, "Play it on another sequencer."), Op.PLAY))
    for refusal, op in refusals:
        if refusal is not None:
            line = 0 if op == Op.NOP else int(program.code["line"][program.code["op"] == op][0])
            yield sequencer.fault(refusal.kind, refusal.cause, refusal.remedy, line)
    for path, wave in waves.items():
        if not len(wave):
            cause = f"`cont_mode_waveform_idx_awg_path{path}` names no waveform (AWG_WAVE_PLAYBACK_INDEX_INVALID)"
            yield sequencer.fault(Kind.INDEX, cause, "Upload one with that index.")
    length_ns = sequencer.acq["th_acq"]["non_weighed_integration_len"]
    if Op.ACQUIRE in program.ops and length_ns % INTEGRATION_GRID_NS:
        cause = f"`integration_length_acq` is {length_ns}"
        yield sequencer.fault(Kind.RANGE, cause, f"Give a multiple of {INTEGRATION_GRID_NS}.")


def out_of_range(sequencers: Sequence[Sequencer], panel: FrontPanel) -> Iterator[tuple[Sequencer, ClusterFault, str]]:
    """Yield each running sequencer that has newly passed the range of a converter, with the flag for that."""
    for number in np.flatnonzero(panel.generators["out_of_range"]).tolist():
        flag = f"ACQ_INTEGRATOR_OUT_OF_RANGE_PATH_{int(not panel.generators['out_of_range'][number] & 1)}"
        panel.generators["out_of_range"][number], sequencer = 0, sequencers[number]
        if flag not in sequencer.error_flags:
            cause = f"its input is beyond the ADC's full scale ({flag})"
            yield sequencer, sequencer.fault(Kind.OVERFLOW, cause, "Lower the input's gain, or the signal."), flag
    for module in (panel.modules[number] for number in np.flatnonzero(panel.modules["overflow_dac"] >= 0)):
        dac, own = int(module["overflow_dac"]), sequencers[module["first_sequencer"] : module["end_sequencer"]]
        playing = [each for each in own if each.state == "RUNNING" and any(dac in path for path in each.outputs)]
        module["overflow_dac"] = dac if playing else -1  # While it stands, the module is not searched again.
        for sequencer in (each for each in playing if "OUTPUT_OVERFLOW" not in each.error_flags):
            output = f"out{dac // (1 + sequencer.module.kind.is_rf)}"
            cause = f"the signals on {output} add up to more than full scale (OUTPUT_OVERFLOW)"
            remedy = "Lower the amplitudes and offsets of the sequencers that are connected to it."
            yield sequencer, sequencer.fault(Kind.OVERFLOW, cause, remedy), "OUTPUT_OVERFLOW"


def _line(sequencer: Sequencer, address: int) -> int:
    return int(sequencer.program.code["line"][address]) if sequencer.program else 0
