"""Writes the body of one function as LLVM's text. llvmlite's own builder would take longer than LLVM does."""

from itertools import count

from qhil.support.jit.values import (
    BOOL,
    COMPLEX,
    FLOAT,
    UINT,
    Number,
    Tuple,
    Type,
    UnsupportedError,
    Value,
    common_type,
    concrete,
    is_natural,
    items_of,
)

Ending = tuple[str, Value]
"""This block is still open, and has worked out this value."""


def struct_of(kind: Type) -> str:
    """Return LLVM's type for a function that returns this."""
    return kind.parts[0] if len(kind.parts) == 1 else f"{{{', '.join(kind.parts)}}}"


class Blocks:
    def __init__(self) -> None:
        self._numbers = count()
        self._slots: list[str] = []
        self._lines: dict[str, list[str]] = {"start": []}
        self.current: str | None = "start"
        """It is None where no path leads, as after a `return`."""
        self.assigned: frozenset[str] = frozenset()
        """These variables have a value on every path to here."""
        self._assigned_at: dict[str, frozenset[str]] = {}

    @property
    def size(self) -> int:
        return sum(map(len, self._lines.values()))

    def name(self) -> str:
        return f"%v{next(self._numbers)}"

    def names(self, kind: Type) -> Value:
        return Value(kind, tuple(self.name() for _ in kind.parts))

    def do(self, instruction: str) -> None:
        assert self.current
        self._lines[self.current].append(instruction)

    def make(self, instruction: str) -> str:
        self.do(f"{(name := self.name())} = {instruction}")
        return name

    def slot(self, part: str) -> str:
        self._slots.append(f"{(name := self.name())} = alloca {part}")
        return name

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def enter(self, label: str) -> None:
        """Go on in this block, if anything jumps to it."""
        self.current = label if label in self._lines else None
        self.assigned = self._assigned_at.get(label, frozenset())

    def jump(self, label: str) -> None:
        if self.current:
            self._end(f"br label %{label}", label)

    def branch(self, condition: Value) -> tuple[str, str]:
        yes, no = self.label(), self.label()
        self._end(f"br i1 {concrete(condition).operand}, label %{yes}, label %{no}", yes, no)
        return yes, no

    def _end(self, instruction: str, *targets: str) -> None:
        self.do(instruction)
        self.current = None
        for label in targets:
            self._lines.setdefault(label, [])
            self._assigned_at[label] = self._assigned_at.get(label, self.assigned) & self.assigned

    def leave(self, value: Value) -> Ending:
        assert self.current
        label, self.current = self.current, None
        return label, value

    def join(self, endings: list[Ending]) -> Value:
        """Bring paths together, with their values in one type."""
        kind, meeting, arriving = common_type([value for _, value in endings]), self.label(), []
        for self.current, value in endings:
            arriving.append([f"[{part}, %{self.current}]" for part in self.widen(value, kind).parts])
            self.jump(meeting)
        self.enter(meeting)
        phis = (f"phi {part} {', '.join(sources)}" for part, *sources in zip(kind.parts, *arriving, strict=True))
        return Value(kind, tuple(map(self.make, phis)))

    def widen(self, value: Value, kind: Type) -> Value:
        if isinstance(kind, Tuple) and len(kind.items) == len(items := items_of(value)):
            if isinstance(value.type, Tuple) and kind.names not in ((), value.type.names):
                raise UnsupportedError(f"this tuple does not have the fields {', '.join(kind.names)}")
            return Value(kind, tuple(part for each in map(self.widen, items, kind.items) for part in each.parts))
        given = concrete(value)
        if given.type == kind or (kind == UINT and is_natural(value)):
            return Value(kind, given.parts)
        if not (isinstance(given.type, Number) and isinstance(kind, Number) and given.type.rank < kind.rank):
            raise UnsupportedError(f"{given.type} does not widen to {kind}")
        if kind == COMPLEX:
            return Value(kind, (self.widen(given, FLOAT).operand, "0.0"))
        cast = "zext" if kind != FLOAT else "uitofp" if given.type in (BOOL, UINT) else "sitofp"
        return Value(kind, (self.make(f"{cast} {given.typed_parts[0]} to {kind.parts[0]}"),))

    def call(self, symbol: str, returns: Type, *arguments: Value) -> Value:
        operands = ", ".join(part for each in arguments for part in concrete(each).typed_parts)
        struct = struct_of(returns)
        whole = self.make(f'call {struct} @"{symbol}"({operands})')
        if len(returns.parts) == 1:
            return Value(returns, (whole,))
        return Value(
            returns, tuple(self.make(f"extractvalue {struct} {whole}, {n}") for n in range(len(returns.parts)))
        )

    def select(self, condition: Value, yes: Value, no: Value) -> Value:
        kind, test = common_type([yes, no]), concrete(condition).operand
        pairs = zip(self.widen(yes, kind).typed_parts, self.widen(no, kind).typed_parts, strict=True)
        return Value(kind, tuple(self.make(f"select i1 {test}, {first}, {second}") for first, second in pairs))

    def define(self, symbol: str, parameters: list[str], returned: Value, linkage: str, attributes: str) -> str:
        struct = struct_of(returned.type)
        whole = returned.operand if len(returned.parts) == 1 else "zeroinitializer"
        for number, part in enumerate(returned.typed_parts if len(returned.parts) > 1 else ()):
            whole = self.make(f"insertvalue {struct} {whole}, {part}, {number}")
        self._end(f"ret {struct} {whole}")
        self._lines["start"][:0] = self._slots
        body = "".join(f"{label}:\n  " + "\n  ".join(lines) + "\n" for label, lines in self._lines.items())
        return f'define {linkage} {struct} @"{symbol}"({", ".join(parameters)}) nounwind {attributes} {{\n{body}}}\n'
