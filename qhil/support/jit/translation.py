"""Translates a function, and all that it calls, into one LLVM module."""

import ast
import builtins
import inspect
from collections import ChainMap
from collections.abc import Callable, Iterator
from enum import EnumType
from importlib.resources import files
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import numpy as np

from qhil.support.errors import InputError
from qhil.support.jit.expressions import Expressions
from qhil.support.jit.fingerprint import bytecode_of
from qhil.support.jit.marks import is_inlined
from qhil.support.jit.statements import Statements
from qhil.support.jit.values import Array, Known, Tuple, Type, UnsupportedError, Value
from qhil.support.jit.wrapper import define_wrapper

_MOST_INLINED = 125
"""LLVM optimises inlined code again in each caller. Without this limit on instructions, it takes twice as long."""


def translate(function: Callable[..., Any], parameters: tuple[Type, ...], symbol: str) -> str:
    """Return the module's text, in which `symbol` is the function's wrapper."""
    module = _Module()
    wrapper = define_wrapper(symbol, parameters, *module.function(function, parameters))
    runtime = files(__package__).joinpath("runtime.ll").read_text(encoding="utf-8")
    return "\n".join([runtime, *module.definitions, wrapper])


class _Module:
    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._functions: dict[object, tuple[str, Type] | None] = {}
        """It has None for a function that is being translated."""
        self._tables: dict[int, Value] = {}
        self._trees: dict[str, dict[str, ast.FunctionDef]] = {}

    def function(self, function: Callable[..., Any], parameters: tuple[Type, ...]) -> tuple[str, Type]:
        key = inspect.unwrap(function), parameters
        if key not in self._functions:
            self._functions[key] = None
            self._functions[key] = self._define(*key)
        if (defined := self._functions[key]) is None:
            raise UnsupportedError(f"`{function.__name__}` calls itself")
        return defined

    def table(self, array: np.ndarray[Any, Any]) -> Value:
        if id(array) not in self._tables:
            name, content = f"@table.{len(self._tables)}", "".join(f"\\{byte:02X}" for byte in array.tobytes())
            self.definitions.append(f'{name} = private constant [{array.nbytes} x i8] c"{content}", align 16')
            kind = Array(array.dtype, array.ndim, is_constant=True)
            self._tables[id(array)] = Value(kind, (name, *map(str, array.shape)))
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
        if len(tree.args.args) != len(parameters):
            raise UnsupportedError(f"`{function.__name__}` must be given each of its arguments, by position")
        declared = []
        for parameter, kind in zip(tree.args.args, parameters, strict=True):
            value = expressions.blocks.names(kind)
            declared += value.typed_parts
            if parameter.arg in assigned:
                expressions.assign(ast.Name(parameter.arg), value)
            else:
                expressions.fixed[parameter.arg] = value
        result = Statements(expressions, code.co_filename).result_of(tree.body)
        if any(map(_holds_a_namespace, (*parameters, result.type))):
            raise UnsupportedError(f"`{function.__name__}` takes or returns a module or an enum")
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
            self._trees[path] = {
                bytecode_of(each): nodes[each.co_firstlineno] for each in codes if each.co_firstlineno in nodes
            }
        if (bytecode := bytecode_of(code)) not in self._trees[path]:
            remedy = "Start qhil, or the notebook's kernel, again. If that does not help, delete `__pycache__` there."
            raise InputError(f"{path} has changed since Python read it", remedy)
        return self._trees[path][bytecode]


def _holds_a_namespace(kind: Type) -> bool:
    """The fingerprint has only those members of one that the function which names it reads."""
    if isinstance(kind, Tuple):
        return any(map(_holds_a_namespace, kind.items))
    return isinstance(kind, Known) and isinstance(kind.thing, ModuleType | EnumType)


def _functions_in(node: ast.AST) -> Iterator[ast.FunctionDef]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef):
            yield child
        if not isinstance(child, ast.expr):
            yield from _functions_in(child)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes_in(constant)
