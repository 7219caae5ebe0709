"""The parts of the policies that read a graph's conflicts."""
