"""Searches a run for all its outcomes, finds its races without running it, and works out fixes."""
