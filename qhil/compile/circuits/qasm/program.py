"""From an OpenQASM program to a function of `quantum` gates.

Gate definitions, subroutines and broadcasts are written out. A `for` stays a loop when all its turns are the same. A
`while` that measures is a loop inside an `if` on its condition, or else has an `if` for each turn. What follows a
`break` lies inside an `if` on its not having been reached.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial, reduce
from itertools import chain, count
from typing import NamedTuple, assert_never

from qhil.compile.circuits.classical import Number, calculate
from qhil.compile.circuits.function_builder import Circuit, DeclaredRegister
from qhil.compile.circuits.gates import Platform
from qhil.compile.circuits.qasm import pragmas, tree
from qhil.compile.circuits.qasm.expressions import CONSTANTS, Amount, Array
from qhil.compile.circuits.qasm.operations import CountedOperations, Operations
from qhil.compile.circuits.qasm.parser import parse_qasm
from qhil.compile.circuits.qasm.registers import indices_of
from qhil.compile.circuits.qasm.symbols import Input, Operand, Scope, Symbol
from qhil.compile.circuits.qasm.variables import Variables
from qhil.compile.circuits.qasm.whiles import keep_as_loop, measures
from qhil.model import circuit_source as source
from qhil.model.limits import MAX_CIRCUIT_STATEMENTS, MAX_NESTING, MAX_QUBITS
from qhil.model.quantities.values import Value
from qhil.support.errors import InputError, Location, located

ReadInput = Callable[[str, str], Number]
"""This takes an input's name and type, and gives its value in radians or seconds."""

_UNFINISHED, _AGAIN = "$unfinished", "$again"


class _Guard(NamedTuple):
    """The rest of a sequence is played only where this holds."""

    location: Location
    condition: tree.Expression


_Sequence = Iterator[tuple[Scope, tree.Statement | _Guard]]


def build_qasm(
    text: str,
    locate: Callable[[int], Location],
    read_input: ReadInput,
    bench_qubits: int = MAX_QUBITS,
    platform: Platform = "transmons",
    max_turns: int | None = None,
    shortens: bool = True,
    may_loop: Callable[[Location], bool] = lambda location: True,
    may_tabulate: bool = False,
) -> Circuit:
    """`locate` gives the place of each line. `read_input` is called only for the inputs that are used.

    With `shortens`, a gate that the program defines may be played as the library's gate of the same name.
    `may_loop` is asked about each `while` that measures. One that then cannot stay a loop raises `NoLoopError`.
    With `may_tabulate`, a long program has its gates in tables.
    """
    statements, version = parse_qasm(text, locate)

    def outermost() -> Scope:
        return Scope(None, {"pi": CONSTANTS["pi"]} if version == 2 else dict(CONSTANTS))

    counted = CountedOperations(locate(0), outermost(), version, bench_qubits, shortens, platform)
    _Program(counted, read_input, max_turns, may_loop).read(statements)
    operations = Operations(locate(0), outermost(), version, bench_qubits, shortens, counted.spent * may_tabulate)
    program = _Program(operations, read_input, max_turns, may_loop)
    program.read(statements)
    return program.finish(locate(0))


class _Program:
    def __init__(
        self, operations: Operations, read_input: ReadInput, max_turns: int | None, may_loop: Callable[[Location], bool]
    ) -> None:
        self._operations = operations
        self._symbols, self._scope = operations.symbols, operations.scope
        self._registers, self._record = operations.registers, operations.record
        self._variables = Variables(self._symbols, self._scope, self._registers, operations.builder, self._record)
        self._outermost = self._symbols.scope
        self._read_input = read_input
        self._max_turns = max_turns
        self._may_loop = may_loop
        self._subroutines: dict[str, tree.Subroutine] = {}
        self._calls = 0
        """The statement in hand lies inside this many calls of subroutines."""
        self._numbers = count()
        self._unfinished: dict[int, tuple[Location, Operand]] = {}
        """Each `while` has a bit, which is set in the shots that need more turns than it may take."""
        self._results: list[pragmas.Result] = []
        self._verbatim: Location | None = None

    def read(self, statements: Sequence[tree.Statement]) -> None:
        if not any(isinstance(statement, tree.Include) for statement in statements):
            self._operations.include(None)
        self._play((self._outermost, statement) for statement in statements)

    def finish(self, location: Location) -> Circuit:
        formulas = self._operations.measure_results(self._results)
        registers = self._registers.classical()
        unfinished = [DeclaredRegister("", bit.places, where) for where, bit in self._unfinished.values()]
        record = source.SourceCircuit(
            location,
            tuple(self._record.statements),
            tuple((name, tuple(map(source.Variable, places))) for name, places, _ in registers),
            tuple(source.Variable(each.places[0]) for each in unfinished),
        )
        return replace(
            self._operations.builder.finish([*registers, *unfinished], record),
            registers=registers,
            formulas=formulas,
            bounded_loops=tuple(each.location for each in unfinished),
            is_placed=self._registers.are_physical,
            verbatim=self._verbatim,
        )

    def _block(self, statements: Sequence[tree.Statement], outer: Scope, **symbols: Symbol) -> None:
        scope = Scope(outer, symbols)
        self._play((scope, statement) for statement in statements)

    def _play(self, sequence: _Sequence) -> None:
        before = self._symbols.scope
        for self._symbols.scope, item in sequence:
            try:
                self._operations.spend(1)
                guard = item.condition if isinstance(item, _Guard) else self._statement(item)
                if guard is not None and not self._guard(guard, sequence, item.location):
                    break
            except InputError as error:
                error.location = error.location or item.location
                raise
        self._symbols.scope = before

    def _guard(self, condition: tree.Expression, rest: _Sequence, location: Location) -> bool:
        """Return whether the condition always holds. Otherwise the rest is dealt with here."""
        condition = self._called(condition, location)
        if not self._registers.read_by(condition) and not isinstance(number := self._scope.number(condition), Value):
            return number != 0
        self._branch(condition, lambda taken: self._play(rest) if taken else None, location)
        return False

    def _statement(self, statement: tree.Statement) -> tree.Expression | None:
        """Return the condition that the statement has not jumped out of its block, if it may."""
        if isinstance(statement, tree.Call):
            self._call(statement)
            return None
        location = statement.location
        match statement:
            case tree.Measure():
                self._operations.measure(statement)
            case tree.Assign():
                self._variables.assign(statement.target, self._called(statement.value, location), location)
            case tree.If():
                arms, scope = (statement.otherwise, statement.then), self._symbols.scope
                condition = self._called(statement.condition, location)
                self._branch(condition, lambda taken: self._block(arms[taken], scope), location)
            case tree.For():
                self._for(statement)
            case tree.While():
                if self._max_turns and measures(statement, self._subroutines) and self._may_loop(location):
                    self._play(self._tries(statement, self._max_turns))
                else:
                    self._play(self._while(statement, self._with_flags(["break"], location)))
            case tree.Jump():
                self._variables.assign(tree.Reference(f"${statement.kind}"), 1, location)
            case tree.Block() if statement.kind == "box":
                self._operations.box(partial(self._block, statement.body, self._symbols.scope), location)
            case tree.Block():
                flags = ["continue"] if statement.kind == "turn" else []
                self._block(statement.body, self._with_flags(flags, location))
            case tree.Declare():
                self._declare(statement)
            case tree.Alias():
                self._symbols.add(statement.name, self._registers.joined(statement.parts))
            case tree.Pragma():
                self._pragma(statement)
            case tree.Include():
                self._only_outermost("an `include`")
                self._operations.include(statement.file)
            case tree.Define():
                self._only_outermost(f"declaring '{statement.name}'")
                self._operations.define(statement)
            case tree.Subroutine():
                self._only_outermost(f"declaring '{statement.name}'")
                if self._subroutines.setdefault(statement.name, statement) is not statement:
                    raise InputError(f"the subroutine '{statement.name}' is defined already", "Rename one of them.")
            case _:
                assert_never(statement)
        flags_set: list[tree.Expression] = [tree.Reference(f"${kind}") for kind in sorted(tree.jumps_out(statement))]
        return tree.Apply("!", (reduce(lambda *two: tree.Apply("||", two), flags_set),)) if flags_set else None

    def _with_flags(self, jumps: Iterable[str], location: Location, outer: Scope | None = None) -> Scope:
        """Return a new scope, with a variable for each kind of jump that says whether it has been made."""
        flags = {f"${kind}": self._variables.new(tree.Declare(location, "bool", kind, None)) for kind in jumps}
        return Scope(outer or self._symbols.scope, {**flags})

    def _only_outermost(self, what: str) -> None:
        if self._symbols.scope is not self._outermost:
            cause = f"{what} inside a `for` or an `if` is not supported, nor in any other block"
            raise InputError(cause, "Move it to the top of the file.")

    def _declare(self, declared: tree.Declare) -> None:
        location, kind, name = declared[:3]
        if declared.is_input or kind == "qubit":
            self._only_outermost(f"declaring '{name}'")
        if isinstance(declared.value, tree.Listed):
            items = tuple(self._scope.typed(kind, declared.size, item) for item in declared.value.items)
            self._symbols.add(name, Array(items))
            return
        value = None if declared.value is None else self._called(declared.value, location)
        if declared.is_input:
            if kind in ("qubit", "bit"):
                raise InputError(f"an `input {kind}` is not supported", "Use `input bool` or `input int`.")
            self._symbols.add(name, Input(cache(partial(self._input, declared))))
        elif kind == "qubit" or (kind == "bit" and self._symbols.scope is self._outermost):
            if kind == "qubit" and value is not None:
                raise InputError(f"a starting value for '{name}' is not supported", "Qubits start at 0.")
            self._registers.declare(declared)
            if value is not None and (self._registers.read_by(value) or self._scope.whole(value) != 0):
                self._variables.assign(tree.Reference(name), value, location)
        elif declared.is_constant and value is not None and kind != "bit":
            self._symbols.add(name, self._scope.typed(kind, declared.size, value))
        else:
            self._symbols.add(name, self._variables.new(declared._replace(value=value)))

    def _input(self, declared: tree.Declare) -> Amount:
        try:
            number = self._read_input(declared.name.removeprefix("$"), declared.kind)
        except InputError as error:
            if declared.name != tree.DELAY_UNIT:
                raise
            remedy = "Give the experiment `params: {delay_unit: 1 ns}`, or another unit, or export OpenQASM 3."
            raise InputError(f"OpenQASM 2 leaves out the unit of this delay, and {error.cause}", remedy) from None
        if declared.kind in ("duration", "float", "angle"):
            return Amount(number, int(declared.kind == "duration"))
        with located(declared.location):
            return self._scope.fitted(declared.kind, declared.size, number)

    def _pragma(self, pragma: tree.Pragma) -> None:
        meaning = pragmas.read_pragma(pragma)
        if isinstance(meaning, pragmas.Unitary):
            self._operations.unitary(meaning, pragma.location)
        elif isinstance(meaning, pragmas.Result):
            self._only_outermost("a result")
            self._results.append(meaning)
        elif isinstance(meaning, pragmas.Verbatim):
            self._verbatim = pragma.location

    def _call(self, call: tree.Call) -> None:
        if not self._subroutines:
            self._operations.call(call)
        elif call.name not in self._subroutines:
            parameters = tuple(self._called(each, call.location) for each in call.parameters)
            self._operations.call(call._replace(parameters=parameters))
        elif call.modifiers:
            raise InputError(f"'{call.name}' is a subroutine, and takes no modifier", "Define it with `gate`.")
        else:
            self._run(self._subroutines[call.name], (*call.parameters, *call.qubits), call.location)

    def _called(self, expression: tree.Expression, location: Location) -> tree.Expression:
        """Play the subroutines that an expression calls, and return it with their values in their places."""
        if not self._subroutines or not isinstance(expression, tree.Apply):
            return expression
        name, operands = expression
        if name in self._subroutines:
            if (result := self._run(self._subroutines[name], operands, location)) is None:
                raise InputError(f"the subroutine '{name}' gives no value", "Declare one, as in `-> bit`.")
            self._symbols.add(held := f"$value{next(self._numbers)}", result)
            return tree.Reference(held)
        called = tuple(self._called(operand, location) for operand in operands)
        if name in ("&&", "||") and called[1] != operands[1]:
            raise InputError(f"a call after '{name}' is not supported", "Put it in an `if` of its own.")
        return tree.Apply(name, called)

    def _run(self, subroutine: tree.Subroutine, arguments: Sequence[tree.Expression], at: Location) -> Symbol | None:
        name, parameters = subroutine.name, subroutine.parameters
        if len(arguments) != len(parameters):
            cause = f"'{name}' takes {len(parameters)} arguments, not {len(arguments)}"
            raise InputError(cause, "Mend the statement.")
        if self._calls == MAX_NESTING:
            raise InputError(f"subroutines call one another more than {MAX_NESTING} deep", "Use a loop.")
        scope = self._with_flags(["return"], at, self._outermost)
        qubits: list[int] = []
        for parameter, argument in zip(parameters, [self._called(each, at) for each in arguments], strict=True):
            size = self._size_in(scope, parameter)
            if parameter.kind != "qubit":
                scope.symbols[parameter.name] = self._variables.new(parameter._replace(size=size, value=argument))
                continue
            places = self._registers.qubits(argument).places if isinstance(argument, tree.Reference) else ()
            qubits += places
            if len(places) != (1 if size is None else size) or len(set(qubits)) < len(qubits):
                cause = f"'{parameter.name}' of '{name}' takes {size or 1} qubits, which no other argument has"
                raise InputError(cause, "Mend the statement.")
            scope.symbols[parameter.name] = Operand("qubit", places, size is not None)
        if (result := subroutine.result) is not None:
            scope.symbols[tree.RESULT] = self._variables.new(result._replace(size=self._size_in(scope, result)))
        self._calls += 1
        self._block(subroutine.body, scope)
        self._calls -= 1
        return scope.symbols.get(tree.RESULT)

    def _size_in(self, scope: Scope, declared: tree.Declare) -> int | None:
        before, self._symbols.scope = self._symbols.scope, scope
        size = None if declared.size is None else self._scope.fixed(declared.size)
        self._symbols.scope = before
        return size

    def _branch(self, condition: tree.Expression, play: Callable[[bool], None], location: Location) -> None:
        truth, recorded = self._variables.conditions.truth(condition, location), self._record.truth(condition)
        arms: dict[bool, source.Statements] = {}

        def play_arm(taken: bool) -> None:
            with self._record.block() as statements:
                play(taken)
            arms[taken] = tuple(statements)

        self._variables.branch(truth, play_arm, location)
        self._record.statements.append(source.If(location, recorded, arms.get(True), arms.get(False)))

    def _turn(self, loop: tree.For | tree.While, scope: Scope) -> _Sequence:
        """What follows a `continue` is guarded only to the end of its turn, so such a turn is a block of its own."""
        if any("continue" in tree.jumps_out(statement) for statement in loop.body):
            return iter([(scope, tree.Block(loop.location, "turn", loop.body))])
        return ((scope, statement) for statement in loop.body)

    def _left_unfinished(self, loop: tree.While, scope: Scope) -> tuple[Scope, tree.Statement]:
        """The bit has a place below all others, as it outlasts the turns of any loop around this one."""
        bit = Operand("bit", (-1 - len(self._unfinished),), False)
        scope.symbols[_UNFINISHED] = self._unfinished.setdefault(id(loop), (loop.location, bit))[1]
        return scope, tree.Assign(loop.location, tree.Reference(_UNFINISHED), 1)

    def _tries(self, loop: tree.While, max_turns: int) -> _Sequence:
        at, again, flag = loop.location, self._registers.spare_bits(None), tree.Reference(_AGAIN)
        scope = Scope(self._symbols.scope, {_AGAIN: again})

        def play_turn() -> None:
            own = self._with_flags(["break"], at, scope)
            testing: list[tree.Statement | _Guard] = [_Guard(at, loop.condition), tree.Assign(at, flag, 1)]
            turn = self._turn(loop, Scope(own))
            self._play(chain([(own, tree.Assign(at, flag, 0))], turn, ((own, each) for each in testing)))

        yield scope, _Guard(at, loop.condition)
        keep_as_loop(loop, again, max_turns, play_turn, self._operations, self._variables)
        yield scope, _Guard(at, flag)
        yield self._left_unfinished(loop, scope)

    def _while(self, loop: tree.While, scope: Scope) -> _Sequence:
        branches = self._variables.branches
        for turn in count():
            yield scope, _Guard(loop.location, loop.condition)
            if turn == self._max_turns:
                yield self._left_unfinished(loop, scope)
                return
            if self._max_turns is None and self._variables.branches > branches:
                cause = "constants do not decide when this `while` ends, so it needs a bound"
                remedy = "Give the experiment `max_turns`, the most turns that it may take."
                raise InputError(cause, remedy, loop.location)
            yield from self._turn(loop, Scope(scope))

    def _for(self, loop: tree.For) -> None:
        values: Iterable[Amount]
        if isinstance(loop.over, tree.Listed):
            values = [self._scope.amount(item, False) for item in loop.over.items]
        elif isinstance(loop.over, tree.Reference):
            if not isinstance(array := self._symbols.find(loop.over.name), Array):
                raise InputError("this kind of 'for' is not supported", "Loop over `[first:last]` or `{a, b}`.")
            values = array.items
        elif loop.over.first is None or loop.over.last is None:
            raise InputError("the range of a `for` needs both its ends", "Write it as `[first:last]`.")
        elif loop.uniform:
            self._repeat(loop, self._scope.whole(loop.over.first), self._scope.whole(loop.over.last), loop.over)
            return
        elif any(isinstance(self._scope.whole(end), Value) for end in (loop.over.first, loop.over.last)):
            cause = f"this loop measures or uses '{loop.variable}', so its length cannot follow the sweep"
            raise InputError(cause, "Give it fixed ends, or make its turns all alike, with no assignment or jump.")
        else:
            numbers = indices_of(loop.over, self._scope)
            self._operations.spend(len(numbers[: MAX_CIRCUIT_STATEMENTS + 1]))
            values = map(Amount, numbers)
        scope = self._with_flags(["break"], loop.location)
        self._play(item for value in values for item in self._turn(loop, Scope(scope, {loop.variable: value})))

    def _repeat(self, loop: tree.For, first: int | Value, last: int | Value, span: tree.Span) -> None:
        step, distance = self._scope.step(span), calculate(operator.sub, last, first)
        turns = calculate(lambda length: max(0, math.floor(length // step) + 1), distance)
        with self._record.block() as body:
            self._operations.loop(turns, partial(self._block, loop.body, self._symbols.scope), loop.location)
        bounds = first, last + (1 if step > 0 else -1), step
        self._record.statements.append(source.For(loop.location, None, bounds, tuple(body)))
