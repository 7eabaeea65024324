"""`qhil show`."""

from __future__ import annotations

import io
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from qhil.cli.console import table
from qhil.cli.options import AsJson, BenchFile, ExperimentFile, Overrides, RunnerName, TargetNames, assignments, joined
from qhil.model.quantities.units import format_ns
from qhil.support.errors import InputError
from qhil.support.writing import write_whole, writing_to

if TYPE_CHECKING:
    from qhil.artefacts.sheet import Sheet

_FORMATS = (".png", ".svg", ".pdf", ".vcd")


def show(
    experiment: ExperimentFile,
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="An axis's value, or that of a result which an `if` uses."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .png, .svg, .pdf or .vcd file.")] = None,
    as_json: AsJson = False,
    runner: RunnerName = "sim",
    bench: BenchFile = None,
    overrides: Overrides = None,
    targets: TargetNames = None,
) -> None:
    """Show one shot, recovered by executing the emitted programs."""
    if output is not None and output.suffix.lower() not in _FORMATS:
        raise InputError(f"qhil cannot tell what to write to {output}", f"End its name in {', '.join(_FORMATS)}.")
    from qhil import api
    from qhil.results.views.sheet_text import sheet_rows

    point, settings = assignments(at, "--at"), assignments(overrides)
    with redirect_stdout(sys.stderr):  # What a plugin prints must not spoil the JSON.
        sheet = api.show(experiment, point, runner=runner, bench=bench, overrides=settings, targets=joined(targets))
    if output is not None:
        _save(sheet, output)
    if as_json:
        typer.echo(json.dumps(sheet.to_json()))
    elif output is None:
        typer.echo(f"{sheet.title}: {format_ns(sheet.duration_ns)}\n{table(sheet_rows(sheet))}")


def _save(sheet: Sheet, path: Path) -> None:
    content = _rendered(sheet, path.suffix.lower().removeprefix("."))
    with writing_to(path, "Name another file with -o."):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole({path: content})


def _rendered(sheet: Sheet, kind: str) -> bytes:
    if kind == "vcd":
        from qhil.results.views.sheet_text import write_vcd

        write_vcd(sheet, text := io.StringIO())
        return text.getvalue().encode()
    from qhil.results.views.sheet_plot import sheet_figure

    sheet_figure(sheet).savefig(image := io.BytesIO(), format=kind)
    return image.getvalue()
