"""`gates-to-pulses` and `convert-ion-to-rtio` against what Catalyst made of the same circuits."""

import json
from pathlib import Path

import pytest
from xdsl.dialects import scf

from qhil.compile.circuits.dialects import rtio
from qhil.compile.circuits.dialects.parsing import parse_verified
from qhil.compile.circuits.ir import constant_of, qnode_of
from qhil.compile.opt import optimise
from qhil.support.errors import InputError
from tests import support
from tests.compile.circuits.benches import ion_bench, transmon_bench

CASES = Path(__file__).parent / "catalyst_cases"
TOMLS = support.BENCHES / "ion_chain"
TO_PULSES = f'gates-to-pulses{{qubit-toml-loc="{TOMLS}/qubit.toml" gate-to-pulse-toml-loc="{TOMLS}/gate.toml"}}'
FORMS = {"ion.mlir": "", "ion.generic.mlir": "", "circuit.mlir": f"{TO_PULSES},"}


def pulses_of(case, form):
    """Reads our printed output back, and lists its pulses as `expected.json` does, with all that each waits for."""
    text = optimise(CASES / case / form, f"{FORMS[form]}convert-ion-to-rtio")
    pulses, before = [], {}

    def play(block, arguments):
        before.update(zip(block.args, arguments, strict=False))
        for op in block.ops:
            waits = frozenset().union(*(before.get(operand, ()) for operand in op.operands))
            if isinstance(op, scf.YieldOp):
                return waits
            if isinstance(op, scf.ForOp):
                for _ in range(*map(constant_of, (op.lb, op.ub, op.step))):
                    waits = play(op.body.block, [(), waits])
            elif isinstance(op, scf.IfOp):
                waits = play(op.true_region.block, [])
            elif isinstance(op, rtio.PulseOp):
                channel = op.channel.type
                numbers = dict(
                    zip(("duration_s", "frequency_hz", "phase_rad"), map(constant_of, op.operands[1:4]), strict=True)
                )
                pulses.append(
                    {
                        "channel": channel.number.data,
                        "transition": channel.qualifiers.data[0].value.data,
                        **numbers,
                        "after": waits,
                    }
                )
                waits |= {len(pulses) - 1}
            before.update(dict.fromkeys(op.results, waits))

    play(qnode_of(parse_verified(text, "output")).body.block, [])
    return pulses


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("case", sorted(path.parent.name for path in CASES.glob("*/expected.json")))
def test_catalysts_pulses(case, form):
    expected = json.loads((CASES / case / "expected.json").read_text(encoding="utf-8"))["pulses"]
    pulses = pulses_of(case, form)
    assert len(pulses) == len(expected)
    theirs = []
    for place, (pulse, wanted) in enumerate(zip(pulses, expected, strict=True)):
        assert [pulse[key] for key in ("channel", "transition", "phase_rad")] == [
            wanted[key] for key in ("channel", "transition", "phase_rad")
        ]
        assert pulse["frequency_hz"] == pytest.approx(wanted["frequency_hz"], abs=0.5)
        assert pulse["duration_s"] == pytest.approx(wanted["duration_s"], abs=1e-12)
        theirs.append(set(wanted["waits_on"]).union(*(theirs[other] for other in wanted["waits_on"])))
        on_its_ion = {other for other in theirs[place] if expected[other]["channel"] // 2 == wanted["channel"] // 2}
        assert on_its_ion <= pulse["after"] <= theirs[place]


@pytest.mark.parametrize("form", ["ion.mlir", "circuit.mlir"])
def test_the_wait_that_catalyst_loses_is_kept(form):
    pulses = pulses_of("upstream_bug_lost_wait", form)
    assert [(pulse["channel"], pulse["after"]) for pulse in pulses] == [(2, set()), (0, set()), (0, {1}), (0, {1, 2})]


@pytest.mark.parametrize("case", ["ms_2ion/rtio.mlir", "ms_2ion/rtio.generic.mlir", "loop_2ion/ion.mlir"])
@pytest.mark.parametrize("target", ["mlir", "generic"])
def test_what_catalyst_prints_is_read_and_printed_back(tmp_path, case, target):
    (tmp_path / "printed.mlir").write_text(optimise(CASES / case, target=target), encoding="utf-8")
    first, second = (
        parse_verified(path.read_text(encoding="utf-8"), "") for path in (CASES / case, tmp_path / "printed.mlir")
    )
    assert first.is_structurally_equivalent(second)


@pytest.mark.parametrize(
    ("case", "more"),
    [
        ("loop_2ion/ion.generic.mlir", ""),
        ("cnot_2ion/ion.mlir", ""),
        ("if_1ion/circuit.mlir", "sweep: {flag: {values: [0, 1]}}"),
        ("runtime_angle_1ion/ion.mlir", "sweep: {arg0: {from: -90 deg, to: 90 deg, points: 5}}"),
    ],
)
def test_catalysts_files_play_as_asked(tmp_path, case, more):
    prepared = support.checked(tmp_path, f"circuit: {CASES / case}\n{more}", ion_bench(tmp_path).read_text())
    assert "ion0.blue" in prepared.scan.channels


@pytest.mark.parametrize("form", ["ion.mlir", "circuit.mlir"])
def test_a_gate_after_a_measurement_runs(tmp_path, form):
    experiment = f"circuit: {CASES / 'measure_then_gate_1ion' / form}\nshots: 400"
    counts = support.run(tmp_path, experiment, ion_bench(tmp_path).read_text()).counts
    assert counts.keys() == {"0", "1"}
    assert counts["1"] == pytest.approx(200, abs=50)


@pytest.mark.parametrize("form", ["gates on ions", "gates on transmons", "ion dialect", "register"])
def test_a_qnodes_read_out_becomes_counts(tmp_path, form):
    path = support.ROOT / "tests" / "compile" / "filecheck" / "ion" / "runtime.mlir"
    text = optimise(path, TO_PULSES if form == "ion dialect" else "", "generic" if form == "ion dialect" else "mlir")
    if form == "register":
        text = text.replace("qubits %a, %flipped", "qreg %reg")
    (tmp_path / "qnode.mlir").write_text(text, encoding="utf-8")
    bench = (transmon_bench if form == "gates on transmons" else ion_bench)(tmp_path)
    assert support.run(tmp_path, "circuit: qnode.mlir\nshots: 10", bench.read_text()).counts == {"10": 10}


def test_a_loop_that_uses_its_counter_is_written_out(tmp_path):
    (tmp_path / "ramp.mlir").write_text("""
        func.func @ramp(%unit: f64) -> i1 attributes {qnode} {
          %c1 = arith.constant 1 : index
          %c4 = arith.constant 4 : index
          %reg = quantum.alloc(1) : !quantum.reg
          %q = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
          %turned = scf.for %i = %c1 to %c4 step %c1 iter_args(%in = %q) -> (!quantum.bit) {
            %n = arith.index_cast %i : index to i64
            %x = arith.sitofp %n : i64 to f64
            %angle = arith.mulf %x, %unit : f64
            %out = quantum.custom "RY"(%angle) %in : !quantum.bit
            scf.yield %out : !quantum.bit
          }
          %bit, %after = quantum.measure %turned : i1, !quantum.bit
          return %bit : i1
        }
    """)
    experiment = "circuit: ramp.mlir\nshots: 10\nsweep: {unit: {values: [30 deg, 60 deg]}}"
    assert list(support.run(tmp_path, experiment, ion_bench(tmp_path).read_text()).dataset["c"]) == [1, 0]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ("ms_2ion/ion.mlir", r"ion\.mlir:\d+:\d+: 'ion.ion' cannot"),
        ("ms_2ion/rtio.mlir", "this is the output of `convert-ion-to-rtio`"),
        ("if_1ion/circuit.mlir", r"circuit\.mlir:2:1: the input 'flag' has no value"),
        ("README.md", "a circuit's file cannot end in '.md'"),
    ],
)
def test_files_that_cannot_be_run(tmp_path, file, message):
    with pytest.raises(InputError, match=message):
        support.scan_of(tmp_path, f"circuit: {CASES / file}", "two_transmons")


def test_a_phase_on_the_beam_that_is_dropped_is_refused(tmp_path):
    text = (CASES / "rx_1ion" / "ion.mlir").read_text(encoding="utf-8")
    (tmp_path / "ion.mlir").write_text(text.replace("phase = 0.000000e+00", "phase = 1.5", 1), encoding="utf-8")
    with pytest.raises(InputError, match="this pulse on transition 0 has no channel, and its phase would be lost"):
        support.scan_of(tmp_path, "circuit: ion.mlir", ion_bench(tmp_path).read_text())


def write_qnode(folder, body, arguments=""):
    (folder / "qnode.mlir").write_text(
        f"""func.func @qnode({arguments}) attributes {{qnode}} {{
          %reg = quantum.alloc(1) : !quantum.reg
          %q = quantum.extract %reg[0] : !quantum.reg -> !quantum.bit
          {body}
          return
        }}""",
        encoding="utf-8",
    )
    return "circuit: qnode.mlir\nshots: 10"


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
@pytest.mark.parametrize("adjoint", ["adj", "{adjoint}"])
def test_an_adjoint_undoes_its_gate_and_bits_can_be_compared(tmp_path, make_bench, adjoint):
    body = f"""
        %there = quantum.custom "SX"() %q : !quantum.bit
        %back = quantum.custom "SX"() %there {adjoint} : !quantum.bit
        %first, %seen = quantum.measure %back : i1, !quantum.bit
        %false = arith.constant false
        %is_zero = arith.cmpi eq, %first, %false : i1
        %last = scf.if %is_zero -> (!quantum.bit) {{
          %flipped = quantum.custom "PauliX"() %seen : !quantum.bit
          scf.yield %flipped : !quantum.bit
        }} else {{
          scf.yield %seen : !quantum.bit
        }}
        %second, %done = quantum.measure %last : i1, !quantum.bit
    """
    assert support.run(tmp_path, write_qnode(tmp_path, body), make_bench(tmp_path).read_text()).counts == {"10": 10}


@pytest.mark.parametrize("make_bench", [ion_bench, transmon_bench])
@pytest.mark.parametrize(
    ("written", "arguments", "message"),
    [
        ("postselect 1", "", "mlir:4:11: `postselect` is not supported"),
        ("{postselect = 1 : i32}", "", "mlir:4:11: `postselect` is not supported"),
        ("", "%angle: tensor<?xf64>", r"mlir:1:1: an argument of type `tensor<\?xf64>` is not supported"),
    ],
)
def test_what_a_qnode_cannot_ask_for(tmp_path, make_bench, written, arguments, message):
    experiment = write_qnode(tmp_path, f"%bit, %out = quantum.measure %q {written} : i1, !quantum.bit", arguments)
    with pytest.raises(InputError, match=message):
        support.scan_of(tmp_path, experiment, make_bench(tmp_path).read_text())


def test_a_pipeline_as_catalyst_takes_it():
    path, gates = CASES / "cnot_2ion" / "circuit.mlir", TO_PULSES.replace("{", "{device-toml-loc=device.toml ", 1)
    nested = optimise(path, f"builtin.module(\n  func.func({gates}),\n  convert-ion-to-rtio)")
    assert nested == optimise(path, f"{TO_PULSES},convert-ion-to-rtio")
