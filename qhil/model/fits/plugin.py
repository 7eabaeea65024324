"""A lab's own fit model: a function of `x` and of parameters by name, all in SI units."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qhil.model.quantities.units import ANGLE, Dimension, format_quantity
from qhil.support.arrays import Floats
from qhil.support.plugins import Plugin


@dataclass(frozen=True)
class PluginModel:
    """Its methods take and give base units, in which angles are turns. They raise `InputError`, naming the plugin."""

    plugin: Plugin
    parameters: Mapping[str, Dimension]
    x: Dimension
    y: Dimension

    @property
    def has_phase(self) -> bool:
        """An angle of this name is known only up to whole turns."""
        return self.parameters.get("phase") == ANGLE

    def curve(self, x: Floats, values: Floats) -> Floats:
        """`values` are in the order of `parameters`. The curve must be finite at every point."""
        y = self._called(x, values, forgiven=())
        if not (is_finite := np.isfinite(y)).all():
            first = np.argmin(is_finite)
            where = f"x = {format_quantity(x[first], self.x)}, with {self.describe(values)}"
            raise self.plugin.error(f"returned {y[first]} at {where}", "Correct the function, or the `guess`.")
        return y

    def curve_where_defined(self, x: Floats, values: Floats) -> Floats:
        """A search strays to values that have no meaning, such as a negative rate. The curve may be NaN for those."""
        return self._called(x, values, forgiven=(ArithmeticError, ValueError))

    def describe(self, values: Floats) -> str:
        pairs = zip(self.parameters.items(), values, strict=True)
        return ", ".join(f"{name} = {format_quantity(value, dimension, 6)}" for (name, dimension), value in pairs)

    @cached_property
    def _si_scales(self) -> tuple[float, Floats, float]:
        return self.x.si_scale, np.array([each.si_scale for each in self.parameters.values()]), self.y.si_scale

    def _called(self, x: Floats, values: Floats, forgiven: tuple[type[Exception], ...]) -> Floats:
        function, (x_scale, scales, y_scale) = self.plugin.target, self._si_scales
        with self.plugin.blamed(), np.errstate(all="ignore"):
            try:
                returned = function(x * x_scale, **dict(zip(self.parameters, values * scales, strict=True)))
            except forgiven:
                return np.full(len(x), np.nan)
            y = np.ma.filled(returned.astype(float), np.nan) if np.ma.isMaskedArray(returned) else np.asarray(returned)
        if y.dtype.kind not in "fiu":
            what = "complex numbers" if y.dtype.kind == "c" else f"a {type(returned).__name__} that is not real numbers"
            raise self.plugin.error(f"returned {what}", "Return one real number for each element of `x`.")
        if y.shape != x.shape:
            what = f"an array of shape {y.shape}" if y.ndim else "one number"
            raise self.plugin.error(f"returned {what} for {len(x)} points", "Return one for each element of `x`.")
        return y.astype(np.float64) / y_scale
