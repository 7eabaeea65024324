"""From files or models to a scan."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from qhil.model import steps
from qhil.model.limits import MAX_SHOTS
from qhil.model.quantities.scope import Scope, check_name
from qhil.model.quantities.units import DECIBEL, FREQUENCY, NUMBER, TIME
from qhil.model.resolve.analysis import AnalysisResolver, collect_results
from qhil.model.resolve.axes import OwnAxes, resolve_axes
from qhil.model.resolve.calibration import Calibration, entry_spans
from qhil.model.resolve.circuit import CircuitReader, CircuitRequest, CircuitShot
from qhil.model.resolve.devices import resolve_simulated
from qhil.model.resolve.expand.blocks import with_calls_written_out
from qhil.model.resolve.expand.for_each import ForEach, WrittenOut, for_each_target
from qhil.model.resolve.expand.substitution import changed
from qhil.model.resolve.expand.targets import Target, read_targets
from qhil.model.resolve.fit_models import FindPlugin
from qhil.model.resolve.hosts import host_values, played_values, with_host_axes, with_settling_axes, without_host_reads
from qhil.model.resolve.levels import read_level
from qhil.model.resolve.overrides import check_entries, with_biases_for_the_run, with_entries_set, with_params_set
from qhil.model.resolve.reanalysis import with_analyses, with_rounds
from qhil.model.resolve.shot.checks import check_steps, steps_played
from qhil.model.resolve.shot.steps import StepResolver
from qhil.model.resolve.upkeep import with_upkeep
from qhil.model.resolve.wiring import resolve_bench
from qhil.model.scan import POINT_TIME, ResultSpec, Scan
from qhil.model.simulated import BenchNames, SimulatedDevice
from qhil.model.spec.bench import Bench
from qhil.model.spec.experiment import BlocksFile, Experiment
from qhil.model.spec.files import Files, display_name
from qhil.model.spec.json_text import as_json
from qhil.model.spec.schema import Model, reading_stored_inputs
from qhil.model.targets import Targets
from qhil.model.wiring import Channel, FullScale, Wiring
from qhil.model.yaml_text import location_of, parse_yaml
from qhil.support.errors import InputError, Location, suggest
from qhil.support.garbage import collecting_seldom

Written = TypeVar("Written", bound=Model)

# A model that was built in Python is stored under these names, so its paths are relative to the current folder.
_BUILT_EXPERIMENT, _BUILT_BENCH = Path("<experiment>"), Path("<bench>")
_RESERVED = {
    "qhil": "a group of the result file",
    "shots_unconfirmed": "a variable of the result file",
    "shots": "the number of shots",
    "shot": "a dimension of the result file",
    "shots_done": "a variable of the result file",
}


@dataclass(frozen=True)
class LoadedBench:
    path: Path
    written: Bench
    wiring: Wiring
    simulated: Mapping[str, SimulatedDevice]
    calibration: Calibration
    calibration_file: str
    scope: Scope
    files: Files
    names: BenchNames

    @property
    def is_built_in_python(self) -> bool:
        return self.path == _BUILT_BENCH


@dataclass(frozen=True)
class ScanRequest:
    """With the stored text of its files, this is enough to load the same scan again."""

    experiment: str
    bench: str
    settings: Mapping[str, str] = field(default_factory=dict)
    full_scales: Mapping[str, Mapping[str, FullScale]] = field(default_factory=dict)
    targets: Sequence[str] | None = None
    has_virtual_z: bool = False
    """A circuit is lowered again when its run is opened, and must give the pulses that the stored programs play."""
    keeps_loops: bool = False
    """Without this, each of its `while`s was written out."""
    analyses: Sequence[str] = ()
    """`qhil analyse` has laid these files over the experiment."""
    rounds: int | None = None
    """It has kept only this many rounds of a scan over time."""

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in vars(self).items() if value or key == "settings"})


def load(path: str | Path) -> Experiment:
    """Read an experiment file. Its bench is read, and its names are looked up, when it is checked or run."""
    return _read_experiment(Path(path), Files())


def _read_experiment(path: Path, files: Files) -> Experiment:
    experiment = _read(Experiment, path, files, None)
    experiment._source = path, files.read(path)
    return experiment


def _read(kind: type[Written], path: Path, files: Files, named_at: Location | None) -> Written:
    name = display_name(path)
    data = parse_yaml(files.read(path, named_at), name)
    if data is None:
        raise InputError("the file is empty", "`qhil init DIR` writes files to start from.", Location(name, 1))
    if kind is Experiment and isinstance(data, dict) and "instruments" in data:
        raise InputError("this is a bench, not an experiment", "Name the experiment's file.", Location(name, 1))
    if kind is Experiment and isinstance(data, dict) and data.keys() >= {"targets", "steps"}:
        raise InputError("this is a plan, not an experiment", "`qhil tune` runs it.", Location(name, 1))
    if (
        kind is Experiment
        and isinstance(data, dict)
        and "blocks" in data
        and data.keys() <= {*BlocksFile.written_keys()}
    ):
        remedy = "Name an experiment that has it under `include`."
        raise InputError("this is a file of blocks, not an experiment", remedy, Location(name, 1))
    return kind.model_validate(data)


def _store(model: Model, path: Path, files: Files) -> None:
    files.texts[display_name(path)] = as_json(model)


def load_bench(
    bench: Bench | str | Path,
    files: Files | None = None,
    named_at: Location | None = None,
    entries: Mapping[str, str] | None = None,
) -> LoadedBench:
    """`entries` replace those of the calibration."""
    files, scope = files or Files(), Scope()
    if isinstance(bench, Bench):
        path, written = _BUILT_BENCH, bench
        _store(bench, path, files)
    else:
        path = Path(bench)
        written = _read(Bench, path, files, named_at)
    data, calibration_file = None, ""
    if written.calibration is not None:
        source = path.parent / Path(written.calibration).expanduser()
        calibration_file = display_name(source)
        data = parse_yaml(files.read(source, written.where(written.calibration)), calibration_file)
    calibration = Calibration(with_entries_set(data, entries or {}), written.location, scope)
    wiring = resolve_bench(written, path.parent, scope, files)
    names = BenchNames(wiring.channels, dict(scope.definitions), dict(scope.empty_entries), wiring.hosts)
    names.simulated_values({})
    simulated = resolve_simulated(written, path.parent, names, files)
    return LoadedBench(path, written, wiring, simulated, calibration, calibration_file, scope, files, names)


@collecting_seldom()
def load_scan(
    experiment: Experiment | str | Path,
    bench: Bench | str | Path | None = None,
    settings: Mapping[str, str] | None = None,
    read_circuit: CircuitReader | None = None,
    files: Files | None = None,
    targets: Sequence[str] | None = None,
    seed: int | None = None,
    find_fit: FindPlugin | None = None,
) -> Scan:
    """`bench` and `targets` replace the experiment's own, and `settings` its params, `shots` or calibration entries.

    With a `seed`, the points of shuffled axes are in the order in which a run with that seed plays them.
    """
    files, settings = files or Files(), dict(settings or {})
    if not isinstance(experiment, Experiment):
        experiment = _read_experiment(Path(experiment), files)
    path = _remember(experiment, files)
    shuffle = partial(load_scan, experiment, bench, settings, read_circuit, files, targets)
    as_given, chosen = (experiment, bench), read_targets(experiment, targets)
    experiment, entries = with_params_set(with_calls_written_out(experiment, path, files), settings)
    entries = for_each_target(entries, chosen)
    named_at = None
    if bench is None:
        if experiment.bench is None:
            raise InputError(
                "the experiment names no bench", "Add `bench: FILE`, or give --bench.", experiment.location
            )
        bench, named_at = path.parent / Path(experiment.bench).expanduser(), experiment.where(experiment.bench)
    loaded = load_bench(bench, files, named_at, entries)
    check_entries(entries, loaded.scope.definitions, experiment)
    scan, (experiment, abort_if, for_whom, when) = _for_targets(experiment, loaded, chosen, seed)
    if entries:
        usual = load_bench(bench, files).wiring
        experiment, wiring = with_biases_for_the_run(experiment, loaded.written, loaded.wiring, usual)
        loaded, scan = (
            replace(loaded, wiring=wiring),
            replace(scan, wiring=wiring, set_entries=tuple(map(str, entries))),
        )
    _check_calibrated_entries(experiment, files.texts.get(loaded.calibration_file, ""))
    experiment, readings = without_host_reads(experiment, loaded.wiring.hosts)
    shot = _shot(experiment, path.parent, loaded, files, read_circuit)
    whole = WrittenOut(experiment, (*abort_if, *chain(*when)), for_whom)
    scan = _with_shot(
        scan, whole, loaded, shot, readings, find_fit or (lambda name, at: files.plugin(name, path.parent, at))
    )
    if experiment.between_batches:

        def load_upkeep(name: str) -> Scan:
            own = _read(Experiment, own_path := path.parent / Path(name).expanduser(), files, experiment.where(name))
            if own.between_batches:
                cause = "an experiment that runs between batches cannot have `between_batches` itself"
                raise InputError(cause, f"List them all in {display_name(path)}.", own.between_batches[0].location)
            return load_scan(own_path, bench, entries, read_circuit, files)

        def with_entries(values: Mapping[str, str]) -> Scan:
            return load_scan(*as_given, {**settings, **values}, read_circuit, files, targets)

        # The conditions were read together with `abort_if`, as they may use the same names.
        conditions = iter(scan.analysis.abort_if)
        analysis = replace(scan.analysis, abort_if=tuple(islice(conditions, len(abort_if))))
        scan = replace(scan, analysis=analysis, with_entries=with_entries)
        own_conditions = [list(islice(conditions, len(texts))) for texts in when]
        scan = with_upkeep(scan, experiment, own_conditions, loaded.scope, load_upkeep)
    circuits = [each.circuit for each in scan.with_its_upkeep if each.circuit]
    request = ScanRequest(
        str(path),
        str(loaded.path),
        settings,
        files.full_scales,
        targets,
        has_virtual_z=files.has_virtual_z and bool(circuits),
        keeps_loops=any(each.has_loop for each in circuits),
    )
    if seed is None and any(axis.is_shuffled for axis in scan.axes):
        scan = replace(scan, shuffle=shuffle)
    return replace(scan, inputs=dict(files.texts), plugins=tuple(files.plugins), request=request.to_json())


@reading_stored_inputs()
def reload_scan(
    request: str,
    inputs: Mapping[str, str],
    read_circuit: CircuitReader | None = None,
    device_dbs: Mapping[str, Mapping[str, object]] | None = None,
    plugins_from: Path | None = None,
    imports_fits: bool = False,
) -> Scan:
    """Load the scan whose `request` and `inputs` these are. `imports_fits` applies to its last analysis alone."""
    stored = ScanRequest(**json.loads(request))
    files = Files(inputs, device_dbs, plugins_from, full_scales=stored.full_scales)
    files.has_virtual_z = stored.has_virtual_z
    files.no_loops_because = "" if stored.keeps_loops else "the stored run began so"
    experiment = with_rounds(_read_experiment(Path(stored.experiment), files), stored.rounds)
    settings = dict(stored.settings)
    experiment, find_fit = with_analyses(experiment, stored.analyses, settings, files, imports_fits)
    scan = load_scan(experiment, stored.bench, settings, read_circuit, files, stored.targets, find_fit=find_fit)
    return replace(scan, request=request)


@reading_stored_inputs()
def reload_bench(request: str, inputs: Mapping[str, str]) -> LoadedBench:
    stored = ScanRequest(**json.loads(request))
    return load_bench(stored.bench, Files(inputs, full_scales=stored.full_scales))


def _check_calibrated_entries(experiment: Experiment, calibration_text: str) -> None:
    entries = entry_spans(calibration_text) if experiment.calibrate else {}
    for entry in experiment.calibrate:
        if entry not in entries:
            cause = f"the calibration file has no entry '{entry}' with a value of its own"
            remedy = f"{suggest(entry, entries)} An entry cannot be updated through `use`, an alias or a merge."
            raise InputError(cause, remedy, experiment.where(entry))


def _remember(experiment: Experiment, files: Files) -> Path:
    if experiment._source is None:
        _store(experiment, _BUILT_EXPERIMENT, files)
        return _BUILT_EXPERIMENT
    path, text = experiment._source
    if text is None:
        _store(experiment, path, files)
    else:
        files.texts[display_name(path)] = text
    return path


def _for_targets(
    experiment: Experiment, bench: LoadedBench, targets: Sequence[Target], seed: int | None
) -> tuple[Scan, WrittenOut]:
    """Return the scan without its steps, and the experiment with nothing left in it that depends on a target."""
    if not targets:
        abort_if = () if experiment.abort_if is None else (experiment.abort_if,)
        when = tuple(() if each.when is None else (each.when,) for each in experiment.between_batches)
        return _sweep(experiment, bench, {}, seed), WrittenOut(experiment, abort_if, Targets(), when)
    for_each = ForEach(experiment, targets, bench.scope)
    scan = _sweep(changed(experiment, params=for_each.params()), bench, for_each.own_axes(), seed)
    whole = for_each.written_out(bench.written, bench.calibration)
    return replace(scan, period_ns=scan.period_ns and scan.period_ns * len(whole.targets.turns)), whole


def _sweep(experiment: Experiment, bench: LoadedBench, own_axes: OwnAxes, seed: int | None) -> Scan:
    """Return the scan without its steps."""
    scope, location = bench.scope, experiment.location
    for name, role in _RESERVED.items():
        scope.claim(name, role, None)
    for name, text in experiment.params.items():
        check_name(name, "a param", location, dotted=True)
        scope.define_expression(name, "a param", text, experiment.where(name))
    axes = resolve_axes(experiment.sweep, scope, own_axes, seed)
    for name in experiment.params:
        scope.lookup(name)
    scan = Scan(
        location,
        bench.wiring,
        channels={},
        axes=axes,
        shots=scope.count("shots", experiment.shots, location, 1),
        steps=(),
        results={},
        period_ns=None if experiment.period is None else scope.constant_ns("period", experiment.period, location),
        period_location=experiment.where(experiment.period),
        keep_shots=experiment.keep == "shots",
        idle_between_shots=experiment.between_shots == "idle",
        allow_jitter=experiment.allow_jitter,
        simulated=bench.simulated,
        bench_names=bench.names,
        calibration_file=bench.calibration_file,
    )
    if scan.points * scan.shots > MAX_SHOTS:
        cause = f"{scan.points:,} points times {float(scan.shots):g} shots is past the limit of {MAX_SHOTS:,}"
        raise InputError(cause, "Use fewer points or shots.", experiment.where(experiment.shots))
    scope.describe_point = scan.describe_point
    return scan


def _shot(
    experiment: Experiment, folder: Path, bench: LoadedBench, files: Files, read_circuit: CircuitReader | None
) -> CircuitShot:
    if (experiment.sequence is None) == (experiment.circuit is None):
        raise InputError(
            "an experiment has either a `sequence` or a `circuit`", "Give one of them.", experiment.location
        )
    resolver = StepResolver(bench.wiring.channels, bench.calibration, bench.scope, files)
    if experiment.circuit is None:
        if experiment.transpile or experiment.max_turns is not None:
            key = "transpile" if experiment.transpile else "max_turns"
            raise InputError(
                f"`{key}` is for a `circuit`, and this has a `sequence`", "Remove it.", experiment.location
            )
        return CircuitShot(resolver.block(experiment.sequence or (), {}))
    location = experiment.where(experiment.circuit)
    if read_circuit is None:
        raise InputError("circuits cannot be run here", "Write the experiment as a `sequence`.", location)
    path = folder / Path(experiment.circuit).expanduser()
    return read_circuit(
        CircuitRequest(
            path,
            location,
            bench.written,
            bench.path.parent,
            bench.wiring,
            bench.calibration,
            bench.scope,
            resolver,
            files,
            experiment,
        )
    )


def _with_shot(
    scan: Scan,
    whole: WrittenOut,
    bench: LoadedBench,
    shot: CircuitShot,
    readings: Sequence[ResultSpec],
    find_plugin: FindPlugin,
) -> Scan:
    scope, experiment = bench.scope, whole.experiment
    if shot.computed:
        experiment = experiment.model_copy(update={"compute": {**shot.computed, **experiment.compute}})
    distinct = steps.distinct(shot.steps)
    channels = _named_channels(experiment, distinct, bench)
    played, values = set(scope.used_axes), host_values(experiment, bench.wiring.hosts, scope)
    keep_shots = scan.keep_shots or shot.keeps_shots
    scan = with_settling_axes(replace(scan, channels=channels, keep_shots=keep_shots, host_values=values))
    for name, channel in channels.items():
        if channel.offset and channel.offset.axes and all(scan.axes[n].is_sequential for n in channel.offset.axes):
            channels[name] = replace(channel, offset_is_sequential=True)
    if not channels:
        _check_host_only(scan, shot, is_any=bool(values or readings))
    scan = with_host_axes(scan, played)
    readings = [*readings, *played_values(values, bench.wiring.hosts, scan.location)]
    if scan.stepping or experiment.between_batches:  # Others get it as they run, and cannot use it in expressions.
        readings.append(ResultSpec(POINT_TIME, "", "record", (), scan.location, TIME))
    for each in readings:
        scope.claim(each.name, "a result" if each.kind == "reading" else "a variable of the result file", each.location)
    by_name = {each.name: each for each in readings}
    for axis in scan.axes:
        if axis.name not in scope.used_axes and not axis.is_rounds:
            cause = f"nothing that is played follows the axis '{axis.name}'"
            raise InputError(cause, "Use it in a step or under `channels`, or remove it.", axis.location)
    steps_played(shot.steps)
    check_steps(distinct, channels, scan.describe_point)
    results = collect_results(shot.steps, scope, whole.targets)
    resolver = AnalysisResolver(scan.axes, {**results, **by_name}, scope, find_plugin)
    derived = {
        str(name): resolver.derived(name, text, location_of(name, scan.location)) for name, text in shot.derived.items()
    }
    analysis = resolver.analysis(experiment, whole.abort_if)
    derived |= analysis.derived
    analysis = replace(analysis, targets=whole.targets, derived=derived, registers=shot.registers, casts=shot.casts)
    per_shot = {name for spec in analysis.derived.values() for name in spec.formula.names if name in results}
    per_shot |= {bit for register in shot.registers for bit in register.bits if bit is not None and bit in results}
    if scan.keep_shots:
        per_shot = {name for name, spec in results.items() if not spec.kind.startswith("trace")}
    return replace(
        scan,
        steps=shot.steps,
        circuit=shot.record,
        results=results,
        readings=by_name,
        per_shot=frozenset(per_shot),
        analysis=analysis,
    )


def _named_channels(experiment: Experiment, played: Sequence[steps.Step], bench: LoadedBench) -> dict[str, Channel]:
    wired = bench.wiring.channels
    used = {getattr(step, "channel", None) for step in played}
    channels = {name: channel for name, channel in wired.items() if name in used or name in experiment.channels}
    for name, settings in experiment.channels.items():
        location = settings.where(name)
        if name in bench.wiring.hosts.channels:
            continue
        if name not in wired:
            remedy = suggest(name, [*wired, *bench.wiring.hosts.channels])
            raise InputError(f"unknown channel '{name}'", remedy, location)
        if settings.value is not None:
            raise InputError(f"`value` is for a host channel, and '{name}' is none", "Set its `offset`.", location)
        if wired[name].output is None:
            raise InputError(f"the channel '{name}' has no `output` to set", "Remove it from `channels`.", location)
        fields = (("lo", "lo_hz", FREQUENCY), ("attenuation", "attenuation_db", DECIBEL), ("offset", "offset", NUMBER))
        for key, attribute, dimension in fields:
            if getattr(wired[name], attribute) is not None:
                settings.refuse_empty(key, "replace the bench's")
            if (text := getattr(settings, key)) is not None:
                if key == "offset":
                    value = read_level(key, text, location, wired[name], bench.scope)
                else:
                    value = bench.scope.value(key, text, location, dimension)
                channels[name] = replace(channels[name], location=location, **{attribute: value})  # type: ignore[arg-type]
    return channels


def _check_host_only(scan: Scan, shot: CircuitShot, is_any: bool) -> None:
    """`is_any` says whether the experiment sets or reads a host channel."""
    if not is_any:
        raise InputError("the experiment uses no channel", "Add a `pulse`, a `measure` or a `count`.", scan.location)
    if shot.steps or scan.period_ns is not None:
        cause = "the experiment uses only host channels, so no instrument keeps the time of a step or a `period`"
        raise InputError(cause, "Leave only `read` steps, and wait with `settle` or `every`.", scan.location)
