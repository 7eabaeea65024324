"""Writes what a run found into the calibration, if the run still describes the bench and the values are safe."""
