"""Reads a kernel's file: its constants, its experiment class and that class's `build`."""

import ast

import numpy as np

from qhil.artefacts.artiq import KernelProgram
from qhil.devices.artiq.simulator.interpreter import code as op
from qhil.devices.artiq.simulator.interpreter.code import Builder, Executable, Type
from qhil.devices.artiq.simulator.interpreter.constants import Folder, Number, describe
from qhil.devices.artiq.simulator.interpreter.instances import Drivers
from qhil.devices.artiq.simulator.interpreter.methods import Linker
from qhil.devices.artiq.simulator.interpreter.scope import Instance, Module
from qhil.devices.artiq.simulator.interpreter.tables import lift_tables
from qhil.devices.artiq.simulator.layout import CrateLayout
from qhil.support.errors import InputError
from qhil.targets.artiq.costs import CpuCosts

_IMPORTED = {
    "PHASE_MODE_CONTINUOUS": 0,
    "PHASE_MODE_ABSOLUTE": 1,
    "PHASE_MODE_TRACKING": 2,
    "SPI_END": 2,
    "SPI_INPUT": 4,
}


def compile_kernel(program: KernelProgram, costs: CpuCosts) -> Executable:
    code = Builder(f"the kernel of {program.instrument}", costs.rpc)
    code.memory[op.EVENT_COST] = costs.event
    drivers = Drivers(code, CrateLayout(program.device_db, program.ports), costs)
    try:
        experiment = _Reader(code, drivers).read(program.source)
        Linker(code, program.origins, costs.statement).call(experiment, "run", [], {})
    except RecursionError:
        raise code.refuse("the kernel is nested too deeply", "Split the expression or the chain of calls.") from None
    code.emit(op.HALT)
    instructions, memory = np.array(code.instructions, np.int64), np.array(code.memory, np.int64)
    return Executable(instructions, memory, code.messages, tuple(drivers.made), tuple(code.clocks))


def _is_kernel(method: ast.FunctionDef) -> bool:
    names = (ast.unparse(node.func if isinstance(node, ast.Call) else node) for node in method.decorator_list)
    return not {"kernel", "portable"}.isdisjoint(names)


class _Reader:
    def __init__(self, code: Builder, drivers: Drivers) -> None:
        self._code, self._drivers = code, drivers
        self._module = Module(code, {name: Number(value, Type.INT32) for name, value in _IMPORTED.items()})
        self._folder = Folder(code, self._module.constants)

    def read(self, source: str) -> Instance:
        definition = None
        source, tables = lift_tables(source)
        self._module.constants |= tables
        for node in self._parse(source).body:
            self._code.line = node.lineno
            match node:
                case ast.Import() | ast.ImportFrom() | ast.Expr(value=ast.Constant()):
                    pass
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    self._module.constants[name] = self._folder.fold(value)
                case ast.ClassDef(bases=[ast.Name(id="EnvExperiment")]) if definition is None:
                    definition = node
                case _:
                    raise self._code.refuse(f"{describe(node)} is not supported in a kernel's file")
        if definition is None:
            raise self._code.refuse("the file has no class based on EnvExperiment")
        return self._experiment(definition)

    def _parse(self, source: str) -> ast.Module:
        try:
            return ast.parse(source)
        except SyntaxError as error:
            self._code.line = error.lineno or 0
            raise self._code.refuse(f"this is not Python: {error.msg}") from None

    def _experiment(self, definition: ast.ClassDef) -> Instance:
        methods = {node.name: node for node in definition.body if isinstance(node, ast.FunctionDef)}
        kernels = {name: method for name, method in methods.items() if _is_kernel(method)}
        experiment = Instance(definition.name, self._module, kernels, False, {}, frozenset(methods) - set(kernels))
        for node in definition.body:
            self._code.line = node.lineno
            match node:
                case ast.FunctionDef(name="build", body=body):
                    for statement in body:
                        self._build(experiment, statement)
                case ast.FunctionDef() | ast.Expr(ast.Constant()) | ast.Assign([ast.Name("kernel_invariants")]):
                    pass
                case _:
                    raise self._code.refuse(f"{describe(node)} is not supported in a kernel's class")
        self._code.line = definition.lineno
        if "run" not in kernels:
            raise self._code.refuse(f"{definition.name} has no `run` that is a @kernel")
        return experiment

    def _build(self, experiment: Instance, node: ast.stmt) -> None:
        self._code.line = node.lineno
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()) | ast.Assign([ast.Attribute(attr="kernel_invariants")]):
                pass
            case ast.Expr(ast.Call(ast.Attribute(ast.Name("self"), "setattr_device"), [ast.Constant(str(name))])):
                experiment.attributes[name] = self._device(name)
            case ast.Assign(
                [ast.Attribute(ast.Name("self"), attribute)],
                ast.Call(ast.Attribute(ast.Name("self"), "get_device"), [ast.Constant(str(name))]),
            ):
                experiment.attributes[attribute] = self._device(name)
            case ast.Assign([ast.Attribute(ast.Name("self"), attribute)], value):
                initial = self._module.place(self._folder.fold(value))
                experiment.attributes[attribute] = self._code.variable(initial.type, self._code.memory[initial.address])
            case _:
                raise self._code.refuse(f"{describe(node)} is not supported in `build`")

    def _device(self, name: str) -> Instance:
        try:
            return self._drivers.get(name)
        except InputError as error:
            raise self._code.refuse(error.cause, error.remedy) from None
