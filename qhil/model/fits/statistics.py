"""Declares the built-in models that are no curve along `x`. `qhil/results/analysis/fits` works them out."""

from collections.abc import Mapping

from qhil.model.fits.protocol import Declaration, ModelParameter

_SHARE = ModelParameter("1", follows=True)
_LEVEL = ModelParameter("y", follows=True)


class Discriminator(Declaration):
    parameters: Mapping[str, ModelParameter] = {
        "rotation": ModelParameter("angle"),
        "threshold": ModelParameter("y"),
        "fidelity": _SHARE,
        "error_0": _SHARE,
        "error_1": _SHARE,
        "separation": _LEVEL,
        "snr": _SHARE,
    }
    second = "y2", "the Q quadrature, where `y` is I"
    row_names = "prepared 0", "prepared 1"
    reads_shots = compares_two = True


class CountThreshold(Declaration):
    parameters: Mapping[str, ModelParameter] = {
        "threshold": ModelParameter("y"),
        "fidelity": _SHARE,
        "dark_error": _SHARE,
        "bright_error": _SHARE,
        "dark": _LEVEL,
        "bright": _LEVEL,
    }
    row_names = "dark", "bright"
    reads_shots = compares_two = True


class PoissonMixture(Declaration):
    parameters: Mapping[str, ModelParameter] = {
        "threshold": _LEVEL,
        "overlap": _SHARE,
        "dark": ModelParameter("y", is_positive=True),
        "bright": ModelParameter("y", is_positive=True),
        "bright_share": ModelParameter("1", is_positive=True, below=1),
    }
    row_names = ("all shots",)
    reads_shots = True


class SidebandRatio(Declaration):
    parameters: Mapping[str, ModelParameter] = {"nbar": ModelParameter("1")}
    has_offset = True
    second = "y2", "the blue sideband's excitation, where `y` is the red one's"
    row_names = "red", "blue"


STATISTICS = {
    "count_threshold": CountThreshold(),
    "discriminator": Discriminator(),
    "poisson_mixture": PoissonMixture(),
    "sideband_ratio": SidebandRatio(),
}
