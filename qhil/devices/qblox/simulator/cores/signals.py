"""A sequencer's signal paths: the NCO, the output and the integration window, written as rows of the trace."""

import math

from qhil.artefacts.trace import CLOSE, FOREVER, MARK, OUTPUT, Events
from qhil.devices.qblox.simulator.cores.classical import fail, operand
from qhil.devices.qblox.simulator.cores.network import arrival_of
from qhil.devices.qblox.simulator.cores.state import (
    LENGTH_BITS,
    MARKERS_TAG,
    OWED_WINDOWS,
    TURN,
    UNSET,
    Fault,
    Op,
    Record,
)
from qhil.support.jit import jit_inline, jit_inner
from qhil.targets.qblox.hardware import ACQUISITION_BURST, WAVEFORMS

FULL_SCALE = 32768


@jit_inner
def add_row(cluster: Record, events: Events, source: int, kind: int, time_ns: int) -> Record:
    row: Record = events[cluster.rows]
    cluster.rows += 1
    row.time_ns, row.source, row.kind, row.tag = time_ns, source, kind, 0
    row.level = row.gain_i = row.gain_q = row.frequency_hz = row.phase_turns = 0.0
    row.wave_i = row.wave_q = -1
    row.wave_start_ns, row.attenuation_db = time_ns, math.nan
    return row


@jit_inner
def _running_phase(sequencer: Record, time_ns: int) -> int:
    return int((sequencer.phase + sequencer.frequency * ((time_ns - sequencer.phase_ns) % TURN)) % TURN)


@jit_inner
def _tune(row: Record, sequencer: Record) -> None:
    row.frequency_hz = sequencer.frequency / 4
    row.phase_turns = (_running_phase(sequencer, row.time_ns) + sequencer.phase_offset) % TURN / TURN


@jit_inner
def drop_nco_updates(sequencer: Record) -> None:
    sequencer.next_frequency = sequencer.next_phase = UNSET
    sequencer.next_shift = sequencer.next_reset = 0


@jit_inline
def _update_nco(sequencer: Record) -> bool:
    """Put the NCO's latched settings in force, and tell whether the carrier changed."""
    sequencer.phase, sequencer.phase_ns = _running_phase(sequencer, sequencer.time_ns), sequencer.time_ns
    frequency, phase = sequencer.frequency, sequencer.phase + sequencer.phase_offset
    if sequencer.next_reset:
        sequencer.phase = sequencer.phase_offset = 0
    if sequencer.next_phase != UNSET:
        sequencer.phase_offset = sequencer.next_phase
    if sequencer.next_frequency != UNSET:
        sequencer.frequency = sequencer.next_frequency
    sequencer.phase += sequencer.next_shift
    drop_nco_updates(sequencer)
    return bool(frequency != sequencer.frequency or (sequencer.phase + sequencer.phase_offset - phase) % TURN != 0)


@jit_inline
def update_output(cluster: Record, events: Events, sequencer: Record, new_wave: bool) -> None:
    """Put the latched settings in force, and write a row if the output changes."""
    playing = sequencer.time_ns < sequencer.wave_end_ns or sequencer.continuous != 0
    changed = new_wave or (sequencer.marker ^ sequencer.next_marker) & sequencer.switch_mask != 0
    changed |= sequencer.offset_i != sequencer.next_offset_i or sequencer.offset_q != sequencer.next_offset_q
    changed |= playing and (sequencer.gain_i != sequencer.next_gain_i or sequencer.gain_q != sequencer.next_gain_q)
    if sequencer.next_reset or sequencer.next_shift or max(sequencer.next_phase, sequencer.next_frequency) != UNSET:
        changed |= _update_nco(sequencer) and sequencer.modulates != 0 and (playing or sequencer.sounding != 0)
    if sequencer.reports_markers and sequencer.marker != sequencer.next_marker:
        row = add_row(cluster, events, sequencer.source, MARK, sequencer.time_ns)
        row.tag, row.level = MARKERS_TAG, sequencer.next_marker
    sequencer.marker = sequencer.next_marker
    sequencer.gain_i, sequencer.gain_q = sequencer.next_gain_i, sequencer.next_gain_q
    sequencer.offset_i, sequencer.offset_q = sequencer.next_offset_i, sequencer.next_offset_q
    if changed:
        write_output(cluster, events, sequencer)


@jit_inline
def write_output(cluster: Record, events: Events, sequencer: Record) -> None:
    if not sequencer.audible:
        return
    row = add_row(cluster, events, sequencer.source, OUTPUT, sequencer.time_ns)
    row.attenuation_db = sequencer.attenuation_db
    if sequencer.modulates:
        _tune(row, sequencer)
    if sequencer.marker & sequencer.switch_mask == sequencer.switch_mask:
        row.level = sequencer.static_offset + complex(sequencer.offset_i / FULL_SCALE, sequencer.offset_q / FULL_SCALE)
        if sequencer.time_ns < sequencer.wave_end_ns or sequencer.continuous:
            row.wave_i, row.wave_q, row.wave_start_ns = sequencer.wave_i, sequencer.wave_q, sequencer.wave_start_ns
            row.gain_i = sequencer.static_gain[0] * sequencer.gain_i / FULL_SCALE
            row.gain_q = sequencer.static_gain[1] * sequencer.gain_q / FULL_SCALE
    sequencer.sounding = row.level != 0


@jit_inline
def start_waves(cluster: Record, sequencer: Record, word: Record) -> None:
    index_i, index_q = operand(sequencer, word, 0), operand(sequencer, word, 1)
    for index in (index_i, index_q):
        if index >= WAVEFORMS or not sequencer.waveforms[index, 1]:
            fail(cluster, sequencer, Fault.WAVEFORM, index)
            return
    sequencer.wave_i, sequencer.wave_q = sequencer.waveforms[index_i, 0], sequencer.waveforms[index_q, 0]
    sequencer.wave_start_ns = sequencer.time_ns
    sequencer.wave_end_ns = sequencer.time_ns + max(sequencer.waveforms[index_i, 1], sequencer.waveforms[index_q, 1])


@jit_inline
def close_window(cluster: Record, events: Events, sequencer: Record, time_ns: int) -> None:
    row = add_row(cluster, events, sequencer.source, CLOSE, time_ns)
    if sequencer.demodulates:
        _tune(row, sequencer)
    counts_edges = sequencer.close_ns == FOREVER
    row.tag = sequencer.open_bin << LENGTH_BITS | (0 if counts_edges else time_ns - sequencer.open_ns)
    sequencer.is_open = 0
    if sequencer.sends_to and not counts_edges:
        sequencer.owed_arrival_ns[sequencer.owed_end % OWED_WINDOWS] = arrival_of(cluster, time_ns)
        sequencer.owed_close_ns[sequencer.owed_end % OWED_WINDOWS] = time_ns
        sequencer.owed_end += 1


@jit_inline
def acquire(cluster: Record, events: Events, sequencer: Record, word: Record) -> None:
    """Execute any of the three acquisition instructions."""
    now = sequencer.time_ns
    if (word.op == Op.ACQUIRE_TTL and not operand(sequencer, word, 2)) or not _claim_bin(cluster, sequencer, word):
        return
    row = add_row(cluster, events, sequencer.source, sequencer.open_kind, now)
    if sequencer.demodulates:
        _tune(row, sequencer)
    sequencer.is_open, sequencer.open_ns = 1, now
    sequencer.close_ns = FOREVER if word.op == Op.ACQUIRE_TTL else now + sequencer.integration_ns
    if word.op == Op.ACQUIRE_WEIGHED:
        index_i, index_q = operand(sequencer, word, 2), operand(sequencer, word, 3)
        for index in (index_i, index_q):
            if index >= len(sequencer.weights) or not sequencer.weights[index, 1]:
                fail(cluster, sequencer, Fault.WEIGHT, index)
                return
        row.wave_i, row.wave_q = sequencer.weights[index_i, 0], sequencer.weights[index_q, 0]
        row.gain_i = row.gain_q = 1.0
        sequencer.close_ns = now + max(sequencer.weights[index_i, 1], sequencer.weights[index_q, 1])


@jit_inline
def _claim_bin(cluster: Record, sequencer: Record, word: Record) -> bool:
    index, bin_index = operand(sequencer, word, 0), operand(sequencer, word, 1)
    if sequencer.acquisitions[index, 1] < 0:
        fail(cluster, sequencer, Fault.ACQUISITION, index)
    elif bin_index >= sequencer.acquisitions[index, 1]:
        fail(cluster, sequencer, Fault.BIN, bin_index)
    elif sequencer.binned_ns - sequencer.time_ns > ACQUISITION_BURST * sequencer.binning_ns:
        fail(cluster, sequencer, Fault.BINNING_FIFO, sequencer.binning_ns)
    sequencer.binned_ns = max(sequencer.binned_ns, sequencer.time_ns) + sequencer.binning_ns
    sequencer.open_bin = sequencer.acquisitions[index, 0] + bin_index
    return not cluster.fault
