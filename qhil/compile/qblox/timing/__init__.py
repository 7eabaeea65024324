"""From a shot's ops to the instants at which one sequencer acts, and what it does at each."""
