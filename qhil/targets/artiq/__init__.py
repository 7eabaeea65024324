"""Facts about ARTIQ crates."""
