"""What the names in a kernel's method stand for."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field

from qhil.devices.artiq.simulator.interpreter.code import Builder, Value
from qhil.devices.artiq.simulator.interpreter.constants import Constant, Number, Table


class Module:
    """This holds the constants of a kernel, or of some drivers. A list is put into memory once, when first used."""

    def __init__(self, code: Builder, constants: Mapping[str, Constant]) -> None:
        self.constants = dict(constants)
        self._code = code
        self._tables: dict[Table, Value] = {}

    def place(self, constant: Constant) -> Value:
        if isinstance(constant, Number):
            return self._code.constant(constant.value, constant.type)
        if constant not in self._tables:
            self._tables[constant] = self._code.table(constant.items, constant.item_type)
        return self._tables[constant]


@dataclass(eq=False)
class Instance:
    """This is the experiment, or a device's driver. Which one a name means is always known before the kernel runs."""

    title: str
    module: Module
    methods: Mapping[str, ast.FunctionDef]
    is_driver: bool
    attributes: dict[str, Value | Instance] = field(default_factory=dict)
    host_methods: frozenset[str] = frozenset()
