"""Fits curves to a run's averages, and says when the data cannot support a fit."""
