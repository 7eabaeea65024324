"""Catalyst's dialects, and what they need of xDSL's own."""
