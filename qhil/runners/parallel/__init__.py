"""Simulates a run's batches side by side, on other cores or machines, with the data that one process would get."""
