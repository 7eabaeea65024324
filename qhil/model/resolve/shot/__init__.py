"""From a shot's steps as they are written to steps with every name looked up, and what must hold of those."""
