"""The compiler's half of each card: its ops, and the channel that makes them."""
