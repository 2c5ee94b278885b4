"""Cassandra as a source, on one node. `./dev soak cassandra` has several, and runs these on the older release too."""
