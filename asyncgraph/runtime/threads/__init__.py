"""Makes threads take turns."""
