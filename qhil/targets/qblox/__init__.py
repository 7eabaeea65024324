"""Facts about Qblox Clusters."""
