"""Heather's grammar, and the tree that it gives. Every name in the tree knows its line and column."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedToken, v_args

from qhil.model.spec.files import unix_lines
from qhil.model.yaml_text import Text, text_at
from qhil.support.errors import InputError, Location

_GRAMMAR = r"""
start: _item*
_item: struct | enum | wrapper | function | main | use | constant

struct: "type" NAME "{" typed+ "}"
enum: "type" NAME "{" (NAME | variant_with_members)* "}"
variant_with_members: NAME "{" typed+ "}"
constant: CONST typed "=" expression
wrapper: "type" NAME ":" NAME
function: "fn" NAME "(" parameters ")" [NAME] "{" block "}"
parameters: typed*
typed: NAME [MUT] ":" NAME [REFERENCE]
main: (MAIN | "fn" MAIN "(" ")") "{" block "}"
use: "use" "(" imports* ")"
imports: (TYPE | FN | CONST) ":" (imported | "[" imported* "]")
imported: path [OPEN_FIELDS group "}"]
group: imported*

block: _statement*
_statement: declaration | assignment | give | conditional | value
declaration: typed ["=" expression]
assignment: path "=" expression
give: GIVE expression
conditional: IF "(" value ":" block ")"

?expression: value | OPEN_FIELDS fields "}" -> anonymous_fields | path "=" expression -> variant_member
?value: atom | value STAR atom -> cast
?atom: path | literal | call | choice | pipe | path OPEN_FIELDS fields "}" -> named_fields
choice: CHOOSE "(" option* ")" | MATCH "(" value ")" "{" option* "}"
option: value _THEN (value | "{" block "}")
pipe: PIPE "(" value ")" "{" NAME* "}"
literal: (LITERAL | STRING) [":" NAME]
path: NAME ("." NAME)*
call: NAME "(" (expression | field | argument)* ")"
argument: NAME ":" expression -> field
fields: field*
field: NAME "=" expression

MAIN: "main"
TYPE: "type"
FN: "fn"
IF: "@if"
CONST: "const"
CHOOSE: "if"
MATCH: "match"
PIPE: "pipe"
GIVE: "::"
STAR: "*"
MUT: /<\s*mut\s*>/
REFERENCE: /<\s*&\s*>/
OPEN_FIELDS: /\.\s*\{/
LITERAL.2: /@?(true|false|-?[0-9]+(\.[0-9]+([eE][-+]?[0-9]+)?)?)(?![\w-]|\.[0-9])/
STRING: /"([^"\\\n]|\\.)*"/
%declare _THEN
NAME: /hashmap\s*<\s*%[^<>]*>|@?[^\W\d_][\w-]*/
%ignore /[\s,;]+/
%ignore /\/\/[^\n]*/
%ignore /\/\*[\s\S]*?\*\//
%ignore /\/-[\s\S]*?-\//
"""

_UNSUPPORTED_WORDS = ("@match", "for", "while", "null", "meta-fn", "metafn", "modifier", "super-type")
_UNSUPPORTED_SIGNS = {
    "|": "kets such as |0>, which Heather writes as @false and @true",
    "?": "generics",
    **dict.fromkeys("+/", "operators, which Heather writes as calls such as add(a b)"),
    "[": "arrays",
    "<": "modifiers other than <mut> after a name and <&> after its type",
    "#": "traits",
    "&": "'&' outside the modifier <&>",
}
SUPPORTED = "docs/reference/heather.md lists the Heather that qhil runs."


@dataclass(frozen=True)
class Literal:
    text: Text
    type_name: Text | None


@dataclass(frozen=True)
class Path:
    names: tuple[Text, ...]


@dataclass(frozen=True)
class Field:
    """A field is a member of a struct literal, or a named argument."""

    name: Text
    value: Expression


@dataclass(frozen=True)
class Fields:
    """This is `.{ ... }`. What stands before it names its type or, in a statement, what it is assigned to."""

    before: Path | None
    fields: tuple[Field, ...]
    location: Location


@dataclass(frozen=True)
class Call:
    name: Text
    arguments: tuple[Expression | Field, ...]


@dataclass(frozen=True)
class Cast:
    value: Expression
    type_name: Text


@dataclass(frozen=True)
class Declaration:
    name: Text
    type_name: Text
    value: Expression | None
    is_mutable: bool = False
    is_reference: bool = False


@dataclass(frozen=True)
class Choice:
    """This is an `if`, or a `match` on a `subject`. Its value is that of the option that it takes, if that has one."""

    subject: Expression | None
    options: tuple[tuple[Expression, Expression | tuple[Statement, ...]], ...]
    location: Location


@dataclass(frozen=True)
class Assignment:
    target: Path
    value: Expression


@dataclass(frozen=True)
class Return:
    value: Expression
    location: Location


@dataclass(frozen=True)
class Conditional:
    condition: Expression
    body: tuple[Statement, ...]
    location: Location


@dataclass(frozen=True)
class Struct:
    name: Text
    members: tuple[tuple[Text, Text], ...]


@dataclass(frozen=True)
class Enum:
    name: Text
    variants: tuple[Text | Struct, ...]


@dataclass(frozen=True)
class Function:
    """`main` is a function too."""

    name: Text
    parameters: tuple[tuple[Text, Text], ...]
    result: Text | None
    body: tuple[Statement, ...]


@dataclass(frozen=True)
class Import:
    """The path's last name is the `type`, the `fn` or the `const`, and those before it name its file."""

    kind: str
    path: Path


Expression = Literal | Path | Fields | Call | Cast | Choice
Statement = Declaration | Assignment | Return | Conditional | Expression
Item = Struct | Enum | Function | Import | Declaration


def start_of(node: Statement | Field) -> Location:
    while isinstance(node, Cast):
        node = node.value
    match node:
        case Literal():
            return node.text.location
        case Path():
            return node.names[0].location
        case Assignment():
            return start_of(node.target)
        case Call() | Declaration() | Field():
            return node.name.location
    return node.location


def unsupported(what: str, location: Location) -> InputError:
    return InputError(f"qhil does not support {what}", SUPPORTED, location)


@v_args(inline=True)
class _Tree(Transformer[Token, Any]):
    """Each rule is transformed as it is read, so that deep nesting needs no recursion."""

    def start(self, *items: Item | list[Import]) -> list[Item]:
        return [each for item in items for each in (item if isinstance(item, list) else [item])]

    def struct(self, name: Token, *members: Declaration) -> Struct:
        return Struct(name.value, self.parameters(*members))

    def variant_with_members(self, name: Token, *members: Declaration) -> Struct:
        if name.startswith("@"):
            raise unsupported(f"quantum variants with members, such as '{name}'", name.value.location)
        return self.struct(name, *members)

    def variant_member(self, path: Path, value: Expression) -> Fields:
        if len(path.names) != 3:
            remedy = "Assign in a statement of its own. A variant with a member is written `enum.variant.member=value`."
            raise InputError("an assignment gives no value", remedy, start_of(path))
        return Fields(Path(path.names[:2]), (Field(path.names[2], value),), start_of(path))

    def constant(self, word: Token, typed: Declaration, value: Expression) -> Declaration:
        return replace(typed, value=value)

    def enum(self, name: Token, *variants: Token | Struct) -> Enum:
        return Enum(name.value, tuple(each if isinstance(each, Struct) else each.value for each in variants))

    def wrapper(self, name: Token, inner: Token) -> Struct:
        member = text_at("@value" if inner.startswith("@") else "value", inner.value.location)
        return Struct(name.value, ((member, inner.value),))

    def function(self, name: Token, parameters: Any, result: Token | None, body: Any) -> Function:
        return Function(name.value, parameters, result.value if result else None, body)

    def main(self, name: Token, body: Any) -> Function:
        return Function(name.value, (), None, body)

    def use(self, *groups: list[Import]) -> list[Import]:
        return [each for group in groups for each in group]

    def imports(self, kind: Token, *groups: list[Path]) -> list[Import]:
        return [Import(str(kind), path) for group in groups for path in group]

    def imported(self, path: Path, brace: Token | None, group: list[Path] | None) -> list[Path]:
        return [path] if group is None else [Path((*path.names, *inner.names)) for inner in group]

    def group(self, *imported: list[Path]) -> list[Path]:
        return [path for paths in imported for path in paths]

    def names(self, *names: Token) -> tuple[Text, ...]:
        return tuple(name.value for name in names)

    def typed(self, name: Token, mutable: Token | None, type_name: Token, reference: Token | None) -> Declaration:
        return Declaration(name.value, type_name.value, None, mutable is not None, reference is not None)

    def parameters(self, *typed: Declaration) -> tuple[tuple[Text, Text], ...]:
        return tuple((each.name, each.type_name) for each in typed)

    def block(self, *parts: Any) -> tuple[Any, ...]:
        return parts

    fields = option = block

    def declaration(self, typed: Declaration, value: Expression | None) -> Declaration:
        return replace(typed, value=value)

    def choice(self, word: Token, *parts: Any) -> Choice:
        subject, options = (parts[0], parts[1:]) if word == "match" else (None, parts)
        return Choice(subject, options, word.value.location)

    def pipe(self, word: Token, value: Expression, *functions: Token) -> Expression:
        for function in functions:
            value = Call(function.value, (value,))
        return value

    def assignment(self, target: Path, value: Expression) -> Assignment:
        return Assignment(target, value)

    def give(self, sign: Token, value: Expression) -> Return:
        return Return(value, sign.value.location)

    def conditional(self, word: Token, condition: Expression, body: Any) -> Conditional:
        return Conditional(condition, body, word.value.location)

    def anonymous_fields(self, brace: Token, fields: Any) -> Fields:
        return Fields(None, fields, brace.value.location)

    def named_fields(self, before: Path, brace: Token, fields: Any) -> Fields:
        return Fields(before, fields, start_of(before))

    def cast(self, left: Expression, star: Token, right: Expression) -> Cast:
        """H-hat has documented the type on either side."""
        for value, other in ((left, right), (right, left)):
            if isinstance(other, Path) and len(other.names) == 1:
                return Cast(value, other.names[0])
        raise InputError("this cast names no type", "Write `16 * u32`, or `mul(a b)` to multiply.", star.value.location)

    def literal(self, text: Token, type_name: Token | None) -> Literal:
        return Literal(text.value, type_name.value if type_name else None)

    def path(self, *names: Token) -> Path:
        return Path(self.names(*names))

    def call(self, name: Token, *arguments: Expression | Field) -> Call:
        return Call(name.value, arguments)

    def field(self, name: Token, value: Expression) -> Field:
        return Field(name.value, value)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", transformer=_Tree())


class _Options:
    """This tells the colon of an option from that of a type, by the bracket that it stands directly in."""

    def __init__(self) -> None:
        self._openers: list[str] = []
        self._before = ""

    def type_of(self, token: Token) -> str:
        before, self._before = self._before, str(token)
        if token in ("(", "{") or token.type == "OPEN_FIELDS":
            self._openers.append(before)
        elif token in (")", "}") and self._openers:
            self._before = f"{self._openers.pop()}()"
        return "_THEN" if token == ":" and self._openers[-1:] in (["if"], ["match()"]) else token.type


def parse(text: str, file: str) -> list[Item]:
    parser, last, text = _parser().parse_interactive(), None, unix_lines(text)
    options = _Options()
    try:
        for last in _parser().lex(text):
            location = Location(file, last.line or 0, last.column or 0)
            if last in _UNSUPPORTED_WORDS:
                raise unsupported(f"'{last}'", location)
            # A hashmap's keys and values are the outcomes and their counts, whatever types it names.
            last.value = text_at("hashmap" if re.match(r"hashmap\s*<", last) else last.value, location)
            last.type = options.type_of(last)
            parser.feed_token(last)
        items: list[Item] = parser.feed_eof(last)  # type: ignore[no-untyped-call]
    except UnexpectedCharacters as error:
        raise _bad_character(text[error.pos_in_stream :], Location(file, error.line, error.column)) from None
    except UnexpectedToken as error:
        raise _bad_token(error, Location(file, error.line, error.column)) from None
    return items


def _bad_character(rest: str, location: Location) -> InputError:
    if rest.startswith(("/*", "/-")):
        return InputError("this comment never ends", f"Close it with '{rest[1]}/'.", location)
    if rest[0] == '"':
        return InputError("this string never ends", "Close it with '\"' on the same line.", location)
    if rest.startswith("->"):
        return unsupported("'->'; a function's result type follows its arguments directly", location)
    if rest[0] in _UNSUPPORTED_SIGNS:
        return unsupported(_UNSUPPORTED_SIGNS[rest[0]], location)
    if rest.lstrip("@-")[:1].isdigit():
        return unsupported("numbers other than decimal integers and floats", location)
    return InputError(f"the character {rest[0]!r} has no meaning here", "Remove it.", location)


def _bad_token(error: UnexpectedToken, location: Location) -> InputError:
    if error.token.type == "$END":
        return InputError("the file ends too early", "Close every bracket and brace.", location)
    if error.token in _UNSUPPORTED_SIGNS:
        return unsupported(_UNSUPPORTED_SIGNS[error.token], location)
    words = {"NAME": "a name", "LITERAL": "a literal", "OPEN_FIELDS": "'.{'", "MUT": "'<mut>'", "$END": "the end"}
    words |= {"STRING": "a literal", "_THEN": "':'", "REFERENCE": "'<&>'"}
    expected = sorted({words.get(name) or f"'{_parser().get_terminal(name).pattern.value}'" for name in error.expected})
    return InputError(f"'{error.token}' is not expected here", f"Write one of: {', '.join(expected)}.", location)
