"""Lists the outcomes of one run of a graph."""
