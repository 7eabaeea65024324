"""Shows a run while it goes on. A process of its own reads the result file and draws, so the run only writes."""
