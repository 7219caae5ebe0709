"""Finds outcomes by running."""
