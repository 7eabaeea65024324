"""Holds a Cluster's static settings to the bench."""
