"""The type and the number of a Heather literal."""

import re
from collections.abc import Callable

from qhil.compile.circuits.heather import syntax
from qhil.compile.circuits.heather.arithmetic import fitted
from qhil.compile.circuits.heather.casts import type_named, values_of
from qhil.compile.circuits.heather.layouts import LayoutCache, TypeLayout, is_quantum
from qhil.model.limits import MAX_EXPRESSION_CHARACTERS
from qhil.model.yaml_text import Text, text_at
from qhil.support.errors import InputError

_NARROWEST_FIRST = ("@u2", "@u3", "@u4", "@u8")


def read_literal(
    types: LayoutCache, literal: syntax.Literal, hint: TypeLayout | None
) -> tuple[TypeLayout, int | float | str]:
    """`hint` is the type wanted, which an untyped literal takes if it suits."""
    if literal.text.startswith('"') or "." in literal.text:
        return _string_or_float(types, literal, hint)
    text, mark = literal.text.removeprefix("@"), "@" * is_quantum(literal.text)
    is_truth, location = text in ("true", "false"), literal.text.location
    if len(text) > MAX_EXPRESSION_CHARACTERS:
        raise InputError("this literal overflows every type", "Use a smaller number.", location)
    number = int(text == "true") if is_truth else int(text)

    def suits(layout: TypeLayout) -> bool:
        kinds = ("bool",) if is_truth else ("unsigned", "signed")
        return layout.kind in kinds and is_quantum(layout.name) == bool(mark)

    if literal.type_name is not None:
        choices = [type_named(types, literal.type_name)]
    elif hint is not None and suits(hint):
        choices = [hint]
    else:
        choices = [
            type_named(types, name) for name in ([f"{mark}bool"] if is_truth else _NARROWEST_FIRST if mark else ["int"])
        ]
    if not suits(choices[0]):
        raise InputError(f"{literal.text} is no value of '{choices[0].name}'", "Change one of them.", location)
    for layout in choices:
        if number in values_of(layout):
            return layout, number
    allowed = values_of(choices[-1])
    remedy = f"It holds {allowed.start} to {allowed.stop - 1}."
    raise InputError(f"the literal {literal.text} overflows '{choices[-1].name}'", remedy, location)


def filled_in(string: Text, show: Callable[[Text], str]) -> str:
    """Return a string without its quotes, with its escapes undone and each `{name}` replaced by what `show` gives."""

    def part(found: re.Match[str]) -> str:
        if found[2] and len(shown := show(text_at(found[2], string.location))) > MAX_EXPRESSION_CHARACTERS:
            cause = f"'{found[2]}' is past the limit of {MAX_EXPRESSION_CHARACTERS:,} characters inside a string"
            raise InputError(cause, "Print it by itself.", string.location)
        return shown if found[2] else {"n": "\n", "t": "\t"}.get(found[1], found[1])

    return re.sub(r'\\([nt"{}\\])|\{(@?[^\W\d][\w-]*)\}', part, string[1:-1])


def _string_or_float(
    types: LayoutCache, literal: syntax.Literal, hint: TypeLayout | None
) -> tuple[TypeLayout, int | float | str]:
    text, location = literal.text, literal.text.location
    if is_quantum(text):
        raise syntax.unsupported("quantum floats", location)
    usual = type_named(types, "str" if text.startswith('"') else "float")
    layout = (
        type_named(types, literal.type_name)
        if literal.type_name
        else hint
        if hint and hint.kind == usual.kind
        else usual
    )
    if layout.kind != usual.kind:
        raise InputError(f"{text} is no value of '{layout.name}'", "Change one of them.", location)
    return layout, text[1:-1] if usual.kind == "text" else fitted(layout, float(text), location).value
