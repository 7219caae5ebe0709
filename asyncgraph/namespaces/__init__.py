"""TensorFlow's sub-namespaces: `train`, `summary`, `random` and the like."""
