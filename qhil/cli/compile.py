"""`qhil compile`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.console import ProgressDisplay
from qhil.cli.options import BenchFile, ExperimentFile, Overrides, RunnerName, TargetNames, assignments, joined


def compile_experiment(
    experiment: ExperimentFile,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write into.")],
    runner: RunnerName = "sim",
    bench: BenchFile = None,
    overrides: Overrides = None,
    targets: TargetNames = None,
    emit_ir: Annotated[bool, typer.Option("--emit-ir", help="Also write the IR after each stage, in ir/.")] = False,
) -> None:
    """Check an experiment, then write its Qblox sequences with their settings, and its ARTIQ kernel."""
    from qhil.runners import preparing
    from qhil.runners.exporting import export

    with ExitStack() as stack:
        recorded = None
        if emit_ir:
            from qhil.compile.stages import recording

            recorded = stack.enter_context(recording())
        scan = preparing.load(experiment, bench, assignments(overrides), joined(targets))
        prepared = preparing.prepare(scan, runner, stack.enter_context(ProgressDisplay()))
    orders = {axis.name: axis.order for axis in prepared.scan.axes if axis.order}
    typer.echo("\n".join(map(str, export(prepared.plan, output, recorded, orders))))
