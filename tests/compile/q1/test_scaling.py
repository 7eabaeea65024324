"""Work grows linearly with blocks. It is counted in lines of Python that run, which no machine's load changes."""

import sys

import pytest

from qhil.compile.opt import optimise
from qhil.compile.q1.builder import Q1Builder
from qhil.compile.q1.pipeline import compile_sequence


def lines_run(function, *arguments):
    lines = 0

    def count(frame, event, argument):
        nonlocal lines
        lines += 1
        return count

    previous = sys.gettrace()
    sys.settrace(count)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous)
    return lines


def diamonds(builder, size):
    value = builder.compute("not", 1)
    for _ in range(size):
        with builder.when("slt", value, 5) as arm:
            arm.give(builder.compute("add", value, 1))
        with builder.otherwise(arm) as other:
            other.give(value)
        (value,) = arm.results


def loops(builder, size):
    with builder.repeat(2):
        for _ in range(size):
            with builder.repeat(3):
                builder.emit("wait", 100)


@pytest.mark.parametrize(("build", "isa"), [(diamonds, 1), (loops, 2)])
def test_from_a_structured_sequence(build, isa):
    def work(size):
        builder = Q1Builder()
        build(builder, size)
        return lines_run(compile_sequence, builder.finish(), isa)

    assert work(200) < 4.1 * work(50)


@pytest.mark.parametrize("target", ["end", "b0"], ids=["early exits", "back edges"])
def test_from_text_with_verification(target, tmp_path):
    def work(size):
        value = "%x : !q1.reg<R0>"
        branches = [f"^b{n}: q1_cf.unary_predicate_branch eqz {value}, ^{target}(), ^b{n + 1}()" for n in range(size)]
        lines = [
            '"q1_sequence.sequence"() ({',
            "%x = q1.ir.not () <{imm = #q1.su32_imm<1>}> : () -> !q1.reg<R0>",
            "q1_cf.jmp_branch ^b0()",
            *branches,
            f"^b{size}: q1_cf.jmp_branch ^end()",
            "^end: q1..stop () : () -> ()",
            "}) : () -> ()",
        ]
        (tmp_path / "graph.mlir").write_text("\n".join(lines))
        return lines_run(optimise, tmp_path / "graph.mlir", "linearise-q1-cf-to-q1", "q1asm")

    work(1)
    small, middle, large = work(100), work(200), work(400)
    assert large - middle < 2.02 * (middle - small)
