"""A Cluster in software, which the vendor's drivers reach through loopback sockets."""
