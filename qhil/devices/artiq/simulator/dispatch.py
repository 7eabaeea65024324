"""Finds the simulator's half of every card, and hands each event to the hook of the card that it concerns.

Where a dispatcher is passed None as `rare`, the hooks of the rare cards are not compiled.
"""

from collections.abc import Callable
from typing import Any

from qhil.devices.artiq.simulator import cards
from qhil.devices.artiq.simulator.assembly import CardModel
from qhil.devices.artiq.simulator.card import SimulatedCard
from qhil.devices.artiq.simulator.state import Record, crate_layout
from qhil.support.jit import jit_inline
from qhil.targets.artiq.cards import card_modules

_MODULES = card_modules(cards.__name__)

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


def _hooks(name: str) -> tuple[tuple[int, bool, Callable[..., Any]], ...]:
    return tuple((number, card.is_common, hook) for number, card in CARDS.items() if (hook := getattr(card, name)))


def _dispatcher(name: str, otherwise: int | None = None) -> Callable[[Record, int, Record, Any, int | None], Any]:
    hooks = _hooks(name)

    @jit_inline
    def dispatch(crate: Record, card: int, channel: Record, event: Any, rare: int | None) -> Any:
        for number, is_common, hook in hooks:
            if (is_common or rare is not None) and card == number:
                return hook(crate, channel, event)
        return otherwise

    return dispatch


play = _dispatcher("play")
drive = _dispatcher("drive")
begin_transfer = _dispatcher("begin_transfer")
end_transfer = _dispatcher("end_transfer", otherwise=0)
ring = _dispatcher("ring")
awaits_readings = _dispatcher("awaits_readings", otherwise=0)
_READERS, _RESETS = _hooks("take_reading"), _hooks("reset")


@jit_inline
def take_reading(crate: Record, channel: Record, pin: int, level: float) -> None:
    for number, _, hook in _READERS:
        if channel.wired_to == number:
            hook(crate, channel, pin, level)


@jit_inline
def reset(crate: Record, channel: Record) -> None:
    for number, _, hook in _RESETS:
        if channel.gateware == number:
            hook(crate, channel)
