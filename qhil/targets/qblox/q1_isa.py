"""The Q1 instruction set: operands, ranges, memory words and worst-case times on the classical core.

Where Qblox's reference and q1simulator disagree about a time, the larger is given.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

REGISTERS = 64
QUEUE_DEPTH = 32
"""The classical core can be this many real-time instructions ahead."""
CYCLE_NS = 4
START_LEAD_NS = 40
"""The classical core is taken to run for this long before real time starts."""
MIN_DURATION_NS = 4
MAX_DURATION_NS = 65535
MAX_ADDRESS = 16383


@dataclass(frozen=True)
class Operand:
    """An operand is a register that is `read`, `written` or `updated` (both), or a number from `low` to `high`."""

    kind: Literal["read", "written", "updated", "immediate", "address"]
    low: int = 0
    high: int = REGISTERS - 1

    @property
    def is_register(self) -> bool:
        return self.kind not in ("immediate", "address")


@dataclass(frozen=True)
class Form:
    """A form is one way to write an instruction. It takes `taken_ns` when it jumps, and `core_ns` otherwise."""

    operands: tuple[Operand, ...]
    core_ns: int = CYCLE_NS
    taken_ns: int = 0
    words: int = 1

    @property
    def pattern(self) -> str:
        """A pattern has `R` for each register and `I` for each number or label, as in `RIR`."""
        return "".join("R" if operand.is_register else "I" for operand in self.operands)


_READ, _WRITTEN, _UPDATED = Operand("read"), Operand("written"), Operand("updated")
_ADDRESS = Operand("address", 0, MAX_ADDRESS)
_DURATION = Operand("immediate", MIN_DURATION_NS, MAX_DURATION_NS)

FLAG_JUMPS = ("jz", "jnz", "jo", "jno", "js", "jns", "jg", "jge", "jl", "jle", "ja", "jae", "jb", "jbe")
_QTM = "set_digital set_time_ref set_scope_en acquire_timetags acquire_digital upd_thres play_pulse"
_LINQ = (
    "fb_com_data fb_cmd fb_com_cfg fb_com_extra fb_pop_data fb_pull_data fb_acq_tb_id fb_acq_tb_cfg fb_acq_tb_extra "
    "fb_acq_tb_valid fb_acq_tb_mock fb_acq_iq_id fb_acq_iq_shift fb_tdc_tags_id fb_tdc_tdelta_id fb_llp_tags_id "
    "fb_llp_ttls_id"
)
UNSUPPORTED: Mapping[str, str] = {
    **dict.fromkeys(_QTM.split(), "a QTM instruction"),
    **dict.fromkeys(_LINQ.split(), "a LINQ instruction"),
    **dict.fromkeys(("play_netzero", "reset_netzero"), "an instruction of ISA 2.1"),
    "sw_req": "an undocumented instruction",
}
"""Qblox's assembler takes these instructions and qhil does not. Each maps to a description."""


def _upto(high: int, low: int = 0) -> Operand:
    return Operand("immediate", low, high)


def _either(*numbers: Operand, before: tuple[Operand, ...] = (), after: tuple[Operand, ...] = ()) -> tuple[Form, ...]:
    """The numbers are all immediates, or all in registers, which take a cycle each."""
    registers = (_READ,) * len(numbers)
    return Form((*before, *numbers, *after)), Form((*before, *registers, *after), CYCLE_NS * len(numbers))


def _jump(before: tuple[Operand, ...], core_ns: int, taken_ns: int, words: int = 1) -> tuple[Form, ...]:
    """An address in a register takes one more cycle if another register is read first."""
    extra_ns = CYCLE_NS if before else 0
    return (
        Form((*before, _ADDRESS), core_ns, taken_ns, words),
        Form((*before, _READ), core_ns + extra_ns, taken_ns + extra_ns, words),
    )


def _binary(number: Operand, core_ns: int, results: int, commutes: bool) -> tuple[Form, ...]:
    written = (_WRITTEN,) * results
    forms = Form((_READ, number, *written), core_ns), Form((_READ, _READ, *written), core_ns + CYCLE_NS)
    return (*forms, Form((number, _READ, *written), core_ns)) if commutes else forms


def _shared(word: Operand) -> dict[str, tuple[Form, ...]]:
    level, wave, weight = _upto(2**15 - 1, -(2**15)), _upto(1023), _upto(63)
    acquisition, bin_index, flag = _upto(31), _upto(2**24 - 1), _upto(1)
    return {
        **dict.fromkeys(("nop", "illegal", "stop", "reset_ph"), (Form(()),)),
        "move": _either(word, after=(_WRITTEN,)),
        "not": (Form((word, _WRITTEN), 12), Form((_READ, _WRITTEN), 12)),
        "jmp": _jump((), 16, 16),
        "set_mrk": _either(_upto(15)),
        "set_freq": _either(_upto(2**31 - 1, -(2**31))),
        **dict.fromkeys(("set_ph", "set_ph_delta"), _either(_upto(10**9))),
        **dict.fromkeys(("set_awg_gain", "set_awg_offs"), _either(level, level)),
        "set_cond": _either(flag, _upto(2**15 - 1), _upto(7), after=(_upto(MAX_DURATION_NS),)),
        "upd_param": (Form((_DURATION,)),),
        "play": _either(wave, wave, after=(_DURATION,)),
        "acquire": _either(bin_index, before=(acquisition,), after=(_DURATION,)),
        "acquire_weighed": _either(bin_index, weight, weight, before=(acquisition,), after=(_DURATION,)),
        "acquire_ttl": _either(bin_index, before=(acquisition,), after=(flag, _DURATION)),
        **dict.fromkeys(("wait", "wait_sync", "latch_rst"), _either(_DURATION)),
        "wait_trigger": _either(_upto(15), _DURATION),
        "set_latch_en": _either(flag, after=(_DURATION,)),
    }


def _isa_1() -> dict[str, tuple[Form, ...]]:
    word = _upto(2**32 - 1)
    return {
        **_shared(word),
        **dict.fromkeys(("add", "sub", "and", "or", "xor", "asl", "asr"), _binary(word, 12, 1, commutes=False)),
        **dict.fromkeys(("jlt", "jge"), _jump((_READ, word), 12, 24)),
        "loop": _jump((_UPDATED,), 12, 24),
    }


def _isa_2() -> dict[str, tuple[Form, ...]]:
    word, unsigned, signed = _upto(2**32 - 1, -(2**31)), _upto(2**32 - 1), _upto(2**31 - 1, -(2**31))
    shared = _shared(word)
    compare_and_jump = _jump((_READ, word), 16, 28, words=2)
    return {
        **shared,
        "stop": (Form(()), *_either(signed)),
        "upd_param": _either(_DURATION),
        "acquire_weighted": shared["acquire_weighed"],
        **dict.fromkeys(("add", "sub", "and", "or", "xor"), _binary(word, 12, 1, commutes=True)),
        **dict.fromkeys(
            ("asl", "asr"), (*_binary(unsigned, 12, 1, commutes=False), Form((signed, _READ, _WRITTEN), 12))
        ),
        **dict.fromkeys(("lsl", "lsr"), _binary(unsigned, 12, 1, commutes=True)),
        **dict.fromkeys(("cmp", "test"), _binary(word, 12, 0, commutes=True)),
        "mulu16": _binary(_upto(2**16 - 1), 12, 1, commutes=True),
        "muls16": _binary(_upto(2**15 - 1, -(2**15)), 12, 1, commutes=True),
        **dict.fromkeys(("mulu32l", "mulu32h"), _binary(unsigned, 20, 1, commutes=True)),
        **dict.fromkeys(("muls32l", "muls32h"), _binary(signed, 20, 1, commutes=True)),
        "mulu32": _binary(unsigned, 24, 2, commutes=True),
        "muls32": _binary(signed, 24, 2, commutes=True),
        **dict.fromkeys(FLAG_JUMPS, _jump((), 4, 16)),
        "jge": (*_jump((), 4, 24), *compare_and_jump),
        "jlt": compare_and_jump,
        "loop": _jump((_UPDATED,), 20, 32, words=2),
    }


INSTRUCTIONS: Mapping[int, Mapping[str, tuple[Form, ...]]] = {1: _isa_1(), 2: _isa_2()}
"""The forms are listed by ISA and mnemonic. Durations under 4 ns, which the ISA 2 assembler takes, are left out."""


def find_form(mnemonic: str, pattern: str, isa: int) -> Form | None:
    """Find the form with these operands, as in `find_form("add", "RIR", 2)`. It is None if that ISA lacks it."""
    return next((form for form in INSTRUCTIONS[isa].get(mnemonic, ()) if form.pattern == pattern), None)
