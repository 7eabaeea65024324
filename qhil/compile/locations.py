"""Carries the place in a user's file on an op, so that an error about the op can name it."""

from xdsl.dialects.builtin import FileLineColLoc, NameLoc, StringAttr
from xdsl.ir import Attribute, Operation

from qhil.compile.fast_ops import file_location
from qhil.support.errors import InputError, Location


def location_attribute(origin: Location) -> FileLineColLoc | NameLoc:
    place = file_location(origin.file, origin.line, origin.column)
    return NameLoc(StringAttr("\n".join(origin.contexts)), place) if origin.contexts else place


def origin_of(op: Operation) -> Location | None:
    place: Attribute = op.location
    contexts: tuple[str, ...] = ()
    if isinstance(place, NameLoc):
        contexts, place = tuple(place.desc.data.splitlines()), place.location
    if isinstance(place, FileLineColLoc):
        return Location(place.filename.data, place.line.data, place.column.data, contexts)
    return None


def refusal(op: Operation, cause: str, remedy: str = "") -> InputError:
    """Return an error at the op's origin, or else at that of the nearest op around it that has one."""
    around: Operation | None = op
    while around is not None and origin_of(around) is None:
        around = around.parent_op()
    return InputError(cause, remedy, None if around is None else origin_of(around))
