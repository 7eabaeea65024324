"""What takes the place of a lab's controllers under `qhil core`."""

import re
from collections.abc import Mapping
from typing import Any

from qhil.model.quantities.scope import Scope
from qhil.model.quantities.units import NUMBER
from qhil.model.wiring import ITSELF
from qhil.model.yaml_text import location_of
from qhil.support.errors import InputError, Location
from qhil.support.plugins import is_plugin_name


def resolve_stand_ins(written: Mapping[str, Any], scope: Scope, location: Location) -> dict[str, str | dict[str, Any]]:
    stand_ins: dict[str, str | dict[str, Any]] = {}
    for name, given in written.items():
        if not isinstance(given, str):
            stand_ins[name] = {str(method): _answer(method, each, scope, location) for method, each in given.items()}
        elif given == ITSELF or is_plugin_name(given):
            stand_ins[name] = str(given)
        else:
            remedy = f"Write its methods' answers as in `{{get_power: 0.5}}`, a class as `module:Class`, or `{ITSELF}`."
            raise InputError(f"'{given}' cannot stand in for '{name}'", remedy, location_of(given, location))
    return stand_ins


def _answer(method: str, written: Any, scope: Scope, location: Location) -> Any:
    """What begins as a number is one, in SI units. A kernel tells an integer from a float, so this does too."""
    if written is None:
        return None
    if isinstance(written, list):
        return [_answer(method, each, scope, location) for each in written]
    if re.fullmatch(r"[-+]?[0-9]{1,30}", written):
        return int(written)
    if re.match(r"[-+]?\.?[0-9]", written):
        dimension = scope.dimension_of(written, location) or NUMBER
        return float(scope.constant(method, written, location, dimension)) * dimension.si_scale
    return {"true": True, "false": False}.get(written.lower(), str(written))
