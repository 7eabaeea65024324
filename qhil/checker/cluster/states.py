"""Holds what the host keeps on a Cluster's ports, outside a run, between its batches and through one, to the bench."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from qhil.checker.errors import MismatchError
from qhil.model.bench_state import Held, Output
from qhil.model.quantities.values import Box, Exact, round_half_up
from qhil.model.scan import Scan
from qhil.model.wiring import Cluster, Port
from qhil.support.errors import Location
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import ModulePort, ModuleType, Setting, Settings
from qhil.targets.qblox.home_sequencers import home_sequencers
from qhil.targets.qblox.states import PortState, PortStates


def same_settings(what: str, found: Settings, wanted: Settings, location: Location) -> None:
    for name in {**found, **wanted}:
        if name not in wanted:
            raise MismatchError(f"it sets `{name}` of {what} to {found[name]}, which nothing asks for", location)
        if name not in found:
            raise MismatchError(f"it does not set `{name}` of {what}", location)
        one, other = found[name], wanted[name]
        is_close = isinstance(one, float) and isinstance(other, float) and math.isclose(one, other, rel_tol=1e-13)
        if one != other and not is_close:
            raise MismatchError(f"it sets `{name}` of {what} to {one}, and not to {other}", location)


def jack_of(cluster: Cluster, port: Port) -> tuple[ModuleType, ModulePort]:
    connector = hardware.parse_port(port.name)
    assert connector is not None
    return hardware.MODULE_TYPES[cluster.modules[connector.slot]], connector


def tuning(kind: ModuleType, port: ModulePort, lo_hz: Exact) -> dict[str, Setting]:
    if not kind.is_rf:
        return {}
    lo = kind.lo_names[port.numbers[0]]
    return {f"{lo}_freq": round_half_up(lo_hz), **({f"{lo}_en": True} if kind.lo_has_enable else {})}


def attenuator(kind: ModuleType, port: ModulePort, decibels: Exact | None) -> dict[str, Setting]:
    if decibels is None or kind.attenuation_range_db is None or port.direction != "out":
        return {}
    step = kind.attenuation_range_db.step
    return {f"out{port.numbers[0]}_att": float(round_half_up(Fraction(decibels) / step) * step)}


def level(kind: ModuleType, port: ModulePort, output: Output, held: Held) -> dict[str, Setting]:
    volts = float(held.level) * (kind.full_scale_volts or 0)
    return {f"out{port.numbers[0]}_offset": volts} if output.connector.kind == "level" else {}


def stepped(output: Output, held: Held, box: Box) -> Held:
    return replace(held, level=Fraction(output.offset.within(box).constant)) if output.is_stepped else held


def check_states(
    scan: Scan, cluster: Cluster, outputs: Sequence[Output], ports: Sequence[PortStates], box: Box
) -> None:
    if [each.port for each in ports] != [output.port.name for output in outputs]:
        raise MismatchError(f"it does not hold the outputs that the bench has on '{cluster.name}'", cluster.location)
    homes = home_sequencers(scan.wiring, cluster)
    for output, port in zip(outputs, ports, strict=True):
        kind, location = jack_of(cluster, output.port)[0], output.channels[0].location
        slew = float(output.slew_per_s or 0) * (kind.full_scale_volts or 0)
        found: Settings = {"is_driven": port.is_driven, "slew": port.slew_volts_per_s or 0.0}
        same_settings(str(output.port), found, {"is_driven": output.is_driven, "slew": slew}, location)
        idle = Held(Fraction(0), output.idle.tones, True) if output.idle.as_found else output.idle
        for when, rest, held, is_played in (
            ("when idle", port.idle, idle, False),
            ("between batches", port.standing, stepped(output, output.standing, box), False),
            ("through a batch", port.in_batch, stepped(output, output.in_batch, box), bool(output.named)),
        ):
            _check_rest(f"{output.port} {when}", cluster, output, homes, rest, held, is_played)


def _check_rest(
    what: str,
    cluster: Cluster,
    output: Output,
    homes: Mapping[str, tuple[int, int]],
    rest: PortState,
    held: Held,
    is_played: bool,
) -> None:
    (kind, port), location = jack_of(cluster, output.port), output.channels[0].location
    module = level(kind, port, output, held) | {"as_found": held.as_found and output.connector.kind == "level"}
    if held.tones or not is_played:
        module |= attenuator(kind, port, output.attenuation_db)
    holders: dict[str, Settings] = {}
    if port.direction == "marker" and not is_played and bool(held.level) != output.inverted:
        holders[output.channels[0].name] = {"marker_ovr_en": True, "marker_ovr_value": 1 << port.numbers[0], "lo": 0}
    for tone in held.tones:
        lo = next(each.lo_hz for each in output.channels if each.name == tone.channel)
        lo_hz = 0 if lo is None else round_half_up(lo.constant) if kind.is_rf else lo.constant
        module |= tuning(kind, port, lo_hz)
        holders[tone.channel] = {
            "nco_freq": float(tone.frequency_hz - lo_hz),
            "offset_awg_path0": float(tone.amplitude),
            "lo": 0 if kind.is_rf else float(lo_hz),
            **hardware.route_settings(kind, port),
            **({} if kind.always_modulates else {"mod_en_awg": True}),
        }
    same_settings(what, {**rest.module_settings, "as_found": rest.as_found}, module, location)
    if [(each.channel, (port.slot, each.index)) for each in rest.holders] != [(n, homes.get(n)) for n in holders]:
        raise MismatchError(f"it does not give {what} the sequencers that its state needs", location)
    for holder in rest.holders:
        same_settings(what, {**holder.settings, "lo": holder.external_lo_hz}, holders[holder.channel], location)
