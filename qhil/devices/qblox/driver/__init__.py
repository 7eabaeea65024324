"""All that touches a lab's Cluster."""
