"""One sequencer's program for a block of points, with the time between shots and their number left open."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, cast

from qhil.artefacts.plan import Usage
from qhil.compile.backend import TooLargeError
from qhil.compile.pulse.dialect import ShotOp, UntilOp
from qhil.compile.qblox import code
from qhil.compile.qblox.affine import SHOTS, Affine, MustSplit, Number, Patch, affine, below, fixed, highest, lowest
from qhil.compile.qblox.allocation.conditions import Polarities
from qhil.compile.qblox.allocation.sequencers import Sender, Sequencer
from qhil.compile.qblox.allocation.waiting import is_trigger_input
from qhil.compile.qblox.code import Ending, Loop, Node, OffsetWord, Operand
from qhil.compile.qblox.encoding import Encoder, events_in, level_word
from qhil.compile.qblox.pairs import NoRoomForPairs, Pairs
from qhil.compile.qblox.queue_budget import Underflow, check_queue
from qhil.compile.qblox.slewing import Slewing
from qhil.compile.qblox.sweep_loops import MOST_REGISTERS, SweepLoops, TooManyWords
from qhil.compile.qblox.timing import feedback, timeline
from qhil.compile.qblox.timing.events import AnyEvent, Event, EventBuilder, pulses_in
from qhil.compile.qblox.timing.items import Carrier, Guard, TimedWindow
from qhil.compile.qblox.timing.markers import MarkerEventBuilder
from qhil.compile.qblox.timing.phase_reuse import PhaseReusingEventBuilder, phases_that_fit
from qhil.compile.qblox.timing.ramps import WRITTEN_OUT
from qhil.compile.qblox.timing.selection import OpSelection, Unrolling
from qhil.compile.qblox.timing.tries import with_further_turns, with_trigger_waits
from qhil.compile.qblox.waves import Wave, Wavetable
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import ZERO, Box, Exact, box_points, box_shape
from qhil.model.scan import Scan
from qhil.support.errors import InputError, Location
from qhil.targets.qblox import hardware
from qhil.targets.qblox.q1_isa import MAX_DURATION_NS, MIN_DURATION_NS

_FEWEST_PULSES_TO_BAKE = 16
_MOST_COPIES = 64
"""One turn of a loop holds at most this many copies of a `repeat`'s body. By then the loop itself costs little."""


class DraftStyle(NamedTuple):
    bakes: bool = True
    early_ns: int = 0
    """Each shot's first instruction comes this long before the shot."""
    most_phases: int | None = None
    """At most this many phases are baked between two moves of the NCO's phase. With None, all are."""

    def with_fewer_waveforms(self, fitting: int) -> DraftStyle:
        """Return the next style to try when the waveforms overflow.

        Where several angles add up, far fewer phases fit than were counted on.
        """
        if self.most_phases == 1 or not fitting:
            return self._replace(bakes=False, most_phases=None)
        return self._replace(most_phases=fitting if self.most_phases is None else max(1, self.most_phases // 4))


class _MustBeginEarly(Exception):
    pass


class _Shot(NamedTuple):
    nodes: Sequence[Node]
    least_extra_ns: int
    is_baked: bool


@dataclass(frozen=True)
class SequencerDraft:
    """Each `Ending` must be given `least_extra_ns` or more beyond its own time."""

    sequencer: Sequencer
    nodes: Sequence[Node]
    waves: Wavetable
    early_ns: int
    least_extra_ns: int
    listens: bool
    cut: Mapping[int, MustSplit]
    slewing: Slewing
    first_offset: Exact
    idle: Event | None
    """This event brings on the channel's state between shots."""


def too_many_instructions(
    sequencer: Sequencer, words: int, origin: Location | None, axes: Sequence[int]
) -> TooLargeError:
    usage = Usage(f"{sequencer.title} instructions", words, sequencer.module.instructions)
    remedy = (
        f"Shorten the sequence on '{sequencer.route.channel.name}', or use 'repeat' for what recurs. "
        f"A 'repeat' is written out if it takes part in feedback, if its pulses come under {MIN_DURATION_NS} ns apart, "
        "or if its index changes a shape, a shift, or any value unevenly or quickly; then give it fewer `times`."
    )
    if sequencer.route.has_ramps:
        remedy += f" {WRITTEN_OUT}, so give it fewer `steps`."
    return TooLargeError(usage, remedy, origin or sequencer.route.channel.location, tuple(axes))


def _plays(nodes: Sequence[Node]) -> list[tuple[Wave, Location | None]]:
    return [(cast(Wave, node.operands[0]), node.origin) for node in code.instructions(nodes) if node.mnemonic == "play"]


class Drafter:
    def __init__(
        self, scan: Scan, sequencer: Sequencer, senders: Mapping[str, Sender], isa: int, triggered: bool
    ) -> None:
        self.scan = scan
        self.sequencer = sequencer
        self.senders = senders
        self.isa = isa
        self.period_ns = None if triggered else scan.period_ns
        """This is set where this sequencer keeps the period itself."""
        channel = sequencer.route.channel
        self.slewing = Slewing.of(
            sequencer.route.offset, sequencer.route.slew_per_s if sequencer.plays else None, triggered
        )
        self.lag_ns = max(channel.opening_lag_ns, channel.closing_lag_ns)
        addresses = {name: sender.address for name, sender in senders.items()}
        self.polarities = Polarities(scan.distinct_steps, sequencer.route.channel.name, addresses)
        self.weights = list(
            dict.fromkeys(path for each in sequencer.measures for path in (each.weights, each.weights_q) if path)
        )
        self.shots: dict[tuple[Box, DraftStyle], _Shot] = {}
        """These are kept by their points in the whole sweep, which the planner tries in ever smaller blocks."""

    @property
    def ahead_ns(self) -> int:
        """It has work to do this long before the first shot, apart from one instruction."""
        slewing_ns = self.slewing.lead_in.length_ns + self.slewing.before_shot.length_ns
        return self.sequencer.route.channel.latency_ns + self.lag_ns + slewing_ns

    def draft(self, shot: ShotOp, block: Box) -> SequencerDraft:
        style, overflow = DraftStyle(early_ns=self.lag_ns), None
        while True:
            attempt = _Attempt(self, shot, block, style)
            try:
                return attempt.draft()
            except _MustBeginEarly:
                style = style._replace(early_ns=self.lag_ns + MIN_DURATION_NS)
            except InputError as error:
                if attempt.is_baked and attempt.phases_that_fit is not None:
                    style, overflow = style.with_fewer_waveforms(attempt.phases_that_fit), error
                elif overflow is None or isinstance(error, TooLargeError):
                    raise
                elif style.bakes:
                    style = style.with_fewer_waveforms(0)
                else:
                    raise overflow from None


class _Attempt:
    def __init__(self, drafter: Drafter, shot: ShotOp, block: Box, style: DraftStyle) -> None:
        self._drafter = drafter
        self._sequencer = sequencer = drafter.sequencer
        self._channel = sequencer.route.channel
        self._block = block
        self._style = style
        delay_ns, lo_hz = hardware.EXTERNAL_LATENCY_NS + self._channel.latency_ns, sequencer.route.lo_hz.within(block)
        inputs = filter(is_trigger_input, drafter.scan.channels.values())
        delays_ns = {each.name: each.latency_ns + delay_ns for each in inputs}
        self._selection = OpSelection(shot, sequencer, drafter.senders, lo_hz.constant, delays_ns)
        self._offset = (
            sequencer.route.offset.within(block) if sequencer.plays and sequencer.route.offset != ZERO else None
        )
        self._between = sequencer.route.between if sequencer.plays else None
        self._least_extra_ns = -(1 << 62)
        self.is_baked = False
        self.phases_that_fit: int | None = None
        """This is set if the waveforms overflow."""

    def draft(self) -> SequencerDraft:
        sequencer = self._sequencer
        try:
            loops, nodes = self._covered(self._shot)
        except TooLargeError as overflow:
            loops, nodes = self._in_pairs(overflow)
        plays = _plays(nodes)
        waves = Wavetable(wave for wave, _ in plays)
        if waves.first_left_out is not None:
            self.phases_that_fit = phases_that_fit(wave for wave, _ in plays)
            usage = max(waves.usage(sequencer.title), key=lambda each: each.used / each.limit)
            origin = next(origin for wave, origin in plays if wave == waves.first_left_out)
            remedy = (
                "Use fewer or shorter shapes. A long square pulse takes no waveform memory, "
                "and a `flat_top` only what its two edges take."
            )
            raise TooLargeError(usage, remedy, origin, tuple(loops.cut))
        slewing, first_offset = self._drafter.slewing, (self._offset or ZERO).at([0] * len(self._block))
        early_ns, listens = self._style.early_ns + slewing.before_shot.length_ns, bool(self._selection.hears)
        idle = self._idle(0)
        return SequencerDraft(
            sequencer, nodes, waves, early_ns, self._least_extra_ns, listens, loops.cut, slewing, first_offset, idle
        )

    def _covered(self, shot: Callable[[Box], Sequence[Node]]) -> tuple[SweepLoops, Sequence[Node]]:
        sequencer, limit = self._sequencer, self._sequencer.module.instructions
        loops = SweepLoops(shot, limit)
        try:
            nodes = loops.cover(tuple(range(size) for size in box_shape(self._block)))
        except (TooManyWords, timeline.TooManyItems) as error:
            raise too_many_instructions(sequencer, error.estimate, error.origin, [*loops.cut]) from None
        if (words := code.least_words(nodes)) > limit:
            *_, origin = islice(code.origins(nodes), limit + 1)
            raise too_many_instructions(sequencer, words, origin, [*loops.cut])
        return loops, nodes

    def _in_pairs(self, overflow: TooLargeError) -> tuple[SweepLoops, Sequence[Node]]:
        """Spend waveform memory to save instructions. If there is too little, the first overflow stands."""
        pairs = Pairs()
        with suppress(NoRoomForPairs):
            if self.is_baked:
                loops, nodes = self._covered(lambda box: pairs.within(self._shot(box)))
                if Wavetable(wave for wave, _ in _plays(nodes)).first_left_out is None:
                    return loops, nodes
        raise overflow

    def _idle(self, time_ns: Number) -> Event | None:
        if self._between is None:
            return None
        level, carrier = self._between.level, None
        for tone in self._between.tones:
            level, carrier = tone.amplitude, Carrier(tone.frequency_hz - self._selection.lo_hz, 0)
        return Event(time_ns, "upd_param", self._channel.location, level=level, carrier=carrier, ends_shot=True)

    def _shot(self, box: Box) -> Sequence[Node]:
        key = tuple(whole[part.start : part.stop] for whole, part in zip(self._block, box, strict=True)), self._style
        shot = self._drafter.shots.get(key) or self._keeping_up(Patch(box))
        if not self._sequencer.measures:  # Bins count from the block's corner.
            self._drafter.shots[key] = shot
        self._least_extra_ns = max(self._least_extra_ns, shot.least_extra_ns)
        self.is_baked |= shot.is_baked
        return shot.nodes

    def _keeping_up(self, patch: Patch) -> _Shot:
        """Write out more turns of a `repeat`, and then the axes, until the classical core keeps up."""
        unrolling = Unrolling()
        while True:
            try:
                shot = self._encoded(patch, unrolling)
                check_queue(shot.nodes, MAX_DURATION_NS, self._drafter.isa)
                return shot
            except MustSplit as split:
                if isinstance(split.over, int):
                    raise
                if isinstance(split.over, UntilOp):
                    cause = f"a sequencer cannot loop over the turns of this `repeat`, as {split.why}"
                    raise InputError(cause, "Put fewer steps into it.", split.over.origin.data) from None
                unrolling.follow(split)
            except Underflow as underflow:
                slow = underflow.slow and underflow.slow.counter
                if not slow or isinstance(slow.over, int) or unrolling.copies.get(slow.over, 1) >= _MOST_COPIES:
                    raise self._too_dense(shot.nodes, underflow) from None
                unrolling.follow(slow.split("its turns are too short for the classical core"))

    def _too_dense(self, nodes: Sequence[Node], underflow: Underflow) -> Exception:
        followed = [counter for swept_word in code.swept_words_in(nodes) for counter, _ in swept_word.steps]
        if axes := [counter for counter in followed if isinstance(counter.over, int) and counter != SHOTS]:
            return MustSplit(min(axes, key=lambda counter: counter.size).over, "the pulses are too dense for registers")
        return InputError(
            f"the pulses on '{self._channel.name}' come faster than its sequencer can prepare them: "
            f"by this step it may be {format_ns(underflow.missing_ns)} behind",
            f"Space them further apart. Each takes {MIN_DURATION_NS} ns, and {MIN_DURATION_NS} ns more for each "
            "change of amplitude, phase, frequency or condition.",
            underflow.origin,
        )

    def _encoded(self, patch: Patch, unrolling: Unrolling) -> _Shot:
        name, period_ns = self._channel.name, self._drafter.period_ns
        played = self._timeline(patch, unrolling)
        bakes = self._style.bakes and any(islice(pulses_in(played.items), _FEWEST_PULSES_TO_BAKE - 1, None))
        acts = self._with_head(feedback.arrange(name, self._events(played, patch, bakes), played.sent_states))
        length_ns = patch.number(self._selection.shot.duration.data) if period_ns is None else period_ns
        place = patch.place(box_shape(self._block))
        offset = None if self._offset is None else patch.number(self._offset)
        encoder = Encoder(self._sequencer.route, offset, lambda window: self._acquisition(window, place), self._test)
        nodes = encoder.encode(acts, length_ns)
        if offset is not None:
            nodes[:0] = self._drafter.slewing.before_shot.to(level_word(offset))
        for node in nodes:
            if isinstance(node, Loop) and node.counter and node.registers > MOST_REGISTERS:
                raise node.counter.split("too many values follow it for the registers")
        return _Shot(nodes, self._least_extra(nodes[-1], played, length_ns), bakes)

    def _timeline(self, patch: Patch, unrolling: Unrolling) -> timeline.SequencerTimeline:
        """A train is written out where a pulse's events depend on others, or where other events may fall inside it."""
        keeps_trains = self._sequencer.route.marker is None and not self._style.most_phases
        played = timeline.SequencerTimeline(self._selection, patch, unrolling, keeps_trains)
        if played.has_trains and (played.trigger_waits or any(sent.earlier for sent in played.sent_states)):
            return timeline.SequencerTimeline(self._selection, patch, unrolling, keeps_trains=False)
        return played

    def _events(self, played: timeline.SequencerTimeline, patch: Patch, bakes: bool) -> list[AnyEvent]:
        name, most_phases = self._channel.name, self._style.most_phases
        idle = None if self._between is None else self._idle(patch.number(self._selection.shot.duration.data))
        builder = PhaseReusingEventBuilder(name, most_phases) if bakes and most_phases else EventBuilder(name, bakes)
        if self._sequencer.route.marker is not None:
            builder = MarkerEventBuilder(self._channel)
        if idle is None or not isinstance(builder, MarkerEventBuilder):
            events = with_further_turns(name, played, builder.events) + ([] if idle is None else [idle])
        elif played.retries:
            cause = f"the marker '{name}' cannot be idle between shots that have a `repeat` with `until`"
            raise InputError(cause, "Remove `between_shots: idle`.", played.retries[0].guard.origin)
        else:
            events = builder.events_between_idles(played.items, idle.time_ns)
        return with_trigger_waits(events, played.trigger_waits) if played.trigger_waits else events

    def _with_head(self, acts: list[feedback.Act]) -> list[feedback.Act]:
        """A shot begins by setting its offset and resetting the NCO, unless its first pulse does so."""
        first, early_ns = acts[0] if acts else None, self._style.early_ns
        if first is not None and below(first.time_ns + early_ns, MIN_DURATION_NS):
            is_plain = (
                isinstance(first, Event) and first.guard is None and first.mnemonic not in ("latch_rst", "wait_trigger")
            )
            if is_plain and fixed(first.time_ns, "a swept time is too short for a register") == -early_ns:
                return acts
            raise _MustBeginEarly
        carriers = (event.carrier for event in events_in(acts) if event.carrier and not event.ends_shot)
        carrier = next((each._replace(phase_turns=0) for each in carriers), None)
        level = int(
            self._between is not None and self._sequencer.route.marker is not None
        )  # Its own edge turns it off.
        return [Event(-early_ns, "upd_param", first.origin if first else None, level=level, carrier=carrier), *acts]

    def _least_extra(self, ending: Node, played: timeline.SequencerTimeline, length_ns: Number) -> int:
        assert isinstance(ending, Ending)
        needed = [MIN_DURATION_NS * (1 + isinstance(ending.rest_ns, Affine)) - lowest(ending.rest_ns)]
        needed += [highest(each.time_ns - length_ns) + hardware.FEEDBACK_LATENCY_NS for each in played.sent_states]
        return int(max(needed))

    def _acquisition(self, window: TimedWindow, place: Number) -> tuple[str, tuple[Operand, ...]]:
        scan, measure = self._drafter.scan, self._sequencer.measures[window.acquisition]
        turns = math.prod(self._sequencer.repeats_of(scan, measure.name))
        number = place * turns + window.turn
        if self._sequencer.is_per_shot(scan, measure.name):
            number += affine(0, {SHOTS: box_points(self._block) * turns})
        index: Operand = int(lowest(number))
        if isinstance(number, Affine):
            index = OffsetWord(code.swept_word(Affine(0, number.slopes)), int(number.constant))
        if not measure.weights:
            return "acquire", (window.acquisition, index)
        weights = map(self._drafter.weights.index, (measure.weights, measure.weights_q))
        return "acquire_weighed", (window.acquisition, index, *weights)

    def _test(self, guard: Guard) -> tuple[int, int]:
        mask = sum(1 << (self._drafter.senders[name].address - 1) for name in guard.truth.results)
        return mask, self._drafter.polarities.operator(guard.truth, guard.origin)
