"""Translates a function, and all that it calls, into one LLVM module."""

import ast
import builtins
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from qhil.support.errors import InputError
from qhil.support.jit.blocks import Blocks
from qhil.support.jit.expressions import Expressions
from qhil.support.jit.marks import is_inlined
from qhil.support.jit.statements import Statements
from qhil.support.jit.values import (
    BOOL,
    FLOAT,
    INT,
    Array,
    Tuple,
    Type,
    UnsupportedError,
    Value,
    items_of,
    known,
    tuple_of,
)

_RESULT_FORMATS: dict[Type, str] = {BOOL: "?", INT: "q", FLOAT: "d"}
_MOST_INLINED = 125
"""LLVM optimises inlined code again in each caller. Without this limit on instructions, it takes twice as long."""


def translate(function: Callable[..., Any], parameters: tuple[Type, ...], symbol: str) -> tuple[str, str]:
    """Return the module's text, and the `struct` format in which `symbol` writes its results to its first parameter."""
    module, blocks = _Module(), Blocks()
    declared = [f"ptr {(address := blocks.name())}"]
    returned = blocks.call(*module.function(function, parameters), _from_python(blocks, Tuple(parameters), declared))
    results = items_of(returned) if isinstance(returned.type, Tuple) else [returned] * (returned != known(None))
    for result in results:
        if result.type not in _RESULT_FORMATS:
            raise UnsupportedError(f"{result.type} cannot be returned to Python")
        part = "i8" if result.type == BOOL else result.type.parts[0]
        operand = blocks.make(f"zext i1 {result.operand} to i8") if result.type == BOOL else result.operand
        blocks.do(f"store {part} {operand}, ptr {address}, align 1")
        address = blocks.make(f"getelementptr {part}, ptr {address}, i64 1")
    runtime = files(__package__).joinpath("runtime.ll").read_text(encoding="utf-8")
    text = "\n".join([runtime, *module.definitions, blocks.define(symbol, declared, known(None), "external", "")])
    return text, "".join(_RESULT_FORMATS[result.type] for result in results)


def _from_python(blocks: Blocks, kind: Type, declared: list[str]) -> Value:
    if isinstance(kind, Tuple):
        return tuple_of([_from_python(blocks, item, declared) for item in kind.items], kind.names)
    declared.append(f"{kind.parts[0]} {(given := blocks.name())}")
    if not isinstance(kind, Array):
        return Value(kind, (given,))

    def load(part: str, address: str, offset: int) -> str:
        return blocks.make(f"load {part}, ptr {blocks.make(f'getelementptr i8, ptr {address}, i64 {offset}')}")

    # NumPy's C interface fixes these places, as `PyArray_DATA` and `PyArray_DIMS` are compiled into every extension.
    data, shape = load("ptr", given, object.__basicsize__), load("ptr", given, object.__basicsize__ + 16)
    return Value(kind, (data, *(load("i64", shape, 8 * axis) for axis in range(kind.dimensions))))


class _Module:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._functions: dict[object, tuple[str, Type]] = {}
        self._tables: dict[int, Value] = {}
        self._trees: dict[str, dict[CodeType, ast.FunctionDef]] = {}

    def function(self, function: Callable[..., Any], parameters: tuple[Type, ...]) -> tuple[str, Type]:
        key = inspect.unwrap(function), parameters
        if key not in self._functions:
            self._functions[key] = self._define(*key)
        return self._functions[key]

    def table(self, array: np.ndarray[Any, Any]) -> Value:
        if id(array) not in self._tables:
            name, content = f"@table.{len(self._tables)}", "".join(f"\\{byte:02X}" for byte in array.tobytes())
            self.definitions.append(f'{name} = private constant [{array.nbytes} x i8] c"{content}", align 16')
            self._tables[id(array)] = Value(Array(array.dtype, array.ndim), (name, *map(str, array.shape)))
        return self._tables[id(array)]

    def _define(self, function: Callable[..., Any], parameters: tuple[Type, ...]) -> tuple[str, Type]:
        code, tree = function.__code__, self._tree(function.__code__)
        enclosed = zip(code.co_freevars, (cell.cell_contents for cell in function.__closure__ or ()), strict=True)
        expressions = Expressions(
            self, ChainMap(dict(enclosed), function.__globals__, vars(builtins)), code.co_varnames
        )
        assigned = {
            node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        declared = []
        for parameter, kind in zip(tree.args.args, parameters, strict=True):
            value = expressions.blocks.names(kind)
            declared += value.typed_parts
            if parameter.arg in assigned:
                expressions.assign(ast.Name(parameter.arg), value)
            else:
                expressions.fixed[parameter.arg] = value
        result = Statements(expressions, code.co_filename).result_of(tree.body)
        symbol, is_large = f"{function.__name__}.{len(self.definitions)}", expressions.blocks.size > _MOST_INLINED
        inlining = "alwaysinline" if is_inlined(function) else "noinline" if is_large else ""
        self.definitions.append(expressions.blocks.define(symbol, declared, result, "internal", inlining))
        return symbol, result.type

    def _tree(self, code: CodeType) -> ast.FunctionDef:
        """Machine code is kept under the fingerprint of the imported function, so the file must still hold that."""
        path = code.co_filename
        if path not in self._trees:
            tree = ast.parse(Path(path).read_bytes())
            nodes = {
                (node.decorator_list[0] if node.decorator_list else node).lineno: node for node in _functions_in(tree)
            }
            codes = _codes_in(compile(tree, path, "exec", dont_inherit=True))
            self._trees[path] = {each: nodes[each.co_firstlineno] for each in codes if each.co_firstlineno in nodes}
        if code not in self._trees[path]:
            raise InputError(f"{path} has changed since Python read it", "Start qhil, or the notebook's kernel, again.")
        return self._trees[path][code]


def _functions_in(node: ast.Module | ast.FunctionDef) -> Iterator[ast.FunctionDef]:
    for statement in node.body:
        if isinstance(statement, ast.FunctionDef):
            yield statement
            yield from _functions_in(statement)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)
