"""Runs things: the machine, the scheduler, the event loop, threads and traces."""
