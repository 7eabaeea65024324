"""The helpers that turn seconds into machine units, as code for the emulated CPU.

`library.py` has them too, but a call out of the emulator takes as long as tens of events do. They are written in LLVM's
IR, which llvmlite compiles. Even `rv32ima` may use floating-point instructions, as its emulator has them.
"""

import io
import struct
from functools import cache

from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection
from llvmlite import binding as llvm

_TARGETS = {
    "rv32g": ("riscv32-unknown-linux", "+m,+a,+f,+d", "ilp32d"),
    "rv32ima": ("riscv32-unknown-linux", "+m,+a,+f,+d", "ilp32"),
    "cortexa9": ("armv7-unknown-linux-gnueabihf", "+vfp3", ""),
}

# The routines are copied without relocation, so none may call another or load a floating-point constant.
_TWO_TO_32 = """
  store volatile i32 65536, ptr %slot
  %root.word = load volatile i32, ptr %slot
  %root = sitofp i32 %root.word to double
  %scale = fmul double %root, %root
"""

_SPLIT = f"""
  %small = call i32 @llvm.fptosi.sat.i32.f64(double %x)
  %shifted = add i32 %small, 1073741824
  %is.small = icmp sge i32 %shifted, 0
  br i1 %is.small, label %quick, label %large
quick:
  %quick.whole = sitofp i32 %small to double
  %quick.int = sext i32 %small to i64
  br label %split
large:
  {_TWO_TO_32}
  %size = call double @llvm.fabs.f64(double %x)
  %upper = fdiv double %size, %scale
  %high = call i32 @llvm.fptoui.sat.i32.f64(double %upper)
  %high.float = uitofp i32 %high to double
  %high.part = fmul double %high.float, %scale
  %lower = fsub double %size, %high.part
  %low = call i32 @llvm.fptoui.sat.i32.f64(double %lower)
  %low.float = uitofp i32 %low to double
  %sum = fadd double %high.part, %low.float
  %is.huge = icmp slt i32 %high, 0
  %size.whole = select i1 %is.huge, double %size, double %sum
  %large.whole = call double @llvm.copysign.f64(double %size.whole, double %x)
  %high.wide = zext i32 %high to i64
  %high.bits = shl i64 %high.wide, 32
  %low.wide = zext i32 %low to i64
  %size.int = or i64 %high.bits, %low.wide
  %is.negative = icmp slt i32 %small, 0
  %negated = sub i64 0, %size.int
  %signed = select i1 %is.negative, i64 %negated, i64 %size.int
  %limit = select i1 %is.negative, i64 -9223372036854775808, i64 9223372036854775807
  %large.int = select i1 %is.huge, i64 %limit, i64 %signed
  br label %split
split:
  %whole = phi double [%quick.whole, %quick], [%large.whole, %large]
  %int = phi i64 [%quick.int, %quick], [%large.int, %large]
"""
"""It rounds `%x` towards zero, as the double `%whole` and as the saturated integer `%int`."""

_ADJUST = """
  %step.float = sitofp i32 %step to double
  %moved = fadd double %whole, %step.float
  %rounded = call double @llvm.copysign.f64(double %moved, double %x)
  %is.nan = fcmp uno double %x, %x
  %result = select i1 %is.nan, double %x, double %rounded
  ret double %result
"""
_ROUND = """
  %fraction = fsub double %x, %whole
  %twice = fadd double %fraction, %fraction
  %step = call i32 @llvm.fptosi.sat.i32.f64(double %twice)
"""
_FLOOR = "%is.above = fcmp ogt double %whole, %x\n%step = sext i1 %is.above to i32"

# Each of these two finds `%halves`, the whole number of halves in a common double: one from 1 to about 2**30.
_HALVES_OF_A_DOUBLE = """
  %doubled = fadd double %x, %x
  %halves = call i32 @llvm.fptosi.sat.i32.f64(double %doubled)
  %above = add i32 %halves, 1
  %is.common = icmp sgt i32 %above, 2
  br i1 %is.common, label %common, label %rare
common:
"""
_HALVES_OF_BITS = """
  %head.wide = lshr i64 %bits, 52
  %head = trunc i64 %head.wide to i32
  %shift = sub i32 1053, %head
  %is.common = icmp ult i32 %shift, 31
  br i1 %is.common, label %common, label %rare
common:
  %digits.wide = lshr i64 %bits, 21
  %digits = trunc i64 %digits.wide to i32
  %mantissa = or i32 %digits, -2147483648
  %halves = lshr i32 %mantissa, %shift
"""


def _with_short_cut(head: str, conversion: str, body: str, in_integers: bool) -> tuple[str, str]:
    """Return the head and the body of a function that rounds a common double in a few instructions."""
    kind = head.split()[-3]
    short_cut = f"""
      %down = lshr i32 %halves, 1
      %up = sub i32 %halves, %down
      %answer = {conversion} to {kind}
      ret {kind} %answer
    rare:"""
    if in_integers:
        return head.replace(
            "double %x", "i64 %bits"
        ), f"{_HALVES_OF_BITS}{short_cut} %x = bitcast i64 %bits to double{body}"
    return head, _HALVES_OF_A_DOUBLE + short_cut + body


_TO_DOUBLE = f"""
  {_TWO_TO_32}
  %high.wide = ashr i64 %n, 32
  %high = trunc i64 %high.wide to i32
  %low = trunc i64 %n to i32
  %high.float = sitofp i32 %high to double
  %low.float = uitofp i32 %low to double
  %high.part = fmul double %high.float, %scale
  %result = fadd double %high.part, %low.float
  ret double %result
"""

_INTRINSICS = """
declare i32 @llvm.fptosi.sat.i32.f64(double)
declare i32 @llvm.fptoui.sat.i32.f64(double)
declare double @llvm.fabs.f64(double)
declare double @llvm.copysign.f64(double, double)
"""


def _comparison(unordered: int) -> str:
    below, above = ("olt", "ugt") if unordered > 0 else ("ult", "ogt")
    return f"""
      %below = fcmp {below} double %x, %y
      %above = fcmp {above} double %x, %y
      %unless.below = zext i1 %above to i32
      %result = select i1 %below, i32 -1, i32 %unless.below
      ret i32 %result"""


def _functions(target: str) -> dict[str, str]:
    """Map each function's head to its body."""
    to_int, to_double = "i64 @__fixdfdi", "double @__floatdidf"
    if target == "cortexa9":  # ARM's helpers pass doubles in integer registers.
        to_int, to_double = "arm_aapcscc i64 @__aeabi_d2lz", "arm_aapcscc double @__aeabi_l2d"
    roundings = (
        ("double @round(double %x)", "uitofp i32 %up", _SPLIT + _ROUND + _ADJUST),
        ("double @floor(double %x)", "uitofp i32 %down", _SPLIT + _FLOOR + _ADJUST),
        (f"{to_int}(double %x)", "zext i32 %down", _SPLIT + "ret i64 %int"),
    )
    functions = dict(_with_short_cut(*each, in_integers=target == "rv32ima") for each in roundings)
    functions[f"{to_double}(i64 %n)"] = _TO_DOUBLE
    if target == "rv32ima":
        for name in ("add", "sub", "mul", "div"):
            functions[f"double @__{name}df3(double %x, double %y)"] = f"%z = f{name} double %x, %y\nret double %z"
        for name in ("eq", "ne", "lt", "le", "gt", "ge"):
            functions[f"i32 @__{name}df2(double %x, double %y)"] = _comparison(-1 if name[0] == "g" else 1)
        functions["double @__floatsidf(i32 %n)"] = "%x = sitofp i32 %n to double\nret double %x"
        functions["i32 @__fixdfsi(double %x)"] = "%n = call i32 @llvm.fptosi.sat.i32.f64(double %x)\nret i32 %n"
    return functions


@cache
def arithmetic_routines(target: str) -> dict[str, list[int]]:
    """Return the instructions of each routine."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, features, abi = _TARGETS[target]
    machine = llvm.Target.from_triple(triple).create_target_machine(features=features, codemodel="default", abiname=abi)
    bodies = (
        f"define {head} nounwind {{\n%slot = alloca i32\n{body}\n}}\n" for head, body in _functions(target).items()
    )
    module = llvm.parse_assembly(_INTRINSICS + "".join(bodies))
    module.triple = triple
    elf = ELFFile(io.BytesIO(machine.emit_object(module)))
    text, symbols = elf.get_section_by_name(".text"), elf.get_section_by_name(".symtab")
    assert text and isinstance(symbols, SymbolTableSection)
    assert not any(elf.get_section_by_name(name) for name in (".rel.text", ".rela.text"))
    return {
        symbol.name: list(struct.unpack_from(f"<{symbol['st_size'] // 4}I", text.data(), symbol["st_value"]))
        for symbol in symbols.iter_symbols()
        if symbol["st_info"]["type"] == "STT_FUNC"
    }
