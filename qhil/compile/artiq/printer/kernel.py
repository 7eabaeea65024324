"""Prints the one kernel that plays a whole scan, as `qhil.artefacts.artiq` describes it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, filterfalse

from qhil.artefacts.artiq import END, MISSING, KernelProgram, batch_key
from qhil.artefacts.plan import Timing
from qhil.compile.artiq import dialect as kernel
from qhil.compile.artiq import ramps
from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.dialect import Variant
from qhil.compile.artiq.formulas import Tables, formula
from qhil.compile.artiq.passes.bursts import Recording
from qhil.compile.artiq.printer import startup
from qhil.compile.artiq.printer.bodies import Body, Statement, indented, plain, print_body, quoted
from qhil.compile.artiq.shape_memory import ShapeMemory
from qhil.compile.artiq.transitions import StateChange
from qhil.compile.backend import Block
from qhil.model.quantities.values import Value, box_points
from qhil.targets.artiq import rules

MOST_WRITTEN_OUT = 120
"""One method writes out at most this many calls. ARTIQ's compiler dies at about 1000."""
_MOST_WRITTEN_OUT_IN_A_BURST = 12

_HEADER = '''\
"""A scan compiled by qhil. Times are in machine units of 1 ns.

Each batch reports WORDS_PER_SHOT words for each point of each shot, in the order played, and then padding.
"""

from bisect import bisect_right

from artiq.coredevice.ad9910 import PHASE_MODE_ABSOLUTE, PHASE_MODE_CONTINUOUS
from artiq.experiment import EnvExperiment, TInt32, TInt64, TList, at_mu, delay_mu, kernel, now_mu, rpc
from numpy import int32, int64

'''

_HOST_METHODS = """\
def next_batch(self) -> TInt32:
    self.batch += 1
    return bisect_right(BATCH_ENDS, self.batch) if self.batch < BATCH_ENDS[-1] else END

def first_found(self, slot, word) -> TInt32:
    return word

@rpc(flags={"async"})
def report(self, words):
    self.set_dataset(f"words_{self.batch}", words)

@kernel
def run(self):
    self.take_over()
    self.stand(now_mu() & -8)
    self.core.wait_until_mu(now_mu())
    batch = self.next_batch()
    while batch >= 0:
        self.play_batch(batch)
        batch = self.next_batch()
"""

_GOING_IDLE = """\
    if batch == END:
        self.core.break_realtime()
        self.go_idle((now_mu() + 7) & -8)
        self.core.wait_until_mu(now_mu())
"""


@dataclass(frozen=True)
class KernelOutline:
    """This is everything that does not depend on how the scan is cut into batches."""

    variants: Sequence[kernel.VariantOp]
    recordings: Sequence[Recording]
    length: Value
    overhang_mu: int
    standing: StateChange
    beginning_batch: StateChange
    changing_point: StateChange
    ending_batch: StateChange
    going_idle: StateChange
    memories: Sequence[ShapeMemory]

    @cached_property
    def kinds(self) -> list[kernel.KernelOp]:
        return kernel.kinds_of([op for variant in self.variants for op in kernel.ops_in(variant.body)])

    @cached_property
    def waits(self) -> bool:
        return any(map(kernel.waits, self.kinds))


class KernelPrinter:
    def __init__(self, crate: CrateBinding, outline: KernelOutline) -> None:
        self._crate, self._outline, self.tables = crate, outline, Tables()
        for name, numbers in (table for memory in outline.memories for table in memory.tables.items()):
            self.tables.add(name, numbers, is_wide=True)
        self._indices = [f"i{axis}" for axis in range(len(crate.scan.axes))]
        self._handles = [f"burst_{index}" for index in range(len(outline.recordings))]
        self._results = ["words", "word"] if crate.words_per_shot else []
        variants = [Variant(variant.box, kernel.ops_in(variant.body)) for variant in outline.variants]
        postponed = set(filter(_is_postponed, outline.kinds))
        self._postponed = list(filter(postponed.__contains__, variants[0].ops))
        in_time = [Variant(box, list(filterfalse(postponed.__contains__, ops))) for box, ops in variants]
        self.shot = print_body("shot", in_time, self.tables, MOST_WRITTEN_OUT)
        self._collect = self._everywhere("collect", self._postponed)

    @property
    def entry_statements(self) -> int:
        """At most this many statements run between the last call of one shot and the first of the next."""
        collecting = self._collect.entry_statements + self._collect.op_statements * len(self._postponed)
        return self.shot.entry_statements + collecting + 2 * len(self._indices) + 8

    def program(self, blocks: Sequence[Block], timing: Timing, ramps_before_mu: int) -> KernelProgram:
        """The ramps to a point begin `ramps_before_mu` ahead of its shot."""
        crate, ending = self._crate, self._outline.going_idle
        batches: Counter[Block] = Counter()
        for block in blocks:
            batches.update({Block(block.box, shots): n for shots, n in block.batch_sizes(crate.scan.shots).items()})
        methods = [
            plain(_HOST_METHODS + (_GOING_IDLE if ending.ops or ending.ramps else "")),
            self._play_batch(list(batches), timing, ramps_before_mu),
            *self._shot_methods(),
            *self._idle_methods(),
            *map(plain, [*self._helpers(), *startup.startup_methods(crate)]),
        ]
        words = max(block.batch_shots * box_points(block.box) for block in blocks) * crate.words_per_shot
        constants = {
            "END": END,
            "BATCH_ENDS": list(accumulate(batches.values())),
            "WORDS_PER_SHOT": crate.words_per_shot,
            "WORDS_PER_BATCH": words,
        }
        heading = [
            *_HEADER.splitlines(),
            *(f"{name} = {number}" for name, number in constants.items()),
            f"MISSING = int32({MISSING})  # the word of a step that did not run",
            *self.tables.definitions(),
        ]
        statements = [
            *plain("\n\nclass QhilKernel(EnvExperiment):"),
            *indented(map(Statement, self.tables.invariants(["core", *crate.drivers.attributes.values()]))),
            *(line for method in [self._build(), *methods] for line in [Statement(""), *indented(method)]),
        ]
        return KernelProgram(
            crate.core.name,
            "\n".join([*heading, *(text for text, _ in statements), ""]),
            crate.device_db,
            crate.ports,
            crate.words_per_shot,
            tuple(crate.words.values()),
            {line: origin for line, (_, origin) in enumerate(statements, len(heading) + 1) if origin},
            {batch_key(each.box, each.batch_shots): number for number, each in enumerate(batches)},
            self._outline.standing.ramps_mu,
        )

    def _build(self) -> list[Statement]:
        crate = self._crate
        devices = {"core": "core", **({"core_dma": "core_dma"} if self._handles else {}), **crate.drivers.attributes}
        lines = [f"self.{attribute} = self.get_device({name!a})" for name, attribute in devices.items()]
        lines += [f"self.{name} = {name.upper()}" for name in self.tables.names]
        lines += [text for bound in [*crate.outputs.values(), *crate.inputs.values()] for text in bound.variables()]
        lines += filter(None, dict.fromkeys(op.variable for ops in self._device_ops.values() for op in ops))
        lines += [f"{kernel.WAITED} = int64(0)"] * self._outline.waits
        lines += [*startup.startup_state(crate), "self.batch = -1"]
        return [Statement("def build(self):"), *indented(map(Statement, lines))]

    def _play_batch(self, batches: Sequence[Block], timing: Timing, ramps_before_mu: int) -> list[Statement]:
        """A batch's number is its place among the distinct `batches`, so they may be played in any order."""

        def of_batch(name: str, numbers: Sequence[int]) -> str:
            if len(set(numbers)) == 1:
                return str(numbers[0])
            if len(numbers) == 2:
                return f"{numbers[0]} if batch == 0 else {numbers[1]}"
            return f"{self.tables.add(f'batch_{name}', numbers)}[batch]"

        scan, outline = self._crate.scan, self._outline
        lines = [f"shots = {of_batch('shots', [each.batch_shots for each in batches])}"]
        if self._results:
            lines += ["words = [MISSING] * WORDS_PER_BATCH", "word = 0"]
        lines += self._record(swept=False)
        firsts = [
            of_batch(f"start{axis}", [each.box[axis].start for each in batches]) for axis in range(len(scan.axes))
        ]
        lines += ["self.core.break_realtime()", "start = now_mu() & -8"]
        lines += [f"self.begin_batch({', '.join(['start', *firsts])})"]
        lines += [f"start += {formula(Value(timing.lead_ns), (), self.tables):64}", "for shot in range(shots):"]
        for axis, (index, first) in enumerate(zip(self._indices, firsts, strict=True)):
            stop = of_batch(f"stop{axis}", [each.box[axis].stop for each in batches])
            lines.append(
                f"{'    ' * (axis + 1)}for {index} in range({first}, {stop}):  # {quoted(scan.axes[axis].name)}"
            )
        lines += [f"{'    ' * (len(self._indices) + 1)}{line}" for line in self._one_shot(timing, ramps_before_mu)]
        lines += [
            f"at_mu(start + {outline.overhang_mu})" if outline.overhang_mu > 0 else "at_mu(start)",
            "self.core.break_realtime()",
        ]
        lines += ["self.end_batch((now_mu() + 7) & -8)", "self.core.wait_until_mu(now_mu())"]
        lines += ["self.collect(start, words, word - WORDS_PER_SHOT)"] if self._postponed else []
        lines += ["self.report(words)"] if self._results else []
        return [*plain("@kernel\ndef play_batch(self, batch: TInt32):"), *indented(map(Statement, lines))]

    def _one_shot(self, timing: Timing, ramps_before_mu: int) -> list[str]:
        lines = []
        if self._outline.changing_point.ramps:
            lines.append(f"self.change_point({', '.join([f'start - {ramps_before_mu}', *self._indices])})")
        lines += self._record(swept=True)
        lines.append(f"self.shot({', '.join(['start', *self._indices, *self._results, *self._handles])})")
        if self._postponed:
            lines += ["if word > 0:", "    self.collect(start, words, word - WORDS_PER_SHOT)"]
        lines += ["word += WORDS_PER_SHOT"] if self._results else []
        length, box = self._outline.length, self._crate.scan.box
        if timing.period_ns is None and self._outline.waits:
            lines.append(f"start += {kernel.WAITED}")
        if timing.period_ns is not None or (length.is_constant and not self._outline.waits):
            return [*lines, f"start += {formula(Value(timing.stride_ns(length.constant)), box, self.tables):64}"]
        reach = formula(length + (timing.setup_ns + rules.COARSE_MU - 1), box, self.tables)
        return [*lines, f"start = (start + {reach}) & -8"]

    def _record(self, swept: bool) -> list[str]:
        """A recording makes every handle invalid, so they are fetched after the last."""
        recordings, lines = self._outline.recordings, []
        for handle, recording in zip(self._handles, recordings, strict=True):
            if recording.is_swept == swept:
                arguments = ", ".join(["int64(0)", *(self._indices if swept else [])])
                lines += [f'with self.core_dma.record("qhil_{handle}"):', f"    self.record_{handle}({arguments})"]
        if swept == any(recording.is_swept for recording in recordings):
            lines += [f'{handle} = self.core_dma.get_handle("qhil_{handle}")' for handle in self._handles]
        return lines

    def _shot_methods(self) -> list[list[Statement]]:
        methods = [_method("shot", [*self._indices, *self._results, *self._handles], self.shot)]
        if self._postponed:
            why = "A shot's last counts are read once the next shot has been submitted, so that waiting costs no time."
            methods.append(_method("collect", self._results, self._collect, why))
        for handle, recording in zip(self._handles, self._outline.recordings, strict=True):
            body = print_body(handle, recording.variants, self.tables, _MOST_WRITTEN_OUT_IN_A_BURST)
            methods.append(_method(f"record_{handle}", self._indices if recording.is_swept else [], body))
        return methods

    def _idle_methods(self) -> list[list[Statement]]:
        outline = self._outline
        methods = [
            self._state_change("stand", outline.standing),
            self._state_change("begin_batch", outline.beginning_batch, self._indices),
            self._state_change("end_batch", outline.ending_batch),
        ]
        if outline.changing_point.ramps:
            methods.append(self._state_change("change_point", outline.changing_point, self._indices))
        if outline.going_idle.ops or outline.going_idle.ramps:
            methods.append(self._state_change("go_idle", outline.going_idle))
        return methods

    def _state_change(self, name: str, each: StateChange, indices: Sequence[str] = ()) -> list[Statement]:
        """The method leaves the cursor at its end."""
        ramping = [Statement(ramp.statement(self._crate.scan.box, self.tables)) for ramp in each.ramps]
        statements = [*(self._everywhere(name, each.ops).statements if each.ops else [])]
        statements.append(Statement(f"at_mu(start + {each.ops_mu})"))
        if ramping and each.ramps_first:
            statements = [Statement("at_mu(start)"), *ramping, Statement(f"start += {each.ramps_mu}"), *statements]
        else:
            statements += ramping
        return _method(name, indices, Body(statements, 0, 0))

    def _everywhere(self, name: str, ops: Sequence[kernel.KernelOp]) -> Body:
        return print_body(name, [Variant(self._crate.scan.box, ops)], self.tables, MOST_WRITTEN_OUT)

    @cached_property
    def _device_ops(self) -> dict[str, list[kernel.DeviceOp]]:
        ops: dict[str, list[kernel.DeviceOp]] = defaultdict(list)
        for op in self._outline.kinds:
            if isinstance(op, kernel.DeviceOp):
                ops[op.device.data].append(op)
        return ops

    def _helpers(self) -> list[str]:
        crate, ops = self._crate, self._device_ops
        slewed = {bound.card: bound for bound in crate.dacs if bound.is_slewed}
        methods = [ramps.ramp_method(bound, crate.costs) for bound in slewed.values()]
        for named in (crate.outputs.values(), crate.inputs.values()):
            methods += [text for bound in named for text in bound.methods(ops[bound.driver])]
            methods += [text for bound in named for text in bound.card_methods()]
        methods += [text for bound in crate.dacs for text in bound.card_methods()]
        methods += [text for memory in self._outline.memories for text in memory.methods()]
        return list(dict.fromkeys(methods))


def _is_postponed(op: kernel.KernelOp) -> bool:
    return isinstance(op, kernel.PostponableReadOp) and op.postponed is not None


def _method(name: str, parameters: Sequence[str], body: Body, why: str = "") -> list[Statement]:
    """A handle's type differs between ARTIQ's versions, so it has no annotation."""

    def typed(parameter: str) -> str:
        if parameter.startswith("burst"):
            return parameter
        return f"{parameter}: {'TList(TInt32)' if parameter == 'words' else 'TInt32'}"

    heading = f"@kernel\ndef {name}({', '.join(['self', 'start: TInt64', *map(typed, parameters)])}):"
    return [*plain(heading), *indented([*(plain(f'"""{why}"""') if why else []), *body.statements])]
