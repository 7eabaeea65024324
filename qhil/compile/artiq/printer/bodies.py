"""Prints scheduled ops as the body of one kernel method.

A few calls are written out, each beside the step that it plays. Many become rows of a table that one short loop steps
through, as ARTIQ's compiler is slow with long methods and dies at some hundreds of calls.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq.dialect import Call, KernelOp, Variant
from qhil.compile.artiq.formulas import Tables, column, formula
from qhil.model import steps
from qhil.model.quantities.values import ZERO, Box, Value
from qhil.support.errors import Location

_ROW_STATEMENTS = 3
"""Besides finding its kind, a row takes the loop's test, reading the kind, and moving on."""


_CATCH_UP = f"base = start + {kernel.WAITED}"


class Statement(NamedTuple):
    text: str
    origin: Location | None = None


@dataclass(frozen=True)
class Body:
    """`entry_statements` come before the first op, and `op_statements` find each op."""

    statements: list[Statement]
    entry_statements: int
    op_statements: int


def indented(statements: Iterable[Statement]) -> list[Statement]:
    return [Statement(text and f"    {text}", origin) for text, origin in statements]


def plain(text: str) -> list[Statement]:
    return [Statement(line) for line in text.splitlines()]


def quoted(name: str) -> str:
    """Make a user's name fit for a comment, as one short line of ASCII, whatever it holds."""
    return ascii(name[:40])


def print_body(name: str, variants: Sequence[Variant], tables: Tables, most_written_out: int) -> Body:
    """Times count from the variable `start`."""
    tree = _tree(list(range(len(variants))), variants)
    every = _printed([op for variant in variants for op in variant.ops])
    kinds = dict.fromkeys([op.pattern or op for op in every])
    preambles = dict.fromkeys(op.preamble for op in kinds if isinstance(op, kernel.DeviceOp))
    resets = [Statement(text) for text in preambles if text]
    waits = any(map(kernel.waits, kinds))
    resets += [Statement(f"{kernel.WAITED} = int64(0)")] * waits
    if len(every) + len(variants) <= most_written_out:
        resets += [Statement("base = start")] * waits
        lines = _written_out(tree, variants, tables, "base" if waits else "start")
        return Body([*resets, *lines], len(resets) + _depth(tree), 0)
    body = _Rows(name, variants, tables).body(tree)
    return Body([*resets, *body.statements], len(resets) + body.entry_statements, body.op_statements)


def _call_of(op: KernelOp) -> Call:
    assert isinstance(op, kernel.CallOp)
    call = op.call()
    if isinstance(op, kernel.ReadOp) and op.guarded:
        return call._replace(lines=("if words[word + {0:32}] != MISSING:", *(f"    {line}" for line in call.lines)))
    return call


def _counter_of(op: kernel.UntilOp) -> str:
    """Name the variable that counts the turns that are over, which is also the index."""
    outer, depth = op.parent_op(), 0
    while outer is not None:
        outer, depth = outer.parent_op(), depth + isinstance(outer, kernel.UntilOp)
    return f"tries_{depth}" if op.axis is None else f"i{op.axis.data}"


def _clearing(op: kernel.UntilOp) -> list[Call]:
    lines = "for stale in range({0:32}, {1:32}):", "    words[word + stale] = MISSING"
    return [Call(lines, (Value(words.start), Value(words.stop)), is_timed=False) for words in op.stale_words]


def _printed(ops: Sequence[KernelOp]) -> list[KernelOp]:
    printed = []
    for op in ops:
        printed.append(op)
        if op.regions and not isinstance(op, kernel.BurstOp):
            printed += _printed([inner for region in op.regions for inner in kernel.ops_in(region)])
    return printed


class _Fork(NamedTuple):
    axis: int
    cut: int
    below: _Fork | int
    above: _Fork | int


def _tree(numbers: list[int], variants: Sequence[Variant]) -> _Fork | int:
    """Build the tests that find a point's variant. The boxes were all cut from one, so some cut always parts them."""
    if len(numbers) == 1:
        return numbers[0]
    cuts = []
    for axis in range(len(variants[0].box)):
        parts, reached = sorted((variants[n].box[axis].start, variants[n].box[axis].stop) for n in numbers), 0
        for below, (start, stop) in enumerate(parts):
            if below and reached <= start:
                cuts.append((abs(2 * below - len(parts)), axis, start))
            reached = max(reached, stop)
    _, axis, cut = min(cuts)
    sides = [[n for n in numbers if (variants[n].box[axis].start < cut) == is_below] for is_below in (True, False)]
    return _Fork(axis, cut, _tree(sides[0], variants), _tree(sides[1], variants))


def _depth(tree: _Fork | int) -> int:
    return 0 if isinstance(tree, int) else 1 + max(_depth(tree.below), _depth(tree.above))


def _written_out(tree: _Fork | int, variants: Sequence[Variant], tables: Tables, zero: str) -> list[Statement]:
    if isinstance(tree, int):
        return _Lines(variants[tree].box, tables, zero).block(variants[tree].ops, 0)
    below, above = (indented(_written_out(side, variants, tables, zero)) for side in (tree.below, tree.above))
    return [Statement(f"if i{tree.axis} < {tree.cut}:"), *below, Statement("else:"), *above]


class _Lines:
    def __init__(self, box: Box, tables: Tables, zero: str) -> None:
        """Outside any loop, times count from the variable `zero`."""
        self._zero = zero
        self._box = box
        self._tables = tables

    def block(self, ops: Sequence[KernelOp], depth: int) -> list[Statement]:
        statements: list[Statement] = []
        cursor = None
        for op in ops:
            if isinstance(op, kernel.IfOp):
                statements += self._if(op, depth)
            elif isinstance(op, kernel.LoopOp):
                statements += self._loop(op, depth)
            elif isinstance(op, kernel.UntilOp):
                statements += self._until(op)
            else:
                statements += self._call(op, depth, cursor)
                statements += [Statement(_CATCH_UP)] * isinstance(op, kernel.WaitOp)
            cursor = op.at.data if isinstance(op, kernel.EdgeOp) else None
        return statements or [Statement("pass")]

    def _call(self, op: KernelOp, depth: int, cursor: Value | None) -> list[Statement]:
        call, origin = _call_of(op), op.origin.data
        arguments = [formula(argument, self._box, self._tables) for argument in call.arguments]
        lines = [_tidy(line.format(*arguments)) for line in call.lines]
        if isinstance(op, kernel.DeviceOp):
            lines[0] += f"  # {quoted(op.label.data)}" + (f", line {origin.line}" if origin.line else "")
            if origin.contexts:  # A block's line may be in another file than the experiment.
                lines[0] += f" of {quoted(Path(origin.file).name)}"
        if call.is_timed and op.at.data != cursor:
            lines.insert(0, f"at_mu({self._time(op.at.data, depth)})")
        return [Statement(line, origin) for line in lines]

    def _time(self, time: Value, depth: int) -> str:
        return _tidy(f"{f'turn_{depth}_mu' if depth else self._zero} + {formula(time, self._box, self._tables)}")

    def _if(self, op: kernel.IfOp, depth: int) -> list[Statement]:
        then, otherwise = kernel.ops_in(op.then), kernel.ops_in(op.otherwise)
        statements = [Statement(f"if {self._condition(op.condition.data)}:", op.origin.data)]
        statements += indented(self.block(then, depth))
        return [*statements, Statement("else:"), *indented(self.block(otherwise, depth))] if otherwise else statements

    def _until(self, op: kernel.UntilOp) -> list[Statement]:
        counter, period, origin = _counter_of(op), formula(op.period.data, self._box, self._tables), op.origin.data
        clearing = [
            Statement(line.format(*(formula(end, self._box, self._tables) for end in call.arguments)))
            for call in _clearing(op)
            for line in call.lines
        ]
        ending = [
            f"{counter} += 1",
            f"if {counter} == {op.times.data} or ({self._condition(op.condition.data)}):",
            "    break",
            f"{kernel.WAITED} += {period:64}",
            _CATCH_UP,
        ]
        body = [*clearing, *self.block(kernel.ops_in(op.body), 0), *(Statement(line, origin) for line in ending)]
        result = [] if op.word is None else [Statement(_tidy(f"words[word + {op.word.data}] = {counter}"), origin)]
        return [Statement(f"{counter} = 0", origin), Statement("while True:", origin), *indented(body), *result]

    def _condition(self, condition: steps.Condition) -> str:
        match condition:
            case steps.AtLeast():
                threshold = formula(condition.threshold, self._box, self._tables)
                return _tidy(f"words[word + {condition.result}] >= {threshold}")
            case steps.Not(term=steps.AtLeast() as term):
                return self._condition(term).replace(" >= ", " < ")
            case steps.Not():
                return f"not ({self._condition(condition.term)})"
        joint = " and " if isinstance(condition, steps.AllOf) else " or "
        return joint.join(f"({self._condition(term)})" for term in condition.terms)

    def _loop(self, op: kernel.LoopOp, depth: int) -> list[Statement]:
        times, period = (formula(each.data, self._box, self._tables) for each in (op.times, op.period))
        turn, origin = f"turn_{depth + 1}", op.origin.data
        counter = turn if op.axis is None else f"i{op.axis.data}"
        body = [*self.block(kernel.ops_in(op.body), depth + 1), Statement(f"{turn}_mu += {period:64}", origin)]
        opening = [f"{turn}_mu = {self._time(op.base.data, depth)}", f"for {counter} in range({times:32}):"]
        return [*(Statement(line, origin) for line in opening), *indented(body)]


def _tidy(line: str) -> str:
    for ending in (")", "]", ","):
        line = line.replace(f" + 0{ending}", ending)
    return line.removesuffix(" + 0").replace("+ -", "- ")


@dataclass(eq=False, slots=True)
class _Entry:
    """This is what a row holds besides its time. The rows of one pattern share it."""

    kind: int
    arguments: list[Value]
    box: Box
    is_timed: bool


class _Rows:
    """Each row is a kind of call, its time and its arguments. A jump names the row before the one to go on with."""

    def __init__(self, name: str, variants: Sequence[Variant], tables: Tables) -> None:
        self._name = name
        self._tables = tables
        self._kinds: dict[tuple[str, ...], int] = {}
        self._rows: list[_Entry] = []
        self._times: list[Value] = []
        self._firsts: list[int] = []
        self._loops = 0
        self._counters: dict[str, None] = {}
        for self._box, ops in variants:
            self._patterns: dict[KernelOp, _Entry] = {}
            self._firsts.append(len(self._rows))
            self._block(ops, 0)
            self._add(Call(("break",)))

    def body(self, tree: _Fork | int) -> Body:
        name, rows, tables = self._name, self._rows, self._tables
        places = {entry: place for place, entry in enumerate(dict.fromkeys(rows))}
        picks, boxes = list(map(places.__getitem__, rows)), [entry.box for entry in places]
        arguments = [
            column(f"{name}_argument{n}", [[*each.arguments[n:], ZERO][0] for each in places], boxes, tables, picks)
            for n in range(max(len(entry.arguments) for entry in places))
        ]
        cases = [[Statement(_tidy(line.format(*arguments))) for line in lines] for lines in self._kinds]
        step = [
            f"kind = {tables.add(f'{name}_kind', [row.kind for row in rows])}[row]",
            _tidy(f"at_mu(base + {column(f'{name}_time', self._times, [row.box for row in rows], tables)})"),
        ]
        loops = [f"{state}_{depth} = int64(0)" for depth in range(self._loops) for state in ("turns", "outer")]
        loops += [f"{counter} = int32(0)" for counter in self._counters]
        opening = [*self._first_row(tree), "base = start", *loops, "while True:"]
        loop = [*map(Statement, step), *_dispatch(cases, 0), Statement("row += 1")]
        op_statements = _ROW_STATEMENTS + (len(cases) - 1).bit_length()
        entry_statements = len(opening) + 2 * _depth(tree) + op_statements + 2
        return Body([*map(Statement, opening), *indented(loop)], entry_statements, op_statements)

    def _first_row(self, tree: _Fork | int) -> list[str]:
        if isinstance(tree, int):
            return ["row = 0"]
        forks: list[_Fork] = [tree]
        sides: list[int] = []
        for fork in forks:  # The list grows as the loop goes.
            for side in (fork.below, fork.above):
                sides.append(~self._firsts[side] if isinstance(side, int) else len(forks))
                forks += [] if isinstance(side, int) else [side]
        axes = self._tables.add(f"{self._name}_fork_axis", [fork.axis for fork in forks])
        cuts = self._tables.add(f"{self._name}_fork_cut", [fork.cut for fork in forks])
        following = self._tables.add(f"{self._name}_fork_side", sides)
        return [
            f"point = [{', '.join(f'i{axis}' for axis in range(len(self._box)))}]",
            "fork = 0",
            "while fork >= 0:  # until it is the complement of the first row for this point",
            f"    fork = {following}[2 * fork + (0 if point[{axes}[fork]] < {cuts}[fork] else 1)]",
            "row = ~fork",
        ]

    def _add(self, call: Call, time: Value = ZERO) -> _Entry:
        kind = self._kinds.setdefault(call.lines, len(self._kinds))
        self._rows.append(_Entry(kind, list(call.arguments), self._box, call.is_timed))
        self._times.append(time if call.is_timed else ZERO)
        return self._rows[-1]

    def _land(self, jumps: Iterable[_Entry]) -> None:
        """Make these jumps go on after the latest row."""
        for jump in jumps:
            jump.arguments[0] = Value(len(self._rows) - 1)

    def _block(self, ops: Sequence[KernelOp], depth: int) -> None:
        for op in ops:
            if op.pattern and (entry := self._patterns.get(op.pattern)):
                self._rows.append(entry)
                self._times.append(op.at.data if entry.is_timed else ZERO)
            elif op.pattern:
                self._patterns[op.pattern] = self._add(_call_of(op), op.at.data)
            elif isinstance(op, kernel.IfOp):
                skips = self._jumps(op.condition.data, when=False)
                self._block(kernel.ops_in(op.then), depth)
                if otherwise := kernel.ops_in(op.otherwise):
                    past = self._add(Call(("row = {0:32}",), (ZERO,)))
                    self._land(skips)
                    self._block(otherwise, depth)
                    skips = [past]
                self._land(skips)
            elif isinstance(op, kernel.LoopOp):
                self._loop(op, depth)
            elif isinstance(op, kernel.UntilOp):
                self._until(op)
            elif isinstance(op, kernel.WaitOp):
                self._add(op.call()._replace(lines=(*op.call().lines, _CATCH_UP)), op.at.data)
            else:
                self._add(_call_of(op), op.at.data)

    def _until(self, op: kernel.UntilOp) -> None:
        counter = _counter_of(op)
        self._counters[counter] = None
        self._add(Call((f"{counter} = 0",)))
        top = Value(len(self._rows) - 1)
        for call in _clearing(op):
            self._add(call)
        self._block(kernel.ops_in(op.body), 0)
        counting = f"{counter} += 1", f"if {counter} == {{1:32}}:", "    row = {0:32}"
        exits = [self._add(Call(counting, (ZERO, Value(op.times.data)))), *self._jumps(op.condition.data, when=True)]
        self._add(Call((kernel.WAITED + " += {1:64}", _CATCH_UP, "row = {0:32}"), (top, op.period.data)))
        self._land(exits)
        if op.word is not None:
            self._add(Call(("words[word + {0:32}] = " + counter,), (Value(op.word.data),)))

    def _jumps(self, condition: steps.Condition, when: bool) -> list[_Entry]:
        """Add rows that jump if the condition is `when`. They have yet to be landed."""
        match condition:
            case steps.AtLeast():
                lines = f"if words[word + {{1:32}}] {'>=' if when else '<'} {{2}}:", "    row = {0:32}"
                return [self._add(Call(lines, (ZERO, Value(int(condition.result)), condition.threshold)))]
            case steps.Not():
                return self._jumps(condition.term, not when)
        if isinstance(condition, steps.AnyOf) == when:
            return [jump for term in condition.terms for jump in self._jumps(term, when)]
        decided = [jump for term in condition.terms[:-1] for jump in self._jumps(term, not when)]
        jumps = self._jumps(condition.terms[-1], when)
        self._land(decided)
        return jumps

    def _loop(self, op: kernel.LoopOp, depth: int) -> None:
        self._loops = max(self._loops, depth + 1)
        turns, outer = f"turns_{depth}", f"outer_{depth}"
        counters = [] if op.axis is None else [f"i{op.axis.data}"]
        self._counters |= dict.fromkeys(counters)
        entering = f"{outer} = base", "base = now_mu()", turns + " = {0:64}", *(f"{each} = 0" for each in counters)
        self._add(Call(entering, (op.times.data,)), op.base.data)
        top = Value(len(self._rows) - 1)
        self._block(kernel.ops_in(op.body), depth + 1)
        again: tuple[str, ...] = f"{turns} -= 1", f"if {turns} > 0:", "    base = now_mu()", "    row = {0:32}"
        again += tuple(f"    {each} += 1" for each in counters)
        self._add(Call((*again, "else:", f"    base = {outer}"), (top,)), op.period.data)


def _dispatch(cases: Sequence[list[Statement]], first: int) -> list[Statement]:
    if len(cases) == 1:
        return cases[0]
    half = len(cases) // 2
    below, above = _dispatch(cases[:half], first), _dispatch(cases[half:], first + half)
    chained = len(cases) - half > 1
    otherwise = [Statement(f"el{above[0].text}"), *above[1:]] if chained else [Statement("else:"), *indented(above)]
    return [Statement(f"if kind < {first + half}:"), *indented(below), *otherwise]
