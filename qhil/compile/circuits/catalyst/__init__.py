"""Reads a module as PennyLane and Catalyst write it, at any of their stages, into a plain function of gates."""
