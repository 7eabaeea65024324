"""The `pulse` dialect, which both back ends start from, with its builder and its passes."""
