"""Builds a `while` that measurements decide as a loop for the instrument, whose turns are all the same steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from qhil.compile.circuits.function_builder import Truth
from qhil.compile.circuits.ir import NoLoopError
from qhil.compile.circuits.qasm import tree
from qhil.compile.circuits.qasm.operations import Operations
from qhil.compile.circuits.qasm.symbols import Operand, Variable
from qhil.compile.circuits.qasm.variables import Variables
from qhil.model import circuit_source as source
from qhil.support.errors import InputError


def _nodes(node: Any) -> Iterator[Any]:
    """Every part of the tree is a tuple."""
    if isinstance(node, tuple):
        yield node
        for part in node:
            yield from _nodes(part)


def measures(loop: tree.While, subroutines: Mapping[str, tree.Subroutine]) -> bool:
    """Say whether the loop, or a subroutine that it calls, holds a measurement."""
    waiting: list[Any] = [loop]
    uncalled = dict(subroutines)
    while waiting:
        for node in _nodes(waiting.pop()):
            if isinstance(node, tree.Measure):
                return True
            called = node.name if isinstance(node, tree.Call) else node[0] if isinstance(node, tree.Apply) else None
            waiting += [uncalled.pop(called)] if called in uncalled else []
    return False


def _assigned(loop: tree.While) -> Sequence[str]:
    names = [node.target.name for node in _nodes(loop) if isinstance(node, tree.Assign)]
    return list(dict.fromkeys([*names, *(f"${kind}" for kind in tree.jumps_out(loop))]))


def keep_as_loop(
    loop: tree.While,
    again: Operand,
    max_turns: int,
    play_turn: Callable[[], None],
    operations: Operations,
    variables: Variables,
) -> None:
    """`play_turn` plays one turn, and sets the bit `again` if the loop goes on after it."""
    builder, record, (place,) = operations.builder, operations.record, again.places
    found = {name: operations.symbols.find(name) for name in _assigned(loop)}
    changing = {name: symbol for name, symbol in found.items() if isinstance(symbol, Variable)}
    first_local = operations.registers.spare_places(0).start

    def build_turn() -> Truth:
        if not variables.play_any_turn(list(changing.values()), first_local, play_turn):
            raise NoLoopError("a turn changes a variable that outlasts it", loop.location)
        return builder.bit(place)

    with record.block() as body:
        try:
            builder.tries(max_turns, first_local, build_turn, loop.location)
        except NoLoopError:
            raise
        except InputError as error:
            names = " or ".join(f"'{name}'" for name in changing if name.isidentifier())
            raise NoLoopError(f"its turns change {names}" if names else error.cause, loop.location) from None
    local = range(first_local, operations.registers.spare_places(0).start)
    record.statements.append(source.DoWhile(loop.location, tuple(body), source.Variable(place), max_turns, local))
