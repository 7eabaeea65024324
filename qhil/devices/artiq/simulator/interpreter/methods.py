"""Compiles methods, once for each instance and each set of argument types that they are called with."""

import ast
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field

from qhil.devices.artiq.simulator.interpreter import code as op
from qhil.devices.artiq.simulator.interpreter.code import ITEM_OF, LIST_OF, Builder, Type, Value
from qhil.devices.artiq.simulator.interpreter.constants import Folder, describe, widest
from qhil.devices.artiq.simulator.interpreter.expressions import ARITHMETIC, NOTHING, Expressions
from qhil.devices.artiq.simulator.interpreter.scope import Instance

_ANNOTATIONS = {
    "TInt32": Type.INT32,
    "TBool": Type.INT32,
    "TInt64": Type.INT64,
    "TStr": Type.TEXT,
    "TList(TInt32)": Type.LIST32,
    "TList(TInt64)": Type.LIST64,
}


def _annotated(annotation: ast.expr | None) -> Type | None:
    return _ANNOTATIONS.get(ast.unparse(annotation)) if annotation else None


@dataclass
class _Routine:
    entry: int
    return_address: int
    parameters: dict[str, Value]
    result: Value | None
    finished: bool = False


@dataclass
class _Loop:
    breaks: list[int] = field(default_factory=list)
    continues: list[int] = field(default_factory=list)


class Linker:
    """`traced_lines` are those that play a step: an event is blamed on the innermost of them that led to it."""

    def __init__(self, code: Builder, traced_lines: Container[int], statement_cost_ns: int) -> None:
        self.code, self.traced_lines, self.statement_cost_ns = code, traced_lines, statement_cost_ns
        self._routines: dict[tuple[Instance, str, tuple[Type, ...]], _Routine] = {}

    def call(self, owner: Instance, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        code, definition = self.code, owner.methods[name]
        given = self._bind(owner, definition, arguments, keywords)
        annotations = {parameter.arg: _annotated(parameter.annotation) for parameter in definition.args.args}
        types = {parameter: annotations[parameter] or value.type for parameter, value in given.items()}
        routine = self._routines.get((owner, name, tuple(types.values()))) or self._compile(owner, name, types)
        if not routine.finished:
            raise code.refuse(f"'{name}' calls itself, and recursion is not supported")
        for parameter, value in given.items():
            code.assign(routine.parameters[parameter], value, f"'{parameter}' of {name}()")
        code.emit(op.CALL, routine.entry, routine.return_address)
        return code.compute(op.MOVE, routine.result.type, routine.result) if routine.result else NOTHING

    def _bind(
        self, owner: Instance, definition: ast.FunctionDef, arguments: Sequence[Value], keywords: Mapping[str, Value]
    ) -> dict[str, Value]:
        names = [parameter.arg for parameter in definition.args.args[1:]]
        defaults = dict(zip(reversed(names), reversed(definition.args.defaults), strict=False))
        given = dict(zip(names, arguments, strict=False)) | dict(keywords)
        if len(given) != len(arguments) + len(keywords) or set(given) | set(defaults) != set(names):
            raise self.code.refuse(f"{definition.name}() of {owner.title} takes ({', '.join(names)})")
        folder = Folder(self.code, owner.module.constants)
        return {name: given.get(name) or owner.module.place(folder.fold(defaults[name])) for name in names}

    def _compile(self, owner: Instance, name: str, types: Mapping[str, Type]) -> _Routine:
        code, definition, line = self.code, owner.methods[name], self.code.line
        past_body, returns = code.emit(op.JUMP), _annotated(definition.returns)
        routine = self._routines[owner, name, tuple(types.values())] = _Routine(
            entry=past_body + 1,
            return_address=code.variable(Type.INT64).address,
            parameters={parameter: code.variable(kind) for parameter, kind in types.items()},
            result=code.variable(returns) if returns else None,
        )
        _Body(self, owner, routine).block(definition.body)
        code.emit(op.RETURN, b=routine.return_address)
        code.land(past_body)
        routine.finished, code.line = True, line
        return routine


class _Body:
    def __init__(self, linker: Linker, owner: Instance, routine: _Routine) -> None:
        self._linker, self._code, self._owner, self._routine = linker, linker.code, owner, routine
        self._variables = dict(routine.parameters)
        self._expressions = Expressions(self._code, owner, self._variables, self._call)
        self._loops: list[_Loop] = []
        self._recording = False
        self._caller_line = self._code.variable(Type.INT64).address
        if not owner.is_driver:
            self._code.emit(op.ENTER, b=self._caller_line)

    def block(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Pass() | ast.Expr(value=ast.Constant()):
                    continue
            if not isinstance(statement, ast.While):
                self._step(statement.lineno, self._linker.statement_cost_ns)
            self._statement(statement)

    def _step(self, line: int, cost_ns: int) -> None:
        """The drivers' own statements are free, as their cost is counted for each event."""
        if not self._owner.is_driver:
            self._code.line = line
            self._code.emit(op.STEP, line if line in self._linker.traced_lines else -line, self._caller_line, cost_ns)

    def _call(self, owner: Instance, name: str, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> Value:
        result = self._linker.call(owner, name, arguments, keywords)
        if not owner.is_driver:
            self._step(self._code.line, 0)
        return result

    def _statement(self, node: ast.stmt) -> None:
        code, expressions = self._code, self._expressions
        match node:
            case ast.Expr(value=value):
                expressions.value(value)
            case ast.Assign([ast.Subscript() as target], ast.Call(ast.Attribute(owner, "fetch_count"), [], [])) if (
                self._is_plain_count(target, owner)
            ):
                self._store_count(target, expressions.instance(owner))
            case ast.Assign(targets=[target], value=value):
                self._assign(target, expressions.value(value))
            case ast.AugAssign(op=operator) if type(operator) in ARITHMETIC:
                self._update(node)
            case ast.If():
                self._if(node)
            case ast.While(orelse=[]):
                self._while(node)
            case ast.For(target=ast.Name(), orelse=[]):
                self._for(node)
            case ast.Break() if self._loops:
                self._loops[-1].breaks.append(code.emit(op.JUMP))
            case ast.Continue() if self._loops:
                self._loops[-1].continues.append(code.emit(op.JUMP))
            case ast.Return(value=value) if not self._recording:
                self._return(value)
            case ast.Raise(exc=ast.Call(func=ast.Name(id=name), args=[ast.Constant(value=str(text))])):
                code.fail(f"{name}: {text}")
            case ast.Assert(test=test):
                holds = code.emit(op.JUMP_IF, b=expressions.integer(test).address)
                code.fail(f"AssertionError: {describe(test)}")
                code.land(holds)
            case ast.With(items=[ast.withitem(ast.Call(func=ast.Attribute(owner, "record")) as call, None)]):
                self._record(expressions.instance(owner), call, node.body)
            case _:
                raise code.refuse(f"{describe(node)} is not supported here in a kernel")

    def _assign(self, target: ast.expr, value: Value) -> None:
        code, expressions = self._code, self._expressions
        match target:
            case _ if value.type is Type.NONE:
                raise code.refuse(f"{describe(target)} is assigned the result of a call that has none")
            case ast.Name(id=name):
                if name not in self._variables:
                    self._variables[name] = code.variable(value.type)
                code.assign(self._variables[name], value, f"'{name}'")
            case ast.Attribute():
                code.assign(expressions.attribute(target), value, describe(target))
            case ast.Subscript(value=whole, slice=index):
                self._store(target, self._writable(whole), expressions.integer(index), value)
            case _:
                raise code.refuse(f"assignment to {describe(target)} is not supported in a kernel")

    def _writable(self, node: ast.expr) -> Value:
        items = self._expressions.items(node)
        if isinstance(node, ast.Name) and node.id not in self._variables:
            cause = f"'{node.id}' is a global list, and ARTIQ does not keep what is written to one"
            raise self._code.refuse(cause, "Make it an attribute in `build`.")
        return items

    def _store(self, target: ast.expr, items: Value, index: Value, value: Value) -> None:
        self._code.check_fits(ITEM_OF[items.type], value, describe(target))
        self._code.emit(op.STORE, value.address, items.address, index.address)

    def _is_plain_count(self, target: ast.Subscript, owner: ast.expr) -> bool:
        """Say whether this is an EdgeCounter's call, and the target may as well be worked out before it."""
        counter, calls = self._expressions.instance(owner), (isinstance(node, ast.Call) for node in ast.walk(target))
        return counter.is_driver and "fetch_count" in counter.methods and not any(calls)

    def _store_count(self, target: ast.Subscript, counter: Instance) -> None:
        channel = counter.attributes["channel"]
        assert isinstance(channel, Value)
        items, index = self._writable(target.value), self._expressions.integer(target.slice)
        self._code.emit(op.STORE_COUNT, channel.address, items.address, index.address)

    def _update(self, node: ast.AugAssign) -> None:
        expressions, target, operation = self._expressions, node.target, ARITHMETIC[type(node.op)]
        if isinstance(target, ast.Subscript):
            items, index = self._writable(target.value), expressions.integer(target.slice)
            old = self._code.compute(op.LOAD, ITEM_OF[items.type], items, index)
            self._store(target, items, index, expressions.arithmetic(operation, old, expressions.integer(node.value)))
        else:
            old = expressions.integer(target)
            self._assign(target, expressions.arithmetic(operation, old, expressions.integer(node.value)))

    def _if(self, node: ast.If) -> None:
        code = self._code
        skip = code.emit(op.JUMP_UNLESS, b=self._expressions.integer(node.test).address)
        self.block(node.body)
        if node.orelse:
            otherwise, skip = skip, code.emit(op.JUMP)
            code.land(otherwise)
            self.block(node.orelse)
        code.land(skip)

    def _loop_body(self, body: Sequence[ast.stmt]) -> list[int]:
        """Return the jumps that leave the loop."""
        self._loops.append(_Loop())
        self.block(body)
        loop = self._loops.pop()
        self._code.land(*loop.continues)
        return loop.breaks

    def _while(self, node: ast.While) -> None:
        code, top = self._code, len(self._code.instructions)
        self._step(node.lineno, self._linker.statement_cost_ns)
        done = code.emit(op.JUMP_UNLESS, b=self._expressions.integer(node.test).address)
        breaks = self._loop_body(node.body)
        code.emit(op.JUMP, top)
        code.land(done, *breaks)

    def _for(self, node: ast.For) -> None:
        code, items = self._code, None
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=[_] | [_, _] | [_, _, _] as arguments, keywords=[]):
                bounds = [self._expressions.integer(argument) for argument in arguments]
            case _:
                items = self._expressions.items(node.iter)
                items = code.compute(op.MOVE, items.type, items)
                bounds = [code.compute(op.LENGTH, Type.INT32, items)]
        kind = widest(*(bound.type for bound in bounds))
        start, stop, step, *_ = *([code.constant(0)] * (len(bounds) == 1)), *bounds, code.constant(1)
        counter, stop, step = (code.compute(op.MOVE, Type.INT64, bound) for bound in (start, stop, step))
        nonzero = code.emit(op.JUMP_IF, b=step.address)
        code.fail("ValueError: the step of a range is zero")
        code.land(nonzero)
        top = len(code.instructions)
        done = code.emit(op.JUMP_UNLESS, b=self._within(counter, stop, step if len(bounds) == 3 else None).address)
        item = code.compute(op.LOAD, ITEM_OF[items.type], items, counter) if items else Value(counter.address, kind)
        self._assign(node.target, item)
        breaks = self._loop_body(node.body)
        self._step(node.lineno, self._linker.statement_cost_ns)
        code.emit(op.ADD, counter.address, counter.address, step.address)
        code.emit(op.JUMP, top)
        code.land(done, *breaks)

    def _within(self, counter: Value, stop: Value, step: Value | None) -> Value:
        """Compute whether the counter is still short of its stop, in the step's direction."""
        arithmetic, constant = self._expressions.arithmetic, self._code.constant
        if step is None:
            return arithmetic(op.LESS, counter, stop)
        sign = arithmetic(op.GREATEST, constant(-1), arithmetic(op.LEAST, constant(1), step))
        return arithmetic(op.LESS, arithmetic(op.MULTIPLY, counter, sign), arithmetic(op.MULTIPLY, stop, sign))

    def _return(self, node: ast.expr | None) -> None:
        routine, value = self._routine, self._expressions.value(node) if node else NOTHING
        if value.type is not Type.NONE:
            if value.type not in LIST_OF:
                raise self._code.refuse(f"a method can return only an integer, not a {value.type.value}")
            routine.result = routine.result or self._code.variable(value.type)
            self._code.assign(routine.result, value, "the result")
        self._code.emit(op.RETURN, b=routine.return_address)

    def _record(self, dma: Instance, call: ast.Call, body: Sequence[ast.stmt]) -> None:
        if "_stop" not in dma.methods or not dma.is_driver or self._recording:
            raise self._code.refuse(f"`with` {describe(call)} is not supported here in a kernel")
        self._expressions.value(call)
        # Nothing may jump out of the block, past the end of the recording.
        loops, self._loops, self._recording = self._loops, [], True
        self.block(body)
        self._loops, self._recording = loops, False
        self._linker.call(dma, "_stop", [], {})
