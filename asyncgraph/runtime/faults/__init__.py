"""Faults: steps that widen a search beyond the timing that a program assumes. One file for each sort."""
