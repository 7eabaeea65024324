"""What a kernel does first: it learns the state of the cards that it shares with others."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import REGAIN_SLACK, BoundChannel, DacChannel, Level, SamplingChannel, Startup, ToneChannel
from qhil.model.quantities.values import ZERO, Exact, Value
from qhil.model.steps import Pulse, walk

_SORTS_IN_ORDER = (ToneChannel, SamplingChannel, BoundChannel)


def startup_state(crate: CrateBinding) -> Iterator[str]:
    for on_card in _by_card(crate).values():
        yield from on_card[0].card_variables(on_card)
    yield from (f"{bound.found_code} = int32(0)" for bound in crate.dacs if bound.output.idle.as_found)
    yield from (f"{bound.resting_code} = int32(0)" for bound in crate.dacs if bound.is_slewed)


def startup_methods(crate: CrateBinding) -> Iterator[str]:
    """Give a method for each card that needs one, and then `take_over`, which calls them."""
    startup, whole = Startup(crate.core.initialise, crate.driven, crate.bench_outputs), []
    for card, on_card in _by_card(crate).items():
        statements = list(on_card[0].take_over_card(on_card, startup))
        statements += [
            text for bound in crate.dacs if bound.card == card for text in _read_level(bound, startup, crate)
        ]
        if statements:
            yield _method(f"take_over_{card}", statements)
            whole += [f"self.take_over_{card}()", REGAIN_SLACK]
    whole += [text for bound in crate.driven for text in bound.take_over(is_driven=True)]
    whole += [text for bound in crate.inputs.values() for text in bound.take_over(is_driven=False)]
    yield _method("take_over", ["self.core.reset()  # also drops what an earlier kernel left unread", *whole])


def _by_card(crate: CrateBinding) -> dict[str, list[BoundChannel]]:
    def rank(bound: BoundChannel) -> int:
        return [isinstance(bound, sort) for sort in _SORTS_IN_ORDER].index(True)

    cards: dict[str, list[BoundChannel]] = {}
    for bound in sorted([*crate.driven, *crate.inputs.values()], key=rank):
        cards.setdefault(bound.card, []).append(bound)
    return cards


def _method(name: str, statements: Sequence[str]) -> str:
    return "\n    ".join([f"@kernel\ndef {name}(self):", *statements]) + "\n"


def _read_level(bound: DacChannel, startup: Startup, crate: CrateBinding) -> Iterator[str]:
    if bound.output.slews_unread:
        code = min(bound.code(Level.of(bound.output.standing)).constant, bound.device.top_code)
        yield f"{bound.resting_code} = {code}  # it cannot be read, and is taken to be idle"
    if not (read := bound.read_back()):
        return
    if bound.is_slewed:
        yield from (REGAIN_SLACK, f"{bound.resting_code} = {read}")
    if bound.output.idle.as_found:
        yield from (REGAIN_SLACK, f"{bound.found_code} = {startup.first_found(bound, read)}")
    if bound.level.kept:
        yield from _guard_kept_level(bound, crate)


def _guard_kept_level(bound: DacChannel, crate: CrateBinding) -> Iterator[str]:
    """Only the kernel knows a kept level, so it checks that all on top of it stays within the output's limit."""

    def code(level: Exact) -> int:
        return int(bound.device.code(Value(level)).constant)

    offset, found = bound.level.value, bound.found_code
    pulses = (step for step in walk(crate.scan.steps) if isinstance(step, Pulse) and step.channel == bound.channel.name)
    added = [offset + amplitude for amplitude in {pulse.amplitude for pulse in pulses}] + [offset] * (offset != ZERO)
    if added:
        limits = [each.max_amplitude for each in bound.output.channels if each.max_amplitude is not None]
        limit = min(limits, default=Fraction(1))
        lowest = code(-limit) - code(min(each.minimum for each in added)) + code(0)
        highest = code(limit) - code(max(each.maximum for each in added)) + code(0)
        yield f"if {found} < {lowest} or {found} > {highest}:"
        cause = f"pulses would take the level kept on output {bound.device.index} of {bound.card} past its limit"
        yield f'    raise ValueError("{cause}: lower them, or give the channel an offset")'
