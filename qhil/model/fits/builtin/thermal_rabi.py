"""The Rabi oscillation on the carrier of an ion in a thermal state."""

from qhil.model.fits.thermal import ThermalFlop

MODEL = ThermalFlop(quanta=0)
