"""Dataflow graphs: how they are built, run, checked and searched."""
