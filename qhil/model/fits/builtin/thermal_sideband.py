"""The Rabi oscillation on the blue sideband of an ion in a thermal state."""

from qhil.model.fits.thermal import ThermalFlop

MODEL = ThermalFlop(quanta=1)
