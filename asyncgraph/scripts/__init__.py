"""Runs whole scripts: in this process, in forked ones, or on a cluster."""
