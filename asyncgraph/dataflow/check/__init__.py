"""Finds races by reading the graph, and works out fixes."""
