"""Seeded random graphs, as text, and structured sequences, through the builder."""

from qhil.compile.q1.builder import Q1Builder
from tests.compile.q1.running import BINARY, UNARY

EDGE_VALUES = [0, 1, 2, 3, -1, -2, 2**31 - 1, -(2**31), 2**31 + 1, 2**32 - 1]
LEAD_NS = 65_535
"""The first wait, which keeps the queue from running dry."""


def constant(rng):
    return rng.choice(EDGE_VALUES) if rng.random() < 0.7 else rng.getrandbits(32)


class RandomGraph:
    """Any block may go to any other. R0 to R2 pass through the arguments of every block, as does a counter in R3.

    R4 is set once, in the entry block, and used directly. R5 is local to a block.
    """

    def __init__(self, rng, halts):
        self.rng, self.halts, self.lines, self.count = rng, halts, [], rng.randint(2, 9)
        self.emit(f"q1.i.wait () <{{imm = #q1.duration_imm<{LEAD_NS}>}}> : () -> ()")
        self.held = [self.move(constant(rng), register) for register in range(3)] + [self.move(rng.randint(1, 4), 3)]
        self.fixed = self.move(constant(rng), 4)
        for block in range(self.count):
            if block:
                self.held = [(f"%b{block}_{register}", f"!q1.reg<R{register}>") for register in range(4)]
                self.emit(f"^b{block}({self.typed(self.held)}):")
            for _ in range(rng.randint(0, 3)):
                self.work(block)
            self.terminate(block)

    def __str__(self):
        return '"q1_sequence.sequence"() ({\n' + "\n".join(self.lines) + '\n}) {sym_name = "random"} : () -> ()\n'

    def emit(self, line):
        self.lines.append(line)

    def op(self, name, operands=(), imm=None, into=None):
        result = f"%v{len(self.lines)}", f"!q1.reg<R{into}>"
        names, types = ", ".join(name for name, _ in operands), ", ".join(kind for _, kind in operands)
        text = f"q1.{name} ({names})" + (f" <{{imm = #q1.{imm}}}>" if imm else "") + f" : ({types})"
        self.emit(f"{text} -> ()" if into is None else f"{result[0]} = {text} -> {result[1]}")
        return result

    def move(self, value, register):
        return self.op("ir.move", imm=f"su32_imm<{value}>", into=register)

    def pick(self):
        return self.rng.choice([*self.held, self.fixed])

    def typed(self, values):
        return ", ".join(f"{name} : {kind}" for name, kind in values)

    def work(self, block):
        rng, register = self.rng, self.rng.randrange(3)
        mnemonic = rng.choice(["add", "sub", "xor", "and", "or"])
        match rng.randrange(7):
            case 0:
                self.held[register] = self.move(constant(rng), register)
            case 1:
                self.held[register] = self.op(f"rir.{mnemonic}", [self.pick()], f"su32_imm<{constant(rng)}>", register)
            case 2:
                self.held[register] = self.op(f"rrr.{mnemonic}", [self.pick(), self.pick()], into=register)
            case 3:
                self.held[3] = self.move(rng.randint(1, 3), 3)
            case 4:
                self.op("rr.set_awg_gain", [self.pick(), self.pick()])
            case _:
                self.op("i.wait", imm=f"duration_imm<{100 + 3**block}>")

    def terminate(self, block):
        rng = self.rng
        later = range(block + 1, self.count)
        others = [target for target in range(1, self.count) if target != block + 1]

        def edge(target):
            return f"^b{target}({self.typed(self.held)})"

        kind = rng.randrange(10) if later and others else 1 if later else 0
        if kind == 0:
            self.halt(rng.choice(self.halts))
        elif kind == 1:
            self.emit(f"q1_cf.jmp_branch {edge(rng.choice(later))}")
        elif kind == 2:
            self.emit(f"q1_cf.jmp_branch {edge(rng.choice(others))}")
        elif kind in (3, 4):
            self.held[3] = self.move(2, 3) if rng.random() < 0.2 else self.held[3]
            body, leave = rng.sample(range(1, self.count), 2)
            self.emit(
                f"q1_cf.loop_branch {self.typed(self.held[3:])}, {edge(min(body, leave))}, {edge(max(body, leave))}"
            )
        else:
            self.emit(f"q1_cf.{self.condition()}, {edge(rng.choice(others))}, {edge(block + 1)}")

    def condition(self):
        rng = self.rng
        left, predicate = self.typed([self.pick()]), rng.choice(list(BINARY))
        match rng.randrange(4):
            case 0:
                return f"unary_predicate_branch {rng.choice(list(UNARY))} {left}"
            case 1:
                return f"immediate_predicate_branch {predicate} {left}, #q1.su32_imm<{constant(rng)}>"
            case 2:
                return f"binary_predicate_branch {predicate} {left}, {self.typed([self.move(constant(rng), 5)])}"
        return f"binary_predicate_branch {predicate} {left}, {self.typed([self.pick()])}"

    def halt(self, how):
        if isinstance(how, int):
            self.op("i.stop", imm=f"si32_imm<{how}>")
        else:
            self.op(f".{how}")


def random_structured(rng):
    builder = Q1Builder()
    builder.emit("wait", LEAD_NS)
    _fill(builder, rng, [builder.register(constant(rng)) for _ in range(2)], depth=0)
    return builder.finish()


def _fill(builder, rng, visible, depth):
    visible = list(visible)

    def pick():
        return rng.choice(visible[-4:] if rng.random() < 0.6 else visible)

    def operand():
        return pick() if rng.random() < 0.7 else constant(rng)

    def give(scope, count):
        inner = _fill(builder, rng, [*visible, *scope.arguments], depth + 1)
        choices = [*inner[-3:], *scope.arguments, *scope.arguments, rng.choice(inner), constant(rng)]
        scope.give(*(rng.choice(choices) for _ in range(count)))

    for _ in range(rng.randint(0 if depth else 4, 5 if depth else 9)):
        match rng.randrange(9 if depth < 3 else 6):
            case 0 | 1:
                visible.append(builder.compute(rng.choice(["add", "sub", "xor", "and", "or"]), pick(), operand()))
            case 2:
                bits = rng.randrange(32) if rng.random() < 0.5 else builder.compute("and", pick(), 31)
                visible.append(builder.compute(rng.choice(["asl", "asr", "lsl", "lsr"]), pick(), bits))
            case 3:
                mixed = builder.compute("xor", value := pick(), builder.compute("lsr", value, 20))
                builder.emit("wait", builder.compute("add", builder.compute("and", mixed, 4095), 1000))
            case 4 | 5:
                builder.emit("set_awg_gain", pick(), pick())
            case 6 | 7:
                count = rng.randrange(4) if rng.random() < 0.5 else builder.compute("and", pick(), 3)
                if not isinstance(count, int) and rng.random() < 0.5:
                    visible.append(count)
                with builder.repeat(count, [operand() for _ in range(rng.randrange(5))]) as loop:
                    give(loop, len(loop.arguments))
                visible += loop.results
            case _:
                predicate, results = rng.choice([*UNARY, *BINARY]), rng.randrange(3)
                with builder.when(predicate, pick(), None if predicate in UNARY else operand()) as arm:
                    give(arm, results)
                if results or rng.random() < 0.5:
                    with builder.otherwise(arm) as other:
                        give(other, results)
                visible += arm.results
    if not depth:
        for value in visible[-6:]:
            builder.emit("set_awg_gain", value, value)
    return visible
