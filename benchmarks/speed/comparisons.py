"""qhil and a peer on the same work. Each side is warmed up on a small job, and each output is looked at."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import workloads
from environments import PEERS, UnavailableError
from session import HERE, Session, require
from xdsl.context import Context

import qhil
from qhil.artefacts.plan import Plan
from qhil.compile.circuits.dialects.parsing import parse_verified
from qhil.compile.circuits.ions.convert_ion_to_rtio import ConvertIonToRtio
from qhil.compile.circuits.ions.gates_to_pulses import GatesToPulses
from qhil.compile.ir_text import new_context, parse_module
from qhil.compile.opt import DIALECTS
from qhil.compile.q1.passes.linearise import LineariseQ1CfToQ1Pass
from qhil.devices.cosimulator import Cosimulator
from qhil.devices.qblox.simulator.cluster import ClusterSimulator
from qhil.devices.qblox.simulator.sequence_check import check_sequence
from qhil.runners import preparing

QUBIT_TOML, GATE_TOML = (workloads.CONFIGS / "benches" / "ion_chain" / f"{name}.toml" for name in ("qubit", "gate"))


@dataclass(frozen=True)
class Row:
    work: str
    ours_s: float
    peer: str
    theirs_s: float | str
    """Or why there is no figure."""
    target: float | None = None


def _attempt(measure: Callable[[], float]) -> float | str:
    try:
        return measure()
    except UnavailableError as error:
        return str(error)


def _named(peer: str) -> str:
    return f"{peer} {PEERS[peer].version}"


def compiled(experiment: dict[str, Any], bench: qhil.Bench | None = None) -> Plan:
    return preparing.plan_for(preparing.load(qhil.Experiment(**experiment), bench))


def ion_circuit(session: Session, gates: int) -> dict[str, Any]:
    circuit = session.written(workloads.as_qasm(workloads.random_ion_gates(gates)), ".qasm")
    return {"bench": workloads.ION_CHAIN, "circuit": circuit}


def _sequences(plan: Plan) -> list[list[Any]]:
    return [
        [{"sequence": each.sequence, "settings": each.settings} for each in batch.programs["cluster"].sequencers]
        for batch in plan.batches
    ]


def _executed(plan: Plan) -> list[Any]:
    """As `on_q1simulator.play`. Every shot is traced, and nothing listens."""
    ends = []
    for batch in plan.batches:
        simulator = ClusterSimulator(batch.programs["cluster"])
        Cosimulator({"cluster": simulator}).run([])
        for source, found in enumerate(simulator.acquisitions().values()):
            counts = [count for each in found.values() for count in each["acquisition"]["bins"]["avg_cnt"].tolist()]
            ends.append([simulator.registers(source), counts])
    return ends


def execute(session: Session) -> Iterator[Row]:
    small, plan = compiled(workloads.rabi(shots=2)), compiled(workloads.rabi())
    _executed(small)
    bare = session.ours(lambda _: _executed(plan))
    require(sum(sum(counts) for _, counts in bare.output) == 100_000, "qhil takes every shot")

    def theirs() -> float:
        timed = session.theirs("q1simulator", {"warm_up": _sequences(small), "batches": _sequences(plan)})
        require(timed.output == bare.output, "q1simulator ends with qhil's registers and bins")
        return timed.seconds

    def run(shots: int) -> qhil.Result:
        return qhil.run(qhil.Experiment(**workloads.rabi(shots=shots)), output=session.new_path(".nc"))

    run(2)
    whole, theirs_s = session.ours(lambda _: run(1000)), _attempt(theirs)
    _require_rabi(whole.output)
    yield Row("Execute the Q1ASM of a 100 x 1,000 Rabi", bare.seconds, _named("q1simulator"), theirs_s, 500)
    work = "`qhil.run` of that Rabi: compile, check, transmon model, result file"
    yield Row(work, whole.seconds, f"{_named('q1simulator')}, executing only", theirs_s, 30)


def _require_rabi(result: qhil.Result) -> None:
    excited = result.dataset["p1"].values
    require(excited[0] < 0.1 and excited[32] > 0.9 and excited[65] < 0.1, "the qubit makes a Rabi oscillation")


def _require_alike(session: Session, sequences: list[Any], plan: Plan) -> None:
    """A peer's sequences, executed, play for as long as qhil's, into as many bins."""
    for sequence in sequences:
        report = check_sequence(session.written(json.dumps(sequence), ".json"), "QRM")
        require(abs(report.duration_ns / plan.duration_ns - 1) < 0.01, "the peer's program lasts as long as qhil's")
    bins = sum(each["num_bins"] for each in sequences[1]["acquisitions"].values())
    require(bins == plan.batches[0].points, "the peer has a bin for each point")


def _plays(sequence: Any) -> int:
    return len(re.findall(r"^\s*play\s", sequence["program"], re.MULTILINE))


def _compile_for_qblox(session: Session, peer: str, job: Any, plan: Plan, plays: int) -> float:
    timed = session.theirs(peer, job)
    _require_alike(session, timed.output, plan)
    require(_plays(timed.output[0]) == plays, f"{peer} emits {plays} plays")
    return timed.seconds


def compile_rabi(session: Session) -> Iterator[Row]:
    """The peer's hardware configuration is built beforehand, and so is qhil's `Bench`, but for the second row."""
    bench = qhil.Bench(**workloads.WIRING)
    compiled(workloads.rabi(points=10))
    ours = session.ours(lambda _: compiled(workloads.rabi(), bench))
    from_files = session.ours(lambda _: compiled(workloads.rabi()))
    require(_plays(_sequences(ours.output)[0][0]["sequence"]) == 1, "qhil makes a real-time loop")
    theirs = _attempt(lambda: _compile_for_qblox(session, "qblox-scheduler", {"points": 100}, ours.output, 1))
    yield Row("Build and compile that Rabi, as a real-time loop", ours.seconds, _named("qblox-scheduler"), theirs, 1)
    work = "The same, with qhil reading its bench from YAML"
    yield Row(work, from_files.seconds, _named("qblox-scheduler"), theirs, 1.5)


def compile_gates(session: Session) -> Iterator[Row]:
    gates, bench = workloads.random_gates(5000), qhil.Bench(**workloads.WIRING)
    compiled(workloads.gate_sequence(gates[:50]), bench)
    ours = session.ours(lambda _: compiled(workloads.gate_sequence(gates), bench))
    require(_plays(_sequences(ours.output)[0][0]["sequence"]) == len(gates), "qhil plays each gate")
    for peer, target in (("qblox-scheduler", 5), ("q1pulse", 1)):
        theirs = _attempt(lambda peer=peer: _compile_for_qblox(session, peer, {"gates": gates}, ours.output, 5000))
        yield Row("Build and compile 5,000 random gates for Qblox", ours.seconds, _named(peer), theirs, target)


def whole_check(session: Session) -> Iterator[Row]:
    example = workloads.CONFIGS / "experiments" / "rabi.yaml"

    def theirs() -> float:
        command = [session.programs_of("qblox-scheduler") / "python", HERE / "on_qblox_scheduler.py", "once"]
        session.run(command)
        timed = session.stopwatch.median(lambda _: session.run(command))
        _require_alike(session, json.loads(timed.output.stdout), preparing.plan_for(preparing.load(example)))
        return timed.seconds

    session.qhil("check", example)
    ours = session.stopwatch.median(lambda _: session.qhil("check", example))
    require("the programs play what was asked" in ours.output.stdout, "qhil checks the example")
    peer = f"{_named('qblox-scheduler')}, importing and compiling"
    yield Row("Whole process: `qhil check rabi.yaml`", ours.seconds, peer, _attempt(theirs), 3)


def _catalyst(session: Session, count: int) -> tuple[float, float]:
    """The whole pipeline, and the part of that which Catalyst's own report gives to `convert-ion-to-rtio`."""
    devices = {"spi_urukul0": {"channel": 8}, "ttl_urukul0_io_update": {"channel": 9}}
    devices |= {"ttl_urukul0_sw0": {"channel": 10}, "urukul0_ch0": {"chip_select": 4}}
    database = {"device_db": {name: {"arguments": arguments} for name, arguments in devices.items()}}
    tomls = f"device-toml-loc={QUBIT_TOML} qubit-toml-loc={QUBIT_TOML} gate-to-pulse-toml-loc={GATE_TOML}"
    database_file = session.written(json.dumps(database), ".json")
    pipeline = (
        f"builtin.module(func.func(gates-to-pulses{{{tomls}}}),"
        f"convert-ion-to-rtio{{device_db={database_file}}},convert-rtio-event-to-artiq)"
    )
    catalyst = session.programs_of("Catalyst") / "catalyst"
    command = [catalyst, "--tool=opt", "--mlir-timing", f"--pass-pipeline={pipeline}"]
    session.run(command, workloads.as_catalyst(workloads.random_ion_gates(10)))
    gates = workloads.random_ion_gates(count)
    timed = session.stopwatch.median(lambda text: session.run(command, text), lambda: workloads.as_catalyst(gates))
    require(timed.output.stdout.count("@rtio_output(") >= 2 * len(gates), "Catalyst switches each gate on and off")
    share = re.search(r"\(\s*([\d.]+)%\)\s+IonToRTIOPass", timed.output.stderr)
    require(share, "Catalyst times its passes")
    return timed.seconds, timed.seconds * float(share[1]) / 100


def _ion_to_rtio(session: Session, count: int) -> float:
    gates = workloads.random_ion_gates(count)
    circuit = parse_verified(workloads.as_catalyst(gates), "circuit.mlir")
    GatesToPulses(str(QUBIT_TOML), str(GATE_TOML)).apply(Context(), circuit)

    def convert(module: Any) -> Any:
        ConvertIonToRtio().apply(Context(), module)
        return module

    timed = session.ours(convert, circuit.clone)
    require(sum(op.name == "rtio.pulse" for op in timed.output.walk()) == workloads.tones_of(gates), "every tone")
    return timed.seconds


def _ion_gates(session: Session, count: int, target: int) -> Iterator[Row]:
    compiled(ion_circuit(session, 10))
    experiment = ion_circuit(session, count)
    ours = session.ours(lambda _: compiled(experiment))
    require(len(ours.output.batches[0].programs["kasli"].source) > 50 * count, "qhil's kernel lists the gates")
    qhil.check(qhil.Experiment(**experiment))
    try:
        whole, alone = _catalyst(session, count)
    except UnavailableError as error:
        whole = alone = str(error)
    yield Row(f"{count:,} ion gates, circuit to finished kernel", ours.seconds, _named("Catalyst"), whole, target)
    yield Row(
        f"{count:,} ion gates, `convert-ion-to-rtio` alone", _ion_to_rtio(session, count), _named("Catalyst"), alone
    )


def linearise(session: Session) -> Iterator[Row]:
    small, text = workloads.chained_diamonds(50), workloads.chained_diamonds(5000)

    def verified_pass(module: Any) -> Any:
        module.verify()
        LineariseQ1CfToQ1Pass().apply(Context(), module)
        module.verify()
        return module

    verified_pass(parse_module(new_context(DIALECTS), small, "small.mlir"))
    ours = session.ours(verified_pass, parse_module(new_context(DIALECTS), text, "diamonds.mlir").clone)

    def theirs() -> float:
        timed = session.theirs("QAT", {"warm_up": small, "text": text})
        require(timed.output == [op.name for op in ours.output.walk()], "QAT leaves the same ops, in the same order")
        return timed.seconds

    yield Row(
        "`linearise-q1-cf-to-q1` with verification, 5,000 blocks", ours.seconds, _named("QAT"), _attempt(theirs), 10
    )


def ion_scan(session: Session) -> Iterator[Row]:
    example = workloads.CONFIGS / "experiments" / "ion_scan.yaml"
    qhil.run(example, output=session.new_path(".nc"))
    ours = session.ours(lambda _: qhil.run(example, output=session.new_path(".nc")))
    require(ours.output.status == "passed", "the fit finds the ion's line")
    bench_s = preparing.plan_for(preparing.load(example)).duration_ns / 1e9
    yield Row("`qhil.run` of `ion_scan.yaml`: compile, check, ion model, fit", ours.seconds, "the bench", bench_s, 30)


def transmons(session: Session) -> Iterator[Row]:
    def beside_the_bench(work: str, experiment: dict[str, Any], target: int | None) -> tuple[Row, qhil.Result]:
        def run(**changes: Any) -> qhil.Result:
            return qhil.run(qhil.Experiment(**experiment | changes), output=session.new_path(".nc"))

        run(shots=2)
        ours, bench_s = session.ours(lambda _: run()), compiled(experiment).duration_ns / 1e9
        return Row(f"`qhil.run` of {work}", ours.seconds, "the bench", bench_s, target), ours.output

    three_levels = session.written(workloads.three_level_bench(), ".yaml")
    for levels, bench in (("two", workloads.TRANSMON), ("three", three_levels)):
        row, result = beside_the_bench(f"a 100 x 1,000 Rabi, {levels} levels", workloads.rabi() | {"bench": bench}, 10)
        _require_rabi(result)
        yield row
    yield beside_the_bench("a 20 x 5,000 Rabi on the five qubits of `configs/chip`", workloads.chip_rabi(5000), None)[0]


ROWS: dict[str, Callable[[Session], Iterator[Row]]] = {
    "execute": execute,
    "rabi": compile_rabi,
    "gates": compile_gates,
    "check": whole_check,
    "ions-1k": lambda session: _ion_gates(session, 1000, 2),
    "ions-10k": lambda session: _ion_gates(session, 10_000, 30),
    "linearise": linearise,
    "ion-scan": ion_scan,
    "transmons": transmons,
}
