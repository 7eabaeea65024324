"""`qhil idle`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.console import table
from qhil.cli.options import RunnerName
from qhil.model.bench_state import Held
from qhil.model.quantities.units import FREQUENCY, format_quantity


def idle(
    bench: Annotated[Path, typer.Argument(help="A bench file.")],
    runner: RunnerName = "sim",
    wait: Annotated[bool, typer.Option("--wait", help="Wait for the bench if another run holds it.")] = False,
) -> None:
    """Put every channel of a bench in its idle state, biases included."""
    from qhil.runners.preparing import runner_named
    from qhil.runners.rig import idle_bench
    from qhil.targets.benches import read_bench
    from qhil.targets.outputs import bench_outputs

    wiring = read_bench(bench).wiring
    backends = runner_named(wiring, runner).backends
    idle_bench(wiring, backends, wait)
    rows = [
        (", ".join(each.name for each in output.channels), str(output.port), _words(output.idle, output.connector.kind))
        for instrument in wiring.instruments.values()
        for output in bench_outputs(wiring, instrument, {})
    ]
    rows += [
        (name, f"{each.instrument}.{each.output}", "as found" if each.idle is None else each.shown(each.idle))
        for name, each in wiring.hosts.channels.items()
        if each.output is not None
    ]
    simulated = ", ".join(f"{name} on {backend}" for name, backend in backends.items() if backend != "hardware")
    typer.echo(table(rows) if rows else "the bench has no outputs")
    typer.echo(f"idle (simulated: {simulated}; give --runner hardware to set the instruments)" if simulated else "idle")


def _words(held: Held, kind: str) -> str:
    parts = ["on" if kind == "digital" else f"{float(held.level):g}"] if held.level else []
    parts += [f"{float(tone.amplitude):g} at {format_quantity(tone.frequency_hz, FREQUENCY)}" for tone in held.tones]
    return " and ".join(["as found"] * held.as_found + parts) or "off"
