"""Puts what the comparison found, or a simulator's fault, in terms of the user's steps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from qhil.artefacts.trace import Source
from qhil.checker import monitors, rows
from qhil.checker.errors import MismatchError
from qhil.checker.rows import AskedRows
from qhil.checker.timeline import Timeline
from qhil.model.quantities.units import FREQUENCY, format_ns, format_quantity
from qhil.support.errors import InputError, Location

_OF_WINDOWS = (monitors.NO_WINDOW, monitors.STRAY_WINDOW, monitors.WINDOW_END, monitors.WEIGHTS)


def explain(
    timeline: Timeline, state: monitors.ComparisonState, coming: AskedRows, sources: Sequence[Source], origin_ns: int
) -> InputError:
    what, number, time_ns, asked, played = state.finding[0].item()
    if what == monitors.STRAY:
        source = sources[int(asked)]
        cause = f"it uses {(source.input if played else source.output) or 'an unconnected input'}, which it should not"
        return MismatchError(cause, timeline.numbered.scan.location)
    channel = timeline.numbered.channels[number]
    current = rows.joined([state.pulses[number : number + 1], state.windows[number : number + 1], coming])
    own = rows.picked(current, current["channel"] == number)
    row = _nearest(rows.picked(own, own["kind"] == rows.WINDOW) if what in _OF_WINDOWS else own, time_ns)
    if row is None:
        location, when = channel.location, f"{format_ns(time_ns - origin_ns)} after the first shot begins"
    else:
        location = timeline.numbered.steps[row["step"]].location
        shot = f"shot {row['shot'] + 1}{timeline.describe_point(row['point'])}"
        when = f"{format_ns(time_ns - int(row['origin_ns']))} into {shot}"
    return MismatchError(f"on '{channel.name}', {when}, {_difference(what, asked, played)}", location)


def _difference(what: int, asked: float, played: float) -> str:
    match what:
        case monitors.AMPLITUDE:
            return f"it plays amplitude {played:.7g} where {asked:.7g} was asked for"
        case monitors.FREQUENCY:
            played_text, asked_text = (format_quantity(each, FREQUENCY, 13) for each in (played, asked))
            return f"it has frequency {played_text} where {asked_text} was asked for"
        case monitors.PHASE:
            return f"it has phase {played % 1 * 360:.7g} deg where {asked % 1 * 360:.7g} deg was asked for"
        case monitors.ATTENUATION:
            return f"it has attenuation {played:g} dB where {asked:g} dB was asked for"
        case monitors.WEIGHTS:
            return f"it has weight {played:.7g} where {asked:.7g} was asked for"
        case monitors.SLEW:
            return f"it moves from {asked:.7g} to {played:.7g} faster than the `slew` allows"
        case monitors.NOT_STANDING:
            return f"it plays amplitude {played:.7g}, and not the idle tone or level of {asked:.7g}"
        case monitors.NO_WINDOW:
            return "it does not open the window that was asked for"
        case monitors.STRAY_WINDOW:
            return "it opens a window where none was asked for"
    return f"it closes the window {'late' if played > asked else 'early'}"


class NearbyStep(NamedTuple):
    location: Location
    shot: str
    """These words name the shot. The first shot of an experiment with no sweep needs none."""
    shot_ns: int
    """The shot begins at this time."""


def step_near(timeline: Timeline, start_ns: int, channel: str | None, time_ns: int) -> NearbyStep | None:
    """Return the step of a channel that plays at this time, or else nearest to it."""
    number, nearby = timeline.numbered.channel_numbers.get(channel or ""), list[AskedRows]()
    for asked, complete_until_ns in timeline.chunks(start_ns + timeline.batch.timing.lead_ns):
        nearby = [*nearby[-1:], asked if number is None else rows.picked(asked, asked["channel"] == number)]
        if complete_until_ns > time_ns and (nearby[-1]["step"] >= 0).any():
            break
    row = _nearest(rows.joined(nearby), time_ns)
    if row is None:
        return None
    shot = (f" in shot {row['shot'] + 1}" if row["shot"] else "") + timeline.describe_point(row["point"])
    return NearbyStep(timeline.numbered.steps[row["step"]].location, shot, int(row["origin_ns"]))


def _nearest(asked: AskedRows, time_ns: int) -> Any:
    asked = rows.picked(asked, asked["step"] >= 0)
    distance_ns = np.maximum(asked["time_ns"] - time_ns, time_ns + 1 - asked["end_ns"]).clip(0)
    return asked[np.argmin(distance_ns)] if len(asked) else None
