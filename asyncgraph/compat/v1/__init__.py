"""TensorFlow 1's higher names, and the stand-in that answers to `import tensorflow`."""
