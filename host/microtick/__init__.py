"""How long a neural network takes on a Cortex-M, where the time goes, and whether it fits."""
