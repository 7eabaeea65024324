"""A Gaussian line, whose `width` is the full width at half its height. Its coordinates are those of `lorentzian`."""

from collections.abc import Sequence

import numpy as np

from qhil.model.fits.builtin.lorentzian import Lorentzian
from qhil.model.fits.protocol import Coordinates
from qhil.support.arrays import Floats


class Gaussian(Lorentzian):
    def columns(self, u: Floats, coordinates: Coordinates) -> Sequence[Floats]:
        center, width = coordinates
        return (np.exp2(-np.square(2 * (u - center) / width)),)


MODEL = Gaussian()
