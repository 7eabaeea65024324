"""No step of an experiment reads a Grabber, so nothing is compiled for it."""

CARD = None
