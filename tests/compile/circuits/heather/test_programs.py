"""Heather to OpenQASM, held to Qiskit's reading of what we emit."""

import json
import random

import pytest
from qiskit import qasm2
from qiskit.quantum_info import Statevector

from qhil import InputError
from qhil.compile.circuits.heather.module import compile_heather
from qhil.heather import read_heather
from qhil.model.spec.files import Files

BELL = """\
type @bell_t { @s:@bool, @t:@bool }

main {
  @v:@bell_t =.{ @s=@true, @t=@false }
  @sync(@v.@s, @v.@t)
  res:bool = @v.@t * bool
  @v * i32
}
"""
TYPES = "type @side { @L @R } type @pair { @a:@bool @b:@u2 } type @nest { @p:@pair @d:@side n:u8 }\n"


@pytest.fixture
def hat(tmp_path):
    def write(text, name="program.hat"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def outcomes(path):
    """The probability of each combination of cast values. Also asserts that every ancilla ends in |0>."""
    _, emitted = compile_heather(path, Files())
    circuit = qasm2.loads(emitted.text, strict=True)
    qasm2.loads(emitted.text, custom_instructions=qasm2.LEGACY_CUSTOM_INSTRUCTIONS)
    measures = [each for each in circuit.data if each.name == "measure"]
    qubit_of = {circuit.find_bit(m.clbits[0]).index: circuit.find_bit(m.qubits[0]).index for m in measures}
    assert len(set(qubit_of.values())) == len(measures)
    ancillas = [circuit.find_bit(qubit).index for each in circuit.qregs if each.name == "ancilla" for qubit in each]
    found = {}
    for state, probability in enumerate(Statevector(circuit.remove_final_measurements(False)).probabilities()):
        if probability > 1e-12:
            assert not any(state >> ancilla & 1 for ancilla in ancillas)
            key = tuple(sum((state >> qubit_of[b] & 1) << n for n, b in enumerate(bits)) for _, bits in emitted.casts)
            found[key] = found.get(key, 0) + probability
    return found


def statements(qasm):
    return [code for line in qasm.splitlines() if (code := line.partition("//")[0].strip())]


def test_the_specs_example_gives_the_specs_output(hat):
    module = read_heather(hat(BELL))
    assert statements(module.qasm) == [
        "OPENQASM 2.0;",
        'include "qelib1.inc";',
        "qreg qv_qs[1];",
        "qreg qv_qt[1];",
        "creg res[1];",
        "x qv_qs[0];",
        "cx qv_qs[0], qv_qt[0];",
        "measure qv_qt -> res;",
    ]
    (program,) = module.programs
    assert (program.variable, program.total_qubits, program.classical_bits) == ("@v", 2, 1)


def test_a_file_as_people_save_it(hat):
    typed = "\ufeff/* a\r\n block */ /- old -/\r\n" + BELL.replace("\n", " // note\r\n").replace("  ", "\t;")
    for text in (typed, typed.replace("\r\n", "\r")):
        assert read_heather(hat(text)).qasm == read_heather(hat(BELL)).qasm


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("@x:@u4 = @5 r:u8 = @x * u8", {(5,): 1}),
        ("@x:@u3 = @not(@1) r:u8 = @x * u8", {(6,): 1}),
        ("r:u32 = @redim(@0) * u32", {(n,): 0.25 for n in range(4)}),
        ("r:u8 = @3:@u8 * u8", {(3,): 1}),
        ("@x:@u2 @x = @2 r:u8 r = @x * u8", {(2,): 1}),
        ("@v:@pair @v.{ @b=@3 } r:u8 = @v * u8", {(6,): 1}),
        ("@v:@pair @v.@a = @true r:u8 = @v * u8", {(1,): 1}),
        ("@v:@nest =.{ @p=.{ @a=@true @b=@2 } @d=@side.@R n=7 } r:nest = @v * nest", {(1, 2, 1): 1}),
        ("@v:@nest @v.{ @p=@pair.{ @b=@1 @a=@false } n=2 } @nez(@v.n @not(@v.@p.@b)) print(@v * u8)", {(6,): 1}),
        ("@a:@bool @b:@bool @sync(@redim(@a) @b) x:bool = @a*bool y:bool = @b*bool", {(0, 0): 0.5, (1, 1): 0.5}),
        ("@a:@bool = @true @b:@u3 @sync(@a @b) r:u8 = @b * u8", {(7,): 1}),
        ("@a:@u2 = @2 @b:@u2 = @3 @sync(@a @b) r:u8 = @b * u8", {(1,): 1}),
        ("@x:@u3 = @nez(@5 @not) r:u8 = @x * u8", {(5,): 1}),
        ("@m:@u2 = @2 @x:@u2 @nez(@m @redim(@x)) r:u8 = @x * u8", {(0,): 0.5, (2,): 0.5}),
        ("@v:@pair =.{ @a=@true @b=@2 } b:u8 = @v.@b * u8 all:u8 = @v * u8 a:bool = @v.@a * bool", {(2, 5, 1): 1}),
        ("@x:@u2 = @1 @x = @not(@x) r:u8 = @x * u8", {(2,): 1}),
        ("@v:@pair =.{ @a=@true @b=@2 } @if(@v.@a: @v.@b = @not(@v.@b)) r:u8 = @v * u8", {(3,): 1}),
        ("@v:@nest =.{ @p=.{ @a=@true @b=@2 } @d=@side.@L n=7 } r:nest = @v * nest b:u2 = r.p.b", {(1, 2, 0, 2): 1}),
        ("@a:@bool = @true @v:@pair =.{ @a=@a @b=@0 } r:u8 = @v * u8", {(1,): 1}),
    ],
)
def test_casts_give_the_right_values(hat, body, expected):
    assert outcomes(hat(f"{TYPES} main {{ {body} }}")) == pytest.approx(expected)


def test_functions_act_on_their_arguments_and_return_values(hat):
    text = """
        type @bell_t { @s:@bool @t:@bool }
        fn @entangle(@a:@bool @b:@bool) { @redim(@a) @sync(@a @b) }
        fn @bell() @bell_t { @p:@bell_t @entangle(@b=@p.@t @a=@p.@s) ::@p }
        fn read(@p:@bell_t) u8 { ::@p * u8 }
        main { @one:@bell_t = @bell() @not(@one.@t) x:u8 = read(@one) y:u8 = read(@bell()) }
    """
    assert outcomes(hat(text)) == pytest.approx({(x, y): 0.25 for x in (1, 2) for y in (0, 3)})


def test_a_function_takes_a_classical_twin(hat):
    text = TYPES + "fn show(s:side) { print(s) } main { @s:@side = @side.@R show(@s * side) }"
    assert outcomes(hat(text)) == {(1,): 1}


def test_nez_uses_ancillas_and_returns_them_to_zero(hat):
    path = hat("main { @x:@u4 = @redim(@0) @f:@bool = @nez(@x) x:u8 = @x * u8 f:bool = @f * bool }")
    assert outcomes(path) == pytest.approx({(x, int(x != 0)): 1 / 16 for x in range(16)})
    (program,) = read_heather(path).programs
    assert [(each.name, each.ancillas) for each in program.instructions] == [("@redim", 0), ("@nez", 2)]
    assert (list(program.variables), program.total_qubits) == (["@x", "@f"], 7)
    assert "ancilla[1]" in read_heather(path).qasm


def test_ancillas_are_reported_summed_and_emitted_reused(hat):
    module = read_heather(hat("main { @x:@u3 @b:@bool" + " @if(@nez(@x): @not(@b))" * 2 + " b:bool = @b * bool }"))
    assert module.programs[0].ancillas == 4
    assert "qreg ancilla[2];" in module.qasm


@pytest.mark.parametrize("seed", range(30))
def test_nested_conditions_agree_with_classical_logic(hat, seed):
    chance, widths = random.Random(seed), {"@a": 1, "@b": 1, "@c": 2, "@d": 2}

    def block(free, depth):
        steps = []
        for _ in range(chance.randint(1, 3)):
            name, other = chance.choice(free), chance.choice(list(widths))
            if depth and (rest := [each for each in free if each != other]) and chance.random() < 0.6:
                steps.append(("if", other, block(rest, depth - 1)))
            else:
                steps.append(("sync", other, name) if other != name and widths[other] == 1 else ("not", name, name))
        return steps

    def text(steps):
        forms = {"if": "@if(@nez({}): {})", "sync": "@sync({} {})", "not": "@not({})"}
        return " ".join(forms[kind].format(a, text(b) if kind == "if" else b) for kind, a, b in steps)

    def apply(steps, values):
        for kind, a, b in steps:
            if kind == "if" and values[a]:
                apply(b, values)
            elif kind == "not" or (kind == "sync" and values[a]):
                values[b] ^= 2 ** widths[b] - 1

    steps, values = block(list(widths), 3), {name: chance.randrange(2**width) for name, width in widths.items()}
    literals = {n: f"@u2 = @{v}" if widths[n] == 2 else f"@bool = @{str(bool(v)).lower()}" for n, v in values.items()}
    casts = " ".join(f"r{name[1:]}:u8 = {name} * u8" for name in widths)
    path = hat(f"main {{ {' '.join(f'{n}:{v}' for n, v in literals.items())} {text(steps)} {casts} }}")
    apply(steps, values)
    assert outcomes(path) == pytest.approx({tuple(values.values()): 1})


def test_only_what_a_cast_depends_on_is_emitted(hat):
    module = read_heather(hat("main { @idle:@u8 = @255 @a:@bool = @true @b:@bool @a * bool r:bool = @b * bool }"))
    assert [(each.variable, each.classical_bits) for each in module.programs] == [("@a", 0), ("@b", 1)]
    assert "qidle" not in module.qasm


def test_register_names_are_legal_and_never_collide(hat):
    names = ["x", "Res", "my-res", "my_res", "measure", "pi", "qv_qs", "größe", "cx", "sx", "rccx", "input", "ancilla"]
    casts = " ".join(f"{name}:bool = @true * bool" for name in names)
    text = f"type @t {{ @s:@bool }} main {{ @v:@t @v_qs:@bool @v-qs:@bool @v * u8 @v_qs * u8 @v-qs * u8 {casts} }}"
    assert outcomes(hat(text)) == pytest.approx({(1,) * len(names): 1})


def test_types_and_functions_may_come_from_other_files(hat):
    hat("type @pair { @a:@bool @b:@bool }", "hat_types/geo.hat")
    hat("use(type:geo.@pair fn:ops.@flip) fn @flip(@p:@pair) { @not(@p.@b) } fn @none() { }", "ops.hat")
    assert outcomes(hat("use(fn:[ops.{@flip @none}]) main { @p:@pair @flip(@p) r:u8 = @p * u8 }")) == {(2,): 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("main { @v:^@bel }", "unknown type '@bel'"),
        ("type @t { @a:^@nope }", "unknown type '@nope'"),
        ("main { @v:@pair @not(@v.^@c) }", "'@pair' has no member '@c'"),
        ("main { @v:@pair =.{ ^@z=@true } }", "has no member '@z'"),
        ("main { @v:@pair =^.{ @a=@true } }", "the member '@b' has no value"),
        ("main { @v:@side = @side.^@M }", "has no variant '@M'"),
        ("type @t { @a:@u } type @u { @b:^@t }", "recursive: @t -> @u -> @t"),
        ("type ^@e { @A @B @C }", "two variants, and '@e' has 3"),
        ("type ^@e { @A }", "two variants, and '@e' has 1"),
        ("type t { ^@a:@bool }", "classical type 't' has the quantum member"),
        ("type @t { @a:@bool ^@a:@u2 }", "lists '@a' twice"),
        ("type ^@pair { @a:@bool }", "a type '@pair' already"),
        ("main { @x:@u2 = ^@4 }", "the literal @4 overflows '@u2'"),
        ("main { ^@256 * u32 }", "the literal @256 overflows '@u8'"),
        ("main { @x:@u2 = ^@-1 }", "overflows"),
        ("main { n:u8 = ^256 }", "overflows 'u8'"),
        ("main { @x:@u2 r:bool = ^@x * bool }", "the cast overflows"),
        ("main { @x:@u8 ^@x * i8 }", "the cast overflows"),
        ("main { @x:@u2 r:side = ^@x * side }", "the cast overflows"),
        ("main { @x:@u2 ^@nez(@4 @not(@x)) }", "the mask 4 overflows"),
        ("main { @v:@pair r:bool = @v.@a * bool @not(^@v.@b) }", "used after measurement"),
        ("main { @a:@bool @b:@bool @a * bool @if(^@a: @not(@b)) }", "used after measurement"),
        ("main { @a:@bool @b:@bool = @a @not(^@a) }", "after its qubits were moved"),
        ("main { @v:@pair ^@b:@bool = @v.@a }", "cannot be moved"),
        ("main { @a:@bool = @true ^@a = @false }", "has a value already"),
        ("main { @a:@bool ^@a:@bool }", "declared already"),
        ("main { @a:@bool r:bool = ^@a }", "gives a '@bool', where a 'bool' belongs"),
        ("main { ^a:@bool }", "classical name"),
        ("main { @a:@bool ^@sync(@a @a) }", "share a qubit"),
        ("main { @a:@u2 @b:@u3 ^@sync(@a @b) }", "has 2 qubits"),
        ("main { @v:@bool ^@sync(@v) }", "'@v' has one qubit, and '@sync' needs two"),
        ("main { @a:@bool @if(@a: ^@not(@a)) }", "its own condition"),
        ("main { @a:@bool @if(@a: ^@a * bool) }", "cannot cast"),
        ("type side { R L } main { @s:@side r:side = ^@s * side }", "list 'L' in different places"),
        ("main { @s:@side r:^@side = @s * @side }", "a cast gives a classical value"),
        ("main { @s:@side ^r = @s * side }", "'r' is not declared"),
        ("main { @v:@pair r:pair = @v * pair print(r.^c) }", "'pair' has no member 'c'"),
        ("main { @v:@nest @v.n = 1 @v.^n = 2 }", "has a value already"),
        ("main { @v:@nest @if(@v.@p.@a: @v.^n = 2) }", "cannot assign"),
        ("main { @a:@bool @b:@bool ^@sync(@a @b) * u8 }", "no value to cast"),
        ("fn @f() ^@nope { ::@true }", "unknown type '@nope'"),
        ("main { @a:@bool @b:@bool @if(@a: @nez(0 @not(@b))) ^@a = @true }", "has a value already"),
        ("main { @not(^@b) }", "unknown name '@b'"),
        ("main { ^@add(@1 @2) }", "unknown function '@add'"),
        ("fn @f(@a:@bool) { ^@f(@a) } main { @f(@true) }", "does not support recursion"),
        ("fn @f(@a:@bool) { } main { ^@f() }", "do not fit '@f'"),
        ("fn ^@f() @bool { } main { @f() }", "both a result type"),
        ("main { r:bool = @true * bool if(^r: print(1)) }", "does not support working on a cast's value"),
        ("main { match(1) { ^true: print(1) } }", "this gives a 'bool', where a 'int' belongs"),
        ("main { x:u8 = ^add(200 100) }", "300 overflows 'u8'"),
        ("main { x:u8 = 1 y:i8 = 1 ^lt(x y) }", "'lt' is given a 'u8' and a 'i8'"),
        ("main { ^div(1 0) }", "divides by zero"),
        ('main { ^"1" * u8 }', "a 'str' cannot be cast to 'u8'"),
        ("main { ^@3 * f64 }", "does not support a cast of qubits to 'f64'"),
        ("type p { x:u8 } main { a:p =.{ x=1 } a.^x = 2 }", "'x' has a value already"),
        ("const n:u8 = 1 main { ^n = 2 }", "'n' is not declared"),
        ("type @r { ^@A{ @v:@u2 } @B }", "does not support quantum variants with members"),
        ("type r { A{ v:u8 } B } main { x:r = r.^A }", "needs its members"),
        ("type r { A{ v:u8 w:u8 } B } main { x:r = ^r.A.v=1 }", "'w' has no value"),
        ("type r { A{ v:u8 } B } main { x:r = r.^B.v=1 }", "no variant 'B' with members"),
        ("type r { A{ v:u8 } B } main { x:r = r.B print(x.^A.v) }", "holds the variant 'B', not 'A'"),
        ("type r { A{ v:u8 } B } main { x:r = r.B ^x.A.v = 1 }", "'x' has a value already"),
        ("type r { A{ v:u8 } B } main { ^@true * r }", "does not support a cast of qubits to 'r'"),
        ("type r { A{ v:^r } B }", "is recursive"),
        ("type p { x:u8 } main { a:p = ^q.{ x=1 } }", "unknown type 'q'"),
        ("main { x:u8 y:u8 = ^x = 1 }", "an assignment gives no value"),
        ("main { print(2 ^* 3) }", "names no type"),
        ("main { n<mut>:u8 = 1 r:u8<&> = ^n }", "does not support a reference to a <mut> variable"),
        ('main { print(^"{n}") }', "unknown name 'n'"),
        ("^metafn f() { }", "does not support 'metafn'"),
        ("main { ^let x:u8 = 1 }", "does not support 'let'"),
        ("main { @q:@bool = ^|0> }", "does not support kets"),
        ("fn f() ^-> u8 { ::1 }", "does not support '->'"),
        ("main { @a:^[@bool] }", "does not support arrays"),
        ('main { print(^"hi) }', "this string never ends"),
        ("main { x:u8 = ^1.5 }", "this gives a 'float', where a 'u8' belongs"),
        ("main { x^<ref>:u8 }", "does not support modifiers"),
        ("main { @a:^} }", "'}' is not expected"),
        ("main { ^/* on and on", "never ends"),
        ("main { @a:^@bool", "ends too early"),
        ("use(fn:^nowhere.f)", "there is no file"),
    ],
)
def test_errors_give_line_and_column(hat, text, cause):
    with pytest.raises(InputError) as caught:
        read_heather(hat(TYPES + text.replace("^", "")))
    assert cause in caught.value.cause
    assert (caught.value.location.line, caught.value.location.column) == (2, text.index("^") + 1)
    assert caught.value.remedy


@pytest.mark.parametrize(
    "text",
    [
        "main { " + "@not(" * 5000 + "@true" + ")" * 5000 + " }",
        "main { @true" + " * bool" * 5000 + " }",
        "main { @a:@bool " + "@if(@a: " * 5000 + ")" * 5000 + " }",
        "".join(f"type @t{n} {{ @a:@t{n + 1} }}" for n in range(5000)) + " type @t5000 { @a:@bool }",
        "type @t0 { @a:@bool }" + "".join(f"type @t{n + 1} {{ @a:@t{n} }}" for n in range(5000)),
        "type @t0 { @a:@u8 }" + "".join(f"type @t{n + 1} {{ @a:@t{n} @b:@t{n} }}" for n in range(9)) + "main{@v:@t9}",
        "fn f0() { }" + "".join(f"fn f{n + 1}() {{ f{n}() f{n}() }}" for n in range(40)) + "main { f40() }",
        "fn @f() { @u:@u8 @u * u8 } main { " + "@f() " * 100 + "}",
    ],
    ids=["calls", "casts", "conditions", "types", "types_upwards", "qubits", "steps", "variables"],
)
def test_input_past_a_limit_is_refused(hat, text):
    with pytest.raises(InputError, match="limit of"):
        read_heather(hat(text))


def test_layout_command(hat, qhil):
    path = hat(BELL.replace("@v * i32", "@x:@u3 @f:@bool = @nez(@x) f:bool = @f * bool"))
    printed = json.loads(qhil("layout", path, "--json").out)
    assert printed["types"] == {"@bell_t": 2, "@bool": 1, "@u3": 3}
    keys = ("variable", "qubits", "ancillas", "classical_bits")
    assert [[each[key] for key in keys] for each in printed["programs"]] == [["@v", 2, 0, 1], ["@f", 4, 1, 1]]
    assert qhil("layout", path, "--qasm").out == read_heather(path).qasm
    rows = [line.split() for line in qhil("layout", path).out.splitlines()]
    assert ["@t:@bool", "1", "1"] in rows
    assert ["ancillas", "of", "@nez", "4", "1"] in rows
    failed = qhil("layout", hat("main { @v:@nope }"))
    assert (failed.code, failed.err.split()[1]) == (2, f"{path}:1:11:")
