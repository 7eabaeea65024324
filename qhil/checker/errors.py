"""The error that stops a run whose programs do not play what was asked."""

from qhil.support.errors import InputError, Location


class MismatchError(InputError):
    def __init__(self, cause: str, location: Location | None) -> None:
        remedy = "Nothing was sent to an instrument. This is a fault in qhil: please report it, with these files."
        super().__init__(f"the compiled program is wrong: {cause}", remedy, location)
