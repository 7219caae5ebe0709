"""TensorFlow: its version 1 names, its graph files, and scripts that run on it."""
