"""Instruments that the host sets and reads between batches. `driver.py` is all that calls a lab's driver."""
