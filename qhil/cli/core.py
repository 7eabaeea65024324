"""`qhil core`: the virtual ARTIQ core device."""

from pathlib import Path
from typing import Annotated

import typer


def core(
    bench: Annotated[
        Path, typer.Argument(help="The bench whose crate and device models to serve, or a device database.")
    ],
    experiment: Annotated[
        list[str] | None,
        typer.Argument(
            help="An ARTIQ experiment to run, then its KEY=VALUE arguments. Without one, serve until Ctrl-C."
        ),
    ] = None,
    instrument: Annotated[str | None, typer.Option(help="Which core device, if the bench has several.")] = None,
    address: Annotated[str | None, typer.Option(help="The loopback address to listen on. Default: a free one.")] = None,
    artiq_version: Annotated[int | None, typer.Option(help="8 or 9. Default: that of the bench's artiq_run.")] = None,
    vcd: Annotated[Path | None, typer.Option(help="Write what was played to this VCD file.")] = None,
    hdf5: Annotated[Path | None, typer.Option(help="Write the experiment's datasets to this file.")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the device models.")] = 0,
    duration: Annotated[
        str | None,
        typer.Option(
            "--for", metavar="TIME", help="End a kernel after this much simulated time, and judge what it played."
        ),
    ] = None,
    class_name: Annotated[
        str | None, typer.Option("--class", metavar="NAME", help="Which experiment, if the file has several.")
    ] = None,
) -> None:
    """Be an ARTIQ core device on loopback, and report lane, collision and slack findings."""
    from qhil.devices.artiq.backends import require_emulator

    require_emulator()
    from qhil.runners.virtual_core import CoreRequest, serve

    serve(
        CoreRequest(bench, experiment or [], instrument, address, artiq_version, vcd, hdf5, seed, duration, class_name)
    )
