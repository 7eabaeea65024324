"""Brings outputs to their idle state without playing a shot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from qhil.artefacts.plan import Plan
from qhil.checker.port_limits import check_limits
from qhil.compile.planner import compile_scan
from qhil.model.quantities.values import Value
from qhil.model.scan import Scan
from qhil.model.steps import Wait
from qhil.model.wiring import Channel, Instrument, Wiring
from qhil.runners.checking import check_plan
from qhil.support.errors import InputError
from qhil.targets.outputs import bench_outputs


def idling_plans(wiring: Wiring, instrument: Instrument, channels: Sequence[Channel]) -> list[tuple[Scan, Plan]]:
    """Return checked programs whose ending leaves these channels idle, and every bias of their instrument."""
    # A bias that is held only for a run must not come on while the programs start.
    resting = {
        name: replace(each, offset=None) if each.idle in ("disabled", "keep") else each
        for name, each in wiring.channels.items()
    }
    wiring = replace(wiring, channels=resting)
    outputs = bench_outputs(wiring, instrument, {})
    first_names = {each.name: output.channels[0].name for output in outputs for each in output.channels}
    adding = {each.name for output in outputs if output.connector.adds_channels for each in output.channels}
    names = dict.fromkeys(
        each.name if each.name in adding else first_names.get(each.name, each.name) for each in channels
    )
    return list(_plans(wiring, [resting[name] for name in names])) if names else []


def _plans(wiring: Wiring, channels: Sequence[Channel]) -> Iterator[tuple[Scan, Plan]]:
    """Channels that do not fit one program, as on Urukuls of both revisions, are split over several."""
    steps = (Wait(Value(1000), wiring.location),)
    scan = Scan(wiring.location, wiring, {each.name: each for each in channels}, (), 1, steps, {})
    try:
        check_limits(scan)
        plan = compile_scan(scan)
    except InputError:
        if len(channels) == 1:
            raise
        yield from _plans(wiring, channels[: len(channels) // 2])
        yield from _plans(wiring, channels[len(channels) // 2 :])
    else:
        check_plan(scan, plan)
        yield scan, plan
