"""A lab's own shape: a function `shape(x, **parameters)`, which is trusted with nothing."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from qhil.model.limits import MAX_SHAPE_NS
from qhil.model.quantities.units import format_ns
from qhil.model.shapes.protocol import Samples, Shape, sample_centres
from qhil.support.plugins import Plugin

_NOISE = 1e-12
"""Rounding may take a sample this far past magnitude 1, or leave this much of an imaginary part that should be 0."""


@dataclass(frozen=True)
class PluginShape(Shape):
    plugin: Plugin
    _hashes: dict[tuple[object, ...], int] = field(default_factory=dict, init=False, compare=False, repr=False)
    """This has the hash of the first answer to each call, which every later answer must match."""

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        return self.plugin.name

    @property
    def can_be_sampled(self) -> bool:
        return self.plugin.may_import

    def sample(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        if length_ns > MAX_SHAPE_NS:
            what = f"would shape a pulse of {format_ns(length_ns)}, past the limit of {format_ns(MAX_SHAPE_NS)}"
            raise self.plugin.error(what, "Shorten the pulse, or use a square one.")
        call = length_ns, *parameters.items()
        if call not in self._hashes:
            self._check_signature(parameters)
            self._hashes[call] = hash(self._call(length_ns, parameters).tobytes())
        samples = self._call(length_ns, parameters)
        if hash(samples.tobytes()) != self._hashes[call]:
            raise self.plugin.error(
                f"gave other values when it was called again {_describe(length_ns, parameters)}",
                "Make it depend on `x` and its parameters alone. For noise, seed a new generator in each call.",
            )
        return samples

    def _check_signature(self, parameters: Mapping[str, float]) -> None:
        if not callable(function := self.plugin.target):
            raise self.plugin.error("is not a function", "Name a function `shape(x, **parameters)`.")
        try:
            signature = inspect.signature(function)
        except ValueError:  # A compiled function may have none.
            return
        try:
            signature.bind(None, **parameters)
        except TypeError as error:
            given = ", ".join(f"`{name}`" for name in parameters) or "no parameters"
            remedy = f"It takes {signature}. Give each argument after the first under `parameters`."
            raise self.plugin.error(f"cannot be called with {given}: {error}", remedy) from None

    def _call(self, length_ns: int, parameters: Mapping[str, float]) -> Samples:
        function, case = self.plugin.target, _describe(length_ns, parameters)
        # `np.where` works out both sides, so a warning need not mean a bad sample. Those are refused below.
        with self.plugin.blamed(f"failed {case}"), np.errstate(all="ignore"):
            returned = function(sample_centres(length_ns), **parameters)
            numbers = np.asarray(returned)
        if numbers.dtype.kind not in "biufc" or numbers.shape != (length_ns,) or np.ma.is_masked(returned):
            what = f"returned {_describe_returned(returned, numbers)} {case}"
            raise self.plugin.error(what, f"Return an array with one number for each of the {length_ns} values of `x`.")
        samples = numbers.astype(np.complex128)
        sizes = np.abs(samples)
        if not sizes.max() <= 1 + _NOISE:
            worst = int(np.argmax(sizes))  # The first NaN counts as the largest.
            where = f"at x = {sample_centres(length_ns)[worst]:.6g}, {case}"
            if not np.isfinite(sizes[worst]):
                raise self.plugin.error(f"returned {numbers[worst]} {where}", "Make every sample a finite number.")
            what = f"reaches a magnitude of {sizes[worst]:.13g} {where}"
            raise self.plugin.error(what, "Scale it to stay within 1, and set the strength with `amplitude`.")
        if np.abs(samples.imag).max() <= _NOISE:
            samples.imag = 0
        return samples


def _describe(length_ns: int, parameters: Mapping[str, float]) -> str:
    values = ", ".join(f"{name} = {value:.6g}" for name, value in parameters.items())
    return f"for a pulse of {format_ns(length_ns)}" + (f" with {values}" if values else "")


def _describe_returned(returned: object, numbers: Any) -> str:
    if returned is None:
        return "nothing"
    if numbers.dtype.kind not in "biufc" or np.ma.is_masked(returned):
        return f"a value of type {type(returned).__name__} that is not all numbers"
    if numbers.ndim == 0:
        return "a single number"
    return f"{len(numbers)} numbers" if numbers.ndim == 1 else f"an array of shape {numbers.shape}"
