"""What runs in the script's own interpreter. It needs only Python 3.6, and imports nothing else of asyncgraph's."""
