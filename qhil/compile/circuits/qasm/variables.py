"""Assignments to OpenQASM's bits and variables.

A variable's value is followed as the program is read. An integer is also kept in bits, which outlast an `if` whose
arms leave it with different values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from qhil.compile.circuits.function_builder import FunctionBuilder, Truth
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.conditions import Conditions
from qhil.compile.circuits.qasm.expressions import Amount, QasmNames
from qhil.compile.circuits.qasm.record import Recorder
from qhil.compile.circuits.qasm.registers import Registers
from qhil.compile.circuits.qasm.symbols import Contents, Operand, Symbols, Variable
from qhil.model import circuit_source as source
from qhil.support.errors import InputError, Location, suggest

_INTEGERS = ("int", "uint", "bool")
_WIDEST = 64


class Variables:
    def __init__(
        self, symbols: Symbols, scope: QasmNames, registers: Registers, builder: FunctionBuilder, record: Recorder
    ) -> None:
        self.conditions = Conditions(scope, registers, builder)
        self.branches = 0
        """The statement in hand lies inside this many `if`s that constants do not decide."""
        self._symbols = symbols
        self._scope = scope
        self._registers = registers
        self._builder = builder
        self._record = record
        self._before: dict[Variable, Contents] = {}
        """The arm in hand has changed these variables from these contents."""

    def new(self, declared: tree.Declare) -> Operand | Variable:
        """Return bits that give no result, or a variable. Either starts at its value, or else at 0."""
        kind = declared.kind
        if kind == "bit":
            made: Operand | Variable = self._registers.spare_bits(declared.size)
        else:
            is_sized = declared.size is not None and kind in _INTEGERS
            width = min(max(self._scope.fixed(declared.size or 0), 1), _WIDEST) if is_sized else None
            zero = Amount(0, typed_whole=True) if kind in _INTEGERS else Amount(0.0, int(kind == "duration"))
            made = Variable(kind, width, self._registers.spare_places(_WIDEST), Contents(zero, kind in _INTEGERS))
        if declared.value is not None:
            assert not isinstance(declared.value, tree.Listed)
            self.store(made, declared.value, declared.location)
        return made

    def assign(self, target: tree.Reference, value: tree.Expression, location: Location) -> None:
        symbol = self._symbols.find(target.name)
        if symbol is None:
            raise InputError(f"'{target.name}' is not declared", suggest(target.name, self._symbols.visible()))
        if isinstance(symbol, Variable) and target.subscript is None:
            self.store(symbol, value, location)
        elif isinstance(symbol, Operand | Variable):
            self.store(self._registers.bits(target), value, location)
            if isinstance(symbol, Variable):
                self._read_back(symbol)
        else:
            cause = f"'{target.name}' is a constant, an input or a loop's variable, and cannot be assigned to"
            raise InputError(cause, "Declare a variable for it.")

    def store(self, target: Operand | Variable, value: tree.Expression, location: Location) -> None:
        if isinstance(target, Variable) and not self._registers.read_by(value):
            self._store_number(target, self._scope.typed(target.kind, target.width, value), location)
            return
        if isinstance(target, Operand):
            self._store_bits(target.places, len(target.places), value, location)
            return
        if target.kind not in _INTEGERS or (isinstance(value, tree.Apply) and value[0] == "int" and value[1][1:]):
            cause = f"bits cannot be read as this `{target.kind}`"
            raise InputError(cause, "Assign them to a `bit`, a `bool` or a `uint`, and test that.")
        if target.kind == "bool":
            value = tree.Apply("bool", (value,))
        room = (target.width or _WIDEST) - (target.kind == "int")
        target.used = max(target.used, self._store_bits(target.places[:room], target.used, value, location))
        self._read_back(target)

    def _store_number(self, variable: Variable, amount: Amount, location: Location) -> None:
        number = amount.number
        in_bits = variable.kind in _INTEGERS and isinstance(number, int) and number >= 0
        if in_bits:
            variable.used = max(variable.used, self._store_bits(variable.places, variable.used, int(number), location))  # type: ignore[arg-type]
        self._change(variable, Contents(amount, in_bits))

    def _store_bits(self, places: Sequence[int], least: int, value: tree.Expression, location: Location) -> int:
        """Set at least so many of the places, and return how many the value took."""
        truths: list[Truth] = self.conditions.bits(value, location)
        if any(truth is not False for truth in truths[len(places) :]):
            raise InputError(f"this value does not fit in {len(places)} bits", "Assign it to something wider.")
        places = places[: max(least, len(truths))]
        number = self._record.unsigned(value)[0]
        digits = [source.Operation("and_", (source.Operation("rshift", (number, n)), 1)) for n in range(len(places))]
        self._record.statements.append(source.Store(tuple(map(source.Variable, places)), tuple(digits)))
        for place, truth in zip(places, [*truths, *[False] * least], strict=False):
            self._builder.set_bit(place, truth)
        return len(places)

    def _read_back(self, variable: Variable) -> None:
        truths = list(map(self._builder.bit, variable.bits))
        number = sum((truth is True) << power for power, truth in enumerate(truths))
        is_known = all(isinstance(truth, bool) for truth in truths)
        variable.used = max(variable.used, len(truths))
        self._change(variable, Contents(Amount(number, typed_whole=True) if is_known else None, True))

    def _change(self, variable: Variable, contents: Contents) -> None:
        self._before.setdefault(variable, variable.contents)
        variable.contents = contents

    def play_any_turn(self, changing: Sequence[Variable], first_local: int, play: Callable[[], None]) -> bool:
        """Play a turn that knows no value of the variables that turns change. Return whether it stands for all turns.

        The turn's own variables have their places from `first_local` on.
        """
        for variable in changing:
            self._change(variable, Contents(None, variable.contents.in_bits))
        used = [variable.used for variable in changing]
        outer, self._before = self._before, {}
        play()
        changed, self._before = self._before, self._before | outer
        return used == [variable.used for variable in changing] and all(
            variable.contents.in_bits >= before.in_bits if variable in changing else variable.contents == before
            for variable, before in changed.items()
            if variable.places.start < first_local
        )

    def branch(self, truth: Truth, play: Callable[[bool], None], location: Location) -> None:
        """Build the arms that can be taken. Afterwards a variable has a value only if they agree on it."""
        if isinstance(truth, bool):
            play(truth)
            return
        outer = self._before
        ends: list[dict[Variable, Contents]] = []

        def build_arm(taken: bool) -> None:
            self._before = {}
            play(taken)
            ends.append({variable: variable.contents for variable in self._before})
            for variable, contents in self._before.items():
                variable.contents = contents

        self.branches += 1
        self._builder.branch(truth, build_arm, location)
        self.branches -= 1
        self._before = outer
        for variable in ends[0] | ends[1]:
            first, second = (end.get(variable, variable.contents) for end in ends)
            agreed = first.value if first.value == second.value else None
            self._change(variable, Contents(agreed, first.in_bits and second.in_bits))
