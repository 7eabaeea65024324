"""The compiler's half of every card, and the whole `kernel` dialect with their ops."""

from xdsl.ir import Dialect

from qhil.compile.artiq import cards
from qhil.compile.artiq.card import CompiledCard
from qhil.compile.artiq.dialect import SHARED_OPS
from qhil.targets.artiq.cards import card_modules

_CARDS: list[CompiledCard] = [module.CARD for module in card_modules(cards.__name__).values() if module.CARD]

CHANNEL_CLASSES = {card.device: card.channel for card in _CARDS} | dict(
    variant for card in _CARDS for variant in card.variants.items()
)

Kernel = Dialect("kernel", [*SHARED_OPS, *(op for card in _CARDS for op in card.ops)])
