"""What a Cluster is given for one batch. Settings go by the parameter names of `qblox-instruments`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar

from qhil.artefacts.share import Share
from qhil.support.errors import Location
from qhil.targets.qblox.hardware import Settings as Settings
from qhil.targets.qblox.settings import Parameter
from qhil.targets.qblox.states import PortStates


@dataclass(frozen=True)
class BinMap:
    """This says where the results of one `measure` are.

    The acquisition's bins run over (shot, point, *repeats) when `per_shot`, else over (point, *repeats), last fastest.
    They give `NAME_i` and `NAME_q`, divided by `length_ns`; `NAME` when `state`; and, when `trace`, the first
    `length_ns` samples of the averaged scope as `NAME_trace_i` and `NAME_trace_q`. A bin never written is NaN.
    """

    name: str
    acquisition: str
    length_ns: int
    repeats: tuple[int, ...] = ()
    per_shot: bool = False
    state: bool = False
    trace: bool = False
    tries_axis: int | None = None
    """This one of `repeats` has the turns of a `repeat` with `until`, of which the last that was played counts."""
    tries_name: str | None = None
    """This result is the number of those turns."""


@dataclass(frozen=True)
class AwaitedInput:
    """The step at `location` waits for an edge on this channel, which is the trigger input."""

    channel: str
    timeout_ns: int
    location: Location

    def no_edge(self, instrument: str) -> tuple[str, str]:
        """Return the cause and the remedy of a timeout."""
        cause = f"no edge came on '{self.channel}' within the `timeout` of this `wait_for`"
        return cause, f"Check the signal at the trigger input of {instrument}."


@dataclass(frozen=True)
class SequencerProgram:
    """One sequencer plays a channel's output. More may serve the same channel, to acquire with other settings."""

    channel: str
    slot: int
    index: int
    sequence: Mapping[str, Any]
    """It has `program`, `waveforms`, `weights` and `acquisitions`, as they are uploaded."""
    settings: Settings
    """Only settings that differ from the neutral ones stand here. The driver sets both kinds."""
    bins: tuple[BinMap, ...] = ()
    origins: Mapping[int, Location] = field(default_factory=dict)
    """This maps a line of the program, counted from 1, to the step that it plays."""
    external_lo_hz: float = 0.0
    """A mixer that is wired to a baseband port has this LO, which no setting carries."""
    marker: int | None = None
    """This marker bit is its channel's output."""


@dataclass(frozen=True)
class ClusterProgram:
    kind: ClassVar[str] = "qblox"
    plays_every_batch: ClassVar[bool] = False
    device_db: ClassVar[None] = None

    instrument: str
    isa: int
    modules: Mapping[int, str]
    sequencers: tuple[SequencerProgram, ...]
    module_settings: Mapping[int, Settings] = field(default_factory=dict)
    cluster_settings: Settings = field(default_factory=dict)
    triggers: int = 0
    """The batch waits for this many external triggers."""
    points: int = 1
    """The number of the batch's points gives its results their shape."""
    ports: tuple[PortStates, ...] = ()
    """The host holds these on the bench's outputs: outside the run, between its batches, and through this one."""
    given: tuple[Parameter, ...] = ()
    """These are the bench's own `settings`, which the driver writes too."""
    awaited: tuple[AwaitedInput, ...] = ()
    """There is one for each `wait_for`, in the order of the steps."""

    def settings_of_module(self, slot: int) -> Settings:
        """Return the module's settings that are in force through the batch."""
        held = [port.in_batch.module_settings for port in self.ports if port.connector.slot == slot]
        return {name: value for each in (*held, self.module_settings.get(slot, {})) for name, value in each.items()}

    def number_of(self, batch: Share) -> int:
        """It plays one kind of batch, and needs no number to tell it from others."""
        return 0

    def sequences(self, batch: Share) -> dict[str, str]:
        """Return the text of each Q1 program, under the stem of its file's name."""
        return {self._stem(batch, each): each.sequence["program"] for each in self.sequencers}

    def files(self, batch: Share) -> dict[str, Any]:
        """Return the JSON data that the vendor's tools take, by file name. The last file names the others."""
        files: dict[str, Any] = {}
        sequencers = []
        for sequencer in self.sequencers:
            name = f"{self._stem(batch, sequencer)}.json"
            files[name] = sequencer.sequence
            place = {"channel": sequencer.channel, "slot": sequencer.slot, "sequencer": sequencer.index}
            sequencers.append({**place, "sequence": name, "settings": dict(sequencer.settings)})
        files[f"{self.instrument}-batch{batch.index}-settings.json"] = {
            "isa": self.isa,
            "cluster": dict(self.cluster_settings),
            "modules": {slot: dict(settings) for slot, settings in self.module_settings.items()},
            "sequencers": sequencers,
            "given": [{"slot": p.slot, "sequencer": p.index, "name": p.name, "value": p.value} for p in self.given],
            "ports": [asdict(port) for port in self.ports],
        }
        return files

    def _stem(self, batch: Share, sequencer: SequencerProgram) -> str:
        return f"{self.instrument}-batch{batch.index}-module{sequencer.slot}-sequencer{sequencer.index}"
