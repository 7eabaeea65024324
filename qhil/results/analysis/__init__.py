"""Works out averages, fits and verdicts from stored data."""
