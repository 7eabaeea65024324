"""Turns a kernel's source into integer instructions, and runs them."""
