"""What is known of a run without running it: its steps, their accesses, their order and their conflicts."""
