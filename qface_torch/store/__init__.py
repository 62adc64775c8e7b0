"""The records of a gallery, and the ``.qface`` file that keeps them."""
