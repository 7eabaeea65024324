"""What the drawing process hands to a view."""

from typing import NamedTuple


class Frame(NamedTuple):
    html: str
    """Users' text in it is escaped, and its pictures are inside it."""
    is_last: bool = False
    """If so, the run is complete, and nothing will change."""
