"""Compiles the core device's part of a scan into one kernel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

from qhil.artefacts.artiq import KernelProgram
from qhil.artefacts.plan import Timing, Usage
from qhil.compile import stages
from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq import remedies, transitions
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.passes import bursts
from qhil.compile.artiq.passes.reads import postpone_last_counts
from qhil.compile.artiq.printer.kernel import KernelOutline, KernelPrinter
from qhil.compile.artiq.refusals import GapError
from qhil.compile.artiq.schedule import ScheduledVariant, schedule
from qhil.compile.artiq.shot_summary import summarise_shot
from qhil.compile.artiq.slack import Pace, PacedVariant, estimate_pace, too_late
from qhil.compile.artiq.sweep_region import SweepRegion
from qhil.compile.backend import Block, Compiled, Needs, Trigger
from qhil.compile.pulse import dialect as pulse
from qhil.compile.pulse.builder import build_shot
from qhil.model.quantities.units import format_ns
from qhil.model.quantities.values import box_points
from qhil.model.scan import Scan
from qhil.model.wiring import CoreDevice
from qhil.support.errors import InputError
from qhil.targets.artiq import rules

BATCH_WORDS = 1 << 16
"""A batch's results wait in the kernel until it ends, so that no shot waits for the host."""
MOST_WORDS_PER_SHOT = 1 << 20
MOST_TABLE_ENTRIES = 10_000_000
"""At 8 bytes each, these take about half of what a Kasli has for a kernel."""


@dataclass(frozen=True)
class _Draft:
    outline: KernelOutline
    printer: KernelPrinter
    pace: Pace
    first_mu: int
    slowest_mu: int
    edge_grid_mu: int

    @property
    def approach_mu(self) -> int:
        """All else must end this long before a shot: for the CPU, for the shot's first event, and at the devices."""
        return rules.whole_cycles_mu(max(self.pace.headroom_ns, -self.first_mu, self.slowest_mu))

    @property
    def ramps_before_mu(self) -> int:
        return self.outline.changing_point.ramps_mu + self.approach_mu


class KernelCompiler:
    def __init__(self, scan: Scan, core: CoreDevice, triggers: Sequence[Trigger]) -> None:
        self._crate = CrateBinding(scan, core, triggers)
        self._sweep = SweepRegion(scan.box, scan.describe_point)
        self._draft: _Draft | None = None
        if self._crate.words_per_shot > MOST_WORDS_PER_SHOT:
            cause = f"a shot gives {self._crate.words_per_shot:,} numbers; the limit is {MOST_WORDS_PER_SHOT:,}"
            raise InputError(cause, "Keep fewer `timestamps`, or repeat less and take more `shots`.", scan.location)

    def needs(self, shot: pulse.ShotOp) -> Needs:
        draft, words = self._drafted(shot), self._crate.words_per_shot
        # One shot's events all come before the next one's, which keeps them in time order and off each other's buses.
        setup_ns = max(draft.pace.setup_ns, draft.outline.overhang_mu - draft.first_mu, rules.COARSE_MU)
        beginning, ramps = draft.outline.beginning_batch, draft.outline.changing_point.ramps
        if ramps:  # They begin where the next shot could have.
            setup_ns = max(setup_ns, draft.outline.overhang_mu) + draft.ramps_before_mu
        lead_ns = beginning.ramps_mu + beginning.ops_mu + sum(ramp.call_mu for ramp in ramps) + draft.approach_mu
        most_shots = max(1, BATCH_WORDS // words) if words else 2**30
        needs = Needs(rules.whole_cycles_mu(lead_ns), setup_ns, most_shots, rules.COARSE_MU, draft.edge_grid_mu)
        recording_ns = bursts.recording_ns(draft.outline.recordings, self._crate.costs, swept=False)
        return replace(needs, recording_ns=recording_ns)

    def compile(self, shot: pulse.ShotOp, blocks: Sequence[Block], timing: Timing) -> Compiled[KernelProgram]:
        draft, crate = self._drafted(shot), self._crate
        with stages.attempt("kernel", lambda: "final"):
            stages.record("final", *draft.outline.variants)
        program = draft.printer.program(blocks, timing, draft.ramps_before_mu)
        entries = Usage(f"{crate.core.name} table entries", draft.printer.tables.size, MOST_TABLE_ENTRIES)
        if entries.used > entries.limit:
            cause = f"the kernel's tables need {entries.used:,} entries; there is room for {entries.limit:,}"
            raise InputError(cause, "Use fewer steps, or fewer points on the uneven axes.", crate.scan.location)
        words = max(block.batch_shots * box_points(block.box) for block in blocks) * crate.words_per_shot
        results = Usage(f"{crate.core.name} result words", words, max(BATCH_WORDS, crate.words_per_shot))
        axes = dict.fromkeys(range(len(crate.scan.axes)), "a loop in the kernel")
        return Compiled(program, (entries, results), axes, tuple(self._notes(draft)))

    def discard_draft(self) -> None:
        for variant in self._draft.outline.variants if self._draft else ():
            kernel.take(variant.body)
        self._draft = None

    def _drafted(self, shot: pulse.ShotOp) -> _Draft:
        if self._draft is None:
            try:
                self._draft = self._located_draft(shot)
            except GapError as error:
                crate = self._crate
                grid_mu = max((bound.grid_mu for bound in crate.driven), default=1)
                raise remedies.tried(error, crate.scan, grid_mu, self._try) from None
        return self._draft

    def _try(self, scan: Scan) -> None:
        compiler = KernelCompiler(scan, self._crate.core, [trigger for trigger, _ in self._crate.triggers])
        compiler._located_draft(build_shot(scan, scan.box))

    def _located_draft(self, shot: pulse.ShotOp) -> _Draft:
        try:
            return self._new_draft(shot)
        except GapError as error:
            rooms = (
                room._replace(way="end") if room.location is self._crate.shot_end else room for room in error.rooms
            )
            raise error.with_rooms(*rooms) from None

    def _new_draft(self, shot: pulse.ShotOp) -> _Draft:
        """Use no DMA if the CPU keeps up; else use bursts that are recorded once; else use any."""
        crate, summary = self._crate, summarise_shot(shot, self._crate, self._sweep)
        scheduled = schedule(shot, crate, summary)
        postpone_last_counts([(each.variant, each.length) for each in scheduled])
        outline = KernelOutline(
            variants=[each.variant for each in scheduled],
            recordings=(),
            length=shot.duration.data,
            overhang_mu=max(each.overhang_mu for each in scheduled),
            standing=transitions.standing(crate, summary, self._sweep),
            beginning_batch=transitions.beginning_batch(crate, summary, self._sweep),
            changing_point=transitions.changing_point(crate, self._sweep),
            ending_batch=transitions.ending_batch(crate, summary, self._sweep),
            going_idle=transitions.going_idle(crate, self._sweep),
            memories=list(summary.memories.values()),
        )
        grid_mu = summary.grid_mu if outline.waits else 1
        draft = self._paced(outline, scheduled, grid_mu)
        for swept, retunes in product((False, True), repeat=2) if crate.has_dma else ():
            if draft.pace.keeps_up:
                break
            if retunes and outline.waits:  # A recording cannot know how long the carrier has run.
                continue
            variants = [bursts.marked(each.variant, each.sweep, crate.costs, swept, retunes) for each in scheduled]
            if recordings := bursts.recordings_of(variants):
                draft = self._paced(replace(outline, variants=variants, recordings=recordings), scheduled, grid_mu)
        if draft.pace.worst_after_read and crate.core.underflow == "refuse":
            raise too_late(draft.pace.worst_after_read)
        return draft

    def _paced(self, outline: KernelOutline, scheduled: Sequence[ScheduledVariant], edge_grid_mu: int) -> _Draft:
        printer, costs = KernelPrinter(self._crate, outline), self._crate.costs
        entry_ns = printer.entry_statements * costs.statement + bursts.recording_ns(outline.recordings, costs)
        shots = [
            PacedVariant(variant, each.length, each.sweep, entry_ns, printer.shot.op_statements)
            for variant, each in zip(outline.variants, scheduled, strict=True)
        ]
        first_mu = min(each.first_mu for each in scheduled)
        return _Draft(outline, printer, estimate_pace(shots, costs), first_mu, self._crate.slowest_mu, edge_grid_mu)

    def _notes(self, draft: _Draft) -> list[str]:
        name, recordings, notes = self._crate.core.name, draft.outline.recordings, []
        if recordings:
            notes.append(f"'{name}' plays {len(recordings)} burst(s) through DMA, as its CPU would not keep up")
        if recording_ns := bursts.recording_ns(recordings, self._crate.costs):
            notes.append(
                f"a burst changes over the sweep, so '{name}' records it before every shot, which takes about "
                f"{format_ns(recording_ns)}"
            )
        notes += [note for memory in draft.outline.memories for note in memory.notes()]
        notes += [
            f"the servo of '{channel}' is taken to have settled, which a real one needs time for after a new set point"
            for channel, bound in self._crate.outputs.items()
            if bound.output.servo
        ]
        for location, least_ns in sorted(draft.pace.reactions_ns.items(), key=lambda each: each[0].line):
            note = f"{location}: the least reaction time to this edge is {format_ns(least_ns)} (an estimate)"
            rounded = f"; what follows is up to {draft.edge_grid_mu - 1} ns late, as some output keeps to the clock"
            notes.append(note + rounded * (draft.edge_grid_mu > 1))
        if draft.pace.worst_after_read:
            late = too_late(draft.pace.worst_after_read)
            notes.append(f"{late.location}: {late.cause}")
        return notes
