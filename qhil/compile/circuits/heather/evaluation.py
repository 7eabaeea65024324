"""Runs `main` at compile time, with every call written out. What is left is gates, and the casts that are used."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from qhil.compile.circuits.heather import instructions, syntax
from qhil.compile.circuits.heather.arithmetic import ARITHMETIC, calculated, converted, shown
from qhil.compile.circuits.heather.casts import CastValue, cast_values, type_named
from qhil.compile.circuits.heather.layouts import TypeLayout, check_marks, is_quantum
from qhil.compile.circuits.heather.literals import filled_in, read_literal
from qhil.compile.circuits.heather.memory import Constant, Memory, Reading, Record, Reference, Value, variant_of
from qhil.compile.circuits.heather.sources import BUILT_IN, Sources
from qhil.compile.circuits.heather.syntax import start_of, unsupported
from qhil.model.limits import MAX_NESTING
from qhil.model.yaml_text import Text
from qhil.support.errors import InputError, Location, suggest


@dataclass
class _Frame:
    function: syntax.Function
    values: dict[str, Value | None] = field(default_factory=dict)
    """A classical variable that has no value yet holds None."""
    types: dict[str, TypeLayout] = field(default_factory=dict)
    mutable: set[str] = field(default_factory=set)
    references: set[str] = field(default_factory=set)


class Evaluation:
    def __init__(self, sources: Sources) -> None:
        self.memory = Memory()
        self.casts: dict[str, list[CastValue]] = {}
        """The casts that are used are listed by the variable that they are bound to."""
        self.printed: list[str] = []
        """This has a line for each `print` of classical values."""
        self._types = sources.types
        self._constants = sources.constants
        self._functions = sources.functions
        self._frames: list[_Frame] = []
        self._depth = 0
        for constant in self._constants.values():
            self._constant(constant)
        if "main" in self._functions:
            self._run(_Frame(self._functions["main"]))

    def _constant(self, constant: syntax.Declaration) -> Value:
        if is_quantum(constant.name) or is_quantum(constant.type_name):
            raise unsupported("quantum constants", constant.name.location)
        assert constant.value is not None
        self._frames.append(_Frame(syntax.Function(constant.name, (), None, ())))
        value = self._classical(self._typed(constant.value, self._type(constant.type_name)), constant.value)
        self._frames.pop()
        return value

    def _run(self, frame: _Frame) -> Value | None:
        function = frame.function
        self._frames.append(frame)
        *body, last = function.body or (None,)
        if (function.result is not None) != isinstance(last, syntax.Return):
            cause = f"'{function.name}' must have both a result type and a last statement `::value`, or neither"
            raise InputError(cause, "Add the one that is missing.", function.name.location)
        result = None
        if isinstance(last, syntax.Return) and function.result is not None:
            self._block(body)
            result = self._typed(last.value, self._type(function.result))
        else:
            self._block(function.body)
        self._frames.pop()
        return result

    def _block(self, statements: Sequence[syntax.Statement | None]) -> None:
        for statement in statements:
            match statement:
                case syntax.Declaration():
                    self._declare(statement)
                case syntax.Assignment():
                    self._assign(statement.target, statement.value)
                case syntax.Fields(before=syntax.Path() as target) if is_quantum(target.names[0]):
                    self._fill(self._quantum(target), statement)
                case syntax.Fields(before=syntax.Path() as target):
                    for given in statement.fields:
                        self._assign(syntax.Path((*target.names, given.name)), given.value)
                case syntax.Conditional():
                    self._conditional(statement)
                case syntax.Return():
                    raise InputError("`::` must be a function's last statement", "Move it there.", statement.location)
                case _ if statement is not None:
                    self._evaluate(statement, None)

    def _type(self, name: str) -> TypeLayout:
        return type_named(self._types, name)

    def _declare(self, declaration: syntax.Declaration) -> None:
        frame, name = self._frames[-1], declaration.name
        if name in frame.values:
            raise InputError(f"'{name}' is declared already", "Give this one another name.", name.location)
        wanted = self._type(declaration.type_name)
        if isinstance(declaration.value, syntax.Cast) and is_quantum(wanted.name):
            twin = wanted.name[1:]
            remedy = f"Write `{name.lstrip('@')}:{twin} = ... * {twin}`."
            raise InputError("a cast gives a classical value", remedy, declaration.type_name.location)
        check_marks(name, wanted.name)
        if declaration.is_reference and (is_quantum(name) or declaration.is_mutable):
            raise unsupported("a quantum or <mut> variable that is a reference", name.location)
        frame.references.update([name] * declaration.is_reference)
        self._refuse_changing_referent(name, declaration.value)
        value = None if declaration.value is None else self._typed(declaration.value, wanted)
        frame.types[name], frame.values[name] = wanted, None
        frame.mutable.update([name] * declaration.is_mutable)
        if is_quantum(name):
            variable = self.memory.allocate(self._types.quantum_layout(wanted), name.location)
            variable.variable.name = str(name) if len(self._frames) == 1 else f"{frame.function.name}-{name[1:]}"
            frame.values[name] = variable
            if isinstance(value, Reference):
                self.memory.move(value, variable, name.location)
        elif value is not None:
            self._bind(name, value)

    def _assign(self, target: syntax.Path, expression: syntax.Expression) -> None:
        frame, (*owners, name) = self._frames[-1], target.names
        if not owners and name not in frame.values:
            remedy = f"Give it a type: `{name}:{'@' * is_quantum(name)}TYPE = ...`."
            raise InputError(f"'{name}' is not declared", remedy, name.location)
        if owners and not is_quantum(root := owners[0]):
            self._refuse_unassignable(root)
            self._bind(
                root, self._with_member(root, frame.values[root], frame.types[root], target.names[1:], expression)
            )
        elif owners:
            self._set_member(self._quantum(syntax.Path(tuple(owners))), syntax.Field(name, expression))
        elif is_quantum(name):
            variable = self._quantum(target)
            self._store(self._typed(expression, self._type(variable.layout.name)), variable, name.location)
        elif self._lookup(name) is not None and name not in frame.mutable:
            raise _assigned_already(name, name)
        else:
            self._refuse_unassignable(name)
            self._refuse_changing_referent(name, expression)
            self._bind(name, self._typed(expression, frame.types[name]))

    def _refuse_changing_referent(self, name: Text, expression: syntax.Expression | None) -> None:
        """A reference is kept as a copy, which is the same for a value that cannot change."""
        frame = self._frames[-1]
        if name in frame.references and isinstance(expression, syntax.Path) and expression.names[0] in frame.mutable:
            raise unsupported("a reference to a <mut> variable", start_of(expression))

    def _refuse_unassignable(self, name: Text) -> None:
        if isinstance(self._lookup(name), Reading) or name not in self._frames[-1].types:
            cause = f"'{name}' is a constant, an argument or a cast's value, and keeps the value that it has"
            raise InputError(cause, "Declare another variable.", name.location)

    def _with_member(
        self, root: Text, whole: Value | None, layout: TypeLayout, path: Sequence[Text], expression: syntax.Expression
    ) -> Record:
        """Return a classical struct with one member set, which may lie in a struct within it."""
        members, (name, *inner) = dict(whole.members if isinstance(whole, Record) else {}), path
        if name not in (known := dict(layout.members)):
            raise InputError(f"'{layout.name}' has no member '{name}'", suggest(name, known), name.location)
        wanted = self._types.arena[known[name]]
        if layout.kind == "enum" and isinstance(whole, Constant | Record) and variant_of(whole) != name:
            if root not in self._frames[-1].mutable:
                raise _assigned_already(root, root)
            members = {}
        if inner:
            members[name] = self._with_member(root, members.get(name), wanted, inner, expression)
        elif name in members and root not in self._frames[-1].mutable:
            raise _assigned_already(name, root)
        else:
            members[name] = self._classical(self._typed(expression, wanted), expression)
        return Record(layout, members)

    def _classical(self, value: Value | None, expression: syntax.Expression) -> Constant | Record:
        if isinstance(value, Reading):
            cause = "qhil does not support working on a cast's value, which is known only after the run"
            raise InputError(cause, "Bind it in `main`, and use the experiment's `derive`.", start_of(expression))
        if not isinstance(value, Constant | Record):
            raise InputError("this gives no classical value", "Give one, such as `1` or `true`.", start_of(expression))
        return value

    def _bind(self, name: Text, value: Value) -> None:
        self.memory.refuse_under_control("assign", name.location)
        self._frames[-1].values[name] = value
        if isinstance(value, Reading) and len(self._frames) == 1:
            self._report(name, value)

    def _report(self, name: str, reading: Reading) -> None:
        if name in self.casts:
            raise InputError(f"two results are named '{name}'", "Bind each cast to its own variable.", reading.location)
        self.casts[str(name)] = list(cast_values(self._types, name, reading.source, reading.type, reading.location))

    def _store(self, value: Value, target: Reference, location: Location) -> None:
        if isinstance(value, Reference):
            self.memory.move(value, target, location)
        elif isinstance(value, Constant | Record):
            self.memory.refuse_under_control("assign", location)
            if target.members in target.variable.constants:
                raise InputError(f"'{target}' has a value already", "Assign it once.", location)
            target.variable.constants[target.members] = value
        else:
            raise unsupported("a cast's value as a member of a struct", location)

    def _set_member(self, owner: Reference, given: syntax.Field) -> None:
        member = owner.member(given.name)
        self._store(self._typed(given.value, self._type(member.layout.name)), member, given.name.location)

    def _fill(self, owner: Reference, fields: syntax.Fields) -> None:
        for given in fields.fields:
            self._set_member(owner, given)

    def _conditional(self, statement: syntax.Conditional) -> None:
        condition = statement.condition
        if isinstance(condition, syntax.Call) and condition.name == "@nez" and len(condition.arguments) == 1:
            (tested,) = self._operands(condition, condition.arguments)
        else:
            tested = self._live(self._typed(condition, self._type("@bool")), start_of(condition))
        self._enter(statement.location)
        with instructions.where_nonzero(self.memory, tested, statement.location):
            self._block(statement.body)
        self._depth -= 1

    def _enter(self, location: Location) -> None:
        self.memory.spend(location)
        self._depth += 1
        if self._depth > MAX_NESTING:
            raise InputError(f"this is nested deeper than the limit of {MAX_NESTING}", "Flatten it.", location)

    def _typed(self, expression: syntax.Expression, wanted: TypeLayout) -> Value:
        value = self._evaluate(expression, wanted)
        found = None if value is None else value.layout.name if isinstance(value, Reference) else value.type.name
        if value is None or found != wanted.name:
            remedy = f"Cast it: `... * {wanted.name}`." if isinstance(value, Reference) else "Make the types agree."
            raise InputError(
                f"this gives {f'a {found!r}' if found else 'no value'}, where a '{wanted.name}' belongs",
                "Make the types agree." if is_quantum(wanted.name) else remedy,
                start_of(expression),
            )
        return value

    def _evaluate(self, expression: syntax.Expression, hint: TypeLayout | None) -> Value | None:
        """`hint` is the type wanted, which an untyped literal takes."""
        self._enter(start_of(expression))
        value: Value | None
        match expression:
            case syntax.Literal():
                layout, number = read_literal(self._types, expression, hint)
                number = filled_in(expression.text, self._shown) if layout.kind == "text" else number
                value = self._value(layout, number, expression.text.location)
            case syntax.Path():
                value = self._path(expression)
            case syntax.Fields():
                value = self._struct(expression, hint)
            case syntax.Cast():
                value = self._cast(expression)
            case syntax.Choice():
                value = self._choose(expression, hint)
            case syntax.Call() if expression.name in ("cast", *ARITHMETIC) and expression.name not in self._functions:
                value = self._cast_call(expression) if expression.name == "cast" else self._calculate(expression, hint)
            case syntax.Call():
                value = self._built_in(expression, hint) if expression.name in BUILT_IN else self._call(expression)
        self._depth -= 1
        return value

    def _shown(self, name: Text) -> str:
        path = syntax.Path((name,))
        return shown(self._classical(self._path(path), path))

    def _choose(self, choice: syntax.Choice, hint: TypeLayout | None) -> Value | None:
        """The first option that holds is taken. Variables that its block declares end with it."""
        wanted: Constant | Record = Constant(self._type("bool"), 1)
        if choice.subject is not None:
            wanted = self._classical(self._evaluate(choice.subject, None), choice.subject)
        for test, body in choice.options:
            if not self._matches(test, wanted):
                continue
            if not isinstance(body, tuple):
                return self._evaluate(body, hint)
            frame, before = self._frames[-1], set(self._frames[-1].values)
            self._block(body)
            frame.values = {name: value for name, value in frame.values.items() if name in before}
            frame.mutable &= before
            frame.references &= before
            break
        return None

    def _matches(self, test: syntax.Expression, subject: Constant | Record) -> bool:
        """The bare name of a variant with members matches it, whatever they hold."""
        if isinstance(test, syntax.Path) and subject.type.kind == "enum":
            for variant, _ in subject.type.members:
                if test.names == (subject.type.name, variant):
                    return variant_of(subject) == variant
        return self._classical(self._typed(test, subject.type), test) == subject

    def _calculate(self, call: syntax.Call, hint: TypeLayout | None) -> Constant:
        """An untyped literal takes the type of the other operand, or else the type that is wanted."""
        arguments, location = self._positional(call, call.arguments), call.name.location
        if len(arguments) != 2:
            raise InputError(f"these arguments do not fit '{call.name}'", "It takes (a b).", location)
        operands: dict[int, Constant] = {}
        for place in sorted((0, 1), key=lambda place: isinstance(arguments[place], syntax.Literal)):
            value = self._classical(self._evaluate(arguments[place], hint), arguments[place])
            if isinstance(value, Record):
                raise InputError(f"'{call.name}' is given a struct", "Give it one of the members.", location)
            operands[place], hint = value, value.type
        return calculated(self._types, call.name, (operands[0], operands[1]), location)

    def _cast_call(self, call: syntax.Call) -> Value:
        match self._positional(call, call.arguments):
            case [value, syntax.Path(names=(type_name,))]:
                return self._cast(syntax.Cast(value, type_name))
        raise InputError("these arguments do not fit 'cast'", "It takes (value type).", call.name.location)

    def _value(self, layout: TypeLayout, number: int | float | str, location: Location) -> Value:
        if is_quantum(layout.name):
            return self.memory.prepare(self._types.quantum_layout(layout), int(number), location)
        return Constant(layout, number)

    def _lookup(self, name: Text) -> Value | None:
        values = self._frames[-1].values
        if name not in values and name in self._constants:
            return self._constant(self._constants[name])
        if name not in values and name == "let":
            raise InputError("qhil does not support 'let'", "Declare a variable as `x:u8 = 1`.", name.location)
        if name not in values:
            enums = [each for each in self._types.declared if name in self._type(each).variants]
            remedy = f"Write `{enums[0]}.{name}`." if enums else suggest(name, [*values, *self._types.declared])
            raise InputError(f"unknown name '{name}'", remedy, name.location)
        return values[name]

    def _path(self, path: syntax.Path) -> Value:
        root, *members = path.names
        if root not in self._frames[-1].values and root in self._types and len(members) == 1:
            return self._variant(self._type(root), members[0])
        value = self._lookup(root)
        for name in members:
            if isinstance(value, Reference):
                value = value.member(name)
                value = value if is_quantum(value.layout.name) else value.variable.constants.get(value.members)
            elif value is not None:
                value = self._classical_member(value, name)
        if value is None:
            raise InputError(f"'{'.'.join(path.names)}' has no value yet", "Assign it one first.", root.location)
        return value

    def _classical_member(self, value: Constant | Record | Reading, name: Text) -> Value | None:
        members = dict(value.type.members)
        if name in value.type.variants and not isinstance(value, Reading) and (held := variant_of(value)) != name:
            raise InputError(f"this holds the variant '{held}', not '{name}'", "Test it with `match`.", name.location)
        if isinstance(value, Constant) or name not in members:
            raise InputError(f"'{value.type.name}' has no member '{name}'", suggest(name, members), name.location)
        if isinstance(value, Record):
            return value.members.get(name)
        return Reading(self._types.arena[members[name]], value.source.member(f"@{name}"), name.location)

    def _variant(self, layout: TypeLayout, name: Text) -> Value:
        if name not in layout.variants:
            raise InputError(f"'{layout.name}' has no variant '{name}'", suggest(name, layout.variants), name.location)
        if name in dict(layout.members):
            remedy = f"Write `{layout.name}.{name}.{{ member=value ... }}`."
            raise InputError(f"the variant '{name}' needs its members", remedy, name.location)
        return self._value(layout, layout.variants.index(name), name.location)

    def _struct(self, fields: syntax.Fields, hint: TypeLayout | None) -> Value:
        names = fields.before.names if fields.before else ()
        if len(names) == 2 and names[0] in self._types:
            enum, known = self._type(names[0]), dict(self._type(names[0]).members)
            if enum.kind != "enum" or names[1] not in known:
                cause = f"'{enum.name}' has no variant '{names[1]}' with members"
                raise InputError(cause, suggest(names[1], enum.variants), names[1].location)
            inner = self._struct(replace(fields, before=None), self._types.arena[known[names[1]]])
            return Record(enum, {names[1]: self._classical(inner, fields)})
        if names:
            hint = self._type(names[-1])
        if hint is None or hint.kind != "struct":
            cause = "these members are of no known struct" if hint is None else f"'{hint.name}' is not a struct"
            raise InputError(cause, "Write `@name:@type =.{ ... }`, or `@type.{ ... }`.", fields.location)
        value: Value = Record(hint, {})
        if is_quantum(hint.name):
            self._fill(value := self.memory.allocate(self._types.quantum_layout(hint), fields.location), fields)
        else:
            for each in fields.fields:
                value = self._with_member(each.name, value, hint, [each.name], each.value)
        given = {each.name for each in fields.fields}
        if missing := [name for name, _ in hint.members if name not in given]:
            raise InputError(f"the member '{missing[0]}' has no value", "Give every member one.", fields.location)
        return value

    def _cast(self, cast: syntax.Cast) -> Value:
        location, variables = start_of(cast), {*self._frames[-1].values, *self._constants}
        match cast.value:
            case syntax.Path(names=(first,)) if first not in variables and cast.type_name in variables:
                cast = syntax.Cast(syntax.Path((cast.type_name,)), first) if first in self._types else cast
        source = self._evaluate(cast.value, None)
        if source is None:
            raise InputError(
                "this gives no value to cast", "Make it a statement, and cast a variable after it.", location
            )
        if is_quantum(cast.type_name):
            remedy = f"Cast to '{cast.type_name[1:]}'."
            raise InputError("a cast gives a classical value", remedy, cast.type_name.location)
        if not isinstance(source, Reference):
            return converted(self._classical(source, cast.value), self._type(cast.type_name), location)
        self.memory.refuse_under_control("cast", location)
        self.memory.check_live(source, location, may_be_cast=True)
        reading = Reading(self._type(cast.type_name), source, location)
        for _ in cast_values(self._types, "", source, reading.type, location):
            self.memory.spend(location)
        source.variable.cast_at = source.variable.cast_at or location
        return reading

    def _call(self, call: syntax.Call) -> Value | None:
        name, location = call.name, call.name.location
        if name not in self._functions:
            remedy = f"{suggest(name, [*self._functions, *BUILT_IN, *ARITHMETIC])} {syntax.SUPPORTED}"
            raise InputError(f"unknown function '{name}'", remedy, location)
        frame = _Frame(self._functions[name])
        if any(frame.function is outer.function for outer in self._frames):
            raise unsupported(f"recursion, and '{name}' calls itself", location)
        parameters = dict(frame.function.parameters)
        given = [
            (each.name, each.value) if isinstance(each, syntax.Field) else (parameter, each)
            for parameter, each in zip(parameters, call.arguments, strict=False)
        ]
        if len(call.arguments) != len(parameters) or {parameter for parameter, _ in given} != set(parameters):
            takes = " ".join(f"{parameter}:{type_name}" for parameter, type_name in parameters.items())
            raise InputError(f"these arguments do not fit '{name}'", f"It takes ({takes}).", location)
        for parameter, argument in given:
            frame.values[parameter] = self._typed(argument, self._type(parameters[parameter]))
        return self._run(frame)

    def _built_in(self, call: syntax.Call, hint: TypeLayout | None) -> Value | None:
        name, location, count = call.name, call.name.location, len(call.arguments)
        if name == "print":
            self._print(call)
            return None
        if name == "@nez" and count == 2:
            return self._masked(call, hint)
        if count < 1 or (name == "@nez" and count > 2):
            usage = {"@sync": "(source target) or (value)", "@nez": "(value) or (mask instruction)"}.get(
                name, "(value)"
            )
            raise InputError(f"these arguments do not fit '{name}'", f"It takes {usage}.", location)
        first, *others = self._operands(call, call.arguments, hint if name in instructions.ON_EVERY_QUBIT else None)
        if name == "@nez":
            answer = self.memory.allocate(self._types.quantum_layout("@bool"), location)
            instructions.mark_nonzero(self.memory, first, answer, location)
            return answer
        if name == "@sync" and not others:
            instructions.sync_within(self.memory, first, location)
            return first
        if name == "@sync":
            instructions.sync(self.memory, first, others, location)
            return None
        instructions.on_every_qubit(self.memory, name, [first, *others], location)
        return None if others else first

    def _print(self, call: syntax.Call) -> None:
        """Whatever `main` binds is reported anyway, so only a cast that is printed directly needs a name."""
        words: list[str] = []
        for argument in self._positional(call, call.arguments):
            value = self._evaluate(argument, None)
            if isinstance(value, Constant | Record):
                self.memory.refuse_under_control("print", call.name.location)
                words.append(shown(value))
            if isinstance(value, Reference):
                raise InputError(f"'{value}' is quantum, and cannot be printed", "Cast it first.", start_of(argument))
            if isinstance(value, Reading) and (len(self._frames) > 1 or not isinstance(argument, syntax.Path)):
                path = str(value.source) if value.source.variable.name else f"line{value.location.line}"
                self._report(path.replace("@", ""), value)
        self.printed += [" ".join(words)] if words else []

    def _masked(self, call: syntax.Call, hint: TypeLayout | None) -> Value:
        mask, body = self._positional(call, call.arguments)
        name = body.name if isinstance(body, syntax.Call) else body.names[0] if isinstance(body, syntax.Path) else ""
        if name not in instructions.ON_EVERY_QUBIT or (isinstance(body, syntax.Call) and len(body.arguments) != 1):
            remedy = "Write `@nez(mask @not(value))` or `@nez(mask @redim(value))`; for more, use @if."
            raise InputError("@nez cannot apply this under a mask", remedy, start_of(body))
        found = (
            Constant(*read_literal(self._types, mask, None))
            if isinstance(mask, syntax.Literal)
            else self._evaluate(mask, None)
        )
        found = found if isinstance(found, Constant) else self._live(found, start_of(mask))
        if isinstance(body, syntax.Call):
            (target,) = self._operands(body, body.arguments, hint)
        else:
            layout = hint or (found.type if isinstance(found, Constant) else self._type(found.layout.name))
            target = self._live(self._value(layout, 0, start_of(body)), start_of(body))
        if isinstance(found, Constant) and not isinstance(found.value, int):
            raise InputError(f"a '{found.type.name}' is no mask", "Give an integer.", start_of(mask))
        chosen = int(found.value) if isinstance(found, Constant) else found
        instructions.masked(self.memory, name, chosen, target, call.name.location)
        return target

    def _positional(
        self, call: syntax.Call, arguments: Sequence[syntax.Expression | syntax.Field]
    ) -> list[syntax.Expression]:
        for each in arguments:
            if isinstance(each, syntax.Field):
                raise InputError(f"'{call.name}' has no named arguments", "Give them in order.", start_of(each))
        return [each for each in arguments if not isinstance(each, syntax.Field)]

    def _operands(
        self, call: syntax.Call, arguments: Sequence[syntax.Expression | syntax.Field], hint: TypeLayout | None = None
    ) -> list[Reference]:
        expressions = self._positional(call, arguments)
        values = [self._evaluate(each, hint) for each in expressions]
        return [self._live(value, start_of(each)) for value, each in zip(values, expressions, strict=True)]

    def _quantum(self, path: syntax.Path) -> Reference:
        return self._live(self._path(path), start_of(path))

    def _live(self, value: Value | None, location: Location) -> Reference:
        if not isinstance(value, Reference) or not value.layout.qubits:
            raise InputError("this has no qubits to act on", "Give a quantum value, such as `@v` or `@3`.", location)
        self.memory.check_live(value, location)
        return value


def _assigned_already(name: Text, variable: Text) -> InputError:
    remedy = f"Declare another variable, or declare this one as `{variable}<mut>:TYPE`."
    return InputError(f"'{name}' has a value already", remedy, name.location)
