"""Pulse shapes: the protocol, the built-ins, and a lab's own."""
