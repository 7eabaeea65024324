"""Runs a plan's routines in order, and keeps a record from which the tune-up can be resumed, reported and undone."""
