"""The `asyncgraph` command."""
