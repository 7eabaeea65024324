"""The static settings of a block. The host steps every axis that one of them follows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from qhil.compile.qblox.allocation.sequencers import Sender, Sequencer
from qhil.model.quantities.units import DECIBEL, FREQUENCY, format_ns, format_quantity
from qhil.model.quantities.values import ZERO, Box, Value, box_shape
from qhil.model.scan import Scan
from qhil.model.settings import KEEP
from qhil.model.wiring import Channel
from qhil.support.errors import InputError
from qhil.targets.qblox import hardware, words
from qhil.targets.qblox.hardware import Setting
from qhil.targets.qblox.settings import CORRECTION, FILTER, Parameter, neutral_value
from qhil.targets.qblox.states import PortStates


class HostAxis(NamedTuple):
    why: str
    steps: frozenset[int]
    """These are the indices at which a static setting differs from the point before."""


def host_axes(scan: Scan, sequencers: Sequence[Sequencer]) -> dict[int, HostAxis]:
    stepped: dict[int, HostAxis] = {}
    for value, why in (static for sequencer in sequencers for static in _static_values(scan, sequencer)):
        for axis in value.axes:
            known = stepped[axis].steps if axis in stepped else frozenset()
            stepped[axis] = HostAxis(why, known.union(_changes(value, axis)))
    return stepped


def _static_values(scan: Scan, sequencer: Sequencer) -> Iterator[tuple[Value, str]]:
    channel = sequencer.route.channel
    yield channel.lo_hz or ZERO, f"the LO of '{channel.name}' is a static setting"
    yield channel.attenuation_db or ZERO, f"the attenuation of '{channel.name}' is a static setting"
    for measure in sequencer.measures:
        yield measure.window_ns, f"the length of '{measure.name}' is a static setting"
        if measure.threshold is not None:
            yield measure.threshold, f"the threshold of '{measure.name}' is a static setting"
            yield measure.rotation_turns, f"the rotation of '{measure.name}' is a static setting"
        for axis in range(len(scan.axes)) if measure.trace else ():
            yield Value.index(axis, box_shape(scan.box)), f"the scope holds one trace of '{measure.name}'"


def _changes(value: Value, axis: int) -> Iterable[int]:
    if value.table is None or axis not in value.table_axes:
        return range(1, value.shape[axis])
    return (np.nonzero(np.diff(value.table, axis=axis))[axis] + 1).tolist()


def sequencer_settings(
    sequencer: Sequencer,
    box: Box,
    senders: Mapping[str, Sender],
    inverted: Mapping[int, bool],
    given: Sequence[Parameter],
) -> dict[str, Setting]:
    route, kind = sequencer.route, sequencer.module
    settings: dict[str, Setting] = {"sync_en": True}
    switches_modulation = route.modulated and not kind.always_modulates
    if sequencer.plays:
        settings |= hardware.route_settings(kind, sequencer.wired_port.connector)
        settings |= {"mod_en_awg": True} if switches_modulation else {}
    for measure in sequencer.measures:
        assert route.input is not None
        length_ns = int(measure.window_ns.within(box).constant)
        settings |= {**hardware.route_settings(kind, route.input.connector), "integration_length_acq": length_ns}
        settings |= {"demod_en_acq": True} if switches_modulation else {}
        if measure.threshold is not None:
            threshold, rotation = measure.threshold.within(box).constant, measure.rotation_turns.within(box).constant
            settings["thresholded_acq_threshold"] = words.summed_threshold(threshold, length_ns)
            settings["thresholded_acq_rotation"] = words.rotation_degrees(rotation)
        if measure.name in senders:
            settings["thresholded_acq_trigger_en"] = True
            settings["thresholded_acq_trigger_address"] = senders[measure.name].address
            settings |= {"thresholded_acq_trigger_invert": True} if senders[measure.name].silent_state else {}
    if sequencer.measures and route.modulated:
        settings |= _delay_compensation(sequencer, given)
    sent_inverted = {sender.address for sender in senders.values() if sender.silent_state}
    for address, is_inverted in inverted.items():
        settings |= {f"trigger{address}_threshold_invert": True} if is_inverted != (address in sent_inverted) else {}
    return settings


def _delay_compensation(sequencer: Sequencer, given: Sequence[Parameter]) -> dict[str, Setting]:
    """Return the compensation nearest to the time of flight that the module has, which may be none."""
    channel, allowed = sequencer.route.channel, hardware.DELAY_COMPENSATION_NS
    base_ns, flight_ns = sequencer.module.delay_compensation_ns, channel.time_of_flight_ns
    own = {p.name: p.value for p in given if p.channel == channel.name and isinstance(p.value, int)}
    extra_ns = own.get("nco_prop_delay_comp", min(max(flight_ns - base_ns, allowed[0]), allowed[-1]))
    helps = "nco_prop_delay_comp" in own or abs(flight_ns - base_ns - extra_ns) < flight_ns
    is_on = own.get("nco_prop_delay_comp_en", helps)
    return {"nco_prop_delay_comp": extra_ns, "nco_prop_delay_comp_en": True} if is_on else {}


def uncompensated_flights(sequencers: Sequence[Sequencer], given: Sequence[Parameter]) -> Iterator[str]:
    for sequencer in (sequencer for sequencer in sequencers if sequencer.measures and sequencer.route.modulated):
        channel, extra_ns = sequencer.route.channel, _delay_compensation(sequencer, given).get("nco_prop_delay_comp")
        done_ns = 0 if extra_ns is None else sequencer.module.delay_compensation_ns + int(extra_ns)
        if left_ns := channel.time_of_flight_ns - done_ns:
            yield (
                f"{channel.location}: the Cluster compensates {format_ns(done_ns)} of the time of flight of "
                f"'{channel.name}', {format_ns(channel.time_of_flight_ns)}, so I and Q turn once in "
                f"{1000 / abs(left_ns):.3g} MHz"
            )


def unsimulated_settings(given: Sequence[Parameter]) -> Iterator[str]:
    """Yield a note for the settings that the simulator takes to be neutral, and one for corrections."""
    kept = [each for each in given if each.is_kept and neutral_value(each.name) is not None]
    if kept:
        yield f"{kept[0].location}: the simulator takes {_listed(kept)} to be neutral; on a Cluster `keep` accepts any"
    corrections = [p for p in given if CORRECTION.fullmatch(p.name) and p.value not in (KEEP, neutral_value(p.name))]
    if corrections:
        note = f"{corrections[0].location}: the simulator plays ideal signals, without {_listed(corrections)}"
        has_filter = any(FILTER.fullmatch(each.name) for each in corrections)
        yield f"{note}; a filter's delay belongs in `latency` and `time_of_flight`" if has_filter else note


def _listed(parameters: Sequence[Parameter]) -> str:
    return ", ".join(dict.fromkeys(f"`{each.name}`" for each in parameters))


def module_settings(
    sequencers: Sequence[Sequencer], ports: Sequence[PortStates], box: Box
) -> dict[int, dict[str, Setting]]:
    """Each LO comes before its attenuator, whose range on a QRC depends on it.

    An attenuator that no channel of the experiment sets is as the bench has it for its port.
    """
    modules: dict[int, dict[str, Setting]] = {}
    owners: dict[tuple[int, str], str] = {}
    for sequencer in sequencers:
        channel, settings = sequencer.route.channel, modules.setdefault(sequencer.slot, {})
        for name, value in _module_settings(sequencer, box):
            owner = owners.setdefault((sequencer.slot, name), channel.name)
            if settings.setdefault(name, value) != value:
                what, unit = ("an attenuator", DECIBEL) if name.endswith("_att") else ("an LO", FREQUENCY)
                first, second = (format_quantity(Fraction(each), unit) for each in (settings[name], value))
                raise InputError(
                    f"'{owner}' and '{channel.name}' share {what} of the module in slot {sequencer.slot}, "
                    f"and need it at {first} and {second}",
                    "Give both the same value, in the bench or under the experiment's 'channels'.",
                    channel.location,
                )
    for port in (port for port in ports if port.is_driven):
        settings, attenuator = modules.setdefault(port.connector.slot, {}), f"out{port.connector.numbers[0]}_att"
        if attenuator in port.standing.module_settings:
            settings.setdefault(attenuator, port.standing.module_settings[attenuator])
        if port.offset_setting and not port.in_batch.as_found:
            settings[port.offset_setting] = port.in_batch.module_settings[port.offset_setting]
    return modules


def rounded_attenuations(sequencers: Sequence[Sequencer]) -> Iterator[str]:
    """Yield a note for each attenuation that is rounded.

    An attenuator's step is coarse enough to change an amplitude by a tenth.
    """
    for sequencer in sequencers:
        channel, allowed = sequencer.route.channel, sequencer.module.attenuation_range_db
        if not sequencer.plays or channel.attenuation_db is None or allowed is None:
            continue
        asked = channel.attenuation_db
        if (asked * (1 / Fraction(allowed.step))).is_whole:
            continue
        step, played = format_quantity(allowed.step, DECIBEL), "some points are rounded to one"
        if asked.is_constant:
            nearest = Fraction(words.nearest_setting(asked.constant, allowed))
            played = f"{format_quantity(asked.constant, DECIBEL)} is played as {format_quantity(nearest, DECIBEL)}"
        yield f"{channel.location}: the attenuator of '{channel.name}' has steps of {step}, so {played}"


def _attenuator(sequencer: Sequencer, channel: Channel, box: Box) -> dict[str, Setting]:
    allowed = sequencer.module.attenuation_range_db
    if not sequencer.plays or channel.attenuation_db is None or allowed is None:
        return {}
    decibels = channel.attenuation_db.within(box).constant
    return {f"out{sequencer.wired_port.number}_att": words.nearest_setting(decibels, allowed)}


def _module_settings(sequencer: Sequencer, box: Box) -> Iterator[tuple[str, Setting]]:
    route, kind = sequencer.route, sequencer.module
    wired_ports = [sequencer.wired_port, *([route.input] if route.input and sequencer.measures else [])]
    for wired_port in wired_ports if kind.is_rf and route.channel.lo_hz is not None else ():
        yield f"{kind.lo_names[wired_port.number]}_freq", int(route.lo_hz.within(box).constant)
        if kind.lo_has_enable:
            yield f"{kind.lo_names[wired_port.number]}_en", True
    yield from _attenuator(sequencer, route.channel, box).items()
    if route.input and any(measure.trace for measure in sequencer.measures):
        yield "scope_acq_sequencer_select", sequencer.index
        first = route.input.number
        for path in (2 * first, 2 * first + 1) if kind.is_rf else route.input.connector.numbers:
            yield f"scope_acq_avg_mode_en_path{path}", True
