"""Keeps Python's cycle collector from slowing down work that builds many objects and keeps them."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS_PER_COLLECTION = 500_000


@contextmanager
def collecting_seldom() -> Iterator[None]:
    """The cycle collector would otherwise spend longer walking a model or an IR than qhil spends building it."""
    before = gc.get_threshold()
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        yield
    finally:
        # Where two threads overlap, the one that came second must not put the first one's setting back.
        if before[0] != _ALLOCATIONS_PER_COLLECTION:
            gc.set_threshold(*before)
