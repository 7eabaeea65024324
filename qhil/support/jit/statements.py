"""Translates the statements of one function."""

import ast
from collections.abc import Callable

from qhil.support.jit import memory
from qhil.support.jit.blocks import Ending
from qhil.support.jit.expressions import Expressions
from qhil.support.jit.operators import binary
from qhil.support.jit.values import INT, Known, Tuple, UnsupportedError, Value, items_of, known


class Statements:
    def __init__(self, expressions: Expressions, file: str) -> None:
        self._expressions, self._blocks, self._file = expressions, expressions.blocks, file
        self._returns: list[Ending] = []
        self._loops: list[tuple[str, str]] = []
        """Each has the label that `continue` goes to, and the one for `break`."""

    def result_of(self, body: list[ast.stmt]) -> Value:
        self._run(body)
        if self._blocks.current:
            self._returns.append(self._blocks.leave(known(None)))
        return self._blocks.join(self._returns)

    def _run(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if not self._blocks.current:
                return
            try:
                self._statement(statement)
            except UnsupportedError as error:
                error.add_note(f"{self._file}:{statement.lineno}")
                raise

    def _statement(self, node: ast.stmt) -> None:
        expressions, blocks = self._expressions, self._blocks
        match node:
            case ast.Assign(targets, source):
                value = expressions.value(source)
                for target in targets:
                    expressions.assign(target, value)
            case ast.AnnAssign(target, _, ast.expr() as source):
                expressions.assign(target, expressions.value(source))
            case ast.AugAssign(ast.Name() as name, op, source):
                expressions.assign(name, binary(blocks, type(op), expressions.value(name), expressions.value(source)))
            case ast.AugAssign(target, op, source):
                place = expressions.place(target)
                before = memory.read(blocks, place)
                memory.write(blocks, place, binary(blocks, type(op), before, expressions.value(source)))
            case ast.If():
                self._if(node)
            case ast.Expr(source):
                expressions.value(source)
            case ast.Return(returned):
                self._returns.append(blocks.leave(expressions.value(returned) if returned else known(None)))
            case ast.While(test, body, []):
                self._loop(lambda: expressions.condition(test), lambda: None, body)
            case ast.For(target, ast.Call(ast.Name("range"), bounds, []), body, []):
                values = [expressions.whole_number(each) for each in bounds]
                self._count(lambda count: expressions.assign(target, count), body, *values)
            case ast.For(target, source, body, []):
                self._for_each(target, expressions.value(source), body)
            case ast.Continue() | ast.Break():
                blocks.jump(self._loops[-1][isinstance(node, ast.Break)])
            case _:
                raise UnsupportedError(f"`{ast.unparse(node).splitlines()[0]}` is not in the subset")

    def _if(self, node: ast.If) -> None:
        condition = self._expressions.condition(node.test)
        if isinstance(condition.type, Known):  # The other arm is not translated at all.
            self._run(node.body if condition.type.thing else node.orelse)
            return
        after = self._blocks.label()
        for label, body in zip(self._blocks.branch(condition), (node.body, node.orelse), strict=True):
            self._blocks.enter(label)
            self._run(body)
            self._blocks.jump(after)
        self._blocks.enter(after)

    def _turn(self, body: list[ast.stmt], following: str, after: str) -> None:
        self._loops.append((following, after))
        self._run(body)
        self._loops.pop()
        self._blocks.jump(following)

    def _loop(self, goes_on: Callable[[], Value], begin_turn: Callable[[], None], body: list[ast.stmt]) -> None:
        blocks = self._blocks
        top, after = blocks.label(), blocks.label()
        blocks.jump(top)
        blocks.enter(top)
        if (condition := goes_on()) != known(True):
            inside, after = blocks.branch(condition)
            blocks.enter(inside)
        begin_turn()
        self._turn(body, top, after)
        blocks.enter(after)

    def _count(self, take: Callable[[Value], None], body: list[ast.stmt], *bounds: Value) -> None:
        first, end, step = (known(0), *bounds, known(1)) if len(bounds) == 1 else (*bounds, known(1))[:3]
        blocks = self._blocks
        counter, count = blocks.slot("i64"), blocks.names(INT)
        blocks.do(f"store i64 {blocks.widen(first, INT).operand}, ptr {counter}")

        def goes_on() -> Value:
            blocks.do(f"{count.operand} = load i64, ptr {counter}")
            below, above = binary(blocks, ast.Lt, count, end), binary(blocks, ast.Gt, count, end)
            return blocks.select(binary(blocks, ast.Gt, step, known(0)), below, above)

        def begin_turn() -> None:
            following = blocks.make(f"add nsw i64 {count.operand}, {blocks.widen(step, INT).operand}")
            blocks.do(f"store i64 {following}, ptr {counter}")
            take(count)

        self._loop(goes_on, begin_turn, body)

    def _for_each(self, target: ast.expr, source: Value, body: list[ast.stmt]) -> None:
        blocks = self._blocks
        if not isinstance(source.type, Tuple):

            def take(count: Value) -> None:
                self._expressions.assign(target, memory.read(blocks, memory.element(blocks, source, [count])))

            self._count(take, body, items_of(memory.shape_of(source))[0])
            return
        # A loop over a tuple is written out, so its items may differ in type, or be functions.
        after, outside = blocks.label(), self._expressions.fixed
        for item in items_of(source):
            self._expressions.fixed = outside | self._unpacked(target, item)
            self._turn(body, following := blocks.label(), after)
            blocks.enter(following)
            self._expressions.fixed = outside
        blocks.jump(after)
        blocks.enter(after)

    def _unpacked(self, target: ast.expr, value: Value) -> dict[str, Value]:
        if isinstance(target, ast.Tuple):
            pairs = zip(target.elts, items_of(value), strict=True)
            return {name: part for pair in pairs for name, part in self._unpacked(*pair).items()}
        if not isinstance(target, ast.Name) or target.id in self._expressions.variables | self._expressions.fixed:
            raise UnsupportedError("a loop over a tuple needs names of its own")
        return {target.id: value}
