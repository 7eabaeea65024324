"""`qhil check`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.console import ProgressDisplay, counted, table
from qhil.cli.options import BenchFile, Overrides, RunnerName, TargetNames, assignments, joined
from qhil.model.quantities.units import format_ns
from qhil.support.errors import InputError

if TYPE_CHECKING:
    from qhil.artefacts.plan import Usage
    from qhil.runners.preparing import Prepared

_SEQUENCES = (".json", ".q1asm")


def check(
    file: Annotated[Path, typer.Argument(help="An experiment, a Qblox sequence JSON or a .q1asm file.")],
    runner: RunnerName = "sim",
    bench: BenchFile = None,
    overrides: Overrides = None,
    targets: TargetNames = None,
    module: Annotated[str | None, typer.Option(help="For a sequence: QCM, QCM-RF, QRM, QRM-RF or QRC.")] = None,
    isa: Annotated[int | None, typer.Option(help="For a sequence: 1 or 2. Default: 2.")] = None,
) -> None:
    """Do everything short of running: compile, execute the programs, and compare them with what was asked."""
    if file.suffix.lower() in _SEQUENCES:
        if bench or overrides or targets:
            raise InputError(
                f"{file} is a sequence, which has no bench and no params", "Leave out --bench, --set and --for."
            )
        typer.echo("\n".join(_sequence_lines(file, module, isa)))
        return
    if module or isa:
        raise InputError("an experiment's modules and ISA are its bench's", "Leave out --module and --isa.")
    from qhil.runners import preparing

    scan = preparing.load(file, bench, assignments(overrides), joined(targets))
    with ProgressDisplay() as progress:
        prepared = preparing.prepare(scan, runner, progress)
    typer.echo("\n".join(_experiment_lines(file, prepared)))


def _sequence_lines(file: Path, module: str | None, isa: int | None) -> Iterator[str]:
    from qhil.devices.qblox.simulator.sequence_check import check_sequence

    report = check_sequence(file, module, isa)
    yield f"{file}: ok on a {report.module_type} with ISA {report.isa}"
    yield f"run time: {format_ns(report.duration_ns, 6)}, {counted(report.executed, 'instruction')} executed"
    yield from _memory_lines(report.usage)
    yield from (f"note: {note}" for note in report.notes)


def _experiment_lines(file: Path, prepared: Prepared) -> Iterator[str]:
    from qhil.runners.rounds import host_waits_s

    scan, plan, slack = prepared.scan, prepared.plan, prepared.report.least_slack
    yield f"{file}: ok; executed, the programs play what was asked"
    loads = [counted(count, thing) for count, thing in ((plan.uploads, "upload"), (plan.kernels, "kernel")) if count]
    batches = counted(len(plan.batches), "batch", "batches")
    size = f"{counted(scan.points, 'point')} x {counted(scan.shots, 'shot')}"
    yield f"plan: {size} in {batches}; {', '.join(loads) or 'no program'}"
    timing = plan.batches[0].timing
    pace = "" if timing.period_ns is None else f", within a period of {format_ns(timing.period_ns)}"
    is_range = plan.shortest_ns < plan.duration_ns
    run_time = f"{format_ns(plan.shortest_ns, 4)} to " * is_range + format_ns(plan.duration_ns, 4)
    yield (
        f"run time: {run_time}; set-up between shots takes {format_ns(timing.setup_ns)}{pace}, "
        f"{'at most ' * is_range}{plan.setup_ns / plan.shortest_ns:.2%} of the run"
    )
    if waiting_s := host_waits_s(scan, plan):
        whole = timedelta(seconds=round(waiting_s + plan.duration_ns / 1e9))
        yield f"with the host's waits, the run takes an estimated {whole}"
    for entry, each in zip(scan.upkeep, prepared.upkeep, strict=True):
        occasion = f"every {format_ns(entry.every_s * 10**9)}" if entry.every_s else f"when {entry.when[0].text}"
        yield f"between batches, {occasion}: {each.scan.location.file}, ok, {format_ns(each.plan.duration_ns, 4)}"
    if turns := scan.analysis.targets.turns:
        yield f"targets: {'; then '.join(map(', '.join, turns))}"
    if plan.axes:
        yield f"order: {plan.order}"
        yield "axes:"
        yield table([(a.name, "shuffled by the seed; " * a.is_shuffled + plan.axes[a.name]) for a in scan.axes])
    yield from _memory_lines(plan.usage)
    if slack is not None:
        channel = f" on '{slack.channel}'" if slack.channel else ""
        yield f"least RTIO slack (an estimate): {format_ns(slack.slack_ns, 4)}{channel}" + (
            f", at {slack.location}" if slack.location else ""
        )
    if by_exit := prepared.report.slack_by_exit:
        ways = {"first": "after the first turn", "later": "after a later one", "never": "never"}
        slacks = (f"{ways[way]}, {format_ns(least.slack_ns, 4)}" for way, least in by_exit.items())
        yield f"least slack where `until` holds: {'; '.join(slacks)}"
    yield from (f"note: {note}" for note in plan.notes)


def _memory_lines(usages: Sequence[Usage]) -> Iterator[str]:
    if rows := [(usage.what, f"{usage.used:,} of {usage.limit:,}") for usage in usages if usage.used]:
        yield "memory:"
        yield table(rows)
