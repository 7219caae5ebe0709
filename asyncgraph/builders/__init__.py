"""The TensorFlow-style functions that add ops to a graph."""
