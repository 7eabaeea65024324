"""Finds the simulator's half of every card, and hands each event to the hook of the card that it concerns.

numba can neither look a function up in a table nor cache code that is passed one. So the chain of `if`s that picks a
card is written out as source here, once, from the cards that are found. Where a chain is passed None as `rare`, numba
drops the rare cards from it before it compiles anything.
"""

from collections.abc import Callable
from typing import Any

from qhil.devices.artiq.simulator import cards
from qhil.devices.artiq.simulator.assembly import CardModel
from qhil.devices.artiq.simulator.card import SimulatedCard
from qhil.devices.artiq.simulator.state import crate_layout
from qhil.support.jit import jit_inline, note_imports
from qhil.targets.artiq.cards import card_modules

_MODULES = card_modules(cards.__name__)
note_imports(__name__, [module.__name__ for module in _MODULES.values()])

CARDS: dict[int, SimulatedCard] = {number: module.CARD for number, module in enumerate(_MODULES.values(), 1)}
"""A channel's `gateware` and `wired_to` are keys of this."""
_NAMES = dict(zip(CARDS, _MODULES, strict=True))

CARD_OF_CLASS = {driver: card for card in CARDS.values() for driver in card.classes}
MODELS = {
    driver: CardModel(number, _NAMES[number], card.assemble, card.is_common)
    for number, card in CARDS.items()
    for driver in card.classes
}
CRATE = crate_layout({_NAMES[number]: card.state for number, card in CARDS.items() if card.state is not None})


def _dispatcher(
    hook: str, field: str, parameters: str = "crate, channel, event", otherwise: Any = None, takes_rare: bool = True
) -> Any:
    """Make a jitted function that calls this hook of the card whose number is in this field of the channel."""
    hooks: dict[int, Callable[..., Any]] = {n: own for n, card in CARDS.items() if (own := getattr(card, hook))}
    lines = [f"def {hook}({parameters}{', rare' * takes_rare}):"]
    for n in hooks:
        case = f"if channel.{field} == {n}: return hook_{n}({parameters})"
        lines += ["  if rare is not None:", f"    {case}"] if takes_rare and not CARDS[n].is_common else [f"  {case}"]
    namespace: dict[str, Any] = {"__name__": __name__} | {f"hook_{n}": own for n, own in hooks.items()}
    exec("\n".join([*lines, f"  return {otherwise}"]), namespace)
    return jit_inline(namespace[hook])


play = _dispatcher("play", "gateware")
drive = _dispatcher("drive", "wired_to")
begin_transfer = _dispatcher("begin_transfer", "wired_to")
end_transfer = _dispatcher("end_transfer", "wired_to", otherwise=0)
ring = _dispatcher("ring", "wired_to", "crate, channel, time")
awaits_readings = _dispatcher("awaits_readings", "wired_to", otherwise=0)
take_reading = _dispatcher("take_reading", "wired_to", "crate, channel, pin, level", takes_rare=False)
reset = _dispatcher("reset", "gateware", "crate, channel", takes_rare=False)
