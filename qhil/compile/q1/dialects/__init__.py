"""The dialects of Q1 programs, from counted loops down to instructions."""
