"""The kernel subset: what it computes, and what is refused."""

import random

import pytest

from qhil.artefacts.faults import ProgramFault
from qhil.devices.artiq.simulator.interpreter.tables import lift_tables
from qhil.support.errors import InputError
from tests.devices.artiq.simulator.crates import device_db, fault_of, kernel, line_of, play, simulator_of


def reported(*expressions, before="", **settings):
    body = f"{before}\nself.report([{', '.join(f'int32({each})' for each in expressions)}])"
    return play(body, words=len(expressions), **settings).words


def random_expression(chance, depth):
    if depth == 0:
        return f"int64({chance.randint(-99, 99)})"
    a, b, c = (random_expression(chance, depth - 1) for _ in range(3))
    return chance.choice(
        [
            f"({a} {chance.choice(['+', '-', '*', '&', '|', '^', 'and', 'or'])} {b})",
            f"({a} {chance.choice(['<', '<=', '>', '>=', '==', '!='])} {b} {chance.choice(['<', '>='])} {c})",
            f"({a} {chance.choice(['<<', '>>'])} ({b} & 3))",
            f"({a} % ({b} | 1))",
            f"(abs({a}) // abs({b} | 1))",
            f"{chance.choice(['min', 'max'])}({a}, {b})",
            f"({chance.choice(['-', '~', 'not '])}{a})",
            f"({a} if {b} > 0 else {c})",
        ]
    )


def test_expressions_agree_with_python():
    chance = random.Random(0)
    expressions = [f"{random_expression(chance, 3)} % 1000003" for _ in range(300)]
    assert reported(*expressions) == [eval(each, {"int64": int}) for each in expressions]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("(2147483647 + 2) >> 1", -(2**30)),
        ("(int64(2147483647) + 2) >> 1", 2**30),
        ("65536 * 65537 >> 16", 1),
        ("(int64(1) << 63) >> 62", -2),
        ("1 << 32", 0),
        ("-8 >> 40", -1),
        ("0x1_0000_0005", 5),
        ("-7 // 2", -3),
        ("-7 % 4", 1),
    ],
)
def test_integers_wrap_and_divide_as_on_a_core_device(expression, value):
    assert reported(expression) == [value]


def test_loops_and_branches_agree_with_python():
    program = """
total = 0
items = [3, 1, 4, 1, 5]
for i in range(10, -7, -3):
    if i == 4:
        continue
    elif i < -3:
        break
    else:
        items[i % 5] += i
    for item in items:
        total = total * 3 % 1009 + item
    i = 99
for never in range(5, 5):
    total = 0
n = 27
while n != 1:
    n = 3 * n + 1 if n & 1 else n // 2
    total += 1
"""
    python = {}
    exec(program, python)
    assert reported("total", "items[-1]", "len(items)", before=program) == [python["total"], python["items"][-1], 5]


def test_methods_take_defaults_keywords_and_lists():
    methods = """
        @kernel
        def add(self, a, b=10):
            if a < 0:
                return 0
            return a + b

        @kernel
        def double(self, items):
            items[0] *= 2
    """
    calls = ["self.add(1)", "self.add(b=2, a=3)", "self.add(self.add(1, 1), self.add(2, 2))", "self.add(-1)", "x[0]"]
    assert reported(*calls, before="x = [21]\nself.double(x)", methods=methods) == [11, 5, 6, 0, 42]


def test_constants_are_worked_out_as_the_host_would():
    constants = "A = 2**40 // 3\nB = [int64(x) for x in [1, -2]]\nC = [7, 8] * 2\nD = len(C) << 1"
    assert reported("A >> 20", "B[1] << 40 >> 39", "C[2]", "D", constants=constants) == [2**20 // 3, -4, 7, 8]


@pytest.mark.parametrize("item", ["{}", "int64({})"])
def test_a_large_table_is_read_without_pythons_parser_and_keeps_its_lines(item):
    rows = "".join(f"    {item.format(-i)}, {item.format(i * 1000)},\n" for i in range(20_000))
    constants = f"TABLE = [\n{rows}]"
    assert len(lift_tables(kernel("pass", constants))[1]) == 1
    values = reported("len(TABLE)", "TABLE[-2]", "TABLE[-1] << 10 >> 40", constants=constants)
    assert values == [40_000, -19_999, 0 if "int64" in item else -1]
    source = kernel("print(1)", constants)
    with pytest.raises(InputError) as caught:
        simulator_of(source)
    assert caught.value.location.line == line_of(source, "print")


@pytest.mark.parametrize(("last", "value"), [("0x10", 16), ("20 - 4", 16), ("int64(16)", 16), ("4294967312", 16)])
def test_an_unusual_item_in_a_large_table_is_still_read(last, value):
    assert reported("TABLE[200]", constants=f"TABLE = [{'1, ' * 200}{last}]") == [value]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("delay(1e-6)", r"`delay\(1e-06\)` is not supported"),
        ("delay_mu(1.5)", "`1.5` is not supported"),
        ("x = 3 / 2", "`3 / 2` is not supported"),
        ("with parallel: pass", "`with parallel:` is not supported"),
        ("try: pass\nfinally: pass", "`try:` is not supported"),
        ("a, b = 1, 2", "is not supported"),
        ("x = [i for i in range(3)]", "is not supported"),
        ("import os", "`import os` is not supported"),
        ("rtio_output(0, 1)", "is not supported"),
        ("self.ttl0.pulse(8)", r"(?s)no method 'pulse' for 'ttl0' \(TTLOut\).*Did you mean 'pulse_mu'"),
        ("self.new_ch0._send(0, 8, 0)", "no method '_send'"),
        ("self.old.cfg_att_en(0, True)", r"no method 'cfg_att_en' for 'old' \(CPLD revision 8\)"),
        ("self.bare8_ch0.sw.on()", "has no attribute 'sw'"),
        ("self.ttl0.pulse_mu()", r"takes \(duration\)"),
        ("self.new_ch0.set_mu(0x99999999)", "is of type int32, and is given int64"),
        ("x = 0; x = now_mu()", "'x' is of type int32, and is given int64"),
        ("delay_mu(width)", "'width' is not defined"),
        ("self.run()", "recursion is not supported"),
        ("self.build()", "is a call to the host"),
        ("self.report([now_mu()])", "what is reported is of type list of int32"),
        ("x = [0] * 99999999", "more than a core device holds"),
        ("x = 99999999999999999999", "does not fit int64"),
        ("x = = 1", "this is not Python"),
        ("x = " + "1 + " * 600 + "1", "nested too deeply"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_outside_the_subset_is_refused_by_name_and_line(text, message):
    source = kernel(text)
    with pytest.raises(InputError, match=message) as caught:
        simulator_of(source)
    assert str(caught.value.location) == f"the kernel of kasli:{line_of(source, text.splitlines()[0])}"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("X = 1", "no class based on EnvExperiment"),
        (kernel("pass", "X = open('file')"), "is not a constant"),
        (kernel("pass", "X = int32(2**31)"), "does not fit int32"),
        (kernel("pass", "X = 1 // 0"), "has no 64-bit integer value"),
        (kernel("X[0] = 2", "X = [1]"), "'X' is a global list"),
        (kernel("pass", "def helper(): pass"), "is not supported in a kernel's file"),
        (kernel("pass").replace("@kernel", ""), "has no `run` that is a @kernel"),
        (kernel("self.mystery.init()"), r"(?s)'mystery' is a Mystery.*acts_as"),
        (kernel("self.ttl0.on()").replace("'ttl0'", "'tl0'"), "Did you mean 'ttl0'"),
    ],
    ids=lambda text: text[:30],
)
def test_a_file_that_is_no_kernel_is_refused(source, message):
    with pytest.raises(InputError, match=message):
        simulator_of(source)


def test_another_rtio_clock_is_refused():
    devices = device_db()
    devices["core"]["arguments"]["ref_period"] = 1.25e-9
    with pytest.raises(InputError, match="machine unit of 1 ns"):
        simulator_of(kernel("pass"), devices=devices)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = [1, 2][2]", "raises IndexError: index 2"),
        ("x = [1]; x[-2] = self.counter.fetch_count()", "raises IndexError: index -2"),
        ("x = 1 % 0", "divides by zero"),
        ("x = 1 << -1", "negative amount"),
        ("assert 1 > 2", "raises AssertionError: `1 > 2`"),
        ("raise ValueError('no ion')", "raises ValueError: no ion"),
        ("for i in range(0, 1, 0): pass", "step of a range is zero"),
        ("self.spi.set_config_mu(0, 33, 2, 1)", "1 to 32 bits"),
        ("self.adc.sample_mu([0] * 3)", "2, 4, 6 or 8"),
    ],
)
def test_an_exception_names_its_line(text, message):
    cause = fault_of(text).cause
    assert cause.startswith(f"line {line_of(kernel(text), text)} of the kernel")
    assert message in cause


def test_too_few_reported_words_are_a_fault():
    with pytest.raises(ProgramFault, match="reported 1 words for batch 0, which has 2"):
        play("self.report([1])", words=2).simulator.data()
