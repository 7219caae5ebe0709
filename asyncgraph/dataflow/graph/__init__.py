"""Ops, tensors, names, scopes, dtypes and creation sites."""
