"""Plans a run, steps it, and knows which steps conflict."""
