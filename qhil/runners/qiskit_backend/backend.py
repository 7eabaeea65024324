"""A bench as a `BackendV2`."""

from __future__ import annotations

import inspect
import logging
import secrets
import traceback
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from qiskit import circuit as ops
from qiskit.circuit import Parameter, QuantumCircuit
from qiskit.circuit.library import IGate
from qiskit.providers import BackendV2, JobStatus, JobV1, Options, QubitProperties
from qiskit.result import Result as QiskitResult
from qiskit.transpiler import InstructionProperties, Target

from qhil.compile.circuits.transpiling.target import gate_target
from qhil.model.circuit import IonGateCalibration
from qhil.model.scan import Scan
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import Experiment
from qhil.results.result import Result
from qhil.results.store.layout import BITS
from qhil.results.store.reader import reading
from qhil.runners import preparing
from qhil.runners.qiskit_backend.programs import AXIS, SplitCircuit, program_of, sharing, split
from qhil.runners.running import run_prepared
from qhil.support.errors import InputError, InstrumentError, suggest

_FILE = "circuits.qasm"
_CLASSIFIED = 2
_CONTROL_FLOW = {
    "if_else": ops.IfElseOp,
    "for_loop": ops.ForLoopOp,
    "while_loop": ops.WhileLoopOp,
    "switch_case": ops.SwitchCaseOp,
    "break_loop": ops.BreakLoopOp,
    "continue_loop": ops.ContinueLoopOp,
    "box": ops.BoxOp,
}


class Job(JobV1):  # type: ignore[misc]
    """A job has ended by the time that `Backend.run` returns it. `runs` has qhil's result of each of its programs."""

    _async = False

    def __init__(self, backend: Backend, experiments: Sequence[dict[str, Any]], runs: Sequence[Result]) -> None:
        super().__init__(backend, str(uuid.uuid4()))
        self.runs = tuple(runs)
        about = {"backend_name": backend.name, "backend_version": backend.backend_version, "job_id": self.job_id()}
        self._result = QiskitResult.from_dict({**about, "success": True, "results": experiments})

    def submit(self) -> None:
        raise InputError("this job has run already", "Call the backend's `run` again.")

    def result(self, timeout: float | None = None) -> QiskitResult:
        return self._result

    def status(self) -> JobStatus:
        return JobStatus.DONE


class Backend(BackendV2):  # type: ignore[misc]
    """This plays Qiskit's circuits on a bench that has a `circuits` section. Each run's file goes into `folder`."""

    def __init__(self, bench: Bench | str | Path, runner: str = "sim", *, folder: str | Path = "results") -> None:
        self._bench = bench if isinstance(bench, Bench) else Path(bench).resolve()
        self._runner = runner
        self._folder = Path(folder).resolve()
        try:
            with _written("bit c = measure $0;") as path:
                scan = preparing.load(Experiment(circuit=str(path)), self._bench)
        except InputError as error:
            error.location = None if error.location and error.location.file.startswith("<") else error.location
            raise
        preparing.runner_named(scan.wiring, runner)
        self._target = _target_of(scan)
        super().__init__(
            name=f"qhil_{scan.wiring.name}", description=f"a qhil bench, on the runner '{runner}'", backend_version="1"
        )

    @property
    def target(self) -> Target:
        """Aer is refused the target, without which it cannot copy a backend.

        IBM's runtime sampler, the default of qiskit-experiments, runs such a copy in place of any backend that is not
        IBM's, and tells that backend nothing. Its counts would pass for the bench's. The refusal is logged too, as
        qiskit-experiments hides its text.
        """
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(inspect.currentframe()))
        if any(module.startswith("qiskit_aer.") for module in callers):
            cause = "Aer was about to simulate these circuits in place of the bench"
            remedy = "Use `BackendSamplerV2(backend=backend)` as the sampler, or give an experiment `backend_run=True`."
            logging.getLogger("qhil").error("%s", error := InputError(cause, remedy))
            raise error
        return self._target

    @property
    def max_circuits(self) -> None:
        return None

    @classmethod
    def _default_options(cls) -> Options:
        return Options(
            shots=1024,
            memory=False,
            seed_simulator=None,
            max_turns=None,
            wait=False,
            meas_level=_CLASSIFIED,
            meas_return="avg",
        )

    def run(self, run_input: QuantumCircuit | Iterable[QuantumCircuit], **options: Any) -> Job:
        """Check every circuit, and only then play them. With no `seed_simulator`, each run has a new seed."""
        settings = dict(self.options.items())
        for name in options.keys() - settings.keys():
            raise InputError(f"a qhil backend has no option '{name}'", suggest(name, settings))
        settings |= {name: value for name, value in options.items() if value is not None}
        if settings["meas_level"] != _CLASSIFIED:
            remedy = "Use `meas_level=2`. A transmon's I and Q are in the datasets of the job's `runs`."
            raise InputError(f"`meas_level={settings['meas_level']}` is not supported", remedy)
        circuits = [run_input] if isinstance(run_input, QuantumCircuit) else list(run_input)
        parts = [_split(number, circuit) for number, circuit in enumerate(circuits)]
        prepared = [each for group in sharing(parts) for each in self._prepared(group, circuits, settings)]
        seed = secrets.randbelow(2**31) if settings["seed_simulator"] is None else settings["seed_simulator"]
        runs: list[Result] = []
        experiments: dict[int, dict[str, Any]] = {}
        for group, program in prepared:
            path = preparing.result_path(program.scan, folder=self._folder)
            # Each program has a seed of its own, which no neighbouring `seed_simulator` gives to another.
            runs.append(run_prepared(program, path, seed + (len(runs) << 32), settings["wait"]))
            for part, shots in zip(group, _bits_of(runs[-1], group, program.scan.shots), strict=True):
                experiments[part.number] = _experiment(circuits[part.number], part, shots, settings["memory"])
        return Job(self, [experiments[number] for number in range(len(circuits))], runs)

    def _prepared(
        self, group: Sequence[SplitCircuit], circuits: Sequence[QuantumCircuit], settings: dict[str, Any]
    ) -> list[tuple[Sequence[SplitCircuit], preparing.Prepared]]:
        """A group that does not fit in one program is halved, until the circuit at fault stands alone."""
        text, keys = (
            program_of(group),
            {name: settings[name] for name in ("shots", "max_turns") if settings[name] is not None},
        )
        keys |= {"sweep": {AXIS: {"from": 0, "to": len(group) - 1, "step": 1}}} if group[1:] else {}
        try:
            with _written(text) as path:
                scan = preparing.load(Experiment(circuit=str(path), **keys), self._bench)
            return [(group, preparing.prepare(scan, self._runner))]
        except InputError as error:
            if not group[1:]:
                raise _of_circuit(error, group[0].number, circuits[group[0].number], text) from None
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        return [each for half in halves for each in self._prepared(half, circuits, settings)]


@contextmanager
def _written(text: str) -> Iterator[Path]:
    """The result file keeps the text, so the file is needed only while it is read."""
    with TemporaryDirectory() as folder:
        (path := Path(folder, _FILE)).write_text(text, encoding="utf-8")
        yield path


def _split(number: int, circuit: Any) -> SplitCircuit:
    if not isinstance(circuit, QuantumCircuit) or not circuit.num_qubits:
        raise InputError(f"item {number} is not a circuit with qubits", "Give a `QuantumCircuit`, or a list of them.")
    try:
        return split(number, circuit)
    except InputError as error:
        raise _of_circuit(error, number, circuit, "") from None


def _of_circuit(error: InputError, number: int, circuit: QuantumCircuit, text: str) -> InputError:
    """The user has never seen the program's file, so its line is quoted."""
    at = error.location
    is_ours = at is not None and (at.file.endswith(_FILE) or at.file.startswith("<"))
    line = f", at `{text.splitlines()[at.line - 1].strip()}`" if at and at.file.endswith(_FILE) and at.line else ""
    remedy = error.remedy.replace("Give the experiment `max_turns`", "Give `run` the option `max_turns`")
    remedy = remedy.replace("`transpile: true`", "`qiskit.transpile(circuit, backend)`")
    return type(error)(f"circuit {number} ('{circuit.name}'){line}: {error.cause}", remedy, None if is_ours else at)


def _bits_of(result: Result, group: Sequence[SplitCircuit], shots: int) -> Any:
    """Return the bits by circuit, shot and place."""
    if result.status != "passed":
        raise InstrumentError(f"the run ended as '{result.status}'", f"`qhil report {result.path}` says why.")
    if not group[0].clbits:
        return np.zeros((len(group), shots, 0), np.uint8)
    with reading(result.path) as file:
        return file.array(BITS).reshape(len(group), shots, -1)


def _experiment(circuit: QuantumCircuit, part: SplitCircuit, shots: Any, has_memory: bool) -> dict[str, Any]:
    rows: Any = np.packbits(shots[:, np.argsort(part.clbits)], axis=1, bitorder="little") if part.clbits else []
    memory = [hex(int.from_bytes(row.tobytes(), "little")) for row in rows]
    header = {
        "name": circuit.name,
        "metadata": circuit.metadata,
        "n_qubits": circuit.num_qubits,
        "memory_slots": circuit.num_clbits,
        "creg_sizes": [[register.name, register.size] for register in circuit.cregs],
    }
    data = {"counts": dict(Counter(memory))} | ({"memory": memory} if has_memory else {})
    return {"shots": len(shots), "success": True, "meas_level": _CLASSIFIED, "header": header, "data": data}


def _target_of(scan: Scan) -> Target:
    assert scan.circuit is not None
    calibration = scan.circuit.calibration
    qubits = range(len(calibration.qubits))
    target, singles = gate_target(calibration, qubits), [(qubit,) for qubit in qubits]
    if isinstance(calibration, IonGateCalibration):
        measures = [InstructionProperties(duration=calibration.detection_s) for _ in qubits]
    else:
        readouts, channels = [each.measure for each in calibration.qubits], scan.wiring.channels
        lengths_ns = [each.span_ns.maximum + channels[each.pulse.channel].time_of_flight_ns for each in readouts]
        measures = [InstructionProperties(duration=float(length_ns) / 1e9) for length_ns in lengths_ns]
        hertz = [each.x90.frequency_hz for each in calibration.qubits]
        target.qubit_properties = [QubitProperties(frequency=each and float(each.constant)) for each in hertz]
    target.add_instruction(ops.Measure(), dict(zip(singles, measures, strict=True)))
    target.add_instruction(IGate(), {single: InstructionProperties(duration=0.0) for single in singles})
    for instruction in (ops.Reset(), ops.Delay(Parameter("duration"))):
        target.add_instruction(instruction, dict.fromkeys(singles))
    for name, kind in _CONTROL_FLOW.items():
        target.add_instruction(kind, name=name)
    return target
