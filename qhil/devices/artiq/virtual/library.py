"""The firmware's functions that only compute: the compiler's helpers, `mem*` and libm."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from qhil.devices.artiq.virtual.machine import Call, Machine
from qhil.devices.artiq.virtual.memory import KernelCrashError, Memory

_READERS: dict[str, Callable[[Call], float]] = {
    "i": Call.int32,
    "u": Call.pointer,
    "I": Call.int64,
    "U": Call.uint64,
    "f": Call.float64,
}


def _quotient(dividend: int, divisor: int) -> int:
    """Divide as C does, rounding towards zero."""
    if divisor == 0:
        raise KernelCrashError("the kernel divided an integer by zero")
    return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)


def _remainder(dividend: int, divisor: int) -> int:
    return dividend - _quotient(dividend, divisor) * divisor


def _divide_words(dividend: int, divisor: int) -> tuple[int, ...]:
    return _quotient(dividend, divisor), _remainder(dividend, divisor)


def _divide_pairs(dividend: int, divisor: int) -> tuple[int, ...]:
    quotient, remainder = _divide_words(dividend, divisor)
    return quotient, quotient >> 32, remainder, remainder >> 32


def _truncate(lowest: int, highest: int) -> Callable[[float], int]:
    return lambda value: 0 if math.isnan(value) else int(min(max(value, lowest), highest))


def _compare(unordered: int) -> Callable[[float, float], int]:
    return lambda a, b: unordered if math.isnan(a) or math.isnan(b) else (a > b) - (a < b)


def _round_half_away(value: float) -> float:
    fraction, whole = math.modf(value)
    return whole + math.copysign(1, value) if abs(fraction) >= 0.5 else whole


def _quiet(function: Callable[..., Any]) -> Callable[..., float]:
    """Make a function give infinities and NaNs as C does, where Python would raise."""

    def compute(*arguments: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*arguments))

    return compute


def _special(name: str) -> Callable[..., float]:
    def compute(*arguments: float) -> float:
        import scipy.special

        return float(getattr(scipy.special, name)(*arguments))

    return compute


_PLAIN = ("cbrt", "ceil", "cos", "cosh", "exp", "exp2", "expm1", "fabs", "floor", "log", "log2", "log10", "rint")
_MORE = ("sin", "sinh", "sqrt", "tan", "tanh", "trunc")
_INVERSES = ("cos", "cosh", "sin", "sinh", "tan", "tanh")
_BINARY = ("copysign", "fmax", "fmin", "fmod", "hypot", "nextafter")
_TO_INT64 = _truncate(-(2**63), 2**63 - 1)

# Each has its arguments' types, a colon and its result's type; `w` is several words.
_ARITHMETIC: dict[str, tuple[str, Callable[..., Any]]] = {
    **{name: ("f:f", _quiet(getattr(np, name))) for name in (*_PLAIN, *_MORE)},
    **{f"a{name}": ("f:f", _quiet(getattr(np, f"arc{name}"))) for name in _INVERSES},
    **{name: ("ff:f", _quiet(getattr(np, name))) for name in _BINARY},
    **{name: ("f:f", _special(name)) for name in ("erf", "erfc", "exp10", "j0", "j1", "y0", "y1")},
    "lgamma": ("f:f", _special("gammaln")),
    "tgamma": ("f:f", _special("gamma")),
    "jn": ("if:f", _special("jv")),
    "yn": ("if:f", _special("yn")),
    "atan2": ("ff:f", math.atan2),
    "ldexp": ("fi:f", _quiet(np.ldexp)),
    "pow": ("ff:f", _quiet(np.power)),
    "round": ("f:f", _round_half_away),
    "__powidf2": ("fi:f", _quiet(np.power)),
    "__adddf3": ("ff:f", operator.add),
    "__subdf3": ("ff:f", operator.sub),
    "__muldf3": ("ff:f", operator.mul),
    "__divdf3": ("ff:f", _quiet(np.divide)),
    **{f"__{name}df2": ("ff:i", _compare(1)) for name in ("eq", "ne", "lt", "le")},
    **{f"__{name}df2": ("ff:i", _compare(-1)) for name in ("gt", "ge")},
    "__unorddf2": ("ff:i", lambda a, b: int(math.isnan(a) or math.isnan(b))),
    "__floatsidf": ("i:f", float),
    "__floatunsidf": ("u:f", float),
    "__floatdidf": ("I:f", float),
    "__fixdfsi": ("f:i", _truncate(-(2**31), 2**31 - 1)),
    "__fixunsdfsi": ("f:i", _truncate(0, 2**32 - 1)),
    "__fixdfdi": ("f:I", _TO_INT64),
    "__divsi3": ("ii:i", _quotient),
    "__modsi3": ("ii:i", _remainder),
    "__muldi3": ("II:I", operator.mul),
    "__divdi3": ("II:I", _quotient),
    "__moddi3": ("II:I", _remainder),
    "__udivdi3": ("UU:I", _quotient),
    "__umoddi3": ("UU:I", _remainder),
    "__ashldi3": ("Ii:I", lambda value, by: value << (by & 63)),
    "__ashrdi3": ("Ii:I", lambda value, by: value >> (by & 63)),
    "__lshrdi3": ("Ui:I", lambda value, by: value >> (by & 63)),
    "__aeabi_d2lz": ("f:I", _TO_INT64),
    "__aeabi_l2d": ("I:f", float),
    "__aeabi_ul2d": ("U:f", float),
    "__aeabi_idiv": ("ii:i", _quotient),
    "__aeabi_uidiv": ("uu:i", _quotient),
    "__aeabi_idivmod": ("ii:w", _divide_words),
    "__aeabi_uidivmod": ("uu:w", _divide_words),
    "__aeabi_ldivmod": ("II:w", _divide_pairs),
    "__aeabi_uldivmod": ("UU:w", _divide_pairs),
}


def _copy(memory: Memory, target: int, source: int, size: int) -> int:
    memory.write(target, memory.read(source, size))
    return target


def _fill(memory: Memory, target: int, byte: int, size: int) -> int:
    memory.write(target, bytes([byte & 0xFF]) * len(memory.read(target, size)))
    return target


def _compare_bytes(memory: Memory, left: int, right: int, size: int) -> int:
    a, b = memory.read(left, size), memory.read(right, size)
    return (a > b) - (a < b)


_ALIGNED = ("", "4", "8")
_ON_MEMORY: dict[str, Callable[[Memory, int, int, int], int]] = {
    "memcpy": _copy,
    "memmove": _copy,
    "memset": _fill,
    "memcmp": _compare_bytes,
    "bcmp": _compare_bytes,
    "strlen": lambda memory, text, _a, _b: len(memory.c_string(text)),
    **{f"__aeabi_mem{name}{size}": _copy for name in ("cpy", "move") for size in _ALIGNED},
    **{f"__aeabi_memset{size}": lambda memory, to, count, byte: _fill(memory, to, byte, count) for size in _ALIGNED},
    **{f"__aeabi_memclr{size}": lambda memory, to, count, _: _fill(memory, to, 0, count) for size in _ALIGNED},
}

NAMES = frozenset(_ARITHMETIC) | frozenset(_ON_MEMORY)


def compute(machine: Machine, name: str) -> None:
    call = Call(machine, soft_float=name.startswith("__aeabi_"))
    if name in _ON_MEMORY:
        call.return_words(_ON_MEMORY[name](machine.memory, call.pointer(), call.pointer(), call.pointer()))
        return
    signature, function = _ARITHMETIC[name]
    result = function(*[_READERS[letter](call) for letter in signature[:-2]])
    match signature[-1]:
        case "f":
            call.return_float64(result)
        case "I":
            call.return_int64(result)
        case "i":
            call.return_words(result)
        case _:
            call.return_words(*result)
