"""Reads an amplitude or an offset, which is a fraction of full scale or, where that is known, a voltage."""

from collections.abc import Callable, Collection, Mapping
from fractions import Fraction

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import NUMBER, VOLTAGE, Dimension
from qhil.model.quantities.values import Value
from qhil.model.spec.files import Files
from qhil.model.wiring import Channel, FullScale, Instrument, Port
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location


def read_level(
    key: str,
    text: str,
    location: Location,
    channel: Channel,
    scope: Scope,
    is_tone: bool = False,
    per: Dimension = NUMBER,
) -> Value:
    """Return fractions of full scale, times the dimension `per`. A tone's voltage is that of its peaks."""
    try:
        return scope.value(key, text, location, per)
    except InputError:
        if scope.dimension_of(text, location) != VOLTAGE.times(per):
            raise
    what = f"`{key}: {text}` is in volts"
    full_scale = full_scale_v(channel, scope, is_tone, what, location_of(text, location))
    level = scope.value(key, text, location, VOLTAGE.times(per)) * (1 / full_scale)
    if per == NUMBER and max(level.maximum, -level.minimum) > 1:
        point = (-level if level.maximum > 1 else level).lowest_point()
        cause = f"`{key}: {text}` reaches {float(level.at(point) * full_scale):.10g} V{scope.describe_point(point)}"
        remedy = f"Keep it within {float(full_scale):.6g} V of 0."
        raise InputError(f"{cause}, past the full scale of '{channel.name}'", remedy, location_of(text, location))
    return level


def full_scale_v(channel: Channel, scope: Scope, is_tone: bool, what: str, location: Location) -> Fraction:
    known = scope.full_scales(str(channel.output)) if channel.output else None
    if known is None:
        raise InputError(
            f"{what}, and the full scale of '{channel.name}' ({channel.output or channel.input}) is not known",
            "Give a fraction of full scale. Volts serve on a DAC, and on the outputs of a QCM or a QRM.",
            location,
        )
    return Fraction(repr(known[is_tone]))


def full_scale_finder(
    instruments: Mapping[str, Instrument], outputs: Collection[str], files: Files
) -> Callable[[str], FullScale | None]:
    """An instrument is asked only once volts are used on it, since that may execute its device database."""

    def find(port: str) -> FullScale | None:
        name = port.partition(".")[0]
        if name not in files.full_scales and files.find_full_scale is not None:
            ports = [Port(name, each.partition(".")[2]) for each in outputs if each.partition(".")[0] == name]
            found = {str(each): files.find_full_scale(instruments[name], each.name) for each in ports}
            files.full_scales[name] = {each: volts for each, volts in found.items() if volts is not None}
        return files.full_scales.get(name, {}).get(port)

    return find
