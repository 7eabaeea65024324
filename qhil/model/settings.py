"""A bench's `settings`: an instrument's parameters, by its vendor's names."""

from dataclasses import dataclass

from qhil.support.errors import Location

KEEP = "keep"
GivenValue = bool | int | float | str | tuple[float, ...]


@dataclass(frozen=True)
class GivenSetting:
    value: GivenValue
    """`KEEP` accepts the setting as it is found."""
    location: Location


def as_written(value: GivenValue) -> str:
    """Return the value as a bench would give it."""
    if isinstance(value, tuple):
        return f"[{', '.join(map(as_written, value))}]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return str(value).lower() if isinstance(value, bool) else str(value)
