"""From a bench's `settings` as they are written to their values."""

import re
from collections.abc import Mapping

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import NUMBER
from qhil.model.settings import GivenSetting, GivenValue
from qhil.model.yaml_text import location_of
from qhil.support.errors import Location


def resolve_settings(
    written: Mapping[str, str | tuple[str, ...]], location: Location, scope: Scope
) -> dict[str, GivenSetting]:
    return {
        str(name): GivenSetting(_value(name, value, location, scope), location_of(name, location))
        for name, value in written.items()
    }


def _value(name: str, written: str | tuple[str, ...], location: Location, scope: Scope) -> GivenValue:
    if isinstance(written, tuple):
        return tuple(float(scope.constant(name, each, location, NUMBER)) for each in written)
    if written.lower() in ("true", "false"):
        return written.lower() == "true"
    if re.fullmatch(r"[A-Za-z][\w ]*", written) and written not in scope.names:
        return str(written)
    number = scope.constant(name, written, location, NUMBER)
    return int(number) if number.denominator == 1 else float(number)
