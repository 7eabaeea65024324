"""The part of a scan that one batch plays."""

from dataclasses import dataclass

from qhil.model.quantities.values import Box, box_points


@dataclass(frozen=True)
class Share:
    """The batch with this `index` passes through the points of `box` once for each of its `shots`."""

    index: int
    box: Box
    shots: range

    @property
    def points(self) -> int:
        return box_points(self.box)
