"""Which classical types a quantum value can be cast to, and the values that come of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from qhil.compile.circuits.heather.layouts import LayoutCache, TypeLayout, is_quantum
from qhil.compile.circuits.heather.memory import Reference
from qhil.support.errors import InputError, Location


@dataclass(frozen=True)
class CastValue:
    """A cast's value is a bool, an integer or an enum's variant. A struct gives one for each member."""

    name: str
    type: TypeLayout
    source: Reference
    location: Location


def result_names(casts: Sequence[CastValue]) -> dict[str, str]:
    """An expression calls each cast by its name with `_` for `-`, unless another cast has that name."""
    owners = {cast.name.replace("-", "_"): cast.name for cast in reversed(casts)}
    owners |= {cast.name: cast.name for cast in casts if "-" not in cast.name}
    return {name: result for result, name in owners.items()}


def type_named(types: LayoutCache, name: str) -> TypeLayout:
    """A struct or an enum `@t` has a classical twin `t`, unless the program declares its own."""
    if name not in types and f"@{name}" in types:
        quantum = types.type_layout(f"@{name}")
        if quantum.kind == "enum":
            types.declare_enum(name, [variant[1:] for variant in quantum.variants])
        else:
            members = [(member, types.arena[each].name) for member, each in quantum.members if is_quantum(member)]
            types.declare_struct(name, [(member[1:], type_named(types, each[1:]).name) for member, each in members])
    return types.type_layout(name)


def cast_values(
    types: LayoutCache, name: str, source: Reference, target: TypeLayout, location: Location
) -> Iterator[CastValue]:
    """The first qubit is the lowest bit, and an integer is never negative."""
    if not source.layout.qubits:
        raise InputError(f"'{source}' has no qubits to measure", "Cast a value that has some.", location)
    if target.kind in ("float", "text") or (target.kind == "enum" and target.members):
        cause = f"qhil does not support a cast of qubits to '{target.name}'"
        raise InputError(
            cause, "Cast to a `bool`, an integer, an enum with no members, a struct or `hashmap`.", location
        )
    if target.kind == "struct":
        members = [member.name for member in source.layout.members if is_quantum(member.name)]
        if sorted(members) != sorted(f"@{member}" for member, _ in target.members):
            cause = f"'{source.layout.name}' and '{target.name}' do not have the same members"
            raise InputError(cause, "Cast to a struct with the same names, without their '@'.", location)
        for member, type_id in target.members:
            yield from cast_values(
                types, f"{name}.{member}", source.member(f"@{member}"), types.arena[type_id], location
            )
        return
    if 2**source.layout.qubits > values_of(target).stop:
        cause = f"the cast overflows: '{source}' has {source.layout.qubits} qubits, more than '{target.name}' can hold"
        raise InputError(cause, "Cast to a wider type, or cast one member.", location)
    for place, variant in enumerate(source.layout.variants):
        if variant[1:] in target.variants and target.variants.index(variant[1:]) != place:
            cause = f"'{source.layout.name}' and '{target.name}' list '{variant[1:]}' in different places"
            raise InputError(cause, "A cast keeps a variant's place. List them in one order.", location)
    yield CastValue(name, target, source, location)


def values_of(layout: TypeLayout) -> range:
    if layout.kind == "signed":
        return range(-(2 ** (layout.bits - 1)), 2 ** (layout.bits - 1))
    return range(len(layout.variants) if layout.kind == "enum" else 2**layout.bits)
