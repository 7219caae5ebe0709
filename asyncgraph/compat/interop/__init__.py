"""GraphDefs in and out, the `tensorflow` stand-in, and the hook into real TensorFlow."""
