"""Models of what a bench's `simulate:` section wires to the instruments. They hear ports, and see only the trace."""
