"""Binds the channels that an experiment names to the devices of one crate, and refuses what those cannot do."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from qhil.artefacts.artiq import WordMap
from qhil.compile.backend import Trigger
from qhil.model.bench_state import Connector, Held, Output
from qhil.model.quantities.values import ZERO, Value
from qhil.model.scan import Scan
from qhil.model.steps import Count, Sample, walk
from qhil.model.wiring import Channel, CoreDevice, Port
from qhil.support.errors import InputError, Location
from qhil.targets.artiq import rules
from qhil.targets.artiq.device_db import load_device_db
from qhil.targets.artiq.devices import Adc, Dac, Dds, Device, EdgeCounter, Ttl, Urukul, cpu_costs, find_device
from qhil.targets.outputs import outputs_of

_PREFIXES = {Ttl: "ttl", EdgeCounter: "counter", Dds: "dds", Urukul: "urukul", Dac: "zotino", Adc: "sampler"}
_SCALES = {"count": 1.0, "times": 1e-9, "sample": 1 / rules.ADC_FULL_SCALE}


class Level(NamedTuple):
    """Of a Zotino's output. If it is `kept`, it adds to the one that the run found there."""

    value: Value
    kept: bool

    @staticmethod
    def of(held: Held) -> "Level":
        return Level(Value(held.level), held.as_found)

    @property
    def code(self) -> Value:
        return rules.dac_word(self.value) - (rules.dac_word(ZERO) if self.kept else 0)


@dataclass(frozen=True, eq=False)
class BoundChannel:
    """One direction of a channel. `driver` and `card` are attributes of the kernel class, never the user's names."""

    channel: Channel
    output: Output
    """The bench's, with all its names, which the line's states follow. An input and a trigger have a plain one."""
    device: Device
    driver: str
    card: str

    @property
    def switch(self) -> str:
        """The attribute of a DDS's switch TTL. ARTIQ refuses `dds.sw` if any DDS in the kernel lacks one."""
        return f"{self.driver}_switch"

    @property
    def found_code(self) -> str:
        """The kernel's variable for what the run first read from a Zotino's output."""
        assert isinstance(self.device, Dac)
        return f"self.{self.card}_found_{self.device.index}"

    @property
    def resting_code(self) -> str:
        """Its variable for what an output with a `slew` holds while no pulse plays."""
        return self.found_code.replace("_found_", "_resting_")

    @cached_property
    def level(self) -> Level:
        """Beneath a batch's pulses."""
        return Level(self.output.offset, self.output.in_batch.as_found)

    @cached_property
    def inverted(self) -> bool:
        return self.output.inverted

    @cached_property
    def lags_ns(self) -> tuple[int, int]:
        """How much earlier than its `latency` a shutter is opened, and closed."""
        return self.output.lags_ns

    @property
    def is_slewed(self) -> bool:
        return self.output.slew_per_s is not None

    @property
    def stands_on(self) -> bool:
        """Whether it is a TTL or a DDS that is on between batches."""
        standing = self.output.standing
        return bool(standing.level if isinstance(self.device, Ttl) else standing.tones)

    @property
    def standing_attenuation_db(self) -> Value | None:
        return None if self.output.attenuation_db is None else Value(self.output.attenuation_db)

    @property
    def changes_attenuation(self) -> bool:
        return self.channel.attenuation_db not in (None, self.standing_attenuation_db)

    @property
    def kind(self) -> str:
        """What the device is, with its article."""
        if isinstance(self.device, Dds):
            return f"an {self.device.chip}"
        return {Ttl: "a TTL", EdgeCounter: "an EdgeCounter", Dac: "a Zotino", Adc: "a Sampler"}[type(self.device)]

    def lacks(self, what: str, remedy: str, location: Location) -> InputError:
        return InputError(f"'{self.channel.name}' is on {self.kind}, which {what}", remedy, location)


class CrateBinding:
    def __init__(self, scan: Scan, core: CoreDevice, triggers: Sequence[Trigger]) -> None:
        self.scan = scan
        self.core = core
        self.device_db = load_device_db(core)
        self.costs = cpu_costs(core, self.device_db)
        self.drivers: dict[str, str] = {}
        """A name in the device database to its attribute in the kernel class."""
        self.ports: dict[str, str | None] = {}
        self.outputs: dict[str, BoundChannel] = {}
        self.inputs: dict[str, BoundChannel] = {}
        self._numbers: Counter[str] = Counter()
        self._users: dict[object, str] = {}
        self._traits: dict[str, tuple[str, bool]] = {}
        self.shot_end = replace(scan.location)
        """The origin of what `between_shots` plays as a shot ends. It is told by its identity."""
        self._bench_outputs = outputs_of(scan, core)
        for channel in scan.channels.values():
            if channel.instrument == core.name:
                self._add_channel(channel)
        biases = [self._bias_line(each) for each in self._bench_outputs if each.is_driven and not each.named]
        self.triggers = [(trigger, self._trigger_line(trigger)) for trigger in triggers]
        self.driven = [*self.outputs.values(), *biases, *(line for _, line in self.triggers)]
        delays_ns = (line.channel.latency_ns + max(line.lags_ns) for line in self.outputs.values())
        self.slowest_mu = rules.whole_cycles_mu(max(delays_ns, default=0))
        """The longest that a change takes to reach its device."""
        self.words = self._lay_out_words()
        self.words_per_shot = sum(prod(words.shape) for words in self.words.values())

    @property
    def has_dma(self) -> bool:
        entry = self.device_db.get("core_dma")
        return isinstance(entry, dict) and entry.get("class") == "CoreDMA"

    @property
    def ad9910s(self) -> list[BoundChannel]:
        return [line for line in self.outputs.values() if isinstance(line.device, Dds) and line.device.chip == "AD9910"]

    def _add_channel(self, channel: Channel) -> None:
        if channel.output:
            output = next((each for each in self._bench_outputs if any(c is channel for c in each.named)), None)
            line = self.outputs[channel.name] = self._line(channel, channel.output, output)
            self.ports[channel.output.name] = channel.name
            _check_output(line, self.scan)
        if channel.input:
            line = self.inputs[channel.name] = self._line(channel, channel.input)
            self.ports[channel.input.name] = channel.name
            device = line.device
            if not (isinstance(device, EdgeCounter | Adc) or (isinstance(device, Ttl) and device.bidirectional)):
                raise line.lacks("has no input", "Use a TTLInOut, an EdgeCounter or a Sampler.", channel.location)

    def _bias_line(self, output: Output) -> BoundChannel:
        line = self._line(output.biased[0], output.port, output)
        self.ports[output.port.name] = None
        _check_output(line, self.scan)
        return line

    def _trigger_line(self, trigger: Trigger) -> BoundChannel:
        line = self._line(Channel(f"the trigger on {trigger.port}", trigger.location), trigger.port)
        if not isinstance(line.device, Ttl):
            raise line.lacks("cannot send a trigger", "Start the link from a TTL.", trigger.location)
        for output in self._bench_outputs:
            channel = output.channels[0]
            is_special = output.connector.kind == "digital" and (output.inverted or output.idle.level)
            if is_special and _resources(find_device(self.device_db, output.port.name, channel.location)) == _resources(
                line.device
            ):
                key = "`inverted`" if output.inverted else "`idle: enabled`"
                cause = f"'{channel.name}' has {key}, and its TTL sends a link's triggers, which rise from low"
                raise InputError(cause, f"Remove {key}, or give the link a TTL of its own.", channel.location)
        self.ports[trigger.port.name] = None
        return line

    def _line(self, channel: Channel, port: Port, output: Output | None = None) -> BoundChannel:
        device = find_device(self.device_db, port.name, channel.location)
        for resource in _resources(device):
            if resource in self._users:
                raise InputError(
                    f"'{channel.name}' needs '{device.name}', whose hardware '{self._users[resource]}' uses too",
                    "On ARTIQ each channel of an experiment needs a port of its own.",
                    channel.location,
                )
            self._users[resource] = channel.name
        driver = self._driver(device)
        card = self._driver(device.card) if isinstance(device, Dds) else driver
        plain = Output(Connector((), "digital"), (Channel(channel.name, channel.location, port),), ())
        line = BoundChannel(channel, output or plain, device, driver, card)
        if isinstance(device, Dds):
            self._refuse_unlike_drivers(line, device)
            self.drivers |= {device.switch.name: line.switch} if device.switch else {}
        return line

    def _refuse_unlike_drivers(self, line: BoundChannel, dds: Dds) -> None:
        """ARTIQ's compiler wants an attribute to have one type in all drivers of a class, and these change it."""
        card = dds.card
        remedy = "Use cards of one revision in an experiment, or update the older card's CPLD."
        traits = [("their `proto_rev`", card.name, card.revision == 8, remedy)]
        if dds.chip == "AD9910":
            remedy = "In the device database, give both numbers, or both a place in their card's EEPROM."
            what = "whether `sync_delay_seed` and `io_update_delay` come from an EEPROM"
            traits.append((what, dds.name, dds.sync_in_eeprom, remedy))
        if self.core.initialise:
            remedy = "Remove `initialise`, and initialise each card in a kernel of its own."
            traits.append(("whether they have a `sync_device`", card.name, card.has_sync, remedy))
        for what, name, trait, remedy in traits:
            first, its_trait = self._traits.setdefault(what, (name, trait))
            if trait != its_trait:
                cause = f"'{first}' and '{name}' differ in {what}, and ARTIQ cannot compile a kernel that uses both"
                raise InputError(cause, remedy, line.channel.location)

    def _driver(self, device: Device | Urukul) -> str:
        if device.name not in self.drivers:
            prefix = _PREFIXES[type(device)]
            self.drivers[device.name] = f"{prefix}_{self._numbers[prefix]}"
            self._numbers[prefix] += 1
        return self.drivers[device.name]

    def _lay_out_words(self) -> dict[str, WordMap]:
        steps = (step for step in walk(self.scan.steps) if isinstance(step, Count | Sample))
        mine = {step.name for step in steps if step.channel in self.inputs}
        words, offset = {}, 0
        for result in self.scan.results.values():
            if result.step in mine:
                words[result.name] = WordMap(result.name, offset, result.shape, _SCALES[result.kind])
                offset += prod(result.shape)
        return words


def _resources(device: Device) -> list[object]:
    match device:
        case Dds():
            switch = [device.switch.rtio_channel] if device.switch else []
            return [(device.card.rtio_channel, device.index), *switch]
        case Dac() | Adc():
            return [(device.rtio_channel, device.index)]
    return [device.rtio_channel]


def _check_idle(line: BoundChannel) -> None:
    """For each of an output's names, as all have a part in its states."""
    channel, output, where = line.channel, line.output, line.channel.location
    if channel.idle == "keep" and not isinstance(line.device, Dac):
        raise line.lacks("has no offset to read back for `idle: keep`", "Choose `enabled` or `disabled`.", where)
    if channel.idle == "keep" and any(held.as_found and held.level for held in (output.idle, output.standing)):
        cause = f"'{channel.name}' keeps the level that it finds, and another name of its output sets one"
        raise InputError(cause, "Remove `idle: keep`, or the other channel's `offset` and `idle`.", where)
    if channel.idle != "enabled":
        return
    if isinstance(line.device, Dds) and channel.frequency_hz is None:
        raise line.lacks("needs a frequency for `idle: enabled`", "Give it a `frequency`.", where)
    if isinstance(line.device, Dac) and channel.frequency_hz is not None:
        raise line.lacks("has no carrier", "Remove `frequency`, or use a DDS.", where)
    if isinstance(line.device, Dac) and channel.amplitude is None and channel.offset is None:
        raise line.lacks("has no level for `idle: enabled`", "Give the channel the `offset` to idle at.", where)


def _check_output(line: BoundChannel, scan: Scan) -> None:
    channel, device = line.channel, line.device
    where = channel.location
    if isinstance(device, EdgeCounter | Adc):
        raise line.lacks("has no output", "Use a TTL, a DDS or a Zotino, or make it the channel's `input`.", where)
    if channel.lo_hz is not None:
        raise line.lacks("has no LO", "Remove `lo`, and give the frequencies at the connector.", where)
    if not isinstance(device, Dac) and channel.offset not in (None, ZERO):
        raise line.lacks("has no DC offset", "Remove `offset`, or use a Zotino.", where)
    for each in line.output.channels:
        _check_idle(replace(line, channel=each))
    for attenuation in (channel.attenuation_db, line.standing_attenuation_db):
        if attenuation is None:
            continue
        if not isinstance(device, Dds):
            raise line.lacks("has no attenuator", "Remove `attenuation`.", where)
        for margin in (attenuation, -attenuation + rules.MAX_ATTENUATION_DB):
            if margin.minimum < 0:
                point = margin.lowest_point()
                asked = f"{float(attenuation.at(point)):g} dB{scan.describe_point(point)}"
                raise line.lacks(f"cannot attenuate by {asked}", "Keep it from 0 to 31.5 dB.", where)
