"""Formulas as operations of PyTorch and of JAX, with their gradients. A module here imports its library."""
