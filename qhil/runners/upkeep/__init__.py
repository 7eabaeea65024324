"""Runs the experiments under `between_batches`, and goes on with the values that they find."""
