"""The state of a chip, as one record that compiled functions pass by its address.

Times are in nanoseconds, and frequencies in turns a nanosecond. A qubit's frame turns at its sweet spot's frequency,
and a feedline's at its LO. As in a signal, a frequency above the frame turns an amplitude forwards.
"""

import numpy as np

from qhil.model.limits import MAX_SIMULATED_QUBITS

DRIVE, READOUT, FLUX = 1, 2, 3
"""These are the roles of the taps on outputs."""

DEFINITE = -1
"""A qubit that is in one level for certain has this for its group, and no amplitudes."""

MOST_AMPLITUDES = 2**MAX_SIMULATED_QUBITS
MOST_COUPLINGS = MAX_SIMULATED_QUBITS**2
CACHED_PULSES = 8192
SIGNAL_NS = 4096
"""A feedline's signal is sampled in pieces of this length."""


def _record(**fields: object) -> np.dtype[np.void]:
    return np.dtype(list(fields.items()), align=True)


_TAPS = _record(start="i8", stop="i8")
_MATRIX = ("c16", (3, 3))

_RESONATOR = _record(
    feedline="i8",  # -1 for none
    band_low="f8",
    band_high="f8",
    bare="f8",
    lamb_shift="f8",
    shift="f8",
    above_qubit="f8",  # at the sweet spot; infinite if the resonator does not follow the flux
    linewidth="f8",
    punch_out="f8",
    background="c16",  # the line returns this times the tone,
    weight="c16",  # and this times the field
    noise="f8",
    rings="?",
    sees_decay="?",
    is_probed="?",
    was_probed="?",
    level="i8",  # the qubit's, as the resonator feels it
    frequency="f8",
    field="c16",
    field_ns="i8",
)

_QUBIT = _record(
    levels="i8",
    anharmonicity="f8",
    rabi_rad_per_ns="f8",
    down_per_ns="f8",
    up_per_ns="f8",
    dephasing_per_ns="f8",
    jump_rates=("f8", (3,)),  # of all three kinds together, from each level
    deviation="f8",
    redraws_per_ns="f8",
    drives=_TAPS,
    group="i8",
    stride="i8",  # one more excitation moves an index into the group's amplitudes this far
    level="i8",  # the last in which it was definite
    turns="f8",  # each excitation is owed this phase,
    idle_ns="i8",  # and the anharmonicity and damping of this time
    flux_shift="f8",
    drift="f8",
    detuning="f8",  # from flux, drift and the neighbours' `level` together
    jump_ns="i8",  # when it may jump next
    redraw_ns="i8",
    woken_ns="i8",
    tones="i8",  # how many drive it now
    tone="i8",
    has_waveform="?",
    exchanges="i8",  # how many of its couplings exchange now
    resonator=_RESONATOR,
)

_FLUX_LINE = _record(
    qubit="i8",
    taps=_TAPS,
    curvature="f8",  # of a parabola, which it is where `period` is 0
    period="f8",
    sweet_spot="f8",
    asymmetry="f8",
    plasma="f8",  # the qubit's frequency and its charging energy together
    level="f8",
    shift="f8",
)

_COUPLING = _record(
    first="i8",
    second="i8",  # this one visits state 2
    line="i8",  # the coupling's own flux line, or -1
    rate="f8",
    parked_gap="f8",  # 02 lies this far above 11 at the sweet spots
    parked_mixing="c16",  # the phasor of twice the angle by which they are mixed there
    gap="f8",
    reach="f8",  # the two are exchanged while the gap is within this,
    driven_reach="f8",  # or this under a drive
    zz_rest="f8",  # the part of the ZZ that does not come from 02
    zz_near="f8",
    zz_far="f8",
    zz="f8",
    turns="f8",  # the product of both qubits' distances from their `level` is owed this phase
    neglected="f8",
    is_exchanging="?",
    stay="c16",  # what the exchange has made of 11 so far, where the second qubit has no state 2
    leak="c16",
)

_PULSE = _record(
    qubit="i8",
    first_i="i8",
    first_q="i8",
    offset_ns="i8",
    length_ns="i8",
    detuning_steps="i8",
    level="c16",
    gain_i="f8",
    gain_q="f8",
    checksum="f8",  # of its samples,
    checked_part="i8",  # as they were in this part of the trace
    matrix=_MATRIX,
)

_TERM = _record(first="c16", last="c16", turns_per_ns="f8", decay_per_ns="f8")

CHIP = _record(
    qubit_count="i8",
    line_count="i8",
    coupling_count="i8",
    feedline_count="i8",
    projected_ns="i8",
    part="i8",  # counts the parts of the trace
    qubits=(_QUBIT, (MAX_SIMULATED_QUBITS,)),
    feedlines=(_record(windows=_TAPS, tones=_TAPS), (MAX_SIMULATED_QUBITS,)),
    lines=(_FLUX_LINE, (MAX_SIMULATED_QUBITS + MOST_COUPLINGS,)),
    couplings=(_COUPLING, (MOST_COUPLINGS,)),
    term_count="i8",
    terms=(_TERM, (64 * MAX_SIMULATED_QUBITS,)),
    operator=_MATRIX,  # This and the next three are scratch space.
    exponential=_MATRIX,
    product=_MATRIX,
    signal=("c16", (SIGNAL_NS,)),
    pulses=(_PULSE, (CACHED_PULSES,)),
    sizes=("i8", (MAX_SIMULATED_QUBITS,)),
    # A group has the row of one of its qubits. The rows are padded, or all would share a few lines of the cache.
    amplitudes=("c16", (MAX_SIMULATED_QUBITS, MOST_AMPLITUDES + 20)),
)
