"""The facts of each card that qhil can drive. Every module here is a card, and is found by being here."""

from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


def card_modules(package: str = __name__) -> dict[str, ModuleType]:
    """Import each card's module from this package, or its namesake from that of the compiler or the simulator."""
    return {card.name: import_module(f"{package}.{card.name}") for card in iter_modules(__path__)}
