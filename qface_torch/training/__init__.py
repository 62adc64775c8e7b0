"""Gradient descent through Lightning: the FFNN, and any model end to end on episodes."""
