"""Holds every setting of a Cluster's programs to the bench and the scan.

Executing a program shows only what a setting does to the channels that it plays. Here none may be missing, wrong or
unasked for, on any port.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from qhil.artefacts.plan import Batch, Plan
from qhil.artefacts.qblox import ClusterProgram, SequencerProgram
from qhil.checker.cluster.states import attenuator, check_states, jack_of, level, same_settings, stepped, tuning
from qhil.checker.errors import MismatchError
from qhil.model import steps
from qhil.model.quantities.values import Box
from qhil.model.scan import Scan
from qhil.model.settings import KEEP
from qhil.model.wiring import Channel, Cluster
from qhil.support.errors import Location
from qhil.targets.outputs import outputs_of
from qhil.targets.qblox import hardware
from qhil.targets.qblox.hardware import Setting
from qhil.targets.qblox.home_sequencers import home_sequencers

_SHOWN_BY_PLAYING = re.compile(r"mod_en_awg|thresholded_acq_trigger_invert|trigger\d+_threshold_invert")
_SHOWN_BY_ACQUIRING = re.compile(r"demod_en_acq|thresholded_acq_trigger_(en|address)")
_COMPENSATION = ("nco_prop_delay_comp", "nco_prop_delay_comp_en")


def check_cluster_settings(scan: Scan, plan: Plan) -> None:
    """Raise `MismatchError` at the first difference."""
    for cluster in scan.used_of_kind(Cluster):
        check = _Check(scan, cluster)
        kinds = {(id(batch.programs.get(cluster.name)), batch.box, len(batch.shots)): batch for batch in plan.batches}
        for batch in kinds.values():
            if not isinstance(program := batch.programs.get(cluster.name), ClusterProgram):
                raise MismatchError(f"a batch has nothing for '{cluster.name}'", cluster.location)
            check.program(program, batch)


class _Check:
    def __init__(self, scan: Scan, cluster: Cluster) -> None:
        self._scan = scan
        self._cluster = cluster
        self._outputs = outputs_of(scan, cluster)
        self._homes = home_sequencers(scan.wiring, cluster)
        self._measures = {step.name: step for step in steps.walk(scan.steps) if isinstance(step, steps.Measure)}
        self._passed_states: object = None

    def program(self, program: ClusterProgram, batch: Batch) -> None:
        cluster, box = self._cluster, batch.box
        if (program.instrument, program.isa, program.modules) != (cluster.name, cluster.isa, cluster.modules):
            raise MismatchError(f"it is for another Cluster than '{cluster.name}'", cluster.location)
        if program.ports is not self._passed_states or any(output.is_stepped for output in self._outputs):
            check_states(self._scan, cluster, self._outputs, program.ports, box)
            self._passed_states = program.ports
        is_linked = any(link.target.instrument == cluster.name for link in self._scan.links)
        if program.triggers != (triggers := batch.points * len(batch.shots) * is_linked):
            cause = f"it expects {program.triggers:,} triggers at '{cluster.name}', where {triggers:,} are sent"
            raise MismatchError(cause, cluster.location)
        listening = {
            "ext_trigger_input_trigger_en": True,
            "ext_trigger_input_trigger_address": hardware.EXTERNAL_TRIGGER_ADDRESS,
        }
        listens = is_linked or any(isinstance(step, steps.WaitFor) for step in steps.walk(self._scan.steps))
        same_settings(f"'{cluster.name}'", program.cluster_settings, listening if listens else {}, cluster.location)
        self._check_places(program)
        for sequencer in program.sequencers:
            self._check_sequencer(sequencer, box)
        modules = self._modules(program, box)
        for slot in {*modules, *program.module_settings}:
            what = f"the module in slot {slot} of '{cluster.name}'"
            same_settings(what, program.module_settings.get(slot, {}), modules[slot], cluster.location)
        self._check_given(program)

    def _check_places(self, program: ClusterProgram) -> None:
        places = Counter((each.slot, each.index) for each in program.sequencers)
        places.update((port.connector.slot, each.index) for port in program.ports for each in port.in_batch.holders)
        for (slot, index), count in places.items():
            if count > 1:
                raise MismatchError(f"it uses sequencer {index} in slot {slot} twice", self._cluster.location)

    def _check_sequencer(self, sequencer: SequencerProgram, box: Box) -> None:
        what = f"sequencer {sequencer.index} in slot {sequencer.slot}"
        if (channel := self._scan.channels.get(sequencer.channel)) is None:
            raise MismatchError(f"it gives {what} to '{sequencer.channel}'", self._cluster.location)
        wanted: dict[str, Setting] = {"sync_en": True}
        if _plays(sequencer) and channel.output is not None:
            wanted |= hardware.route_settings(*jack_of(self._cluster, channel.output))
            place = sequencer.slot, sequencer.index
            if self._homes.get(channel.name, place) != place:
                raise MismatchError(f"it plays '{channel.name}' with the mixer corrections of {what}", channel.location)
        for bins in sequencer.bins:
            wanted |= self._acquisition(sequencer, channel, bins.name, box)
        found = {
            name: value
            for name, value in sequencer.settings.items()
            if not _SHOWN_BY_PLAYING.fullmatch(name) and not (sequencer.bins and _SHOWN_BY_ACQUIRING.fullmatch(name))
        }
        same_settings(what, found, wanted, channel.location)

    def _acquisition(self, sequencer: SequencerProgram, channel: Channel, name: str, box: Box) -> dict[str, Setting]:
        if (measure := self._measures.get(name)) is None or channel.input is None:
            raise MismatchError(f"it measures '{name}' on '{channel.name}'", channel.location)
        kind, port = jack_of(self._cluster, channel.input)
        length_ns = int(measure.window_ns.within(box).constant)
        wanted = hardware.route_settings(kind, port) | {"integration_length_acq": length_ns}
        if measure.threshold is not None:
            wanted["thresholded_acq_threshold"] = float(measure.threshold.within(box).constant * length_ns)
            wanted["thresholded_acq_rotation"] = float(measure.rotation_turns.within(box).constant % 1 * 360)
        if measure.pulse.frequency_hz is not None:
            wanted |= _compensation(channel, kind.delay_compensation_ns)
        return wanted

    def _modules(self, program: ClusterProgram, box: Box) -> dict[int, dict[str, Setting]]:
        cluster, modules = self._cluster, defaultdict[int, dict[str, Setting]](dict)
        for output in (each for each in self._outputs if each.is_driven):
            kind, port = jack_of(cluster, output.port)
            modules[port.slot] |= attenuator(kind, port, output.attenuation_db)
            modules[port.slot] |= (
                {} if output.in_batch.as_found else level(kind, port, output, stepped(output, output.in_batch, box))
            )
            for channel in output.named:
                if channel.lo_hz is not None:
                    modules[port.slot] |= tuning(kind, port, channel.lo_hz.within(box).constant)
                if channel.attenuation_db is not None:
                    modules[port.slot] |= attenuator(kind, port, channel.attenuation_db.within(box).constant)
        for sequencer in (each for each in program.sequencers if each.bins):
            channel = self._scan.channels[sequencer.channel]
            assert channel.input is not None
            kind, port = jack_of(cluster, channel.input)
            if channel.lo_hz is not None:
                modules[port.slot] |= tuning(kind, port, channel.lo_hz.within(box).constant)
            if any(self._measures[bins.name].trace for bins in sequencer.bins):
                paths = [2 * port.numbers[0] + path for path in (0, 1)] if kind.is_rf else port.numbers
                modules[port.slot] |= {f"scope_acq_avg_mode_en_path{path}": True for path in paths}
                modules[port.slot]["scope_acq_sequencer_select"] = sequencer.index
        return modules

    def _check_given(self, program: ClusterProgram) -> None:
        wanted = {place: (value, location) for place, value, location in self._given(program)}
        found = {(each.slot, each.index, each.name): each.value for each in program.given}
        for place in {**found, **wanted}:
            value, location = wanted.get(place, (None, self._cluster.location))
            if found.get(place) != value or len(found) != len(program.given):
                raise MismatchError(f"it does not set `{place[2]}` as the bench's `settings` do", location)

    def _given(self, program: ClusterProgram) -> Iterator[tuple[tuple[int | None, int | None, str], object, Location]]:
        """Where a channel borrows another's sequencer, its own settings come last."""
        cluster = self._cluster
        yield from (
            ((None, None, name), g.value, g.location) for name, g in cluster.settings.items() if g.value != KEEP
        )
        places = self._homes | {each.channel: (each.slot, each.index) for each in program.sequencers if _plays(each)}
        channels = [each for each in self._scan.wiring.channels.values() if each.instrument == cluster.name]
        for channel in sorted(channels, key=lambda each: each.name in self._scan.channels):
            for name, given in channel.settings.items():
                if given.value == KEEP or name in _COMPENSATION:
                    continue
                port = (channel.input if name.startswith("in") else None) or channel.output or channel.input
                assert port is not None
                if not name.startswith(("mixer_corr_", "nco_")):
                    yield (jack_of(cluster, port)[1].slot, None, name), given.value, given.location
                elif channel.name in places:
                    yield (*places[channel.name], name), given.value, given.location


def _plays(sequencer: SequencerProgram) -> bool:
    return sequencer.marker is not None or any(name.startswith("connect_out") for name in sequencer.settings)


def _compensation(channel: Channel, base_ns: int) -> dict[str, Setting]:
    """Return what the bench says, or else whichever choice leaves least of the time of flight."""
    extra, enabled = (channel.settings[name].value if name in channel.settings else None for name in _COMPENSATION)
    choices: dict[int, int | None] = {0: None} if enabled is False or (enabled is None and extra is None) else {}
    if enabled is not False:
        choices |= {base_ns + each: each for each in hardware.DELAY_COMPENSATION_NS if extra in (None, each)}
    best = choices[min(choices, key=lambda delay_ns: abs(delay_ns - channel.time_of_flight_ns))]
    return {} if best is None else dict(zip(_COMPENSATION, (best, True), strict=True))
