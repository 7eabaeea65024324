"""A simulated crate, and an interpreter for the kernels that drive it."""
