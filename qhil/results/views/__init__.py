"""Plots, reports and pulse sheets."""
