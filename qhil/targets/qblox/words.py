"""From exact values to what a Cluster is given. Each is rounded here, once. The simulator decodes without this file."""

from fractions import Fraction

from qhil.model.quantities.values import Exact, round_half_up
from qhil.targets.qblox.hardware import Range

LEVEL_STEPS = 32_768
"""A gain or an offset has this many steps from 0 to full scale. The top word is one less."""
TOP_LEVEL_WORD = LEVEL_STEPS - 1
FREQUENCY_STEPS_PER_HZ = 4
PHASE_STEPS_PER_TURN = 10**9


def level_word(level: Exact) -> int:
    return min(round_half_up(level * LEVEL_STEPS), TOP_LEVEL_WORD)


def phase_word(phase_turns: Exact) -> int:
    return round_half_up(phase_turns * PHASE_STEPS_PER_TURN) % PHASE_STEPS_PER_TURN


def rotation_degrees(rotation_turns: Exact) -> float:
    return float(rotation_turns % 1 * 360)


def summed_threshold(threshold: Exact, length_ns: int) -> float:
    """The instrument compares the sum over a window, and the experiment its mean."""
    return float(threshold * length_ns)


def nearest_setting(value: Exact, allowed: Range) -> int | float:
    setting = round_half_up(Fraction(value) / allowed.step) * allowed.step
    return setting if isinstance(setting, int) else float(setting)
