"""Which ports, sequencers and trigger addresses an experiment takes, and how they are set."""
