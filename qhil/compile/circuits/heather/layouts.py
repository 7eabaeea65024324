"""Types, and where their members lie among the qubits: in order, with no padding."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NewType

from qhil.model.limits import MAX_NESTING
from qhil.model.yaml_text import Text
from qhil.support.errors import InputError, Location, suggest

TypeId = NewType("TypeId", int)
Kind = Literal["bool", "unsigned", "signed", "float", "text", "hashmap", "struct", "enum"]

_PRIMITIVES: dict[str, tuple[Kind, int]] = {
    "@bool": ("bool", 1),
    **{f"@u{bits}": ("unsigned", bits) for bits in (2, 3, 4, 8)},
    "bool": ("bool", 1),
    **{f"u{bits}": ("unsigned", bits) for bits in (2, 3, 4, 8, 16, 32, 64)},
    **{f"i{bits}": ("signed", bits) for bits in (8, 16, 32, 64)},
    "int": ("signed", 64),
    **{name: ("float", bits) for name, bits in (("f32", 32), ("f64", 64), ("float", 64))},
    "str": ("text", 0),
    "hashmap": ("hashmap", 64),
}


def is_quantum(name: str) -> bool:
    return name.startswith("@")


def place_of(name: str) -> Location | None:
    return name.location if isinstance(name, Text) else None


@dataclass(frozen=True)
class TypeLayout:
    """This describes a classical or quantum type, with its members' types as places in the arena."""

    name: str
    kind: Kind
    bits: int = 0
    """Only a primitive has bits of its own."""
    members: tuple[tuple[str, TypeId], ...] = ()
    """An enum has one for each variant with members, which is the struct that is declared as `enum.variant`."""
    variants: tuple[str, ...] = ()


class TypeArena:
    """The arena owns every `TypeLayout`. They refer to one another by their places here."""

    def __init__(self) -> None:
        self._layouts: list[TypeLayout] = []

    def add(self, layout: TypeLayout) -> TypeId:
        self._layouts.append(layout)
        return TypeId(len(self._layouts) - 1)

    def __getitem__(self, type_id: TypeId) -> TypeLayout:
        return self._layouts[type_id]

    def __len__(self) -> int:
        return len(self._layouts)


@dataclass(frozen=True)
class QuantumMember:
    name: str
    offset: int
    layout: QuantumLayout


@dataclass(frozen=True, eq=False)
class QuantumLayout:
    """This lays out a type's qubits. A classical one has none. An enum's first variant is |0>, and its second |1>."""

    name: str
    qubits: int
    members: tuple[QuantumMember, ...] = ()
    variants: tuple[str, ...] = ()

    def member(self, name: str) -> QuantumMember:
        for member in self.members:
            if member.name == name:
                return member
        remedy = suggest(name, (member.name for member in self.members)) if self.members else "It is not a struct."
        raise InputError(f"'{self.name}' has no member '{name}'", remedy, place_of(name))

    def leaves(self, path: str, offset: int = 0) -> Iterator[QuantumMember]:
        """Yield the innermost members that have qubits, each named by its whole path."""
        if self.qubits and not self.members:
            yield QuantumMember(path, offset, self)
        for member in self.members if self.qubits else ():
            yield from member.layout.leaves(f"{path}.{member.name}", offset + member.offset)


class LayoutCache:
    """Types may be declared in any order. Each is worked out once, when it is first asked for."""

    def __init__(self) -> None:
        self.arena = TypeArena()
        self._declared: dict[str, dict[str, str] | tuple[str, ...]] = {}
        self._ids = {name: self.arena.add(TypeLayout(name, *shape)) for name, shape in _PRIMITIVES.items()}
        self._heights: dict[TypeId, int] = {}
        self._quantum: dict[TypeLayout, QuantumLayout] = {}

    @property
    def declared(self) -> tuple[str, ...]:
        """Return the structs and enums, in the order of their declarations."""
        return tuple(self._declared)

    def __contains__(self, name: str) -> bool:
        return name in self._ids or name in self._declared

    def declare_struct(self, name: str, members: Mapping[str, str] | Iterable[tuple[str, str]]) -> None:
        """`members` are names with their types' names."""
        pairs = list(members.items() if isinstance(members, Mapping) else members)
        self._check_new(name, [member for member, _ in pairs])
        for member, member_type in pairs:
            check_marks(member, member_type)
            if is_quantum(member) and not is_quantum(name):
                cause = f"the classical type '{name}' has the quantum member '{member}'"
                raise InputError(cause, f"Name the type '@{name}'.", place_of(member))
        self._declared[name] = dict(pairs)

    def declare_enum(self, name: str, variants: Iterable[str]) -> None:
        variants = tuple(variants)
        self._check_new(name, variants)
        if is_quantum(name) and len(variants) != 2:
            cause = f"a quantum enum has two variants, and '{name}' has {len(variants)}"
            raise InputError(cause, "Give it two, or use an integer such as @u2.", place_of(name))
        for variant in variants:
            check_marks(variant, name)
        self._declared[name] = variants

    def _check_new(self, name: str, parts: Iterable[str]) -> None:
        if name in self:
            raise InputError(f"there is a type '{name}' already", "Rename one of them.", place_of(name))
        seen: set[str] = set()
        for part in parts:
            if part in seen:
                raise InputError(f"'{name}' lists '{part}' twice", "Rename one of them.", place_of(part))
            seen.add(part)

    def type_layout(self, name: str) -> TypeLayout:
        return self.arena[self._type_id(name, ())]

    def _type_id(self, name: str, inside: tuple[str, ...]) -> TypeId:
        if name in self._ids:
            return self._ids[name]
        if name == "sample_t" and name not in self._declared:
            return self._ids["hashmap"]
        if name not in self._declared:
            raise InputError(f"unknown type '{name}'", suggest(name, [*self._ids, *self._declared]), place_of(name))
        if name in inside:
            chain = " -> ".join([*inside[inside.index(name) :], name])
            raise InputError(f"the type '{name}' is recursive: {chain}", "It cannot contain itself.", place_of(name))
        _check_nesting(len(inside), name)
        parts = self._declared[name]
        if isinstance(parts, tuple):
            variants = tuple(map(str, parts))
            parts = {each: f"{name}.{each}" for each in variants if f"{name}.{each}" in self._declared}
        else:
            variants = None
        members = tuple((str(member), self._type_id(each, (*inside, name))) for member, each in parts.items())
        layout = TypeLayout(str(name), "struct" if variants is None else "enum", 0, members, variants or ())
        height = 1 + max((self._heights.get(member, 0) for _, member in layout.members), default=0)
        _check_nesting(height, name)
        self._ids[name] = self.arena.add(layout)
        self._heights[self._ids[name]] = height
        return self._ids[name]

    def quantum_layout(self, of: str | TypeLayout) -> QuantumLayout:
        layout = self.type_layout(of) if isinstance(of, str) else of
        if layout not in self._quantum:
            members, qubits = [], 0
            for name, type_id in layout.members:
                members.append(QuantumMember(name, qubits, self.quantum_layout(self.arena[type_id])))
                qubits += members[-1].layout.qubits
            if is_quantum(layout.name) and layout.kind != "struct":
                qubits = 1 if layout.kind == "enum" else layout.bits
            self._quantum[layout] = QuantumLayout(layout.name, qubits, tuple(members), layout.variants)
        return self._quantum[layout]


def check_marks(name: str, type_name: str) -> None:
    """A name is quantum exactly when its type is."""
    if is_quantum(name) != is_quantum(type_name):
        kinds = ("quantum", "classical") if is_quantum(name) else ("classical", "quantum")
        cause = f"'{name}' is a {kinds[0]} name, and '{type_name}' is a {kinds[1]} type"
        raise InputError(cause, "Put an '@' before both, or before neither.", place_of(name))


def _check_nesting(depth: int, name: str) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"types are nested deeper than the limit of {MAX_NESTING}", "Flatten them.", place_of(name))
