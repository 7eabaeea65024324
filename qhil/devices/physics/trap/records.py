"""The state of a trap, as its compiled loop holds it. Frequencies are in turns a nanosecond, and rates in 1/ns.

The loop follows one history of quantum jumps. The spins share a state vector with one mode, the *active* one, and each
other mode has a definite number of quanta. Row `(n - base) % len(amplitudes)` of the amplitudes holds the spins' states
with `n` quanta, in which ion `k` is bit `k` of a column. Only the rows from `low` to `high` quanta are not zero.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qhil.devices.physics.compiled.spans import Records

COOL, RESET, DETECT, TONE, REPUMP, FIRST_LOADING = 1, 2, 3, 4, 5, 6
"""These are the taps' roles. Each loading beam has one of its own."""

MOST_QUANTA = 4000
MOST_LEVELS = 256
"""The active mode may be spread over this many numbers of quanta at once."""
MOST_ORDER = 2

# What the loop has met, and does not model.
TOO_WIDE, TWO_MODES = 1, 2


def _fields(kind: str, names: str) -> list[tuple[str, str]]:
    return [(name, kind) for name in names.split()]


LIGHT_FIELDS = _fields("f8", "share scattering friction diffusion")
"""Cooling or detection light gives this share of `bright`, and this rate of photons. The other two are 1 in the light
for which a mode's `nbar` and `cooling_time` are given."""

TRAP = np.dtype(
    [
        *LIGHT_FIELDS,  # of `cool`
        *_fields("f8", "start_ns drift dephasing bright dark ms_frequency lifetime_ns loading"),
        *_fields("f8", "line half_width saturation to_dark to_bright"),  # With no saturation, light acts at once.
        *_fields("f8", "pumping pump_line pump_half_width pump_error"),  # A line at 0 stands for none.
        *_fields("i8", "bright_state needs_repump loading_beams origin_ns cooled active low high base unmodelled"),
    ]
)

ION = np.dtype(
    [
        *LIGHT_FIELDS,  # of its `detect`
        *_fields("f8", "frequency rabi_rad_per_ns slip_turns pumping counts_per_ns"),
        *_fields("i8", "present tones blue red mode"),
    ]
)

MODE = np.dtype([*_fields("f8", "frequency nbar damping heating"), ("quanta", "i8")])

BEAM = np.dtype([("drive", "c16"), *_fields("f8", "detuning phase_turns"), *_fields("i8", "ion drives order")])
"""Each tap has one. A tone that `drives` its ion does so on the sideband of this `order`, or at 0 on the carrier."""

FATE = np.dtype([("lost_ns", "f8"), ("random", "u8")])
"""Each ion's fate outlasts the batch: when in the run it leaves, and a stream from which its successors' are drawn."""


class State(NamedTuple):
    amplitudes: NDArray[np.complex128]
    traps: Records
    ions: Records
    modes: Records
    beams: Records
    pairs: Records
    fates: Records
    lamb_dicke: NDArray[np.float64]
    """Its indices are the ion and the mode."""
    couplings: NDArray[np.float64]
    """Its indices are the ion, the mode, the sideband's order and the lower number of quanta."""
