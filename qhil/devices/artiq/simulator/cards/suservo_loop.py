"""A SUServo's memories, and the steady state of its loops.

The photodiode of a loop is taken to read its channel's amplitude, as a fraction of the ADC's range at a gain of 1.
"""

from qhil.devices.artiq.simulator.cards.suservo_layout import MOST_URUKULS
from qhil.devices.artiq.simulator.state import Record, layout_of
from qhil.support.jit import jit_inner

MOST_CHANNELS, PROFILES, ADCS = 4 * MOST_URUKULS, 32, 8
SWITCH, REGULATE, TRACK_PHASE, PROFILE_SHIFT = 1, 2, 4, 3
EARLIER_WEIGHT, SELECTION, OFFSET, FEEDBACK, LATEST_WEIGHT = 1, 3, 4, 5, 7
FULL_STATE, HALF_SCALE = 1 << 17, 1 << 15
_UNIT_WEIGHT = 1 << 11

CHANNEL = layout_of(
    "urukul slot control playing is_stale is_sent sent_word sent_profile wired_adc",
    ("sent_level", "f8"),
    ("brightness", "f8"),
    ("sensitivity", "f8"),
    ("level", "f8"),
    ("coefficients", "i4", (PROFILES, 8)),
    ("states", "f8", (PROFILES,)),
    ("references", "i8", (PROFILES,)),
)
"""A channel's light is its amplitude times `brightness`. Its photodiode reads that times `sensitivity`.

Where the bench does not say which input that is on, `wired_adc` is -1, and it is on whichever the loop selects.
"""

SERVO = layout_of(
    "slot is_old address_bits first_reading count is_running started_at stopped_at is_cycling"
    " clipped gains gains_shift",
    *((name, "i8", (ADCS,)) for name in ("sources", "codes", "owed", "is_awaited", "lit_by")),
    ("channels", CHANNEL, (MOST_CHANNELS,)),
)


@jit_inner
def amplification(servo: Record, adc: int) -> float:
    return float(10.0 ** ((servo.gains >> 2 * adc) & 3))


@jit_inner
def is_regulating(servo: Record, channel: Record) -> bool:
    return bool(servo.is_running and channel.control & (SWITCH | REGULATE) == SWITCH | REGULATE)


@jit_inner
def _steady_state(words: Record, response: float, state: float) -> float:
    """Return where the filter's output comes to rest, in range or not, if its input is that times `response`."""
    weight, leak = (words[LATEST_WEIGHT] + words[EARLIER_WEIGHT]) / 2, _UNIT_WEIGHT - words[FEEDBACK]
    offset, most_read = words[OFFSET] / FULL_STATE, 1 - 1 / HALF_SCALE
    restoring = leak - weight * response
    if restoring > 0:
        state = weight * offset / restoring
    else:  # Nothing pulls it back, so it runs away from where it is.
        drift = weight * offset - restoring * state
        state = 2.0 if drift > 0 else -1.0 if drift < 0 else state
    if min(state, 1.0) * response > most_read:
        drift = weight * (most_read + offset)
        state = drift / leak if leak > 0 else 2.0 if drift > 0 else state
    return float(state)


@jit_inner
def settle(servo: Record, index: int, profile: int) -> int:
    """Bring a running loop to its steady state, and return the input that it reads."""
    channel = servo.channels[index]
    words = channel.coefficients[profile]
    adc = words[SELECTION] % ADCS
    is_wired = channel.wired_adc < 0 or channel.wired_adc == adc
    if is_wired:
        servo.lit_by[adc] = index
    response = channel.brightness * channel.sensitivity * amplification(servo, adc) if is_wired else 0.0
    state = _steady_state(words, response, channel.states[profile] / FULL_STATE) * FULL_STATE
    if not 0 <= state < FULL_STATE:
        servo.clipped |= 1 << index
    channel.states[profile] = min(max(state, 0.0), FULL_STATE - 1.0)
    return int(adc)


@jit_inner
def adc_code(servo: Record, adc: int, level: float) -> int:
    return round(min(max(level * amplification(servo, adc) * HALF_SCALE, -HALF_SCALE), HALF_SCALE - 1))


@jit_inner
def photodiode(servo: Record, adc: int) -> float:
    if servo.lit_by[adc] < 0:
        return 0.0
    channel = servo.channels[servo.lit_by[adc]]
    return float(channel.level * channel.sensitivity * (channel.control & SWITCH))
