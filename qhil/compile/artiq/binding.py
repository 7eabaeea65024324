"""Binds the channels that an experiment names to the devices of one crate, and refuses what those cannot do."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

from qhil.artefacts.artiq import WordMap
from qhil.compile.artiq.card import (
    BoundChannel,
    ClockChannel,
    DacChannel,
    DigitalChannel,
    DriverNames,
    DriverTrait,
    SamplingChannel,
    SwitchedChannel,
    ToneChannel,
)
from qhil.compile.artiq.catalogue import CHANNEL_CLASSES
from qhil.compile.backend import Trigger
from qhil.model.bench_state import Connector, Output
from qhil.model.quantities.values import ZERO
from qhil.model.scan import Scan
from qhil.model.steps import Listening, Repeat
from qhil.model.wiring import Channel, CoreDevice, Port
from qhil.support.errors import InputError
from qhil.targets.artiq import rules
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import cpu_costs, find_device
from qhil.targets.outputs import outputs_of


class CrateBinding:
    def __init__(self, scan: Scan, core: CoreDevice, triggers: Sequence[Trigger]) -> None:
        self.scan = scan
        self.core = core
        self.device_db = load_device_db(core)
        self.costs = cpu_costs(core, self.device_db)
        self.drivers = DriverNames()
        self.ports: dict[str, str | None] = {}
        self.outputs: dict[str, BoundChannel] = {}
        self.inputs: dict[str, BoundChannel] = {}
        self._users: dict[object, str] = {}
        self._traits: dict[str, DriverTrait] = {}
        self.shot_end = replace(scan.location)
        """This is the origin of what `between_shots` plays as a shot ends. It is told by its identity."""
        self.bench_outputs = outputs_of(scan, core)
        for channel in scan.channels.values():
            if channel.instrument == core.name:
                self._add_channel(channel)
        biases = [self._bind_bias(each) for each in self.bench_outputs if each.is_driven and not each.named]
        self.triggers = [(trigger, self._bind_trigger(trigger)) for trigger in triggers]
        self.driven = [*self.outputs.values(), *biases, *(bound for _, bound in self.triggers)]
        self.dacs = [bound for bound in self.driven if isinstance(bound, DacChannel)]
        delays_ns = (bound.channel.latency_ns + max(bound.lags_ns) for bound in self.outputs.values())
        self.slowest_mu = rules.whole_cycles_mu(max(delays_ns, default=0))
        """A change takes at most this long to reach its device."""
        self.words = self._lay_out_words()
        self.words_per_shot = sum(prod(words.shape) for words in self.words.values())

    @property
    def has_dma(self) -> bool:
        entry = self.device_db.get("core_dma")
        return isinstance(entry, dict) and entry.get("class") == "CoreDMA"

    def _add_channel(self, channel: Channel) -> None:
        if channel.output:
            output = next((each for each in self.bench_outputs if any(c is channel for c in each.named)), None)
            bound = self.outputs[channel.name] = self._bind(channel, channel.output, output)
            self.ports[channel.output.name] = channel.name
            _check_output(bound, self.scan)
        if channel.input:
            bound = self.inputs[channel.name] = self._bind(channel, channel.input)
            self.ports[channel.input.name] = channel.name
            if not bound.device.has_input:
                raise bound.lacks("has no input", "Use a TTLInOut, an EdgeCounter or a Sampler.", channel.location)

    def _bind_bias(self, output: Output) -> BoundChannel:
        bound = self._bind(output.biased[0], output.port, output)
        self.ports[output.port.name] = None
        _check_output(bound, self.scan)
        return bound

    def _bind_trigger(self, trigger: Trigger) -> DigitalChannel:
        bound = self._bind(Channel(f"the trigger on {trigger.port}", trigger.location), trigger.port)
        if not isinstance(bound, DigitalChannel):
            raise bound.lacks("cannot send a trigger", "Start the link from a TTL.", trigger.location)
        for output in self.bench_outputs:
            channel = output.channels[0]
            is_special = output.connector.kind == "digital" and (output.inverted or output.idle.level)
            if is_special and output.connector == bound.device.connector(self.core.name):
                key = "`inverted`" if output.inverted else "`idle: enabled`"
                cause = f"'{channel.name}' has {key}, and its TTL sends a link's triggers, which rise from low"
                raise InputError(cause, f"Remove {key}, or give the link a TTL of its own.", channel.location)
        self.ports[trigger.port.name] = None
        return bound

    def _bind(self, channel: Channel, port: Port, output: Output | None = None) -> BoundChannel:
        device = find_device(self.device_db, port.name, channel.location)
        for resource in device.resources:
            if resource in self._users:
                raise InputError(
                    f"'{channel.name}' needs '{device.name}', whose hardware '{self._users[resource]}' uses too",
                    "On ARTIQ each channel of an experiment needs a port of its own.",
                    channel.location,
                )
            self._users[resource] = channel.name
        plain = Output(Connector((), "digital"), (Channel(channel.name, channel.location, port),), ())
        kind = CHANNEL_CLASSES[type(device)]
        bound = kind(channel, output or plain, device, *kind.name_drivers(device, self.drivers))
        self._refuse_unlike_drivers(bound)
        return bound

    def _refuse_unlike_drivers(self, bound: BoundChannel) -> None:
        for trait in bound.traits(self.core):
            first = self._traits.setdefault(trait.what, trait)
            if trait.value != first.value:
                differ = f"'{first.device}' and '{trait.device}' differ in {trait.what}"
                cause = f"{differ}, and ARTIQ cannot compile a kernel that uses both"
                raise InputError(cause, trait.remedy, bound.channel.location)

    def _lay_out_words(self) -> dict[str, WordMap]:
        mine: dict[str | None, BoundChannel | None] = {}
        for step in self.scan.distinct_steps:
            if isinstance(step, Listening) and step.channel in self.inputs:
                mine[step.name] = self.inputs[step.channel]
            elif isinstance(step, Repeat):  # Only an experiment on one instrument has `until`.
                mine[step.name] = None
        words, offset = {}, 0
        for result in self.scan.results.values():
            if result.step in mine:
                words[result.name] = WordMap(result.name, offset, result.shape, _scale(result.kind, mine[result.step]))
                offset += prod(result.shape)
        return words


def _scale(kind: str, bound: BoundChannel | None) -> float:
    if kind == "sample" and isinstance(bound, SamplingChannel):
        return 1 / bound.full_scale
    return 1e-9 if kind == "times" else 1.0


def _check_idle(bound: BoundChannel) -> None:
    """This is called for each of an output's names, as all have a part in its states."""
    channel, output, where = bound.channel, bound.output, bound.channel.location
    if channel.idle == "keep" and not (isinstance(bound, DacChannel) and bound.read_back()):
        raise bound.lacks("has no offset to read back for `idle: keep`", "Choose `enabled` or `disabled`.", where)
    if channel.idle == "keep" and any(held.as_found and held.level for held in (output.idle, output.standing)):
        cause = f"'{channel.name}' keeps the level that it finds, and another name of its output sets one"
        raise InputError(cause, "Remove `idle: keep`, or the other channel's `offset` and `idle`.", where)
    if channel.idle != "enabled":
        return
    if isinstance(bound, ClockChannel) and channel.amplitude not in (None, 1):
        raise bound.lacks("is either on or off", "Remove `amplitude`.", where)
    if isinstance(bound, ToneChannel | ClockChannel) and channel.frequency_hz is None:
        raise bound.lacks("needs a frequency for `idle: enabled`", "Give it a `frequency`.", where)
    if isinstance(bound, DacChannel) and channel.frequency_hz is not None:
        raise bound.lacks("has no carrier", "Remove `frequency`, or use a DDS.", where)
    if isinstance(bound, DacChannel) and channel.amplitude is None and channel.offset is None:
        raise bound.lacks("has no level for `idle: enabled`", "Give the channel the `offset` to idle at.", where)


def _check_unread_slew(bound: DacChannel) -> None:
    output, where = bound.output, bound.channel.location
    if not any(channel.assume_idle for channel in output.channels):
        remedy = "Add `assume_idle: true` if it may jump to its idle level as a run starts, and after a fault."
        raise bound.lacks("cannot read back the level that a `slew` must start from", remedy, where)
    if output.idle != output.standing:
        cause = "cannot tell whether a `slew` starts from its idle level or from its `offset`"
        raise bound.lacks(cause, "Remove `idle: disabled`, so that they are one level.", where)


def _check_output(bound: BoundChannel, scan: Scan) -> None:
    channel, where = bound.channel, bound.channel.location
    if not isinstance(bound, SwitchedChannel | DacChannel):
        raise bound.lacks("has no output", "Use a TTL, a DDS or a DAC, or make it the channel's `input`.", where)
    if channel.lo_hz is not None:
        raise bound.lacks("has no LO", "Remove `lo`, and give the frequencies at the connector.", where)
    if not isinstance(bound, DacChannel) and channel.offset not in (None, ZERO):
        raise bound.lacks("has no DC offset", "Remove `offset`, or use a DAC.", where)
    if isinstance(bound, DacChannel) and bound.is_slewed and not bound.read_back():
        _check_unread_slew(bound)
    for each in bound.output.channels:
        _check_idle(replace(bound, channel=each))
    for attenuation in (channel.attenuation_db, bound.standing_attenuation_db):
        if attenuation is None:
            continue
        if not isinstance(bound, ToneChannel):
            raise bound.lacks("has no attenuator", "Remove `attenuation`.", where)
        for margin in (attenuation, -attenuation + bound.most_attenuation_db):
            if margin.minimum < 0:
                point = margin.lowest_point()
                asked = f"{float(attenuation.at(point)):g} dB{scan.describe_point(point)}"
                remedy = f"Keep it from 0 to {float(bound.most_attenuation_db):g} dB."
                raise bound.lacks(f"cannot attenuate by {asked}", remedy, where)
