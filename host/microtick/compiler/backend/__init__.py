"""From kernels to a model folder: the arena's layout and the C text."""
