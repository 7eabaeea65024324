"""The swept fields whose played values a result keeps beside the requested ones."""

import re
from dataclasses import dataclass

from qhil.model import steps
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.support.errors import Location

_UNITS = {
    "amplitude": "1",
    "offset": "1",
    "frequency": "Hz",
    "lo": "Hz",
    "phase": "rad",
    "attenuation": "dB",
    "duration": "s",
    "wait": "s",
    "window_delay": "s",
    "window_duration": "s",
}


@dataclass(frozen=True)
class SweptField:
    """A `phase` is the pulse's own plus the shifts before it."""

    field: str
    value: Value
    channel: str | None
    location: Location
    pulse: steps.Pulse | None = None
    """The field is measured on this pulse."""

    @property
    def attributes(self) -> dict[str, str]:
        return {
            "units": _UNITS[self.field],
            "channel": self.channel or "",
            "field": self.field,
            "step": str(self.location),
        }


def swept_fields(scan: Scan) -> dict[str, SweptField]:
    """Return the swept fields by the names of their variables.

    Steps that sweep the same field of a channel in the same way share one. A field that follows an index has no one
    value at a point, and is left out.
    """
    distinct: dict[tuple[object, ...], SweptField] = {}
    for swept in _fields(scan):
        if not (swept.value.is_constant or swept.value.follows_turns):
            distinct.setdefault((swept.field, swept.channel, swept.value), swept)
    named: dict[str, SweptField] = {}
    taken = {*scan.results, *scan.analysis.derived, *(axis.name for axis in scan.axes)}
    uses: dict[str, int] = {}
    for swept in distinct.values():
        name = stem = re.sub(r"\W", "_", "_".join(filter(None, ("played", swept.channel, swept.field))), flags=re.ASCII)
        while name in named or name in taken:
            uses[stem] = uses.get(stem, 1) + 1
            name = f"{stem}_{uses[stem]}"
        named[name] = swept
    return named


def _fields(scan: Scan) -> list[SweptField]:
    found = [
        SweptField(field, value, channel.name, channel.location)
        for channel in scan.channels.values()
        for field, value in (("lo", channel.lo_hz), ("offset", channel.offset))
        if value is not None
    ]
    shifted: dict[str, Value] = {}
    stretched = {
        id(pulse) for step in steps.walk(scan.steps) if isinstance(step, steps.WaitFor) for pulse in step.during
    }
    for step in steps.walk(scan.steps):
        if isinstance(step, steps.Wait):
            found.append(SweptField("wait", step.duration_ns, None, step.location))
        elif isinstance(step, steps.WaitFor):
            found.append(SweptField("wait", step.reaction_ns, None, step.location))
        elif isinstance(step, steps.Count):
            found.append(SweptField("duration", step.duration_ns, step.channel, step.location))
        elif isinstance(step, steps.Measure):
            found.append(SweptField("window_delay", step.delay_ns, step.pulse.channel, step.location))
            if step.window_ns != step.pulse.duration_ns:
                found.append(SweptField("window_duration", step.window_ns, step.pulse.channel, step.location))
        elif isinstance(step, steps.ShiftPhase) and not step.by_turns.is_constant:
            shifted[step.channel] = step.by_turns
        elif isinstance(step, steps.Pulse):
            shift = shifted.pop(step.channel, step.phase_turns)
            fields = {
                "duration": None if id(step) in stretched else step.duration_ns,
                "amplitude": step.amplitude,
                "frequency": step.frequency_hz,
                "phase": shift if step.phase_turns.is_constant else step.phase_turns,
                "attenuation": scan.channels[step.channel].attenuation_db,
            }
            found += [
                SweptField(field, value, step.channel, step.location, step)
                for field, value in fields.items()
                if value is not None and not value.is_constant
            ]
    return found
