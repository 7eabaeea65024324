"""`qhil cluster`: the virtual Qblox Cluster."""

from pathlib import Path
from typing import Annotated

import typer

from qhil.cli.console import tell


def cluster(
    bench: Annotated[Path, typer.Argument(help="The bench whose modules and device models to serve.")],
    command: Annotated[
        list[str] | None,
        typer.Argument(
            help="After --, a command to run, with the address in QHIL_CLUSTER_ADDRESS and in place of {address}. "
            "Without one, serve until Ctrl-C."
        ),
    ] = None,
    instrument: Annotated[str | None, typer.Option(help="Which Cluster, if the bench has several.")] = None,
    address: Annotated[str | None, typer.Option(help="The loopback address to listen on. Default: a free one.")] = None,
    firmware: Annotated[
        str | None,
        typer.Option(help="0.12 for qblox-instruments 0.17.1, or 0.13 for 1.0. Default: 2.1, for later ones."),
    ] = None,
    vcd: Annotated[Path | None, typer.Option(help="Write what was played to this VCD file.")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Do not fail for this kind of fault. May be repeated.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the device models.")] = 0,
) -> None:
    """Be a Qblox Cluster on loopback, run whatever is uploaded, and exit with 3 if a program is wrong."""
    from qhil.runners.virtual_cluster import ClusterRequest, serve

    request = ClusterRequest(bench, instrument, address, firmware, vcd, allow or (), seed)
    raise typer.Exit(serve(request, command or (), tell))
