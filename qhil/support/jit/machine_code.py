"""Has LLVM make a function's machine code, keeps that on disk, and loads it."""

import ctypes
import hashlib
import logging
import os
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from platformdirs import user_cache_path

from qhil.support.garbage import collecting_seldom
from qhil.support.jit.fingerprint import traits
from qhil.support.jit.values import Type
from qhil.support.writing import write_whole

_engines: list[llvm.ExecutionEngine] = []
"""Each holds the memory of the code that it loaded."""


def load(function: Callable[..., Any], parameters: tuple[Type, ...]) -> int:
    """Return the address of the function's wrapper."""
    _start_llvm()
    key = repr([_toolchain(), parameters, *traits(function, (), {})])
    symbol = f"{function.__name__}.{hashlib.sha256(key.encode()).hexdigest()[:32]}"
    path = Path(os.environ.get("QHIL_CACHE_DIR") or user_cache_path("qhil"), "machine-code", symbol)
    try:
        code = zlib.decompress(path.read_bytes())  # Its checksum finds a damaged file, on which LLVM would crash.
    except (OSError, zlib.error):
        code = _compile(function, parameters, symbol)
        with suppress(OSError):  # The next run compiles again.
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole({path: zlib.compress(code)})
    _engines.append(engine := llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return int(engine.get_function_address(symbol))


@cache
def _start_llvm() -> None:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if sys.platform == "win32":  # Several DLLs have these, and round differently. This is Python's own.
        for name in ("atan", "atan2", "cos", "exp", "exp2", "expm1", "fmod", "hypot", "log", "log1p", "pow", "sin"):
            llvm.add_symbol(name, ctypes.cast(ctypes.cdll.ucrtbase[name], ctypes.c_void_p).value)


@cache
def _toolchain() -> tuple[object, ...]:
    """Return what else decides the machine code."""
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.*")))
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    return hashlib.sha256(sources).digest(), llvmlite.__version__, sys.version, object.__basicsize__, processor


def _target() -> llvm.TargetMachine:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    cpu, features = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(cpu, features, opt=1, reloc=relocation, jit=True)


@cache
def _announce() -> None:
    logging.getLogger("qhil").info("compiling the simulators in use to machine code, which later runs keep")


def _compile(function: Callable[..., Any], parameters: tuple[Type, ...], symbol: str) -> bytes:
    from qhil.support.jit.translation import translate

    _announce()
    with collecting_seldom():
        text = translate(function, parameters, symbol)
    module, target = llvm.parse_assembly(text), _target()
    module.triple, module.data_layout = target.triple, str(target.target_data)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    # These loops branch in every turn, so a higher level, unrolling and vectorising only take time.
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = options.slp_vectorization = False
    passes = llvm.create_pass_builder(target, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(target.emit_object(module))
