"""What a kernel does first: it learns the state of the cards that it shares with others."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from qhil.compile.artiq.binding import CrateBinding
from qhil.compile.artiq.card import REGAIN_SLACK, BoundChannel, DacChannel, SamplingChannel, Startup, ToneChannel
from qhil.model.quantities.values import ZERO, Exact, Value
from qhil.model.steps import Pulse, walk

_SORTS_IN_ORDER = (ToneChannel, SamplingChannel, BoundChannel)


def startup_state(rig: CrateBinding) -> Iterator[str]:
    for on_card in _by_card(rig).values():
        yield from on_card[0].card_variables(on_card)
    yield from (f"{line.found_code} = int32(0)" for line in rig.dacs if line.output.idle.as_found)
    yield from (f"{line.resting_code} = int32(0)" for line in rig.dacs if line.is_slewed)


def startup_methods(rig: CrateBinding) -> Iterator[str]:
    """Give a method for each card that needs one, and then `take_over`, which calls them."""
    startup, whole = Startup(rig.core.initialise, rig.driven), []
    for card, on_card in _by_card(rig).items():
        statements = list(on_card[0].take_over_card(on_card, startup))
        statements += [text for line in rig.dacs if line.card == card for text in _read_level(line, startup, rig)]
        if statements:
            yield _method(f"take_over_{card}", statements)
            whole += [f"self.take_over_{card}()", REGAIN_SLACK]
    whole += [text for line in rig.driven for text in line.take_over(is_driven=True)]
    whole += [text for line in rig.inputs.values() for text in line.take_over(is_driven=False)]
    yield _method("take_over", ["self.core.reset()  # also drops what an earlier kernel left unread", *whole])


def _by_card(rig: CrateBinding) -> dict[str, list[BoundChannel]]:
    def rank(line: BoundChannel) -> int:
        return [isinstance(line, sort) for sort in _SORTS_IN_ORDER].index(True)

    cards: dict[str, list[BoundChannel]] = {}
    for line in sorted([*rig.driven, *rig.inputs.values()], key=rank):
        cards.setdefault(line.card, []).append(line)
    return cards


def _method(name: str, statements: Sequence[str]) -> str:
    return "\n    ".join([f"@kernel\ndef {name}(self):", *statements]) + "\n"


def _read_level(line: DacChannel, startup: Startup, rig: CrateBinding) -> Iterator[str]:
    if not (read := line.read_back()):
        return
    if line.is_slewed:
        yield from (REGAIN_SLACK, f"{line.resting_code} = {read}")
    if line.output.idle.as_found:
        yield from (REGAIN_SLACK, f"{line.found_code} = {startup.first_found(line, read)}")
    if line.level.kept:
        yield from _guard_kept_level(line, rig)


def _guard_kept_level(line: DacChannel, rig: CrateBinding) -> Iterator[str]:
    """Only the kernel knows a kept level, so it checks that all on top of it stays within the output's limit."""

    def code(level: Exact) -> int:
        return int(line.device.code(Value(level)).constant)

    offset, found = line.level.value, line.found_code
    pulses = (step for step in walk(rig.scan.steps) if isinstance(step, Pulse) and step.channel == line.channel.name)
    added = [offset + amplitude for amplitude in {pulse.amplitude for pulse in pulses}] + [offset] * (offset != ZERO)
    if added:
        limits = [each.max_amplitude for each in line.output.channels if each.max_amplitude is not None]
        limit = min(limits, default=Fraction(1))
        lowest = code(-limit) - code(min(each.minimum for each in added)) + code(0)
        highest = code(limit) - code(max(each.maximum for each in added)) + code(0)
        yield f"if {found} < {lowest} or {found} > {highest}:"
        cause = f"pulses would take the level kept on output {line.device.index} of {line.card} past its limit"
        yield f'    raise ValueError("{cause}: lower them, or give the channel an offset")'
